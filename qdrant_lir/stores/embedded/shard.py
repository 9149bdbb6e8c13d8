"""The lifecycle of the engine's shard: verify its files on open, and record them on close."""

import ctypes
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import RLock
from weakref import WeakSet

import qdrant_edge as edge

from qdrant_lir.concurrency.forks import find_descriptors, release_descriptors
from qdrant_lir.errors import DamagedError, ReplacedError, StoreError
from qdrant_lir.stores.embedded import directory as files
from qdrant_lir.stores.embedded.inventory import LOG, SEGMENTS, Damage, Inventory
from qdrant_lir.stores.embedded.lock import IndexLock
from qdrant_lir.stores.embedded.translation import to_config_for_loading
from qdrant_lir.stores.types import Schema

OPENING_BYTES = 2**20  # Opening writes a few small files.


class Shard:
    def __init__(self, directory: Path) -> None:
        self._directory, self._path = directory, directory / files.SHARD
        self._engine: edge.EdgeShard | None = None
        self._tracked_path, self._identity = "", (0, 0)
        self.engine_lock, self._pid = RLock(), os.getpid()
        with files.translate_errors(directory):
            directory.mkdir(parents=True, exist_ok=True)
            self.lock = IndexLock(directory)
            files.finish_rebuild(directory)
            self.inventory = Inventory(directory)
        _open_shards.add(self)

    def create(self, config: edge.EdgeConfig) -> None:
        with files.translate_errors(self._directory):
            shutil.rmtree(self._path, ignore_errors=True)  # left by a killed `create`
            self._path.mkdir()
            self._engine = edge.EdgeShard.create(str(self._path), config)
            self.track_identity(self._directory / LOG)
            self._engine.flush()

    def open(self, schema: Schema) -> None:
        with self.engine_lock, files.translate_errors(self._directory):
            if self._engine is not None:
                return
            if damage := self.inventory.find_damage():
                raise build_damage_error(self._directory, damage)
            files.require_free_space(
                self._directory, OPENING_BYTES + self._count_index_hole_bytes()
            )
            self.inventory.mark_open()
            # A killed `optimize` leaves this directory.
            shutil.rmtree(self._path / "temp_segments", ignore_errors=True)
            segments = sum(1 for _ in (self._directory / SEGMENTS).iterdir())
            config = to_config_for_loading(schema, segments)
            self._engine = edge.EdgeShard.load(str(self._path), config)
            self.track_identity(self._directory / LOG)

    @contextmanager
    def use_engine(self) -> Iterator[edge.EdgeShard]:
        with self.engine_lock, files.translate_errors(self._directory):
            if self._engine is None:
                raise StoreError(f"The index {self._directory} is closed. Open it again.")
            self.ensure_not_replaced()
            yield self._engine

    def track_identity(self, path: Path) -> None:
        """Regard the index as replaced once `path` has another inode.

        The engine keeps its log's directory open, so that inode number is never reused.
        """
        self._tracked_path = str(path)
        self._identity = self._read_identity()

    def ensure_not_replaced(self) -> None:
        if self._is_replaced():
            raise ReplacedError(
                f"The index {self._directory} was deleted, moved or replaced while it was open. "
                "Open it again."
            )

    @contextmanager
    def allow_segment_removal(self) -> Iterator[None]:
        with self.engine_lock, files.translate_errors(self._directory):
            self.inventory.mark_open(may_remove_segments=True)
            yield
            self.inventory.mark_open()

    def swap_in_rebuilt(self, schema: Schema) -> None:
        """Replace the shard with the rebuilt one, and open it."""
        with self.engine_lock:
            self._unload_engine()
            try:
                with self.allow_segment_removal():
                    files.swap_in_rebuilt_shard(self._directory)
                self.inventory.is_enabled = True
            finally:  # Client processes keep using this shard after a KeyboardInterrupt.
                files.finish_rebuild(self._directory)
                self.open(schema)

    def close(self) -> None:
        if os.getpid() != self._pid:  # The files and the lock are the parent process's.
            return
        if self._is_replaced():  # Closing would flush into the directory that is now at this path.
            self._abandon_handles()
            self._engine = None
            return
        try:
            with self.engine_lock:
                if self._unload_engine() and self.inventory.is_enabled:
                    with suppress(OSError):  # On a full disk, the index stays marked as open.
                        self.inventory.mark_closed()
        finally:
            self.lock.release()

    def _read_identity(self) -> tuple[int, int]:
        try:
            stat = os.stat(self._tracked_path)  # noqa: PTH116 (this runs before every call)
        except FileNotFoundError, NotADirectoryError:
            return 0, 0
        return stat.st_dev, stat.st_ino

    def _is_replaced(self) -> bool:
        return self._engine is not None and self._read_identity() != self._identity

    def _abandon_handles(self) -> None:
        """Prevent the destructors of the engine and the lock from touching any file."""
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._engine))
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self.lock))

    def _count_index_hole_bytes(self) -> int:
        """Return the bytes in holes of payload index files, which opening allocates on tmpfs."""
        pages = self._path.glob("segments/*/payload_index/**/*.dat")
        return sum(max(0, page.stat().st_size - files.get_allocated_bytes(page)) for page in pages)

    def _unload_engine(self) -> bool:
        engine, self._engine = self._engine, None
        if engine is not None:
            with files.translate_errors(self._directory):
                engine.close()
        return engine is not None

    def _abandon_after_fork(self) -> None:
        """Prevent a forked child from freeing the shard, which would flush the parent's files."""
        self._abandon_handles()
        if self._engine is not None:  # The engine locks its log's directory.
            release_descriptors(find_descriptors(self._directory / LOG))


def build_damage_error(directory: Path, damage: list[Damage]) -> DamagedError:
    suffix = f", and {len(damage) - 1:,} more files have faults" if damage[1:] else ""
    return DamagedError(
        f"The index {directory} is damaged: {damage[0]}{suffix}. It was not modified. Restore a "
        "backup, or run `qdrant-lir check` to see what `check --repair` can keep."
    )


def _abandon_all_shards() -> None:
    for shard in _open_shards:
        shard._abandon_after_fork()


_open_shards: WeakSet[Shard] = WeakSet()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_abandon_all_shards)
