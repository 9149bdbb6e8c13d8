"""The counts and problems of one ingest."""

from collections.abc import Callable
from dataclasses import dataclass, field


@dataclass
class Report:
    """Document counts, except for `passages`. It is updated while the ingest runs."""

    added: int = 0
    changed: int = 0
    retagged: int = 0  # only the metadata changed, so nothing was encoded
    unchanged: int = 0
    removed: int = 0
    moved: int = 0  # of the removed, those whose file is now at another path
    kept: int = 0  # not seen by a sync, but kept because their file was skipped or failed
    passages: int = 0  # encoded, or copied from another index, and written
    pending: int = 0  # of those counted above, the ones not yet written
    overwritten: dict[str, int] = field(default_factory=dict)  # changed, by their former source
    problems: list[str] = field(default_factory=list)
    estimated_seconds: float | None = None  # this and the next are set by a dry run
    estimated_bytes: int | None = None

    @property
    def done(self) -> int:
        return self.added + self.changed + self.retagged + self.unchanged - self.pending


Progress = Callable[[Report], None]


def ignore_progress(_: Report) -> None:
    """The default progress callback, which does nothing."""
