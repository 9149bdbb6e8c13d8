"""Check and compact an index, across all tenants."""

from typing import TYPE_CHECKING

from qdrant_lir.collection import versions
from qdrant_lir.collection.collection import Collection
from qdrant_lir.collection.documents import iter_states
from qdrant_lir.collection.ledger import Ledger
from qdrant_lir.collection.opening import ensure_migrated, open_collection, require_manifest
from qdrant_lir.errors import BusyError
from qdrant_lir.settings import EncoderSettings
from qdrant_lir.stages.vectorizer import Vectorizer
from qdrant_lir.stores.protocol import Store
from qdrant_lir.stores.rpc.store import SharedStore

if TYPE_CHECKING:
    from qdrant_lir.ingest.repair import IntegrityReport


def check_index(store: Store, settings: EncoderSettings, *, repair: bool) -> IntegrityReport:
    from qdrant_lir.ingest import repair as repairs

    if isinstance(store, SharedStore) and (damage := store.find_damage()):
        if not (local := store.local):
            raise BusyError(
                f"The index {store.name} is damaged: {damage[0]}. Stop the other processes that "
                "have it open, and run `qdrant-lir check` again."
            )
        if not repair:
            return repairs.simulate_repair(local, damage)
        return repairs.repair_index(local, damage, lambda new: Vectorizer(new, settings, None))
    collection = open_collection(store, require_manifest(store))
    if repair:
        collection = ensure_migrated(collection)
    return repairs.check_documents(collection.select_all_tenants(), repair=repair)


def compact_index(collection: Collection) -> None:
    versions.delete_orphan_points(collection)
    collection.store.compact_storage()
    Ledger(collection.store).rewrite_entries(state.version for state in iter_states(collection))
