"""Distinguish a missing path from an inaccessible one."""

from pathlib import Path


def path_exists(path: Path) -> bool:
    """Return whether `path` exists. Propagate permission and I/O errors."""
    try:
        path.stat()
    except FileNotFoundError, NotADirectoryError:
        return False
    return True
