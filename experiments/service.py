"""Measure the overhead of `serve`, its behavior under load, and the cost of explanations.

python -m experiments.service DATA_DIRECTORY [SECONDS]
"""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from itertools import cycle
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from experiments.heap import read_heap_bytes
from experiments.replay import open_replayed_index
from experiments.report import describe_machine, publish_table
from experiments.timing import measure_seconds, time_queries
from qdrant_lir import Index
from qdrant_lir.concurrency.streams import map_threaded
from qdrant_lir.encoding.encoder import Encoder
from qdrant_lir.evaluation.datasets import Dataset
from qdrant_lir.settings import Settings

CLIENTS = 16


def post_json(connection: HTTPConnection, path: str, **body: Any) -> Any:
    connection.request(
        "POST", path, json.dumps(body).encode(), {"Content-Type": "application/json"}
    )
    response = connection.getresponse()
    assert response.status == 200, response.read()
    return json.load(response)


def measure_in_process(directory: Path, queries: list[str]) -> tuple[float, float]:
    """Return the search p50, and the time to explain ten hits relative to encoding them."""
    encoder, ratios = Encoder(settings := Settings.load(preset="fast")), []
    with Index.open(directory, encoder=encoder) as index:
        p50 = time_queries(index.search, queries * 2)["query"]
        for query in queries[:30]:
            texts = [[f"{hit.title} {hit.text}"] for hit in index.search(query)]
            encode = measure_seconds(
                lambda t=texts: list(map_threaded(encoder.encode_passages, t, settings.workers, 64))
            )
            plain, explained = (
                measure_seconds(lambda q=query, e=e: index.search(q, explain=e))
                for e in (False, True)
            )
            ratios.append((explained - plain) / encode)
    return p50, median(ratios)


def run_load_test(address: str, pid: int, queries: list[str], duration: float) -> list[list[str]]:
    """Run the load test. Fail on any status but 200, or a hit whose deletion was acknowledged."""
    end, deleted, heaps = time.monotonic() + duration, {}, []

    def run_client(client: int) -> list[float]:
        connection, times = HTTPConnection(address), []
        for query in cycle([*queries[client::CLIENTS], "zeppelin moorings"]):
            if (started := time.monotonic()) > end:
                break
            hits = post_json(connection, "/search", query=query)["hits"]
            times.append(time.monotonic() - started)
            assert all(deleted.get(hit["id"], end + 60) > started for hit in hits)
        return times

    with ThreadPoolExecutor(CLIENTS) as pool:
        searches, connection = pool.map(run_client, range(CLIENTS)), HTTPConnection(address)
        while time.monotonic() < end:
            id = f"passing {len(deleted)}"
            post_json(
                connection, "/documents", documents=[{"id": id, "text": f"zeppelin moorings {id}"}]
            )
            post_json(connection, "/documents/delete", ids=[id])
            deleted[id] = time.monotonic()
            heaps.append(read_heap_bytes(pid) >> 20)
        times = np.concatenate(list(searches))
    return [
        [f"{CLIENTS} clients for {duration:g} s, queries a second", f"{len(times) / duration:.0f}"],
        [
            "Their p50 and p99",
            "{:.0f} and {:.0f} ms".format(*np.quantile(times, [0.5, 0.99]) * 1e3),
        ],
        [
            "Documents added and deleted meanwhile",
            f"{len(deleted)}, with no error and no stale hit",
        ],
        [
            "The server's heap, a quarter of the way in and at the end",
            f"{heaps[len(heaps) // 4]} and {heaps[-1]} MiB",
        ],
    ]


def main(directory: str, duration: str = "60") -> None:
    data = Dataset.load(Path(directory, "scifact"))
    queries = list(data.queries.values())
    with tempfile.TemporaryDirectory() as temporary_directory:
        with open_replayed_index(data, preset="fast") as index:
            cached_directory = index.store.name
        copy = shutil.copytree(cached_directory, Path(temporary_directory, "index"))
        direct, explaining = measure_in_process(copy, queries)
        command = [sys.executable, "-m", "qdrant_lir", "serve", "--port", "0", "--index", copy]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
            try:
                connection = HTTPConnection(
                    address := server.stderr.readline().split("//")[-1].strip()
                )
                served = time_queries(
                    lambda query: post_json(connection, "/search", query=query), queries * 2
                )["query"]
                rows = run_load_test(address, server.pid, queries, float(duration))
            finally:
                server.terminate()
    latency_row = [
        "Search p50 in process, and over HTTP",
        f"{direct * 1e3:.1f} and {served * 1e3:.1f} ms",
    ]
    explain = ["Explaining ten hits, over encoding their passages", f"{explaining:.2f}x"]
    publish_table(
        "performance",
        "service",
        ["Measure", "Result"],
        [latency_row, *rows, explain],
        describe_machine(),
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
