"""Compare incoming documents with their stored versions."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from qdrant_lir.collection import ids, versions
from qdrant_lir.collection.collection import Collection
from qdrant_lir.collection.documents import DocumentState, iter_states
from qdrant_lir.collection.payload import Version
from qdrant_lir.concurrency.streams import iter_batches
from qdrant_lir.errors import InputError
from qdrant_lir.ingest.report import Report
from qdrant_lir.ingest.roots import Roots
from qdrant_lir.ingest.tenants import select_view
from qdrant_lir.readers.file_metadata import split_file_metadata
from qdrant_lir.records import Document, join_root, make_relative_to_cwd

# A lookup covers this many characters, and so at most 200 documents.
LOOKUP_CHARACTERS, MIN_DOCUMENT_CHARACTERS = 400_000, 2_000

type FileLocation = tuple[str, str]  # (root, source)


@dataclass(frozen=True, slots=True)
class Change:
    """A version to write. Its passage count is known only once the document is chunked."""

    document: Document
    version: Version
    previous: Version | None = None  # the stored version that it replaces
    reuse_key: str | None = None  # of a stored document that may have the same content
    is_metadata_only: bool = False  # whether a payload update of `previous` is enough


class ChangeFinder:
    def __init__(
        self,
        collection: Collection,
        report: Report,
        roots: Roots | None,
        find_reuse_key: Callable[[Version], str | None] | None = None,
        cached_states: Mapping[str, DocumentState] | None = None,
    ) -> None:
        """Without `roots`, as in a copy, a document replaces one of any root.

        `cached_states` may be stale, so they are used only to recognise unchanged documents.
        """
        self._collection, self._report, self._roots = collection, report, roots
        self._find_reuse_key, self._cached_states = find_reuse_key, cached_states or {}
        self.seen: dict[str, tuple[int, str]] = {}  # by key: a hash of the document, its location
        self.duplicates: dict[str, set[FileLocation]] = defaultdict(set)  # other files, by key

    def find_changes(self, documents: Iterable[Document]) -> Iterator[list[Change]]:
        """Yield the changes to write, one lookup at a time, and count them in the report."""
        for batch in iter_batches(
            self._drop_duplicates(documents), LOOKUP_CHARACTERS, _measure_item
        ):
            candidates = [
                (document, version)
                for document, version in batch
                if not _is_up_to_date(self._cached_states.get(version.key), version)
            ]
            self._report.unchanged += len(batch) - len(candidates)
            view = select_view(self._collection, (version for _, version in candidates))
            keys = [version.key for _, version in candidates]
            stored = {state.version.key: state for state in iter_states(view, keys)}
            order = versions.compute_next_order(stored.values())
            changes = [
                change
                for document, new in candidates
                if (
                    change := self._diff_documents(
                        document, replace(new, order=order), stored.get(new.key)
                    )
                )
            ]
            self._report.pending += len(changes)
            yield changes

    def _drop_duplicates(self, documents: Iterable[Document]) -> Iterator[tuple[Document, Version]]:
        for number, document in enumerate(documents, 1):
            if not isinstance(document, Document):
                raise InputError(
                    f"Item {number} is a {type(document).__name__}. Make it a Document."
                )
            version = build_version(document, self._collection.tenant or document.tenant or None)
            digest = hash((version.content_hash, version.metadata_hash))
            location = document.location or f"document {number}"
            if version.key not in self.seen:
                self.seen[version.key] = digest, location
                yield document, version
            elif (first := self.seen[version.key])[0] == digest:
                self.duplicates[version.key].add((version.root, version.source))
            else:
                self._report.problems.append(
                    f'{location}: The id "{document.id}" is also at {first[1]}, with other '
                    "content. The first is kept. Give each its own id."
                )

    def _diff_documents(
        self, document: Document, new: Version, state: DocumentState | None
    ) -> Change | None:
        """Count `document` in the report, and return its change if it must be written."""
        report = self._report
        reuse_key = self._find_reuse_key(new) if self._find_reuse_key else None
        if state is None or state.current is None:
            report.added += 1
            return Change(document, new, reuse_key=reuse_key)
        old = state.current
        if self._roots and self._roots.are_distinct(old.root, new.root):
            self._report_root_conflict(document, old, new)
            return None
        if _is_up_to_date(state, new):
            report.unchanged += 1
            return None
        new = _inherit_fields(old, new)
        if new.other_sources:
            self.duplicates.setdefault(new.key, set())
        if not state.is_complete or old.content_hash != new.content_hash:
            report.changed += 1
            if old.source not in ("", new.source):
                report.overwritten[old.source] = report.overwritten.get(old.source, 0) + 1
            return Change(document, new, old, reuse_key)
        if _get_visible_fields(old) == _get_visible_fields(new):
            report.unchanged += 1
        else:
            report.retagged += 1
        # Only a newer version may delete the orphan points of an unfinished write.
        is_in_place = _get_origin(old) == _get_origin(new) and not state.orphan_points
        return Change(document, new, old, reuse_key, is_metadata_only=is_in_place)

    def _report_root_conflict(self, document: Document, old: Version, new: Version) -> None:
        if (old.content_hash, old.metadata_hash) == (new.content_hash, new.metadata_hash):
            self._report.unchanged += 1
            self.duplicates[new.key].add((new.root, new.source))
        else:
            self._report.problems.append(
                f'{document.location}: The id "{new.id}" belongs to a document of the root '
                f"{make_relative_to_cwd(old.root)}, which is kept. Set --root to a directory above "
                "both, or delete that document first."
            )


def build_version(document: Document, tenant: str | None, order: int = 0) -> Version:
    metadata_hash, modified = hash_metadata(document)
    return Version(
        key=ids.compute_document_key(document.id, tenant),
        id=document.id,
        tenant=tenant,
        source=document.source,
        root=document.root,
        url=document.url,
        content_hash=ids.compute_content_hash(document),
        metadata_hash=metadata_hash,
        passages=0,
        order=order,
        stamp=versions.generate_stamp(),
        explicit=document.explicit,
        overrides=document.overrides,
        modified=modified,
    )


def hash_metadata(document: Document) -> tuple[str, str]:
    """Return the hash of the metadata without the `file` fields, and `file.modified`."""
    metadata, modified = split_file_metadata(document)
    hashed = Document(document.id, "", metadata=metadata) if modified else document
    return ids.compute_metadata_hash(hashed), modified


def _is_up_to_date(state: DocumentState | None, new: Version) -> bool:
    if state is None or not state.is_complete or state.orphan_points:
        return False
    old = state.version
    # Appending a row to a file must not rewrite its other rows, so those keep their time.
    is_record = new.id != new.source and bool(old.modified and new.modified)
    return (
        (old.content_hash, old.metadata_hash) == (new.content_hash, new.metadata_hash)
        and _get_origin(old) == _get_origin(new)
        and new.overrides in ("", old.overrides)
        and (is_record or old.modified == new.modified)
        and bool(old.explicit or not new.explicit)
    )


def _inherit_fields(old: Version, new: Version) -> Version:
    """Return `new` with the fields that outlive the version `old`."""
    old_location, new_location = (old.root, old.source), (new.root, new.source)
    other_sources = set(old.other_sources) if old.content_hash == new.content_hash else set()
    if old.content_hash == new.content_hash and Path(join_root(*old_location)).is_absolute():
        other_sources.add(old_location)
    return replace(
        new,
        overrides=new.overrides or old.overrides,
        explicit=(old.source == new.source and old.explicit) or new.explicit,
        other_sources=frozenset(other_sources - {new_location}),
    )


def _get_origin(version: Version) -> tuple[str, str, str]:
    return version.root, version.source, version.url


def _get_visible_fields(version: Version) -> tuple[str, str, str]:
    return version.metadata_hash, version.overrides, version.url


def _measure_item(item: tuple[Document, Version]) -> int:
    return max(len(item[0].text), MIN_DOCUMENT_CHARACTERS)
