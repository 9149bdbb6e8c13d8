"""Read JSON and JSON Lines."""

import json
import re
from collections.abc import Iterator
from typing import Any

from qdrant_lir import limits
from qdrant_lir.errors import InputError
from qdrant_lir.readers.fields import FULL_TEXT_NAMES, Fields, normalize_name
from qdrant_lir.readers.source import Records, Source, check_value_count

# Conventional names of the array of records in an export.
ARRAY_NAMES = {
    "items",
    "records",
    "data",
    "rows",
    "results",
    "documents",
    "docs",
    "entries",
    "value",
}
_SPACE = re.compile(r"\s*")
_DECODER = json.JSONDecoder(strict=False)


def read_json_lines(source: Source) -> Records:
    for number, line, problem in source.read_lines():
        if not line.isspace():
            yield f"line {number}", problem or _parse_line(line)


def _parse_line(line: str) -> object:
    try:
        check_value_count(line.count(","))
        return _DECODER.decode(line.strip())
    except InputError as error:
        return error
    except (ValueError, RecursionError) as error:
        return _build_json_error(error)


def read_json(source: Source) -> Records:
    """Read an array of records, an object that wraps one, or concatenated records."""
    text = source.open_text().read()
    try:
        for number, record in enumerate(_parse_records(text, source.fields), 1):
            yield f"record {number}", record
    except (ValueError, RecursionError) as error:
        raise _build_json_error(error, f"line {getattr(error, 'lineno', 1)}, ") from None


def _parse_records(text: str, fields: Fields) -> Iterator[Any]:
    """Yield the records in `text`, parsing an array one item at a time to save memory."""
    first = position = _skip_whitespace(text, 0)
    while position < len(text):
        if text[position] != "[":
            value, end = _parse_value(text, position)
            is_only_value = position == first and end == len(text)
            records, position = _unwrap_records(value, fields, is_only_value), end
            yield from [value] if records is None else records
            continue
        position = _skip_whitespace(text, position + 1)
        while not text.startswith("]", position):
            value, position = _parse_value(text, position)
            yield value
            if text.startswith(",", position):
                position = _skip_whitespace(text, position + 1)
            elif not text.startswith("]", position):
                raise json.JSONDecodeError("Expecting ',' or ']'", text, position)
        position = _skip_whitespace(text, position + 1)


def _parse_value(text: str, position: int) -> tuple[Any, int]:
    value, end = _DECODER.raw_decode(text, position)
    return value, _skip_whitespace(text, end)


def _skip_whitespace(text: str, position: int) -> int:
    return space.end() if (space := _SPACE.match(text, position)) else position


def _unwrap_records(value: Any, fields: Fields, is_only_value: bool) -> list[Any] | None:
    """Return the records that `value` wraps, or None if it is a record itself."""
    if not isinstance(value, dict):
        return None
    arrays = {}
    for name, inner in value.items():
        if isinstance(inner, dict):
            inner = _unwrap_records(inner, fields, is_only_value=False)
        elif not isinstance(inner, list) or (not inner and normalize_name(name) not in ARRAY_NAMES):
            continue
        if inner is not None and (not inner or isinstance(inner[0], dict)):
            arrays[name] = inner
    with_text = [
        name
        for name, array in arrays.items()
        if any(isinstance(item, dict) and fields.find_field("text", item) for item in array)
    ]
    conventional = [name for name in with_text or arrays if normalize_name(name) in ARRAY_NAMES]
    text_name = fields.find_field("text", (name for name in value if isinstance(value[name], str)))
    if text_name is None:
        names = conventional or with_text or list(arrays)
        return arrays[names[0]] if len(names) == 1 else None
    # An export can have a description field, and a post with comments has a text field too.
    if len(names := conventional or with_text) != 1:
        return None
    has_id, is_complete = (
        bool(fields.find_field("id", value)),
        normalize_name(text_name) in FULL_TEXT_NAMES,
    )
    if (has_id and not is_only_value) or not (with_text or (not arrays[names[0]] and not has_id)):
        return None
    wrapper_signals = [not has_id, not is_complete, bool(conventional and with_text)]
    return arrays[names[0]] if sum(wrapper_signals) >= 2 else None


def _build_json_error(error: Exception, line: str = "") -> InputError:
    if isinstance(error, RecursionError):
        return InputError(f"The JSON is nested past the limit of {limits.NESTING}. Flatten it.")
    cause = (
        f"{line}column {error.colno}: {error.msg}"
        if isinstance(error, json.JSONDecodeError)
        else error
    )
    return InputError(f"This is not valid JSON ({cause}). Correct it.")
