"""Add a trained first stage to an existing index."""

import logging
from collections.abc import Iterator
from functools import partial

import numpy as np

from qdrant_lir.collection import stage_artifacts
from qdrant_lir.collection.collection import Collection
from qdrant_lir.collection.documents import iter_all_passages
from qdrant_lir.collection.manifest import TOKENS
from qdrant_lir.collection.stage_artifacts import StageArtifacts
from qdrant_lir.concurrency.streams import iter_batches, map_threaded
from qdrant_lir.errors import InputError
from qdrant_lir.ingest.writer import WRITE_BATCH
from qdrant_lir.settings import TrainingSettings
from qdrant_lir.stages import trained
from qdrant_lir.stages.protocol import Corpus, Text
from qdrant_lir.stages.vectorizer import Vectorizer
from qdrant_lir.stores.types import Point

log = logging.getLogger(__name__)


def iter_stored_passages(
    collection: Collection, vectorizer: Vectorizer
) -> Iterator[tuple[int, Text]]:
    """Yield each passage that has vectors, with its point id. The order is random."""
    for stored in iter_all_passages(collection, [TOKENS]):
        if TOKENS in stored.vectors:
            text = vectorizer.token_budget.format_input(stored.title, stored.passage)
            yield (
                stored.point,
                vectorizer.wrap_passage(text, stored=np.asarray(stored.vectors[TOKENS])),
            )


def add_stage(
    vectorizer: Vectorizer,
    name: str,
    settings: TrainingSettings,
    artifacts: StageArtifacts | None = None,
) -> None:
    """Train stage `name` unless `artifacts` are given. An interrupted run adds no stage."""
    collection = vectorizer.collection.select_all_tenants()
    passages = partial(iter_stored_passages, collection, vectorizer)
    if artifacts is None:
        trained.validate_stage_name(name)
        if not any(passages()):
            raise InputError(f'The index has no text to train "{name}" on. Ingest some first.')
        log.info("Preparing the %s stage.", name)
        passage_count = collection.count_passages()
        corpus = Corpus(
            passage_count, lambda: (text for _, text in passages()), vectorizer.wrap_query
        )
        artifacts = trained.train_stage(name, corpus, vectorizer.encoder, settings)
    stage_artifacts.declare_stage(collection, name)
    if any(passages()):
        log.info("Adding it to each passage.")
        stage = trained.build_stage(name, artifacts, vectorizer.encoder)

        def embed_passage(passage: tuple[int, Text]) -> Point:
            return Point(passage[0], {name: stage.vectorize_passage(passage[1])}, {})

        points = map_threaded(
            embed_passage, passages(), vectorizer.settings.workers, ahead=2 * WRITE_BATCH
        )
        for batch in iter_batches(points, WRITE_BATCH):
            collection.ensure_not_replaced()
            collection.store.set_vectors(batch)
    stage_artifacts.write_artifacts(collection, name, artifacts)
    collection.store.optimize_segments()
