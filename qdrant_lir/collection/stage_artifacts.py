"""Store a trained stage's arrays in a point without vectors, which no search returns.

That point is written last, so a stage exists exactly when its point does. Adding a stage therefore
needs no permission to change the collection's metadata.
"""

import base64
import io
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qdrant_lir.collection.collection import Collection
from qdrant_lir.collection.ids import get_stage_point_id
from qdrant_lir.filesystem.cache import compute_fingerprint
from qdrant_lir.settings import TRAINED_STAGES
from qdrant_lir.stores.protocol import Store
from qdrant_lir.stores.types import Point, SparseSpec

StageArtifacts = Mapping[str, NDArray[Any]]


def list_trained_stages(store: Store) -> tuple[str, ...]:
    found = {
        point.id
        for point in store.retrieve_points(list(map(get_stage_point_id, TRAINED_STAGES)), False)
    }
    return tuple(name for name in TRAINED_STAGES if get_stage_point_id(name) in found)


def declare_stage(collection: Collection, name: str) -> None:
    """Add the sparse vector `name` to the collection's schema."""
    collection.store.add_sparse_vector(name, SparseSpec())


def write_artifacts(collection: Collection, name: str, artifacts: StageArtifacts) -> None:
    stream = io.BytesIO()
    np.savez(stream, allow_pickle=False, **artifacts)
    packed = base64.b64encode(stream.getvalue()).decode()
    payload = {
        "identity": collection.manifest.identity,
        "hash": compute_fingerprint(packed),
        "npz": packed,
    }
    collection.ensure_not_replaced()
    collection.store.upsert_points([Point(get_stage_point_id(name), {}, payload)])


def read_artifacts(collection: Collection, name: str) -> StageArtifacts:
    (point,) = collection.store.retrieve_points([get_stage_point_id(name)])
    return dict(np.load(io.BytesIO(base64.b64decode(point.payload["npz"]))))


def have_equal_artifacts(first: Collection, second: Collection, name: str) -> bool:
    """Return whether both collections have the stage `name` with equal artifacts."""
    if name not in first.trained_stages or name not in second.trained_stages:
        return False
    first_arrays, second_arrays = read_artifacts(first, name), read_artifacts(second, name)
    return first_arrays.keys() == second_arrays.keys() and all(
        np.array_equal(first_arrays[n], second_arrays[n]) for n in first_arrays
    )


def is_intact(point: Point) -> bool:
    return compute_fingerprint(point.payload.get("npz")) == point.payload.get("hash")
