"""Stream the stored documents, or count them by a field."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import Any

from qdrant_lir.collection import filters
from qdrant_lir.collection.collection import Collection
from qdrant_lir.collection.documents import iter_complete_documents, iter_first_passages
from qdrant_lir.collection.facets import normalize_nfc
from qdrant_lir.collection.payload import StoredDocument, StoredPassage
from qdrant_lir.collection.probes import Prober
from qdrant_lir.records import Listing, iter_leaves
from qdrant_lir.stores.types import Filter

BUILTIN_FIELDS = ("id", "title", "source")
DOCUMENT_BATCH = 200


def iter_listings(collection: Collection, filter: Filter) -> Iterator[Listing]:
    return map(_build_listing, iter_first_passages(collection, filter))


def iter_documents(collection: Collection, filter: Filter) -> Iterator[StoredDocument]:
    keys = (first.version.key for first in iter_first_passages(collection, filter))
    while batch := list(islice(keys, DOCUMENT_BATCH)):
        yield from iter_complete_documents(collection, batch)


def count_by_field(collection: Collection, filter: Filter, field: str) -> list[tuple[Any, int]]:
    """Return each value with its document count, most frequent first. None means no value."""
    is_builtin = field in BUILTIN_FIELDS and not filters.has_field(field, Prober(collection))
    if not is_builtin and collection.has_any():
        filters.resolve_field(field, Prober(collection))
    counts: Counter[str | None] = Counter()
    display_values: dict[
        str | None, Any
    ] = {}  # 2020 and "2020" are one value, as they are to a filter.
    for listing in iter_listings(collection, filter):
        fields = {field: getattr(listing, field) or None} if is_builtin else listing.metadata
        values = [
            value
            for name, value in iter_leaves(fields)
            if normalize_nfc(name) == normalize_nfc(field)
        ]
        distinct = {normalize_nfc(str(value)): value for value in values if value is not None}
        for key, value in distinct.items() or [(None, None)]:
            counts[key] += 1
            display_values.setdefault(key, value)
    ordered = sorted(counts, key=lambda key: (-counts[key], key is None, key or ""))
    return [(display_values[key], counts[key]) for key in ordered]


def _build_listing(first: StoredPassage) -> Listing:
    version = first.version
    return Listing(version.id, first.title, version.source, version.passages, first.metadata)
