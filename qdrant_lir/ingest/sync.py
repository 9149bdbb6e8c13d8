"""Decide which of the stored documents that an ingest did not see are removed by a sync."""

from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path

from qdrant_lir.collection import ids
from qdrant_lir.collection.collection import Collection
from qdrant_lir.collection.documents import iter_complete_documents, iter_states
from qdrant_lir.collection.payload import StoredDocument, Version
from qdrant_lir.ingest.changes import hash_metadata
from qdrant_lir.ingest.report import Report
from qdrant_lir.ingest.roots import Roots
from qdrant_lir.readers.coverage import Coverage, find_empty_ancestor, is_gone, list_ancestors
from qdrant_lir.readers.fields import has_id_from_path
from qdrant_lir.records import Document, join_root, make_relative_to_cwd
from qdrant_lir.stores.types import Not

Covers = Callable[[str], bool]
MAX_UNCONFIRMED_REMOVALS = 10  # documents, where those are all that a path has


class Sync:
    """Create one before an ingest writes, and pass the documents through `observe_documents`."""

    def __init__(self, collection: Collection, covers: Covers, roots: Roots, *, yes: bool) -> None:
        self._collection, self._covers, self._yes = collection, cache(covers), yes
        self._coverage = covers if isinstance(covers, Coverage) else None
        self._partly_covered: set[str] = set()  # input paths with documents outside this run
        found = iter_states(collection, self._find_keys_in_scope())
        self.states = {state.version.key: state for state in found}
        self._paths = dict(self._resolve_paths(roots))  # by key, of the removable documents
        self._gone_paths = set(filter(is_gone, set(self._paths.values()) if self._coverage else ()))
        gone = [self.states[k].version for k, p in self._paths.items() if p in self._gone_paths]
        self._gone_keys = {version.content_hash: version.key for version in gone}
        overridden = iter_complete_documents(collection, (v.key for v in gone if v.overrides))
        self._gone_overrides = {_hash_stored(old): old.version.overrides for old in overridden}
        self._file_hashes: Counter[str] = Counter()  # by path: the sum of its documents' hashes

    def find_reuse_key(self, version: Version) -> str | None:
        """Return the key of a document with the same content whose file is gone."""
        return self._gone_keys.get(version.content_hash)

    def observe_documents(self, documents: Iterable[Document]) -> Iterator[Document]:
        """Yield `documents`. One whose file has moved gets the overrides that it had before."""
        for document in documents:
            if self._gone_paths and isinstance(document, Document) and has_id_from_path(document):
                digest = _hash_without_path(document, hash_metadata(document)[0])
                self._file_hashes[join_root(document.root, document.source)] += digest
                overrides = self._gone_overrides.get(digest)
                if overrides and self._collection.get_key(document.id) not in self.states:
                    yield replace(document, overrides=document.overrides or overrides)
                    continue
            yield document

    def find_missing_record_ids(self, seen: Container[str]) -> set[str]:
        """Return the ids of the withdrawn records that a file outside this run could contain."""
        if not (self._coverage and self._coverage.is_partial):
            return set()
        missing = (self.states[key].version for key in self._paths if key not in seen)
        return {v.id for v in missing if not has_id_from_path(v) and self._is_withdrawn(v.key)}

    def find_keys_to_remove(self, seen: Container[str], report: Report) -> set[str]:
        unseen = {key: path for key, path in self._paths.items() if key not in seen}
        moved = self._find_moved_keys(unseen)
        keys = moved | set(filter(self._is_withdrawn, unseen))
        if self._coverage:
            skipped = (unseen[key] for key in unseen.keys() - keys)
            report.kept = sum(map(cache(self._coverage.includes_source), skipped))
        if keys and not self._yes:
            keys -= self._guard_empty_directories(keys, report)
            keys -= self._guard_input_paths(keys - moved, report)
        report.moved = len(keys & moved)
        return keys

    def _is_withdrawn(self, key: str) -> bool:
        """Return whether an unseen document's source no longer offers it."""
        path, coverage = self._paths[key], self._coverage
        # `explicit` is None for a document of an earlier release, which may have been named.
        was_discovered = self.states[key].version.explicit is False
        return self._covers(path) or bool(was_discovered and coverage and coverage.is_ignored(path))

    def _find_keys_in_scope(self) -> set[str] | None:
        """Return None for all keys. A run over a few changed paths reads only their documents."""
        coverage, collection = self._coverage, self._collection
        if not coverage or coverage.only is None or not coverage.is_partial:
            return None
        scope = collection.match_source_paths(coverage.only)
        self._partly_covered = {
            make_relative_to_cwd(str(path))
            for path in coverage.paths
            if collection.has_any((*collection.match_source_paths([path]), Not(scope[0])))
        }
        return {
            ids.get_document_key(point.id)
            for point in collection.scroll_points(scope, fields=False)
        }

    def _resolve_paths(self, roots: Roots) -> Iterator[tuple[str, str]]:
        """Yield the key and the file path of each document that does not belong to another root."""
        for key, state in self.states.items():
            version = state.version
            if not self._coverage:
                yield key, version.source
            elif not roots.are_distinct(version.root, root := self._coverage.root):
                yield key, join_root(version.root and (root or version.root), version.source)

    def _find_moved_keys(self, unseen: dict[str, str]) -> set[str]:
        """Return the documents of the missing files whose content was read at another path."""
        if not (self._coverage and self._file_hashes):
            return set()
        complete_files = self._coverage.complete_files
        read_hashes = {total for path, total in self._file_hashes.items() if path in complete_files}
        gone = {key: path for key, path in unseen.items() if path in self._gone_paths}
        gone_hashes: Counter[str] = Counter()
        for stored in iter_complete_documents(self._collection, gone):
            gone_hashes[gone[stored.version.key]] += _hash_stored(stored)
        return {key for key, path in gone.items() if gone_hashes.get(path) in read_hashes}

    def _guard_empty_directories(self, keys: set[str], report: Report) -> set[str]:
        """Return the keys to keep because their files were under a directory that is now empty."""
        by_cause: dict[str, set[str]] = defaultdict(set)
        find_empty = cache(find_empty_ancestor)
        for key in keys:
            path = self._paths[key]
            if path in self._gone_paths and (directory := find_empty(Path(path).parent)):
                name = make_relative_to_cwd(str(directory))
                by_cause[f"{name} is empty, as a drive that is not mounted would be"].add(key)
        return _refuse_mass_removals(by_cause, report)

    def _guard_input_paths(self, keys: set[str], report: Report) -> set[str]:
        """Return the keys to keep because they are all that an input path has in the index."""
        by_path: dict[str, set[str]] = defaultdict(set)
        find_input_paths = cache(self._find_input_paths)
        for key, source in self._paths.items():
            for path in find_input_paths(source):
                by_path[path].add(key)
        by_cause = {
            f"{path} no longer has any of what was indexed from it": path_keys
            for path, path_keys in by_path.items()
            if path_keys <= keys and path not in self._partly_covered
        }
        return _refuse_mass_removals(by_cause, report)

    def _find_input_paths(self, source: str) -> list[str]:
        if not self._coverage:
            return ["The source"] if self._covers(source) else []
        paths = self._coverage.paths
        return [make_relative_to_cwd(str(path)) for path in list_ancestors(source) if path in paths]


def _refuse_mass_removals(by_cause: dict[str, set[str]], report: Report) -> set[str]:
    kept: set[str] = set()
    for cause, keys in sorted(by_cause.items()):
        if len(keys) > MAX_UNCONFIRMED_REMOVALS:
            report.problems.append(format_refusal(cause, len(keys)))
            kept |= keys
    return kept


def format_refusal(cause: str, document_count: int) -> str:
    return (
        f"{cause}, so the sync kept {document_count:,} documents that it would have removed. "
        "If they really are gone, run it again with --yes."
    )


def _hash_stored(stored: StoredDocument) -> int:
    return _hash_without_path(stored.to_document(), stored.version.metadata_hash)


def _hash_without_path(document: Document, metadata_hash: str) -> int:
    """Hash `document`, omitting a title that may derive from its file name."""
    title = "" if document.id == document.source else document.title
    return hash((title, document.text, metadata_hash))
