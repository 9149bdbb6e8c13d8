"""Timing functions. The peers' environment imports this, so it has no dependencies."""

import statistics
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

Result = dict[str, Any]


def measure_seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def time_queries(search: Callable[[Any], object], queries: Iterable[Any]) -> Result:
    found: list[object] = []
    times = [measure_seconds(lambda query=query: found.append(search(query))) for query in queries]
    return {"query": statistics.median(times), "found": found}


def measure_disk_bytes(directory: Path, *, log: bool = False) -> int:
    """Return the bytes in `directory` without the write-ahead log, or with `log` only the log's."""
    files = (file for file in directory.rglob("*") if ("wal" in file.parts) == log)
    return sum(file.stat().st_blocks * 512 for file in files)
