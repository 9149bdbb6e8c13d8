"""Find a record's id, text and title among its fields."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from decimal import Decimal
from functools import lru_cache
from hashlib import blake2b
from itertools import islice
from typing import Any, Protocol

from qdrant_lir.errors import InputError
from qdrant_lir.readers import exported
from qdrant_lir.records import Document

# A field of one of these names is a record's entire text. "question" is not among them.
FULL_TEXT_NAMES = ("text", "content", "contents", "body", "pagecontent", "passage", "document")
# In order of preference, in lower case and without separators.
DEFAULT_NAMES = {
    "id": ("id", "docid", "documentid", "queryid", "qid"),
    "text": (*FULL_TEXT_NAMES, "abstract", "description", "query", "question"),
    "title": ("title", "headline", "heading", "subject"),
}
_STABLE_ID = re.compile(r"[0-9a-f]{20}(-\d+)?")


class NoFieldError(InputError):
    """A record or a table lacks a field that a document needs."""


class TextlessRow(dict[str, Any]):
    """A row of a table that has no text column. Its column names and values become its text."""

    uses_id_column = True


class TextlessSheetRow(TextlessRow):
    """The sheets of a workbook often number their rows alike, so an "id" column is only a value."""

    uses_id_column = False


@dataclass(frozen=True)
class Fields:
    """The field names that the user set. The other roles are found by `DEFAULT_NAMES`."""

    id: str | None = None
    text: str | Sequence[str] | None = None
    title: str | None = None
    text_is_optional: bool = False  # whether a table with no text column yields `TextlessRow`s

    def find_field(self, role: str, names: Iterable[str]) -> str | None:
        """Return the name in `names` that has `role`. Of several text fields, the last wins."""
        return _find_name(self._get_configured_names(role)[::-1] or DEFAULT_NAMES[role], names)

    def find_text_fields(self, names: Iterable[str]) -> list[str]:
        """Return the text fields in `names`, in the order that the user set them."""
        names = tuple(names)
        configured: list[tuple[str, ...]] = [(name,) for name in self._get_configured_names("text")]
        expected = configured or [DEFAULT_NAMES["text"]]
        found = (_find_name(aliases, names) for aliases in expected)
        return list(dict.fromkeys(filter(None, found)))

    def check_text_fields(self, names: Iterable[str]) -> None:
        """Raise NoFieldError unless `names` has every text field that the user set."""
        names = tuple(names)
        for name in self._get_configured_names("text"):
            if _find_name((name,), names) is None:
                raise replace(self, text=name).build_missing_error("text", names)

    def build_missing_error(self, role: str, names: Iterable[str]) -> NoFieldError:
        configured = " or ".join(f'"{name}"' for name in self._get_configured_names(role))
        expected = f"field {configured}" if configured else f"{role} field"
        found = ", ".join(f'"{name[:40]}"' for name in islice(names, 12)) or "none"
        return NoFieldError(
            f"There is no {expected} (fields: {found}). Name one with --{role}-field."
        )

    def _get_configured_names(self, role: str) -> tuple[str, ...]:
        configured = getattr(self, role) or ()
        return (configured,) if isinstance(configured, str) else tuple(configured)


def _find_name(expected: tuple[str, ...], names: Iterable[str]) -> str | None:
    names = tuple(names)
    # The cache keeps its keys in memory.
    is_cacheable = len(names) <= 1000 and sum(map(len, names)) <= 10_000
    return (_find_name_cached if is_cacheable else _find_name_cached.__wrapped__)(expected, names)


@lru_cache(maxsize=1024)
def _find_name_cached(expected: tuple[str, ...], names: tuple[str, ...]) -> str | None:
    by_normalized_name = {normalize_name(name): name for name in reversed(names)}
    found = (
        name if name in names else by_normalized_name.get(normalize_name(name)) for name in expected
    )
    return next(filter(None, found), None)


def normalize_name(name: str) -> str:
    return re.sub(r"[\s_-]", "", name).casefold()


class DocumentMaker:
    """Converts the records of one source to documents."""

    def __init__(self, fields: Fields, source: str, *, keep_tenant: bool = False) -> None:
        """With `keep_tenant`, an exported record may name the tenant that it is restored to."""
        self._fields, self._source, self._keep_tenant = fields, source, keep_tenant
        self._id_counts: Counter[str] = Counter()

    def __call__(self, record: object, location: str, text_fields: Sequence[str] = ()) -> Document:
        """Convert `record` to a document. `text_fields` override the configured text fields."""
        if not isinstance(record, dict):
            raise NoFieldError(
                f"The record is a {type(record).__name__}. Make it an object with text."
            )
        if exported.is_exported(record):
            return exported.from_record(record, location, keep_tenant=self._keep_tenant)
        if isinstance(record, TextlessRow):
            return self._describe_row(record, location)
        names = {role: self._fields.find_field(role, record) for role in DEFAULT_NAMES}
        for role in ("text", "id") if self._fields.id else ("text",):
            if names[role] is None:
                raise self._fields.build_missing_error(role, record)
        id, text, title = (None if name is None else record[name] for name in names.values())
        text_fields = text_fields or self._fields.find_text_fields(record)
        full_text = (
            join_text_fields(record, text_fields) if len(text_fields) > 1 else _decode_bytes(text)
        )
        if full_text is None:
            raise InputError(
                f'The field "{names["text"]}" is null. Give it text, or drop the record.'
            )
        metadata = {name: value for name, value in record.items() if name not in names.values()}
        if isinstance(metadata.get("metadata"), Mapping):
            metadata |= metadata.pop("metadata")
        id, title = format_as_typed(id), format_as_typed(title)
        if id is None or id == "":
            id = self._derive_id(title, text)  # The other text fields do not affect it.
        return Document(id, full_text, title, metadata, source=self._source, location=location)

    def _describe_row(self, row: TextlessRow, location: str) -> Document:
        id_name, title_name = (self._fields.find_field(role, row) for role in ("id", "title"))
        if self._fields.id and id_name is None:
            raise self._fields.build_missing_error("id", row)
        cells = {name: _decode_bytes(cell) for name, cell in row.items() if cell not in (None, "")}
        text = "\n".join(f"{name}: {_format_cell(cell)}" for name, cell in cells.items())
        title = _format_cell(cells.get(title_name or "", ""))
        id = (
            format_as_typed(cells.get(id_name or ""))
            if self._fields.id or row.uses_id_column
            else None
        )
        id = id or self._derive_id(title, text)
        return Document(id, text, title, cells, source=self._source, location=location)

    def _derive_id(self, title: object, text: object) -> str:
        """Derive an id from the source, `title` and `text`, so the row number does not matter."""
        id = blake2b(ascii((self._source, title or "", text)).encode(), digest_size=10).hexdigest()
        self._id_counts[id] += 1
        return id if self._id_counts[id] == 1 else f"{id}-{self._id_counts[id]}"


def _format_cell(cell: Any) -> str:
    return (
        ", ".join(map(_format_cell, cell)) if isinstance(cell, list) else str(format_as_typed(cell))
    )


class _Identified(Protocol):
    @property
    def id(self) -> str: ...

    @property
    def source(self) -> str: ...


def has_id_from_path(document: _Identified) -> bool:
    """Return whether `document` would get another id if its file were moved."""
    return document.id == document.source or bool(_STABLE_ID.fullmatch(document.id))


def join_text_fields(record: Mapping[str, Any], names: Sequence[str]) -> str | None:
    """Join the fields `names` as paragraphs. Return None if all are null."""
    values = {name: format_as_typed(record[name]) for name in names if record.get(name) is not None}
    for name, value in values.items():
        if not isinstance(value, str):
            kind = type(value).__name__
            raise InputError(f'The field "{name}" is of type {kind}. Make it a string.')
    return "\n\n".join(filter(str.strip, values.values())) if values else None


def format_as_typed(value: Any) -> Any:
    """Convert a number or a date to the string that was typed: a workbook stores 7 as 7.0."""
    if type(value) is float and value.is_integer():
        return str(int(value))
    if isinstance(value, Decimal):
        return str(int(value)) if value == value.to_integral_value() else f"{value:f}"
    is_scalar = type(value) in (int, float) or isinstance(value, date)
    return str(value) if is_scalar else _decode_bytes(value)


def _decode_bytes(value: Any) -> Any:
    """Decode UTF-8 bytes, because some Parquet writers do not mark strings as text."""
    try:
        return value.decode() if isinstance(value, bytes) else value
    except UnicodeDecodeError:
        return value
