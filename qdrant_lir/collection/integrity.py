"""Verify stored documents, and filter the points recovered from a damaged index."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from qdrant_lir.collection import ids, stage_artifacts
from qdrant_lir.collection.collection import Collection
from qdrant_lir.collection.documents import iter_states, iter_stored_documents
from qdrant_lir.collection.payload import StoredDocument, StoredPassage, Version
from qdrant_lir.collection.payload_indexes import create_indexes_for_points
from qdrant_lir.concurrency.streams import iter_batches
from qdrant_lir.errors import InputError, StoreError
from qdrant_lir.settings import TRAINED_STAGES
from qdrant_lir.stores.types import Point, SparseSpec, validate_vectors


@dataclass
class AuditResult:
    intact: set[str] = field(default_factory=set)  # keys
    damaged: dict[str, Version] = field(default_factory=dict)  # by key
    orphan_points: int = 0  # passages of replaced or incomplete versions


@dataclass
class RecoveryResult:
    without_vectors: set[str] = field(default_factory=set)  # keys
    stages: set[str] = field(default_factory=set)  # those for which recovered points have vectors


def audit_documents(collection: Collection) -> AuditResult:
    """Read every document, and verify its content hash."""
    result = AuditResult(
        orphan_points=sum(len(state.orphan_points) for state in iter_states(collection))
    )
    for stored in iter_stored_documents(collection):
        if _is_intact(stored):
            result.intact.add(stored.version.key)
        else:
            result.damaged[stored.version.key] = stored.version
    return result


def import_recovered_points(collection: Collection, points: Iterable[Point]) -> RecoveryResult:
    """Write the valid `points` to an empty `collection`."""
    result, ids_without_vectors = RecoveryResult(), set()
    schema = {**collection.schema, **dict.fromkeys(TRAINED_STAGES, SparseSpec())}
    stage_by_point = {ids.get_stage_point_id(name): name for name in TRAINED_STAGES}
    for batch in iter_batches(points, 32):
        valid_points = []
        for point in batch:
            if point.id in stage_by_point and stage_artifacts.is_intact(point):
                names = {stage_by_point[point.id]}
            elif point.id < ids.LOWEST_PASSAGE and "weights" in point.payload:
                names = set()
            elif passage := _parse_passage(collection, point):
                try:
                    names = set(dict(validate_vectors(point, schema)))
                except StoreError:
                    point, names = replace(point, vectors={}), set()
                ids_without_vectors.discard(point.id)
                if not names and (passage.passage.text.strip() or passage.number == 0):
                    ids_without_vectors.add(point.id)
            else:
                continue
            for name in (names & TRAINED_STAGES.keys()) - result.stages:
                stage_artifacts.declare_stage(collection, name)
                result.stages.add(name)
            valid_points.append(point)
        if valid_points:
            create_indexes_for_points(collection.store, valid_points)
            collection.store.upsert_points(valid_points)
    result.without_vectors = set(map(ids.get_document_key, ids_without_vectors))
    return result


def _parse_passage(collection: Collection, point: Point) -> StoredPassage | None:
    try:
        passage = StoredPassage.from_point(collection.upgrade_point(point))
        version = passage.version
        belongs = ids.compute_document_key(version.id, version.tenant) == ids.get_document_key(
            point.id
        )
        return passage if belongs and isinstance(passage.passage.text, str) else None
    except AttributeError, KeyError, TypeError, ValueError:
        return None


def _is_intact(stored: StoredDocument) -> bool:
    try:
        return (
            stored.is_complete
            and ids.compute_content_hash(stored.to_document()) == stored.version.content_hash
        )
    except InputError:
        return False
