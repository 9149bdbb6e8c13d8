"""Extend each hit by the passages before and after it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from qdrant_lir.collection.collection import Collection
from qdrant_lir.collection.documents import read_passage_range
from qdrant_lir.collection.payload import StoredPassage
from qdrant_lir.records import Hit


@dataclass(slots=True)
class _Window:
    """A run of one document's passages, shown as the best of the hits that are in it."""

    hit: Hit
    stored: StoredPassage
    first: int
    last: int


def expand_context(
    collection: Collection, hits: Sequence[Hit], stored: Sequence[StoredPassage], context: int
) -> list[Hit]:
    """Add `context` passages on each side of each hit. Merge hits that then overlap."""
    by_document = defaultdict(list)
    for hit, passage in zip(hits, stored, strict=True):
        last = min(passage.number + context, passage.version.passages - 1)
        by_document[passage.version].append(
            _Window(hit, passage, max(passage.number - context, 0), last)
        )
    windows = [window for group in by_document.values() for window in _merge_windows(group)]
    windows.sort(key=lambda window: window.hit.rank)
    return [
        replace(_read_window(collection, window), rank=hit.rank)
        for hit, window in zip(hits, windows, strict=False)
    ]


def _merge_windows(windows: list[_Window]) -> Iterator[_Window]:
    current, *later = sorted(windows, key=lambda window: (window.first, window.last))
    for window in later:
        if window.first <= current.last:
            best = min(current, window, key=lambda merged: merged.hit.rank)
            current = replace(best, first=current.first, last=window.last)
        else:
            yield current
            current = window
    yield current


def _read_window(collection: Collection, window: _Window) -> Hit:
    hit = window.hit
    passages = read_passage_range(collection, window.stored.version, window.first, window.last)
    if len(passages) <= window.last - window.first:  # The document has just been replaced.
        return hit
    first = passages[0].passage
    header_length = len(window.stored.passage.table_header)
    shift = len(first.table_header) + hit.start - first.start - header_length
    return replace(
        hit,
        text=first.table_header + "".join(stored.passage.text for stored in passages),
        start=first.start,
        end=passages[-1].passage.end,
        line=first.line,
        matches=hit.matches
        and [
            replace(m, start=m.start + shift, end=m.end + shift)
            for m in hit.matches
            if m.start >= header_length
        ],
    )
