"""Detect the encoding of a file, and decode it."""

import io
import re
from pathlib import Path
from typing import IO

from qdrant_lir.errors import InputError

SAMPLE_BYTES = 2**18  # chardet examines at most this many
# Ordinary tables in French or German score above this, and very short texts below it.
MIN_CONFIDENCE = 0.05
# The characters that the "surrogateescape" handler gives for undecodable bytes.
UNDECODABLE_BYTE = re.compile("[\udc80-\udcff]")


def open_text_stream(
    stream: IO[bytes], encoding: str | None = None, errors: str = "strict"
) -> IO[str]:
    """Decode a seekable stream, skipping a byte order mark and using universal newlines."""
    text = io.TextIOWrapper(stream, encoding or _detect_encoding(stream), errors)
    if text.read(1) != "\ufeff":
        text.seek(0)
    return text


def read_text(path: Path) -> str:
    with path.open("rb") as stream:
        try:
            return open_text_stream(stream).read()
        except UnicodeDecodeError as error:
            raise InputError(
                f"{path}: It is not {error.encoding} text throughout. Save it again as UTF-8."
            ) from None


def make_decoding_error(encoding: str) -> InputError:
    return InputError(
        f"It is not {encoding} text throughout. "
        "Name its encoding with --encoding, or save it again as UTF-8."
    )


def _detect_encoding(stream: IO[bytes]) -> str:
    import chardet

    head = stream.read(SAMPLE_BYTES)
    stream.seek(0)
    detection = chardet.detect(
        head,
        max_bytes=SAMPLE_BYTES,
        prefer_superset=True,
        no_match_encoding=None,
        exclude_encodings=["iso8859-15"],  # It wins ties with Windows-1252, and reads ½ as œ.
    )
    is_confident = detection["confidence"] >= MIN_CONFIDENCE and not _is_mostly_utf8(head)
    return (is_confident and detection["encoding"]) or "utf-8"


def _is_mostly_utf8(head: bytes) -> bool:
    """Return whether valid UTF-8 sequences are at least as frequent as invalid bytes in `head`.

    One invalid byte makes chardet report English text as Latin-1 with high confidence.
    """
    valid = head.decode(errors="ignore")
    non_ascii_count = len(valid) - len(valid.encode("ascii", "ignore"))
    return 0 not in head and non_ascii_count >= len(head) - len(valid.encode())
