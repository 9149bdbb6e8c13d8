"""Measure how closely and quickly the trained first stages approximate exact MaxSim.

python -m experiments.stages DATA_DIRECTORY [depths] [sweep] [development]

The queries are the test splits', or with `development`, those used to choose the defaults.
"""

import sys
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from statistics import mean

import numpy as np
from scipy import sparse

from experiments import COLBERT, MINILM
from experiments.peers import measure_quality
from experiments.ranking import load_development_set
from experiments.replay import TRAINED, ReplayEncoder, build_staged_index
from experiments.report import describe_machine, format_figure, publish_table
from experiments.timing import time_queries
from qdrant_lir import Index
from qdrant_lir.collection import stage_artifacts
from qdrant_lir.collection.manifest import TOKENS
from qdrant_lir.concurrency.streams import map_threaded
from qdrant_lir.evaluation.datasets import Dataset
from qdrant_lir.ingest.stages import iter_stored_passages
from qdrant_lir.search.strategy import MODES
from qdrant_lir.settings import Settings
from qdrant_lir.stages import distillation, splate
from qdrant_lir.stages.protocol import Text
from qdrant_lir.stores.query import Nearest, QueryPlan
from qdrant_lir.stores.types import Sparse

MODELS = {"MiniLM": MINILM, "ColBERTv2": COLBERT}
SETS = {"SciFact": "scifact", "NFCorpus": "nfcorpus"}
DEPTHS = (50, 100, 200, 400)
SWEEP = ((5, 30), (5, 50), (5, 100), (10, 100), (20, 200))
Rows = Iterator[list[str]]


def format_recall(found: Sequence[Sequence[object]], exact: Sequence[Sequence[object]]) -> str:
    shares = (
        len(set(ours) & set(best)) / len(best) for ours, best in zip(found, exact, strict=True)
    )
    return f"{mean(shares):.1%}"


def measure_depths(directory: Path, data: Dataset, model: str) -> Rows:
    queries = list(data.queries.values())

    def make_search(index: Index, **options: object) -> Callable[[str], list[str]]:
        return lambda query: [hit.id for hit in index.search(query, **options)]

    with Index.open(directory) as index:
        encoder, embeddings = index._session.vectorizer.encoder, {}
        encoding = time_queries(
            lambda q: embeddings.update({q: encoder.encode_queries([q])[0]}), queries
        )
        # Reuse the query embeddings, so that the timings exclude encoding.
        encoder.encode_queries = lambda texts: [embeddings[text] for text in texts]
        modes = (*TRAINED, "hybrid", "tokens")
        results = {mode: time_queries(make_search(index, mode=mode), queries) for mode in modes}
        exact, slowest = results["tokens"]["found"], results["tokens"]["query"]
        for mode, result in results.items():
            shares, candidate_time = [""] * len(DEPTHS), ""
            if mode in TRAINED:
                runs = (
                    map(make_search(index, mode=mode, depth=depth), queries) for depth in DEPTHS
                )
                shares = [format_recall(list(run), exact) for run in runs]

                def find_candidates(query: str, mode: str = mode) -> set[str]:
                    return index.candidates(query, mode=mode)

                candidate_time = f"{time_queries(find_candidates, queries)['query'] * 1e3:.1f}"
            times = f"{result['query'] * 1e3:.1f}", f"{slowest / result['query']:.1f}x"
            yield [
                f"`{mode}`",
                format_figure(measure_quality(data, result)),
                *shares,
                candidate_time,
                *times,
            ]
        yield ["Encoding", *[""] * (len(DEPTHS) + 2), f"{encoding['query'] * 1e3:.1f}", ""]


def measure_sweep(directory: Path, data: Dataset, model: str) -> Rows:
    """Yield the recall of exact MaxSim's top ten passages among SPLATE's candidates."""
    settings, depth = Settings(model=model), MODES["splate"].depth
    with Index.open(directory, encoder=(encoder := ReplayEncoder(settings))) as index:
        vectorizer = index._session.vectorizer
        collection = vectorizer.collection
        queries = [vectorizer.wrap_query(text) for text in data.queries.values()]
        exact = collection.run_queries(
            [QueryPlan(Nearest(TOKENS, q.stored()), 10) for q in queries]
        )
        sample = [
            text
            for _, text in islice(
                iter_stored_passages(collection, vectorizer), distillation.MAX_PASSAGES
            )
        ]
        adapters = {
            "untrained": distillation.Student(sample, encoder, settings).adapter.to_artifacts(),
            "trained": stage_artifacts.read_artifacts(collection, "splate"),
        }
        stages = [splate.TrainedStage(adapter, encoder) for adapter in adapters.values()]

        def compute_passage_weights(passage: tuple[int, Text]) -> tuple[int, list[np.ndarray]]:
            return passage[0], [stage.compute_weights(passage[1]) for stage in stages]

        rows = map_threaded(
            compute_passage_weights,
            iter_stored_passages(collection, vectorizer),
            settings.workers,
            64,
        )
        ids, weights = zip(*rows, strict=True)
    for name, stage, passage_weights in zip(
        adapters, stages, zip(*weights, strict=True), strict=True
    ):
        query_weights, shares = [stage.compute_weights(query) for query in queries], []
        for query_terms, passage_terms in SWEEP:
            scores = (
                _build_sparse_matrix(query_weights, query_terms)
                @ _build_sparse_matrix(passage_weights, passage_terms).T
            ).toarray()
            found = [[ids[n] for n in np.argsort(-row)[:depth] if row[n]] for row in scores]
            shares.append(format_recall(found, [best.ids for best in exact]))
        yield [name, *shares]


def _build_sparse_matrix(weights: Sequence[np.ndarray], max_terms: int) -> sparse.csr_array:
    rows = [Sparse.from_dense(row, max_terms) for row in weights]
    values, indices = ([x for row in rows for x in getattr(row, n)] for n in ("values", "indices"))
    starts = np.cumsum([0, *(len(row.indices) for row in rows)])
    return sparse.csr_array((values, indices, starts), shape=(len(rows), len(weights[0])))


def main(directory: str, *chosen: str) -> None:
    times = ["Candidates, ms", "p50, ms", "Speed-up"]
    tables = {
        "depths": (
            measure_depths,
            ["Mode", "NDCG@10", *(f"Depth {depth}" for depth in DEPTHS), *times],
        ),
        "sweep": (measure_sweep, ["Adapter", *map(str, SWEEP)]),
    }
    for table in [table for table in tables if table in chosen] or tables:
        (measure, header), rows = tables[table], []
        for label, model in MODELS.items():
            for title, name in SETS.items():
                data = Dataset.load(Path(directory, name))
                if "development" in chosen:
                    data = load_development_set(Path(directory), name)
                for n, row in enumerate(
                    measure(build_staged_index(data, model=model)[0], data, model)
                ):
                    rows.append(["" if n else f"{label}, {title}", *row])
                    print(*rows[-1], flush=True)
        note = describe_machine() if table == "depths" else ""
        publish_table("first-stages", table, ["", *header], rows, note)


if __name__ == "__main__":
    main(*sys.argv[1:])
