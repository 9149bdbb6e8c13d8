"""Ingest records that name their tenant, as those of an export do."""

import pickle
import tempfile
from collections.abc import Iterable, Iterator
from itertools import chain

from qdrant_lir.collection.collection import Collection
from qdrant_lir.collection.payload import Version
from qdrant_lir.errors import InputError
from qdrant_lir.records import Document


def select_view(collection: Collection, versions: Iterable[Version]) -> Collection:
    """Return a view that includes `versions`. Keys are unique across tenants."""
    tenants = {version.tenant for version in versions} or {collection.tenant}
    return (
        collection.select_all_tenants() if len(tenants) > 1 else collection.select_tenant(*tenants)
    )


def require_single_tenant(documents: Iterable[Document]) -> Iterator[Document]:
    """Yield `documents`. If they name several tenants, raise before yielding any that names one."""
    documents = iter(documents)
    for document in documents:
        if isinstance(document, Document) and document.tenant:
            yield from _spool_and_check(chain([document], documents), document.tenant)
        else:
            yield document


def _spool_and_check(documents: Iterable[Document], tenant: str) -> Iterator[Document]:
    with tempfile.TemporaryFile() as spool:
        for document in documents:
            if isinstance(document, Document) and document.tenant not in ("", tenant):
                raise InputError(
                    f"{document.location or document.id}: The records belong to the tenants "
                    f'"{tenant}" and "{document.tenant}", which cannot be merged. Ingest them '
                    "with no --tenant, or export one tenant at a time."
                )
            pickle.dump(document, spool)
        size = spool.tell()
        spool.seek(0)
        while spool.tell() < size:
            yield pickle.load(spool)
