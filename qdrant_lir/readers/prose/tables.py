"""Tables as Markdown pipe tables, with every cell in its column."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from qdrant_lir import limits
from qdrant_lir.errors import InputError

MAX_COLUMN_SPAN = 1000  # as in browsers
MAX_REPEATED_LENGTH = 100  # characters of a cell that are repeated in each row that it spans


class Cell(NamedTuple):
    text: str
    column_span: int
    row_span: int


def expand_spans(rows: Iterable[Sequence[Cell]]) -> list[list[str]]:
    """Return the grid of `rows`. A row span repeats its text, and a column span leaves blanks."""
    grid: list[list[str]] = []
    spanning: dict[int, Cell] = {}  # by column index
    size = 0
    for row in rows:
        cells, column = dict(spanning), 0
        for cell in row:
            while column in spanning:
                column += min(spanning[column].column_span, MAX_COLUMN_SPAN)
            cells[column] = cell
            column += min(cell.column_span, MAX_COLUMN_SPAN)
        width = max(cells, default=-1) + 1
        grid.append([cells[index].text if index in cells else "" for index in range(width)])
        if (size := size + 3 * width + sum(map(len, grid[-1]))) > limits.TEXT:
            raise InputError(f"A table is past the limit of {limits.TEXT:,} characters. Split it.")
        spanning = {
            index: Cell(text * (len(text) <= MAX_REPEATED_LENGTH), column_span, row_span - 1)
            for index, (text, column_span, row_span) in cells.items()
            if row_span > 1
        }
    return grid


def format_table(rows: Sequence[Sequence[str]]) -> str:
    """Format `rows` as a Markdown pipe table. Leading one-cell rows become paragraphs."""
    rows = [row for row in rows if any(row)]
    header_index = next((index for index, row in enumerate(rows) if len(row) > 1), len(rows))
    blocks = [row[0] for row in rows[:header_index]]
    if len(rows := rows[header_index:]) > 1:
        width = max(map(len, rows))
        grid = [[*rows[0], *[""] * (width - len(rows[0]))], ["---"] * width, *rows[1:]]
        lines = (" | ".join(cell.replace("|", r"\|") for cell in row) for row in grid)
        blocks.append("\n".join(f"| {line} |" for line in lines))
    elif rows:
        blocks.append(" | ".join(rows[0]).strip())
    return "\n\n".join(blocks)
