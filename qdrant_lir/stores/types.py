"""Points, vector schemas and filter conditions, independent of any store."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from qdrant_lir.arrays import from_lists
from qdrant_lir.errors import StoreError
from qdrant_lir.settings import Datatype

Payload = dict[str, Any]
# A "hash" is an integer that is only tested for equality, and so needs no range index.
FieldType = Literal["keyword", "integer", "hash", "float", "bool", "datetime", "tenant", "text"]

MAX_COMPONENTS = 2**20  # Qdrant refuses a multivector of this many numbers.


@dataclass(frozen=True, slots=True)
class Sparse:
    indices: list[int]
    values: list[float]

    @classmethod
    def from_dense(cls, weights: NDArray[Any], max_terms: int | None = None) -> Sparse:
        """Build a vector of the positive `weights`, limited to the `max_terms` largest."""
        indices = np.flatnonzero(weights > 0)
        if max_terms and len(indices) > max_terms:
            indices = np.sort(indices[np.argpartition(-weights[indices], max_terms)[:max_terms]])
        return cls(indices.tolist(), weights[indices].tolist())


Vector = NDArray[Any] | Sparse


@dataclass(frozen=True, slots=True)
class Point:
    id: int  # 128 bits, stored as a UUID
    vectors: Mapping[str, Vector]
    payload: Payload

    @classmethod
    def from_record(cls, id: int, record: Any) -> Point:
        """Convert the engine's or the client's record, which have the same attributes."""
        return cls(id, cls.read_vectors(record), record.payload or {})

    @staticmethod
    def read_vectors(record: Any) -> dict[str, Vector]:
        return {
            name: from_lists(v) if isinstance(v, list) else Sparse(v.indices, v.values)
            for name, v in (record.vector or {}).items()
        }


@dataclass(frozen=True, slots=True)
class DenseSpec:
    width: int
    distance: Literal["Cosine", "Euclid"]
    datatype: Datatype
    multi: bool = False


@dataclass(frozen=True, slots=True)
class SparseSpec:
    idf: bool = False


Schema = Mapping[str, DenseSpec | SparseSpec]


@dataclass(frozen=True, slots=True)
class AnyOf:
    field: str
    values: Sequence[str] | Sequence[int]
    matches_all_until_indexed: bool = False  # Every point matches while the field has no index.


@dataclass(frozen=True, slots=True)
class Range:
    field: str
    bounds: Mapping[str, float]  # by "gt", "gte", "lt" or "lte"


@dataclass(frozen=True, slots=True)
class HasId:
    ids: Sequence[int]


@dataclass(frozen=True, slots=True)
class IsEmpty:
    """The payload has no value in this field."""

    field: str


@dataclass(frozen=True, slots=True)
class HasPhrase:
    """`field` has the words of `phrase` in sequence, whatever their case and punctuation."""

    field: str
    phrase: str


@dataclass(frozen=True, slots=True)
class HasSubstring:
    field: str
    substring: str


@dataclass(frozen=True, slots=True)
class Not:
    condition: Condition


@dataclass(frozen=True, slots=True)
class Or:
    filters: Sequence[Filter]  # At least one must match.


@dataclass(frozen=True, slots=True)
class Native:
    """A `qdrant_client.models.Filter` that the user passed."""

    filter: Any


Condition = AnyOf | Range | HasId | IsEmpty | HasPhrase | HasSubstring | Not | Or | Native
Filter = tuple[Condition, ...]  # All must match.


def validate_vectors(point: Point, schema: Schema) -> Iterator[tuple[str, Vector]]:
    """Yield the named vectors of `point`. Raise StoreError if one does not match `schema`.

    A malformed upsert reaches the engine's log before it fails, and the shard never reopens.
    """
    for name, vector in point.vectors.items():
        if not _matches_spec(vector, schema.get(name)):
            raise StoreError(
                f'The "{name}" vector of a passage is malformed, and was not written. '
                "Check that the model gives finite embeddings for its text."
            )
        yield name, vector


def _matches_spec(vector: Vector, spec: DenseSpec | SparseSpec | None) -> bool:
    if isinstance(vector, Sparse):
        return (
            isinstance(spec, SparseSpec)
            and len(vector.values) == len(vector.indices) == len(set(vector.indices))
            and 0 <= min(vector.indices, default=0) <= max(vector.indices, default=0) < 2**32
            and bool(np.isfinite(vector.values).all())
        )
    return (
        isinstance(spec, DenseSpec)
        and vector.ndim == 1 + spec.multi
        and vector.shape[-1] == spec.width
        and 0 < vector.size < MAX_COMPONENTS
        and bool(np.isfinite(vector).all())
    )
