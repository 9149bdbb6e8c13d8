"""Positioned text from a PDF page, in content stream order.

Coordinates are points from the bottom left corner of the page, rotated so that text is upright.
"""

import ctypes
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import median_low
from typing import Any

import numpy as np
import pypdfium2.raw as pdfium

LINE_END_HYPHEN = "\ufffe"  # PDFium's code for it; no line break follows
SPAN_GAP = 0.9  # ems between words that start a new span
WORD_GAP = 0.1  # ems between characters, above the letter spacing, that separate words
_LINE = re.compile(rf"(?=\S)[^\r\n{LINE_END_HYPHEN}]*\S")
_WORD = re.compile(r"\S{2,}")
_BOLD = re.compile(rb"bold|black|heavy|demi|cmbx|-medi", re.IGNORECASE)
_MONOSPACE = re.compile(rb"mono|courier|consol|cmtt|sftt", re.IGNORECASE)
_COMBINING_ACCENTS = dict(
    zip(
        "`´ˆ^˜~¯˘˙¨˚˝ˇ¸˛",  # noqa: RUF001
        "\u0300\u0301\u0302\u0302\u0303\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327\u0328",
        strict=True,
    )
)
_ACCENT = re.compile(f"[{''.join(_COMBINING_ACCENTS)}]")
_ARABIC_WORD = re.compile("[\u0620-\u064a]{2,}")
_LOGICAL_LIGATURE = re.compile("\u0644[\u0622\u0623\u0625\u0627]|\u0627\u0644\u0644\u0647")
_EXPONENT_BASE = re.compile(r"\d(?=[-\u2212\u2013+]?\d)")
_UNSPACED_SCRIPT = re.compile("[\u0590-\u109f\u1780-\u17ff\u2e80-\ufffd]")
# The same function with plain addresses as arguments, which is much faster to call.
_get_character_box = ctypes.cast(
    pdfium.FPDFText_GetLooseCharBox,
    ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_int, ctypes.c_void_p),
)


@dataclass(slots=True)
class Span:
    """Text on one baseline with no wide gap, or a line that is joined from such `cells`."""

    text: str
    left: float
    right: float
    baseline: float
    size: float = 0  # 0 for text outside the flow: form values and rotated stamps
    is_bold: bool = False
    is_monospace: bool = False
    cells: Sequence[Span] = ()
    bookmark_depth: int = 0  # from 1, if a bookmark points to it


def extract_letters(text: str) -> str:
    """Return the key that a heading shares with its bookmark and its table of contents entry."""
    return re.sub(r"[\W\d_]+", "", text).casefold()


def _load_upright_text(page: Any) -> Any:
    """Rotate `page` so that most of its text runs from left to right. Return its text page."""
    text_page = page.get_textpage()
    count = text_page.count_chars()
    rotations = Counter(
        round(_get_angle(text_page.raw, index) / 90) % 4 * 90
        for index in range(0, count, count // 30 + 1)
        if not pdfium.FPDFText_IsGenerated(text_page.raw, index)
    )
    if not rotations or (rotation := rotations.most_common(1)[0][0]) == page.get_rotation():
        return text_page
    page.set_rotation(rotation)
    return page.get_textpage()


def _read_characters(text_page: Any) -> str:
    """Return one character for each of PDFium's character indices."""
    text: str = text_page.get_text_range(errors="replace")
    if len(text) == (count := text_page.count_chars()):
        return text
    # The fast call omits control characters, and Python joins surrogate pairs.
    codes = (pdfium.FPDFText_GetUnicode(text_page.raw, index) for index in range(count))
    text = "".join(chr(code) if 2 <= code < 0x110000 else " " for code in codes)
    return text.replace("\2", LINE_END_HYPHEN)


def _read_boxes(text_page: Any) -> Any:
    """Return the left, bottom, right and top of each character: (4, characters)."""
    boxes = np.zeros((text_page.count_chars(), 4), np.float32)  # FS_RECTF: left, top, right, bottom
    handle, address = ctypes.addressof(text_page.raw.contents), boxes.ctypes.data
    for index in range(len(boxes)):
        _get_character_box(handle, index, address + 16 * index)
    return np.nan_to_num(boxes.T[[0, 3, 2, 1]])


def transform_box(page: Any, left: Any, bottom: Any, right: Any, top: Any) -> tuple[Any, ...]:
    """Map a box, or arrays of boxes, from PDF user space to the rotated page."""
    x0, y0, x1, y1 = page.get_bbox()
    return {
        0: (left - x0, bottom - y0, right - x0, top - y0),
        90: (bottom - y0, x1 - right, top - y0, x1 - left),
        180: (x1 - right, y1 - top, x1 - left, y1 - bottom),
        270: (y1 - top, left - x0, y1 - bottom, right - x0),
    }[page.get_rotation()]


class PageText:
    """The characters of a page and their boxes."""

    def __init__(self, page: Any) -> None:
        self._text_page = _load_upright_text(page)
        self._rotation, self._origin = page.get_rotation(), transform_box(page, 0, 0, 0, 0)[1]
        self._text = _read_characters(self._text_page)
        self._characters = list(self._text)  # Repairs edit this list, and keep its indices.
        boxes = np.array(transform_box(page, *_read_boxes(self._text_page)))
        self._lefts, self._bottoms, self._rights, self._tops = boxes.tolist()
        # For each visible character: the previous one, and the distances from it.
        is_visible = ~np.strings.isspace(np.array(self._characters, "U1"))
        visible = np.flatnonzero(is_visible)
        self._previous = np.arange(len(self._text))
        self._previous[visible[1:]] = visible[:-1]
        self._gaps = (boxes[0] - boxes[2, self._previous]) * is_visible
        self._drops = (boxes[1, self._previous] - 0.75 * boxes[3] - 0.25 * boxes[1]) * is_visible
        self._letter_gaps = self._gaps * np.roll(is_visible, 1)

    def iter_spans(self) -> Iterator[Span]:
        self._combine_accents()
        self._reorder_ligatures()
        for line in _LINE.finditer(self._text):
            start, end = line.span()
            angle = _get_angle(self._text_page.raw, start) - self._rotation
            if math.cos(math.radians(angle)) < 0.98:
                left, right = self._lefts[start], self._rights[start]
                yield Span(self._get_text(start, end), left, right, self._bottoms[start])
                continue
            em = max(self._get_font(start)[1], 0.7 * (self._tops[start] - self._bottoms[start]))
            if (self._letter_gaps[start + 1 : end] > WORD_GAP * em).any():
                self._insert_spaces(start, end, em)
            self._mark_exponents(start, end, em)
            # PDFium can also omit the line break between short table cells.
            is_break = (self._gaps[start + 1 : end] > SPAN_GAP * em) | (
                self._drops[start + 1 : end] > 0
            )
            for index in (np.flatnonzero(is_break) + start + 1).tolist():
                previous = int(self._previous[index])
                pair = self._text[previous : index + 1]
                if len(pair) > 2 or not (_UNSPACED_SCRIPT.match(pair[1]) or _ACCENT.search(pair)):
                    yield self._make_span(start, previous + 1)
                    start = index
            yield self._make_span(start, end)

    def _insert_spaces(self, start: int, end: int, em: float) -> None:
        """Insert the spaces that are drawn as character spacing."""
        for word in _WORD.finditer(self._text, start, end):
            if _UNSPACED_SCRIPT.search(word[0]) or _ACCENT.search(word[0]):
                continue
            gaps = self._gaps[word.start() + 1 : word.end()].tolist()
            threshold = WORD_GAP * em + max(median_low(gaps), 0)
            for index, gap in enumerate(gaps, word.start() + 1):
                if gap > threshold and self._text[index] not in ".,;:)]":
                    self._characters[index - 1] += " "

    def _mark_exponents(self, start: int, end: int, em: float) -> None:
        for base in _EXPONENT_BASE.finditer(self._text, start, end):
            if self._bottoms[base.end()] - self._bottoms[base.start()] > 0.25 * em:
                self._characters[base.start()] += "^"

    def _combine_accents(self) -> None:
        """Combine each spacing accent with the letter that it overlaps, as TeX draws them."""
        for accent in _ACCENT.finditer(self._text):
            index = accent.start()
            center = (self._lefts[index] + self._rights[index]) / 2
            for base in (index + 1, index - 1, index + 2, index - 2):
                letter = self._text[base : base + 1]
                is_near = (
                    letter.isalpha()
                    and abs(self._bottoms[base] - self._bottoms[index])
                    < (self._tops[base] - self._bottoms[base]) / 2
                )
                if (
                    is_near
                    and self._lefts[base] < center < self._rights[base]
                    and not _ACCENT.match(letter)
                ):
                    combined = (
                        self._characters[base].replace("\u0131", "i")
                        + _COMBINING_ACCENTS[accent[0]]
                    )
                    self._characters[base] = unicodedata.normalize("NFC", combined)
                    self._characters[index] = ""
                    break

    def _reorder_ligatures(self) -> None:
        """Undo PDFium's reversal of the letters of an Arabic ligature, which share one box."""
        for word in _ARABIC_WORD.finditer(self._text):
            start = word.start()
            for end in range(start + 1, word.end() + 1):
                if end == word.end() or self._lefts[end] != self._lefts[start]:
                    if not _LOGICAL_LIGATURE.fullmatch(self._text, start, end):
                        self._characters[start:end] = self._characters[start:end][::-1]
                    start = end

    def _make_span(self, start: int, end: int) -> Span:
        fonts = self._get_font(start), self._get_font(end - 1)
        return Span(
            self._get_text(start, end),
            min(self._lefts[start], self._lefts[end - 1]),
            max(self._rights[start], self._rights[end - 1]),
            self._get_baseline(start if fonts[0][1] >= fonts[1][1] else end - 1),
            min(size for _, size in fonts),
            all(_BOLD.search(name) for name, _ in fonts),
            all(_MONOSPACE.search(name) for name, _ in fonts),
        )

    def _get_text(self, start: int, end: int) -> str:
        """Join the characters. PDFium gives those above U+FFFF as surrogate pairs."""
        text = "".join(self._characters[start:end]).strip()
        return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")

    def _get_font(self, index: int) -> tuple[bytes, float]:
        """Return the font name and the size in points of the character at `index`."""
        handle, matrix, name = (
            self._text_page.raw,
            pdfium.FS_MATRIX(),
            ctypes.create_string_buffer(128),
        )
        pdfium.FPDFText_GetMatrix(handle, index, matrix)
        pdfium.FPDFText_GetFontInfo(handle, index, name, len(name), None)
        size = pdfium.FPDFText_GetFontSize(handle, index) * math.hypot(matrix.c, matrix.d)
        return name.value, round(abs(size), 1)

    def _get_baseline(self, index: int) -> float:
        x, y = ctypes.c_double(), ctypes.c_double()
        pdfium.FPDFText_GetCharOrigin(self._text_page.raw, index, x, y)
        return float(self._origin + (y.value, -x.value, -y.value, x.value)[self._rotation // 90])


def _get_angle(handle: Any, index: int) -> float:
    """Return the writing direction at `index`, in degrees counterclockwise."""
    pdfium.FPDFText_GetMatrix(handle, index, matrix := pdfium.FS_MATRIX())
    sign = math.copysign(1, pdfium.FPDFText_GetFontSize(handle, index))
    return math.degrees(math.atan2(sign * matrix.b, sign * matrix.a))
