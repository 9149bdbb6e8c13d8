"""Metadata edits that outlive later ingests of a document.

They are stored as one JSON object of {field: value}, in the order in which they apply. A null value
unsets the field, and a dotted field addresses a nested value.
"""

import json
from collections.abc import Mapping
from typing import Any

from qdrant_lir.errors import InputError


def merge_overrides(overrides: str, edits: Mapping[str, Any]) -> str:
    """Return `overrides` followed by `edits`, which replace earlier edits of the same fields."""
    earlier = {
        field: value for field, value in parse_overrides(overrides).items() if field not in edits
    }
    return json.dumps(earlier | dict(edits))


def apply_overrides(metadata: Mapping[str, Any], overrides: str) -> Mapping[str, Any]:
    for field, value in parse_overrides(overrides).items():
        metadata = _apply_edit(metadata, field, value)
    return metadata


def parse_overrides(overrides: str) -> dict[str, Any]:
    try:
        return dict(json.loads(overrides or "{}"))
    except TypeError, ValueError:
        raise InputError(f"overrides = {overrides!r:.80} is not a JSON object.") from None


def _apply_edit(metadata: Mapping[str, Any], field: str, value: Any) -> dict[str, Any]:
    edited = dict(metadata)
    parent, _, child = field.partition(".")
    if field not in metadata and child and isinstance(metadata.get(parent), Mapping):
        edited[parent] = _apply_edit(metadata[parent], child, value)
    elif value is None:
        edited.pop(field, None)
    else:
        edited[field] = value
    return edited
