"""Format reading errors as messages for the user."""

from collections.abc import Sequence

from qdrant_lir import limits
from qdrant_lir.errors import InputError, get_first_line
from qdrant_lir.filesystem.decoding import make_decoding_error

MAX_QUOTED_PROBLEMS = 5  # problems that one error quotes


class RecordErrors:
    """The failed records of one source. Those past `limits.PROBLEMS` are only counted."""

    def __init__(self, source: str) -> None:
        self._source, self._count = source, 0
        self._messages: list[str] = []

    def add_error(self, location: str, error: Exception) -> None:
        self._count += 1
        if self._count <= limits.PROBLEMS:
            self._messages.append(
                f"{self._source} {location}".rstrip() + f": {describe_error(error)}"
            )

    def format_messages(self) -> list[str]:
        if not (omitted_count := self._count - len(self._messages)):
            return self._messages
        summary = (
            f"{omitted_count:,} more records failed, past the limit of {limits.PROBLEMS:,} to list."
        )
        return [*self._messages, f"{self._source}: {summary}"]


def describe_error(error: Exception) -> str:
    if isinstance(error, UnicodeError):
        error = make_decoding_error(getattr(error, "encoding", "Unicode"))
    if isinstance(error, InputError):
        return str(error)
    return f"Cannot read it ({get_first_line(error)}). Repair or exclude it."


def raise_problems(problems: Sequence[str]) -> None:
    if problems:
        more = (
            [f"And {len(problems) - MAX_QUOTED_PROBLEMS:,} more."]
            if len(problems) > MAX_QUOTED_PROBLEMS
            else []
        )
        raise InputError("\n".join([*problems[:MAX_QUOTED_PROBLEMS], *more]))
