"""Run one benchmark job in this process, and print its result as one line of JSON.

The peers' jobs run in a separate environment, so each job has local imports. Timings exclude model
loading.
"""

import json
import os
import pickle
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from experiments import COLBERT
from experiments.timing import Result, measure_disk_bytes, measure_seconds, time_queries

WARM_UP, REPEATS = 50, 3  # queries before any is timed, and passes over them for a throughput


def measure_search(search: Callable[[str], list[str]], queries: list[str]) -> Result:
    def measure_throughput(callers: int) -> float:
        def run_caller(caller: int) -> None:
            for query in (queries * REPEATS)[caller::callers]:
                search(query)

        with ThreadPoolExecutor(callers) as pool:
            return (
                REPEATS
                * len(queries)
                / measure_seconds(lambda: list(pool.map(run_caller, range(callers))))
            )

    time_queries(search, queries[:WARM_UP])
    return time_queries(search, queries) | {
        "one": measure_throughput(1),
        "two": measure_throughput(2),
    }


def benchmark_ours(work: Result, directory: Path) -> Result:
    from qdrant_lir import Document, Index

    with Index.open(directory.with_name("warm"), model=work["model"]) as index:
        index.add(map(Document, work["ids"][:2], work["texts"][:2], strict=True))
        encoder = index._session.vectorizer.encoder
    with Index.open(directory, model=work["model"], encoder=encoder) as index:
        ingest = measure_seconds(
            lambda: index.add(map(Document, work["ids"], work["texts"], strict=True))
        )
        assert index.info()["passages"] == len(work["ids"])
        measurements = measure_search(
            lambda query: [hit.id for hit in index.search(query)], work["queries"]
        )
    return {
        "ingest": ingest,
        "disk": measure_disk_bytes(directory),
        "log": measure_disk_bytes(directory, log=True),
        **measurements,
    }


class FastEmbed:
    """FastEmbed in its fastest configuration: one text per call, and one thread per core."""

    def __init__(self, work: Result) -> None:
        from fastembed import TextEmbedding
        from fastembed.common.model_description import ModelSource, PoolingType

        source = ModelSource(hf=work["model"])
        TextEmbedding.add_custom_model(
            "custom", PoolingType[work["pooling"]], True, source, dim=384
        )
        self._model = TextEmbedding("custom", threads=1, specific_model_path=work["onnx"])
        self.embed_text("warm")
        self._model.model.tokenizer.no_truncation()
        self._model.model.tokenizer.enable_padding()  # It would pad each text to a fixed length.

    def embed_text(self, text: str) -> Any:
        return next(iter(self._model.embed([text], batch_size=1)))

    def embed_texts(self, texts: list[str]) -> list[Any]:
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            return list(pool.map(self.embed_text, texts))


def benchmark_lancedb(work: Result, directory: Path) -> Result:
    """Benchmark LanceDB's hybrid search, with a full-text index and an exact vector scan."""
    import lancedb
    from lancedb.index import FTS

    embedder, database = FastEmbed(work), lancedb.connect(directory)

    def ingest_corpus() -> None:
        rows = zip(work["ids"], work["texts"], embedder.embed_texts(work["texts"]), strict=True)
        records = [{"id": id, "text": text, "vector": vector} for id, text, vector in rows]
        database.create_table("documents", records).create_index("text", config=FTS())

    def search(query: str) -> list[str]:
        request = table.search(query_type="hybrid").vector(embedder.embed_text(query)).text(query)
        return request.select(["id", "text"]).limit(10).to_arrow()["id"].to_pylist()

    ingest_seconds, table = measure_seconds(ingest_corpus), database.open_table("documents")
    return {
        "ingest": ingest_seconds,
        **measure_search(search, work["queries"]),
        "disk": measure_disk_bytes(directory),
    }


def benchmark_chroma(work: Result, directory: Path) -> Result:
    import chromadb

    embedder = FastEmbed(work)
    client = chromadb.PersistentClient(directory, chromadb.Settings(anonymized_telemetry=False))
    collection = client.create_collection("documents", embedding_function=None)
    ids, texts = work["ids"], work["texts"]

    def search(query: str) -> list[str]:
        return collection.query([embedder.embed_text(query)], n_results=10)["ids"][0]

    ingest_seconds = measure_seconds(
        lambda: collection.add(ids, embedder.embed_texts(texts), documents=texts)
    )
    return {
        "ingest": ingest_seconds,
        **measure_search(search, work["queries"]),
        "disk": measure_disk_bytes(directory),
    }


def benchmark_ours_colbert(work: Result, directory: Path) -> Result:
    """Benchmark qdrant-lir with ColBERT, on precomputed embeddings."""
    from qdrant_lir import Document, Index
    from qdrant_lir.encoding.encoder import Encoder
    from qdrant_lir.settings import Settings

    class Encoded(Encoder):
        def encode_passages(self, texts: Any) -> Any:
            return [work["embeddings"][text] for text in texts]

        encode_queries = encode_passages

    encoder = Encoded(Settings(model=COLBERT))
    encoder.get_network("auto")
    documents = [Document(*fields) for fields in work["documents"]]
    with Index.open(
        directory, model=COLBERT, encoder=encoder, datatype=work.get("datatype")
    ) as index:
        build = measure_seconds(lambda: index.add(documents))
        measurements = time_queries(
            lambda query: [hit.id for hit in index.search(query)], work["queries"]
        )
    return {"build": build, "disk": measure_disk_bytes(directory), **measurements}


def benchmark_fast_plaid(work: Result, directory: Path) -> Result:
    """Benchmark fast-plaid's 4-bit index, at each setting from its default to the cheapest."""
    import torch
    from fast_plaid.search import FastPlaid

    index = FastPlaid(str(directory), device="cpu")
    passages = [torch.from_numpy(tokens) for tokens in work["passages"]]
    build = None
    if not (directory / "metadata.json").exists():
        # Its default of 256 points a centroid takes minutes more. 39 is the least Faiss advises.
        build = measure_seconds(lambda: index.create(passages, max_points_per_centroid=39))

    def measure_search(probes: int, scored: int) -> Result:
        def search(query: Any) -> list[str]:
            options = {"n_ivf_probe": probes, "n_full_scores": scored, "show_progress": False}
            (found,) = index.search(torch.from_numpy(query)[None], top_k=20, **options)
            return list(dict.fromkeys(work["document_ids"][passage] for passage, _ in found))

        return time_queries(search, work["queries"]) | {
            "setting": f"probing {probes} and scoring {scored}"
        }

    size = measure_disk_bytes(directory)
    settings = [(8, 4096), (4, 512), (2, 256), (2, 128), (1, 128), (2, 64), (1, 64)]
    return {
        "build": build,
        "disk": size,
        "searches": [measure_search(*setting) for setting in settings],
    }


if __name__ == "__main__":
    job, work_file, temporary_directory = sys.argv[1:]
    with Path(work_file).open("rb") as file:
        result = globals()[f"benchmark_{job}"](pickle.load(file), Path(temporary_directory))
    # getrusage's peak would include the parent's.
    peak = Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]
    print(json.dumps(result | {"memory": int(peak) * 1024}))
