"""Index the corpus of a BEIR data set, and run its queries."""

from collections.abc import Callable
from typing import Any

from qdrant_lir.concurrency.streams import iter_batches
from qdrant_lir.encoding.protocol import TextEncoder
from qdrant_lir.errors import InputError, StoreError
from qdrant_lir.evaluation.datasets import Dataset, Run
from qdrant_lir.evaluation.metrics import (
    RECALL_CUTOFF,
    compute_mean,
    covers_evidence,
    remove_self_matches,
)
from qdrant_lir.filesystem.cache import compute_fingerprint, get_cache_directory
from qdrant_lir.index import Index
from qdrant_lir.ingest.report import Progress, ignore_progress
from qdrant_lir.readers.files import Files
from qdrant_lir.settings import Settings
from qdrant_lir.stages.vectorizer import prepare_new_index

QUERY_BATCH_SIZE = 64


def open_index(dataset: Dataset, settings: Settings, encoder: TextEncoder | None = None) -> Index:
    """Open the index that `settings` name, or else the cached one for this corpus and settings."""
    if not (settings.index or settings.url or settings.collection):
        manifest, encoder = prepare_new_index(settings, encoder)
        fingerprint = compute_fingerprint(dataset.digest, manifest.identity)
        name = f"{dataset.corpus.resolve().parent.name}-{fingerprint}"
        settings = settings.replace_location(get_cache_directory("indexes", name))
    return Index.from_settings(settings, encoder=encoder)


def index_corpus(index: Index, corpus: Files, progress: Progress = ignore_progress) -> None:
    """Ingest `corpus`. Raise StoreError if `index` has a document that `corpus` lacks."""
    if len(index):
        expected = {d.id: hash((d.title, d.text)) for d in corpus.read()}
        stored = {d.id: hash((d.title, d.text)) for d in index.documents()}
        if unexpected := stored.items() - expected.items():
            raise StoreError(
                f"The index {index.store.name} contains another corpus (document "
                f'"{min(unexpected)[0]}"). Omit --index and --url to use a cached index.'
            )
        if len(stored) == len(expected) and not corpus.problems:
            return
    if problems := index.ingest(corpus, progress=progress).problems:
        raise InputError(problems[0])


def run_queries(
    index: Index,
    dataset: Dataset,
    progress: Callable[[int], object] = lambda _: None,
    **options: Any,
) -> Run:
    """Search for each query of `dataset`. `progress` receives the count of finished queries."""
    run: Run = {}
    limit = options.pop("limit", RECALL_CUTOFF) + 1  # One hit may be the query itself.
    for ids in iter_batches(dataset.queries, QUERY_BATCH_SIZE):
        results = index.search_many([dataset.queries[id] for id in ids], limit, **options)
        run |= {id: [hit.id for hit in hits] for id, hits in zip(ids, results, strict=True)}
        progress(len(run))
    return remove_self_matches(run, dataset)


def measure_answered_share(index: Index, dataset: Dataset, **options: Any) -> float:
    """Return the share of the queries with evidence spans whose first hits cover those spans."""
    return compute_mean(
        [
            covers_evidence(
                index.search(dataset.queries[id], RECALL_CUTOFF, by="passage", **options),
                dataset.qrels[id],
                spans,
            )
            for id, spans in dataset.spans.items()
        ]
    )


def measure_candidate_recall(index: Index, dataset: Dataset, **options: Any) -> float:
    """Return the mean share of relevant documents that the first stages pass to the rescoring."""
    recalls = []
    for id, text in dataset.queries.items():
        relevant = {document for document, grade in dataset.qrels[id].items() if grade > 0}
        recalls.append(len(relevant & index.candidates(text, **options)) / max(1, len(relevant)))
    return compute_mean(recalls)
