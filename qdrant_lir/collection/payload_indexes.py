"""Create the payload indexes that filters need."""

from collections.abc import Mapping, Sequence

from qdrant_lir.collection import features
from qdrant_lir.collection.payload import PATHS
from qdrant_lir.stores.protocol import Store
from qdrant_lir.stores.types import FieldType, Point

MAX_INDEXES = 64  # Qdrant Cloud allows 100. A filter on a field past these scans.
REQUIRED: dict[str, FieldType] = {"key": "keyword", "passage": "integer", "tags": "hash"}
TENANT: dict[str, FieldType] = {"tenant": "tenant"}
# A server's strict mode requires an index on every field of a filter.
REQUIRED_ON_SERVER: dict[str, FieldType] = {"identity": "keyword", "stamp": "integer", **TENANT}
OPTIONAL: dict[str, FieldType] = {
    "text": "text",
    **dict.fromkeys([features.FIELD, "title", PATHS], "keyword"),
}


def create_standard_indexes(store: Store, *, optional: bool = True) -> bool:
    """Create the indexes that every collection has. Return whether any was missing."""
    fields = REQUIRED | ({} if store.directory else REQUIRED_ON_SERVER)
    return _create_indexes(store, fields | (OPTIONAL if optional else {}))


def create_indexes_for_points(store: Store, points: Sequence[Point]) -> None:
    """Create the indexes that only some points need: the tenant's, and those for comparisons."""
    names = (name for point in points for name in point.payload.get("ordered", ()))
    fields: dict[str, FieldType] = {f"ordered.{name}": "float" for name in names}
    if any(point.payload.get("tenant") for point in points):
        fields = TENANT | fields
    if fields:
        _create_indexes(store, fields)


def _create_indexes(store: Store, fields: Mapping[str, FieldType]) -> bool:
    max_count = min(MAX_INDEXES, store.capabilities.max_field_indexes or MAX_INDEXES)
    indexed = set(store.get_indexed_fields())
    initial_count = len(indexed)
    for name, field_type in fields.items():
        is_required = name in REQUIRED or name in REQUIRED_ON_SERVER
        if name not in indexed and (is_required or len(indexed) < max_count):
            store.create_field_index(name, field_type)
            indexed.add(name)
    return len(indexed) > initial_count
