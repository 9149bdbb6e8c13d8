"""Filter conditions for the documents of some files, directories and globs."""

import glob
import os
import re
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from itertools import takewhile
from pathlib import PurePath

from qdrant_lir.collection import features
from qdrant_lir.collection.collection import Collection
from qdrant_lir.collection.payload import FIRST_PASSAGES, PATHS, list_paths
from qdrant_lir.collection.probes import Prober
from qdrant_lir.errors import UsageError
from qdrant_lir.records import make_relative_to_cwd, replace_surrogates
from qdrant_lir.stores.types import Filter, HasId, HasSubstring, IsEmpty, Or

_WILDCARD = re.compile(r"[*?\[]")
_NON_LITERAL = re.compile(r"[*?/]|\[.*\]")
_EXTENSION_GLOB = re.compile(r"\*\*/\*(\.\w+)")


def match_paths(paths: Iterable[str], prober: Prober, *, must_exist: bool) -> Filter:
    """Return the filter for any of `paths`. With `must_exist`, each must match a stored source."""
    filters = []
    for path in paths:
        if not path.strip() or "\0" in path:
            raise UsageError(
                "A path is empty, as an unset variable leaves it. Name a file or directory."
            )
        path = replace_surrogates(path)
        filter = prober.collection.match_source_paths(_list_spellings(path))
        if _WILDCARD.search(path) and not _is_stored_literally(path, filter, prober):
            filter = _match_glob(path, prober)
        if must_exist and not prober.has_match(filter):
            raise UsageError(_describe_missing_path(path, prober.collection))
        filters.append(filter)
    return filters[0] if len(filters) == 1 else (Or(filters or [(HasId([]),)]),)


def _list_spellings(path: str) -> list[PurePath]:
    """Return `path` as absolute, with symlinks resolved, and relative to an ingest root."""
    spellings = [os.path.abspath(path), os.path.realpath(path)]  # noqa: PTH100 (it keeps links)
    if (relative := os.path.normpath(path)) != os.curdir:  # "." is this directory, not every root.
        spellings.append(relative)
    return [PurePath(replace_surrogates(spelling)) for spelling in spellings]


def _is_stored_literally(path: str, filter: Filter, prober: Prober) -> bool:
    """Return whether `path` matches as a literal, as `app/[id]/page.tsx` may."""
    return prober.may_match(filter) if "*" in path else prober.has_match(filter)


def _match_glob(pattern: str, prober: Prober) -> Filter:
    """Return the filter for `pattern`. A leading wildcard matches at any depth."""
    collection, parts = prober.collection, PurePath(pattern).parts
    literal = list(takewhile(lambda part: not _WILDCARD.search(part), parts))
    tail = "/".join(parts[len(literal) :])
    directories = _list_spellings(str(PurePath(*literal))) if literal else []
    scope = collection.match_source_paths(directories) if literal else ()
    if not literal and parts[0] != "**":
        tail = f"**/{tail}"
    extension = _EXTENSION_GLOB.fullmatch(tail)
    if extension and _has_features_throughout(prober):
        return scope + features.match_features(features.format_extension(extension[1]))
    prefixes = "|".join(
        re.escape(directory.as_posix().rstrip("/") + "/") for directory in directories
    )
    suffix = glob.translate(tail, recursive=True, include_hidden=True, seps="/")
    is_match = re.compile(
        f"(?:{prefixes or '/?'}){suffix.removesuffix(r'\z').removesuffix(r'\Z')}(/|$)"
    ).match
    sources = _iter_sources(collection, scope, max(_NON_LITERAL.split(tail), key=len))
    return collection.match_source_paths(
        {PurePath(source) for source in sources if source and is_match(source)}
    )


def _has_features_throughout(prober: Prober) -> bool:
    is_indexed = prober.collection.is_indexed(features.FIELD)
    old_passages = (*features.WITHOUT_FEATURES, *FIRST_PASSAGES)
    return is_indexed and not prober.may_match(old_passages)


def _iter_sources(collection: Collection, scope: Filter, substring: str = "") -> Iterator[str]:
    """Yield each source as it is stored and joined to its root, or only those with `substring`."""
    if collection.store.capabilities.substring_match and collection.is_indexed(PATHS):
        narrowed = (*scope, HasSubstring(PATHS, substring)) if substring else scope
        if (paths := collection.list_distinct_values(PATHS, narrowed)) is not None:
            yield from paths
            scope += (IsEmpty(PATHS),)  # An earlier release stored these.
    points = collection.scroll_points(scope + FIRST_PASSAGES, ["source", "root"], page=10_000)
    for root, source in {(p.payload.get("root", ""), p.payload["source"]) for p in points}:
        yield from list_paths(root, source)


def _describe_missing_path(path: str, collection: Collection) -> str:
    sources = filter(None, _iter_sources(collection, ()))
    files = {PurePath(make_relative_to_cwd(source)) for source in sources}
    paths_by_name: dict[str, list[str]] = {}
    for known in sorted({*files, *(parent for file in files for parent in file.parents)}):
        paths_by_name.setdefault(known.name.lower(), []).append(str(known))
    name = _WILDCARD.sub("", PurePath(path).name).lower()
    close = [p for n in get_close_matches(name, paths_by_name, 3) for p in paths_by_name[n]]
    if nearest := get_close_matches(path, close, 3, cutoff=0):
        hint = f"Did you mean {' or '.join(nearest)}?"
    else:
        hint = f"Stored sources include: {', '.join(sorted(map(str, files))[:3]) or 'none'}."
    return f'The path "{path[:200]}" matches no stored source. {hint}'
