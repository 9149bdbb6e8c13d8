"""The passages that one request has ranked."""

from collections.abc import Iterator
from dataclasses import dataclass

from qdrant_lir.arrays import Float32Array


@dataclass(frozen=True, slots=True)
class Candidate:
    point: int
    score: float
    relevance: float
    components: dict[str, float]


@dataclass(frozen=True, slots=True)
class CandidateTable:
    """Each array has one value for each of `points`."""

    points: list[int]
    scores: Float32Array
    relevance: Float32Array
    components: dict[str, Float32Array]

    def iter_ranked(self) -> Iterator[Candidate]:
        """Yield the rows by descending score, and by point id where scores are equal."""
        scores = self.scores.tolist()
        for row in sorted(range(len(scores)), key=lambda row: (-scores[row], self.points[row])):
            components = {name: column.item(row) for name, column in self.components.items()}
            yield Candidate(self.points[row], scores[row], self.relevance.item(row), components)
