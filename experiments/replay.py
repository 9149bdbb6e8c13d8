"""An encoder that caches the network's output for each text on disk."""

import hashlib
import json
import shutil
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from threading import Lock
from typing import Any

import cbor2
import numpy as np

from qdrant_lir import Document, Files, Index
from qdrant_lir.chunking.budget import TokenBudget
from qdrant_lir.collection import stage_artifacts
from qdrant_lir.encoding.encoder import Encoder
from qdrant_lir.encoding.network import Network, NetworkInput, NetworkOutput
from qdrant_lir.evaluation.datasets import Dataset
from qdrant_lir.evaluation.metrics import Values, compute_metrics
from qdrant_lir.evaluation.run import index_corpus, open_index, run_queries
from qdrant_lir.filesystem.cache import compute_fingerprint, get_cache_directory
from qdrant_lir.ingest.stages import add_stage
from qdrant_lir.settings import Settings
from qdrant_lir.stages.vectorizer import prepare_new_index

TRAINED = ("centroid", "splate")


class ReplayEncoder(Encoder):
    def _load_network(self, device: str, precision: str) -> Network:
        path = get_cache_directory("replay", f"{self.checkpoint.export.name}-{precision}.sqlite")
        return _CachingNetwork(super()._load_network(device, precision), path)


class _CachingNetwork:
    """Caches outputs as float16, which changes a cosine by less than 0.0001."""

    def __init__(self, network: Network, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._network, self.batch_size, self._lock = network, network.batch_size, Lock()
        self._db = sqlite3.connect(path, timeout=60, isolation_level=None, check_same_thread=False)
        self._db.executescript(
            "PRAGMA page_size=65536; PRAGMA journal_mode=WAL; PRAGMA synchronous=OFF;"
            "CREATE TABLE IF NOT EXISTS states (key BLOB PRIMARY KEY, arrays BLOB)"
        )

    def run_batch(
        self, batch: Sequence[NetworkInput], token_outputs: Sequence[str] = ("tokens",)
    ) -> list[NetworkOutput]:
        suffix = " ".join(token_outputs).encode()
        keys = [
            hashlib.sha1(np.stack([text.ids, text.attended, text.pooled])).digest() + suffix
            for text in batch
        ]
        with self._lock:
            query = "SELECT arrays FROM states WHERE key = ?"
            rows = [self._db.execute(query, (key,)).fetchone() for key in keys]
        if not all(rows):
            outputs = self._network.run_batch(batch, token_outputs)
            rows = [(_serialize_output(output),) for output in outputs]
            with self._lock:
                for key, row in zip(keys, rows, strict=True):
                    self._db.execute("REPLACE INTO states VALUES (?, ?)", (key, *row))
        return [_deserialize_output(*row) for row in rows]


def _serialize_output(output: NetworkOutput) -> bytes:
    """Serialise `output`. Its hidden states are stored as None if they equal its last layer."""
    hidden = None if np.array_equal(output.hidden, output.layers[-1]) else output.hidden
    return cbor2.dumps(
        [
            None if array is None else [array.shape, array.astype(np.float16).tobytes()]
            for array in (output.dense, hidden, *output.layers)
        ]
    )


def _deserialize_output(blob: bytes) -> NetworkOutput:
    dense, hidden, *layers = (
        item and np.frombuffer(item[1], np.float16).reshape(item[0]).astype(np.float32)
        for item in cbor2.loads(blob)
    )
    return NetworkOutput(dense, layers[-1] if hidden is None else hidden, layers)


def open_replayed_index(dataset: Dataset, **settings: Any) -> Index:
    """Open the index that `qdrant-lir evaluate` caches for `settings`, with a ReplayEncoder."""
    loaded = Settings.load(**settings)
    index = open_index(dataset, loaded, ReplayEncoder(loaded))
    index_corpus(index, Files(dataset.corpus))
    return index


def build_staged_index(dataset: Dataset, **settings: Any) -> tuple[Path, dict[str, int]]:
    """Return a cached index with the trained stages, and the bytes of "base" and of each stage.

    The stages are trained once for each model, on its default tokens.
    """
    loaded = Settings.load(**settings)
    encoder = ReplayEncoder(loaded)
    name = compute_fingerprint(dataset.digest, prepare_new_index(loaded, encoder)[0].identity)
    directory = get_cache_directory("staged", name)
    if not (record := directory.with_suffix(".json")).exists():
        shutil.rmtree(directory, ignore_errors=True)
        arrays = {}
        if settings.keys() - (default := {"model": loaded.model}).keys():
            with Index.open(build_staged_index(dataset, **default)[0]) as trained:
                collection = trained._session.vectorizer.collection
                arrays = {
                    stage: stage_artifacts.read_artifacts(collection, stage) for stage in TRAINED
                }
        with open_replayed_index(dataset, index=directory, **settings) as index:
            sizes = {"base": index.info()["disk_bytes"]}
            for stage in TRAINED:
                add_stage(index._session.vectorizer, stage, loaded, arrays.get(stage))
                index._session.refresh_collection()
                sizes[stage] = index.info()["disk_bytes"] - sum(sizes.values())
        record.write_text(json.dumps(sizes))
    return directory, json.loads(record.read_text())


def iter_passages(documents: Iterable[Document], encoder: Encoder) -> Iterator[tuple[str, str]]:
    """Yield the document id and the model input of each passage."""
    budget = TokenBudget(encoder.tokenizer, encoder.token_budget, True)
    for document in documents:
        heading = budget.format_prefix(document.title)
        for start, end in budget.split_text(document.text, heading):
            yield document.id, heading + document.text[start:end]


def measure_ndcg(index: Index, dataset: Dataset, **options: Any) -> Values:
    return compute_metrics(dataset.qrels, run_queries(index, dataset, limit=10, **options)).ndcg
