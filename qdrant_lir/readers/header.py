"""Find the header row of a table."""

import re
from collections.abc import Sequence
from statistics import mode, multimode
from typing import Any

from qdrant_lir.readers.fields import DEFAULT_NAMES, Fields, normalize_name

HEADER_SEARCH_ROWS = 30  # rows
Cells = Sequence[Any]
_NOT_A_NAME = re.compile(r"^\d|^#.|:|\d[-/.]\d")  # a number, a comment, a caption or a date


def list_nonblank_cells(cells: Cells) -> list[str]:
    return [text for cell in cells if (text := str(cell).strip())]


def find_header(rows: Sequence[Cells], fields: Fields) -> int | None:
    """Return the index of the row that names a text column and the most roles, if any."""
    names = [list_nonblank_cells(cells) for cells in rows]
    headers = [
        index
        for index, row in enumerate(names)
        if fields.find_field("text", row) and not _is_possible_data_row(rows, index, fields)
    ]
    roles = {
        n: sum(fields.find_field(role, names[n]) is not None for role in DEFAULT_NAMES)
        for n in headers
    }
    return max(headers, key=lambda n: (roles[n], len(names[n]) > 1), default=None)


def guess_header(rows: Sequence[Cells]) -> int:
    """Return the index of the first row that is as wide as most. Titles above it are narrower."""
    cells = list(map(list_nonblank_cells, rows))
    widths = {index: _measure_width(row) for index, row in enumerate(rows) if cells[index]}
    width = max(multimode(widths.values()))
    wide = [index for index in widths if widths[index] >= width]
    index = next((index for index in wide if 2 * len(cells[index]) > width), wide[0])
    # A row of group labels has gaps, and the column names under it have none.
    has_gaps = len(cells[index]) < width and bool(str(rows[index][0]).strip())
    below = cells[index + 1] if index + 1 < len(rows) else []
    return index + (has_gaps and len(below) >= width and not any(map(_NOT_A_NAME.search, below)))


def is_data_row(cells: Cells) -> bool:
    """Return whether no cell could be a column name."""
    return not any(character.isalpha() for cell in list_nonblank_cells(cells) for character in cell)


def is_unambiguous_header(names: Sequence[str], fields: Fields) -> bool:
    """Return whether `names` are unlikely to be values. A lone "Question" could be one."""
    if len(names) == 1 and normalize_name(names[0]) == "text":
        return True
    return bool(
        fields.find_field("text", names) and (fields.text or fields.find_field("id", names))
    )


def _is_possible_data_row(rows: Sequence[Cells], index: int, fields: Fields) -> bool:
    """Return whether a row above `index` is as wide as the table, and so may be the header."""
    names = list_nonblank_cells(rows[index])
    lower_widths = [len(cells) for cells in rows[index + 1 :] if list_nonblank_cells(cells)]
    width = min(len(names), mode(lower_widths or [2]))
    candidates = [
        n
        for n, cells in enumerate(rows[:index])
        if len(list_nonblank_cells(cells)) >= min(len(names), 2) and _measure_width(cells) >= width
    ]
    if not candidates:
        return False
    if sum(len(list_nonblank_cells(rows[n])) > 2 for n in candidates) > 1:
        return True
    # A note such as "Exported,2024-05-01" is as wide as a table of two columns.
    note_signals = [
        is_unambiguous_header(names, fields),
        not all(map(list_nonblank_cells, rows[candidates[-1] : index])),
        all(any(map(_NOT_A_NAME.search, list_nonblank_cells(rows[n]))) for n in candidates),
        len(names) == len(candidates) == 1
        and not list_nonblank_cells(rows[index - 1]),  # a title over a single column
    ]
    return sum(note_signals) < 2


def _measure_width(cells: Cells) -> int:
    return max(n for n, cell in enumerate(cells, 1) if str(cell).strip())
