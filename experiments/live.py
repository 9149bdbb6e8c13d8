"""Measure the cost of sharing an index, watching a directory and streaming documents.

python -m experiments.live DATA_DIRECTORY
"""

import os
import subprocess
import sys
import tempfile
import time
from itertools import islice
from pathlib import Path
from statistics import median

from experiments.report import describe_machine, publish_table
from experiments.timing import measure_seconds
from qdrant_lir import Files, Index
from qdrant_lir.evaluation.datasets import Dataset

FILES = 10_000
OWNER_PROGRAM = (
    "import sys, qdrant_lir; i = qdrant_lir.Index.open(sys.argv[1]); print(flush=True); input()"
)
STREAM = """
import sys, tracemalloc, qdrant_lir
with qdrant_lir.Index.open(sys.argv[1]) as index:
    tracemalloc.start()
    for _ in getattr(index, sys.argv[2])(path=sys.argv[3]): pass
    print(tracemalloc.get_traced_memory()[1])
"""
Rows = list[list[str]]


def measure_sharing(data: Dataset, temporary_directory: Path) -> Rows:
    """Alternate queries between two equal indexes, as the owner process and as a client."""
    queries = list(data.queries.values())
    with Index.open(temporary_directory / "local", preset="fast") as local_index:
        local_index.add(islice(Files(data.corpus), 500))
        with Index.open(temporary_directory / "other", preset="fast") as other:
            local_index.copy_to(other)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen(
            [sys.executable, "-c", OWNER_PROGRAM, temporary_directory / "other"], **pipes
        ) as owner:
            owner.stdout.readline()
            with Index.open(temporary_directory / "other") as client:
                times = [
                    [
                        measure_seconds(lambda i=index, q=query: i.search(q))
                        for index in (local_index, client)
                    ]
                    for query in queries
                ]
            owner.communicate(b"\n")
    owner_ms, client_ms = (median(side) * 1e3 for side in zip(*times, strict=True))
    return [
        [
            "Query p50, in the owner process and in a client process",
            f"{owner_ms:.1f} and {client_ms:.1f} ms",
        ]
    ]


def measure_watching(temporary_directory: Path) -> Rows:
    docs, directory = temporary_directory / "docs", temporary_directory / "watched"
    for number in range(FILES):
        (file := docs / f"{number % 10}/{number % 7}/{number}.txt").parent.mkdir(0o755, True, True)
        file.write_text(f"Note {number}.")
    arguments = ["ingest", docs, "--watch", "--index", directory, "--preset", "fast"]
    command = [sys.executable, "-m", "qdrant_lir", *arguments]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as watcher:
        next(line for line in watcher.stderr if "Watching" in line)
        before = _read_cpu_seconds(watcher.pid)
        time.sleep(10)
        idle = (_read_cpu_seconds(watcher.pid) - before) / 10
        with Index.open(directory) as index:

            def save_and_find(word: str) -> None:
                (docs / "3/3/3.txt").write_text(word)
                while not index.search(word, mode="bm25"):
                    time.sleep(0.02)

            delay = max(
                measure_seconds(lambda w=word: save_and_find(w)) for word in ("yak", "emu", "gnu")
            )
        watcher.terminate()
    for file in docs.rglob("*.txt"):
        file.touch()  # as `git checkout` does
    with Index.open(directory) as index:
        sync_seconds = measure_seconds(lambda: index.ingest(Files(docs), sync=True))
    rows = [
        [f"A sync of {FILES:,} files with new modification times", f"{sync_seconds:.1f} s"],
        [f"An idle watcher of {FILES:,} files", f"{idle:.1%} of a core"],
        ["From saving a file to finding it", f"{delay:.1f} s"],
    ]
    for method in ("list", "export"):
        peaks = (
            int(subprocess.check_output([sys.executable, "-c", STREAM, directory, method, path]))
            for path in (docs / "0", docs)
        )
        sizes = " and ".join(f"{peak / 2**20:.1f}" for peak in peaks)
        rows.append([f"Python's peak heap in `{method}` of 1,000 and 10,000", f"{sizes} MiB"])
    return rows


def _read_cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        scifact = Dataset.load(Path(sys.argv[1], "scifact"))
        measured = measure_sharing(scifact, Path(temporary)) + measure_watching(Path(temporary))
    publish_table("live", "live", ["With MiniLM", ""], measured, describe_machine())
