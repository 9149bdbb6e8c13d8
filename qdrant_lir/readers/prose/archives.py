"""Read files and ZIP archives within the size limits."""

from collections.abc import Mapping
from io import BytesIO
from zipfile import ZipFile

from qdrant_lir import limits
from qdrant_lir.errors import InputError
from qdrant_lir.readers.source import Source

ZIP_SIGNATURE = b"PK\3\4"
_MARKUP_SUFFIXES = (".xml", ".rels", ".html", ".htm", ".xhtml", ".opf")
_MEDIA_DIRECTORIES = ("word/media/", "ppt/media/", "Pictures/")


def read_bytes(source: Source, limit: int) -> bytes:
    """Read `source`. Raise InputError above `limit` bytes, measured after decompression."""
    data = source.stream.read(limit + 1)
    _check_size(len(data), limit)
    return data


def check_archive_size(data: bytes) -> int:
    """Check a ZIP archive's declared sizes against the limits. Return its bytes of markup."""
    if not data.startswith(ZIP_SIGNATURE):
        return 0
    members = ZipFile(BytesIO(data)).infolist()
    _check_size(sum(member.file_size for member in members), limits.WHOLE_FILE)
    markup_size = sum(m.file_size for m in members if m.filename.lower().endswith(_MARKUP_SUFFIXES))
    _check_size(markup_size, limits.MARKUP)
    return markup_size


def rewrite_archive(archive: ZipFile, replacements: Mapping[str, bytes]) -> bytes:
    """Copy `archive` with `replacements` applied by member name, and with empty media files.

    `zipfile` enforces the declared sizes, so native parsers only receive checked data.
    """
    with ZipFile(output := BytesIO(), "w") as copy:
        for name in dict.fromkeys(archive.namelist()):
            is_media = name.startswith(_MEDIA_DIRECTORIES)
            copy.writestr(name, b"" if is_media else replacements.get(name) or archive.read(name))
    return output.getvalue()


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise InputError(f"It unpacks past the limit of {limit >> 20} MiB. Split it.")
