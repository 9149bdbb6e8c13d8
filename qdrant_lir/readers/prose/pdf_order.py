"""Join the spans of a PDF page into lines, in reading order.

Content stream order is usually reading order, so it is kept except in two cases: text columns
that are drawn row by row, and tables or forms that are drawn column by column.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from statistics import median

from qdrant_lir.readers.prose.pdf_spans import LINE_END_HYPHEN, SPAN_GAP, Span

MAX_CELL_WIDTH = 14  # ems; a wider column is running text
MAX_COLUMNS = 8
LIST_MARKER = r"[•◦▪‣●*\u2013\uf0b7-]|\(?(\d{1,2}|[a-z])[.)]"

type Row = list[Span]


def order_lines(spans: Sequence[Span], form_values: Sequence[Span]) -> list[Span]:
    """Return the lines. Each of `form_values` follows the nearest line at or above it."""
    rows: list[Row] = []
    for span in _split_columns(spans, MAX_COLUMNS):
        if (
            rows
            and _share_baseline(last := rows[-1][-1], span)
            and span.left > last.left
            and not _is_hyphenated(rows[-1])
        ):
            rows[-1].append(span)
        else:
            rows.append([span])
    lines = [_join_row(row) for row in _merge_table_columns(rows)]
    values_by_index = defaultdict(list)
    for value in form_values:
        above = [n for n, line in enumerate(lines, 1) if line.baseline >= value.baseline - 2]
        values_by_index[min(above, key=lambda n: (lines[n - 1].baseline, -n), default=0)].append(
            value
        )
    return values_by_index[0] + [
        s for n, line in enumerate(lines, 1) for s in (line, *values_by_index[n])
    ]


def measure_width(spans: Sequence[Span]) -> float:
    """Return the median width of `spans` in ems."""
    return median((span.right - span.left) / (span.size or 1) for span in spans)


def _split_columns(spans: Sequence[Span], max_columns: int) -> Iterator[Span]:
    """Where `spans` alternate across a gutter between two text columns, yield the left first."""
    start = 0
    while start < len(spans):
        left, right = _partition_at_gutter(spans, start)
        run = spans[start : start + max(len(left) + len(right), 1)]
        start += len(run)
        if max_columns > 1 and _is_text_column(left) and _is_text_column(right):
            for span in (*left, *_split_columns(right, max_columns - 1)):
                yield replace(span, text=re.sub(r"(?<=\w)-$", LINE_END_HYPHEN, span.text))
        else:
            yield from run


def _partition_at_gutter(spans: Sequence[Span], start: int) -> tuple[Row, Row]:
    """Follow the gap after `spans[start]` down the page, and return the spans on each side."""
    first, second = spans[start], spans[min(start + 1, len(spans) - 1)]
    low, high, em = first.right, second.left, first.size
    left: Row = []
    right: Row = []
    if em and abs(first.baseline - second.baseline) < 1.5 * em:
        for index in range(start, len(spans)):
            span = spans[index]
            is_left = span.left < low
            low, high = (max(low, span.right), high) if is_left else (low, min(high, span.left))
            if (
                high - low < SPAN_GAP * em
                or abs(span.baseline - spans[max(index - 1, start)].baseline) > 4 * em
            ):
                break
            (left if is_left else right).append(span)
    return left, right


def _is_text_column(spans: Sequence[Span]) -> bool:
    """Return whether `spans` are full lines of sentences that continue on the next line."""
    if len(spans) < 3 or all(span.is_monospace for span in spans):
        return False
    is_full = measure_width(spans) >= max(9, 0.7 * max(measure_width([span]) for span in spans))
    return is_full and _is_wrapped(spans)


def _is_wrapped(spans: Sequence[Span]) -> bool:
    continued_count = sum(
        (
            above.text.count(" ") >= 2
            or above.text.endswith(LINE_END_HYPHEN)
            or not above.text.isascii()
        )
        and above.right - above.left > 6 * above.size
        and below.text[0].isalpha()
        and not below.text[0].isupper()
        for above, below in pairwise(spans)
    )
    return continued_count > 0.35 * (len(spans) - 1)


def _merge_table_columns(rows: Sequence[Row]) -> list[Row]:
    """Append each column of short values to the earlier rows that share its baselines."""
    columns: list[list[Row]] = []  # runs of rows that go down the page
    for row in rows:
        if not columns or row[0].baseline >= columns[-1][-1][0].baseline:
            columns.append([])
        columns[-1].append(row)
    merged: list[Row] = []
    rows_by_baseline: dict[int, Row] = {}
    # The two halves of a hyphenated word must stay adjacent.
    fixed_ids = {id(row) for pair in pairwise(rows) if _is_hyphenated(pair[0]) for row in pair}
    for column in columns:
        matches = [
            (row, None if id(row) in fixed_ids else _find_adjacent_row(row, rows_by_baseline))
            for row in column
        ]
        pairs = [(row, match) for row, match in matches if match]
        is_table = bool(pairs) and _is_table(pairs, column)
        for row, match in matches:
            if is_table and match:
                match += row
                match.sort(key=lambda span: span.left)
            else:
                merged.append(row)
                if id(row) not in fixed_ids:
                    rows_by_baseline[round(row[0].baseline)] = row
    return merged


def _is_hyphenated(row: Row) -> bool:
    return row[-1].text.endswith(LINE_END_HYPHEN)


def _find_adjacent_row(row: Row, rows_by_baseline: dict[int, Row]) -> Row | None:
    for offset in (0, 1, -1, 2, -2, 3, -3):
        other = rows_by_baseline.get(round(row[0].baseline) + offset)
        if (
            other
            and 0.7 * other[0].size < row[0].size < 1.4 * other[0].size
            and _share_baseline(row[0], other[0])
            and all(a.right <= b.left + 1 or b.right <= a.left + 1 for a in row for b in other)
        ):
            return other
    return None


def _is_table(pairs: Sequence[tuple[Row, Row]], column: Sequence[Row]) -> bool:
    """Return whether the matched `pairs` of rows are table rows and not independent columns."""
    values, labels = [row[0] for row, _ in pairs], [match[-1] for _, match in pairs]
    if sum(label.text.endswith(":") for label in labels) > 0.6 * len(labels):
        return measure_width(labels) < MAX_CELL_WIDTH and not all(
            v.text.endswith(":") for v in values
        )
    row_count = sum(values[-1].baseline <= row[0].baseline <= values[0].baseline for row in column)
    return (
        len(pairs) >= max(3, 0.75 * row_count)
        and min(measure_width(values), measure_width(labels)) < MAX_CELL_WIDTH
        and not (_is_wrapped(values) or _is_wrapped(labels))
        and not any(
            re.match(rf"({LIST_MARKER})( |$)", value.text) and value.text != "-" for value in values
        )
    )


def _share_baseline(first: Span, second: Span) -> bool:
    return abs(first.baseline - second.baseline) < 0.5 * max(first.size, second.size) and bool(
        first.size and second.size
    )


def _join_row(row: Row) -> Span:
    cells = row[:1]
    for span in row[1:]:
        if span.left - cells[-1].right < SPAN_GAP * span.size:
            cells[-1] = _join_spans([cells[-1], span])
        else:
            cells.append(span)
    return replace(_join_spans(cells), cells=cells)


def _join_spans(spans: Sequence[Span]) -> Span:
    return replace(
        max(spans, key=lambda span: len(span.text)),
        text=" ".join(span.text for span in spans),
        left=spans[0].left,
        right=spans[-1].right,
        is_bold=spans[0].is_bold and spans[-1].is_bold,
    )
