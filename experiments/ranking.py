"""The quality tables: modes on the test splits, and all else on the development sets.

python -m experiments.ranking DATA_DIRECTORY [modes] [development] [compression]
"""

import random
import sys
from collections.abc import Callable
from pathlib import Path
from statistics import mean
from typing import Any
from unittest.mock import patch

from experiments import lookups
from experiments.replay import measure_ndcg, open_replayed_index
from experiments.report import format_figure, publish_table
from qdrant_lir import Files
from qdrant_lir.evaluation.datasets import Dataset
from qdrant_lir.search import fusion

TEST_SETS = ("scifact", "nfcorpus", "arguana")
DEVELOPMENT_SETS = (
    "scifact",
    "nfcorpus",
    "arguana",
    "cacm",
    "npl",
    "cosqa-dev",
    "govt",
    "fiqa-sample",
    "spans",
)
MAX_QUERIES = 500  # of one development set
LOOKUP_TASKS = ("words", "pairs", "codes")
MODES = {"`bm25`": "bm25", "`dense`": "dense", "`rerank`": "rerank", "**`hybrid`**": "hybrid"}


def load_development_set(directory: Path, name: str, max_queries: int = MAX_QUERIES) -> Dataset:
    data = _load_whole_set(directory, name)
    ids = random.Random(0).sample(list(data.qrels), min(max_queries, len(data.qrels)))
    queries, qrels = ({id: table[id] for id in ids} for table in (data.queries, data.qrels))
    spans = {id: data.spans[id] for id in ids if id in data.spans}
    return Dataset(data.corpus, queries, qrels, spans)


def _load_whole_set(directory: Path, name: str) -> Dataset:
    """ArguAna has no such split, so 300 of its pairs that are in no test split stand for one."""
    if name in LOOKUP_TASKS:
        return lookups.build_code_task(seed=2) if name == "codes" else lookups.build_list_task(name)
    if name != "arguana":
        return Dataset.load(directory / name, "train" if name == "scifact" else "dev")
    corpus = directory / name / "corpus.jsonl"
    texts = {d.id: d.text for d in Files(corpus) if not d.id.startswith("test")}
    paired = [id for id in texts if id[-1] == "a" and f"{id[:-1]}b" in texts]
    ids = random.Random(0).sample(paired, 500)[:300]
    return Dataset(corpus, {id: texts[id] for id in ids}, {id: {f"{id[:-1]}b": 1} for id in ids})


def publish_modes_table(directory: Path) -> None:
    columns = []
    for name in TEST_SETS:
        with open_replayed_index(data := Dataset.load(directory / name)) as index:
            columns.append([measure_ndcg(index, data, mode=mode).mean() for mode in MODES.values()])
    rows = [
        [label, *map(format_figure, [*scores, mean(scores)])]
        for label, *scores in zip(MODES, *columns, strict=True)
    ]
    publish_table("ranking", "modes", ["Mode", "SciFact", "NFCorpus", "ArguAna", "Mean"], rows)


def publish_development_table(directory: Path) -> None:
    rows = []
    for name in (*DEVELOPMENT_SETS, *LOOKUP_TASKS):
        with open_replayed_index(data := load_development_set(directory, name)) as index:
            with patch.multiple(fusion, SMOOTHING_WEIGHT=0, REVERSE_WEIGHT=0):
                request_alone = measure_ndcg(index, data)
            hybrid, dense, bm25 = (
                measure_ndcg(index, data, mode=mode) for mode in ("hybrid", "dense", "bm25")
            )
        rows.append(
            [name, *(format_figure(c.mean()) for c in (hybrid, request_alone, dense, bm25))]
        )
        print(*rows[-1], flush=True)
    header = ["", "`hybrid`", "The one request alone", "`dense`", "`bm25`"]
    publish_table("ranking", "development", header, rows)


def print_compression_table(directory: Path) -> None:
    variants: dict[str, dict[str, Any]] = {
        "float16 tokens, nothing pooled or projected": {
            "datatype": "float16",
            "pool_factor": 1,
            "width": 0,
        },
        "**Defaults**": {},
        "`turbo4`": {"datatype": "turbo4"},
    }
    data, rows = load_development_set(directory, "nfcorpus"), []
    for label, settings in variants.items():
        with open_replayed_index(data, **settings) as index:
            found = (
                format_figure(measure_ndcg(index, data, mode=mode).mean())
                for mode in ("hybrid", "rerank")
            )
            rows.append([label, *found, f"{index.info()['disk_bytes'] / 2**20:,.0f}"])
    for row in (["", "`hybrid`", "`rerank`", "MiB"], *rows):
        print(*row, sep=" | ")


if __name__ == "__main__":
    tables: dict[str, Callable[[Path], None]] = {
        "modes": publish_modes_table,
        "development": publish_development_table,
        "compression": print_compression_table,
    }
    for chosen in sys.argv[2:] or tables:
        tables[chosen](Path(sys.argv[1]))
