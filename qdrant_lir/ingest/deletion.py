"""Resolve the ids that a user gives, and delete documents."""

import os
from collections.abc import Iterable

from qdrant_lir.collection import versions
from qdrant_lir.collection.collection import Collection
from qdrant_lir.collection.documents import batch_keys, iter_states
from qdrant_lir.collection.payload import match_keys
from qdrant_lir.records import replace_surrogates
from qdrant_lir.stores.types import Filter

Ids = Iterable[str] | str


def delete_documents(collection: Collection, filters: Iterable[Filter]) -> int:
    """Delete each document that matches one of `filters`, and return their count."""
    count = sum(versions.remove_documents(collection, filter) for filter in filters)
    collection.store.optimize_segments()
    return count


def restrict_to_ids(collection: Collection, filter: Filter, ids: Ids | None) -> list[Filter]:
    """Return `filter` once for each batch of `ids`, or alone if `ids` is None."""
    if ids is None:
        return [filter]
    batches = batch_keys(collection, sorted(resolve_keys(collection, ids)))
    return [match_keys(batch) + filter for batch in batches]


def resolve_keys(collection: Collection, ids: Ids) -> set[str]:
    """Return the keys of `ids`, where a file's id may be given as a relative path."""
    keys = {collection.get_key(id): id for id in map(str, [ids] if isinstance(ids, str) else ids)}
    stored = {state.version.key for state in iter_states(collection, keys)}
    paths = (replace_surrogates(id) for key, id in keys.items() if key not in stored)
    return stored | {
        collection.get_key(replace_surrogates(os.path.realpath(path)))
        for path in paths
        if path and "\0" not in path
    }
