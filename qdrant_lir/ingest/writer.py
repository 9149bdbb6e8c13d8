"""Encode on every core while this thread writes. Vectors that are already stored are reused."""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

from qdrant_lir.chunking.chunker import chunk_document
from qdrant_lir.collection import ids, versions
from qdrant_lir.collection.collection import Collection
from qdrant_lir.collection.documents import batch_keys, iter_complete_documents
from qdrant_lir.collection.overrides import parse_overrides
from qdrant_lir.collection.payload import (
    StoredDocument,
    StoredPassage,
    Version,
    estimate_stored_bytes,
    match_keys,
    to_points,
)
from qdrant_lir.concurrency.cancellation import raise_if_cancelled
from qdrant_lir.concurrency.streams import iter_batches, map_threaded
from qdrant_lir.ingest.changes import Change
from qdrant_lir.ingest.metadata import update_metadata
from qdrant_lir.ingest.report import Progress, Report
from qdrant_lir.ingest.tenants import select_view
from qdrant_lir.records import Passage
from qdrant_lir.stages.vectorizer import Vectorizer
from qdrant_lir.stores.types import Point

WRITE_BATCH = 32  # points
SAMPLE_SIZE = 64  # passages that a dry run encodes


@dataclass(slots=True)
class _PendingPoint:
    point: Point
    model_input: str | None = None  # None if the vectors come from `reused`
    reused: StoredPassage | None = None
    is_imported: bool = False  # whether `reused` is in another index


class Writer:
    def __init__(
        self, collection: Collection, vectorizer: Vectorizer, report: Report, progress: Progress
    ) -> None:
        self._collection, self._vectorizer = collection, vectorizer
        self._report, self._progress = report, progress
        self._replaced_overrides: dict[str, str] = {}  # by key, of the versions being replaced

    def write_changes(self, batches: Iterable[list[Change]], reuse_source: Collection) -> None:
        """Write each change. `reuse_source` has the documents that their `reuse_key` names."""
        planned = self._plan_points(map(self._update_payloads, batches), reuse_source)
        fetched = (self._fetch_vectors(b, reuse_source) for b in iter_batches(planned, WRITE_BATCH))
        for batch in iter_batches(self._encode_pending(chain.from_iterable(fetched)), WRITE_BATCH):
            self._report.passages += sum(p.is_imported or p.reused is None for p in batch)
            self._store_points([pending.point for pending in batch])

    def estimate_cost(self, batches: Iterable[list[Change]]) -> None:
        """Chunk every change, encode a sample, and write nothing."""
        sample: list[_PendingPoint] = []
        character_count = 0
        for changes in batches:
            rewritten = [change for change in changes if not change.is_metadata_only]
            for pending in self._plan_points([rewritten], self._collection):
                if pending.model_input is not None:
                    self._report.passages += 1
                    character_count += len(pending.model_input)
                    sample += [pending] * (len(sample) < SAMPLE_SIZE)
            self._report.pending = 0
        texts = [pending.model_input or "" for pending in sample]
        self._vectorizer.compute_passage_vectors(texts[:1])  # This loads the model.
        started = time.perf_counter()
        size = sum(
            estimate_stored_bytes(p.point, self._collection.schema)
            for p in self._encode_pending(sample)
        )
        scale = character_count / max(1, sum(map(len, texts)))
        self._report.estimated_seconds = (time.perf_counter() - started) * scale
        self._report.estimated_bytes = round(size * scale)

    def _update_payloads(self, changes: list[Change]) -> list[Change]:
        """Apply the metadata-only changes in place, and return those that need a new version."""
        edits = [
            (replace(c.version, stamp=old.stamp, passages=old.passages), c.document.metadata)
            for c in changes
            if c.is_metadata_only and (old := c.previous)
        ]
        view = select_view(self._collection, (version for version, _ in edits))
        skipped = {version.key for version in versions.replace_metadata(view, edits)}
        self._report.pending -= len(edits) - len(skipped)
        return [c for c in changes if not c.is_metadata_only or c.version.key in skipped]

    def _plan_points(
        self, batches: Iterable[list[Change]], reuse_source: Collection
    ) -> Iterator[_PendingPoint]:
        is_other_index = reuse_source is not self._collection
        for changes in batches:
            raise_if_cancelled()
            if not changes:
                self._progress(self._report)
            reusable = iter_complete_documents(
                reuse_source, filter(None, (change.reuse_key for change in changes))
            )
            by_content = {stored.version.content_hash: stored for stored in reusable}
            previous = self._read_previous(changes)
            for change in changes:
                if change.previous and self._collection.is_on_server:
                    self._replaced_overrides[change.version.key] = change.previous.overrides
                old, content_hash = previous.get(change.version.key), change.version.content_hash
                if old and old.version.content_hash == content_hash:
                    yield from self._copy_points(change, old, is_imported=False)
                elif identical := by_content.get(content_hash):
                    yield from self._copy_points(change, identical, is_imported=is_other_index)
                else:
                    yield from self._chunk_points(change, old)

    def _read_previous(self, changes: Sequence[Change]) -> dict[str, StoredDocument]:
        """Return, by key, the replaced versions that may have a passage to reuse."""
        replaced = [
            old
            for change in changes
            if (old := change.previous)
            and (old.passages > 1 or old.content_hash == change.version.content_hash)
        ]
        view = select_view(self._collection, replaced)
        found = iter_complete_documents(view, (version.key for version in replaced))
        return {stored.version.key: stored for stored in found}

    def _copy_points(
        self, change: Change, stored: StoredDocument, *, is_imported: bool
    ) -> Iterator[_PendingPoint]:
        passages = [stored_passage.passage for stored_passage in stored.passages]
        for number, point in self._build_points(change, dict(enumerate(passages))):
            yield _PendingPoint(point, None, stored.passages[number], is_imported)

    def _chunk_points(self, change: Change, old: StoredDocument | None) -> Iterator[_PendingPoint]:
        budget = self._vectorizer.token_budget
        passages, inputs = zip(*chunk_document(change.document, budget), strict=True)
        stored_passages = old.passages if old else ()
        by_input = {self._format_input(stored): stored for stored in stored_passages}
        for number, point in self._build_points(change, dict(enumerate(passages))):
            reused = by_input.get(inputs[number]) if inputs[number] else None
            yield _PendingPoint(point, None if reused else inputs[number], reused)

    def _build_points(
        self, change: Change, passages: Mapping[int, Passage]
    ) -> Iterator[tuple[int, Point]]:
        version = replace(change.version, passages=len(passages))
        return to_points(change.document, version, passages, self._collection.manifest.identity)

    def _format_input(self, stored: StoredPassage) -> str:
        if not stored.passage.text.strip() and stored.version.passages > 1:  # a blank page
            return ""
        return self._vectorizer.token_budget.format_input(stored.title, stored.passage)

    def _fetch_vectors(
        self, batch: list[_PendingPoint], reuse_source: Collection
    ) -> list[_PendingPoint]:
        """Fill in the reused vectors. A passage that has just been replaced is encoded instead."""
        for source, is_imported in ((self._collection, False), (reuse_source, True)):
            pairs = [(p, p.reused) for p in batch if p.reused and p.is_imported == is_imported]
            view = select_view(source, (reused.version for _, reused in pairs))
            points = list({reused.point for _, reused in pairs})
            found = view.read_passages(points, list(self._collection.schema)) if points else ()
            vectors = {(stored.point, stored.version.stamp): stored.vectors for stored in found}
            for pending, reused in pairs:
                if (key := (reused.point, reused.version.stamp)) in vectors:
                    pending.point = replace(pending.point, vectors=vectors[key])
                else:
                    pending.model_input, pending.reused = self._format_input(reused), None
        return batch

    def _encode_pending(self, points: Iterable[_PendingPoint]) -> Iterator[_PendingPoint]:
        """Yield `points` in order, each with its vectors. The network is loaded on first need."""
        points = iter(points)
        for pending in points:
            if pending.model_input is None:
                yield pending
                continue
            size, workers = self._vectorizer.encoder.batch_size, self._vectorizer.settings.workers
            batches = iter_batches(chain([pending], points), size)
            ahead = workers * max(2, 32 // size)
            yield from chain.from_iterable(
                map_threaded(self._encode_batch, batches, workers, ahead)
            )

    def _encode_batch(self, batch: list[_PendingPoint]) -> list[_PendingPoint]:
        if unencoded := [pending for pending in batch if pending.model_input is not None]:
            vectors = self._vectorizer.compute_passage_vectors(
                [p.model_input or "" for p in unencoded]
            )
            for pending, named_vectors in zip(unencoded, vectors, strict=True):
                pending.point = replace(pending.point, vectors=named_vectors)
        return batch

    def _store_points(self, points: Sequence[Point]) -> None:
        raise_if_cancelled()
        concurrent_edits = self._find_concurrent_edits(points)
        finished = versions.write_points(self._collection, points)
        view = select_view(self._collection, finished)
        if not _has_only_points_of(view, finished):
            versions.delete_replaced_versions(view, finished)
        for key, edits in concurrent_edits.items():
            update_metadata(view, [match_keys([key])], edits)
        self._report.pending -= len(finished)
        self._progress(self._report)

    def _find_concurrent_edits(self, points: Sequence[Point]) -> dict[str, dict[str, Any]]:
        """Return, by key, the metadata edits that `points` would undo. A server has no lock."""
        keys = (ids.get_document_key(p.id) for p in points if ids.get_passage_number(p.id) == 0)
        seen = {k: self._replaced_overrides.pop(k) for k in keys if k in self._replaced_overrides}
        return {
            key: parse_overrides(version.overrides)
            for key, version in self._collection.read_current_versions(seen).items()
            if version.overrides not in ("", seen[key])
        }


def _has_only_points_of(view: Collection, finished: Sequence[Version]) -> bool:
    """Return whether `finished` leaves nothing to clean up, judging mostly by point ids."""
    expected = {ids.build_point_id(v.key, v.stamp, n) for v in finished for n in range(v.passages)}
    filters = map(match_keys, batch_keys(view, (version.key for version in finished)))
    if expected != {
        point.id for f in filters for point in view.scroll_points(f, fields=False, page=1024)
    }:
        return False
    # The id of a first passage has no stamp, so a concurrent writer's would look the same.
    stamps = {version.key: version.stamp for version in finished if version.passages > 1}
    return stamps == {
        key: version.stamp for key, version in view.read_current_versions(stamps).items()
    }
