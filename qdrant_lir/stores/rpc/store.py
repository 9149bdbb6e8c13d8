"""The store protocol for an embedded index that several processes share."""

import time
import weakref
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import ReadWriteLock, Timeout

from qdrant_lir.errors import BusyError, UsageError
from qdrant_lir.stores.embedded.directory import WRITERS, translate_errors
from qdrant_lir.stores.embedded.inventory import Damage
from qdrant_lir.stores.embedded.store import NO_CLIENT, EmbeddedStore, iter_pages
from qdrant_lir.stores.protocol import STATISTICS_TTL_SECONDS, StoreCapabilities, StoreStatistics
from qdrant_lir.stores.query import QueryPlan, QueryResult
from qdrant_lir.stores.rpc.client import RpcClient
from qdrant_lir.stores.types import FieldType, Filter, Payload, Point, Schema, SparseSpec


class SharedStore:
    capabilities = StoreCapabilities()

    def __init__(self, directory: Path, *, create: bool, wait: float) -> None:
        self.name, self.path, self._wait = str(directory), directory.absolute(), wait
        self.directory: Path | None = self.path
        self._client = RpcClient(directory, create=create, wait=wait)
        # Release the lock and write the inventory even if the program never calls `close`.
        self._finalizer = weakref.finalize(self, self._client.close)
        self._statistics: StoreStatistics | None = None
        self._statistics_expiry = 0.0

    @property
    def local(self) -> EmbeddedStore | None:
        """The embedded store if this process is the owner, and otherwise None."""
        return self._client.local

    @contextmanager
    def lock_for_writing(self, *, exclusive: bool) -> Iterator[None]:
        with ExitStack() as stack:
            with translate_errors(self.path):
                with suppress(FileExistsError):  # filelock would create it with mode 0600.
                    (self.path / WRITERS).touch(exist_ok=False)
                lock = ReadWriteLock(self.path / WRITERS, self._wait, is_singleton=False)
                stack.callback(lock.close)
                try:
                    stack.enter_context(lock.write_lock() if exclusive else lock.read_lock())
                except Timeout:
                    activity = "writing to" if exclusive else "checking, compacting or upgrading"
                    raise BusyError(
                        f"Another process is {activity} {self.name}. "
                        "Try again when it has finished, or raise --wait."
                    ) from None
            yield

    def read_manifest(self) -> Payload | None:
        manifest: Payload | None = self._client.call_store("read_manifest")
        return manifest

    def create_collection(self, schema: Schema, manifest: Payload) -> None:
        self._client.call_store("create_collection", schema, manifest)

    def attach_schema(self, schema: Schema) -> None:
        self._client.call_store("attach_schema", schema)
        self._client.schema, self._statistics = schema, None
        self.get_statistics()

    def write_manifest(self, manifest: Payload) -> None:
        self._client.call_store("write_manifest", manifest)

    def add_sparse_vector(self, name: str, spec: SparseSpec) -> None:
        self._client.call_store("add_sparse_vector", name, spec)
        self._client.schema = {**self._client.schema, name: spec}

    def get_indexed_fields(self) -> set[str]:
        return set(self._client.call_store("get_indexed_fields"))

    def create_field_index(self, name: str, kind: FieldType) -> None:
        self._client.call_store("create_field_index", name, kind)
        self._statistics = None

    def upsert_points(self, points: Sequence[Point], replace_if: Filter = ()) -> None:
        self._client.call_store("upsert_points", points, replace_if)

    def set_vectors(self, points: Sequence[Point]) -> None:
        self._client.call_store("set_vectors", points)

    def set_payload(self, filter: Filter, payload: Payload) -> None:
        self._client.call_store("set_payload", filter, payload)

    def delete_points(self, filter: Filter) -> None:
        self._client.call_store("delete_points", filter)

    def run_queries(self, plans: Sequence[QueryPlan]) -> list[QueryResult]:
        return list(self._client.call_store("run_queries", plans))

    def build_query_arguments(self, plan: QueryPlan) -> dict[str, Any]:
        raise UsageError(NO_CLIENT)

    def retrieve_points(
        self, ids: Sequence[int], fields: Sequence[str] | bool = True, vectors: Sequence[str] = ()
    ) -> list[Point]:
        return list(self._client.call_store("retrieve_points", ids, fields, vectors))

    def scroll_points(
        self,
        filter: Filter = (),
        fields: Sequence[str] | bool = True,
        vectors: Sequence[str] = (),
        page: int = 256,
    ) -> Iterator[Point]:
        return iter_pages(
            lambda start: self._client.call_store(
                "scroll_page", filter, fields, vectors, page, start
            )
        )

    def count_points(self, filter: Filter = ()) -> int:
        return int(self._client.call_store("count_points", filter))

    def list_distinct_values(self, field: str, filter: Filter, limit: int) -> list[str]:
        return list(self._client.call_store("list_distinct_values", field, filter, limit))

    def get_statistics(self) -> StoreStatistics:
        statistics = self._statistics
        if self.local or not statistics or time.monotonic() > self._statistics_expiry:
            self._statistics = statistics = self._client.call_store("get_statistics")
            self._statistics_expiry = time.monotonic() + STATISTICS_TTL_SECONDS
        return statistics

    def get_disk_bytes(self) -> int:
        return int(self._client.call_store("get_disk_bytes"))

    def optimize_segments(self) -> None:
        self._client.call_store("optimize_segments")

    def compact_storage(self) -> None:
        self._client.call_store("compact_storage")

    def find_damage(self) -> list[Damage]:
        return list(self._client.call_store("find_damage"))

    def close(self) -> None:
        self._finalizer()
