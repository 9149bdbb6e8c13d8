"""Remove running headers, running footers and page numbers from PDF pages."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

from qdrant_lir.readers.prose.pdf_spans import Span, extract_letters

MARGIN = 0.15  # fraction of the page height
MIN_REPEATS = 3  # pages, or 2 in a document of two pages
FIELD_GAP = 6  # ems between the independent fields of a header
PREFIX_LENGTH = 12  # letters that a header must share with a heading; headers are truncated
_PAGE_WORD = r"\b(?:page|pg|p|seite|p[aá]gina|sida|side|strona|sayfa|стр|страница)\.? ?"
# "Page 2 of 3" can restart within a file, so it needs no constant offset from the page index.
_PAGE_FRACTION = re.compile(
    rf"{_PAGE_WORD}\d+ ?(?:/|[^\W\d]{{1,3}}) ?\d+"
    r"|(?<![\w/.])\d{1,4} ?(?:/|of) ?\d{1,3}(?![\w/])|^[ivxl]+$",
    re.IGNORECASE,
)
_NUMBER = re.compile(
    rf"({_PAGE_WORD}|第 ?|(?<![\w.,]))(\d{{1,4}})(?: ?[页頁])?(?!\w|[.,]\d)", re.IGNORECASE
)
_NUMBER_LABEL = re.compile(r"[^\W\d][.:]? ?#? ?$")
_SECTION_LABEL = re.compile(r"^\W*\w+ (?:\d+|[A-Z]|[IVX]+)\b")
_IDENTIFIER = re.compile(r"(?<!\d)(?!(?:19|20)\d\d\b)\d{4,}|(?:#|No\.?|:) ?\d{3}")


@dataclass
class _Field:
    """Adjacent spans in a margin row."""

    spans: list[Span]
    page_index: int
    y: int  # the baseline, quantized
    text: str = ""  # without the page number
    has_page_number: bool = False


def remove_margins(
    pages: Sequence[list[Span]], heights: Sequence[float], body_size: float
) -> list[list[Span]]:
    """Remove each margin row whose fields are all page numbers, repeats or copies of headings."""
    rows = [
        _split_fields(row, index)
        for index, (spans, height) in enumerate(zip(pages, heights, strict=True))
        for row in _iter_margin_rows(spans, height)
    ]
    fields, page_count = list(chain(*rows)), sum(map(bool, pages))
    min_repeats = max(2, min(MIN_REPEATS, page_count))
    _strip_page_numbers([f for f in fields if f.spans[0].size <= 1.1 * body_size], min_repeats)
    repeat_counts = Counter((field.y, field.text) for field in fields)
    copies = _find_heading_copies(fields, pages, body_size)
    running_rows = [
        row
        for row in rows
        if all(
            not f.text or id(f) in copies or repeat_counts[f.y, f.text] >= min_repeats for f in row
        )
    ]
    # A baseline that mostly has other text is the first or last line of the body.
    running_counts = Counter(row[0].y for row in running_rows)
    page_counts = Counter(y for spans in pages for y in set(map(_quantize_baseline, spans)))
    removed = [field for field in fields if not field.text]
    seen_texts = set[str]()
    for row in running_rows:
        if running_counts[row[0].y] < 0.4 * page_counts[row[0].y]:
            continue
        new_fields = [f for f in row if f.text not in seen_texts and id(f) not in copies]
        seen_texts.update(field.text for field in row)
        # Keep the first occurrence of a title, an identifier, or a header of few pages.
        is_unnumbered = not any(field.has_page_number for field in row)
        if not any(
            field.spans[0].size > 1.1 * body_size
            or _IDENTIFIER.search(field.text)
            or (is_unnumbered and repeat_counts[field.y, field.text] < 0.3 * page_count)
            for field in new_fields
        ):
            removed += row
    removed_ids = {id(span) for field in removed for span in field.spans}
    kept = [[span for span in spans if id(span) not in removed_ids] for spans in pages]
    return kept if any(kept) else list(pages)


def _iter_margin_rows(spans: Sequence[Span], height: float) -> Iterator[list[Span]]:
    """Yield up to two rows at the top and the bottom, if a gap separates them from the body."""
    rows = defaultdict[float, list[Span]](list)
    for span in spans:
        if span.size:
            rows[round(span.baseline)].append(span)
    for edge in (0, height):
        baselines = sorted(rows, reverse=bool(edge))
        for count, outer in enumerate(baselines[:2], 1):
            inner = baselines[count] if count < len(baselines) else outer + height
            gap = abs(inner - outer) / rows[outer][0].size  # ems
            is_table_row = gap < 3 and 1 < len(rows[outer]) == len(rows[inner])
            is_table_row = is_table_row and rows[inner][0].size < 1.1 * rows[outer][0].size
            if abs(outer - edge) > MARGIN * height or is_table_row:
                break
            if gap > 1.6:
                yield from (rows[baseline] for baseline in baselines[:count])
                break


def _quantize_baseline(span: Span) -> int:
    return round(span.baseline / 3)


def _split_fields(row: Sequence[Span], page_index: int) -> list[_Field]:
    fields: list[_Field] = []
    for span in sorted(row, key=lambda span: span.left):
        last = fields[-1].spans[-1] if fields else None
        is_continuation = last and (
            span.left - last.right <= FIELD_GAP * span.size
            or last.text.endswith(":")
            or not re.search(r"\w", span.text)
        )
        if not is_continuation:
            fields.append(_Field([], page_index, _quantize_baseline(span)))
        fields[-1].spans.append(span)
        fields[-1].text = f"{fields[-1].text} {span.text}".strip()
    return fields


def _strip_page_numbers(fields: Sequence[_Field], min_repeats: int) -> None:
    """Strip page labels, and numbers at a constant offset from the page index, from `fields`."""
    candidates = [(field, dict(_iter_page_numbers(field))) for field in fields]
    counts = Counter(key for _, numbers in candidates for key in numbers)
    for field, numbers in candidates:
        if match := next((m for key, m in numbers.items() if counts[key] >= min_repeats), None):
            text = field.text[: match.start()] + field.text[match.end() :]
            field.text, field.has_page_number = " ".join(re.findall(r"\w+", text)), True


def _iter_page_numbers(field: _Field) -> Iterator[tuple[tuple[int, int | None], re.Match[str]]]:
    if fraction := _PAGE_FRACTION.search(field.text):
        yield (field.y, None), fraction
    for number in _NUMBER.finditer(field.text):
        offset, prefix = int(number[2]) - field.page_index, field.text[: number.start()]
        # "Invoice 4471" and "Question 2" count up with the pages too.
        is_labelled = _NUMBER_LABEL.search(prefix[-5:]) and (
            len(prefix.split()) < 3 or not -30 < offset < 3
        )
        if number[1] or (offset < 1000 and not is_labelled):
            yield (field.y, offset), number


def _find_heading_copies(
    fields: Sequence[_Field], pages: Sequence[list[Span]], body_size: float
) -> set[int]:
    """Return the ids of the `fields` that repeat a more prominent heading of the document."""
    prominences = defaultdict[str, tuple[float, bool]](lambda: (0, False))  # by heading prefix
    for span in chain(*pages):
        if span.is_bold or span.size > 1.08 * body_size:
            key = _make_heading_key(span.text)
            for prefix in (key[:length] for length in range(3, len(key) + 1)):
                prominences[prefix] = max(prominences[prefix], (span.size, span.is_bold))
    copies = [
        field
        for field in fields
        if (first := field.spans[0]).size <= 1.1 * body_size
        and prominences[_make_heading_key(field.text)] > (first.size, first.is_bold)
    ]
    page_counts = Counter(y for y, _ in {(field.y, field.page_index) for field in copies})
    return {id(field) for field in copies if page_counts[field.y] >= MIN_REPEATS}


def _make_heading_key(text: str) -> str:
    """Return the first letters of `text`, after a label such as "Chapter 4"."""
    return (extract_letters(_SECTION_LABEL.sub("", text)) or extract_letters(text))[:PREFIX_LENGTH]
