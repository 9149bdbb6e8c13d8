"""The metadata fields that describe a document's file: `file.modified` and `file.extension`."""

from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from posixpath import splitext
from typing import Any

from qdrant_lir.records import Document, replace_surrogates

KEY = "file"


def read_file_metadata(file: Path) -> dict[str, dict[str, str]]:
    modified = datetime.fromtimestamp(file.stat().st_mtime, UTC).isoformat(timespec="seconds")
    extension = _get_extension(replace_surrogates(file.name))
    return {KEY: {"modified": modified.replace("+00:00", "Z"), "extension": extension}}


def split_file_metadata(document: Document) -> tuple[Mapping[str, Any], str]:
    """Return the metadata without the fields of `read_file_metadata`, and `file.modified` or ""."""
    match document.metadata.get(KEY):
        case {"modified": str(modified), "extension": extension, **other_fields} if (
            document.source and not other_fields and extension == _get_extension(document.source)
        ):
            return {key: value for key, value in document.metadata.items() if key != KEY}, modified
    return document.metadata, ""


def _get_extension(path: str) -> str:
    """Return it in lower case, without its dot or a ".gz" after it."""
    return splitext(path.lower().removesuffix(".gz"))[1].removeprefix(".")
