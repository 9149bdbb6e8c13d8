"""Read a consistent version of each document, while other writers may be replacing it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from qdrant_lir.collection import ids
from qdrant_lir.collection.collection import Collection
from qdrant_lir.collection.payload import (
    FIRST_PASSAGES,
    PASSAGE_FIELDS,
    VERSION_FIELDS,
    StoredDocument,
    StoredPassage,
    Version,
    match_keys,
)
from qdrant_lir.concurrency.streams import iter_batches
from qdrant_lir.stores.types import Filter, Point, Range

KEY_BATCH_SIZE = 500


@dataclass(frozen=True, slots=True)
class DocumentState:
    """The versions that are stored under one document key."""

    current: Version | None  # None until a first version is complete
    current_points: int
    orphan_points: dict[int, Version]  # by point id: replaced or incomplete versions

    @property
    def version(self) -> Version:
        """The current version, or any stored version if none is current."""
        return self.current or next(iter(self.orphan_points.values()))

    @property
    def is_complete(self) -> bool:
        return self.current is not None and self.current_points >= self.current.passages

    @property
    def highest_order(self) -> int:
        return max(version.order for version in (self.version, *self.orphan_points.values()))


def group_by_document(points: Iterable[Point]) -> Iterator[list[Point]]:
    return (
        list(group)
        for _, group in groupby(points, key=lambda point: ids.get_document_key(point.id))
    )


def batch_keys(collection: Collection, keys: Iterable[str]) -> Iterator[list[str]]:
    """Yield batches of `keys` that each fit in one filter condition."""
    max_count = collection.store.capabilities.max_condition_values or KEY_BATCH_SIZE
    return iter_batches(keys, min(KEY_BATCH_SIZE, max_count))


def list_tenants(collection: Collection) -> set[str | None]:
    return {
        p.payload.get("tenant") or None
        for p in collection.scroll_points(FIRST_PASSAGES, ["tenant"])
    }


def iter_all_passages(collection: Collection, vectors: Sequence[str]) -> Iterator[StoredPassage]:
    return map(
        StoredPassage.from_point, collection.scroll_points((), PASSAGE_FIELDS, vectors, page=32)
    )


def read_passage_range(
    collection: Collection, version: Version, first: int, last: int
) -> list[StoredPassage]:
    """Return the passages `first` to `last` of `version` in order, or [] if it was replaced."""
    filter = (*match_keys([version.key]), Range("passage", {"gte": first, "lte": last}))
    passages = map(StoredPassage.from_point, collection.scroll_points(filter, PASSAGE_FIELDS))
    return sorted((p for p in passages if p.version == version), key=lambda p: p.number)


def iter_states(
    collection: Collection, keys: Iterable[str] | None = None
) -> Iterator[DocumentState]:
    """Yield the state of each stored document, or of those among `keys`."""
    for points in _scroll_documents(collection, keys, VERSION_FIELDS, page=1024):
        first = collection.find_first_passage(points)
        current = Version.from_payload(first.payload) if first else None
        orphan_points = {
            point.id: Version.from_payload(point.payload)
            for point in points
            if not current or point.payload["stamp"] != current.stamp
        }
        yield DocumentState(current, len(points) - len(orphan_points), orphan_points)


def iter_first_passages(collection: Collection, filter: Filter) -> Iterator[StoredPassage]:
    """Yield the first passage of each document that matches `filter`."""
    for points in group_by_document(
        collection.scroll_points(filter + FIRST_PASSAGES, PASSAGE_FIELDS, page=64)
    ):
        yield StoredPassage.from_point(collection.find_first_passage(points) or points[0])


def iter_complete_documents(
    collection: Collection, keys: Iterable[str] | None = None
) -> Iterator[StoredDocument]:
    return (stored for stored in iter_stored_documents(collection, keys) if stored.is_complete)


def iter_stored_documents(
    collection: Collection, keys: Iterable[str] | None = None
) -> Iterator[StoredDocument]:
    """Yield each document that has a current version, even if passages are missing."""
    for points in _scroll_documents(collection, keys, PASSAGE_FIELDS, page=256):
        document, key = assemble_document(collection, points), ids.get_document_key(points[0].id)
        # A scroll is not a snapshot. Reread until the version is complete or stops changing.
        while not (document and document.is_complete):
            reread = list(collection.scroll_points(match_keys([key]), PASSAGE_FIELDS))
            document = assemble_document(collection, reread) if reread else None
            current = collection.read_current_versions([key]).get(key)
            if current == (document and document.version) and _list_ids(reread) == _list_ids(
                points
            ):
                break
            points = reread
        if document:
            yield document


def assemble_document(collection: Collection, points: Sequence[Point]) -> StoredDocument | None:
    """Assemble the current version from all `points` of one document."""
    if not (first := collection.find_first_passage(points)):
        return None
    group = (point for point in points if point.payload["stamp"] == first.payload["stamp"])
    by_number = {point.payload["passage"]: point for point in group} | {0: first}
    return StoredDocument(
        [StoredPassage.from_point(by_number[number]) for number in sorted(by_number)]
    )


def _scroll_documents(
    collection: Collection, keys: Iterable[str] | None, fields: Sequence[str], page: int
) -> Iterator[list[Point]]:
    filters: Iterable[Filter] = [()]
    if keys is not None:
        filters = map(match_keys, batch_keys(collection, sorted(set(keys))))
    for filter in filters:
        yield from group_by_document(collection.scroll_points(filter, fields, page=page))


def _list_ids(points: Sequence[Point]) -> list[int]:
    return [point.id for point in points]
