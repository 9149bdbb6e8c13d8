"""Split a document into passages: at its pages, then at its sections, then within them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from zlib import crc32

from qdrant_lir.chunking.blocks import TableHeaders, find_atomic_blocks
from qdrant_lir.chunking.budget import TokenBudget
from qdrant_lir.chunking.outline import Outline, Segment
from qdrant_lir.chunking.splitter import (
    CODE_BOUNDARIES,
    PROSE_BOUNDARIES,
    Span,
    SplitOptions,
    Splitter,
)
from qdrant_lir.records import DEFINITION, Document, Passage, Section

# All in tokens.
LONG_DOCUMENT = 1024  # A shorter document is itself the answer, so its passages can be long.
MAX_PROSE = 160  # in a passage of a long document; the mean is about two thirds of this
MAX_BLOCK = 384  # in a passage of source code, a code block or a short structured document
SHORT_DEFINITION = 64  # A shorter one shares a passage with its neighbour.
MAX_DEFINITION_GROUP = 200

PROSE_SYNTAXES = ("", "text", "markdown")
_PAGE = re.compile(r"[^\f]*\f|[^\f]+")


def chunk_document(document: Document, budget: TokenBudget) -> Iterator[tuple[Passage, str]]:
    """Yield at least one passage, each with its model input. The passages tile the text."""
    text, line = document.text, 1
    is_paged = document.paged and budget.is_enforced and bool(text)
    pages = [match.span() for match in _PAGE.finditer(text)] if is_paged else [(0, len(text))]
    chunker, is_blank = _Chunker(document, budget), not text.strip()
    for page, page_span in enumerate(pages, 1):
        for (start, end), segment in chunker.split_page(page_span):
            passage = Passage(
                text[start:end],
                start,
                end,
                page if is_paged else None,
                line if document.lined else None,
                segment.headings,
                segment.anchor,
                table_header=chunker.find_table_header(start),
            )
            # A blank document is found by its title. A blank page of another document is not.
            is_searchable = passage.text.strip() or (is_blank and start == 0)
            yield passage, chunker.format_input(passage) if is_searchable else ""
            line += passage.text.count("\n")


class _Chunker:
    def __init__(self, document: Document, budget: TokenBudget) -> None:
        self._document, self._budget = document, budget
        self._is_code = document.syntax not in PROSE_SYNTAXES
        text = document.text if budget.is_enforced else ""
        self._splitter = Splitter(text, budget.tokenizer)
        self._is_long = self._splitter.count_tokens((0, len(text))) > LONG_DOCUMENT
        self._tables = TableHeaders("" if self._is_code else text)
        self._outline = Outline(document) if document.sections else None
        self._format_prefix = cache(partial(budget.format_prefix, document.title))
        self._format_table_header = cache(budget.format_table_header)

    def format_input(self, passage: Passage) -> str:
        """Return `TokenBudget.format_input`, with its parts cached."""
        prefix = self._format_prefix(passage.section)
        return prefix + self._format_table_header(passage.table_header) + passage.text

    def find_table_header(self, offset: int) -> str:
        return "".join(self._tables.find_headers((offset, offset + 1)))

    def split_page(self, page: Span) -> Iterator[tuple[Span, Segment]]:
        if not self._budget.is_enforced:
            yield page, Segment(*page)
            return
        segments = self._outline.find_segments(page) if self._outline else [Segment(*page)]
        for segment in self._group_definitions(segments):
            yield from ((span, segment) for span in self._split_segment(segment))

    def _split_segment(self, segment: Segment) -> Iterator[Span]:
        document, budget, splitter = self._document, self._budget, self._splitter
        limit = budget.max_tokens - budget.count_tokens(self._format_prefix(segment.headings))
        token_count = splitter.count_tokens(segment.span)
        if token_count > min(limit, MAX_PROSE) and (self._is_long or token_count > limit):
            headers = map(self._format_table_header, self._tables.find_headers(segment.span))
            limit -= max(map(budget.count_tokens, headers), default=0)
        if self._is_long or document.syntax or document.sections:
            limit = min(limit, MAX_BLOCK)
        target = min(limit, MAX_PROSE) if self._is_long and not self._is_code else limit
        boundaries = CODE_BOUNDARIES if self._is_code else PROSE_BOUNDARIES
        options = SplitOptions(boundaries, target // 4, target, segment.body_start)
        spans = iter([segment.span])
        if token_count > target and not self._is_code:
            blocks = find_atomic_blocks(document.text, segment.span)
            spans = splitter.split_span(segment.span, options, blocks)
        for span in spans:
            yield from splitter.split_to_fit(span, options._replace(max_tokens=limit))

    def _group_definitions(self, segments: Sequence[Segment]) -> list[Segment]:
        """Merge each short definition with a neighbour, under the headings that they share.

        Boundaries are tried innermost first and then in hash order, so an edit has a local effect.
        """

        def compute_order(index: int) -> tuple[int, int]:
            left, right = segments[index - 1], segments[index]
            name = " ".join(right.headings) or self._document.text[right.start : right.start + 24]
            return -len(_find_common_path(left, right)), crc32(name.encode())

        groups = dict(enumerate(segments))  # by the index of the first segment
        first_indexes = {segment.end: index for index, segment in groups.items()}  # by end offset
        for index in sorted(range(1, len(segments)), key=compute_order):
            left_index = first_indexes[groups[index].start]
            left, right = groups[left_index], groups[index]
            common = _find_common_path(left, right)
            differing = (*left.path[len(common) :], *right.path[len(common) :])
            sizes = [self._splitter.count_tokens(group.span) for group in (left, right)]
            if (
                all(section.level >= DEFINITION for section in differing)
                and min(sizes) < SHORT_DEFINITION
                and sum(sizes) <= MAX_DEFINITION_GROUP
            ):
                groups[left_index] = replace(left, end=groups.pop(index).end, path=common)
                first_indexes[right.end] = left_index
        return list(groups.values())


def _find_common_path(left: Segment, right: Segment) -> tuple[Section, ...]:
    return tuple(a for a, b in zip(left.path, right.path, strict=False) if a is b)
