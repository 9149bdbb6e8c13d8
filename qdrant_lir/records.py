"""The immutable records that the packages exchange."""

import json
import math
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from datetime import date, time
from pathlib import Path
from typing import Any
from uuid import UUID

import numpy as np

from qdrant_lir import limits
from qdrant_lir.errors import InputError

_SURROGATE = re.compile("[\ud800-\udfff]")
_HTTP_URL = re.compile(r"https?://[^\s/?#][^\x00-\x1f]*", re.IGNORECASE)

DEFINITION = 7  # Levels from here on are not headings, but terms, classes and functions.


@dataclass(frozen=True, slots=True)
class Section:
    """A heading and its text, up to the next section of the same or a lower `level`.

    A section with an empty `heading` only ends the preceding ones.
    """

    start: int  # the offset in the document's text where its heading begins
    level: int  # from 1, the outermost
    heading: str  # the heading's text
    anchor: str = ""  # the URL fragment, without "#"


@dataclass(frozen=True, slots=True)
class Document:
    """A text to index. The constructor raises InputError for an invalid field.

    The fields after `metadata` are keyword-only.
    """

    id: str  # unique within a tenant; an integer or a UUID is converted
    text: str
    title: str = ""  # encoded with each passage
    metadata: Mapping[str, Any] = field(default_factory=dict)  # JSON values, for filters
    source: str = field(default="", kw_only=True)  # the file that it came from
    root: str = field(default="", kw_only=True)  # the directory that `source` is relative to
    url: str = field(default="", kw_only=True)  # where it is published
    location: str = field(default="", kw_only=True, compare=False)  # for messages: "a.csv line 14"
    paged: bool = field(default=False, kw_only=True)  # form feeds in the text end its pages
    lined: bool = field(default=False, kw_only=True)  # whether line numbers match its file's
    sections: Sequence[Section] = field(default=(), kw_only=True)  # in order of `start`
    syntax: str = field(default="", kw_only=True)  # for chunking: "markdown", "python"; "" is prose
    tenant: str = field(default="", kw_only=True, compare=False)  # of an exported record
    # Whether its file was ingested by name. None if the stored version does not record that.
    explicit: bool | None = field(default=False, kw_only=True, compare=False)
    # What `update_metadata` has set and unset, as JSON. It is applied on top of `metadata`.
    overrides: str = field(default="", kw_only=True, compare=False)

    def __post_init__(self) -> None:
        id: object = self.id
        clean = {
            "id": _validate_string(
                "id", str(id) if isinstance(id, int | np.integer | UUID) else id, limits.ID
            ),
            "text": _validate_string("text", self.text, limits.TEXT),
            "title": _validate_string("title", self.title or "", limits.TITLE),
            "metadata": validate_metadata(self.metadata or {}),
            "source": _validate_string("source", self.source, limits.URL),
            "root": _validate_string("root", self.root, limits.URL),
            "syntax": _validate_string("syntax", self.syntax, limits.ID),
            "url": _validate_string("url", self.url or "", limits.URL),
        }
        clean["sections"] = _validate_sections(self.sections, len(self.text))
        if not clean["id"]:
            raise InputError("The id is empty. Give the document one.")
        for name, value in clean.items():
            object.__setattr__(self, name, value)


@dataclass(frozen=True, slots=True)
class Passage:
    """The characters from `start` to `end` of a document's text."""

    text: str
    start: int
    end: int
    page: int | None  # from 1, in a paged document
    line: int | None = None  # from 1, where it starts in a text or source file
    section: tuple[str, ...] = ()  # the headings above it, outermost first
    anchor: str = ""  # of the innermost section that has one, without "#"
    url: str = ""  # in a hit: a link to this passage
    table_header: str = ""  # the header rows, if `text` starts inside the body of a table


@dataclass(frozen=True, slots=True)
class Match:
    """The span of a hit's text that is most similar to one word of the query."""

    query_term: str
    start: int
    end: int
    score: float


@dataclass(frozen=True, slots=True)
class Hit:
    """A search result: a passage, which in a search by document is its document's best."""

    rank: int  # from 1
    id: str  # the document's id
    score: float  # higher is better; comparable within one search
    title: str
    text: str
    metadata: dict[str, Any]
    start: int  # the character offsets of `text` in the document
    end: int
    scores: dict[str, float]  # the components: "maxsim" (a query token), "dense", "bm25", ...
    relevance: float = field(default=0, kw_only=True)  # from 0 to 1; comparable across queries
    source: str = ""
    page: int | None = None
    section: list[str] = field(default_factory=list)  # the headings above it, outermost first
    line: int | None = None  # from 1, where `text` starts in a text or source file
    url: str = ""  # a link to the passage
    passages: Sequence[Passage] | None = None  # set by the option `passages`
    matches: Sequence[Match] | None = None  # set by the option `explain`
    terms: dict[str, float] | None = None  # what a learned sparse stage matched

    def get_location(self) -> dict[str, Any]:
        """Return the non-empty fields among title, source, url, section, page and line."""
        names = ("title", "source", "url", "section", "page", "line")
        return {name: value for name in names if (value := getattr(self, name))}

    def as_dict(self) -> dict[str, Any]:
        """Return the JSON form, which omits the fields that are None, except `line`."""
        values = asdict(self).items()
        return {name: value for name, value in values if value is not None or name == "line"}


@dataclass(frozen=True)
class Listing:
    """A stored document, without its text."""

    id: str
    title: str
    source: str
    passages: int
    metadata: dict[str, Any]


def replace_surrogates(text: str) -> str:
    """Replace lone surrogates, which JSON can represent and UTF-8 cannot, with U+FFFD."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def iter_leaves(value: Any, field: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each scalar in `value` with its dotted path. List items have the list's path."""
    if isinstance(value, Mapping):
        for name, item in value.items():
            yield from iter_leaves(item, f"{field}.{name}" if field else name)
    elif isinstance(value, list):
        for item in value or [None]:
            yield from iter_leaves(item, field)
    else:
        yield field, value


def is_http_url(url: object) -> bool:
    return isinstance(url, str) and bool(_HTTP_URL.fullmatch(url))


def join_root(root: str, source: str) -> str:
    """Return `source` joined to `root`, or unchanged if `root` is empty."""
    return str(Path(root, source)) if root else source


def make_relative_to_cwd(path: str) -> str:
    """Return `path` relative to the working directory if it is under it, for display."""
    return path.removeprefix(f"{Path.cwd()}{os.sep}")


def _validate_string(name: str, value: object, limit: int) -> str:
    if not isinstance(value, str):
        raise InputError(f"The {name} is of type {type(value).__name__}. Make it a string.")
    if len(value) > limit:
        raise InputError(
            f"The {name} has {len(value):,} characters, and the limit is {limit:,}. Shorten it."
        )
    return replace_surrogates(value)


def _validate_sections(sections: Sequence[Section], length: int) -> tuple[Section, ...]:
    last = 0
    for section in sections:
        if not isinstance(section, Section) or not _is_valid_section(section, last, length):
            raise InputError(
                f"{section!r:.80} is not a Section within the text and after the one before it. "
                "Give the sections in order of their start."
            )
        last = section.start
    return tuple(
        Section(
            int(s.start),
            int(s.level),
            replace_surrogates(s.heading[: limits.HEADING]),
            replace_surrogates(s.anchor),
        )
        for s in sections
    )


def _is_valid_section(section: Section, min_start: int, max_start: int) -> bool:
    has_integers = all(isinstance(n, int | np.integer) for n in (section.start, section.level))
    has_strings = isinstance(section.heading, str) and isinstance(section.anchor, str)
    is_level_valid = has_integers and abs(section.level) < 2**31
    return has_strings and is_level_valid and min_start <= section.start <= max_start


def validate_metadata(metadata: object) -> Any:
    if not isinstance(metadata, Mapping):
        raise InputError(f"The metadata is of type {type(metadata).__name__}. Make it a mapping.")
    plain = to_plain_json(metadata)
    _validate_string("metadata", json.dumps(plain, ensure_ascii=False), limits.METADATA)
    return plain


def to_plain_json(value: Any, depth: int = limits.NESTING) -> Any:
    """Convert `value` to JSON types that Qdrant stores without loss."""
    if depth < 0:
        raise InputError(f"The metadata is nested past the limit of {limits.NESTING}. Flatten it.")
    match value:
        case np.generic() | np.ndarray():
            return to_plain_json(value.tolist(), depth)
        case None | bool():
            return value
        case int():
            return int(value) if -(2**63) <= value < 2**63 else str(value)
        case float():
            return value if math.isfinite(value) else None
        case date() | time():
            return value.isoformat()
        case Mapping():
            return {
                replace_surrogates(str(key)): to_plain_json(item, depth - 1)
                for key, item in value.items()
            }
        case list() | tuple():
            return [to_plain_json(item, depth - 1) for item in value]
        case set() | frozenset():
            return to_plain_json(sorted(value, key=str), depth)
    return replace_surrogates(str(value))
