"""The writer: replace and remove documents so that any crash or race leaves one complete version.

A write has three steps. First it stores every passage but the first, under new ids. Then it
overwrites the first passage, unless that belongs to a version of a higher order; this makes the
version current. Finally it deletes the passages of versions that can no longer become current.
"""

import secrets
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from qdrant_lir.collection import ids
from qdrant_lir.collection.collection import Collection
from qdrant_lir.collection.documents import (
    DocumentState,
    batch_keys,
    group_by_document,
    iter_states,
)
from qdrant_lir.collection.ledger import Ledger
from qdrant_lir.collection.payload import Version, build_metadata_fields, match_keys
from qdrant_lir.collection.payload_indexes import create_indexes_for_points
from qdrant_lir.concurrency.streams import iter_batches
from qdrant_lir.stores.types import AnyOf, Filter, HasId, Point, Range

ABANDONED_AFTER = 86_400 * 10**6  # microseconds; an incomplete version of this age has no writer
DELETE_BATCH_SIZE = 2000


def compute_next_order(seen: Iterable[DocumentState]) -> int:
    """Return the time in microseconds, or a value above every order in `seen` if greater."""
    return max([time.time_ns() // 1000, *(state.highest_order + 1 for state in seen)])


def generate_stamp() -> int:
    return secrets.randbits(ids.STAMP_BITS)


def write_points(collection: Collection, points: Sequence[Point]) -> list[Version]:
    """Store `points`, and return the versions that they complete.

    A version's first passage must come after all its others, in this call or in a later one.
    """
    store = collection.store
    collection.ensure_not_replaced()
    create_indexes_for_points(collection.store, points)
    firsts = [point for point in points if ids.get_passage_number(point.id) == 0]
    if others := [point for point in points if ids.get_passage_number(point.id) > 0]:
        store.upsert_points(others)
    finished = [Version.from_payload(point.payload) for point in firsts]
    Ledger(store).add_versions(finished)
    by_order = defaultdict(list)
    for point, version in zip(firsts, finished, strict=True):
        by_order[version.order].append(point)
    for order, batch in by_order.items():
        store.upsert_points(batch, replace_if=(Range("version", {"lt": order}),))
    return finished


def delete_replaced_versions(collection: Collection, finished: Sequence[Version]) -> None:
    """Delete the versions that `finished` replaced, and those of `finished` that lost a race."""
    versions_by_key = {version.key: version for version in finished}
    ids_to_delete: list[int] = []
    incomplete: list[Version] = []
    for state in iter_states(collection, versions_by_key):
        written = versions_by_key[state.version.key]
        ids_to_delete += [
            p for p, v in state.orphan_points.items() if v == written or _is_replaced(v, state)
        ]
        if state.current == written and not state.is_complete:
            # The document was deleted while this version was being written.
            incomplete.append(written)
    _delete_points(collection, ids_to_delete)
    _delete_versions(collection, incomplete)


def replace_metadata(
    collection: Collection, edits: Iterable[tuple[Version, Mapping[str, Any]]]
) -> list[Version]:
    """Replace the metadata of stored versions, each in one payload update.

    Each version has its stored stamp and passage count, and otherwise its new values.
    Return the versions that one update cannot cover, because their passages store different parts
    of the metadata. The caller must write those as new versions.
    """
    skipped = []
    for version, metadata in edits:
        first_fields, other_fields = build_metadata_fields(version, metadata)
        if first_fields != other_fields:
            skipped.append(version)
            continue
        fields = first_fields | {
            "metadata_hash": version.metadata_hash,
            "overrides": version.overrides,
            "explicit": version.explicit,
            "modified": version.modified,
            "other_sources": sorted(map(list, version.other_sources)),
        }
        create_indexes_for_points(collection.store, [Point(0, {}, fields)])
        collection.store.set_payload(_match_versions(collection, [version]), fields)
    return skipped


def remove_documents(collection: Collection, filter: Filter) -> int:
    """Delete each version that matches `filter`, complete or not. Return the document count."""
    count = 0
    documents = group_by_document(collection.scroll_points(filter, page=1024))
    for batch in iter_batches(documents, collection.store.capabilities.max_condition_values or 500):
        matched = {Version.from_payload(point.payload) for points in batch for point in points}
        keys, stamps = {v.key for v in matched}, {v.stamp for v in matched}
        current = collection.read_current_versions(keys)
        removed_keys = [key for key in keys if key not in current or current[key].stamp in stamps]
        _delete_versions(collection, list(matched))
        Ledger(collection.store).remove_keys(removed_keys)
        count += len(removed_keys)
    return count


def remove_keys(collection: Collection, keys: Iterable[str], filter: Filter = ()) -> int:
    batches = batch_keys(collection, sorted(set(keys)))
    return sum(remove_documents(collection, match_keys(batch) + filter) for batch in batches)


def delete_orphan_points(collection: Collection) -> int:
    """Delete the passages of replaced and abandoned versions, and return their count."""
    # On a server, a recent version may belong to an active writer.
    abandoned = (
        compute_next_order(()) - ABANDONED_AFTER if collection.is_on_server else float("inf")
    )
    ids_to_delete = [
        point
        for state in iter_states(collection)
        for point, version in state.orphan_points.items()
        if _is_replaced(version, state) or version.order < abandoned
    ]
    _delete_points(collection, ids_to_delete)
    return len(ids_to_delete)


def mark_as_changed(collection: Collection, version: Version) -> None:
    """Clear the content hash of `version`, so that the next ingest rewrites it."""
    collection.store.set_payload(_match_versions(collection, [version]), {"hash": ""})


def _is_replaced(version: Version, state: DocumentState) -> bool:
    return state.current is not None and version.order <= state.current.order


def _match_versions(collection: Collection, versions: Sequence[Version]) -> Filter:
    stamps = AnyOf("stamp", list({version.stamp for version in versions}))
    return (*match_keys({version.key for version in versions}), stamps)


def _delete_points(collection: Collection, points: Sequence[int]) -> None:
    for batch in iter_batches(points, DELETE_BATCH_SIZE):
        collection.store.delete_points((HasId(batch),))


def _delete_versions(collection: Collection, versions: Sequence[Version]) -> None:
    """Delete `versions`, repeating because a concurrent writer may add passages meanwhile."""
    filter = _match_versions(collection, versions)
    while versions and collection.has_any(filter):
        collection.ensure_not_replaced()
        collection.store.delete_points(filter)
