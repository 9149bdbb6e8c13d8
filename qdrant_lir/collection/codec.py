"""Project, pool and quantise token embeddings, and convert Qdrant's scores to MaxSim."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qdrant_lir.arrays import Float32Array, matmul_single_threaded, normalize_l2
from qdrant_lir.collection.pooling import cluster_tokens
from qdrant_lir.encoding.layers import compute_token_weights
from qdrant_lir.settings import Datatype
from qdrant_lir.stores.types import DenseSpec

# Qdrant's uint8 is a plain cast, of queries too. Unit vectors become `round(SCALE * x) + OFFSET`,
# and the offset cancels under Euclid distance, and under no other that Qdrant has.
SCALE, OFFSET = 127, 128
# Pooling stops at this many tokens. A short passage has few redundant tokens, and is small anyway.
MIN_POOLED_TOKENS = 48


@dataclass(frozen=True)
class Codec:
    datatype: Datatype
    model_width: int
    pool_factor: float = 1
    projection: Float32Array | None = None  # (layer count x model width, a lower width)

    @property
    def spec(self) -> DenseSpec:
        width = self.model_width if self.projection is None else self.projection.shape[1]
        if self.datatype != "uint8":
            return DenseSpec(width, "Cosine", self.datatype, multi=True)
        # Raw floats would be cast to zeros. At a width unlike the model's, Qdrant refuses them.
        return DenseSpec(width + (width == self.model_width), "Euclid", "uint8", multi=True)

    def pool_tokens(self, tokens: Float32Array) -> Float32Array:
        """Replace each Ward cluster by its mean, dividing the token count by `pool_factor`."""
        cluster_count = max(MIN_POOLED_TOKENS, math.ceil(len(tokens) / self.pool_factor))
        if cluster_count >= len(tokens) or not np.isfinite(tokens).all():
            return tokens
        labels = cluster_tokens(tokens, cluster_count)
        membership = np.unique(labels)[:, np.newaxis] == labels
        return normalize_l2(membership.astype(np.float32) @ tokens)

    def encode_tokens(self, tokens: Float32Array, *, pooled: bool = False) -> NDArray[Any]:
        """Convert an embedding's `tokens` to the stored form, (token count, stored width)."""
        if self.projection is not None:
            tokens = normalize_l2(
                (np.matmul if pooled else matmul_single_threaded)(tokens, self.projection)
            )
        return self._quantize_tokens(self.pool_tokens(tokens) if pooled else tokens)

    def encode_weighted(self, tokens: Float32Array) -> tuple[NDArray[Any], Float32Array]:
        """Return a query's `tokens` in the stored form, each scaled by its weight, and the weights.

        Under Cosine, Qdrant would undo the scaling, so every weight is 1.
        """
        if self.projection is None or self.datatype != "uint8":
            return self.encode_tokens(tokens), np.ones(len(tokens), dtype=np.float32)
        projected = matmul_single_threaded(tokens, self.projection)
        weights = compute_token_weights(projected)
        return self._quantize_tokens(normalize_l2(projected) * weights[:, np.newaxis]), weights

    def _quantize_tokens(self, tokens: Float32Array) -> NDArray[Any]:
        if self.datatype != "uint8" or not np.isfinite(tokens).all():  # A cast would hide a NaN.
            return tokens
        stored = np.full((len(tokens), self.spec.width), OFFSET, dtype=np.uint8)
        stored[:, : tokens.shape[1]] = np.rint(tokens * SCALE) + OFFSET
        return stored

    def decode_tokens(self, stored: NDArray[Any]) -> Float32Array:
        """Convert `stored` tokens back to unit vectors, in the projected space."""
        unpadded = stored[:, : self.model_width].astype(np.float32)
        return normalize_l2(unpadded - (OFFSET if self.datatype == "uint8" else 0))

    def compute_mean_maxsim(self, scores: Float32Array, weights: Float32Array) -> Float32Array:
        """Convert Qdrant's `scores` to the weighted mean of each query token's best cosine."""
        if self.datatype != "uint8":
            return np.asarray(scores / weights.sum(), dtype=np.float32)
        # The score is the root of the summed squared distances: |wq - d|² = w² + 1 - 2w q·d.
        total = (weights @ weights + len(weights) - (scores / SCALE) ** 2) / 2
        return np.asarray(total / weights.sum(), dtype=np.float32)
