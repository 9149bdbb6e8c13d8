"""Run one ingest: compare, write, remove what a sync withdraws, and optimize the store."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from qdrant_lir.collection import versions
from qdrant_lir.collection.collection import Collection
from qdrant_lir.errors import InputError, UsageError
from qdrant_lir.ingest import duplicates
from qdrant_lir.ingest.changes import ChangeFinder
from qdrant_lir.ingest.report import Progress, Report, ignore_progress
from qdrant_lir.ingest.roots import Roots
from qdrant_lir.ingest.sample import Sample
from qdrant_lir.ingest.sync import Covers, Sync
from qdrant_lir.ingest.tenants import require_single_tenant
from qdrant_lir.ingest.writer import Writer
from qdrant_lir.readers.protocol import DocumentSource, PartialSource
from qdrant_lir.records import Document
from qdrant_lir.stages.vectorizer import Vectorizer


@dataclass(frozen=True)
class IngestOptions:
    """The options of one ingest."""

    sync: Covers | bool | None
    yes: bool
    dry_run: bool
    progress: Progress
    check_script: bool  # applies only to the first documents of an index


def ingest_documents(
    collection: Collection,
    vectorizer: Vectorizer,
    documents: Iterable[Document] | DocumentSource,
    job: IngestOptions,
) -> Report:
    report, roots = Report(), Roots(collection)
    _ = vectorizer.encoder  # A different model is refused even if no document has changed.
    source = documents if isinstance(documents, DocumentSource) else None
    covers = _resolve_covers(source, job.sync)
    sync = Sync(collection, covers, roots, yes=job.yes) if covers else None
    finder = (
        ChangeFinder(collection, report, roots, sync.find_reuse_key, sync.states)
        if sync
        else ChangeFinder(collection, report, roots)
    )
    writer = Writer(collection, vectorizer, report, job.progress)

    def write_documents(stream: Iterable[Document]) -> None:
        errors: list[InputError] = []
        stream = require_single_tenant(stream) if collection.tenant else stream
        stream = _stop_at_error(stream, errors)
        if job.check_script and not collection.select_all_tenants().has_any():
            stream = sample = Sample(stream)
            sample.check_script()
        changes = finder.find_changes(sync.observe_documents(stream) if sync else stream)
        if job.dry_run:
            writer.estimate_cost(changes)
        else:
            writer.write_changes(changes, collection)
        if errors:
            raise errors[0]

    write_documents(documents.read() if isinstance(documents, DocumentSource) else documents)
    report.problems[:0] = source.problems if source else []
    keys_to_remove: set[str] = set()
    if sync:
        missing_ids = sync.find_missing_record_ids(finder.seen)
        if missing_ids and isinstance(source, PartialSource):
            # A record that left a changed file may still be in a file that this run left out.
            write_documents(d for d in source.read_other_records() if d.id in missing_ids)
        keys_to_remove = sync.find_keys_to_remove(finder.seen, report)
        for key, state in sync.states.items():
            if state.version.other_sources:
                finder.duplicates.setdefault(key, set())
    covers = covers or (source.covers if source else lambda _: False)
    updated = duplicates.update_sources(collection, finder.duplicates, keys_to_remove, covers)
    keys_to_remove -= updated.keys()
    report.removed = len(keys_to_remove)
    if not job.dry_run:
        changes = duplicates.build_changes(collection, updated)
        Writer(collection, vectorizer, Report(), ignore_progress).write_changes(changes, collection)
        versions.remove_keys(collection, keys_to_remove)
        collection.store.optimize_segments()
    return report


def _resolve_covers(source: DocumentSource | None, sync: Covers | bool | None) -> Covers | None:
    if sync is not True:
        return sync or None
    if source is None:
        raise UsageError("sync=True needs a Files. For other documents, give sync a function.")
    return source.covers


def _stop_at_error(documents: Iterable[Document], errors: list[InputError]) -> Iterator[Document]:
    """End the stream at an InputError, so that the documents before it are still written."""
    try:
        yield from documents
    except InputError as error:
        errors.append(error)
