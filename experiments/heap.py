"""Monitor a process's anonymous memory, which excludes the engine's mapped files.

The monitor is a separate process, because the engine holds the GIL when the heap is largest.
"""

import select
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path


def read_heap_bytes(pid: int) -> int:
    return int(Path(f"/proc/{pid}/status").read_text().split("RssAnon:")[1].split()[0]) * 1024


def watch_heap(pid: int) -> Callable[[], int]:
    """Start monitoring `pid`. Return a function that stops and returns the peak in bytes."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    watcher = subprocess.Popen([sys.executable, __file__, str(pid)], **pipes)
    return lambda: int(watcher.communicate()[0])


if __name__ == "__main__":
    peak = 0
    with suppress(OSError, IndexError):  # The process has ended.
        while not select.select([sys.stdin], [], [], 0.05)[0]:
            peak = max(peak, read_heap_bytes(int(sys.argv[1])))
    print(peak)
