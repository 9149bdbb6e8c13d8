"""Run a benchmark job in a subprocess, and prepare the shared ColBERT embeddings."""

import json
import os
import pickle
import shutil
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from experiments import COLBERT
from experiments.replay import ReplayEncoder, iter_passages
from experiments.timing import Result
from qdrant_lir import Files
from qdrant_lir.evaluation.datasets import Dataset
from qdrant_lir.evaluation.metrics import compute_metrics, remove_self_matches
from qdrant_lir.filesystem.cache import get_cache_directory
from qdrant_lir.settings import Settings


def run_job(python: str, job: str, work: Result, directory: Path | None = None) -> Result:
    # OPENBLAS variables restrict NumPy's instruction set. Huge pages speed up torch's arrays.
    environment = {name: v for name, v in os.environ.items() if not name.startswith("OPENBLAS")}
    environment["THP_MEM_ALLOC_ENABLE"] = "1"
    environment |= {"ORT_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
    environment["LANCEDB_LOG"] = "error"  # Its warnings would slow each query.
    with tempfile.TemporaryDirectory() as temporary_directory:
        (given := Path(temporary_directory, "work")).write_bytes(pickle.dumps(work))
        command = [
            python,
            "-m",
            "experiments.contenders",
            job,
            given,
            directory or f"{temporary_directory}/index",
        ]
        output = subprocess.check_output(command, env=environment)
    result = json.loads(output.splitlines()[-1])
    print(job, {name: v for name, v in result.items() if isinstance(v, int | float)}, flush=True)
    return result


def measure_quality(data: Dataset, result: Result) -> float:
    found = remove_self_matches(dict(zip(data.queries, result["found"], strict=True)), data)
    return float(compute_metrics(data.qrels, found).ndcg.mean())


def prepare_colbert_input(data: Dataset) -> Result:
    """Return the corpus and queries, with the embedding of each passage and query by text."""
    encoder, documents = ReplayEncoder(Settings(model=COLBERT)), list(Files(data.corpus))
    passages, queries = list(iter_passages(documents, encoder)), list(data.queries.values())
    embeddings = {
        text: replace(encoder.encode_passages([text])[0], hidden=np.empty(0))
        for _, text in passages
    }
    return {
        "embeddings": embeddings | dict(zip(queries, encoder.encode_queries(queries), strict=True)),
        "documents": [(d.id, d.text, d.title) for d in documents],
        "passages": passages,
        "queries": queries,
    }


def run_fast_plaid(data: Dataset, python: str, work: Result, *, rebuild: bool) -> Result:
    """Benchmark fast-plaid. Its index is cached, because the build takes many minutes."""
    directory = get_cache_directory("indexes", f"fast-plaid-{data.digest[:16]}")
    if rebuild:
        shutil.rmtree(directory, ignore_errors=True)
    arrays = {
        "document_ids": [id for id, _ in work["passages"]],
        "passages": [work["embeddings"][text].tokens for _, text in work["passages"]],
        "queries": [work["embeddings"][query].tokens for query in work["queries"]],
    }
    result = run_job(python, "fast_plaid", arrays, directory)
    for search in result["searches"]:
        search["ndcg"] = measure_quality(data, search)
        print(search["setting"], f"{search['query'] * 1e3:.1f} ms, NDCG@10 {search['ndcg']:.3f}")
    return result


def select_fastest(plaid: Result) -> Result:
    """Return the fastest setting whose NDCG@10 is within .005 of the best."""
    threshold = max(search["ndcg"] for search in plaid["searches"]) - 0.005
    return min((s for s in plaid["searches"] if s["ndcg"] >= threshold), key=lambda s: s["query"])
