"""Bytes a document, NDCG@10 and query p50, for every way to search one data set.

python -m experiments.frontier DATASET_DIRECTORY [PEERS_PYTHON]

The directory is in BEIR's layout. With the peers' interpreter, fast-plaid is measured too.
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import Any

from experiments import COLBERT, MINILM
from experiments.chart import Setup, draw_chart, find_pareto_frontier
from experiments.peers import measure_quality, prepare_colbert_input, run_fast_plaid, select_fastest
from experiments.replay import build_staged_index
from experiments.report import DOCS, describe_machine, format_figure, publish_table
from experiments.timing import measure_seconds, time_queries
from qdrant_lir import Files, Index
from qdrant_lir.encoding.encoder import Encoder
from qdrant_lir.evaluation.datasets import Dataset
from qdrant_lir.settings import Settings

STAGES = ("bm25", "dense", "centroid", "splate")
STORAGE: dict[str, dict[str, Any]] = {
    "float32": {"datatype": "float32", "pool_factor": 1},
    "uint8": {"pool_factor": 1},
    "pooled": {},
    "pooled 4-bit": {"datatype": "turbo4"},
}
MODELS = {"MiniLM": (MINILM, list(STORAGE)), "ColBERTv2": (COLBERT, ["pooled", "pooled 4-bit"])}
RESCORED: dict[str, dict[str, Any]] = {
    "bm25 + MaxSim": {"mode": "rerank", "stages": ["bm25"]},
    "dense + MaxSim": {"mode": "rerank"},
    "centroid + MaxSim": {"mode": "centroid"},
    "splate + MaxSim": {"mode": "splate"},
    "exact MaxSim": {"mode": "tokens", "depth": 100},
    "hybrid": {},
}
# These barely depend on the token storage, so they run on the smallest index.
ALONE = {f"{stage} alone": {"mode": stage, "rescore": "none", "depth": 50} for stage in STAGES}
CROSS = {"hybrid + cross-encoder": {"cross_encoder": "cross-encoder/ms-marco-MiniLM-L6-v2"}}


def measure_search(data: Dataset, index: Index, options: dict[str, Any]) -> tuple[float, float]:
    def search(query: str) -> list[str]:
        return [hit.id for hit in index.search(query, 11, **options)]  # One may be the query.

    search("warm")
    result = time_queries(search, data.queries.values())
    return measure_quality(data, result), result["query"] * 1e3


def measure_setups(data: Dataset) -> Iterator[Setup]:
    for label, (model, storages) in MODELS.items():
        for storage in storages:
            searches = RESCORED
            if storage == storages[-1]:
                searches = searches | ALONE | (CROSS if model == MINILM else {})
            directory, sizes = build_staged_index(data, model=model, **STORAGE[storage])
            with Index.open(directory) as index:
                for name, options in searches.items():
                    size = sizes["base"] + sizes.get(options.get("mode", ""), 0)
                    setup = Setup(
                        name,
                        f"{label}, {storage}",
                        size / len(index),
                        *measure_search(data, index, options),
                    )
                    print(setup, flush=True)
                    yield setup


def measure_fast_plaid(data: Dataset, peers: str) -> Setup:
    """Measure tuned fast-plaid, adding qdrant-lir's query encoding time."""
    result = run_fast_plaid(data, peers, prepare_colbert_input(data), rebuild=False)
    best = select_fastest(result)
    encode = Encoder(Settings(model=COLBERT)).encode_queries
    encoding = median(measure_seconds(lambda q=q: encode([q])) for q in data.queries.values())
    size = result["disk"] / sum(1 for _ in Files(data.corpus))
    return Setup(
        "fast-plaid", "ColBERTv2, PLAID", size, best["ndcg"], (best["query"] + encoding) * 1e3
    )


def main(directory: str, peers: str = "") -> None:
    data = Dataset.load(Path(directory))
    setups = [*measure_setups(data), *([measure_fast_plaid(data, peers)] if peers else [])]
    best, name = find_pareto_frontier(setups), Path(directory).resolve().name
    draw_chart(setups, f"{name}, {len(data.queries):,} queries", DOCS / "frontier.svg")
    rows = [
        [
            s.storage,
            f"**{s.search}**" if s in best else s.search,
            f"{s.size:,.0f}",
            format_figure(s.ndcg),
            f"{s.milliseconds:,.1f}",
        ]
        for s in setups
    ]
    header = ["Model and tokens", "Search", "Bytes a document", "NDCG@10", "p50, ms"]
    publish_table("frontier", "frontier", header, rows, describe_machine())


if __name__ == "__main__":
    main(*sys.argv[1:])
