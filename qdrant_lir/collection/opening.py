"""Create or open the collection in a store."""

from qdrant_lir.collection.collection import Collection
from qdrant_lir.collection.format1 import Format1Collection, migrate_collection
from qdrant_lir.collection.ledger import Ledger
from qdrant_lir.collection.manifest import MIGRATED_FORMAT, Manifest
from qdrant_lir.collection.payload_indexes import create_standard_indexes
from qdrant_lir.collection.stage_artifacts import list_trained_stages
from qdrant_lir.errors import NoIndexError
from qdrant_lir.stores.protocol import Store


def read_manifest(store: Store) -> Manifest | None:
    stored = store.read_manifest()
    return None if stored is None else Manifest.from_payload(stored, store.name)


def require_manifest(store: Store) -> Manifest:
    if (manifest := read_manifest(store)) is None:
        raise NoIndexError(f"There is no index {store.name}. Make it with `qdrant-lir ingest`.")
    return manifest


def create_collection(store: Store, manifest: Manifest) -> Collection:
    """Create the collection, or open it if a concurrent process has created it first."""
    with store.lock_for_writing(exclusive=True):
        if not (existing := read_manifest(store)):
            store.create_collection(manifest.build_schema(), manifest.to_payload())
            Ledger(store).rewrite_entries(())
        collection = open_collection(store, existing or manifest)
        create_standard_indexes(store)
    return collection


def open_collection(store: Store, manifest: Manifest) -> Collection:
    store.attach_schema(manifest.build_schema())
    needs_migration = manifest.format < MIGRATED_FORMAT or manifest.migrating
    reader_type = Format1Collection if needs_migration else Collection
    collection = reader_type(store, manifest, list_trained_stages(store))
    if collection.trained_stages:
        store.attach_schema(collection.schema)
    return collection


def ensure_migrated(collection: Collection) -> Collection:
    """Return `collection`, migrated and reopened if a migration is pending."""
    if not collection.needs_migration:
        return collection
    return open_collection(collection.store, migrate_collection(collection))
