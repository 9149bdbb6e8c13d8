"""NDCG@10 by file on source code, with the model-labelled queries of MinishLab/semble.

python -m experiments.repositories SEMBLE_CHECKOUT DIRECTORY

DIRECTORY has a checkout of each of REPOSITORIES, at the revision in semble's benchmarks/repos.json.
"""

import json
import sys
from pathlib import Path
from statistics import mean
from typing import Any

from experiments.replay import ReplayEncoder
from experiments.report import format_figure, publish_table
from qdrant_lir import Files, Index
from qdrant_lir.evaluation.metrics import compute_ndcg
from qdrant_lir.settings import Settings

REPOSITORIES = ("flask", "model2vec", "httpx", "axum", "gson", "chi", "express", "redux")
SEMBLE_RESULTS = "results/semble-hybrid-679fdc0f4556.json"  # the run that its README reports
SEARCHES: dict[str, dict[str, Any]] = {
    "`hybrid`": {},
    "Without tokens": {"maxsim_weight": 0},
    "`dense`": {"mode": "dense"},
    "`bm25`": {"mode": "bm25"},
}


def read_queries(benchmarks: Path, name: str) -> dict[str, dict[str, int]]:
    """Return the relevant files of each query. As in semble's metric, secondary ones count."""
    return {
        task["query"]: {
            target if isinstance(target, str) else target["path"]: 1
            for target in (*task["relevant"], *task.get("secondary", ()))
        }
        for task in json.loads((benchmarks / "annotations" / f"{name}.json").read_text())
    }


def open_repository_index(benchmarks: Path, checkout: Path) -> Index:
    repositories = json.loads((benchmarks / "repos.json").read_text())
    (repository,) = (each for each in repositories if each["name"] == checkout.name)
    source_root = repository.get("benchmark_root") or ""
    index = Index.open(checkout.with_suffix(".index"), encoder=ReplayEncoder(Settings()))
    index.ingest(Files(checkout / source_root, root=checkout), sync=True)
    return index


def measure_repository(benchmarks: Path, checkout: Path) -> list[float]:
    qrels = read_queries(benchmarks, checkout.name)
    with open_repository_index(benchmarks, checkout) as index:
        return [
            mean(
                compute_ndcg([hit.id for hit in index.search(query, **options)], relevant)
                for query, relevant in qrels.items()
            )
            for options in SEARCHES.values()
        ]


def main(semble_checkout: str, directory: str) -> None:
    benchmarks = Path(semble_checkout, "benchmarks")
    results = json.loads((benchmarks / SEMBLE_RESULTS).read_text())["repos"]
    published = {result["repo"]: result["ndcg10"] for result in results}
    scores = {
        name: [*measure_repository(benchmarks, Path(directory, name).resolve()), published[name]]
        for name in REPOSITORIES
    }
    scores["Mean"] = [mean(column) for column in zip(*scores.values(), strict=True)]
    rows = [[name, *map(format_figure, row)] for name, row in scores.items()]
    publish_table("ranking", "repositories", ["", *SEARCHES, "semble, as published"], rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
