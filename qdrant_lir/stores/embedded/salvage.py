"""Recover points from a damaged index directory. The engine opens only copies of it."""

import json
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

import qdrant_edge as edge

from qdrant_lir.stores.embedded import translation
from qdrant_lir.stores.embedded.directory import (
    MANIFEST,
    PROCESS_FILES,
    REBUILDING,
    SHARD,
    SPARE_MANIFEST,
    read_json,
)
from qdrant_lir.stores.embedded.inventory import (
    LOG,
    SEGMENTS,
    Damage,
    Inventory,
    iter_nonzero_blocks,
)
from qdrant_lir.stores.types import Payload, Point, Schema

PAGE_SIZE = 64  # points


def recover_manifest(directory: Path, damage: list[Damage]) -> Payload | None:
    is_damaged = any(fault.path == MANIFEST for fault in damage)
    manifest = None if is_damaged else read_json(directory / MANIFEST)
    return manifest or read_json(directory / SPARE_MANIFEST)


def recover_points(directory: Path, schema: Schema, temporary_root: Path) -> Iterator[Point]:
    """Yield each readable point, without vectors if any of its vector files is damaged.

    If a point is yielded twice, the later one is newer. A payload may be corrupt.
    """
    inventory = Inventory(directory)
    with tempfile.TemporaryDirectory(dir=temporary_root) as temporary:
        copy_directory, empty_shard = Path(temporary, "copy"), Path(temporary, "blank")
        empty_shard.mkdir()
        edge.EdgeShard.create(str(empty_shard), translation.to_config(schema)).close()
        if (directory / SHARD).is_dir():
            shutil.copytree(directory / SHARD, copy_directory / SHARD, copy_function=copy_sparse)
        faults = [
            Path(fault.path)
            for fault in inventory.find_damage(verify_all=True)
            if not _restore_file(fault.path, copy_directory, inventory, empty_shard)
        ]
        # Open each damaged segment separately, so that one failure does not affect the others.
        for segment in list((copy_directory / SEGMENTS).glob("*/")):
            relative_path = segment.relative_to(copy_directory)
            if parts := {
                f.relative_to(relative_path).parts[0] for f in faults if relative_path in f.parents
            }:
                isolated = Path(temporary, segment.name, "segments")
                isolated.mkdir(parents=True)
                lost = _remove_damaged_parts(segment.rename(isolated / segment.name), parts)
                yield from _read_shard_points(isolated.parent, with_vectors=not lost)
        if any(fault.is_relative_to(LOG) for fault in faults):
            shutil.rmtree(copy_directory / LOG, ignore_errors=True)
        if Path(SHARD, "edge_config.json") in faults:  # The engine infers it from the segments.
            (copy_directory / SHARD / "edge_config.json").unlink(missing_ok=True)
        if (copy_directory / SHARD).is_dir():
            yield from _read_shard_points(copy_directory / SHARD, with_vectors=True)


def create_backup(directory: Path) -> Path:
    """Copy `directory` to a timestamped sibling directory, and return the copy's path."""
    backup = directory.with_name(f"{directory.name}.damaged-{datetime.now():%Y%m%d-%H%M%S-%f}")
    ignored = shutil.ignore_patterns(REBUILDING, *PROCESS_FILES)
    shutil.copytree(directory, backup, copy_function=copy_sparse, ignore=ignored)
    return backup


def _restore_file(name: str, copy_directory: Path, inventory: Inventory, empty_shard: Path) -> bool:
    """Restore a small file from the inventory, and return whether that was possible.

    A truncated large file is padded, because the engine would crash on it.
    """
    file, copy = copy_directory / name, inventory.get_file_copy(name)
    if copy is None and file.name == "version.info":
        copy = next(empty_shard.glob("segments/*/version.info")).read_bytes()
    if copy is not None:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(copy)
    elif name in inventory.files and file.parent.is_dir() and "id_tracker" not in name:
        file.touch()
        os.truncate(file, inventory.files[name]["size"])
    return copy is not None


def _remove_damaged_parts(segment: Path, parts: set[str]) -> set[str]:
    """Remove payload indexes and damaged vectors from `segment`. Return the vectors' names."""
    shutil.rmtree(segment / "payload_index", ignore_errors=True)
    lost = {part.partition("-")[2] for part in parts if part.startswith("vector_")}
    if state := read_json(segment / "segment.json"):
        for kind in ("vector_data", "sparse_vector_data"):
            vectors = state.get("config", {}).get(kind, {})
            for name in lost & vectors.keys():
                del vectors[name]
        (segment / "segment.json").write_text(json.dumps(state))
    return lost


def _read_shard_points(path: Path, *, with_vectors: bool) -> Iterator[Point]:
    if (shard := _try_call(edge.EdgeShard.load, str(path))) is None:
        return
    offset = None
    while page := _try_call(
        shard.scroll, edge.ScrollRequest(offset, PAGE_SIZE, None, False, False)
    ):
        for record in page[0]:
            records = _try_call(shard.retrieve, [record.id], True, with_vectors)
            readable = records or _try_call(shard.retrieve, [record.id], True, False) or [record]
            yield translation.from_record(readable[0])
        if (offset := page[1]) is None:
            break
    _try_call(shard.close)


def _try_call(function: Callable[..., Any], *arguments: Any) -> Any:
    """Return `function(*arguments)`, or None if the engine raises or panics."""
    try:
        return function(*arguments)
    except KeyboardInterrupt, SystemExit:
        raise
    except BaseException:  # A Rust panic does not derive from `Exception`.
        return None


def copy_sparse(source: str, target: str) -> None:
    with Path(target).open("wb") as stream:
        for offset, block in iter_nonzero_blocks(Path(source)):
            stream.seek(offset)
            stream.write(block)
        stream.truncate(Path(source).stat().st_size)
