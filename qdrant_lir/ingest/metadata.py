"""Set and unset the metadata of stored documents, with no encoding."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from qdrant_lir.collection import versions
from qdrant_lir.collection.collection import Collection
from qdrant_lir.collection.documents import batch_keys, iter_complete_documents, iter_first_passages
from qdrant_lir.collection.overrides import apply_overrides, merge_overrides
from qdrant_lir.collection.payload import StoredDocument, match_keys, to_points
from qdrant_lir.concurrency.streams import iter_batches
from qdrant_lir.errors import UsageError
from qdrant_lir.records import validate_metadata
from qdrant_lir.stores.types import Filter

WRITE_BATCH = 32  # points


def parse_edits(
    values: Mapping[str, Any] | None, unset: Iterable[str] | str | None
) -> dict[str, Any]:
    """Return {field: value}, where None unsets the field."""
    fields = [unset] if isinstance(unset, str) else list(unset or ())
    edits: dict[str, Any] = validate_metadata({} if values is None else values)
    if both := edits.keys() & fields:
        raise UsageError(f'The field "{min(both)}" is in both set and unset. Keep one.')
    edits |= validate_metadata(dict.fromkeys(fields))
    if not edits:
        raise UsageError("Say what to change, with set or unset.")
    for field in edits:
        if not field.strip() or field == "id":
            raise UsageError(f'set and unset take metadata fields, and "{field}" is not one.')
    return edits


def update_metadata(
    collection: Collection, filters: Iterable[Filter], edits: Mapping[str, Any]
) -> int:
    """Apply `edits` to each document that matches one of `filters`, and return their count."""
    keys = [first.version.key for f in filters for first in iter_first_passages(collection, f)]
    for batch in batch_keys(collection, keys):
        changes = []
        for first in iter_first_passages(collection, match_keys(batch)):
            version = replace(
                first.version, overrides=merge_overrides(first.version.overrides, edits)
            )
            validate_metadata(apply_overrides(first.metadata, version.overrides))
            changes.append((version, first.metadata))
        overrides = {v.key: v.overrides for v in versions.replace_metadata(collection, changes)}
        for stored in iter_complete_documents(collection, overrides):
            _write_new_version(collection, stored, overrides[stored.version.key])
    collection.store.optimize_segments()
    return len(keys)


def _write_new_version(collection: Collection, stored: StoredDocument, overrides: str) -> None:
    """Rewrite `stored` with `overrides`, at the next order so that a concurrent ingest wins."""
    order, stamp = stored.version.order + 1, versions.generate_stamp()
    version = replace(stored.version, overrides=overrides, order=order, stamp=stamp)
    passages = {passage.number: passage.passage for passage in stored.passages}
    points = to_points(stored.to_document(), version, passages, collection.manifest.identity)
    for batch in iter_batches(points, WRITE_BATCH):
        sources = [stored.passages[number].point for number, _ in batch]
        found = collection.retrieve_points(sources, fields=False, vectors=list(collection.schema))
        vectors = {point.id: point.vectors for point in found}
        if len(vectors) < len(sources):
            raise UsageError(f'Document "{version.id}" changed during the update. Run it again.')
        copies = [
            replace(p, vectors=vectors[id]) for id, (_, p) in zip(sources, batch, strict=True)
        ]
        versions.delete_replaced_versions(collection, versions.write_points(collection, copies))
