"""The first stage of ColBERT and PLAID: a passage is the set of its tokens' centroids."""

import math

import numpy as np

from qdrant_lir.arrays import Float32Array, normalize_l2
from qdrant_lir.collection.stage_artifacts import StageArtifacts
from qdrant_lir.encoding.protocol import TextEncoder
from qdrant_lir.settings import SearchSettings, TrainingSettings
from qdrant_lir.stages.protocol import Corpus, Text
from qdrant_lir.stores.types import Sparse

MAX_CENTROIDS = 16_384
SAMPLE_TOKENS_PER_CENTROID = 16
KMEANS_ITERATIONS, KMEANS_BATCH_SIZE = 4, 1024


def train_stage(corpus: Corpus, encoder: TextEncoder, settings: TrainingSettings) -> StageArtifacts:
    """Fit centroids to a sample of the stored tokens of `corpus`."""
    sample: list[Float32Array] = []
    token_count = centroid_count = 0
    for passage in corpus.passages():
        sample.append(passage.tokens())
        token_count += len(sample[-1])
        # PLAID's rule: the power of two below 16 times the root of the corpus's tokens.
        corpus_token_count = token_count / len(sample) * corpus.size
        centroid_count = min(2 ** int(math.log2(16 * math.sqrt(corpus_token_count))), MAX_CENTROIDS)
        if token_count >= SAMPLE_TOKENS_PER_CENTROID * centroid_count:
            break
    distinct = np.unique(np.concatenate(sample), axis=0)
    centroids = fit_centroids(distinct, max(1, min(centroid_count, len(distinct) // 4)))
    return {"centroids": centroids.astype(np.float16)}


def fit_centroids(tokens: Float32Array, centroid_count: int) -> Float32Array:
    """Run spherical k-means on the unit vectors `tokens`, starting from a seeded sample."""
    centroids = np.random.default_rng(0).choice(tokens, centroid_count, replace=False)
    batches = np.array_split(tokens, math.ceil(len(tokens) / KMEANS_BATCH_SIZE))
    for _ in range(KMEANS_ITERATIONS):
        labels = np.concatenate([(batch @ centroids.T).argmax(axis=1) for batch in batches])
        centroids[labels] = 0  # A centroid without tokens keeps its position.
        np.add.at(centroids, labels, tokens)
        centroids = normalize_l2(centroids)
    return centroids


class TrainedStage:
    def __init__(self, artifacts: StageArtifacts, encoder: TextEncoder) -> None:
        self._centroids = artifacts["centroids"].astype(np.float32)  # (centroids, width)

    def vectorize_passage(self, passage: Text) -> Sparse:
        nearest = np.unique((passage.tokens() @ self._centroids.T).argmax(axis=1))
        return Sparse(nearest.tolist(), [1.0] * len(nearest))

    def vectorize_query(self, query: Text, options: SearchSettings) -> Sparse:
        """Probe each token's nearest centroids, weighted by their margin over the next one."""
        cosines = query.tokens() @ self._centroids.T
        probes = min(options.probes, cosines.shape[1] - 1)
        nearest = np.argpartition(-cosines, probes, axis=1)[:, : probes + 1]
        probed_cosines = np.take_along_axis(cosines, nearest, axis=1)
        margins = probed_cosines - probed_cosines[:, -1:] + 1e-6
        # Qdrant sums over a passage's centroids, whereas MaxSim takes the maximum. Squaring keeps
        # the margin of the nearest centroid, and reduces the others.
        weights = margins**2 / margins.max(axis=1, keepdims=True)
        return Sparse.from_dense(np.bincount(nearest.ravel(), weights.ravel()))
