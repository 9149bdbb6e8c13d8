"""The store protocol, implemented on a `QdrantClient`."""

import secrets
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path
from threading import RLock
from typing import Any

from qdrant_client import QdrantClient, models
from qdrant_client.context_headers import headers

from qdrant_lir.concurrency.streams import iter_batches
from qdrant_lir.errors import PermissionDeniedError, StoreError
from qdrant_lir.settings import ConnectionSettings
from qdrant_lir.stores.protocol import STATISTICS_TTL_SECONDS, StoreCapabilities, StoreStatistics
from qdrant_lir.stores.query import QueryPlan, QueryResult
from qdrant_lir.stores.remote import connection, translation
from qdrant_lir.stores.remote.requests import RequestBuilder
from qdrant_lir.stores.types import (
    AnyOf,
    DenseSpec,
    FieldType,
    Filter,
    HasId,
    Native,
    Not,
    Payload,
    Point,
    Range,
    Schema,
    Sparse,
    SparseSpec,
    validate_vectors,
)

METADATA_KEY = "qdrant-lir"
BATCH_BYTES = 16 * 2**20  # REST refuses a request over 32 MiB.
# Reads that carry the same value go to the same replicas (Qdrant 1.19 and later).
ROUTING_HEADER = "x-qdrant-route-affinity"
# One replica orders the writes of each shard, so racing writers leave all replicas equal.
ORDERED_WRITE: dict[str, Any] = {"wait": True, "ordering": models.WriteOrdering.MEDIUM}
NO_LIMITS = models.StrictModeConfigOutput()


class RemoteStore:
    directory: Path | None = None

    def __init__(
        self,
        client: QdrantClient,
        collection: str,
        settings: ConnectionSettings,
        *,
        owned: bool = False,
    ) -> None:
        self._client, self._collection, self._settings, self._owned = (
            client,
            collection,
            settings,
            owned,
        )
        options = client.init_options
        self._is_local = bool(options.get("path")) or options.get("location") == ":memory:"
        self._location = connection.get_client_location(client)
        self.name = f'"{collection}"' + ("" if self._is_local else f" at {self._location}")
        self._version = (
            () if self._is_local else connection.fetch_server_version(client, self._location)
        )
        # Local mode is plain Python, and not safe across threads.
        self._lock: AbstractContextManager[Any] = RLock() if self._is_local else nullcontext()
        self._schema: Schema = {}
        self.capabilities, self._strict = StoreCapabilities(), NO_LIMITS
        self._indexed: set[str] = set()
        self._point_count, self._has_tenants, self._statistics_expiry = 0, False, float("-inf")
        self._routing_headers = {ROUTING_HEADER: secrets.token_hex(8)}

    def lock_for_writing(self, *, exclusive: bool) -> AbstractContextManager[None]:
        """Do nothing: a server has no write locks."""
        return nullcontext()

    def read_manifest(self) -> Payload | None:
        if not self._call_client(self._client.collection_exists):
            return None
        if METADATA_KEY not in (metadata := self._refresh_info().config.metadata or {}):
            raise StoreError(
                f"The collection {self.name} was not made by qdrant-lir, which will not touch it. "
                "Choose another --collection, and read this one with `ingest --from-collection`."
            )
        return dict(metadata[METADATA_KEY])

    def create_collection(self, schema: Schema, manifest: Payload) -> None:
        dense = {name: spec for name, spec in schema.items() if isinstance(spec, DenseSpec)}
        # 1.18 accepts the name, and then fails to build the storage.
        if () < self._version < (1, 19) and any(s.datatype == "turbo4" for s in dense.values()):
            raise StoreError(
                "turbo4 needs Qdrant 1.19. Upgrade the server, or use --datatype uint8."
            )
        on_disk = self._settings.on_disk
        self._call_client(
            self._client.create_collection,
            vectors_config={n: translation.to_dense_params(s, on_disk) for n, s in dense.items()},
            sparse_vectors_config={
                name: models.SparseVectorParams(
                    index=models.SparseIndexParams(on_disk=on_disk),
                    modifier=translation.to_modifier(spec),
                )
                for name, spec in schema.items()
                if isinstance(spec, SparseSpec)
            },
            shard_number=self._settings.shards,
            replication_factor=self._settings.replicas,
            metadata={METADATA_KEY: manifest},
        )
        self._refresh_info()

    def attach_schema(self, schema: Schema) -> None:
        self._schema = schema
        self.get_statistics()

    def write_manifest(self, manifest: Payload) -> None:
        self._call_write(self._client.update_collection, metadata={METADATA_KEY: manifest})

    def add_sparse_vector(self, name: str, spec: SparseSpec) -> None:
        self._schema = {**self._schema, name: spec}
        if name in (self._refresh_info().config.params.sparse_vectors or ()):
            return
        config = models.SparseVectorConfig(modifier=translation.to_modifier(spec))
        self._call_write(
            self._client.create_vector_name,
            vector_name=name,
            vector_name_config=models.SparseVectorNameConfig(sparse=config),
        )

    def get_indexed_fields(self) -> set[str]:
        return self._indexed

    def create_field_index(self, name: str, kind: FieldType) -> None:
        if not self._is_local:  # Local mode has no payload indexes.
            schema = translation.to_field_schema(kind)
            self._call_client(
                self._client.create_payload_index, field_name=name, field_schema=schema
            )
        self._indexed = self._indexed | {name}

    def upsert_points(self, points: Sequence[Point], replace_if: Filter = ()) -> None:
        condition = {"update_filter": self._convert_filter(replace_if)} if replace_if else {}
        for batch in self._split_upload(points):
            structs = [
                models.PointStruct(**self._convert_vectors(p), payload=p.payload) for p in batch
            ]
            self._call_write(self._client.upsert, points=structs, **ORDERED_WRITE, **condition)

    def set_vectors(self, points: Sequence[Point]) -> None:
        """Update the vectors. Delete them if all are empty, which a server rejects."""
        points_by_empty_names = defaultdict(list)
        for point in points:
            is_empty = all(isinstance(v, Sparse) and not v.indices for v in point.vectors.values())
            points_by_empty_names[tuple(point.vectors) if is_empty else ()].append(point)
        non_empty = points_by_empty_names.pop((), [])
        for names, group in points_by_empty_names.items():
            ids = translation.to_uuids([point.id for point in group])
            self._call_write(
                self._client.delete_vectors, vectors=[*names], points=ids, **ORDERED_WRITE
            )
        for batch in self._split_upload(non_empty):
            structs = [models.PointVectors(**self._convert_vectors(point)) for point in batch]
            self._call_write(self._client.update_vectors, points=structs, **ORDERED_WRITE)

    def set_payload(self, filter: Filter, payload: Payload) -> None:
        selector = self._convert_filter(filter)
        self._call_write(
            self._client.set_payload, payload=payload, points=selector, **ORDERED_WRITE
        )

    def delete_points(self, filter: Filter) -> None:
        match filter:
            case (HasId(ids),):  # Strict mode's filter limits do not apply to a list of ids.
                selector: Any = translation.to_uuids(ids)
            case _:
                selector = models.FilterSelector(filter=self._convert_filter(filter))
        self._call_write(self._client.delete, points_selector=selector, **ORDERED_WRITE)

    def run_queries(self, plans: Sequence[QueryPlan]) -> list[QueryResult]:
        requests = list(map(self._create_request_builder().build_request, plans))
        responses = [
            response.points
            for batch in iter_batches(requests, self._strict.search_max_batchsize or len(requests))
            for response in self._call_client(self._client.query_batch_points, requests=batch)
        ]
        return [
            QueryResult.from_records(records, plan, translation.from_uuid)
            for records, plan in zip(responses, plans, strict=True)
        ]

    def build_query_arguments(self, plan: QueryPlan) -> dict[str, Any]:
        native = [condition.filter for condition in plan.filter if isinstance(condition, Native)]
        with suppress(PermissionDeniedError):  # A read-only key queries without the index.
            for name, kind in translation.iter_required_indexes(native):
                if name not in self._indexed:
                    self.create_field_index(name, kind)
        arguments = self._create_request_builder().build_arguments(plan)
        renamed = {"filter": "query_filter", "params": "search_params"}
        return {renamed.get(name, name): value for name, value in arguments.items()}

    def retrieve_points(
        self, ids: Sequence[int], fields: Sequence[str] | bool = True, vectors: Sequence[str] = ()
    ) -> list[Point]:
        selectors = translation.to_selectors(fields, vectors)
        return [
            translation.from_record(record)
            for batch in iter_batches(ids, self.capabilities.max_results or len(ids))
            for record in self._call_client(
                self._client.retrieve, ids=translation.to_uuids(batch), **selectors
            )
        ]

    def scroll_points(
        self,
        filter: Filter = (),
        fields: Sequence[str] | bool = True,
        vectors: Sequence[str] = (),
        page: int = 256,
    ) -> Iterator[Point]:
        offset = None
        while True:
            records, offset = self._call_client(
                self._client.scroll,
                scroll_filter=self._convert_filter(filter),
                limit=min(page, self.capabilities.max_results or page),
                offset=offset,
                **translation.to_selectors(fields, vectors),
            )
            yield from map(translation.from_record, records)
            if offset is None:
                return

    def count_points(self, filter: Filter = ()) -> int:
        if not self.capabilities.exact_search:  # Strict mode forbids an exact count, not a scroll.
            return sum(1 for _ in self.scroll_points(filter, fields=False, page=10_000))
        return self._call_client(
            self._client.count, count_filter=self._convert_filter(filter)
        ).count

    def list_distinct_values(self, field: str, filter: Filter, limit: int) -> list[str]:
        condition = self._convert_filter(filter)
        response = self._call_client(
            self._client.facet, key=field, facet_filter=condition, limit=limit
        )
        return [str(hit.value) for hit in response.hits]

    def get_statistics(self) -> StoreStatistics:
        if time.monotonic() > self._statistics_expiry:
            self._refresh_info()
            self._has_tenants = self._find_any_tenant()
            self._statistics_expiry = time.monotonic() + STATISTICS_TTL_SECONDS
        return StoreStatistics(self._point_count, self._has_tenants, list(self._indexed))

    def get_disk_bytes(self) -> None:
        return None

    def optimize_segments(self) -> None:
        """Do nothing: a server optimizes automatically."""

    def compact_storage(self) -> None:
        """Do nothing: a server vacuums its segments and truncates its log automatically."""

    def close(self) -> None:
        if self._owned:
            self._client.close()

    def _refresh_info(self) -> models.CollectionInfo:
        """Fetch the collection info, and cache its point count, payload indexes and limits."""
        info = self._call_client(self._client.get_collection)
        self._point_count = info.points_count or 0
        if not self._is_local:
            self._indexed = set(info.payload_schema)
        strict = info.config.strict_mode_config
        self._strict = strict = strict if strict and strict.enabled else NO_LIMITS
        self.capabilities = StoreCapabilities(
            idf_corpus=self._is_local or self._version >= (1, 19),
            substring_match=self._is_local or self._version >= (1, 20),
            prefetch_scores=self._is_local or self._version >= (1, 21),
            exact_search=strict.search_allow_exact is not False,
            payload_indexes=not self._is_local,
            cross_tenant_reads=not strict.require_tenant_filter,
            shard_count=info.config.params.shard_number or 1,
            unindexed_filters=strict.unindexed_filtering_retrieve is not False,
            max_results=strict.max_query_limit,
            max_condition_values=strict.condition_max_size,
            max_field_indexes=strict.max_payload_index_count,
        )
        return info

    def _split_upload(self, points: Sequence[Point]) -> Iterator[list[Point]]:
        for batch in iter_batches(points, self._strict.upsert_max_batchsize or len(points)):
            yield from iter_batches(batch, BATCH_BYTES, translation.estimate_json_bytes)

    def _convert_vectors(self, point: Point) -> dict[str, Any]:
        vectors = {n: translation.to_vector(v) for n, v in validate_vectors(point, self._schema)}
        return {"id": translation.to_uuid(point.id), "vector": vectors}

    def _convert_filter(self, filter: Filter) -> models.Filter:
        return translation.to_filter(filter, self.capabilities.max_condition_values)

    def _create_request_builder(self) -> RequestBuilder:
        return RequestBuilder(self.capabilities, self._strict.search_max_hnsw_ef, self._is_local)

    def _find_any_tenant(self) -> bool:
        if not self.capabilities.cross_tenant_reads:
            return True
        is_tenant_passage = Range("passage", {"gte": 0}), Not(AnyOf("tenant", [""]))
        return "tenant" in self._indexed and any(
            self.scroll_points(is_tenant_passage, False, page=1)
        )

    def _call_write(self, method: Callable[..., object], **arguments: Any) -> None:
        result = self._call_client(method, **arguments)
        if (
            isinstance(result, models.UpdateResult)
            and result.status != models.UpdateStatus.COMPLETED
        ):
            raise StoreError(
                f"Qdrant did not finish a write to {self.name} in time. Run this again."
            )

    def _call_client[T](self, method: Callable[..., T], **arguments: Any) -> T:
        with self._lock, headers(self._routing_headers):
            return connection.call_with_retries(
                lambda: method(self._collection, **arguments), self._location
            )
