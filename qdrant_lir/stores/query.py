"""One Query API request and its result, independent of the engine's and the client's types."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from qdrant_lir.arrays import Float32Array
from qdrant_lir.stores.types import Filter, Point, Vector

MIN_HNSW_EF = 320  # keeps recall at a million passages


@dataclass(frozen=True, slots=True)
class Nearest:
    using: str
    vector: Vector
    idf_corpus: Filter | None = None  # count IDF over these points; None counts all, deleted too


@dataclass(frozen=True, slots=True)
class Dbsf:
    """The weighted sum of each prefetch's `0.5 + z / 6`, or of 0 where it lacks the point."""

    weights: Sequence[float]


@dataclass(frozen=True, slots=True)
class Mmr:
    using: str
    vector: Vector
    diversity: float


@dataclass(frozen=True, slots=True)
class Formula:
    expression: Expression


@dataclass(frozen=True, slots=True)
class Sum:
    terms: Sequence[Expression]


@dataclass(frozen=True, slots=True)
class Product:
    factors: Sequence[Expression]


@dataclass(frozen=True, slots=True)
class Indicator:
    """1 for a point that matches `filter`, and 0 for any other."""

    filter: Filter


@dataclass(frozen=True, slots=True)
class Decay:
    """1 where `field` equals `target`, halved for each `half_life` away from it."""

    field: str
    target: float
    half_life: float


type Expression = float | str | Sum | Product | Indicator | Decay  # a str is "$score[i]"
DECAY_DEFAULT = -1e18  # the value of a `Decay` field that a point lacks


@dataclass(frozen=True, slots=True)
class QueryPlan:
    """A request, or one of its prefetches. With no `query`, it lists the points of `filter`."""

    query: Nearest | Dbsf | Mmr | Formula | None
    limit: int
    prefetch: Sequence[QueryPlan] = ()
    filter: Filter = ()  # Qdrant applies it to every nested prefetch too.
    vectors: Sequence[str] = ()  # to return

    @property
    def hnsw_ef(self) -> int:
        return max(MIN_HNSW_EF, 2 * self.limit)

    def find_fusion_depth(self) -> int | None:
        """Return the nesting depth of the `Dbsf` query along first prefetches, or None."""
        if isinstance(self.query, Dbsf):
            return 0
        depth = self.prefetch[0].find_fusion_depth() if self.prefetch else None
        return None if depth is None else depth + 1


@dataclass(frozen=True, slots=True)
class QueryResult:
    """The returned points, best first, as columns. A column that was not requested is empty."""

    ids: list[int]
    scores: list[float]
    vectors: Sequence[dict[str, Vector]] = ()
    fusion_inputs: Float32Array | None = None  # (points, prefetches of the Dbsf); NaN if absent

    @classmethod
    def from_records(
        cls, records: Sequence[Any], plan: QueryPlan, parse_id: Callable[[Any], int]
    ) -> QueryResult:
        """Convert the engine's or the client's scored points, which have the same attributes."""
        depth = plan.find_fusion_depth()
        return cls(
            [parse_id(record.id) for record in records],
            [record.score for record in records],
            list(map(Point.read_vectors, records)) if plan.vectors else (),
            None if depth is None else _read_fusion_inputs(records, depth),
        )


def find_decay_fields(expression: Expression) -> list[str]:
    match expression:
        case Sum(operands) | Product(operands):
            return [field for operand in operands for field in find_decay_fields(operand)]
        case Decay(field):
            return [field]
    return []


def _read_fusion_inputs(records: Sequence[Any], depth: int) -> Float32Array:
    for _ in range(depth):
        records = [record.prefetch[0] for record in records]
    scores = [[result and result.score for result in record.prefetch] for record in records]
    return np.array(scores, dtype=np.float32)
