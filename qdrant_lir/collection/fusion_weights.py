"""The fusion weights that `tune` has stored for a tenant, in a point with no vectors."""

from qdrant_lir.collection import ids, versions
from qdrant_lir.collection.collection import Collection
from qdrant_lir.collection.documents import list_tenants
from qdrant_lir.collection.probes import Prober
from qdrant_lir.stores.types import AnyOf, HasId, Not, Point


def read_weights(prober: Prober) -> dict[str, float]:
    """Return the stored weights by component, which are empty if the index was never tuned."""
    collection = prober.collection
    point, cache = get_point_id(collection.tenant), collection.cache.fusion_weights
    if not prober.is_speculative:
        payload = next((p.payload for p in collection.store.retrieve_points([point])), {})
        cache[point] = payload.get("stamp"), payload.get("weights", {})
    stamp, weights = cache.get(point, (None, {}))
    if prober.is_speculative:
        has_changed = () if stamp is None else (Not(AnyOf("stamp", [stamp])),)
        prober.assume_absent((HasId([point]), *has_changed))
    return weights


def write_weights(collection: Collection, weights: dict[str, float]) -> None:
    """Store `weights`. A reset stores empty ones, so that other processes see a new stamp."""
    point = Point(
        get_point_id(collection.tenant),
        {},
        {
            "identity": collection.manifest.identity,
            "tenant": collection.tenant or "",
            "stamp": versions.generate_stamp(),
            "weights": weights,
        },
    )
    collection.store.upsert_points([point])


def copy_weights(source: Collection, target: Collection) -> None:
    """Copy each tenant's weights from `source` to `target`, or to the tenant of `target`."""
    for tenant in list_tenants(source) if source.all_tenants else [source.tenant]:
        for point in source.store.retrieve_points([get_point_id(tenant)]):
            write_weights(target.select_tenant(target.tenant or tenant), point.payload["weights"])


def get_point_id(tenant: str | None) -> int:
    return ids.get_stage_point_id(f"fusion weights {tenant or ''}")
