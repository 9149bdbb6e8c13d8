"""Save a query's candidates once, and rank them under other fusion weights without the store."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from qdrant_lir.arrays import Float32Array
from qdrant_lir.collection.manifest import DENSE
from qdrant_lir.collection.probes import Prober
from qdrant_lir.records import Hit
from qdrant_lir.search import fusion
from qdrant_lir.search.hits import build_hit
from qdrant_lir.search.paginate import FIRST_ROUND_LIMIT
from qdrant_lir.search.plan import compute_query_weights
from qdrant_lir.search.query import Query
from qdrant_lir.search.retrieve import Retriever


@dataclass(frozen=True)
class SavedCandidates:
    """Each array has one row for each of `hits`."""

    query: Query
    hits: list[Hit]
    z_scores: dict[str, Float32Array]  # by component
    bonuses: Float32Array
    vectors: Float32Array  # dense

    @classmethod
    def from_query(cls, query: Query) -> SavedCandidates:
        retriever, depth = Retriever(query, Prober(query.collection)), query.strategy.depth
        table = retriever.retrieve_candidates(
            (), depth, depth * len(query.strategy.stages), refine=False
        )
        stored = {
            p.point: p for p in query.collection.read_passages(table.points, [DENSE]) if p.vectors
        }
        candidates = [candidate for candidate in table.iter_ranked() if candidate.point in stored]
        z_scores = {
            name: fusion.compute_z_scores(
                np.array([c.components[name] for c in candidates], np.float32)
            )
            for name in table.components
        }
        scores = np.array([candidate.score for candidate in candidates], dtype=np.float32)
        return cls(
            query,
            [build_hit(0, candidate, stored[candidate.point]) for candidate in candidates],
            z_scores,
            scores - sum(retriever.weights[name] * z for name, z in z_scores.items()),
            np.array([stored[candidate.point].vectors[DENSE] for candidate in candidates]),
        )

    def rank_rows(self, base_weights: Mapping[str, float]) -> list[int]:
        """Return the rows that a search's first round would, but for reverse MaxSim."""
        weights = compute_query_weights(self.query, base_weights)
        scores = self.bonuses + sum(weights[name] * z for name, z in self.z_scores.items())
        rows = np.argsort(-scores, kind="stable")[:FIRST_ROUND_LIMIT]
        smoothed = fusion.smooth_scores(scores[rows], self.vectors[rows], weights["smoothing"])
        return list(rows[np.argsort(-smoothed, kind="stable")].tolist())
