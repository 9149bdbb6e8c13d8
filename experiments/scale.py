"""Ingest and query at 5,000, 50,000 and a million passages.

python -m experiments.scale DATA_DIRECTORY

The corpus is synthetic: SciFact's first 5,000 passages again and again, their real embeddings
replayed with noise. Queries are real, and are encoded. The indexes are kept in the cache, where
the largest takes 9 GB and most of an hour to build.
"""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import islice
from pathlib import Path
from statistics import mean, median

import numpy as np

from experiments import MINILM
from experiments.heap import watch_heap
from experiments.replay import ReplayEncoder, iter_passages
from experiments.report import describe_machine, format_figure, publish_table
from experiments.timing import Result, measure_seconds
from qdrant_lir import Document, Files, Index
from qdrant_lir.arrays import normalize_l2
from qdrant_lir.collection.choices import POOL_FACTORS
from qdrant_lir.collection.codec import Codec
from qdrant_lir.encoding.encoder import Encoder
from qdrant_lir.encoding.tokens import Embedding
from qdrant_lir.evaluation.datasets import Dataset
from qdrant_lir.filesystem.cache import get_cache_directory
from qdrant_lir.settings import Settings

SIZES, REAL = (5_000, 50_000, 1_000_000), 5_000
# A copy's dense vector has a cosine of about 0.8 with its original, as related abstracts do.
NOISE = 0.75


class NoisyEncoder(Encoder):
    """Maps the text "N original" to the embedding of `texts[N % len(texts)]`, plus noise.

    Tokens are pooled once beforehand, because that cost does not depend on the index size.
    """

    def __init__(self, texts: Sequence[str]) -> None:
        super().__init__(Settings(model=MINILM, split=False, token_layer=6))
        source, pool = (
            ReplayEncoder(Settings(model=MINILM, token_layer=6)),
            Codec("uint8", 384, POOL_FACTORS["dense"]).pool_tokens,
        )
        embeddings = (source.encode_passages([text])[0] for text in texts)
        self._real = [
            replace(e, tokens=pool(e.tokens).astype(np.float16), hidden=np.empty(0))
            for e in embeddings
        ]

    def generate_dense(self, number: int) -> np.ndarray:
        noise = normalize_l2(np.random.default_rng(number).standard_normal(384, dtype=np.float32))
        copy_number, row = divmod(number, len(self._real))
        return normalize_l2(self._real[row].dense + NOISE * noise * (copy_number > 0))

    def encode_passages(self, texts: Sequence[str]) -> list[Embedding]:
        (number,) = (int(text.split(maxsplit=1)[0]) for text in texts)
        real, dense = self._real[number % len(self._real)], self.generate_dense(number)
        return [replace(real, dense=dense, tokens=real.tokens + 0.3 * (dense - real.dense))]


def build_index(size: int, texts: list[str], encoder: NoisyEncoder, queries: list[str]) -> Result:
    """Build or reuse an index. Return its directory, build costs and exact dense top 50s."""

    def build_document(number: int) -> Document:
        return Document(
            str(number), f"{number} {texts[number % REAL]}", "", {"shelf": number % 100}
        )

    directory = get_cache_directory("scale", str(size))
    if not (record := directory.with_suffix(".json")).exists():
        shutil.rmtree(directory, ignore_errors=True)
        peak_heap = watch_heap(os.getpid())
        options = {"model": MINILM, "split": False, "pool_factor": 1, "token_layer": 6}
        with Index.open(directory, encoder=encoder, **options) as index:
            ingest_seconds = measure_seconds(lambda: index.add(map(build_document, range(size))))
            costs = {
                "ingest": ingest_seconds,
                "heap": peak_heap(),
                "disk": index.info()["disk_bytes"],
            }
        query_vectors = np.array([query.dense for query in encoder.encode_queries(queries)])
        cosines = np.empty((len(queries), size), dtype=np.float32)
        for start in range(0, size, REAL):
            dense = np.array(
                [encoder.generate_dense(number) for number in range(start, start + REAL)]
            )
            cosines[:, start : start + REAL] = query_vectors @ dense.T
        exact = [np.argpartition(-row, 50)[:50].tolist() for row in cosines]
        record.write_text(json.dumps(costs | {"exact": exact}))
    return json.loads(record.read_text()) | {"directory": directory, "size": size}


def measure_median_times(
    indexes: list[Index], queries: list[str], where: str | None
) -> list[float]:
    """Return each index's median query time, alternating indexes after a warm-up round."""
    times = [
        [measure_seconds(lambda i=index, q=query: i.search(q, where=where)) for index in indexes]
        for query in queries * 4
    ]
    return [median(index_times[len(queries) :]) for index_times in zip(*times, strict=True)]


def measure_recall(index: Index, queries: list[str], exact: list[list[int]]) -> float:
    found = (index.candidates(query, mode="rerank") for query in queries)
    return mean(len(set(map(str, e)) & f) / 50 for e, f in zip(exact, found, strict=True))


def time_cold_search(directory: Path, query: str) -> float:
    command = [sys.executable, "-m", "qdrant_lir", "search", query, "--index", directory]
    return median(
        measure_seconds(lambda: subprocess.run(command, capture_output=True, check=True))
        for _ in range(3)
    )


def main(directory: str) -> None:
    data = Dataset.load(Path(directory, "scifact"))
    all_passages = iter_passages(Files(data.corpus), Encoder(Settings(model=MINILM)))
    texts, queries = (
        [text for _, text in islice(all_passages, REAL)],
        list(data.queries.values())[:100],
    )
    encoder = NoisyEncoder(texts)
    builds = [build_index(size, texts, encoder, queries) for size in SIZES]
    with ExitStack() as stack:
        indexes = [stack.enter_context(Index.open(b["directory"], encoder=encoder)) for b in builds]
        plain, narrow = (
            measure_median_times(indexes, queries, where) for where in (None, "shelf=7")
        )
        recalls = [
            measure_recall(i, queries, b["exact"]) for i, b in zip(indexes, builds, strict=True)
        ]
    columns = {
        "Passages": [f"{b['size']:,}" for b in builds],
        "Ingest, ms each": [f"{b['ingest'] / b['size'] * 1e3:.1f}" for b in builds],
        "Query p50, ms": [f"{time * 1e3:.1f} ({time / plain[0]:.1f}x)" for time in plain],
        "With a 1% filter, ms": [f"{time * 1e3:.1f}" for time in narrow],
        "Dense recall@50": list(map(format_figure, recalls)),
        "Peak heap, MiB": [f"{b['heap'] / 2**20:,.0f}" for b in builds],
        "Bytes each": [f"{b['disk'] / b['size']:,.0f}" for b in builds],
        "Fresh search, s": [f"{time_cold_search(b['directory'], queries[0]):.1f}" for b in builds],
    }
    publish_table(
        "performance",
        "scale",
        list(columns),
        zip(*columns.values(), strict=True),
        describe_machine(),
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
