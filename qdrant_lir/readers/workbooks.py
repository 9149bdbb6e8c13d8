"""Read Excel and OpenDocument workbooks. Each sheet is one table."""

from collections.abc import Iterable, Iterator
from typing import Any

from qdrant_lir.errors import InputError
from qdrant_lir.readers.fields import TextlessSheetRow
from qdrant_lir.readers.header import Cells
from qdrant_lir.readers.layout import Layout, read_layouts
from qdrant_lir.readers.rows import MergedCell, Row, read_table
from qdrant_lir.readers.source import Records, Source


def read_workbook(source: Source) -> Records:
    from python_calamine import CalamineWorkbook

    by_name = read_layouts(source.stream)
    source.stream.seek(0)
    book = CalamineWorkbook.from_filelike(source.stream)
    for name in book.sheet_names:
        sheet = book.get_sheet_by_name(name, load_merged_cells=False)
        # Calamine gives the empty rows above the first value, but not the columns to its left.
        left_padding = [""] * (sheet.start or (0, 0))[1]
        rows = _read_rows(
            (left_padding + cells for cells in sheet.iter_rows()), by_name.get(name, Layout())
        )
        try:
            yield from read_table(rows, source.fields, f'sheet "{name}" row', TextlessSheetRow)
        except InputError as error:
            yield f'sheet "{name}"', error


def _read_rows(sheet: Iterable[Cells], layout: Layout) -> Iterator[Row]:
    active_merges: list[tuple[int, MergedCell]] = []  # each with its last row
    for row, values in enumerate(sheet):
        if values.count("") == len(values):
            yield Row(row + 1, ())
            continue
        padded = layout.padded.get(row, {})
        cells = [_format_cell(cell, padded.get(n)) for n, cell in enumerate(values)]
        active_merges = [(bottom, merged) for bottom, merged in active_merges if bottom >= row] + [
            (bottom, MergedCell(row + 1, columns, cells[columns.start]))
            for bottom, columns in layout.merged.get(row, ())
            if columns.start < len(cells)
        ]
        yield Row(row + 1, cells, merged=[merged for _, merged in active_merges])


def _format_cell(cell: Any, padding: str | None) -> Any:
    """Return an integer as the sheet displays it: 7 for 7.0, and "007" under the format 000."""
    if type(cell) not in (int, float) or cell % 1:
        return cell
    if not padding or cell < 0:
        return int(cell)
    first, *others = padding.split("\0")
    digits = str(int(cell)).zfill(len(others))
    extra_digits = len(digits) - len(others)
    return (
        first
        + digits[:extra_digits]
        + "".join(map(str.__add__, digits[extra_digits:], others, strict=True))
    )
