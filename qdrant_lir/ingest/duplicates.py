"""Track the files that contain one document, so that a sync removes it only with the last one."""

from collections.abc import Callable, Iterator, Mapping, Set
from dataclasses import replace
from pathlib import Path

from qdrant_lir.collection import versions
from qdrant_lir.collection.collection import Collection
from qdrant_lir.collection.documents import iter_complete_documents, iter_states
from qdrant_lir.collection.payload import Version
from qdrant_lir.concurrency.streams import iter_batches
from qdrant_lir.ingest.changes import Change, FileLocation
from qdrant_lir.readers.coverage import is_gone
from qdrant_lir.records import join_root

BATCH_SIZE = 64  # documents


def update_sources(
    collection: Collection,
    duplicates: Mapping[str, Set[FileLocation]],
    keys_to_remove: Set[str],
    covers: Callable[[str], bool],
) -> dict[str, Version]:
    """Return, by key, the versions in `duplicates` whose files changed, with their new files.

    `duplicates` has the other files in which this run found each document. A stored file that
    `covers` accepts and that is not among them no longer contains it. A document in
    `keys_to_remove` is handed to a file that remains, if there is one.
    """
    updated = {}
    found = list(iter_states(collection, duplicates))
    order = versions.compute_next_order(found)
    for old in (state.version for state in found if state.is_complete):
        stored = {file for file in old.other_sources if not covers(join_root(*file))}
        files = sorted(
            filter(_source_exists, (stored | duplicates[old.key]) - {(old.root, old.source)})
        )
        new = replace(old, order=order, stamp=versions.generate_stamp())
        if old.key not in keys_to_remove and set(files) != old.other_sources:
            updated[old.key] = replace(new, other_sources=frozenset(files))
        elif old.key in keys_to_remove and files:
            (root, source), *others = files
            updated[old.key] = replace(
                new, root=root, source=source, explicit=None, other_sources=frozenset(others)
            )
    return updated


def build_changes(collection: Collection, updated: Mapping[str, Version]) -> Iterator[list[Change]]:
    """Yield the changes that store the result of `update_sources`."""
    for batch in iter_batches(iter_complete_documents(collection, updated), BATCH_SIZE):
        changes = []
        for stored in batch:
            old, new = stored.version, updated[stored.version.key]
            if (old.content_hash, old.metadata_hash) == (new.content_hash, new.metadata_hash):
                is_same_file = (old.root, old.source) == (new.root, new.source)
                changes.append(
                    Change(stored.to_document(), new, old, is_metadata_only=is_same_file)
                )
        yield changes


def _source_exists(file: FileLocation) -> bool:
    path = join_root(*file)
    return Path(path).is_absolute() and not is_gone(path)
