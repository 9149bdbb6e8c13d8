"""Which sources a run has examined, and so which documents a sync may remove."""

import os
from pathlib import Path

from qdrant_lir.records import replace_surrogates


class Coverage:
    """The type of `Files.covers`."""

    def __init__(self, root: str = "", only: set[Path] | None = None) -> None:
        self.only = only  # if set, the run examines only these parts of its input paths
        self.root = root  # the directory that the run's sources are relative to, if any
        self.paths: set[Path] = set()  # the input paths that exist, resolved
        self.ignored_paths: set[Path] = set()  # the files and directories that .gitignore excludes
        self.complete_files: set[str] = set()  # files whose documents were all read

    def __call__(self, source: str) -> bool:
        """Return whether a document of `source` that the run did not see no longer exists."""
        return self.includes_source(source) and (source in self.complete_files or is_gone(source))

    @property
    def is_partial(self) -> bool:
        return self.only is not None and not self.paths <= self.only

    def includes_source(self, source: str) -> bool:
        ancestors = set(list_ancestors(source) if source else ())
        return bool(ancestors & self.paths) and (self.only is None or bool(ancestors & self.only))

    def is_ignored(self, source: str) -> bool:
        """Return whether .gitignore excludes `source` from the nearest input path above it."""
        for path in list_ancestors(source) if self.ignored_paths else ():
            if path in self.paths or path in self.ignored_paths:
                return path not in self.paths and self.includes_source(source)
        return False


def list_ancestors(source: str) -> list[Path]:
    """Return the path itself and every directory above it, innermost first."""
    return [Path(source), *Path(source).parents]


def is_gone(source: str) -> bool:
    """Return whether no file is at `source`. Return False behind a symlink or on an I/O error."""
    if not Path(source).is_absolute():
        return False
    for path in list_ancestors(source):
        try:
            path.lstat()
        except FileNotFoundError, NotADirectoryError:
            continue
        except OSError, ValueError:
            return False
        if os.path.realpath(path) != str(path):
            return False
        if path == Path(source):
            return path.is_dir()
        # A name that is not valid Unicode is stored with U+FFFD, so compare it in that form.
        missing_name = Path(source).relative_to(path).parts[0]
        names = (replace_surrogates(entry.name) for entry in path.glob("*"))
        return "\ufffd" not in missing_name or missing_name not in names
    return False


def find_empty_ancestor(path: Path) -> Path | None:
    """Return the outermost directory at or above `path` that has no files, like a mount point."""
    empty = None
    for directory in filter(Path.is_dir, (path, *path.parents)):
        if _contains_file(directory):
            break
        empty = directory
    return empty


def _contains_file(directory: Path) -> bool:
    """Return whether `directory` has a non-hidden file. An empty mount point may have `.keep`."""
    for _, subdirectories, files in os.walk(directory):
        subdirectories[:] = [name for name in subdirectories if not name.startswith(".")]
        if not all(name.startswith(".") for name in files):
            return True
    return False
