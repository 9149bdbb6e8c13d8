"""Open the store that the connection settings specify."""

from pathlib import Path

from qdrant_lir.errors import UsageError
from qdrant_lir.settings import ConnectionSettings
from qdrant_lir.stores.embedded.read_only import ReadOnlyStore, is_read_only_index
from qdrant_lir.stores.protocol import Store
from qdrant_lir.stores.rpc.store import SharedStore

DEFAULT_DIRECTORY = Path("qdrant-lir-index")


def open_store(settings: ConnectionSettings, *, create: bool) -> Store:
    if settings.index and (settings.url or settings.collection):
        raise UsageError(
            "--index and --url with --collection name two different indexes. Give one of them."
        )
    if bool(settings.url) != bool(settings.collection):
        raise UsageError("--url and --collection go together. Give both, or --index alone.")
    if not (settings.url and settings.collection):
        directory = (settings.index or DEFAULT_DIRECTORY).expanduser()
        if is_read_only_index(directory):
            return ReadOnlyStore(directory)
        return SharedStore(directory, create=create, wait=settings.wait)

    from qdrant_lir.stores.remote.connection import create_client
    from qdrant_lir.stores.remote.store import RemoteStore

    return RemoteStore(create_client(settings), settings.collection, settings, owned=True)
