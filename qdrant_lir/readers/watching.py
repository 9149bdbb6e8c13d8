"""Report the paths that change under some files and directories, once each has stopped changing.

Changes are found by comparing scans of the file system. A notification only makes the next scan
come sooner, because notifications stop without an error when a directory is replaced, and never
come from some network file systems.
"""

import os
import time
from collections.abc import Collection, Generator, Iterator
from contextlib import closing, suppress
from pathlib import Path
from stat import S_ISDIR
from threading import Event

import watchfiles

from qdrant_lir.readers.directories import GITIGNORE, find_directory_skip_reason

type Snapshot = dict[str, tuple[int, ...]]  # by path: the `stat` fields that a write changes

DEBOUNCE_SECONDS = 0.5  # A file counts as saved after this long with no change.
TICK_SECONDS = 0.2
MIN_POLL_SECONDS = 1.0
POLL_DUTY_CYCLE = 0.01  # the share of a core that scans may take while nothing changes


def watch_changes(
    paths: Collection[Path], excluded: Path | None, stop: Event
) -> Iterator[set[Path]]:
    """Yield `paths` themselves, and then each set of changed paths, until `stop` is set."""
    snapshot = _scan_paths(paths, excluded)
    yield set(paths)
    pending: dict[str, float] = {}  # by path: when it was last seen to change
    next_poll = 0.0
    with closing(_wait_for_ticks(paths, excluded, stop)) as ticks:
        for is_notified in ticks:
            if not (is_notified or pending or time.monotonic() >= next_poll):
                continue
            started, cpu_started = time.monotonic(), time.thread_time()
            previous, snapshot = snapshot, _scan_paths(paths, excluded)
            now, scan_seconds = time.monotonic(), time.thread_time() - cpu_started
            next_poll = now + max(MIN_POLL_SECONDS, scan_seconds / POLL_DUTY_CYCLE)
            pending |= {path: now for path, _ in previous.items() ^ snapshot.items()}
            settled = {path for path, at in pending.items() if started - at > DEBOUNCE_SECONDS}
            if settled:
                pending = {path: at for path, at in pending.items() if path not in settled}
                yield {p.parent if p.name == GITIGNORE else p for p in map(Path, settled)}


def _wait_for_ticks(paths: Collection[Path], excluded: Path | None, stop: Event) -> Generator[bool]:
    """Yield at least once a tick: True if a notification came."""

    def is_relevant(_: watchfiles.Change, name: str) -> bool:
        path = Path(name)
        return not (excluded and path.is_relative_to(excluded)) and ".git" not in path.parts

    tick = round(TICK_SECONDS * 1000)
    # It raises for an unreadable directory, too many watches, or a name that is not UTF-8.
    with suppress(OSError, RuntimeError, UnicodeError):
        for events in watchfiles.watch(
            *paths,
            watch_filter=None,  # With a filter, a stream of irrelevant events would end the ticks.
            debounce=tick,
            step=tick // 2,
            stop_event=stop,
            rust_timeout=tick,
            yield_on_timeout=True,
            ignore_permission_denied=False,
        ):
            yield any(is_relevant(*event) for event in events)
    while not stop.wait(TICK_SECONDS):
        yield False


def _scan_paths(paths: Collection[Path], excluded: Path | None) -> Snapshot:
    snapshot: Snapshot = {}
    input_paths = set(map(str, paths))
    stack = list(input_paths)
    while stack:
        path = stack.pop()
        with suppress(OSError):  # What cannot be read is absent, until it can be.
            stat = os.lstat(path)
            if not S_ISDIR(stat.st_mode):
                snapshot[path] = stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
            elif path != str(excluded) and (
                path in input_paths or not find_directory_skip_reason(Path(path))
            ):
                with os.scandir(path) as entries:
                    stack += (e.path for e in entries if e.name[0] != "." or e.name == GITIGNORE)
                snapshot[path] = ()
    return snapshot
