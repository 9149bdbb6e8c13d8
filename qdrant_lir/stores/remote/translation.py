"""Convert between the store protocol's records and the client's models."""

import json
from collections.abc import Iterator, Sequence
from typing import Any
from uuid import UUID

import numpy as np
from qdrant_client import models

from qdrant_lir.concurrency.streams import iter_batches
from qdrant_lir.stores.types import (
    AnyOf,
    Condition,
    DenseSpec,
    FieldType,
    Filter,
    HasId,
    HasPhrase,
    HasSubstring,
    IsEmpty,
    Native,
    Not,
    Or,
    Point,
    Range,
    Sparse,
    SparseSpec,
    Vector,
)


def to_dense_params(spec: DenseSpec, on_disk: bool) -> models.VectorParams:
    maxsim = models.MultiVectorConfig(comparator=models.MultiVectorComparator.MAX_SIM)
    return models.VectorParams(
        size=spec.width,
        distance=models.Distance(spec.distance),
        datatype=models.Datatype(spec.datatype),
        on_disk=on_disk or spec.multi,  # A query reads the tokens of its few candidates only.
        multivector_config=maxsim if spec.multi else None,
        hnsw_config=models.HnswConfigDiff(m=0) if spec.multi else None,
    )


def to_modifier(spec: SparseSpec) -> models.Modifier | None:
    return models.Modifier.IDF if spec.idf else None


def estimate_json_bytes(point: Point) -> int:
    return len(json.dumps(point.payload)) + sum(
        36 * len(v.indices)
        if isinstance(v, Sparse)
        else v.size * (6 if v.dtype == np.uint8 else 24)
        for v in point.vectors.values()
    )


def to_uuid(id: int) -> str:
    return str(UUID(int=id))


def to_uuids(ids: Sequence[int]) -> list[models.ExtendedPointId]:
    return [to_uuid(id) for id in ids]


def from_uuid(id: object) -> int:
    return UUID(str(id)).int


def to_selectors(fields: Sequence[str] | bool, vectors: Sequence[str]) -> dict[str, Any]:
    payload = fields if isinstance(fields, bool) else list(fields)
    return {"with_payload": payload, "with_vectors": list(vectors) or False}


def to_vector(vector: Vector) -> Any:
    if isinstance(vector, Sparse):
        return models.SparseVector(indices=vector.indices, values=vector.values)
    return vector.astype(np.float32).tolist()


def from_record(record: Any) -> Point:
    return Point.from_record(from_uuid(record.id), record)


def to_field_schema(kind: FieldType) -> Any:
    if kind == "tenant":
        return models.KeywordIndexParams(type=models.KeywordIndexType.KEYWORD, is_tenant=True)
    if kind == "hash":
        integer = models.IntegerIndexType.INTEGER
        return models.IntegerIndexParams(type=integer, lookup=True, range=False)
    if kind == "text":
        return models.TextIndexParams(
            type=models.TextIndexType.TEXT, phrase_matching=True, on_disk=True, enable_hnsw=False
        )
    return models.PayloadSchemaType(kind)


def to_filter(filter: Filter, max_condition_values: int | None) -> models.Filter:
    return models.Filter(
        must=[_to_condition(condition, max_condition_values) for condition in filter]
    )


def _to_condition(condition: Condition, max_condition_values: int | None) -> Any:
    """Translate `condition`, splitting a list longer than `max_condition_values` into an `Or`."""
    match condition:
        case AnyOf(field, values) if max_condition_values and len(values) > max_condition_values:
            starts = range(0, len(values), max_condition_values)
            parts = [(AnyOf(field, values[n : n + max_condition_values]),) for n in starts]
            return _to_condition(Or(parts), max_condition_values)
        case HasId(ids) if max_condition_values and len(ids) > max_condition_values:
            return _to_condition(
                Or([(HasId(part),) for part in iter_batches(ids, max_condition_values)]), None
            )
        case AnyOf(field, values):
            return models.FieldCondition(key=field, match=models.MatchAny(any=values))  # type: ignore[arg-type]
        case Range(field, bounds):
            return models.FieldCondition(key=field, range=models.Range(**bounds))
        case HasId(ids):
            return models.HasIdCondition(has_id=to_uuids(ids))
        case IsEmpty(field):
            return models.IsEmptyCondition(is_empty=models.PayloadField(key=field))
        case HasPhrase(field, phrase):
            return models.FieldCondition(key=field, match=models.MatchPhrase(phrase=phrase))
        case HasSubstring(field, part):
            return models.FieldCondition(key=field, match=models.MatchSubstring(substring=part))
        case Not(inner):
            return models.Filter(must_not=[_to_condition(inner, max_condition_values)])
        case Or(filters):
            return models.Filter(should=[to_filter(part, max_condition_values) for part in filters])
        case Native(native_filter):
            return native_filter


def iter_required_indexes(condition: Any) -> Iterator[tuple[str, FieldType]]:
    """Yield the name and type of each payload index that a native filter needs in strict mode."""
    match condition:
        case list():
            for part in condition:
                yield from iter_required_indexes(part)
        case models.Filter(must=must, should=should, must_not=must_not):
            yield from iter_required_indexes([must, should, must_not])
        case models.FieldCondition(key=key, range=models.DatetimeRange()):
            yield key, "datetime"
        case models.FieldCondition(key=key, range=models.Range()):
            yield key, "float"
        case models.FieldCondition(
            key=key, match=models.MatchValue(value=value) | models.MatchAny(any=[value, *_])
        ):
            kinds: dict[type, FieldType] = {bool: "bool", int: "integer", str: "keyword"}
            yield key, kinds[type(value)]
