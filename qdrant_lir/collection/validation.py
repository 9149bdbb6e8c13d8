"""Ensure that search results belong to each document's current version.

A query can return passages of a replaced or incomplete version. The search then excludes those and
ranks again, so that no document is missed or mixes versions.
"""

from collections.abc import Sequence
from dataclasses import replace

from qdrant_lir.collection import ids
from qdrant_lir.collection.collection import Collection
from qdrant_lir.collection.payload import PASSAGE_FIELDS, VERSION_FIELDS, StoredPassage, match_keys
from qdrant_lir.stores.types import Filter, HasId, Not, Point


class VersionValidator:
    def __init__(self, collection: Collection, filter: Filter) -> None:
        self._collection, self._filter = collection, filter
        # By key: the stamp that was current, and the points of its other versions.
        self._hidden: dict[str, tuple[int | None, list[int]]] = {}
        self._outdated: set[str] = set()

    @property
    def filter(self) -> Filter:
        """The search's filter, excluding the passages that are known to be outdated."""
        hidden = [point for _, points in self._hidden.values() for point in points]
        return (*self._filter, Not(HasId(hidden))) if hidden else self._filter

    def read_passages(
        self, points: Sequence[int], skipped: Sequence[int] = ()
    ) -> dict[int, StoredPassage]:
        """Return the passages of `points` by id, each with its document's complete metadata.

        An outdated passage is replaced by its document's first passage, or omitted if there is a
        filter. `skipped` are the points of earlier pages, whose versions are only checked.
        """
        self._outdated = set()
        if skipped or self._hidden:
            self._read_current_points(skipped, VERSION_FIELDS)
        return {
            point: replace(StoredPassage.from_point(displayed), metadata=first.payload["metadata"])
            for point, (displayed, first) in self._read_current_points(
                points, PASSAGE_FIELDS
            ).items()
        }

    def exclude_outdated(self) -> bool:
        """Exclude what `read_passages` found outdated. Return whether to search again."""
        for key in self._outdated:
            points = list(self._collection.scroll_points(match_keys([key])))
            stamp = _get_stamp(self._collection.find_first_passage(points) if points else None)
            if others := [point.id for point in points if _get_stamp(point) != stamp]:
                self._hidden[key] = stamp, others
            else:
                self._hidden.pop(key, None)
        return bool(self._outdated)

    def _read_current_points(
        self, points: Sequence[int], fields: Sequence[str]
    ) -> dict[int, tuple[Point, Point]]:
        """Return for each point id the passage to display and its document's first passage."""
        keys = {point: ids.get_document_key(point) for point in points}
        found, firsts = self._collection.retrieve_with_first_passages(
            points, {*keys.values(), *self._hidden}, fields, self._filter
        )
        for key, (stamp, _) in self._hidden.items():
            if _get_stamp(firsts.get(key)) != stamp:
                self._outdated.add(key)
        current = {}
        for point, key in keys.items():
            first = firsts.get(key)
            is_current = first is not None and _get_stamp(found.get(point)) == _get_stamp(first)
            if not is_current:
                self._outdated.add(key)
            if first is not None and (is_current or not self._filter):
                current[point] = found[point] if is_current else first, first
        return current


def _get_stamp(point: Point | None) -> int | None:
    return point.payload["stamp"] if point else None
