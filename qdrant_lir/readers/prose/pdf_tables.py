"""Detect tables among the lines of a PDF page."""

import re
from collections.abc import Iterator, Sequence
from statistics import mode

from qdrant_lir.readers.prose.pdf_order import LIST_MARKER, MAX_CELL_WIDTH, measure_width
from qdrant_lir.readers.prose.pdf_spans import Span
from qdrant_lir.readers.prose.tables import format_table

MIN_ROWS = 3
DOT_LEADER = re.compile(r"(?:\. ?){5,}")
_LABEL = re.compile(rf"{LIST_MARKER}|[\d.]+|\[\w+\]|.*:")


def split_tables(lines: Sequence[Span]) -> Iterator[str | list[Span]]:
    """Yield each table as a pipe table, and the lines between tables as lists."""
    text_start = start = 0
    while start < len(lines):
        end = _find_table_end(lines, start)
        if table := _format_rows(lines[start:end]):
            yield list(lines[text_start:start])
            yield table
            text_start = end
        start = max(end, start + 1)
    yield list(lines[text_start:])


def _find_table_end(lines: Sequence[Span], start: int) -> int:
    """Return the end of the run of lines with several cells. Wrapped cells can interrupt it."""
    end = start
    for index in range(start, len(lines)):
        line, above = lines[index], lines[max(index - 1, start)]
        if not -2 <= (above.baseline - line.baseline) / (line.size or 1) < 4 or line.is_monospace:
            break
        if len(line.cells) > 1 and not DOT_LEADER.search(line.text) and not line.bookmark_depth:
            end = index + 1
        elif end == start or index - end > 2 or line.left < lines[start].left + 3 * line.size:
            break
    return end


def _format_rows(lines: Sequence[Span]) -> str:
    """Return `lines` as a pipe table, or "" if their cells do not form columns."""
    rows = [line.cells for line in lines if len(line.cells) > 1]
    if len(rows) < MIN_ROWS:
        return ""
    common_length = mode(map(len, rows))
    columns: list[tuple[float, float]] = []  # (left, right)
    for left, right in sorted(
        (c.left, c.right) for row in rows if len(row) >= common_length for c in row
    ):
        if columns and left < columns[-1][1]:
            columns[-1] = columns[-1][0], max(right, columns[-1][1])
        else:
            columns.append((left, right))
    is_list = all(_LABEL.fullmatch(row[0].text) for row in rows)
    if len(columns) < 2 or (
        len(columns) == 2 and (is_list or measure_width([row[-1] for row in rows]) > MAX_CELL_WIDTH)
    ):
        return ""
    grid = [[""] * len(columns) for _ in lines]
    for texts, line in zip(grid, lines, strict=True):
        for cell in line.cells or [line]:
            overlaps = [min(right, cell.right) - max(left, cell.left) for left, right in columns]
            index = overlaps.index(max(overlaps))
            texts[index] = f"{texts[index]} {cell.text}".strip()
    return format_table(grid)
