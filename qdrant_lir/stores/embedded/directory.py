"""The file names of an index directory, and crash-safe operations on those files."""

import errno
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from qdrant_lir.errors import BusyError, LirError, StoreError, get_first_line
from qdrant_lir.filesystem.paths import path_exists
from qdrant_lir.settings import MANIFEST_FILE

MANIFEST, SPARE_MANIFEST, DRAFT = MANIFEST_FILE, "manifest-copy.json", f"{MANIFEST_FILE}.draft"
SHARD = "shard"
LOCK, OWNER_FILE, WRITERS = "lock", "holder.json", "writers.lock"
SOCKET, SOCKET_DRAFT, SOCKET_REQUEST = "socket", "socket.draft", "knock"
PROCESS_FILES = (
    LOCK,
    OWNER_FILE,
    WRITERS,
    f"{WRITERS}-journal",
    SOCKET,
    SOCKET_DRAFT,
    SOCKET_REQUEST,
)
# A rebuilt shard is created in REBUILDING, and replaces SHARD by two renames.
REBUILDING, REPLACED = "rebuilding", "replaced"
# The engine writes through memory maps, where a full disk is a signal and not an error.
RESERVE = 128 * 2**20


def write_json(file: Path, value: Any) -> None:
    """Replace `file` atomically with `value` as JSON."""
    draft = file.with_name(f"{file.name}.draft")
    with draft.open("w", encoding="utf-8") as stream:
        stream.write(json.dumps(value))
        stream.flush()
        os.fsync(stream.fileno())
    draft.replace(file)


def read_json(file: Path) -> dict[str, Any] | None:
    """Return the JSON object in `file`, or None if it is missing or invalid."""
    try:
        return dict(json.loads(file.read_bytes()))
    except FileNotFoundError, TypeError, ValueError:
        return None


def get_allocated_bytes(file: Path) -> int:
    """Return the bytes allocated to `file`, which may be sparse."""
    stat = file.stat()
    return getattr(stat, "st_blocks", stat.st_size // 512) * 512


def require_free_space(directory: Path, size: int = RESERVE) -> None:
    if shutil.disk_usage(directory).free < size:
        raise StoreError(
            f"The disk of {directory} is full: it has under {size >> 20:,} MiB free. "
            "Free some space and run the command again. What is indexed so far is kept."
        )


def swap_in_rebuilt_shard(directory: Path) -> None:
    (directory / SHARD).mkdir(exist_ok=True)
    (directory / SHARD).rename(directory / REPLACED)
    finish_rebuild(directory)


def finish_rebuild(directory: Path) -> None:
    """Complete an interrupted shard swap, and remove the temporary directories of a rebuild."""
    if path_exists(directory / REPLACED) and not path_exists(directory / SHARD):
        (directory / REBUILDING / SHARD).rename(directory / SHARD)
    for name in (REPLACED, REBUILDING):
        shutil.rmtree(directory / name, ignore_errors=True)


@contextmanager
def translate_errors(directory: Path) -> Iterator[None]:
    """Convert an engine or file system exception to a StoreError that names `directory`."""
    try:
        yield
    except LirError:
        raise
    except Exception as error:
        if "WouldBlock" in str(error):  # A killed owner's locks are released one by one.
            raise BusyError(
                f"The log of {directory} is locked by another process. Try again."
            ) from error
        if _has_errno(error, errno.EROFS, errno.EACCES, errno.EPERM):
            message = _describe_permission_error(directory)
        elif _has_errno(error, errno.ENOSPC, errno.EDQUOT):
            message = (
                f"The disk of {directory} is full. "
                "Free some space and run the command again. What is indexed so far is kept."
            )
        else:
            message = (
                f"The engine failed on {directory}: {get_first_line(error)}. "
                "Run `qdrant-lir check` to see whether the index is damaged."
            )
        raise StoreError(message) from error


def _describe_permission_error(directory: Path) -> str:
    paths = directory.rglob("*") if os.access(directory, os.W_OK) else ()
    for path in paths:
        if not path.is_socket() and not os.access(path, os.R_OK | os.W_OK):
            try:
                owner = path.owner()
            except KeyError:
                owner = f"uid {path.stat().st_uid}"
            return (
                f"{path} belongs to {owner}, and this user may not write to it. Run "
                f"`chown -R` on {directory}, or use the index as {owner}. Nothing was changed."
            )
    return (
        f"The directory {directory} is read-only. Allow writing, or copy it elsewhere. "
        "Nothing was changed."
    )


def _has_errno(error: Exception, *codes: int) -> bool:
    """Return whether `error` has one of the errno `codes`. The engine puts it in the message."""
    number = error.errno if isinstance(error, OSError) else None
    return any(code == number or f"(os error {code})" in str(error) for code in codes)
