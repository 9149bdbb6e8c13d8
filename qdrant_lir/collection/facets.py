"""Metadata in the form that filters use.

Qdrant gives a field one type, but a year is 2020 in JSON and "2020" in a CSV. So each point also
carries `tags`, hashes of its field and value pairs, for equality, and `ordered`, its numbers and
dates as floats, for comparison.
"""

import json
import math
import re
import unicodedata
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from hashlib import blake2b
from pathlib import PurePath
from typing import Any, Literal

from qdrant_lir.records import iter_leaves, join_root

Scale = Literal["number", "date"]

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)
MAX_FLOAT_DRIFT = 64  # units in the last place; 18 was the most after 60 rewrites
_DIGIT = re.compile(r"\d")
_DATE = re.compile(r"\d{4}-\d\d-\d\d")


@dataclass(frozen=True)
class Facets:
    tags: list[int]
    ordered: dict[str, list[float]]

    def __len__(self) -> int:
        return len(self.tags) + sum(map(len, self.ordered.values()))


def compute_facets(metadata: Mapping[str, Any]) -> Facets:
    tags: set[int] = set()
    ordered: dict[str, list[float]] = {}
    for name, value in iter_leaves(metadata):
        field = normalize_nfc(name)
        tags.add(compute_tag(field))
        if value is None:
            continue
        text = str(value).strip()
        tags.add(compute_value_tag(field, normalize_nfc(text) if isinstance(value, str) else value))
        if values := parse_ordered_value(text):
            scale, position = values
            ordered.setdefault(compute_ordered_name(field, scale), []).append(position)
            tags.add(compute_tag(field, scale))
            if scale == "number" and is_inexact(position):
                tags.add(compute_tag(field, "inexact"))
            if scale == "date":  # A day equals each moment in it.
                tags.add(compute_value_tag(field, text[: len("2020-12-31")]))
            elif text.endswith(".0"):  # pandas writes an integer in a float column this way.
                tags.add(compute_value_tag(field, position))
        elif _DIGIT.search(text):
            tags.add(compute_tag(field, "unclear"))
    return Facets(sorted(tags), ordered)


def is_inexact(number: float) -> bool:
    """Return whether Qdrant's JSON parser may change the last digits of `number`."""
    return bool(number) and (float(f"{number:.15g}") != number or not 1e-7 < abs(number) < 1e15)


def restore_floats(metadata: Any, tags: Collection[int], field: str = "") -> Any:
    """Undo the rounding errors of Qdrant's JSON parser, which recur at each rewrite of a point.

    The tags were computed from the exact values, so each float is replaced by the nearest one that
    has a tag. This also repairs what earlier releases stored.
    """
    if isinstance(metadata, dict):
        tags = tags if field or len(tags) < 32 else set(tags)
        prefix = f"{field}." if field else ""
        return {name: restore_floats(v, tags, prefix + name) for name, v in metadata.items()}
    if isinstance(metadata, list):
        return [restore_floats(item, tags, field) for item in metadata]
    if isinstance(metadata, float):
        for distance in range(MAX_FLOAT_DRIFT):
            for direction in (-math.inf, math.inf):
                candidate = math.nextafter(metadata, direction, steps=distance)
                if (
                    math.isfinite(candidate)
                    and compute_value_tag(normalize_nfc(field), candidate) in tags
                ):
                    return candidate
    return metadata


def compute_path_tags(root: str, source: str) -> list[int]:
    """Return the tags of the source path and its ancestors, both as stored and under `root`."""
    files = {PurePath(source), PurePath(join_root(root, source))} if source else set()
    return sorted({compute_path_tag(path) for file in files for path in (file, *file.parents)})


def compute_path_tag(path: PurePath) -> int:
    return compute_tag("", "path", normalize_nfc(path.as_posix()))


def normalize_nfc(text: str) -> str:
    """Return `text` in Unicode normalization form C."""
    return unicodedata.normalize("NFC", text)


def get_field_values(metadata: Mapping[str, Any], field: str) -> list[str]:
    values = iter_leaves(metadata)
    return [
        str(value).strip() for name, value in values if normalize_nfc(name) == normalize_nfc(field)
    ]


def find_ambiguous_values(metadata: Mapping[str, Any], field: str) -> list[str]:
    """Return the values of `field` that have digits but do not parse, such as 01/02/2024."""
    return [
        text
        for text in get_field_values(metadata, field)
        if _DIGIT.search(text) and not parse_ordered_value(text)
    ]


def compute_tag(*parts: str) -> int:
    digest = blake2b(json.dumps(parts).encode(), digest_size=8).digest()
    return int.from_bytes(digest) >> 1


def compute_value_tag(field: str, value: str | float) -> int:
    if isinstance(value, bool) or (isinstance(value, str) and value.lower() in ("true", "false")):
        return compute_tag(field, "text", str(value).lower())
    if isinstance(value, str):
        return compute_tag(field, "text", value.strip())
    return compute_tag(field, "value", str(int(value) if value == int(value) else value))


def compute_ordered_name(field: str, scale: Scale) -> str:
    return f"f{compute_tag(field, scale):x}"


def parse_ordered_value(value: str | float) -> tuple[Scale, float] | None:
    """Parse a number or an ISO date to its scale and float value. A naive time is UTC."""
    text = str(value).strip()
    if _NUMBER.fullmatch(text):
        return ("number", float(text)) if math.isfinite(float(text)) else None
    try:
        moment = datetime.fromisoformat(text) if _DATE.match(text) else None
    except ValueError:
        return None
    return ("date", moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()) if moment else None
