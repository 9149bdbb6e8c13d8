"""PDF files: paragraphs, headings and tables from the positioned text of each page."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from itertools import chain
from typing import Any

import pypdfium2

from qdrant_lir.errors import InputError
from qdrant_lir.extras import format_install_command, has_extra
from qdrant_lir.readers.prose import ocr
from qdrant_lir.readers.prose.content import Content, format_ranges
from qdrant_lir.readers.prose.pdf_forms import iter_form_values
from qdrant_lir.readers.prose.pdf_layout import build_content
from qdrant_lir.readers.prose.pdf_margins import remove_margins
from qdrant_lir.readers.prose.pdf_order import order_lines
from qdrant_lir.readers.prose.pdf_spans import PageText, Span, extract_letters
from qdrant_lir.readers.prose.properties import PASSWORD_MESSAGE, clean_title, make_metadata
from qdrant_lir.readers.prose.worker import extend_timeout
from qdrant_lir.readers.source import Source

NO_TEXT_WITHOUT_OCR = f"no text (a scan needs OCR: {format_install_command('ocr')})"
NO_TEXT_WITH_OCR = "no text, even with OCR"
_DATE = re.compile(r"(?:D:)?(\d{4})(\d\d)(\d\d)(?:(\d{4}(?:\d\d)?)(Z|[+-]\d\d'?(?:\d\d)?)?)?")


def read_content(source: Source, format: str) -> Content:
    with _open_document(source.stream.read()) as document:
        document.init_forms()
        pages, form_values, heights = [], [], []
        for page in document:
            with closing(page):
                extend_timeout(1)
                pages.append([span for span in PageText(page).iter_spans() if span.text.strip()])
                form_values.append(list(iter_form_values(page)))
                heights.append(page.get_height())
        body_size = _find_body_size(pages)
        bodies = remove_margins(pages, heights, body_size)
        # A scan can have a stamped header or page number as its only text.
        scanned = [
            index
            for index, body in enumerate(bodies)
            if not body
            and (_has_image(document, index) or not (pages[index] or form_values[index]))
        ]
        if scanned and has_extra("ocr"):
            for index in scanned:
                with closing(document[index]) as page:
                    bodies[index] = ocr.recognize_page(page) if any(page.get_objects()) else []
            body_size = body_size or _find_body_size(bodies)
            for span in chain(*(bodies[index] for index in scanned)):
                span.size = body_size  # Sizes from OCR are too imprecise to identify headings.
        lines = list(map(order_lines, bodies, form_values, strict=True))
        _mark_bookmarks(document, lines)
        properties = document.get_metadata_dict()
    content = build_content(lines, body_size)
    empty_pages = [index + 1 for index in scanned if not bodies[index]]
    reason = NO_TEXT_WITH_OCR if has_extra("ocr") else NO_TEXT_WITHOUT_OCR
    return replace(
        content,
        title=clean_title(properties["Title"]) or content.title,
        metadata=make_metadata(properties["Author"], _convert_date(properties["CreationDate"])),
        skipped={format_ranges("page", empty_pages): reason} if empty_pages else {},
    )


def _open_document(data: bytes) -> Any:
    try:
        return pypdfium2.PdfDocument(data)
    except pypdfium2.PdfiumError as error:
        if error.err_code in (pypdfium2.raw.FPDF_ERR_PASSWORD, pypdfium2.raw.FPDF_ERR_SECURITY):
            raise InputError(PASSWORD_MESSAGE) from None
        raise


def _find_body_size(pages: Sequence[list[Span]]) -> float:
    character_counts: Counter[float] = Counter()
    for span in chain(*pages):
        character_counts[span.size] += len(span.text) * bool(span.size)
    return max(character_counts, key=character_counts.__getitem__, default=0)


def _has_image(document: Any, page_index: int) -> bool:
    with closing(document[page_index]) as page:
        return any(page.get_objects([pypdfium2.raw.FPDF_PAGEOBJ_IMAGE]))


def _mark_bookmarks(document: Any, pages: Sequence[list[Span]]) -> None:
    """Set `bookmark_depth` on the most prominent line that matches each bookmark's title."""
    for bookmark in document.get_toc():
        target, key = bookmark.get_dest(), extract_letters(bookmark.get_title())
        index = target.get_index() if target else None
        if index is None or not 0 <= index < len(pages) or not key:
            continue
        lines = (line for line in pages[index] if not line.bookmark_depth)
        if matches := [
            line for line in lines if extract_letters(line.text) in (key, f"chapter{key}")
        ]:
            max(matches, key=lambda line: (line.size, line.is_bold)).bookmark_depth = (
                bookmark.level + 1
            )


def _convert_date(date: str) -> str:
    """Convert a PDF date, such as D:20240115103000+01'00', to ISO 8601."""
    if not (match := _DATE.match(date)):
        return date
    year, month, day, time, zone = match.groups("")
    return f"{year}-{month}-{day}" + f"T{time}{zone.replace("'", '')}" * bool(time)
