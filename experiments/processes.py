"""Search and write one index from many processes, while repeatedly killing the owner.

python -m experiments.processes [SECONDS] [PROCESSES]
"""

import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from itertools import count
from pathlib import Path

from qdrant_lir import Document, Index
from qdrant_lir.stores.embedded.lock import read_owner_info

SETTINGS = {"preset": "fast", "passage_length": 16, "threads": 1}
ROOT = Path(__file__).parents[1]


def build_document(id: str, version: int) -> Document:
    text = f"The harbour log of {id} has {version} in it, as was written down. " * (1 + version % 3)
    return Document(id, text, "", {"version": version})


def run_worker(directory: str, name: str) -> None:
    """Log each write before and after it runs. A version of None is a deletion."""
    rng = random.Random(name)
    with Index.open(directory, **SETTINGS) as index:
        for step in count():
            id, version = f"{name}x{rng.randrange(4)}", None if rng.random() < 0.3 else step
            print(json.dumps(["started", id, version]), flush=True)
            if version is None:
                index.delete([id])
            else:
                index.add([build_document(id, version)])
            print(json.dumps(["done", id, version]), flush=True)
            seen = [hit.metadata["version"] for hit in index.search("log", where={"id": id})]
            assert seen == [version] * (version is not None), (id, version, seen)


def run_kill_test(
    temporary_directory: Path, seconds: float, processes: int, pause: float
) -> tuple[int, int]:
    """Assert that no write is lost, undone or blocked. Return the kill and write counts."""
    directory, names, workers = temporary_directory / "index", map("w{}".format, count()), {}

    def start_worker() -> None:
        name = next(names)
        with (temporary_directory / f"{name}.log").open("w") as log:
            command = [sys.executable, "-m", "experiments.processes", "work", directory, name]
            worker = subprocess.Popen(command, stdout=log, cwd=ROOT)
        workers[worker.pid] = worker, temporary_directory / f"{name}.log"

    def wait_until_all_have_written() -> None:
        sizes = {log: log.stat().st_size for _, log in workers.values()}
        deadline = time.monotonic() + 120
        while any(log.stat().st_size < size + 100 for log, size in sizes.items()):
            assert all(worker.poll() is None for worker, _ in workers.values()), "a worker failed"
            assert time.monotonic() < deadline, "a worker timed out"
            time.sleep(0.05)

    kills = 0
    try:
        for _ in range(processes):
            start_worker()
        wait_until_all_have_written()
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            time.sleep(random.uniform(0, 2 * pause))
            if (pid := read_owner_info(directory).get("pid")) in workers:
                os.kill(pid, signal.SIGKILL)
                assert workers.pop(pid)[0].wait() == -signal.SIGKILL
                kills += 1
                start_worker()
        wait_until_all_have_written()
    finally:
        for worker, _ in workers.values():
            worker.kill()
            worker.wait()
    return kills, _verify_documents(temporary_directory, directory)


def _verify_documents(temporary_directory: Path, directory: Path) -> int:
    """Assert that each document matches its last completed or interrupted write."""
    allowed: dict[str, list[int | None]] = {}
    writes = 0
    for log in temporary_directory.glob("*.log"):
        for line in log.read_text().splitlines():
            with suppress(ValueError):
                state, id, version = json.loads(line)
                allowed[id] = [version] if state == "done" else [*allowed.get(id, [None]), version]
                writes += state == "done"
    with Index.open(directory) as index:
        stored = {found.id: found for found in index.documents()}
        assert index.check().is_sound
    for id, versions in allowed.items():
        assert stored.pop(id, None) in [
            None if v is None else build_document(id, v) for v in versions
        ], id
    assert not stored
    return writes


if __name__ == "__main__":
    if sys.argv[1:2] == ["work"]:
        run_worker(*sys.argv[2:])
    duration, number = map(int, [*sys.argv[1:], *("60", "8")[len(sys.argv) - 1 :]])
    with tempfile.TemporaryDirectory() as temporary:
        killed, written = run_kill_test(Path(temporary), duration, number, pause=1.5)
    print(f"{killed} owners killed and {written:,} writes. None was lost, and none was undone.")
