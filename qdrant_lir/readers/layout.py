"""Read what calamine does not report: merged cells, zero-padding, and the size in memory.

Calamine loads a sheet as a dense matrix, so the size must be checked first.
"""

import io
import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import IO
from xml.etree.ElementTree import Element, iterparse
from zipfile import ZipFile, is_zipfile

from qdrant_lir import limits
from qdrant_lir.errors import InputError

_ADDRESS = re.compile(r"\$?([A-Z]+)\$?(\d+)", re.IGNORECASE)
_FORMAT_TOKEN = re.compile(r'"([^"]*)"|\\(.)|\[[^\]]*\]|([-/ ()])|(.)')


@dataclass
class Layout:
    """One sheet. Rows and columns count from 0."""

    name: str = ""
    merged: dict[int, list[tuple[int, range]]] = field(default_factory=dict)  # top: bottom, columns
    padded: dict[int, dict[int, str]] = field(default_factory=dict)  # row, column: padding
    row_count: int = 0
    column_count: int = 0
    value_count: int = 0
    character_count: int = 0

    def add_value(self, row: int, column: int, character_count: int, copies: int = 1) -> None:
        """Count a value, or the last of `copies` values that the file stores once."""
        self.row_count = max(self.row_count, row + 1)
        self.column_count = max(self.column_count, column + 1)
        self.value_count += 1
        self.character_count += character_count * copies

    def add_merged_range(self, top: int, left: int, bottom: int, right: int) -> None:
        self.merged.setdefault(top, []).append((bottom, range(left, right + 1)))


def read_layouts(stream: IO[bytes]) -> dict[str, Layout]:
    """Return each sheet's layout by name. The format is detected from the content."""
    if is_zipfile(stream):
        with ZipFile(stream) as package:
            read = _read_ods if "content.xml" in package.namelist() else _read_xlsx
            sheets = list(read(package))
    else:
        stream.seek(0)
        sheets = list(_read_xls(stream.read()))
    _check_size(sheets)
    return {sheet.name: sheet for sheet in sheets}


def _check_size(sheets: list[Layout]) -> None:
    value_count = sum(sheet.value_count for sheet in sheets)
    if sum(sheet.character_count for sheet in sheets) > limits.WHOLE_FILE:
        raise InputError(
            f"Its cells are past the limit of {limits.WHOLE_FILE:,} characters in a workbook. "
            "Split it, or save it as CSV."
        )
    cell_count = sum(sheet.row_count * sheet.column_count for sheet in sheets)
    if cell_count > limits.EMPTY_CELLS + 20 * value_count:
        sheet = max(sheets, key=lambda sheet: sheet.row_count * sheet.column_count)
        raise InputError(
            f'Sheet "{sheet.name}" has {sheet.value_count:,} values, yet reaches row '
            f"{sheet.row_count} and column {_format_column(sheet.column_count)}, past the limit "
            f"of {limits.EMPTY_CELLS:,} empty cells. Delete the stray cells there."
        )


@lru_cache(maxsize=256)
def _parse_padding(number_format: str) -> str | None:
    """Return a zero-padding format, such as "A-"000, with a NUL for each digit, or None."""
    displayed = ""
    for quoted, escaped, mark, other in _FORMAT_TOKEN.findall(number_format.partition(";")[0]):
        if other not in ("", "0"):
            return None
        displayed += "\0" if other else quoted + escaped + mark
    return displayed if displayed.count("\0") > 1 else None


def _read_xlsx(package: ZipFile) -> Iterator[Layout]:
    (book,) = (
        path for kind, path in _read_relationships(package, "").values() if kind == "officeDocument"
    )
    relationships = _read_relationships(package, book)
    parts = dict(relationships.values())
    lengths = [
        _measure_text(text) for text in _iter_elements(package, parts.get("sharedStrings"), "si")
    ]
    formats, paddings = {}, {}
    for element in _iter_elements(package, parts.get("styles"), "numFmts", "cellXfs"):
        for number, style in enumerate(element):
            if _strip_namespace(style.tag) == "numFmt":
                formats[style.get("numFmtId")] = style.get("formatCode", "")
            elif padding := _parse_padding(formats.get(style.get("numFmtId"), "")):
                paddings[str(number)] = padding
    for sheet in map(_get_attributes, _iter_elements(package, book, "sheet")):
        layout, row = Layout(sheet["name"]), -1
        _, part = relationships.get(sheet["id"], ("", ""))
        for element in _iter_elements(package, part, "row", "mergeCell"):
            if area := element.get("ref"):
                corners = area.split(":")
                layout.add_merged_range(*_parse_address(corners[0]), *_parse_address(corners[-1]))
                continue
            row, column = int(element.get("r", row + 2)) - 1, -1
            for cell in element:
                row, column = _parse_address(at) if (at := cell.get("r")) else (row, column + 1)
                if len(cell):
                    index = cell.get("t") == "s" and cell.findtext("{*}v")
                    length = lengths[int(index)] if index else _measure_text(cell)
                    layout.add_value(row, column, length)
                    if padding := paddings.get(cell.get("s", "0")):
                        layout.padded.setdefault(row, {})[column] = padding
        yield layout


def _read_relationships(package: ZipFile, part: str) -> dict[str, tuple[str, str]]:
    """Return the type and path of each part that `part` refers to, by relationship id."""
    directory, name = posixpath.split(part)
    path = posixpath.join(directory, "_rels", f"{name}.rels")
    return {
        link["Id"]: (
            posixpath.basename(link["Type"]),
            posixpath.normpath(posixpath.join(directory, link["Target"])).lstrip("/"),
        )
        for link in map(_get_attributes, _iter_elements(package, path, "Relationship"))
    }


def _read_ods(package: ZipFile) -> Iterator[Layout]:
    layout, row = Layout(), 0
    for element in _iter_elements(package, "content.xml", "table-row", "table"):
        attributes = _get_attributes(element)
        if _strip_namespace(element.tag) == "table":
            layout.name = attributes.get("name", "")
            yield layout
            layout, row = Layout(), 0
            continue
        height, column = int(attributes.get("number-rows-repeated", 1)), 0
        padded: dict[int, str] = {}
        for cell in element:
            attributes = _get_attributes(cell)
            width = int(attributes.get("number-columns-repeated", 1))
            if "value-type" in attributes:
                layout.add_value(
                    row + height - 1, column + width - 1, _measure_text(cell), height * width
                )
                row_span, column_span = (
                    int(attributes.get(f"number-{n}-spanned", 1)) for n in ("rows", "columns")
                )
                if row_span * column_span > 1:
                    layout.add_merged_range(
                        row, column, row + row_span - 1, column + column_span - 1
                    )
                # A cell also stores the text that it shows.
                if re.fullmatch(r"0\d[\d-]*", displayed := "".join(cell.itertext()).strip()):
                    _check_size([layout])
                    padding = re.sub(r"\d", "\0", displayed)
                    padded |= dict.fromkeys(range(column, column + width), padding)
            column += width
        if padded:
            layout.padded |= dict.fromkeys(range(row, row + height), padded)
        row += height


def _read_xls(content: bytes) -> Iterator[Layout]:
    import xlrd

    book = xlrd.open_workbook(
        file_contents=content,
        logfile=io.StringIO(),
        formatting_info=True,
        on_demand=True,
        ragged_rows=True,
        ignore_workbook_corruption=True,
    )
    formats = {key: format.format_str or "" for key, format in book.format_map.items()}
    paddings = [_parse_padding(formats.get(style.format_key, "")) for style in book.xf_list]
    for name in book.sheet_names():
        sheet, layout = book.sheet_by_name(name), Layout(name)
        for top, row_end, left, column_end in sheet.merged_cells:
            layout.add_merged_range(top, left, row_end - 1, column_end - 1)
        for row in range(sheet.nrows):
            for column, value in enumerate(sheet.row_values(row)):
                if value != "":
                    layout.add_value(row, column, len(str(value)))
                    if padding := paddings[sheet.cell_xf_index(row, column)]:
                        layout.padded.setdefault(row, {})[column] = padding
        book.unload_sheet(name)
        yield layout


def _iter_elements(package: ZipFile, part: str | None, *names: str) -> Iterator[Element]:
    """Stream the elements called `names` from `part`, if it exists, clearing each after use."""
    paths = {path.lower().replace("\\", "/"): path for path in package.namelist()}
    if path := paths.get((part or "").lower()):
        with package.open(path) as xml:
            for _, element in iterparse(xml):
                if _strip_namespace(element.tag) in names:
                    yield element
                    element.clear()


def _strip_namespace(name: str) -> str:
    """Remove the XML namespace from `name`, because it differs between format versions."""
    return name.rpartition("}")[2]


def _get_attributes(element: Element) -> dict[str, str]:
    return {_strip_namespace(name): value for name, value in element.items()}


def _measure_text(element: Element) -> int:
    return sum(map(len, element.itertext()))


def _parse_address(address: str) -> tuple[int, int]:
    if not (found := _ADDRESS.fullmatch(address)):
        raise ValueError(f"{address[:20]} is not the address of a cell")
    column = 0
    for letter in found[1].upper():
        column = column * 26 + ord(letter) - ord("A") + 1
    return int(found[2]) - 1, column - 1


def _format_column(column: int) -> str:
    """Return the letters of `column`, where 1 is A."""
    before, last = divmod(column - 1, 26)
    return (_format_column(before) if before else "") + chr(ord("A") + last)
