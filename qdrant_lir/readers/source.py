"""The open file that each format's reader receives."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import IO, NamedTuple

from qdrant_lir import limits
from qdrant_lir.errors import InputError
from qdrant_lir.filesystem.decoding import UNDECODABLE_BYTE, make_decoding_error, open_text_stream
from qdrant_lir.readers.fields import Fields

Records = Iterator[tuple[str, object]]  # (location, record) or (location, error)

MAX_HEAD_CHARACTERS = 4_000_000  # characters


class Line(NamedTuple):
    number: int
    text: str
    problem: InputError | None  # An undecodable byte invalidates only its own line.


@dataclass(frozen=True)
class Source:
    stream: IO[bytes]
    encoding: str | None
    fields: Fields

    def open_text(self) -> IO[str]:
        return open_text_stream(self.stream, self.encoding)

    def read_lines(self) -> Iterator[Line]:
        text = open_text_stream(self.stream, self.encoding, "surrogateescape")
        decoding_error = make_decoding_error(getattr(text, "encoding", "Unicode"))
        for number, line in enumerate(iter(partial(text.readline, limits.RECORD), ""), 1):
            if len(line) == limits.RECORD:
                raise InputError(
                    f"Line {number} is past the limit of {limits.RECORD:,} characters. Split it."
                )
            is_invalid = not line.isascii() and UNDECODABLE_BYTE.search(line)
            yield Line(number, line, decoding_error if is_invalid else None)


def take_head[T](items: Iterable[T], count: int, size: Callable[[T], int]) -> list[T]:
    """Return the first `count` items, or fewer if their `size` exceeds MAX_HEAD_CHARACTERS."""
    head, total_size = [], 0
    for item in items:
        head.append(item)
        total_size += size(item)
        if len(head) == count or (total_size > MAX_HEAD_CHARACTERS and len(head) > 1):
            break
    return head


def check_value_count(count: int) -> None:
    """Refuse a record before it is parsed: a parsed one-byte value takes up to 60 bytes."""
    if count > limits.VALUES:
        raise InputError(f"The record is past the limit of {limits.VALUES:,} values. Split it.")
