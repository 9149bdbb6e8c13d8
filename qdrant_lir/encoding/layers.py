"""Select the layers that tokens are taken from, and fit the projection of their concatenation."""

import math
from typing import Any

import numpy as np

from qdrant_lir.arrays import Float32Array, normalize_l2
from qdrant_lir.encoding.checkpoint import Checkpoint
from qdrant_lir.errors import UsageError
from qdrant_lir.settings import IndexSettings

type Layers = tuple[int, ...]  # ascending; 0 is the embedding layer

# Early layers keep the exact word and late layers its meaning. These are for a 12-layer model.
DEFAULT_LAYERS, DEFAULT_LAYER_COUNT = (3, 7, 11), 12


def get_requested_layers(settings: IndexSettings) -> Layers | None:
    """Return the layers that `token_layers` or `token_layer` names, or None if neither is set."""
    single_layer = (settings.token_layer,) if settings.token_layer else None
    layers = tuple(sorted(set(settings.token_layers or ()))) or single_layer
    if single_layer and layers != single_layer:
        raise UsageError("token_layer and token_layers conflict. Set only one of them.")
    return layers


def format_layer_settings(layers: Layers) -> dict[str, Any]:
    """Return `layers` as a manifest records them: `token_layer` if there is only one."""
    is_single = len(layers) == 1 and layers[0] > 0
    return {
        "token_layer": layers[0] if is_single else None,
        "token_layers": None if is_single else layers,
    }


def get_default_layers(checkpoint: Checkpoint) -> Layers:
    """Return the layers at the relative depths of DEFAULT_LAYERS. ColBERT has only one."""
    layers = (
        math.ceil(layer * checkpoint.layers / DEFAULT_LAYER_COUNT) for layer in DEFAULT_LAYERS
    )
    return tuple(sorted({max(layer, checkpoint.first_layer) for layer in layers}))


def select_layers(checkpoint: Checkpoint, settings: IndexSettings, default: Layers) -> Layers:
    """Return the layers that `settings` ask for, or else `default`."""
    if not (layers := get_requested_layers(settings)):
        return (checkpoint.layers,) if settings.preset == "article" else default
    if layers[0] < checkpoint.first_layer or layers[-1] > checkpoint.layers:
        raise UsageError(
            f"{settings.model} gives tokens from layer {checkpoint.first_layer} up to layer "
            f"{checkpoint.layers}. Set token_layers within that range."
        )
    return layers


def compute_token_weights(projected: Float32Array) -> Float32Array:
    """Return the weight of each query token: its `projected` norm over the largest, to the power 4.

    An uninformative token lies along the mean direction, which the projection removes.
    """
    squared_norms = np.vecdot(projected, projected)
    return np.asarray(np.square(squared_norms / squared_norms.max(initial=1e-12)))


def fit_projection(tokens: Float32Array, column_count: int) -> Float32Array:
    """Fit a (width, `column_count`) matrix to `tokens`, which are (token count, width).

    It removes the mean direction, and scales each principal component by its variance to the
    power -1/4. The leading columns alone are the projection to a lower width.
    """
    mean_direction = normalize_l2(tokens.mean(axis=0))
    residuals = (tokens - np.outer(tokens @ mean_direction, mean_direction)).astype(np.float64)
    variances, components = np.linalg.eigh(residuals.T @ residuals)
    variances, components = variances[::-1][:column_count], components[:, ::-1][:, :column_count]
    # At full width, the last component is the mean direction itself.
    components = components - np.outer(mean_direction, mean_direction @ components)
    # An eigenvector's sign is arbitrary. Fixing it makes the result reproducible.
    components *= np.sign(components.sum(axis=0) + 1e-12)
    scales = np.maximum(variances / variances[0], 1e-3) ** -0.25
    return np.asarray(components * scales, dtype=np.float32)
