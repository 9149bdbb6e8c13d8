"""Find the Markdown blocks that a passage boundary must respect: fenced code and pipe tables."""

import re
from bisect import bisect_right

from qdrant_lir.chunking.splitter import Span

MAX_HEADER_LENGTH = 2_000  # characters of a table header that each passage of the table repeats

_LINE_START = r"(?<![^\n\f])"
_ROW = r"[^\n\f|]*+\|[^\n\f]*+"
_HEADER = rf"{_ROW}\n(?={_ROW})[ \t|:]*+-[ \t\r|:-]*+\n"  # column names, and the delimiter row
_FENCE = r"[ \t]*+(?P<fence>`{3,}+(?![^\n`]*+`)|~{3,}+)(?s:.*?)(?:\n[ \t]*+(?P=fence)|\Z)"
_TABLE = re.compile(rf"{_LINE_START}({_HEADER})(?:{_ROW}\n?)++")
_ATOMIC_BLOCK = re.compile(rf"{_LINE_START}(?:{_FENCE}|{_HEADER}{_ROW}|\|[^\n\f]*+)")


def find_atomic_blocks(text: str, span: Span) -> list[Span]:
    """Return the code blocks and table rows in `span`. A header counts as part of the first row."""
    return [block.span() for block in _ATOMIC_BLOCK.finditer(text, *span)]


class TableHeaders:
    def __init__(self, text: str) -> None:
        tables = _TABLE.finditer(text) if "|" in text else ()
        self._tables = [table for table in tables if re.search(r"\w", table[1])]

    def find_headers(self, span: Span) -> list[str]:
        """Return the headers of the tables whose body rows overlap `span`."""
        first = bisect_right(self._tables, span[0], key=lambda table: table.end())
        last = bisect_right(self._tables, span[1] - 1, key=lambda table: table.end(1))
        headers = (
            table.string[table.start() : min(table.end(1), table.start() + MAX_HEADER_LENGTH)]
            for table in self._tables[first:last]
        )
        return [header.rstrip() + "\n" for header in headers]
