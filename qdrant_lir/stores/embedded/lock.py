"""The file lock that makes one process the owner of an embedded index."""

import json
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from qdrant_lir.errors import BusyError
from qdrant_lir.stores.embedded.directory import LOCK, OWNER_FILE, read_json
from qdrant_lir.version import VERSION


class IndexLock:
    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._lock = FileLock(directory / LOCK, thread_local=False)
        try:
            self._lock.acquire(blocking=False)
        except Timeout:
            raise BusyError(f"The index {directory} is locked by another process.") from None
        command = [Path(sys.argv[0]).name, *(word for word in sys.argv[1:2] if word.isalpha())]
        owner = {"pid": os.getpid(), "command": " ".join(command), "version": VERSION}
        with suppress(OSError):  # A full disk must not fail a search.
            (directory / OWNER_FILE).write_text(json.dumps(owner), encoding="utf-8")

    def release(self) -> None:
        if self._lock.is_locked:
            (self._directory / OWNER_FILE).unlink(missing_ok=True)
            self._lock.release()


def read_owner_info(directory: Path) -> dict[str, Any]:
    """Return the owner's pid, command and version, or {} while it starts or exits."""
    return read_json(directory / OWNER_FILE) or {}
