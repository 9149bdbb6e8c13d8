"""Infer paragraphs, headings and defined terms from the typography of a PDF's lines."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, pairwise
from statistics import median_low, quantiles

from qdrant_lir.readers.prose.content import Content, ContentBuilder, collapse_whitespace
from qdrant_lir.readers.prose.hyphens import Dehyphenator
from qdrant_lir.readers.prose.pdf_order import LIST_MARKER
from qdrant_lir.readers.prose.pdf_spans import LINE_END_HYPHEN, Span, extract_letters
from qdrant_lir.readers.prose.pdf_tables import DOT_LEADER, split_tables
from qdrant_lir.records import DEFINITION, Section

MAX_HEADING_LENGTH = 200  # characters
UNNUMBERED_DEPTH = 9  # of a heading that has neither a number nor a bookmark
_SECTION_NUMBER = re.compile(r"(\d+|[A-Z](?=\.))((?:\.\d+)*)\.? +\S")
_LIST_ITEM = re.compile(rf"({LIST_MARKER}) ")

Rank = tuple[float, int]  # (-font size, depth): an outer heading sorts first


@dataclass(frozen=True, slots=True)
class _Block:
    text: str
    left: float = float("inf")
    rank: Rank | None = None
    term: str = ""  # that it defines


def build_content(pages: Sequence[list[Span]], body_size: float) -> Content:
    text = "\n".join(line.text for line in chain(*pages))
    dehyphenate = Dehyphenator(text.replace(f"{LINE_END_HYPHEN}\n", LINE_END_HYPHEN)).dehyphenate
    lengths = [len(line.text) for line in chain(*pages)]
    full_length = 0.7 * quantiles(lengths, n=4)[-1] if lengths[1:] else 0
    blocks = [
        [
            replace(block, text=dehyphenate(block.text), term=dehyphenate(block.term))
            for block in _iter_blocks(page, body_size, full_length)
        ]
        for page in pages
    ]
    return _write_blocks(blocks, body_size)


def _iter_blocks(page: Sequence[Span], body_size: float, full_length: float) -> Iterator[_Block]:
    """Yield tables and paragraphs. A line of `full_length` characters reaches the margin."""
    is_contents_page = sum(bool(DOT_LEADER.search(line.text)) for line in page) >= 5
    spacing = _measure_line_spacing(page, body_size)
    for part in split_tables(page):
        if isinstance(part, str):
            yield _Block(part)
            continue
        for lines in _split_paragraphs(part, spacing, body_size):
            rank = None if is_contents_page else _rank_heading(lines, body_size)
            yield _Block(
                _join_lines(lines, full_length), lines[0].left, rank, _find_term(lines, full_length)
            )


def _write_blocks(pages: Sequence[list[_Block]], body_size: float) -> Content:
    rank_counts = Counter(block.rank for block in chain(*pages) if block.rank)
    heading_keys = {extract_letters(block.text) for block in chain(*pages) if block.rank}
    first_page = pages[0] if pages else []
    top_rank = min((block.rank for block in first_page if block.rank), default=(0, 0))
    builder, open_ranks, definition = ContentBuilder(), list[Rank](), None
    for index, page in enumerate(pages):
        if index:
            builder.end_page()
        for block in page:
            text, rank = block.text, block.rank
            # On a book's cover, the author and the date have large, unique font sizes.
            is_cover = not index and len(pages) > 9 and rank != top_rank
            if rank and not (is_cover and rank_counts[rank] == 1):
                open_ranks, definition = [*(r for r in open_ranks if r < rank), rank], None
                builder.write_heading(
                    collapse_whitespace(text), min(len(open_ranks), DEFINITION - 1)
                )
            elif block.term or (definition and block.left < definition.left + body_size):
                definition = block if block.term else None
                builder.append_text(text, [Section(0, DEFINITION, block.term)])
            else:
                builder.append_text(_remove_contents_entries(text, heading_keys))
    indices = [index for index, block in enumerate(first_page) if block.rank == top_rank]
    is_title = indices and indices[-1] - indices[0] + 1 == rank_counts[top_rank] <= 2
    title = " ".join(first_page[index].text for index in indices) if is_title else ""
    return replace(builder.build_content("text", paged=True), title=collapse_whitespace(title))


def _find_term(lines: Sequence[Span], full_length: float) -> str:
    """Return the first line, if `lines` are a few short lines above an indented sentence."""
    for above, line in pairwise(lines[:8]):
        if (
            len(above.text) >= full_length
            or above.text[-1] in ".,:;"
            or _LIST_ITEM.match(above.text)
        ):
            break
        if 1.5 * line.size < line.left - lines[0].left < 6 * line.size:
            return lines[0].text if re.match(r"[A-Z][a-z]* \S+ \S", line.text) else ""
    return ""


def _measure_line_spacing(lines: Sequence[Span], body_size: float) -> float:
    steps = (a.baseline - b.baseline for a, b in pairwise(lines) if a.size == b.size == body_size)
    spacings = sorted(step for step in steps if step > 0.8 * body_size)
    return median_low(spacings[: len(spacings) // 2 + 1]) if spacings else 1.2 * body_size


def _split_paragraphs(lines: Sequence[Span], spacing: float, body_size: float) -> list[list[Span]]:
    paragraphs = [[line] for line in lines[:1]]
    for above, line in pairwise(lines):
        if _is_paragraph_break(above, line, spacing, body_size):
            paragraphs.append([])
        paragraphs[-1].append(line)
    return paragraphs


def _is_paragraph_break(above: Span, line: Span, spacing: float, body_size: float) -> bool:
    step = above.baseline - line.baseline
    if above.text.endswith(LINE_END_HYPHEN) and not line.bookmark_depth:
        return False
    if above.bookmark_depth or line.bookmark_depth or above.is_bold != line.is_bold:
        return True
    if _is_large(above, body_size) or _is_large(line, body_size):
        return above.size != line.size or not 0 < step < 1.7 * line.size
    return step > 1.15 * spacing


def _is_large(line: Span, body_size: float) -> bool:
    return line.size > 1.08 * body_size


def _rank_heading(lines: Sequence[Span], body_size: float) -> Rank | None:
    """Rank a paragraph that has a bookmark, is large, or is numbered and bold."""
    first, text = lines[0], " ".join(line.text for line in lines)
    if (
        len(text) > MAX_HEADING_LENGTH
        or DOT_LEADER.search(text)
        or not re.search(r"[^\W\d]{2}", text)
    ):
        return None
    number, is_large = _SECTION_NUMBER.match(text), _is_large(first, body_size)
    is_prominent = is_large or (number and first.is_bold)
    if not (first.bookmark_depth or (is_prominent and len(first.cells) < 3)):
        return None
    depth = number[2].count(".") + 1 if number else first.bookmark_depth or UNNUMBERED_DEPTH
    return -first.size if is_large else -body_size, depth


def _join_lines(lines: Sequence[Span], full_length: float) -> str:
    """Join wrapped lines with a space, and lines of code and lists with a line break."""
    parts = [lines[0].text]
    for above, line in pairwise(lines):
        continues = line.text[0].islower() or re.search(r"\b[a-z]+,?$", above.text[-30:])
        is_wrapped = (
            len(above.text) >= full_length and continues and not _LIST_ITEM.match(line.text)
        )
        is_row = len(above.cells) > 1 and len(line.cells) > 1
        separator = " " if is_wrapped and not is_row and above.text[-1] not in ";{}" else "\n"
        parts += "" if above.text.endswith(LINE_END_HYPHEN) else separator, line.text
    return "".join(parts)


def _remove_contents_entries(text: str, heading_keys: set[str]) -> str:
    """Remove table of contents entries that repeat a heading, and shorten other dot leaders."""
    if not DOT_LEADER.search(text):
        return text
    return "\n".join(
        DOT_LEADER.sub("… ", line)
        for line in text.split("\n")
        if not (DOT_LEADER.search(line) and extract_letters(line) in heading_keys)
    )
