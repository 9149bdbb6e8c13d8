"""Convert between the settings that a user gives and the manifest of an index."""

from pathlib import Path
from typing import Any

from qdrant_lir.collection.manifest import FORMAT, IndexConfig, Manifest, Matrix
from qdrant_lir.encoding.checkpoint import Checkpoint
from qdrant_lir.encoding.layers import format_layer_settings, get_requested_layers, select_layers
from qdrant_lir.encoding.protocol import EncoderRecord, TextEncoder
from qdrant_lir.encoding.sources import list_hub_names
from qdrant_lir.errors import ModelError, UsageError
from qdrant_lir.filesystem.cache import compute_fingerprint
from qdrant_lir.settings import IndexSettings
from qdrant_lir.stores.types import MAX_COMPONENTS

# By the kind of checkpoint. ColBERT's tokens were trained at a low width, which is kept.
POOL_FACTORS, WIDTHS = {"dense": 3, "colbert": 2}, {"dense": 96, "colbert": 144}
MODEL_SPECIFIC_SUFFIXES = ("prompt", "length", "layer", "layers")  # of the names of settings
REBUILD_HINT = "Use another index, or rebuild this one with `qdrant-lir copy`."


def build_manifest(settings: IndexSettings, encoder: TextEncoder) -> Manifest:
    """Build the manifest of a new index, with every default resolved."""
    checkpoint, directory = encoder.checkpoint, Path(settings.model).expanduser()
    width = WIDTHS[checkpoint.kind] if settings.width is None else settings.width
    layers = select_layers(checkpoint, settings, encoder.token_layers)
    projection = None
    if 0 < width < checkpoint.token_width:
        projection = Matrix.from_array(encoder.load_projection(layers)[:, :width])
    elif not get_requested_layers(settings):
        layers = layers[-1:]
    if not projection and format_layer_settings(layers)["token_layers"]:
        raise UsageError(
            f"token_layers = {list(layers)} needs a projection. "
            f"Set width from 1 to {checkpoint.token_width - 1}, or set token_layer instead."
        )
    is_local = directory.is_dir()
    config = IndexConfig(
        preset=settings.preset,
        model=str(directory.resolve()) if is_local else checkpoint.hub_name or settings.model,
        **encoder.resolved_settings | format_layer_settings(layers),
        split=settings.split,
        precision=settings.precision,
        datatype=settings.datatype,
        pool_factor=settings.pool_factor or POOL_FACTORS[checkpoint.kind],
        width=width,
        language=settings.language,
    )
    fingerprint = compute_fingerprint(
        checkpoint.digest + checkpoint.variant, config.model_dump(exclude={"model"}), projection
    )
    manifest = Manifest(
        identity=f"{FORMAT}-{fingerprint}",
        settings=config,
        kind=checkpoint.kind,
        digest=checkpoint.digest,
        revision=None if is_local else checkpoint.revision,
        tokenization=checkpoint.tokenization,
        dense_width=checkpoint.dense_width,
        token_width=checkpoint.token_width,
        layers=checkpoint.layers,
        projection=projection,
    )
    if config.passage_length / config.pool_factor * manifest.codec.spec.width >= MAX_COMPONENTS:
        raise UsageError("A passage's tokens would not fit in one point. Lower passage_length.")
    return manifest


def get_stored_settings(manifest: Manifest) -> dict[str, Any]:
    """Return the settings that `manifest` records, keyed by their names."""
    return manifest.settings.model_dump()


def get_encoder_record(manifest: Manifest) -> EncoderRecord:
    return EncoderRecord(
        IndexSettings(**get_stored_settings(manifest)),
        manifest.digest,
        manifest.revision,
        manifest.tokenization,
        manifest.dense_width,
        manifest.token_width,
    )


def merge_manifest_settings[S: IndexSettings](manifest: Manifest, settings: S) -> S:
    """Merge the manifest's values into `settings`. Raise ModelError if an explicit one differs."""
    given, stored = _get_explicit_settings(manifest, settings), get_stored_settings(manifest)
    if given.get("preset") == stored["preset"] and given.get("model") == settings.preset_model:
        given.pop("model", None)  # The preset may have had another model when it built the index.
    if settings.preset_model == stored["model"] and stored["preset"] == "default":
        given.pop("preset", None)
    model = given.pop("model", stored["model"])
    # A directory may hold the same weights under another name. `has_model` compares the digests.
    if model != stored["model"] and manifest.revision and not Path(model).expanduser().is_dir():
        raise make_model_mismatch_error(manifest, model)
    for name, value in given.items():
        # A ColBERT index stores the marker, followed by the prompt that the user gave.
        has_marker = manifest.kind == "colbert" and name.endswith("prompt")
        if value != stored[name] and not (has_marker and stored[name].endswith(value)):
            if stored[name] is None and name.startswith("token_layer"):
                name = "token_layers" if stored["token_layers"] else "token_layer"
                value = get_requested_layers(settings)
            raise ModelError(
                f"This index has {name} = {stored[name]!r}, not {value!r}. {REBUILD_HINT}"
            )
    return settings.model_copy(update=stored | {"model": model})


def resolve_copy_settings[S: IndexSettings](manifest: Manifest, settings: S) -> S | None:
    """Override the manifest's values with `settings`. Return None if no value would change."""
    given, stored = _get_explicit_settings(manifest, settings), get_stored_settings(manifest)
    if given.items() <= stored.items() and (manifest.revision or "model" not in given):
        return None
    if given.get("model", stored["model"]) != stored["model"]:
        stored = {n: v for n, v in stored.items() if not n.endswith(MODEL_SPECIFIC_SUFFIXES)}
    elif not 0 < given.get("width", 1) < manifest.token_width:
        stored["token_layers"] = None  # Several layers need a projection.
    return settings.model_copy(update=stored | given)


def has_model(manifest: Manifest, checkpoint: Checkpoint) -> bool:
    """Return whether `checkpoint` is the model that built the index."""
    if manifest.revision and checkpoint.revision == manifest.revision:
        return True  # The digest also depends on which of the commit's files were downloaded.
    has_same_tokenization = manifest.tokenization in (None, checkpoint.tokenization)
    return checkpoint.digest == manifest.digest and has_same_tokenization


def make_model_mismatch_error(manifest: Manifest, name: str) -> ModelError:
    """Build the error for opening the index with model `name`, which did not build it."""
    stored_name = manifest.settings.model
    cause = "its files have changed since" if name == stored_name else f"{name} is another model"
    return ModelError(f"This index has the model {stored_name}, and {cause}. {REBUILD_HINT}")


def _get_explicit_settings(manifest: Manifest, settings: IndexSettings) -> dict[str, Any]:
    """Return the settings that the user gave, spelled as `manifest` would record them."""
    given = {
        name: v for name, v in settings.get_explicit_values(IndexSettings).items() if v is not None
    }
    if layers := get_requested_layers(settings):
        given |= format_layer_settings(layers)
    if "model" in given and manifest.settings.model in list_hub_names(settings.model):
        given["model"] = manifest.settings.model
    return given
