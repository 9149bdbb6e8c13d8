"""The store protocol, implemented on the embedded engine."""

import logging
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path
from threading import RLock
from typing import Any

import qdrant_edge as edge

from qdrant_lir.concurrency.streams import iter_batches
from qdrant_lir.errors import NoIndexError, StoreError, UsageError
from qdrant_lir.filesystem.paths import path_exists
from qdrant_lir.stores.embedded import directory as files
from qdrant_lir.stores.embedded import translation
from qdrant_lir.stores.embedded.directory import (
    DRAFT,
    LOCK,
    MANIFEST,
    RESERVE,
    SHARD,
    SPARE_MANIFEST,
)
from qdrant_lir.stores.embedded.inventory import SEGMENTS, Damage
from qdrant_lir.stores.embedded.shard import Shard, build_damage_error
from qdrant_lir.stores.protocol import StoreCapabilities, StoreStatistics
from qdrant_lir.stores.query import QueryPlan, QueryResult
from qdrant_lir.stores.types import (
    FieldType,
    Filter,
    Payload,
    Point,
    Schema,
    SparseSpec,
    validate_vectors,
)

log = logging.getLogger(__name__)

# A long ingest optimizes after this many points, which bounds the memory and the time per point of
# indexing a segment.
SEGMENT_POINTS = 64_000
COPY_BATCH = 64  # points
# Deleting and compacting relieve a full disk, so they require less free space than other writes.
MIN_RESERVE, REBUILD_RESERVE = 16 * 2**20, 96 * 2**20  # bytes
NO_CLIENT = "No Qdrant client can reach an embedded index. Use Index.connect, or search."
_IGNORED_FILES = {*files.PROCESS_FILES, ".DS_Store", "lost+found"}

Page = tuple[list[Point], int | None]  # the points, and the first id of the next page


class EmbeddedStore:
    capabilities = StoreCapabilities()

    def __init__(
        self, directory: Path, *, create: bool, name: str = "", reserve: int = RESERVE
    ) -> None:
        self.name, self.path = name or str(directory), directory.absolute()
        self.directory: Path | None = self.path
        is_directory = path_exists(directory) and directory.is_dir()
        names = {entry.name for entry in directory.iterdir()} if is_directory else set()
        if not names & {MANIFEST, SPARE_MANIFEST, DRAFT} and not {LOCK, SHARD} <= names:
            if not create and LOCK not in names:
                raise NoIndexError(
                    f"There is no index at {self.name}. "
                    "Make one with `qdrant-lir ingest`, or name another with --index."
                )
            if directory.is_file() or names - _IGNORED_FILES:
                raise StoreError(
                    f"{self.name} is not an index. Give --index a new or empty directory."
                )
        self.shard = Shard(self.path)
        self._reserve = reserve  # bytes that must be free before a write
        # Compaction holds this throughout. The client process that requested it holds the file
        # lock on writers, but may exit while this process is still copying.
        self._write_lock = RLock()
        self._schema: Schema = {}
        self._indexed: set[str] = set()
        self._point_count = self._written_count = (
            0  # points at the last attach or optimize, and written since
        )

    def lock_for_writing(self, *, exclusive: bool) -> AbstractContextManager[None]:
        """Do nothing: `SharedStore` synchronizes the processes that share a directory."""
        return nullcontext()

    def read_manifest(self) -> Payload | None:
        with self.shard.engine_lock:
            self.shard.ensure_not_replaced()
            if manifest := files.read_json(self.path / MANIFEST):
                return manifest
            if (self.path / MANIFEST).exists():
                raise build_damage_error(self.path, [Damage(MANIFEST, "has been altered")])
            if (self.path / SHARD).exists() and not self._is_creation_incomplete():
                raise build_damage_error(self.path, [Damage(MANIFEST, "is missing")])
        return None

    def create_collection(self, schema: Schema, manifest: Payload) -> None:
        files.require_free_space(self.path, self._reserve)
        with files.translate_errors(self.path):
            (self.path / DRAFT).touch()
        self.shard.create(translation.to_config(schema))
        self.write_manifest(manifest)

    def attach_schema(self, schema: Schema) -> None:
        self.shard.open(schema)
        self._schema = {**self._schema, **schema}  # Another process may have added a stage.
        self._refresh_statistics()

    def write_manifest(self, manifest: Payload) -> None:
        files.require_free_space(self.path, self._reserve)
        with self._write_lock, self.shard.use_engine() as engine:
            engine.flush()
            for name in (MANIFEST, SPARE_MANIFEST):
                files.write_json(self.path / name, manifest)
            # Version 0.1.0, which would leave an inventory stale, cannot open the index now.
            self.shard.inventory.is_enabled = True
            self.shard.inventory.mark_open()

    def add_sparse_vector(self, name: str, spec: SparseSpec) -> None:
        self._apply_update(
            edge.UpdateOperation.create_sparse_vector(name, translation.to_modifier(spec))
        )
        self._schema = {**self._schema, name: spec}

    def get_indexed_fields(self) -> set[str]:
        return self._indexed

    def create_field_index(self, name: str, kind: FieldType) -> None:
        schema = translation.to_field_schema(kind)
        with self._write_lock, self.shard.use_engine():
            self._apply_update(edge.UpdateOperation.create_field_index(name, schema))
            self._indexed = self._indexed | {name}

    def upsert_points(self, points: Sequence[Point], replace_if: Filter = ()) -> None:
        translated = [
            edge.Point(translation.to_uuid(p.id), self._convert_vectors(p), p.payload)
            for p in points
        ]
        condition = translation.to_filter(replace_if)
        self._apply_update(edge.UpdateOperation.upsert_points(translated, condition), len(points))

    def set_vectors(self, points: Sequence[Point]) -> None:
        translated = [
            edge.PointVectors(translation.to_uuid(p.id), self._convert_vectors(p)) for p in points
        ]
        self._apply_update(edge.UpdateOperation.update_vectors(translated), len(points))

    def set_payload(self, filter: Filter, payload: Payload) -> None:
        condition = translation.to_filter(filter) or edge.Filter()
        self._apply_update(edge.UpdateOperation.set_payload_by_filter(condition, payload))

    def delete_points(self, filter: Filter) -> None:
        condition = translation.to_filter(filter) or edge.Filter()
        self._apply_update(
            edge.UpdateOperation.delete_points_by_filter(condition), reserve=MIN_RESERVE
        )

    def run_queries(self, plans: Sequence[QueryPlan]) -> list[QueryResult]:
        with self.shard.use_engine() as engine:
            requests = [translation.to_request(plan, self._indexed) for plan in plans]
            responses = engine.query_batch(edge.QueryBatchRequest(requests))
        return [
            QueryResult.from_records(records, plan, translation.from_uuid)
            for records, plan in zip(responses, plans, strict=True)
        ]

    def build_query_arguments(self, plan: QueryPlan) -> dict[str, Any]:
        raise UsageError(NO_CLIENT)

    def retrieve_points(
        self, ids: Sequence[int], fields: Sequence[str] | bool = True, vectors: Sequence[str] = ()
    ) -> list[Point]:
        selectors = translation.to_selector(fields), translation.to_selector(vectors)
        with self.shard.use_engine() as engine:
            records = engine.retrieve(list(map(translation.to_uuid, ids)), *selectors)
        return list(map(translation.from_record, records))

    def scroll_points(
        self,
        filter: Filter = (),
        fields: Sequence[str] | bool = True,
        vectors: Sequence[str] = (),
        page: int = 256,
    ) -> Iterator[Point]:
        return iter_pages(partial(self.scroll_page, filter, fields, vectors, page))

    def scroll_page(
        self,
        filter: Filter,
        fields: Sequence[str] | bool,
        vectors: Sequence[str],
        size: int,
        start: int | None,
    ) -> Page:
        selectors = translation.to_selector(fields), translation.to_selector(vectors)
        offset = None if start is None else translation.to_uuid(start)
        with self.shard.use_engine() as engine:
            condition = translation.to_read_filter(filter, self._indexed)
            records, next_id = engine.scroll(
                edge.ScrollRequest(offset, size, condition, *selectors)
            )
        points = list(map(translation.from_record, records))
        return points, None if next_id is None else translation.from_uuid(next_id)

    def count_points(self, filter: Filter = ()) -> int:
        with self.shard.use_engine() as engine:
            return engine.count(
                edge.CountRequest(True, translation.to_read_filter(filter, self._indexed))
            )

    def list_distinct_values(self, field: str, filter: Filter, limit: int) -> list[str]:
        with self.shard.use_engine() as engine:
            condition = translation.to_read_filter(filter, self._indexed)
            response = engine.facet(edge.FacetRequest(field, limit, filter=condition))
        return [str(hit.value) for hit in response.hits]

    def get_statistics(self) -> StoreStatistics:
        return StoreStatistics(self._point_count, "tenant" in self._indexed, list(self._indexed))

    def get_disk_bytes(self) -> int:
        return sum(map(files.get_allocated_bytes, (self.path / SEGMENTS).rglob("*")))

    def optimize_segments(self) -> None:
        with self._write_lock, self.shard.use_engine() as engine:
            engine.flush()
            self._refresh_statistics()
            # The engine keeps the old segments until the flush that follows.
            if shutil.disk_usage(self.path).free < self.get_disk_bytes() + self._reserve:
                log.warning("Too little disk space to optimize %s. No data is lost.", self.name)
                return
            with self.shard.allow_segment_removal():
                if engine.optimize():
                    engine.flush()

    def compact_storage(self) -> None:
        """Copy the live points to a new shard. The old files and log still have deleted points."""
        with self._write_lock:
            self._copy_to_new_shard()

    def _copy_to_new_shard(self) -> None:
        rebuilt = self.begin_rebuild(self._schema, self.read_manifest() or {})
        try:
            with self.shard.use_engine() as engine:
                fields = engine.info().payload_schema
            for name, field in fields.items():
                kind = field.params or field.data_type
                rebuilt._apply_update(edge.UpdateOperation.create_field_index(name, kind))
            points = self.scroll_points(vectors=list(self._schema), page=COPY_BATCH)
            for batch in iter_batches(points, COPY_BATCH):
                rebuilt.upsert_points(batch)
            rebuilt.optimize_segments()
            self.replace_shard(rebuilt)
        finally:
            self.discard_rebuild(rebuilt)

    def find_damage(self) -> list[Damage]:
        """Verify every file's checksum, and return the damaged files."""
        with self.shard.engine_lock, files.translate_errors(self.path):
            damage = self.shard.inventory.find_damage(verify_all=True)
        if not files.read_json(self.path / MANIFEST) and MANIFEST not in (f.path for f in damage):
            damage.append(Damage(MANIFEST, "is missing or has been altered"))
        return damage

    def begin_rebuild(self, schema: Schema, manifest: Payload) -> EmbeddedStore:
        """Create an empty store in a subdirectory, for use with `replace_shard`."""
        files.require_free_space(self.path, REBUILD_RESERVE)
        rebuilt = EmbeddedStore(self.path / files.REBUILDING, create=True, reserve=MIN_RESERVE)
        try:
            rebuilt.create_collection(schema, manifest)
            rebuilt.attach_schema(schema)
        except BaseException:
            self.discard_rebuild(rebuilt)
            raise
        return rebuilt

    def replace_shard(self, rebuilt: EmbeddedStore) -> None:
        rebuilt.close()
        self.shard.swap_in_rebuilt(rebuilt._schema)
        self._schema = rebuilt._schema
        self._refresh_statistics()

    def discard_rebuild(self, rebuilt: EmbeddedStore) -> None:
        rebuilt.close()
        files.finish_rebuild(self.path)

    def close(self) -> None:
        self.shard.close()

    def _is_creation_incomplete(self) -> bool:
        has_points = any((self.path / SEGMENTS).glob("*/*id_tracker.*"))
        return (self.path / DRAFT).exists() and not has_points

    def _refresh_statistics(self) -> None:
        with self.shard.use_engine() as engine:
            info = engine.info()
            self._point_count, self._written_count = info.points_count, 0
            self._indexed = set(info.payload_schema)

    def _convert_vectors(self, point: Point) -> dict[str, Any]:
        return {name: translation.to_vector(v) for name, v in validate_vectors(point, self._schema)}

    def _apply_update(
        self, operation: edge.UpdateOperation, written: int = 0, reserve: int | None = None
    ) -> None:
        files.require_free_space(self.path, reserve or self._reserve)
        with self._write_lock, self.shard.use_engine() as engine:
            engine.update(operation)
        self._written_count += written
        if self._written_count >= SEGMENT_POINTS:
            self.optimize_segments()


def iter_pages(read_page: Callable[[int | None], Page]) -> Iterator[Point]:
    start = None
    while True:
        points, start = read_page(start)
        yield from points
        if start is None:
            return
