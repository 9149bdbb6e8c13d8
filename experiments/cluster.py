"""Compare a real server's ranking with the embedded engine's, and test cluster failover.

python -m experiments.cluster DATA_DIRECTORY QDRANT_BINARY

It starts three nodes on loopback, with telemetry off.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from itertools import islice
from pathlib import Path

from qdrant_client import QdrantClient

from experiments.replay import measure_ndcg, open_replayed_index
from experiments.report import format_figure, publish_table
from qdrant_lir import Files, Index
from qdrant_lir.evaluation.datasets import Dataset
from qdrant_lir.ingest.report import Report
from qdrant_lir.settings import Settings

PORTS = (26330, 26340, 26350)  # REST; gRPC and the peers' port follow each


class Node:
    def __init__(self, binary: str, directory: Path, port: int) -> None:
        self.url, self.directory, self._port = f"http://127.0.0.1:{port}", directory, port
        self._command = [binary, "--disable-telemetry", "--uri", f"http://127.0.0.1:{port + 2}"]
        self._command += ["--bootstrap", f"http://127.0.0.1:{PORTS[0] + 2}"] * (port != PORTS[0])
        self.client = QdrantClient(self.url, check_compatibility=False, timeout=60)
        directory.mkdir()
        self.start_process()

    def start_process(self) -> None:
        settings = {
            "SERVICE__HOST": "127.0.0.1",
            "SERVICE__HTTP_PORT": self._port,
            "SERVICE__GRPC_PORT": self._port + 1,
            "CLUSTER__P2P__PORT": self._port + 2,
            "CLUSTER__ENABLED": "true",
        }
        environment = os.environ | {
            f"QDRANT__{name}": str(value) for name, value in settings.items()
        }
        self._process = subprocess.Popen(
            self._command, cwd=self.directory, env=environment, stdout=subprocess.DEVNULL
        )
        wait_until(lambda: self.client.cluster_status().raft_info.leader)

    def kill_process(self) -> None:
        self._process.kill()
        self._process.wait()

    def has_active_replicas(self) -> bool:
        info = self.client.collection_cluster_info("sharded")
        return all(shard.state == "Active" for shard in info.local_shards + info.remote_shards)


def wait_until(condition: Callable[[], object]) -> None:
    for _ in range(600):
        with suppress(Exception):
            if condition():
                return
        time.sleep(0.5)
    raise TimeoutError


def compare_with_embedded(data: Dataset, node: Node) -> None:
    settings = Settings(
        url=node.url, collection="parity", shards=1, grpc=True, grpc_port=PORTS[0] + 1
    )
    with (
        open_replayed_index(data, preset="fast") as embedded,
        embedded.open_copy(settings) as server,
    ):
        embedded.copy_to(server)
        wait_until(lambda: node.client.get_collection("parity").status == "green")
        rows = [
            [
                f"`{mode}`",
                *(
                    format_figure(measure_ndcg(index, data, mode=mode).mean(), 4)
                    for index in (embedded, server)
                ),
            ]
            for mode in ("rerank", "hybrid")
        ]
    publish_table(
        "server",
        "parity",
        ["SciFact, NDCG@10", "Embedded", f"Qdrant {node.client.info().version}"],
        rows,
    )
    node.client.delete_collection("parity")


def check_failover(data: Dataset, nodes: list[Node]) -> None:
    documents, queries = list(islice(Files(data.corpus), 600)), list(data.queries.values())[:60]

    def kill_midway(report: Report) -> None:
        if report.done > len(documents) / 3:
            nodes[1].kill_process()

    with Index.open(
        url=nodes[0].url, collection="sharded", preset="fast", shards=3, replicas=2
    ) as index:
        index.ingest(documents, progress=kill_midway)
        assert sorted(index.documents(), key=documents.index) == documents
        nodes[1].start_process()
        wait_until(lambda: all(node.has_active_replicas() for node in nodes))
        before, after, slowest = index.search_many(queries, mode="rerank"), [], 0.0
        for number, query in enumerate(queries):
            if number == len(queries) // 3:
                nodes[
                    2
                ].kill_process()  # Some shards are now only on the node that was killed first.
            started = time.monotonic()
            after.append(index.search(query, mode="rerank"))
            slowest = max(slowest, time.monotonic() - started)
            assert len(index.search(query)) == 10
        assert after == before
        assert sorted(index.documents(), key=documents.index) == documents
    print(f"Nothing lost, and every search answered, the slowest in {slowest:.1f} s.")


def main(directory: str, binary: str) -> None:
    data = Dataset.load(Path(directory, "scifact"))
    with tempfile.TemporaryDirectory() as temporary_directory, ExitStack() as stack:
        nodes = []
        for port in PORTS:
            nodes.append(Node(binary, Path(temporary_directory, str(port)), port))
            stack.callback(nodes[-1].kill_process)
            if port == PORTS[0]:
                compare_with_embedded(data, nodes[0])
        check_failover(data, nodes)


if __name__ == "__main__":
    main(*sys.argv[1:])
