"""NDCG@10 of `query_request` through a plain client, beside `Index.search`, on a real server.

python -m experiments.plain_client DATA_DIRECTORY URL

It creates and deletes one collection on that server, whose gRPC port must be the default.
"""

import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product
from pathlib import Path

from qdrant_client import QdrantClient

from experiments.ranking import load_development_set
from experiments.replay import ReplayEncoder, measure_ndcg, open_replayed_index
from experiments.report import format_figure, publish_table
from qdrant_lir import Index
from qdrant_lir.evaluation.datasets import Dataset
from qdrant_lir.evaluation.metrics import compute_metrics, remove_self_matches
from qdrant_lir.settings import Settings

SETS = ("cacm", "govt")
MAX_QUERIES, PASSAGE_LIMIT = 200, 30
COLLECTION = f"plain-client-{uuid.uuid4().hex[:8]}"


@contextmanager
def copy_to_server(source: Index, client: QdrantClient, shard_count: int) -> Iterator[Index]:
    encoder = ReplayEncoder(Settings())
    try:
        with Index.connect(client, COLLECTION, encoder=encoder, shards=shard_count) as copy:
            source.copy_to(copy)
            yield copy
    finally:
        client.delete_collection(COLLECTION)


def measure_request(index: Index, client: QdrantClient, data: Dataset) -> float:
    run = {}
    for id, text in data.queries.items():
        points = client.query_points(COLLECTION, **index.query_request(text, PASSAGE_LIMIT)).points
        run[id] = list(dict.fromkeys(point.payload["id"] for point in points))
    return float(compute_metrics(data.qrels, remove_self_matches(run, data)).ndcg.mean())


def measure_set(data: Dataset, url: str, shard_count: int) -> list[float]:
    rest, grpc = (QdrantClient(url, prefer_grpc=flag, timeout=120) for flag in (False, True))
    with open_replayed_index(data) as embedded, copy_to_server(embedded, grpc, shard_count) as copy:
        return [
            *(measure_request(copy, client, data) for client in (rest, grpc)),
            *(measure_ndcg(embedded, data, mode=mode).mean() for mode in ("hybrid", "dense")),
        ]


def main(directory: str, url: str) -> None:
    rows = []
    for name, shard_count in product(SETS, (1, 3)):
        scores = measure_set(
            load_development_set(Path(directory), name, MAX_QUERIES), url, shard_count
        )
        rows.append([name, shard_count, *map(format_figure, scores)])
    header = ["", "Shards", "REST", "gRPC", "`Index.search`, embedded", "`dense`"]
    publish_table("collection", "plain-client", header, rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
