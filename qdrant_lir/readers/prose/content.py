"""The result of a document reader, and a builder that assembles it from blocks."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from qdrant_lir import limits
from qdrant_lir.errors import InputError
from qdrant_lir.records import Document, Section


@dataclass(frozen=True, slots=True)
class Content:
    """The fields of a `Document` that are parsed from the file contents."""

    text: str
    title: str = ""
    sections: Sequence[Section] = ()
    syntax: str = ""
    lined: bool = False
    paged: bool = False
    metadata: Mapping[str, Any] = field(default_factory=dict)
    skipped: Mapping[str, str] = field(default_factory=dict)  # reason by location: "pages 2, 3"

    def apply_to(self, document: Document) -> Document:
        """Return a copy of `document` with this structure and metadata."""
        names = ("sections", "syntax", "lined", "paged", "metadata")
        return replace(document, **{name: getattr(self, name) for name in names})


class ContentBuilder:
    """Concatenates blocks and tracks the offsets of their sections."""

    def __init__(self) -> None:
        self._parts: list[str] = []
        self._sections: list[Section] = []
        self._is_page_empty = True
        self.length = 0

    def append_text(
        self, text: str, sections: Sequence[Section] = (), separator: str = "\n\n"
    ) -> None:
        """Append `separator` and `text`. Offsets in `sections` are relative to `text`."""
        if not text.strip():
            return
        if not self._is_page_empty:
            self._append_text(separator)
        self._sections += (replace(s, start=s.start + self.length) for s in sections)
        self._append_text(text.replace("\f", "\n"))
        self._is_page_empty = False

    def write_content(self, content: Content) -> None:
        """Append an embedded document, without its anchors: they are local to its file."""
        self.append_text(
            content.text, [replace(section, anchor="") for section in content.sections]
        )

    def write_heading(self, text: str, level: int) -> None:
        self.append_text(text, [Section(0, level, collapse_whitespace(text))])

    def end_page(self) -> None:
        self._append_text("\f")
        self._is_page_empty = True

    def build_content(self, syntax: str = "markdown", **fields: Any) -> Content:
        content = Content("".join(self._parts), sections=self._sections, syntax=syntax, **fields)
        return replace(content, title=content.title or find_opening_heading(content))

    def _append_text(self, text: str) -> None:
        self._parts.append(text)
        self.length += len(text)
        if self.length > limits.TEXT:
            raise InputError(f"Its text is past the limit of {limits.TEXT:,} characters. Split it.")


def find_opening_heading(content: Content) -> str:
    """Return the first heading, or "" if any word precedes it."""
    first = next(iter(content.sections), None)
    return first.heading if first and not re.search(r"\w", content.text[: first.start]) else ""


def fence_code(code: str, language: str = "") -> str:
    """Wrap `code` in a Markdown fence, so that its blank lines do not end the block."""
    fence = "`" * max([2, *map(len, re.findall("`+", code))]) + "`"
    lines = code.lstrip("\n").rstrip()
    return f"{fence}{language}\n{lines}\n{fence}" if lines else ""


def collapse_whitespace(text: str) -> str:
    return " ".join(text.split())


def format_ranges(noun: str, numbers: Sequence[int]) -> str:
    """Format sorted `numbers` as "page 2" or "pages 2, 3, 7-12"."""
    runs: list[list[int]] = []
    for number in numbers:
        if not runs or runs[-1][-1] != number - 1:
            runs.append([])
        runs[-1].append(number)
    labels = (f"{run[0]}-{run[-1]}" if run[2:] else ", ".join(map(str, run)) for run in runs)
    return f"{noun}{'s' * (len(numbers) > 1)} {', '.join(labels)}"
