"""Terminal output: results on stdout, messages on stderr, with control characters escaped."""

import json
import logging
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rich.console import Console

# Control characters, and those that reverse the direction of what follows or break the line.
_CONTROL_CHARACTER = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def sanitize_text(text: str) -> str:
    """Replace each control character in `text` with one printable character."""
    return _CONTROL_CHARACTER.sub(lambda match: " " if match[0].isspace() else "\ufffd", text)


def print_message(message: str) -> None:
    print(sanitize_text(message), file=sys.stderr)


def print_json(record: dict[str, Any]) -> None:
    line = json.dumps(record, ensure_ascii=not sys.stdout.encoding.lower().startswith("utf"))
    print(_CONTROL_CHARACTER.sub(lambda match: f"\\u{ord(match[0]):04x}", line))


def create_console() -> Console:
    from rich.console import Console

    return Console(markup=False, emoji=False, highlight=False)


def format_count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


class MessageHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print_message(record.getMessage())


@contextmanager
def open_progress_bar(action: str, unit: str) -> Iterator[Callable[[int, int | None], None]]:
    """Yield a callback of (done, total) that updates a progress bar, every 10 s if not a TTY."""
    from tqdm import tqdm

    is_terminal = sys.stderr.isatty()
    intervals = (
        {"mininterval": 0.2, "delay": 0.5} if is_terminal else {"mininterval": 10, "delay": 10}
    )
    with tqdm(
        desc=action, unit=f" {unit}", leave=False, smoothing=0.05, miniters=0, **intervals
    ) as bar:

        def update_bar(done: int, total: int | None) -> None:
            bar.total = total and max(total, done)
            bar.update(done - bar.n)

        yield update_bar
