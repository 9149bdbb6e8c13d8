"""Point ids and content hashes.

A point id consists of the document key, part of the version stamp, and the passage number. So
results group by document without a payload read, and a new version never overwrites an old one. The
first passage's id has no stamp, so writing it switches versions atomically.
"""

import json
from hashlib import blake2b

from qdrant_lir.filesystem.cache import compute_fingerprint
from qdrant_lir.records import Document

KEY_BITS, STAMP_BITS_IN_ID, PASSAGE_BITS = 80, 24, 24
STAMP_BITS = 60
LOWEST_PASSAGE = 1 << STAMP_BITS_IN_ID + PASSAGE_BITS  # Lower ids belong to first stages.


def compute_document_key(id: str, tenant: str | None) -> str:
    """Hash `id`, salted with `tenant`, to a hexadecimal document key."""
    salt = blake2b(tenant.encode(errors="replace"), digest_size=16).digest() if tenant else b""
    return blake2b(id.encode(errors="replace"), digest_size=KEY_BITS // 8, salt=salt).hexdigest()


def get_document_key(point: int) -> str:
    return (point >> STAMP_BITS_IN_ID + PASSAGE_BITS).to_bytes(KEY_BITS // 8).hex()


def get_passage_number(point: int) -> int:
    return point % (1 << PASSAGE_BITS)


def get_first_point_id(key: str) -> int:
    return int(key, 16) << STAMP_BITS_IN_ID + PASSAGE_BITS


def build_point_id(key: str, stamp: int, passage: int) -> int:
    if passage == 0:
        return get_first_point_id(key)
    return (
        get_first_point_id(key) | stamp >> STAMP_BITS - STAMP_BITS_IN_ID << PASSAGE_BITS | passage
    )


def get_stage_point_id(stage: str) -> int:
    """Return the id of the point that stores the artifacts of `stage`."""
    return int(compute_fingerprint(stage), 16) >> 16


def compute_content_hash(document: Document) -> str:
    """Hash the fields of `document` whose change requires encoding it again."""
    outline = [(s.start, s.level, s.heading, s.anchor) for s in document.sections]
    structure = document.lined, document.syntax, outline
    return _hash_values(document.title, document.text, document.paged, *filter(None, structure))


def compute_metadata_hash(document: Document) -> str:
    return _hash_values(document.metadata)


def _hash_values(*values: object) -> str:
    return blake2b(json.dumps(values, sort_keys=True).encode(), digest_size=16).hexdigest()
