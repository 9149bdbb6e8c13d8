"""The public API. Every interface calls `Index`, which delegates to the other packages."""

import builtins
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, Any, Literal, Self, Unpack

from qdrant_lir.collection.choices import get_stored_settings, resolve_copy_settings
from qdrant_lir.collection.collection import Collection
from qdrant_lir.collection.documents import iter_complete_documents
from qdrant_lir.collection.fusion_weights import copy_weights, write_weights
from qdrant_lir.collection.manifest import Manifest
from qdrant_lir.collection.payload import Version
from qdrant_lir.collection.payload_indexes import create_standard_indexes
from qdrant_lir.collection.probes import Prober
from qdrant_lir.concurrency.streams import map_threaded
from qdrant_lir.encoding.protocol import TextEncoder
from qdrant_lir.errors import InputError, NoIndexError, UsageError
from qdrant_lir.ingest import deletion, maintenance
from qdrant_lir.ingest.deletion import Ids
from qdrant_lir.ingest.report import Progress, Report, ignore_progress
from qdrant_lir.readers import exported
from qdrant_lir.readers.protocol import DocumentSource
from qdrant_lir.records import Document, Hit, Listing, replace_surrogates
from qdrant_lir.search import hits, listing, rerank, run
from qdrant_lir.search.examples import build_example_query
from qdrant_lir.search.fusion import DEFAULT_WEIGHTS
from qdrant_lir.search.query import Query
from qdrant_lir.search.replay import SavedCandidates
from qdrant_lir.search.strategy import get_default_mode, get_required_stages
from qdrant_lir.search.where import build_filter, is_empty_where
from qdrant_lir.session import IndexSession
from qdrant_lir.settings import (
    ConnectionSettings,
    SearchRequest,
    SearchSettings,
    Settings,
    validate_settings,
)
from qdrant_lir.settings.keywords import (
    ConnectKeywords,
    FilterKeywords,
    OpenKeywords,
    Paths,
    RequestKeywords,
    SearchKeywords,
    Where,
)
from qdrant_lir.settings.sources import drop_overridden
from qdrant_lir.stages.vectorizer import Vectorizer
from qdrant_lir.stores.protocol import Store
from qdrant_lir.stores.types import Filter

if TYPE_CHECKING:
    from qdrant_client import QdrantClient

    from qdrant_lir.evaluation.tuning import TuningReport
    from qdrant_lir.ingest.repair import IntegrityReport
    from qdrant_lir.readers.files import Files
    from qdrant_lir.search.explain import Alignment


class Index:
    """Late-interaction search over one Qdrant collection.

    Create an instance with `open` or `connect`. It is thread-safe and a context manager, and
    `len(index)` is its document count.
    """

    def __init__(self, session: IndexSession, tenant: str | None, *, owned: bool = True) -> None:
        self._session, self._tenant, self._owned = session, tenant, owned

    @classmethod
    def open(
        cls,
        path: str | Path | None = None,
        *,
        create: bool = True,
        encoder: TextEncoder | None = None,
        **settings: Unpack[OpenKeywords],
    ) -> Self:
        """Open the embedded index at `path`, or the one that `url` and `collection` specify.

        A missing index is created, or raises NoIndexError if `create` is False. `encoder` shares a
        loaded model. `settings` override the environment and the settings file.
        """
        return cls.from_settings(_load_settings(path, settings), create=create, encoder=encoder)

    @classmethod
    def connect(
        cls,
        client: "QdrantClient",
        collection: str,
        *,
        create: bool = True,
        encoder: TextEncoder | None = None,
        **settings: Unpack[ConnectKeywords],
    ) -> Self:
        """Open `collection` through `client`, which the caller must close. See `open`."""
        from qdrant_lir.stores.remote.store import RemoteStore

        loaded = Settings.load(**settings)
        store = RemoteStore(client, collection, loaded)
        return cls(IndexSession.open(loaded, store, create=create, encoder=encoder), loaded.tenant)

    @classmethod
    def from_settings(
        cls, settings: Settings, *, create: bool = True, encoder: TextEncoder | None = None
    ) -> Self:
        """Open the index that already loaded `settings` specify."""
        return cls(IndexSession.open(settings, create=create, encoder=encoder), settings.tenant)

    @classmethod
    @contextmanager
    def open_for_source(
        cls, settings: Settings, source: DocumentSource, *, dry_run: bool = False
    ) -> Iterator[tuple[Self, DocumentSource]]:
        """Yield the index and the source to ingest. Validate `source` before creating an index."""
        from qdrant_lir.ingest.sample import validate_new_source

        with tempfile.TemporaryDirectory() as temporary:
            try:
                index = cls.from_settings(settings, create=False)
            except NoIndexError:
                source = validate_new_source(source, check_script=not settings.has_explicit_model)
                index = cls.from_settings(
                    settings.replace_location(Path(temporary)) if dry_run else settings
                )
            with index:
                yield index, source

    @staticmethod
    def check_at(
        path: str | Path | None = None, *, repair: bool = False, **settings: Unpack[OpenKeywords]
    ) -> "IntegrityReport":
        """Run `check` on an index that is not open, and may be too damaged to open."""
        from qdrant_lir.stores.locate import open_store

        loaded = _load_settings(path, settings)
        with (
            closing(open_store(loaded, create=False)) as store,
            store.lock_for_writing(exclusive=repair),
        ):
            return maintenance.check_index(store, loaded, repair=repair)

    def tenant(self, name: str) -> Self:
        """Return a view that is limited to the tenant `name`. It is closed with this index."""
        validate_settings(
            ConnectionSettings, {"tenant": "" if name is None else name}, "the arguments"
        )
        if self._tenant not in (None, name):
            raise UsageError(f'This index is limited to the tenant "{self._tenant}".')
        return type(self)(self._session, name, owned=False)

    @property
    def manifest(self) -> Manifest:
        """The stored description of the index: its model, settings and format."""
        return self._session.vectorizer.manifest

    @property
    def encoder(self) -> TextEncoder:
        """The index's model, with its prompts and lengths. Its tokens are ready for MaxSim."""
        return self._session.vectorizer.encoder.to_standalone()

    @property
    def store(self) -> Store:
        """The underlying store."""
        return self._session.store

    def add(self, documents: Iterable[Document]) -> Report:
        """Upsert `documents`. Raise InputError for an invalid one, after writing the rest."""
        report = self.ingest(documents)
        if problems := report.problems:
            more = f" ({len(problems) - 1} more problems)" if problems[1:] else ""
            raise InputError(problems[0] + more)
        return report

    def ingest(
        self,
        documents: Iterable[Document] | DocumentSource,
        *,
        sync: Callable[[str], bool] | bool | None = None,
        yes: bool = False,
        dry_run: bool = False,
        progress: Progress = ignore_progress,
    ) -> Report:
        """Add or replace `documents`, and list invalid records in `Report.problems`.

        `sync` removes the stored documents that were not read, if it returns True for their source;
        `sync=True` uses the `covers` method of `documents`. Removing every document under a path
        requires `yes`. `dry_run` writes nothing, and estimates the time and size. `progress` is
        called with the report so far.
        """
        from qdrant_lir.ingest import run

        with self._session.lock_for_writing(migrate=not dry_run) as vectorizer:
            job = run.IngestOptions(
                sync, yes, dry_run, progress, check_script=self._session.uses_implicit_model
            )
            return run.ingest_documents(self._get_view(vectorizer), vectorizer, documents, job)

    def watch(
        self,
        files: "Files",
        *,
        yes: bool = False,
        stop: Event | None = None,
        progress: Callable[["Files", Report], None] | None = None,
    ) -> Iterator[tuple["Files", Report]]:
        """Sync `files`, and then each change to them, until `stop` is set.

        Yield the files that each sync covered, with its report.
        """
        from qdrant_lir.readers.watching import watch_changes

        index_directory = self.store.directory and self.store.directory.resolve()
        for changed in watch_changes(files.resolve_watch_paths(), index_directory, stop or Event()):
            part = files.restrict_to(changed)
            on_progress = partial(progress or (lambda *_: None), part)
            yield part, self.ingest(part, sync=True, yes=yes, progress=on_progress)

    def delete(self, ids: Ids | None = None, *, where: Where = None, path: Paths = None) -> int:
        """Delete the documents that match all of `ids`, `where` and `path`, and return their count.

        A file's id may be given as a relative path. `path` names files, directories or globs.
        """
        with self._session.lock_for_writing(optional_indexes=False) as vectorizer:
            view = self._get_view(vectorizer)
            return deletion.delete_documents(
                view, _select_targets(view, ids, where, path, "delete")
            )

    def update_metadata(
        self,
        ids: Ids | None = None,
        *,
        where: Where = None,
        path: Paths = None,
        set: Mapping[str, Any] | None = None,
        unset: Iterable[str] | str | None = None,
    ) -> int:
        """Set and unset metadata of the documents that `delete` would select. Return their count.

        Nothing is encoded, each document changes atomically, and later ingests keep the change.
        """
        from qdrant_lir.ingest import metadata

        edits = metadata.parse_edits(set, unset)
        with self._session.lock_for_writing(exclusive=True) as vectorizer:
            view = self._get_view(vectorizer)
            targets = _select_targets(view, ids, where, path, "update")
            return metadata.update_metadata(view, targets, edits)

    def search(
        self, /, query: str | None = None, limit: int = 10, **options: Unpack[RequestKeywords]
    ) -> builtins.list[Hit]:
        """Return the best `limit` documents, or with `by="passage"` the best passages.

        Pass either `query`, or the id of a stored document as `like`. Raise UsageError for an
        invalid option or filter.
        """
        request = self._build_request({"limit": limit, **options})
        if (query is None) == (request.like is None) or (query is None and request.explain):
            raise UsageError("Give either a query, or `like` without `explain`.")
        if request.like is None:
            return self._run_query(query or "", request, run.run_search)
        example = self._find_version(request.like)
        return self._run_query(example, request, partial(run.run_search, excluded_key=example.key))

    def search_many(
        self, queries: Iterable[str], limit: int = 10, **options: Unpack[RequestKeywords]
    ) -> builtins.list[builtins.list[Hit]]:
        """Return the result of `search` for each query, using every core."""
        if isinstance(queries, str):
            raise UsageError("search_many takes a list of queries. Use search for one.")
        # Validating once also reads any iterator among the options only once.
        given: Any = self._build_request({"limit": limit, **options}).get_explicit_values(
            SearchRequest
        )
        search = partial(self.search, **given)
        return list(map_threaded(search, queries, self._session.settings.workers, ahead=64))

    def explain(self, query: str, hits: Sequence[Hit | Document]) -> builtins.list["Alignment"]:
        """Return for each of `hits` the similarity of its words to the words of `query`."""
        from qdrant_lir.search.explain import align_hits

        vectorizer = self._session.vectorizer
        return align_hits(vectorizer, vectorizer.wrap_query(query), hits)

    def rerank(
        self, query: str, candidates: Sequence[str], kind: Literal["ids", "texts"] | None = None
    ) -> builtins.list[Hit]:
        """Rank `candidates`, which are stored ids or plain texts, by MaxSim with `query`.

        Without `kind`, they are treated as ids if any of them is a stored id.
        """
        order = partial(rerank.rerank_candidates, candidates=candidates, kind=kind)
        return self._run_query(query, SearchRequest(mode="tokens"), order)

    def query_request(
        self, /, query: str, limit: int = 10, **options: Unpack[FilterKeywords]
    ) -> dict[str, Any]:
        """Return the keyword arguments of one `client.query_points` call for passages."""
        request = self._build_request({"limit": limit, **options})
        return self._run_query(query, request, run.build_query_arguments)

    def candidates(self, query: str, **options: Unpack[SearchKeywords]) -> builtins.set[str]:
        """Return the ids that a mode's first stages pass to its rescoring."""
        return self._run_query(query, self._build_request(options), run.find_candidate_documents)

    def documents(self, ids: Ids | None = None) -> Iterator[Document]:
        """Stream the stored documents: all of them, or those with `ids`."""
        view = self._session.run_read(self._get_view)
        keys = None if ids is None else deletion.resolve_keys(view, ids)
        return (stored.to_document() for stored in iter_complete_documents(view, keys))

    def passage(self, id: str, start: int = 0, *, context: int = 0) -> Hit:
        """Return the passage at a document's character `start`, with `context` on each side."""
        validate_settings(SearchRequest, {"context": context}, "the arguments")
        key = self._find_version(str(id)).key
        return self._session.run_read(
            lambda v: hits.read_passage(self._get_view(v), key, start, context)
        )

    def read_lines(self, id: str, line: int, end_line: int | None = None) -> Hit:
        """Return a document's lines from `line` to `end_line`, inclusive and counted from 1."""
        key = self._find_version(str(id)).key
        return self._session.run_read(
            lambda v: hits.read_lines(self._get_view(v), key, line, end_line)
        )

    def list(self, *, where: Where = None, path: Paths = None) -> Iterator[Listing]:
        """Stream the stored documents without their text, in no particular order."""
        return listing.iter_listings(*self._select_documents(where, path, self._get_view))

    def count(self, *, where: Where = None, path: Paths = None) -> int:
        """Return the number of matching documents, which is 0 for a path that has none."""
        view, filter = self._select_documents(where, path, self._get_view, paths_must_exist=False)
        return view.count_documents(filter)

    def count_by(
        self, field: str, *, where: Where = None, path: Paths = None
    ) -> builtins.list[tuple[Any, int]]:
        """Return each value of `field` with its document count, most frequent first."""
        view, filter = self._select_documents(where, path, self._get_view)
        return listing.count_by_field(view, filter, replace_surrogates(field))

    def export(self, *, where: Where = None, path: Paths = None) -> Iterator[dict[str, Any]]:
        """Stream JSON records that an ingest restores. With no tenant, they cover every tenant."""
        stored = listing.iter_documents(
            *self._select_documents(where, path, self._get_covered_view)
        )
        return (
            exported.to_record(document.to_document(), document.version.tenant)
            for document in stored
        )

    def tune(self, questions: str | Path | None = None, *, reset: bool = False) -> "TuningReport":
        """Fit the fusion weights to a table of questions, and store them if they beat the defaults.

        `reset` restores the defaults. Each tenant has its own weights. No document is encoded.
        """
        from qdrant_lir.evaluation import tuning

        if questions is None and not reset:
            raise UsageError("Give a table of questions to tune on, or reset.")
        defaults = DEFAULT_WEIGHTS[self.manifest.kind]
        report = tuning.TuningReport(dict(defaults))
        if questions is not None and not reset:
            request = SearchRequest(mode="hybrid")
            retrieve = partial(self._run_query, request=request, action=SavedCandidates.from_query)
            report = tuning.tune_weights(self, Path(questions), retrieve, defaults)
        with self._session.lock_for_writing() as vectorizer:
            write_weights(self._get_view(vectorizer), report.weights if report.is_stored else {})
        return report

    def add_stage(self, name: str) -> None:
        """Train an optional first stage on the stored passages, unless the index has it."""
        from qdrant_lir.ingest.stages import add_stage

        if name not in self._session.vectorizer.collection.stages:
            with self._session.lock_for_writing(exclusive=True) as vectorizer:
                if name not in vectorizer.collection.stages:
                    self._require_all_tenants(vectorizer, "Adding a first stage")
                    add_stage(vectorizer, name, self._session.settings)
                    self._session.refresh_collection()

    def open_copy(self, settings: Settings) -> Self:
        """Open the copy that `settings` specify. A new one inherits this index's other settings."""
        differing = resolve_copy_settings(self.manifest, settings)
        like = None if differing else self.manifest
        return type(self)(
            IndexSession.open(differing or settings, create=True, template=like), None
        )

    def copy_to(
        self,
        target: Index,
        *,
        sync: bool = False,
        yes: bool = False,
        progress: Progress = ignore_progress,
    ) -> Report:
        """Copy the documents to `target`, reusing the vectors if its settings are compatible.

        `sync` removes the documents that only `target` has. See `ingest` for `yes` and `progress`.
        """
        from qdrant_lir.ingest import copy

        self._session.refresh_collection()
        source, session = self._get_covered_view(self._session.vectorizer), target._session
        with session.lock_for_writing(exclusive=bool(source.trained_stages)):
            if self.manifest.has_vectors_of(target.manifest):
                target._copy_stages_from(source)  # First, so that their vectors are copied too.
            view = target._get_view(session.vectorizer)
            report = copy.copy_documents(
                source, view, session.vectorizer, sync=sync, yes=yes, progress=progress
            )
            target._copy_stages_from(source)
            if self.manifest.has_vectors_of(target.manifest):
                copy_weights(source, view)
        return report

    def check(self, *, repair: bool = False) -> "IntegrityReport":
        """Verify the index's files and documents. With `repair`, recover the readable data."""
        with self._session.lock_for_writing(migrate=False, exclusive=repair) as vectorizer:
            self._require_all_tenants(vectorizer, "A check")
            report = maintenance.check_index(self.store, self._session.settings, repair=repair)
            if report.repaired:
                self._session.refresh_collection()
        return report

    def compact(self) -> None:
        """Reclaim the space of deleted documents, and erase them from an embedded index's files."""
        with self._session.lock_for_writing(exclusive=True) as vectorizer:
            maintenance.compact_index(self._require_all_tenants(vectorizer, "Compacting"))

    def upgrade(self) -> bool:
        """Migrate the format and create missing payload indexes. Return whether any was due."""
        needs_migration = self._session.run_read(lambda v: v.collection.needs_migration)
        with self._session.lock_for_writing(optional_indexes=False):
            return create_standard_indexes(self.store) or needs_migration

    def info(self) -> dict[str, Any]:
        """Return the counts, model, settings, format, stages and disk size of the index."""

        def collect_info(vectorizer: Vectorizer) -> dict[str, Any]:
            covered, manifest = self._get_covered_view(vectorizer), vectorizer.manifest
            return {
                "documents": covered.count_documents(),
                "passages": covered.count_passages(),
                **({"tenant": self._tenant} if self._tenant else {}),
                **get_stored_settings(manifest),
                **manifest.model_dump(include={"kind", "revision", "digest", "format"}),
                "stages": list(covered.stages),
                "default_mode": get_default_mode(manifest),
                "disk_bytes": None if self._tenant else self.store.get_disk_bytes(),
            }

        return self._session.run_read(collect_info)

    def close(self) -> None:
        """Close the index. This does nothing on a tenant's view."""
        if self._owned:
            self._session.close()

    def __len__(self) -> int:
        return self.count()

    def __bool__(self) -> bool:
        return True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _get_view(self, vectorizer: Vectorizer) -> Collection:
        return vectorizer.collection.select_tenant(self._tenant)

    def _find_version(self, id: str) -> Version:
        view = self._session.run_read(self._get_view)
        for version in view.read_current_versions(deletion.resolve_keys(view, id)).values():
            return version
        raise UsageError(f'The index has no document "{id[:200]}". `list` shows what it has.')

    def _select_documents(
        self,
        where: Where,
        path: Paths,
        get_view: Callable[[Vectorizer], Collection],
        *,
        paths_must_exist: bool = True,
    ) -> tuple[Collection, Filter]:
        request = validate_settings(SearchRequest, {"where": where, "path": path}, "the arguments")

        def build_selection(vectorizer: Vectorizer) -> tuple[Collection, Filter]:
            view = get_view(vectorizer)
            view.ensure_not_replaced()
            return view, build_filter(request, Prober(view), paths_must_exist=paths_must_exist)

        return self._session.run_read(build_selection)

    def _get_covered_view(self, vectorizer: Vectorizer) -> Collection:
        """Return the view of this tenant, or of every tenant if none is set."""
        return (
            self._get_view(vectorizer)
            if self._tenant
            else vectorizer.collection.select_all_tenants()
        )

    def _require_all_tenants(self, vectorizer: Vectorizer, action: str) -> Collection:
        if self._tenant:
            raise UsageError(f"{action} covers the whole index. Do it with no tenant.")
        return self._get_covered_view(vectorizer)

    def _copy_stages_from(self, source: Collection) -> None:
        from qdrant_lir.ingest.copy import copy_stages

        copy_stages(source, self._session.vectorizer, self._session.settings)
        self._session.refresh_collection()

    def _build_request(self, options: Mapping[str, Any]) -> SearchRequest:
        """Merge a call's `options` over the index's settings. None is treated as unset."""
        given = {name: value for name, value in options.items() if value is not None}
        defaults = drop_overridden(
            given, self._session.settings.get_explicit_values(SearchSettings)
        )
        request = validate_settings(SearchRequest, defaults | given, "the arguments")
        run.validate_page(request)
        return request

    def _run_query[T](
        self, source: str | Version, request: SearchRequest, action: Callable[[Query], T]
    ) -> T:
        """Apply `action` to the query that is made from a text, or from a stored document."""
        if not get_required_stages(request) <= set(self._session.vectorizer.collection.stages):
            self._session.refresh_collection()  # Another process may have added the stage.

        def apply_action(vectorizer: Vectorizer) -> T:
            view = self._get_view(vectorizer)
            text = (
                build_example_query(view, vectorizer, source)
                if isinstance(source, Version)
                else vectorizer.wrap_query(source)
            )
            return action(Query(view, vectorizer, text, request))

        return self._session.run_read(apply_action)


def _select_targets(
    view: Collection, ids: Ids | None, where: Where, path: Paths, action: str
) -> list[Filter]:
    """Return the filters of a write. Raise UsageError for an empty `where` or no selector."""
    if is_empty_where(where) or all(selector is None for selector in (ids, where, path)):
        raise UsageError(
            f"Say what to {action}, by ids, by a path or by a filter that is not empty."
        )
    request = validate_settings(SearchRequest, {"where": where, "path": path}, "the arguments")
    filter = build_filter(request, Prober(view), paths_must_exist=action != "delete")
    return deletion.restrict_to_ids(view, filter, ids)


def _load_settings(path: str | Path | None, keywords: OpenKeywords) -> Settings:
    arguments: dict[str, Any] = {"index": path, **keywords}
    return Settings.load(**arguments)
