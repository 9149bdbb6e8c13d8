"""The reader of a stored index, scoped to one tenant. `versions` is the writer."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import PurePath
from typing import Any, ClassVar, Self

from qdrant_lir.collection import facets, ids, payload
from qdrant_lir.collection.manifest import Manifest
from qdrant_lir.collection.payload import StoredPassage, Version
from qdrant_lir.errors import ReplacedError
from qdrant_lir.stores.protocol import Store
from qdrant_lir.stores.query import QueryPlan, QueryResult
from qdrant_lir.stores.types import AnyOf, Filter, HasId, Or, Point, Schema

# Qdrant's default IDF counts deleted points until they are vacuumed. Counting only live points
# takes linear time, so it is skipped for a large index, where deleted points matter least.
EXACT_IDF_POINTS = 16_000
MAX_DISTINCT_VALUES = 100_000


@dataclass(frozen=True)
class CollectionCache:
    """State that is cached between searches. All views of a collection share one instance."""

    matches: set[str] = field(default_factory=set)  # see `probes`
    fusion_weights: dict[int, tuple[int | None, dict[str, float]]] = field(default_factory=dict)


@dataclass(frozen=True)
class Collection:
    needs_migration: ClassVar[bool] = False  # `open_collection` selects the class.

    store: Store
    manifest: Manifest
    trained_stages: tuple[str, ...] = ()
    tenant: str | None = None
    all_tenants: bool = False
    cache: CollectionCache = field(default_factory=CollectionCache, compare=False)

    @property
    def stages(self) -> tuple[str, ...]:
        return ("dense", "bm25", *self.trained_stages)

    @cached_property
    def schema(self) -> Schema:
        return self.manifest.build_schema(self.trained_stages)

    @property
    def is_on_server(self) -> bool:
        """Whether the store is remote, where an alias may change and no write is exclusive."""
        return self.store.directory is None

    def select_tenant(self, tenant: str | None) -> Self:
        is_same = tenant == self.tenant and not self.all_tenants
        return self if is_same else replace(self, tenant=tenant, all_tenants=False)

    def select_all_tenants(self) -> Self:
        return replace(self, tenant=None, all_tenants=True)

    def get_key(self, id: str) -> str:
        return ids.compute_document_key(id, self.tenant)

    def match_first_passages(self, document_ids: Iterable[str]) -> HasId:
        return HasId([ids.get_first_point_id(self.get_key(id)) for id in document_ids])

    def match_source_paths(self, paths: Iterable[PurePath]) -> Filter:
        """Return the filter for the documents whose source is at or under one of `paths`."""
        return (AnyOf("tags", sorted(set(map(facets.compute_path_tag, paths)))),)

    def scroll_points(
        self,
        filter: Filter = (),
        fields: Sequence[str] | bool = payload.VERSION_FIELDS,
        vectors: Sequence[str] = (),
        page: int = 256,
    ) -> Iterator[Point]:
        """Yield the passage points that match `filter`, in order of id, and so by document."""
        empty = True
        for point in self.store.scroll_points(
            filter + self._build_scope(), _add_tags(fields), vectors, page
        ):
            empty = False
            if point.id >= ids.LOWEST_PASSAGE:
                yield self._decode_point(point)
        if empty:
            self.ensure_not_replaced()

    def retrieve_points(
        self,
        points: Sequence[int],
        fields: Sequence[str] | bool = payload.VERSION_FIELDS,
        vectors: Sequence[str] = (),
    ) -> list[Point]:
        """Return the points with these ids, in any order. The ids must come from this view."""
        found = self.store.retrieve_points(points, _add_tags(fields), vectors) if points else ()
        return list(map(self._decode_point, found))

    def read_passages(
        self, points: Sequence[int], vectors: Sequence[str] = ()
    ) -> list[StoredPassage]:
        return list(
            map(
                StoredPassage.from_point,
                self.retrieve_points(points, payload.PASSAGE_FIELDS, vectors),
            )
        )

    def retrieve_with_first_passages(
        self, points: Sequence[int], keys: Iterable[str], fields: Sequence[str], filter: Filter = ()
    ) -> tuple[dict[int, Point], dict[str, Point]]:
        """Return by id the `points` that match `filter`, and by key the first passages of `keys`.

        A first passage that is among `points` must match `filter` too.
        """
        firsts = {key: ids.get_first_point_id(key) for key in keys}
        point_ids = list({*points, *firsts.values()})
        if filter and points:
            others = HasId(list(set(point_ids).difference(points)))
            filter = HasId(point_ids), Or([filter, (others,)])
            found = {p.id: p for p in self.scroll_points(filter, fields, page=len(point_ids) + 1)}
        else:
            found = {p.id: p for p in self.retrieve_points(point_ids, fields)}
        return found, {key: found[point] for key, point in firsts.items() if point in found}

    def read_current_versions(self, keys: Iterable[str]) -> dict[str, Version]:
        _, firsts = self.retrieve_with_first_passages((), keys, payload.VERSION_FIELDS)
        return {key: Version.from_payload(first.payload) for key, first in firsts.items()}

    def find_first_passage(self, points: Sequence[Point]) -> Point | None:
        """Return the current version's first passage among all `points` of one document."""
        return points[0] if ids.get_passage_number(points[0].id) == 0 else None

    def has_any(self, filter: Filter = ()) -> bool:
        if self.all_tenants and not (filter or self.store.capabilities.cross_tenant_reads):
            return self.store.get_statistics().point_count > 0
        return next(self.scroll_points(filter, fields=False, page=1), None) is not None

    def count_documents(self, filter: Filter = ()) -> int:
        return self._count_scoped_points(filter + payload.FIRST_PASSAGES)

    def count_passages(self) -> int:
        return self._count_scoped_points(payload.PASSAGES)

    def list_distinct_values(self, field: str, filter: Filter) -> list[str] | None:
        """Return the values of a keyword `field`, or None if they exceed the store's limit."""
        limit = self.store.capabilities.max_results or MAX_DISTINCT_VALUES
        values = self.store.list_distinct_values(field, filter + self._build_scope(), limit)
        return values if len(values) < limit else None

    def run_queries(self, plans: Sequence[QueryPlan]) -> list[QueryResult]:
        results = self.store.run_queries(list(map(self._add_scope, plans)))
        if not any(result.ids for result in results):
            self.ensure_not_replaced()
        return results

    def build_query_arguments(self, plan: QueryPlan) -> dict[str, Any]:
        self.ensure_not_replaced()
        return {**self.store.build_query_arguments(self._add_scope(plan)), "with_payload": True}

    def get_idf_corpus(self) -> Filter | None:
        """Return the points that BM25 counts IDF over, or None for Qdrant's cheaper default."""
        statistics = self.store.get_statistics()
        is_needed = (
            self.tenant or statistics.has_tenants or statistics.point_count < EXACT_IDF_POINTS
        )
        return self._match_tenant() if is_needed and self.store.capabilities.idf_corpus else None

    def is_indexed(self, field: str, *, refresh: bool = False) -> bool:
        """Return whether a filter on `field` is fast. Without `refresh`, False may be stale."""
        return (
            not self.store.capabilities.payload_indexes
            or field in self.store.get_statistics().indexed_fields
            or (
                refresh
                and bool(self.store.read_manifest())
                and field in self.store.get_indexed_fields()
            )
        )

    def ensure_not_replaced(self) -> None:
        """Raise ReplacedError after an alias swap, which would look like an empty index."""
        if (
            self.is_on_server
            and (self.store.read_manifest() or {}).get("identity") not in self._list_identities()
        ):
            raise ReplacedError(
                f"The index {self.store.name} was replaced while in use. Run this again."
            )

    def _list_identities(self) -> list[str]:
        return [self.manifest.identity]

    def upgrade_point(self, point: Point) -> Point:
        return point

    def _decode_point(self, point: Point) -> Point:
        if metadata := point.payload.get("metadata"):
            point.payload["metadata"] = facets.restore_floats(
                metadata, point.payload.get("tags", ())
            )
        return self.upgrade_point(point)

    def _build_scope(self) -> Filter:
        # The identity filter prevents comparing the vectors of different models.
        scope: Filter = (AnyOf("identity", self._list_identities()),) if self.is_on_server else ()
        return scope + self._match_tenant()

    def _match_tenant(self) -> Filter:
        if self.tenant:
            return (AnyOf("tenant", [self.tenant]),)
        return () if self.all_tenants else self._match_no_tenant()

    def _match_no_tenant(self) -> Filter:
        """Return the filter for points with no tenant. The first tenant indexes the field."""
        return (AnyOf("tenant", [""], matches_all_until_indexed=True),)

    def _add_scope(self, plan: QueryPlan) -> QueryPlan:
        return replace(plan, filter=plan.filter + self._build_scope())

    def _count_scoped_points(self, filter: Filter) -> int:
        if not (count := self.store.count_points(filter + self._build_scope())):
            self.ensure_not_replaced()
        return count


def _add_tags(fields: Sequence[str] | bool) -> Sequence[str] | bool:
    """Add "tags" to `fields` if they include "metadata", whose floats are restored from tags."""
    return (*fields, "tags") if not isinstance(fields, bool) and "metadata" in fields else fields
