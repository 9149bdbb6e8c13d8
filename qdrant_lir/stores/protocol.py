"""The store protocol. A store translates requests and contains no policy."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from qdrant_lir.stores.query import QueryPlan, QueryResult
from qdrant_lir.stores.types import FieldType, Filter, Payload, Point, Schema, SparseSpec

STATISTICS_TTL_SECONDS = 60


@dataclass(frozen=True, slots=True)
class StoreStatistics:
    point_count: int
    has_tenants: bool
    indexed_fields: Sequence[str]


@dataclass(frozen=True, slots=True)
class StoreCapabilities:
    """The features of a store and the limits of its strict mode. None means no limit."""

    idf_corpus: bool = True
    substring_match: bool = True
    prefetch_scores: bool = True
    exact_search: bool = True  # If False, a vector with no graph is refused in any prefetch.
    payload_indexes: bool = True
    unindexed_filters: bool = True
    cross_tenant_reads: bool = True
    shard_count: int = 1
    max_results: int | None = None  # of one query
    max_condition_values: int | None = None
    max_field_indexes: int | None = None


class Store(Protocol):
    name: str  # for messages
    directory: Path | None  # None for a collection behind `qdrant-client`
    capabilities: StoreCapabilities

    def lock_for_writing(self, *, exclusive: bool) -> AbstractContextManager[None]:
        """Lock the store for writing: shared, or exclusive if the store supports that."""

    def read_manifest(self) -> Payload | None:
        """Return the manifest, or None if no index exists. Raise StoreError for foreign data."""

    def create_collection(self, schema: Schema, manifest: Payload) -> None: ...

    def attach_schema(self, schema: Schema) -> None:
        """Open the stored data, and set the vector schema that writes are checked against."""

    def write_manifest(self, manifest: Payload) -> None: ...

    def add_sparse_vector(self, name: str, spec: SparseSpec) -> None:
        """Add a named sparse vector to the schema, unless `name` exists."""

    def get_indexed_fields(self) -> set[str]: ...

    def create_field_index(self, name: str, kind: FieldType) -> None: ...

    def upsert_points(self, points: Sequence[Point], replace_if: Filter = ()) -> None:
        """Write `points`, overwriting an existing point only if it matches `replace_if`.

        Like every write, this returns once the change survives the exit of this process.
        """

    def set_vectors(self, points: Sequence[Point]) -> None:
        """Update the given named vectors of existing points, and keep their other vectors."""

    def set_payload(self, filter: Filter, payload: Payload) -> None: ...

    def delete_points(self, filter: Filter) -> None: ...

    def run_queries(self, plans: Sequence[QueryPlan]) -> list[QueryResult]: ...

    def build_query_arguments(self, plan: QueryPlan) -> dict[str, Any]:
        """Translate `plan` to the keyword arguments of the client's `query_points`."""

    def retrieve_points(
        self, ids: Sequence[int], fields: Sequence[str] | bool = True, vectors: Sequence[str] = ()
    ) -> list[Point]:
        """Return the existing points among `ids`, in any order."""

    def scroll_points(
        self,
        filter: Filter = (),
        fields: Sequence[str] | bool = True,
        vectors: Sequence[str] = (),
        page: int = 256,
    ) -> Iterator[Point]:
        """Yield the points that match `filter`, in order of id."""

    def count_points(self, filter: Filter = ()) -> int: ...

    def list_distinct_values(self, field: str, filter: Filter, limit: int) -> list[str]:
        """Return at most `limit` values of an indexed keyword `field`, from its index alone."""

    def get_statistics(self) -> StoreStatistics:
        """Return statistics that are cheap to read, and at most STATISTICS_TTL_SECONDS old."""

    def get_disk_bytes(self) -> int | None:
        """Return the size without the write-ahead log, or None if it is unknown."""

    def optimize_segments(self) -> None:
        """Build the graph index and reclaim space, if either is due."""

    def compact_storage(self) -> None:
        """Remove the data of deleted points from disk, if the store supports that."""

    def close(self) -> None: ...
