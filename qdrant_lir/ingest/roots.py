"""Tell two distinct roots from one root that has moved, as from CI to a laptop."""

from collections import defaultdict
from functools import cached_property
from pathlib import Path

from qdrant_lir.collection.collection import Collection
from qdrant_lir.collection.documents import iter_states
from qdrant_lir.filesystem.paths import path_exists


class Roots:
    def __init__(self, collection: Collection) -> None:
        self._collection = collection
        self._has_moved: dict[tuple[str, str], bool] = {}

    def are_distinct(self, stored_root: str, new_root: str) -> bool:
        """Return whether the roots differ. A missing root whose files mostly moved does not."""
        if not stored_root or not new_root or stored_root == new_root:
            return False
        if (pair := (stored_root, new_root)) not in self._has_moved:
            files = self._sources_by_root[stored_root] if _is_missing(Path(stored_root)) else ()
            found_count = sum(Path(new_root, file).is_file() for file in files)
            self._has_moved[pair] = found_count > 0 and 2 * found_count >= len(files)
        return not self._has_moved[pair]

    @cached_property
    def _sources_by_root(self) -> dict[str, set[str]]:
        sources = defaultdict(set)
        for state in iter_states(self._collection):
            sources[state.version.root].add(state.version.source)
        return sources


def _is_missing(root: Path) -> bool:
    """Return False if a permission or I/O error hides whether `root` exists."""
    try:
        return not (path_exists(root) and root.is_dir())
    except OSError:
        return False
