"""Rebuild the published tables through the product. Finished cells are cached.

python -m experiments.published DATA_DIRECTORY [--slow]
"""

import argparse
import json
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from experiments import COLBERT, MINILM
from experiments.replay import measure_ndcg, open_replayed_index
from experiments.report import format_figure, publish_table
from qdrant_lir.encoding.exports import load_checkpoint
from qdrant_lir.errors import InputError, ModelError
from qdrant_lir.evaluation.datasets import Dataset
from qdrant_lir.filesystem.cache import get_cache_directory
from qdrant_lir.stages import splade

BGE, SPLADE = "BAAI/bge-small-en", splade.DEFAULT_MODEL
DATASETS = {
    "scifact": "SciFact",
    "nfcorpus": "NFCorpus",
    "arguana": "ArguAna",
    "webis-touche2020": "Touche-2020",
    "trec-covid": "TREC-COVID",
    "fiqa": "FiQA-2018",
}
REASONS = {
    "¹": "The model could not be downloaded.",
    "²": "The data set could not be downloaded.",
    "³": "Exact MaxSim with ArguAna's long queries takes hours on a CPU. `--slow` runs it.",
}


@dataclass(frozen=True)
class Row:
    model: str
    mode: str
    datatype: str
    published: list[float]  # NDCG@10, in the order of DATASETS
    options: dict[str, Any] = field(default_factory=dict)


ROWS = [
    Row(SPLADE, "splade", "uint8", [0.70928, 0.34166, 0.47271], {"rescore": "none"}),
    Row(MINILM, "dense", "uint8", [0.64508, 0.31594, 0.50167, 0.16904, 0.47246, 0.36867]),
    Row(MINILM, "rerank", "uint8", [0.70293, 0.34297, 0.45378, 0.19693, 0.63790, 0.41587]),
    Row(MINILM, "tokens", "uint8", [0.70297, 0.35572]),
    Row(MINILM, "tokens", "float32", [0.70724, 0.35779, 0.45997]),
    Row(BGE, "dense", "uint8", [0.68213, 0.29696, 0.58857, 0.13055, 0.45788, 0.31091]),
    Row(BGE, "rerank", "uint8", [0.73053, 0.35996, 0.57302, 0.19821, 0.53539, 0.39067]),
    Row(BGE, "tokens", "uint8", [0.73696, 0.37502, 0.57648]),
    Row(COLBERT, "tokens", "uint8", [0.69579, 0.35036, 0.44534]),
]


@cache
def has_model(name: str) -> bool:
    try:
        splade.load_model(name) if name == SPLADE else load_checkpoint(name)
    except ModelError as error:
        print(error)
        return False
    return True


@cache
def load_dataset(directory: Path, name: str) -> Dataset | None:
    try:
        return Dataset.load(directory / name if (directory / name).exists() else name)
    except InputError as error:
        print(error)
        return None


def compute_cell(row: Row, name: str, directory: Path, slow: bool) -> str:
    if not (
        result_path := get_cache_directory(
            "published", f"{row.model}/{row.mode}-{row.datatype}-{name}"
        )
    ).exists():
        if not has_model(row.model):
            return "not run¹"
        if not (data := load_dataset(directory, name)):
            return "not run²"
        if (row.mode, name) == ("tokens", "arguana") and not slow:
            return "not run³"
        model = MINILM if row.model == SPLADE else row.model
        with open_replayed_index(
            data, preset="article", model=model, datatype=row.datatype
        ) as index:
            if row.model == SPLADE:
                index.add_stage("splade")
            score = measure_ndcg(index, data, mode=row.mode, **row.options).mean()
        result_path.parent.mkdir(parents=True, exist_ok=True)
        result_path.write_text(json.dumps(score))
        print(row.model, row.mode, row.datatype, name, format_figure(score, 4), flush=True)
    return f"**{format_figure(json.loads(result_path.read_text()), 4)}**"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="BEIR sets; one that is absent is downloaded")
    parser.add_argument("--slow", action="store_true")
    arguments = parser.parse_args()
    table = []
    for row in ROWS:
        cells = [
            f"{compute_cell(row, name, arguments.directory, arguments.slow)} "
            f"({format_figure(ndcg10, 4)})"
            for name, ndcg10 in zip(DATASETS, row.published, strict=False)
        ]
        method = f"`{row.mode}`" + (f", {row.datatype}" if row.mode in ("rerank", "tokens") else "")
        table.append(
            [row.model.split("/")[1], method, *cells, *[""] * (len(DATASETS) - len(cells))]
        )
    notes = "\n".join(f"{mark} {reason}" for mark, reason in REASONS.items() if mark in str(table))
    publish_table("published", "published", ["Model", "Mode", *DATASETS.values()], table, notes)


if __name__ == "__main__":
    main()
