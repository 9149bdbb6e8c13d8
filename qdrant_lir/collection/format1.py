"""Read and migrate format 1.

Format 1 had no version order and no tenants. Every passage stored all the metadata, and every point
id had 24 bits of the content hash instead of a stamp.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import PurePath

from qdrant_lir.collection import facets, ids
from qdrant_lir.collection.collection import Collection
from qdrant_lir.collection.documents import (
    assemble_document,
    batch_keys,
    group_by_document,
    iter_states,
)
from qdrant_lir.collection.ledger import Ledger
from qdrant_lir.collection.manifest import IDENTITY_PREFIX, MIGRATED_FORMAT, Manifest
from qdrant_lir.collection.payload import (
    FIRST_PASSAGES,
    PASSAGE_FIELDS,
    VERSION_FIELDS,
    match_keys,
    to_points,
)
from qdrant_lir.collection.payload_indexes import create_indexes_for_points, create_standard_indexes
from qdrant_lir.concurrency.streams import iter_batches
from qdrant_lir.errors import PermissionDeniedError, ReplacedError
from qdrant_lir.records import Document
from qdrant_lir.stores.types import AnyOf, Filter, HasId, IsEmpty, Payload, Point

OLD, MIGRATED = 0, 1  # the orders of a version before its migration and after
BATCH_SIZE = 64  # passages


class Format1Collection(Collection):
    """Reads format 1, and the mixture of formats 1 and 2 that exists during a migration."""

    needs_migration = True

    def retrieve_with_first_passages(
        self, points: Sequence[int], keys: Iterable[str], fields: Sequence[str], filter: Filter = ()
    ) -> tuple[dict[int, Point], dict[str, Point]]:
        """Look up first passages by key. `filter` is not rechecked: these ids are never reused."""
        firsts = {}
        for batch in batch_keys(self, keys):
            for group in group_by_document(
                self.scroll_points(match_keys(batch) + FIRST_PASSAGES, fields)
            ):
                key = ids.get_document_key(group[0].id)
                if group[1:]:  # Only the other passages show which version is complete.
                    group = list(self.scroll_points(match_keys([key]), fields))
                if first := self.find_first_passage(group):
                    firsts[key] = first
        return {point.id: point for point in self.retrieve_points(points, fields)}, firsts

    def match_first_passages(self, document_ids: Iterable[str]) -> HasId:
        _, firsts = self.retrieve_with_first_passages(
            (), map(self.get_key, document_ids), VERSION_FIELDS
        )
        return HasId([first.id for first in firsts.values()])

    def find_first_passage(self, points: Sequence[Point]) -> Point | None:
        """Return a migrated first passage, or else one of a complete version, or else any."""
        sizes = Counter(point.payload["stamp"] for point in points)
        return min(
            (point for point in points if ids.get_passage_number(point.id) == 0),
            key=lambda point: (
                point.payload["version"] == OLD,
                sizes[point.payload["stamp"]] < point.payload["passages"],
            ),
            default=None,
        )

    def match_source_paths(self, paths: Iterable[PurePath]) -> Filter:
        """Scan every source, because format 1 has no path tags."""
        tags = set(map(facets.compute_path_tag, paths))
        return match_keys(
            ids.get_document_key(point.id)
            for point in self.scroll_points(FIRST_PASSAGES, ["source"], page=10_000)
            if not tags.isdisjoint(facets.compute_path_tags("", point.payload["source"]))
        )

    def count_documents(self, filter: Filter = ()) -> int:
        firsts = self.scroll_points(filter + FIRST_PASSAGES, fields=False, page=10_000)
        return sum(1 for _ in group_by_document(firsts))

    def _list_identities(self) -> list[str]:
        old = self.manifest.identity.removeprefix(IDENTITY_PREFIX)
        return [old, IDENTITY_PREFIX + old]

    def upgrade_point(self, point: Point) -> Point:
        if point.payload.get("tenant") and not (self.tenant or self.all_tenants):
            raise ReplacedError(f"The index {self.store.name} was upgraded. Run this again.")
        if "hash" in point.payload and "stamp" not in point.payload:
            stamp = int(point.payload["hash"][: ids.STAMP_BITS // 4], 16)
            added = {"version": OLD, "stamp": stamp, "paged": _was_paged(point.payload)}
            return replace(point, payload=point.payload | added)
        return point

    def _match_no_tenant(self) -> Filter:
        """Return no condition: format 1 has no tenants. `upgrade_point` detects a new one."""
        return ()


def _was_paged(payload: Payload) -> bool:
    """Return whether the document was paged. For a single passage, only its hash shows that."""
    if "page" in payload or "text" not in payload or payload["passages"] > 1:
        return "page" in payload
    as_paged = Document(payload["id"], payload["text"], payload["title"], paged=True)
    return bool(ids.compute_content_hash(as_paged) == payload["hash"])


def migrate_collection(collection: Collection) -> Manifest:
    """Rewrite every point in format 2, reusing its vectors. An interrupted run can be resumed."""
    store, old = collection.store, collection.manifest.identity.removeprefix(IDENTITY_PREFIX)
    finished = collection.manifest.to_migrated_format()
    manifest = finished.model_copy(update={"migrating": True})
    collection = replace(collection, manifest=manifest).select_all_tenants()
    create_standard_indexes(store)
    _write_manifest(collection, manifest)  # From here on, version 0.1.0 refuses to write.
    # Searches by 0.1.0 now find nothing, reread the manifest, and fail.
    if collection.is_on_server:
        store.set_payload((AnyOf("identity", [old]),), {"identity": manifest.identity})
    documents = group_by_document(collection.scroll_points((), PASSAGE_FIELDS))
    unfinished = (group for group in documents if any(p.payload["version"] == OLD for p in group))
    for batch in iter_batches(unfinished, BATCH_SIZE, len):
        if collection.is_on_server and not (store.read_manifest() or {}).get("migrating"):
            return finished  # Another process has finished the migration.
        _migrate_documents(collection, batch)
    Ledger(store).rewrite_entries(state.version for state in iter_states(collection))
    _write_manifest(collection, finished)
    store.optimize_segments()
    return finished


def _write_manifest(collection: Collection, manifest: Manifest) -> None:
    try:
        collection.store.write_manifest(manifest.to_payload())
    except PermissionDeniedError:
        raise PermissionDeniedError(
            f"The index {collection.store.name} must be upgraded to format {MIGRATED_FORMAT} "
            "before it is written. That changes the collection's metadata, which needs a key with "
            "global manage access. Run `qdrant-lir upgrade` once with such a key."
        ) from None


def _migrate_documents(collection: Collection, documents: list[list[Point]]) -> None:
    store, kept = collection.store, set()
    for batch in iter_batches(_rewrite_points(collection, documents), BATCH_SIZE):
        sources = [source for source, _ in batch]
        found = collection.retrieve_points(sources, fields=False, vectors=list(collection.schema))
        vectors = {point.id: point.vectors for point in found}
        # A missing point was migrated concurrently by another process.
        points = [replace(new, vectors=vectors[id]) for id, new in batch if id in vectors]
        if points:
            create_indexes_for_points(collection.store, points)
            store.upsert_points(points, replace_if=(IsEmpty("version"),))
        kept |= {point.id for _, point in batch}
    old = [p.id for points in documents for p in points if p.payload["version"] == OLD]
    for ids_to_delete in iter_batches((point for point in old if point not in kept), BATCH_SIZE):
        # An older server's IDF counts a deleted point, unless it is first overwritten without
        # vectors.
        if not store.capabilities.idf_corpus and (present := store.retrieve_points(ids_to_delete)):
            store.upsert_points(present, replace_if=(IsEmpty("version"),))
        store.delete_points((HasId(ids_to_delete),))


def _rewrite_points(
    collection: Collection, documents: list[list[Point]]
) -> Iterator[tuple[int, Point]]:
    """Yield (old point id, new point) for each passage of each current version."""
    for points in documents:
        if not (stored := assemble_document(collection, points)):
            continue
        old = {group.number: group for group in stored.passages if group.version.order == OLD}
        version = replace(stored.version, order=MIGRATED)
        passages = {number: group.passage for number, group in old.items()}
        identity = collection.manifest.identity
        for number, point in to_points(stored.to_document(), version, passages, identity):
            yield old[number].point, point
