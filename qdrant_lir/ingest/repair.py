"""Check an index, and rebuild a damaged one from its readable points."""

import tempfile
from collections import defaultdict
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from qdrant_lir.collection import integrity, versions
from qdrant_lir.collection.collection import Collection
from qdrant_lir.collection.documents import iter_complete_documents, iter_states
from qdrant_lir.collection.ledger import Entry, Ledger
from qdrant_lir.collection.manifest import Manifest
from qdrant_lir.collection.opening import ensure_migrated, open_collection
from qdrant_lir.collection.payload_indexes import create_standard_indexes
from qdrant_lir.errors import DamagedError
from qdrant_lir.ingest.changes import Change, build_version
from qdrant_lir.ingest.report import Report, ignore_progress
from qdrant_lir.ingest.writer import Writer
from qdrant_lir.stages.vectorizer import Vectorizer
from qdrant_lir.stores.embedded import salvage
from qdrant_lir.stores.embedded.inventory import Damage
from qdrant_lir.stores.embedded.store import EmbeddedStore


@dataclass
class IntegrityReport:
    """The result of `Index.check`. Unless `repaired`, it describes what a repair would do."""

    faults: list[str] = field(default_factory=list)  # the damaged files, each with its problem
    documents: int = 0  # the number of documents whose text is intact
    to_encode: int = 0  # how many of those have lost their vectors
    lost: list[Entry] = field(default_factory=list)  # the documents to ingest again
    all_lost_are_named: bool = True  # whether `lost` is complete, which needs the ledger
    lost_stages: list[str] = field(default_factory=list)  # the first stages to train again
    leftovers: int = 0  # the number of orphan passages, which no search returns
    repaired: bool = False  # whether a repair was performed
    set_aside: Path | None = None  # the backup of the damaged index

    @property
    def is_sound(self) -> bool:
        """Whether no file is damaged and no document is lost."""
        return not self.faults and not self.lost


def check_documents(collection: Collection, *, repair: bool) -> IntegrityReport:
    """Verify the documents of an index whose files are intact. `repair` keeps current versions."""
    audit = integrity.audit_documents(collection)
    if repair:
        versions.delete_orphan_points(collection)
        for version in audit.damaged.values():
            versions.mark_as_changed(collection, version)
    lost = [Entry(v.id, v.source, v.tenant) for v in audit.damaged.values()]
    return IntegrityReport(
        documents=len(audit.intact), lost=lost, leftovers=audit.orphan_points, repaired=repair
    )


def simulate_repair(store: EmbeddedStore, damage: list[Damage]) -> IntegrityReport:
    """Report what a repair would recover, by rebuilding in a temporary directory."""
    manifest = _recover_manifest(store, damage)
    with (
        tempfile.TemporaryDirectory() as temporary,
        closing(EmbeddedStore(Path(temporary), create=True)) as rebuilt,
    ):
        rebuilt.create_collection(manifest.build_schema(), manifest.to_payload())
        return _rebuild_collection(
            store, damage, open_collection(rebuilt, manifest), Path(temporary)
        )[0]


def repair_index(
    store: EmbeddedStore, damage: list[Damage], vectorizer: Callable[[Collection], Vectorizer]
) -> IntegrityReport:
    manifest = _recover_manifest(store, damage)
    rebuilt = store.begin_rebuild(manifest.build_schema(), manifest.to_payload())
    try:
        empty = open_collection(rebuilt, manifest)
        report, collection, keys_without_vectors = _rebuild_collection(
            store, damage, empty, rebuilt.path
        )
        if keys_without_vectors:
            _reencode_documents(collection, vectorizer(collection), keys_without_vectors)
        rebuilt.optimize_segments()
        report.set_aside = salvage.create_backup(store.path)
        kept = [state.version for state in iter_states(collection)]
        store.replace_shard(rebuilt)
    finally:
        store.discard_rebuild(rebuilt)
    store.write_manifest(collection.manifest.to_payload())
    Ledger(store).rewrite_entries(kept)
    report.repaired = True
    return report


def _recover_manifest(store: EmbeddedStore, damage: list[Damage]) -> Manifest:
    if (stored := salvage.recover_manifest(store.path, damage)) is None:
        raise DamagedError(
            f"The index {store.name} has lost its manifest, without which none of its documents "
            "can be searched. Restore a backup, or ingest everything into a new directory."
        )
    return Manifest.from_payload(stored, store.name)


def _rebuild_collection(
    store: EmbeddedStore, damage: list[Damage], empty: Collection, temporary: Path
) -> tuple[IntegrityReport, Collection, set[str]]:
    """Rebuild into `empty`. Return the report, the collection and the keys that lack vectors."""
    create_standard_indexes(empty.store)
    rescue = integrity.import_recovered_points(
        empty, salvage.recover_points(store.path, empty.schema, temporary)
    )
    collection = ensure_migrated(open_collection(empty.store, empty.manifest)).select_all_tenants()
    audit = integrity.audit_documents(collection)
    ledger = Ledger(store).read_entries()
    versions_found = [state.version for state in iter_states(collection)]
    known = {v.key: Entry(v.id, v.source, v.tenant) for v in versions_found} | (ledger or {})
    versions.remove_keys(collection, known.keys() - audit.intact)
    versions.delete_orphan_points(collection)
    keys_without_vectors = rescue.without_vectors & audit.intact
    report = IntegrityReport(
        faults=list(map(str, damage)),
        documents=len(audit.intact),
        to_encode=len(keys_without_vectors),
        lost=[entry for key, entry in known.items() if key not in audit.intact],
        all_lost_are_named=ledger is not None,
        lost_stages=sorted(rescue.stages - set(collection.trained_stages)),
    )
    return report, collection, keys_without_vectors


def _reencode_documents(collection: Collection, vectorizer: Vectorizer, keys: set[str]) -> None:
    by_tenant = defaultdict(list)
    found = list(iter_states(collection, keys))
    for state in found:
        by_tenant[state.version.tenant].append(state.version.key)
    order = versions.compute_next_order(found)
    for tenant, tenant_keys in by_tenant.items():
        view = collection.select_tenant(tenant)
        documents = (stored.to_document() for stored in iter_complete_documents(view, tenant_keys))
        changes = ([Change(d, build_version(d, tenant, order))] for d in documents)
        Writer(view, vectorizer, Report(), ignore_progress).write_changes(changes, view)
