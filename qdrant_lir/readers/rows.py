"""Convert the rows of a table to records, for every tabular format."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, dropwhile
from typing import Any, NamedTuple

from qdrant_lir import limits
from qdrant_lir.errors import InputError
from qdrant_lir.readers.fields import (
    Fields,
    NoFieldError,
    TextlessRow,
    TextlessSheetRow,
    format_as_typed,
)
from qdrant_lir.readers.header import (
    HEADER_SEARCH_ROWS,
    Cells,
    find_header,
    guess_header,
    is_data_row,
    list_nonblank_cells,
)
from qdrant_lir.readers.source import Records, take_head


class NoHeaderError(NoFieldError):
    """No row of a table names a text column."""


class MergedCell(NamedTuple):
    top: int  # the number of its first row
    columns: range
    value: Any


class Row(NamedTuple):
    number: int
    cells: Cells
    problem: InputError | None = None
    merged: Sequence[MergedCell] = ()  # those that cover a part of this row


def read_table(
    rows: Iterable[Row], fields: Fields, unit: str, row_type: type[TextlessRow] = TextlessRow
) -> Records:
    """Yield each row under the header. Its location is `unit` and its number, as in "line 14"."""
    rows = _collapse_empty_rows(rows)
    head = take_head(
        rows, 2 * HEADER_SEARCH_ROWS, lambda row: sum(len(str(c)) + 8 for c in row.cells)
    )
    if not head:
        return
    index = find_header([row.cells for row in head], fields)
    has_text = index is not None
    if index is None:  # If the first row cannot be read, it may be the header.
        index = 0 if head[0].problem else guess_header([row.cells for row in head])
    header_row, body = head[index], head[index + 1 :]
    if header_row.problem:
        yield f"{unit} {header_row.number}", header_row.problem
        return
    if not has_text:
        if not fields.text_is_optional:
            raise NoHeaderError(
                str(fields.build_missing_error("text", list_nonblank_cells(header_row.cells)))
            )
        is_sheet = row_type is TextlessSheetRow  # A sheet may be a form, with text anywhere.
        notes = [
            " ".join(list_nonblank_cells(row.cells))
            for row in head[:index]
            if list_nonblank_cells(row.cells)
        ]
        if notes and is_sheet and not fields.id:
            yield f"{unit} {head[0].number}", row_type({"notes": "\n".join(notes)})
        # In a file of one row, that row is the header of an empty export. In a sheet it is data.
        is_lone_row = is_sheet and not any(list_nonblank_cells(row.cells) for row in body)
        if is_lone_row or is_data_row(header_row.cells):
            header_row, body = Row(0, [""] * len(header_row.cells)), head[index:]
    header = _Header(header_row, fields)
    for row in chain(body, rows):
        # Concatenated exports repeat their header.
        if row.problem or list_nonblank_cells(row.cells) not in ([], header.raw_names):
            record = row.problem or header.build_record(row)
            if not (has_text or isinstance(record, InputError)):
                record = row_type(record)
            yield f"{unit} {row.number}", record


def _collapse_empty_rows(rows: Iterable[Row]) -> Iterator[Row]:
    """Keep one empty row of each run, since it separates a title from its table."""
    follows_empty_row = False
    for row in dropwhile(lambda row: not list_nonblank_cells(row.cells), rows):
        is_empty = not list_nonblank_cells(row.cells)
        if not (is_empty and follows_empty_row):
            yield row
        follows_empty_row = is_empty


class _Header:
    def __init__(self, row: Row, fields: Fields) -> None:
        if len(row.cells) > limits.COLUMNS:
            raise InputError(
                f"The table is past the limit of {limits.COLUMNS:,} columns. Split it."
            )
        self.raw_names, self._row_number = list_nonblank_cells(row.cells), row.number
        self._names = [str(cell).strip() or f"column {n}" for n, cell in enumerate(row.cells, 1)]
        self._repeated_names = {name for name, count in Counter(self._names).items() if count > 1}
        self._id_name = fields.find_field("id", self._names)
        self._text_names = {
            *fields.find_text_fields(self._names),
            fields.find_field("title", self._names),
        }
        try:
            fields.check_text_fields(self._names)
        except NoFieldError as error:
            raise NoHeaderError(str(error)) from None

    def build_record(self, row: Row) -> Mapping[str, Any] | InputError:
        if list_nonblank_cells(row.cells[len(self._names) :]):
            return InputError(
                f"The row has {len(row.cells)} cells and the header {len(self._names)}. "
                "Put quotes around a cell that holds the delimiter."
            )
        columns: dict[str, list[Any]] = {}
        for name, cell in zip(self._names, self._unmerge_cells(row), strict=False):
            columns.setdefault(name, []).extend([] if cell == "" else [cell])
        record: dict[str, Any] = {}
        for name, cells in columns.items():
            if name == self._id_name and len(set(cells)) > 1:
                return InputError(f'Two columns are named "{name}", and they differ. Rename one.')
            if name == self._id_name or name in self._text_names:
                record[name] = "\n\n".join(
                    dict.fromkeys(str(format_as_typed(cell)) for cell in cells)
                )
            elif cells:
                record[name] = cells if name in self._repeated_names else cells[0]
        return record

    def _unmerge_cells(self, row: Row) -> Cells:
        """Copy a merged cell's value to each cell that it covers, except to the id column."""
        cells = list(row.cells)
        for top, columns, value in row.merged:
            for column in columns[: max(0, len(cells) - columns.start)]:
                name = self._names[column]
                is_text_overflow = column != columns.start and name in self._text_names
                if top > self._row_number and name != self._id_name and not is_text_overflow:
                    cells[column] = value
        return cells
