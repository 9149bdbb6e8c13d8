"""Select the files of a directory to read."""

import os
import re
from collections.abc import Callable, Iterator, Sequence, Set
from contextlib import suppress
from functools import cache
from pathlib import Path

from pathspec import GitIgnoreSpec

from qdrant_lir.filesystem.decoding import read_text
from qdrant_lir.filesystem.paths import path_exists
from qdrant_lir.settings import MANIFEST_FILE

Rules = Sequence[tuple[Path, GitIgnoreSpec]]
Entry = tuple[Path, str | OSError | None]  # a path, and its skip reason or listing error

GITIGNORE = ".gitignore"
IGNORED = "ignored by git"  # a skip reason

# Files of these names contain secrets. A page about secrets, such as credentials.html, does not.
_SECRETS = re.compile(
    r"""(
        (.*[._-])? (secrets|credentials|passwords|access_?keys) ([._-].*)?
      | (.*[._-])? (secret|creds) (\..*)?
      | client_secret.* | service[_-]?account([_-]?key)? | .*firebase-adminsdk.* | api[_-]?keys?
      | token | vault | kubeconfig
    ) \. (ya?ml|toml|ini|cfg|json|xml) (\.gz)?
    | (secrets?|credentials|passwords|api[_-]?keys?) \. (txt|csv|sh)
    | .*_(credentials|accesskeys)\.csv | auth\.json | wp-config\.php""",
    re.VERBOSE | re.IGNORECASE,
)
# One of these is in every environment that venv, virtualenv, uv or conda makes.
_ENVIRONMENT_MARKERS = (
    "pyvenv.cfg",
    "conda-meta",
    "bin/activate_this.py",
    "Scripts/activate_this.py",
)
_PACKAGE_DIRECTORIES = {"node_modules", "bower_components", "site-packages", "__pypackages__"}


def walk_directory(
    root: Path, exclude: Sequence[str], only: Set[Path] | None = None
) -> Iterator[Entry]:
    """Yield every file under the resolved `root` in order of name, or those under `only`."""
    repository = next((path for path in (root, *root.parents) if (path / ".git").exists()), root)
    parents = [parent for parent in reversed(root.parents) if parent.is_relative_to(repository)]
    inherited = [rule for parent in parents for rule in _read_gitignore(parent)]
    if is_matched(inherited, root):  # The user named this directory.
        inherited = []
    ancestors = {parent for path in only or () for parent in path.parents}
    is_within = cache(lambda path: not (only or set()).isdisjoint((path, *path.parents)))

    def is_selected(path: Path) -> bool:
        return only is None or path in only or path in ancestors or is_within(path.parent)

    excluded = [(root, GitIgnoreSpec.from_lines(exclude))] if exclude else []
    return _walk_entries(root, inherited, excluded, is_selected)


def _walk_entries(
    directory: Path, ignored: Rules, excluded: Rules, is_selected: Callable[[Path], bool]
) -> Iterator[Entry]:
    try:
        entries = sorted(filter(is_selected, directory.iterdir()))
        ignored = [*ignored, *_read_gitignore(directory)]
    except OSError as error:
        yield directory, error
        return
    if (directory / "corpus.jsonl").is_file() and (directory / "queries.jsonl").is_file():
        # The other files of a BEIR directory are not documents.
        entries = [path for path in entries if path.name == "corpus.jsonl"]
    for path in entries:
        if reason := _find_skip_reason(path, ignored, excluded):
            yield path, reason
        elif path.is_dir():
            yield from _walk_entries(path, ignored, excluded, is_selected)
        else:
            yield path, None


def _find_skip_reason(path: Path, ignored: Rules, excluded: Rules) -> str | None:
    if path.name.startswith((".", "~$")):  # Office keeps a "~$" lock file beside each open file.
        return "hidden"
    if is_matched(excluded, path):
        return "excluded"
    if is_matched(ignored, path):
        return IGNORED
    if path.is_symlink():
        return "a link"
    if path.is_dir():
        return find_directory_skip_reason(path)
    if _SECRETS.fullmatch(path.name):
        return "may hold secrets"
    return None if path.is_file() else "not a regular file"


def find_directory_skip_reason(directory: Path) -> str | None:
    if directory.name in _PACKAGE_DIRECTORIES:
        return "installed packages"
    if any(os.path.lexists(directory / marker) for marker in _ENVIRONMENT_MARKERS):
        return "a virtual environment"
    return "an index" if os.path.lexists(directory / MANIFEST_FILE) else None


def read_parent_rules(directory: Path) -> Rules:
    """Return the rules of every readable .gitignore above `directory`, outermost first."""
    rules: list[tuple[Path, GitIgnoreSpec]] = []
    for parent in reversed(directory.parents):
        with suppress(OSError, ValueError):
            rules += _read_gitignore(parent)
    return rules


def _read_gitignore(directory: Path) -> Rules:
    file = directory / GITIGNORE
    if not (path_exists(file) and file.is_file()):
        return []
    return [(directory, GitIgnoreSpec.from_lines(read_text(file).splitlines()))]


def is_matched(rules: Rules, path: Path) -> bool:
    """Return whether `rules` match `path`. The innermost applicable rule takes precedence."""
    slash = "/" if rules and path.is_dir() else ""
    results = (
        spec.check_file(path.relative_to(base).as_posix() + slash).include
        for base, spec in reversed(rules)
    )
    return next((result for result in results if result is not None), False)
