"""Convert between the store protocol's records and the engine's types."""

import os
from collections.abc import Callable, Container, Sequence
from operator import attrgetter
from typing import Any

import qdrant_edge as edge

from qdrant_lir.errors import UsageError
from qdrant_lir.stores import query as q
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
    Not,
    Or,
    Point,
    Range,
    Schema,
    Sparse,
    SparseSpec,
    Vector,
)

SEGMENT_KB = 1_000_000  # The engine merges segments up to this size.
NO_NATIVE_FILTERS = "A Qdrant Filter needs Index.connect. Here, give `where` as a dict or strings."


def to_config(schema: Schema) -> edge.EdgeConfig:
    return edge.EdgeConfig(
        vectors=_build_dense_vectors(schema),
        max_search_threads=1,
        sparse_vectors={
            name: edge.EdgeSparseVectorParams(on_disk=True, modifier=to_modifier(spec))
            for name, spec in schema.items()
            if isinstance(spec, SparseSpec)
        },
        on_disk_payload=True,
        optimizers=edge.EdgeOptimizersConfig(
            deleted_threshold=0.15, vacuum_min_vector_number=100, max_segment_size=SEGMENT_KB
        ),
    )


def to_config_for_loading(schema: Schema, segment_count: int) -> edge.EdgeConfig:
    """Build the config for loading a shard. The engine requires `vectors`, and keeps the rest.

    One thread searches one segment. Idle threads would spin on every query.
    """
    threads = min(max(1, segment_count - 1), os.cpu_count() or 1)  # One segment is for new points.
    return edge.EdgeConfig(vectors=_build_dense_vectors(schema), max_search_threads=threads)


def _build_dense_vectors(schema: Schema) -> dict[str, edge.EdgeVectorParams]:
    return {
        n: _build_dense_params(spec) for n, spec in schema.items() if isinstance(spec, DenseSpec)
    }


def _build_dense_params(spec: DenseSpec) -> edge.EdgeVectorParams:
    maxsim = edge.MultiVectorConfig(edge.MultiVectorComparator.MaxSim)
    no_graph = edge.HnswIndexConfig(m=0, ef_construct=100, full_scan_threshold=10_000)
    return edge.EdgeVectorParams(
        size=spec.width,
        distance=getattr(edge.Distance, spec.distance),
        datatype=getattr(edge.VectorStorageDatatype, spec.datatype.capitalize()),
        on_disk=True,
        multivector_config=maxsim if spec.multi else None,
        hnsw_config=no_graph if spec.multi else None,
    )


def to_modifier(spec: SparseSpec) -> edge.Modifier | None:
    return edge.Modifier.Idf if spec.idf else None


to_uuid: Callable[[int], Any] = "{:032x}".format  # faster than constructing a UUID
from_uuid: Callable[[Any], int] = attrgetter("int")


def to_selector(names: Sequence[str] | bool) -> list[str] | bool:
    return names if isinstance(names, bool) else list(names) or False


def to_vector(vector: Vector) -> Any:
    if isinstance(vector, Sparse):
        return edge.SparseVector(vector.indices, vector.values)
    return vector.tolist()  # The engine takes lists faster than arrays.


def from_record(record: Any) -> Point:
    return Point.from_record(from_uuid(record.id), record)


def to_field_schema(kind: FieldType) -> Any:
    if kind == "tenant":
        return edge.KeywordIndexParams(is_tenant=True)
    if kind == "hash":
        return edge.IntegerIndexParams(lookup=True, range=False)
    if kind == "text":
        return edge.TextIndexParams(phrase_matching=True, on_disk=True, enable_hnsw=False)
    return getattr(edge.PayloadSchemaType, kind.capitalize())


def to_request(plan: q.QueryPlan, indexed_fields: Container[str]) -> edge.QueryRequest:
    return edge.QueryRequest(
        **_to_arguments(plan, indexed_fields),
        with_payload=False,
        with_vector=to_selector(plan.vectors),
        with_prefetch_scores=plan.find_fusion_depth() is not None,
    )


def _to_arguments(plan: q.QueryPlan, indexed_fields: Container[str]) -> dict[str, Any]:
    """Return the arguments that `QueryRequest` and `Prefetch` have in common."""
    query: Any = None
    params = None
    match plan.query:
        case q.Nearest(using, vector, corpus):
            query, idf = edge.Query.Nearest(to_vector(vector), using=using), None
            if corpus is not None:
                idf = edge.IdfParams(to_read_filter(corpus, indexed_fields) or edge.Filter())
            params = edge.SearchParams(hnsw_ef=plan.hnsw_ef, idf=idf)
        case q.Dbsf(weights):
            query = edge.Fusion.Dbsf(list(weights))
        case q.Mmr(using, vector, diversity):
            query = edge.Mmr(to_vector(vector), 1 - diversity, plan.prefetch[0].limit, using)
        case q.Formula(expression):
            defaults = dict.fromkeys(q.find_decay_fields(expression), q.DECAY_DEFAULT)
            query = edge.Formula(_to_expression(expression), defaults)
    return {
        "query": query,
        "limit": plan.limit,
        "filter": to_read_filter(plan.filter, indexed_fields),
        "params": params,
        "prefetches": [edge.Prefetch(**_to_arguments(p, indexed_fields)) for p in plan.prefetch],
    }


def _to_expression(expression: q.Expression) -> edge.Expression:
    constant, variable = edge.Expression.Constant, edge.Expression.Variable
    match expression:
        case str():
            return variable(expression)
        case q.Sum(terms):
            return edge.Expression.Sum(list(map(_to_expression, terms)))
        case q.Product(factors):
            return edge.Expression.Mult(list(map(_to_expression, factors)))
        case q.Indicator(filter):
            return edge.Expression.Condition(to_filter(filter) or edge.Filter())
        case q.Decay(field, target, half_life):
            kind = edge.DecayKind.Exp
            return edge.Expression.Decay(kind, variable(field), constant(target), 0.5, half_life)
    return constant(expression)


def to_read_filter(filter: Filter, indexed_fields: Container[str]) -> edge.Filter | None:
    """Omit the conditions that every point is known to match, which would cost a scan."""
    return to_filter(
        tuple(
            condition
            for condition in filter
            if not (isinstance(condition, AnyOf) and condition.matches_all_until_indexed)
            or condition.field in indexed_fields
        )
    )


def to_filter(filter: Filter) -> edge.Filter | None:
    return edge.Filter(must=list(map(_to_condition, filter))) if filter else None


def _to_condition(condition: Condition) -> Any:
    match condition:
        case AnyOf(field, values):
            return edge.FieldCondition(field, match=edge.MatchAny(list(values)))  # type: ignore[arg-type]
        case Range(field, bounds):
            return edge.FieldCondition(field, range=edge.RangeFloat(**bounds))
        case HasId(ids):
            return edge.HasIdCondition(set(map(to_uuid, ids)))
        case IsEmpty(field):
            return edge.IsEmptyCondition(field)
        case HasPhrase(field, phrase):
            return edge.FieldCondition(field, match=edge.MatchPhrase(phrase))
        case HasSubstring(field, substring):
            return edge.FieldCondition(field, match=edge.MatchSubstring(substring))
        case Not(inner):
            return edge.Filter(must_not=[_to_condition(inner)])
        case Or(filters):
            return edge.Filter(should=[to_filter(part) or edge.Filter() for part in filters])
    raise UsageError(NO_NATIVE_FILTERS)
