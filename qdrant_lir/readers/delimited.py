"""Read CSV and TSV: detect the delimiter, and recover from unpaired quotes."""

import csv
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, pairwise

from qdrant_lir import limits
from qdrant_lir.errors import InputError
from qdrant_lir.readers.fields import Fields
from qdrant_lir.readers.header import (
    HEADER_SEARCH_ROWS,
    find_header,
    is_unambiguous_header,
    list_nonblank_cells,
)
from qdrant_lir.readers.rows import Row, read_table
from qdrant_lir.readers.source import Line, Records, Source, check_value_count, take_head

DELIMITERS = ",;\t|"
SAMPLE_LENGTH = 2**16  # characters of a line on which each delimiter is tried
_NUMBERED = re.compile(r"(\D{0,20})(\d{1,18})")


def read_delimited(source: Source, default_delimiter: str) -> Records:
    """Read CSV or TSV records. `default_delimiter` is the one that the extension implies."""
    csv.field_size_limit(limits.RECORD)
    lines = source.read_lines()
    head = take_head(lines, 4 * HEADER_SEARCH_ROWS, lambda line: len(line.text))
    delimiter = _detect_delimiter(
        [line._replace(text=line.text[:SAMPLE_LENGTH]) for line in head], source, default_delimiter
    )
    return read_table(_RowReader(chain(head, lines), delimiter), source.fields, "line")


def _detect_delimiter(head: Sequence[Line], source: Source, default_delimiter: str) -> str:
    scores = {
        delimiter: _score_rows([row.cells for row in _RowReader(head, delimiter)], source.fields)
        for delimiter in default_delimiter + DELIMITERS
    }
    best = max(scores, key=lambda delimiter: scores[delimiter])
    return default_delimiter if scores[best][-1] == 1 else best


def _score_rows(rows: Sequence[Sequence[str]], fields: Fields) -> tuple[bool, int, bool, int]:
    """Score `rows` as a table: first by an unambiguous header, then by rows of equal width.

    The last item is the header's width, or else that of most rows.
    """
    widths = Counter(len(cells) for cells in rows if len(cells) > 1)
    width, matching = (widths.most_common(1) or [(1, 0)])[0]
    if (found := find_header(rows, fields)) is None:
        return False, matching, False, width
    names, is_first = (
        list_nonblank_cells(rows[found]),
        not any(map(list_nonblank_cells, rows[:found])),
    )
    is_unambiguous = len(names) > 1 and (is_first or is_unambiguous_header(names, fields))
    return is_unambiguous, matching, True, len(rows[found])


class _RowReader:
    """Splits lines into rows, so that an unpaired quote invalidates only its own row."""

    def __init__(self, lines: Iterable[Line], delimiter: str) -> None:
        self._lines, self._delimiter = iter(lines), delimiter
        self._row_lines: list[Line] = []  # consumed by the current row
        self._unread_lines: deque[Line] = deque()

    def __iter__(self) -> Iterator[Row]:
        reread_count = 0
        while (row := self._read_row()) is not None:
            yield row
            reread_count += self._row_lines[-1].number - row.number if self._unread_lines else 0
            if reread_count > limits.REREAD + 10 * row.number:
                raise InputError(
                    f"So many quotes do not pair up that reading stopped at line {row.number}, "
                    f"at the limit of {limits.REREAD:,} lines read twice. Export the file again."
                )

    def _read_row(self) -> Row | None:
        self._row_lines = []
        reader = csv.reader(
            self._consume_lines(),
            delimiter=self._delimiter,
            strict=True,
            skipinitialspace=self._delimiter != "\t",
        )
        try:
            cells = next(reader, None)
        except csv.Error:
            return self._reparse_first_line()
        if cells is None:
            return None
        if len(self._row_lines) > 1 and self._has_merged_rows(len(cells)):
            return self._reparse_first_line()
        problem = next((line.problem for line in self._row_lines if line.problem), None)
        return Row(self._row_lines[0].number, cells, problem)

    def _consume_lines(self) -> Iterator[str]:
        character_count = value_count = 0
        while (
            line := self._unread_lines.popleft() if self._unread_lines else next(self._lines, None)
        ):
            self._row_lines.append(line)
            character_count += len(line.text)
            value_count += line.text.count(self._delimiter) + 1
            if len(self._row_lines) == 1:
                check_value_count(value_count)
            elif character_count > limits.RECORD or value_count > limits.VALUES:
                return  # An unclosed quote has exceeded the limits of a row.
            yield line.text

    def _reparse_first_line(self) -> Row:
        """Parse the row's first line again with literal quotes, as in unquoted TSV."""
        first, *rest = self._row_lines
        self._unread_lines.extendleft(reversed(rest))
        unpaired = InputError(
            "The quotes in this row do not pair up. "
            'Put quotes around the whole cell, and write each " inside it as "".'
        )
        problem = first.problem or (None if self._delimiter == "\t" else unpaired)
        return Row(first.number, self._split_line(first), problem)

    def _split_line(self, line: Line) -> list[str]:
        return line.text.removesuffix("\n").split(self._delimiter)

    def _has_merged_rows(self, width: int) -> bool:
        """Return whether the lines between two quotes are separate rows, not one cell's text."""
        rows = [self._split_line(line) for line in self._row_lines if not line.text.isspace()]
        if len(rows) < 2 or min(map(len, rows)) < 2:
            return False
        first_cells = [cells[0] for cells in rows]
        if _are_consecutive_ids(first_cells):
            return True
        if len(rows[0]) < width or any(len(cells) != len(rows[0]) for cells in rows):
            return False
        matching = len({(bool(cell), " " in cell, cell.isdigit()) for cell in first_cells}) == 1
        # Commas are common in text, but a tab in the same position on every line is not.
        if self._delimiter == "\t":
            return matching or len(rows) > 2 or first_cells[0].startswith('"')
        are_ids = len(set(first_cells)) == len(rows) and len(set(map(len, first_cells))) == 1
        return len(rows) > 2 and matching and are_ids and " " not in first_cells[0]


def _are_consecutive_ids(cells: Sequence[str]) -> bool:
    """Return whether `cells` are consecutive ids, such as T-7, T-8 and T-9."""
    ids = [(found[1], int(found[2])) for cell in cells if (found := _NUMBERED.fullmatch(cell))]
    return len(ids) == len(cells) and all(b == (a[0], a[1] + 1) for a, b in pairwise(ids))
