"""The product beside LanceDB and Chroma: in turn, in one run, on the same text, model and cores.

python -m experiments.speed DATA_DIRECTORY PEERS_PYTHON [minilm] [default]

PEERS_PYTHON is the interpreter of an environment with experiments/peers.txt installed.
"""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import median

from huggingface_hub import snapshot_download

from experiments import MINILM
from experiments.peers import run_job
from experiments.report import describe_machine, format_figure, publish_table
from experiments.timing import Result
from qdrant_lir import Files
from qdrant_lir.chunking.budget import TokenBudget
from qdrant_lir.encoding.encoder import Encoder
from qdrant_lir.evaluation.datasets import Dataset
from qdrant_lir.evaluation.metrics import compute_metrics
from qdrant_lir.filesystem.cache import get_cache_directory
from qdrant_lir.settings import Settings
from qdrant_lir.settings.sections import DEFAULT_MODEL

ROUNDS = 3
NAMES = {"ours": "**qdrant-lir**", "lancedb": "LanceDB, hybrid", "chroma": "Chroma, dense only"}


def prepare_minilm_model() -> Result:
    onnx = snapshot_download("Xenova/all-MiniLM-L6-v2", allow_patterns=["*.json", "*/model.onnx"])
    return {"model": MINILM, "onnx": onnx, "pooling": "MEAN"}


def prepare_default_model() -> Result:
    """Export the default model to ONNX with torch, because no official graph is published."""
    directory = get_cache_directory("fastembed", DEFAULT_MODEL)
    if not (graph := directory / "onnx" / "model.onnx").exists():
        import torch
        from transformers import AutoModel, AutoTokenizer

        model = AutoModel.from_pretrained(DEFAULT_MODEL, dtype=torch.float32).eval()
        tokenizer = AutoTokenizer.from_pretrained(DEFAULT_MODEL)
        graph.parent.mkdir(parents=True, exist_ok=True)
        snapshot_download(DEFAULT_MODEL, allow_patterns=["*.json"], local_dir=directory)
        inputs = dict(tokenizer(["any short text"], return_tensors="pt"))
        lengths = {name: {1: torch.export.Dim.DYNAMIC} for name in inputs}
        torch.onnx.export(model, (), graph, kwargs=inputs, dynamic_shapes=lengths)
    return {"model": DEFAULT_MODEL, "onnx": str(directory), "pooling": "CLS"}


def select_short_abstracts(data: Dataset) -> dict[str, str]:
    """Return the abstracts that fit MiniLM's input, so that no system truncates or splits one."""
    encoder = Encoder(Settings(model=MINILM))
    texts = {document.id: f"{document.title} {document.text}" for document in Files(data.corpus)}
    budget = TokenBudget(encoder.tokenizer, encoder.token_budget, True)
    return {
        id: text for id, text in texts.items() if budget.count_tokens(text) <= budget.max_tokens
    }


def measure_quality(data: Dataset, ids: Sequence[str], result: Result) -> float:
    """Return NDCG@10 over the queries whose relevant documents are all in `ids`."""
    qrels = {query: grades for query, grades in data.qrels.items() if grades.keys() <= set(ids)}
    return float(
        compute_metrics(qrels, dict(zip(data.queries, result["found"], strict=True))).ndcg.mean()
    )


def build_row(results: list[Result], ours: list[Result]) -> list[str]:
    def format_cell(
        key: str, format_value: Callable[[float], str], *, more_is_better: bool = False
    ) -> str:
        value = format_value(median(result[key] for result in results))
        ratio = median(theirs[key] / our[key] for theirs, our in zip(results, ours, strict=True))
        return (
            value if results is ours else f"{value} ({1 / ratio if more_is_better else ratio:.1f}x)"
        )

    return [
        format_cell("ingest", "{:.1f}".format),
        format_cell("query", lambda value: f"{value * 1e3:.1f}"),
        format_cell("one", "{:.0f}".format, more_is_better=True),
        format_cell("two", "{:.0f}".format, more_is_better=True),
        format_cell("disk", lambda value: f"{value / 2**20:.1f}"),
        format_cell("memory", lambda value: f"{value / 2**20:.0f}"),
    ]


def main(directory: str, peers: str, *chosen: str) -> None:
    data = Dataset.load(Path(directory, "scifact"))
    texts = select_short_abstracts(data)
    corpus = {"ids": [*texts], "texts": [*texts.values()], "queries": [*data.queries.values()]}
    models = {"minilm": prepare_minilm_model, "default": prepare_default_model}
    header = [
        *("", "NDCG@10", "Ingest, s", "Query p50, ms", "Queries a second, one caller"),
        *("Two callers", "Disk, MiB", "Peak memory, MiB"),
    ]
    for name in chosen or models:
        work, results = corpus | models[name](), {job: [] for job in NAMES}
        for _ in range(ROUNDS):
            for job, rounds in results.items():
                rounds.append(run_job(sys.executable if job == "ours" else peers, job, work))
        ours = results["ours"]
        rows = [
            [
                NAMES[job],
                format_figure(measure_quality(data, corpus["ids"], rounds[0])),
                *build_row(rounds, ours),
            ]
            for job, rounds in results.items()
        ]
        note = (
            f"Our second caller gives {median(r['two'] / r['one'] for r in ours):.1f} times the "
            f"throughput of one. Our log takes {ours[0]['log'] / 2**20:.0f} MiB more. "
            f"{describe_machine()}"
        )
        publish_table("performance", name, header, rows, note)


if __name__ == "__main__":
    main(*sys.argv[1:])
