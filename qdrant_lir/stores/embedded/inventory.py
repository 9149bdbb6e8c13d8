"""Detect missing or altered files before the engine discards or ignores them.

Closing an index records each file's size and checksum. While it is open, and so after a kill, only
its segments' names are recorded, and each segment must have the files that the engine needs.
"""

import base64
import errno
import os
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import filterfalse
from pathlib import Path
from typing import Any

from qdrant_lir.stores.embedded.directory import MANIFEST, SHARD, read_json, write_json

INVENTORY = "inventory.json"
SEGMENTS, LOG = f"{SHARD}/segments", f"{SHARD}/wal"
BLOCK_BYTES = 2**16
COPIED_BYTES = 1024  # The inventory keeps a copy of each file this small, for a repair.
# A write through a memory map may not update a file's mtime. Only a file larger than this, in a
# non-appendable segment, is known to be immutable.
IMMUTABLE_BYTES = 8 * 2**20

# A directory that contains the file of a key must also contain the files of its value.
_GRIDSTORE_FILES = ("config.json", "tracker.dat", "bitmask.dat", "gaps.dat", "page_0.dat")
_ID_TRACKER_FILES = ("id_tracker.mappings", "id_tracker.versions", "id_tracker.deleted")
_REQUIRED_SIBLINGS = {
    **dict.fromkeys(_GRIDSTORE_FILES[1:], _GRIDSTORE_FILES),
    **dict.fromkeys(_ID_TRACKER_FILES, _ID_TRACKER_FILES),
    "chunk_0.mmap": ("config.json", "status.dat"),
    "matrix.dat": ("deleted.dat",),
    "deleted.dat": ("matrix.dat",),
}


@dataclass(frozen=True)
class Damage:
    path: str  # relative to the index directory
    problem: str

    def __str__(self) -> str:
        return f"{self.path} {self.problem}"


class Inventory:
    def __init__(self, directory: Path) -> None:
        self._directory = directory
        record = read_json(directory / INVENTORY) or {}
        self.is_enabled = record.keys() == {"open", "segments", "files"}
        self.is_closed = self.is_enabled and not record["open"]
        self.files: dict[str, Any] = record["files"] if self.is_enabled else {}
        self._segments: list[str] = record["segments"] if self.is_enabled else []

    def find_damage(self, *, verify_all: bool = False) -> list[Damage]:
        """Return the damaged files. By default, checksum only those whose mtime changed."""
        missing = [name for name in self._segments if not (self._directory / name).is_dir()]
        damage = [Damage(name, "is missing") for name in missing]
        if not self.is_closed:
            damage += [Damage(name, "is missing") for name in self._find_missing_files()]
            return damage + [
                Damage(name, "has been cut short") for name in self._find_truncated_files()
            ]
        for name, entry in self.files.items():
            if not name.startswith(tuple(missing)) and (
                problem := _verify_file(self._directory / name, entry, verify_all)
            ):
                damage.append(Damage(name, problem))
        return damage

    def mark_open(self, *, may_remove_segments: bool = False) -> None:
        """Record that the engine is about to modify its files."""
        self._segments = [] if may_remove_segments else self._list_segments()
        self._save_record(is_closed=False)

    def mark_closed(self) -> None:
        """Record every file's size and checksum, unless one was lost while the index was open."""
        if self.find_damage():
            return
        paths = [self._directory / MANIFEST, *(self._directory / SHARD).rglob("*")]
        names = [path.relative_to(self._directory).as_posix() for path in paths if path.is_file()]
        self.files = {name: self._build_entry(name) for name in names}
        self._segments = self._list_segments()
        self._save_record(is_closed=True)

    def get_file_copy(self, name: str) -> bytes | None:
        copy = self.files.get(name, {}).get("copy") if self.is_closed else None
        return None if copy is None else base64.b64decode(copy)

    def _save_record(self, *, is_closed: bool) -> None:
        self.is_closed = is_closed
        if self.is_enabled:
            record = {"open": not is_closed, "segments": self._segments, "files": self.files}
            write_json(self._directory / INVENTORY, record)

    def _build_entry(self, name: str) -> dict[str, Any]:
        file, known = self._directory / name, self.files.get(name, {})
        stat = file.stat()
        entry: dict[str, Any] = {"size": stat.st_size, "time": stat.st_mtime_ns}
        segment = self._directory.joinpath(*name.split("/")[:3])
        is_immutable = stat.st_size > IMMUTABLE_BYTES and (segment / _ID_TRACKER_FILES[0]).exists()
        if is_immutable and entry.items() <= known.items():
            return dict(known)
        if stat.st_size <= COPIED_BYTES:
            entry["copy"] = base64.b64encode(file.read_bytes()).decode()
        return entry | {"checksum": _compute_checksum(file)}

    def _list_segments(self) -> list[str]:
        """Return the segments that are fully created and not being deleted."""
        markers = (self._directory / SEGMENTS).glob("*/version.info")
        return sorted(
            f"{SEGMENTS}/{marker.parent.name}" for marker in markers if not marker.parent.suffix
        )

    def _find_truncated_files(self) -> Iterator[str]:
        """Yield the truncated files among those whose size the engine never reduces."""
        for pattern in ("page_*.dat", "chunk_*.mmap", "matrix.dat", "tracker.dat"):
            for file in (self._directory / SEGMENTS).rglob(pattern):
                name = file.relative_to(self._directory).as_posix()
                if file.stat().st_size < self.files.get(name, {}).get("size", 0):
                    yield name

    def _is_unfinished(self, segment: Path) -> bool:
        """Return whether an interrupted optimization left `segment`, which has no version.info."""
        is_recorded = not self.is_enabled or f"{SEGMENTS}/{segment.name}" in self._segments
        return not is_recorded and not (segment / "version.info").exists()

    def _find_missing_files(self) -> Iterator[str]:
        """Yield the missing files that the existing files imply."""
        segments = [path for path in (self._directory / SEGMENTS).glob("*/") if not path.suffix]
        if not segments and not self._segments:
            yield SEGMENTS
        if not any((self._directory / LOG).glob("*-[0-9]*")):
            yield LOG  # Without its log, the engine acknowledges writes and ignores them.
        for segment in filter(_has_stored_points, filterfalse(self._is_unfinished, segments)):
            for file in sorted(_list_required_files(segment)):
                if not file.exists():
                    yield file.relative_to(self._directory).as_posix()


def _has_stored_points(segment: Path) -> bool:
    """Return whether `segment` ever stored a point. If not, a kill may have left it incomplete."""
    return any(segment.glob("*id_tracker.*")) or any(segment.glob("vector_storage*/*/chunk_*"))


def _list_required_files(segment: Path) -> set[Path]:
    required = {segment / name for name in ("version.info", "segment.json")}
    required |= {segment / "payload_storage" / name for name in _GRIDSTORE_FILES}
    for file in segment.rglob("*"):
        if "payload_index" not in file.parts:  # A kill may have interrupted the index build.
            required |= {file.with_name(name) for name in _REQUIRED_SIBLINGS.get(file.name, ())}
    state = read_json(segment / "segment.json") or {}
    for name in state.get("config", {}).get("vector_data", ()):
        required.add(segment / f"vector_storage-{name}")
    for status in segment.glob("vector_storage*/*/status.dat"):
        if status.with_name("config.json").exists() and any(status.read_bytes()):
            required.add(status.with_name("chunk_0.mmap"))
    if (segment / "mutable_id_tracker.versions").exists():
        required.add(segment / "mutable_id_tracker.mappings")
    return required


def _verify_file(file: Path, entry: dict[str, Any], verify_all: bool) -> str | None:
    try:
        stat = file.stat()
    except FileNotFoundError, NotADirectoryError:
        return "is missing"
    if stat.st_size != entry["size"]:
        return f"has {stat.st_size:,} bytes, not {entry['size']:,}"
    needs_checksum = verify_all or stat.st_mtime_ns != entry["time"]
    return (
        "has been altered"
        if needs_checksum and _compute_checksum(file) != entry["checksum"]
        else None
    )


def _compute_checksum(file: Path) -> int:
    checksum = 0
    for offset, block in iter_nonzero_blocks(file):
        checksum = zlib.crc32(block, zlib.crc32(offset.to_bytes(8), checksum))
    return checksum


def iter_nonzero_blocks(file: Path) -> Iterator[tuple[int, bytes]]:
    """Yield the offset and data of each non-zero block of `file`, without reading its holes."""
    offset, zeros = 0, bytes(BLOCK_BYTES)
    with file.open("rb", buffering=0) as stream:
        while True:
            try:
                offset = (
                    stream.seek(offset, getattr(os, "SEEK_DATA", os.SEEK_SET))
                    // BLOCK_BYTES
                    * BLOCK_BYTES
                )
            except OSError as error:
                if error.errno == errno.ENXIO:  # There is no data past the offset.
                    return
                raise
            stream.seek(offset)
            if not (block := stream.read(BLOCK_BYTES)):
                return
            if not zeros.startswith(block):
                yield offset, block
            offset += BLOCK_BYTES
