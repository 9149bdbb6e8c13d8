"""Divide a document's text into segments, each under one list of headings."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

from qdrant_lir.chunking.splitter import Span
from qdrant_lir.records import Document, Section

_IMAGE_OR_ANCHOR = re.compile(
    r"\[?!\[[^][]*\]\([^()]*\)(\]\([^()]*\))?|</?(a|img|p|div|br)(\s[^<>]*)?>"
)
_TEXT_LINE = re.compile(r"\w[^\n]*")
_UNDERLINE = re.compile(r"\n[-=~^\"#*+]{3,}$", re.MULTILINE)
_NON_WORD = re.compile(r"\W+")


@dataclass(frozen=True, slots=True)
class Segment:
    """The characters from `start` to `end` of a document's text."""

    start: int
    end: int
    path: tuple[Section, ...] = ()  # the sections that contain it, outermost first
    body_start: int = 0  # the offset at which its headings end

    @property
    def span(self) -> Span:
        return self.start, self.end

    @property
    def headings(self) -> tuple[str, ...]:
        return tuple(section.heading for section in self.path if section.heading)

    @property
    def anchor(self) -> str:
        return next((section.anchor for section in reversed(self.path) if section.anchor), "")


class Outline:
    def __init__(self, document: Document) -> None:
        self._text = document.text
        self._starts = [section.start for section in document.sections]
        self._paths: list[tuple[Section, ...]] = [()]  # by the number of sections before an offset
        for section in document.sections:
            parents = [outer for outer in self._paths[-1] if outer.level < section.level]
            self._paths.append((*parents, section))
        headings = (document.title, *(section.heading for section in document.sections))
        self._headings = {_NON_WORD.sub("", heading) for heading in headings}

    def find_segments(self, span: Span) -> list[Segment]:
        """Return at least one segment, and together they tile `span`.

        A heading with no body joins the next segment, or the previous one if it is the last.
        """
        segments: list[Segment] = []
        bodiless: Segment | None = None
        for segment in self._split_at_sections(*span):
            has_body = self._has_body(segment)
            if bodiless:
                segment = replace(segment, start=bodiless.start)
            if has_body:
                segments.append(segment)
            bodiless = None if has_body else segment
        if bodiless:
            segments.append(replace(segments.pop(), end=bodiless.end) if segments else bodiless)
        return segments

    def _has_body(self, segment: Segment) -> bool:
        """Return whether `segment` has a line that does not repeat the title or a heading."""
        body = _IMAGE_OR_ANCHOR.sub("", self._text[segment.body_start : segment.end])
        lines = (_NON_WORD.sub("", line[0]) for line in _TEXT_LINE.finditer(body))
        return any(line not in self._headings for line in lines)

    def _split_at_sections(self, start: int, end: int) -> Iterator[Segment]:
        first, last = bisect_left(self._starts, start), bisect_left(self._starts, end)
        offsets = [start, *self._starts[first:last], end]
        for count, (low, high) in enumerate(pairwise(offsets), first):
            path = self._paths[count]
            body_start = self._find_heading_end(low, high, path[-1]) if count > first else low
            yield Segment(low, high, path, body_start)

    def _find_heading_end(self, start: int, end: int, section: Section) -> int:
        """Return the offset after the heading's line, which may also contain markup."""
        line = _TEXT_LINE.search(self._text, start, end)
        if not line or not section.heading or len(line[0]) > 2 * len(section.heading) + 80:
            return start
        return (_UNDERLINE.match(self._text, line.end(), end) or line).end()
