"""Combine a candidate's scores. These are pure functions; docs/ranking.md has their ablation.

A fused score is a weighted sum of z-scores, so every bonus is in standard deviations.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from qdrant_lir.arrays import Float32Array, compute_maxsim, matmul_single_threaded

# By the kind of model. A first stage that is not listed has the weight 1.
DEFAULT_WEIGHTS = {
    "dense": {"dense": 1.0, "bm25": 0.35, "maxsim": 0.55},
    "colbert": {"dense": 0.0, "bm25": 0.75, "maxsim": 1.5},  # Its pooled vector is untrained.
}
LONG_QUERY_TOKENS = 96  # A longer query resembles a document, and reverse MaxSim takes over.
REVERSE_WEIGHT = 3.5
CODE_WEIGHT = 0.9  # of BM25 over the query's codes and numbers alone
SMOOTHING_WEIGHT, NEIGHBOR_COUNT = 0.5, 4
MAX_NEIGHBOR_SCORE = 12.0  # so that the bonus of an id or a phrase does not spread
DBSF_RANGE = 6  # Qdrant's DBSF maps this many standard deviations onto 0 to 1.


def compute_weights(
    components: Sequence[str],
    base_weights: Mapping[str, float],
    token_count: int,
    readable_share: float,
    maxsim_weight: float,
) -> dict[str, float]:
    """Return the weight of each component, and of the steps "reverse" and "smoothing".

    `readable_share` is the share of the query in scripts that the model covers. It scales every
    weight but BM25's.
    """
    weights = {name: base_weights.get(name, 1.0) for name in components}
    forward_share = min(1.0, LONG_QUERY_TOKENS / token_count) ** 1.5
    weights["maxsim"] *= maxsim_weight * forward_share
    weights["reverse"] = REVERSE_WEIGHT * maxsim_weight * (1 - forward_share)
    weights["smoothing"] = SMOOTHING_WEIGHT
    return {name: w if name == "bm25" else w * readable_share for name, w in weights.items()}


def compute_dbsf(inputs: Float32Array, weights: Sequence[float]) -> Float32Array:
    """Fuse `inputs`, (candidates, prefetches) with NaN for an absent score, as Qdrant does."""
    fused = np.zeros(len(inputs), dtype=np.float32)
    for column, weight in zip(inputs.T, weights, strict=True):
        is_present = ~np.isnan(column)
        fused[is_present] += weight * (0.5 + compute_z_scores(column[is_present]) / DBSF_RANGE)
    return fused


def convert_dbsf(scores: Float32Array, total_weight: float) -> Float32Array:
    """Convert DBSF scores to weighted sums of z-scores."""
    return np.asarray(DBSF_RANGE * (scores - total_weight / 2), dtype=np.float32).round(5) + 0


def compute_z_scores(values: Float32Array) -> Float32Array:
    if len(values) < 2 or values.min() == values.max():
        return np.zeros_like(values)
    return np.asarray((values - values.mean()) / values.std(ddof=1))


def smooth_scores(scores: Float32Array, vectors: Float32Array, weight: float) -> Float32Array:
    """Add to each score the mean score of its nearest candidates, by their dense `vectors`.

    Relevant passages resemble each other, and a spurious match has no such neighbors.
    """
    if len(scores) <= NEIGHBOR_COUNT + 1:  # Every other candidate would be a neighbor.
        return scores
    cosines = matmul_single_threaded(vectors, vectors.T)
    np.fill_diagonal(cosines, -np.inf)
    neighbors = np.argsort(-cosines, axis=1, kind="stable")[:, :NEIGHBOR_COUNT]
    neighbor_scores = np.minimum(scores, MAX_NEIGHBOR_SCORE)[neighbors].mean(axis=1)
    return np.asarray(scores + weight * neighbor_scores, dtype=np.float32)


def compute_reverse_maxsim(query: Float32Array, passages: Sequence[Float32Array]) -> Float32Array:
    """Return how well the query's tokens cover each passage's. Qdrant has no such direction."""
    return np.array([compute_maxsim(p, query) / len(p) for p in passages], dtype=np.float32)
