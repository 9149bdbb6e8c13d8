"""Convert between stored passages and point payloads."""

import json
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from qdrant_lir.collection import features, ids
from qdrant_lir.collection.facets import Facets, compute_facets, compute_path_tags, compute_tag
from qdrant_lir.collection.overrides import apply_overrides
from qdrant_lir.records import Document, Passage, Section, join_root
from qdrant_lir.stores.types import (
    AnyOf,
    DenseSpec,
    Filter,
    Payload,
    Point,
    Range,
    Schema,
    Sparse,
    Vector,
)

FIRST_PASSAGES: Filter = (AnyOf("passage", [0]),)
PASSAGES: Filter = (Range("passage", {"gte": 0}),)  # Other points store stage artifacts.

PATHS = "paths"  # the field in which globs are looked up

VERSION_FIELDS = (
    *("key", "id", "tenant", "source", "root", "url", "hash", "metadata_hash"),
    *("passages", "version", "stamp", "passage", "explicit", "overrides"),
    *("modified", "other_sources"),
)
PASSAGE_FIELDS = (
    *(*VERSION_FIELDS, "title", "metadata", "text", "start", "end"),
    *("page", "line", "section", "anchor", "outline", "paged", "syntax", "table_header"),
)

# The first passage has all of a document's metadata. The others repeat only this much of it.
REPEATED_VALUE, REPEATED_METADATA = 512, 4096  # characters of JSON, in one value and in all
REPEATED_FACETS = 256
FACETS_IN_FIRST_PASSAGE = compute_tag()  # This tag marks a document that has more facets than that.
_COMPONENT_BYTES = {"uint8": 1, "float32": 4, "float16": 2, "turbo4": 0.5}


@dataclass(frozen=True, slots=True)
class Version:
    """One version of a document. Each of its passages stores these fields."""

    key: str
    id: str
    tenant: str | None
    source: str
    root: str
    url: str
    content_hash: str
    metadata_hash: str
    passages: int
    order: int  # Of two versions, the one with the higher order wins.
    stamp: int  # Random, so that no two versions share it.
    # Only the first passage stores these. See `Document`.
    explicit: bool | None = field(default=None, compare=False)
    overrides: str = field(default="", compare=False)
    # The metadata's `file.modified`. `metadata_hash` leaves out the fields that describe the file.
    modified: str = field(default="", compare=False)
    # The (root, source) of each other file that was seen to contain this document.
    other_sources: frozenset[tuple[str, str]] = field(default=frozenset(), compare=False)

    @classmethod
    def from_payload(cls, payload: Payload) -> Self:
        return cls(
            payload["key"],
            payload["id"],
            payload.get("tenant") or None,
            payload["source"],
            payload.get("root", ""),
            payload.get("url", ""),
            payload["hash"],
            payload["metadata_hash"],
            payload["passages"],
            payload["version"],
            payload["stamp"],
            payload.get("explicit"),
            payload.get("overrides", ""),
            payload.get("modified", ""),
            frozenset(map(tuple, payload.get("other_sources", ()))),
        )

    def has_point(self, point: int) -> bool:
        """Return whether the id `point`, of this document, is consistent with this version."""
        number = ids.get_passage_number(point)
        return number == 0 or point == ids.build_point_id(self.key, self.stamp, number)


@dataclass(frozen=True, slots=True)
class StoredPassage:
    point: int
    version: Version
    number: int  # from 0
    passage: Passage
    title: str
    metadata: dict[str, Any]  # complete only in the first passage
    vectors: Mapping[str, Vector]
    outline: Sequence[Sequence[Any]]  # the fields of each `Section` that starts in it
    paged: bool
    syntax: str

    @classmethod
    def from_point(cls, point: Point) -> Self:
        payload = point.payload
        return cls(
            point.id,
            Version.from_payload(payload),
            payload["passage"],
            Passage(
                payload["text"],
                payload["start"],
                payload["end"],
                payload.get("page"),
                payload.get("line"),
                tuple(payload.get("section", ())),
                payload.get("anchor", ""),
                table_header=payload.get("table_header", ""),
            ),
            payload["title"],
            payload["metadata"],
            point.vectors,
            payload.get("outline", ()),
            payload.get("paged", False),
            payload.get("syntax", ""),
        )


@dataclass(frozen=True, slots=True)
class StoredDocument:
    """The passages of a document's current version, in order."""

    passages: Sequence[StoredPassage]

    @property
    def version(self) -> Version:
        return self.passages[0].version

    @property
    def is_complete(self) -> bool:
        return len(self.passages) == self.version.passages

    def to_document(self) -> Document:
        first = self.passages[0]
        return Document(
            first.version.id,
            "".join(stored.passage.text for stored in self.passages),
            first.title,
            first.metadata,
            source=first.version.source,
            root=first.version.root,
            url=first.version.url,
            paged=first.paged,
            lined=first.passage.line is not None,
            sections=[Section(*fields) for stored in self.passages for fields in stored.outline],
            syntax=first.syntax,
            explicit=first.version.explicit,
            overrides=first.version.overrides,
        )


def match_keys(keys: Iterable[str]) -> Filter:
    return (AnyOf("key", list(keys)),)


def list_paths(root: str, source: str) -> list[str]:
    """Return `source` as it is stored, and joined to `root`."""
    return sorted({source, join_root(root, source)})


def to_points(
    document: Document, version: Version, passages: Mapping[int, Passage], identity: str
) -> Iterator[tuple[int, Point]]:
    """Yield each passage's number and its point without vectors, the first passage last."""
    common = {
        "id": version.id,
        "title": document.title,
        "source": version.source,
        "key": version.key,
        "hash": version.content_hash,
        "metadata_hash": version.metadata_hash,
        "version": version.order,
        "stamp": version.stamp,
        "passages": version.passages,
        "identity": identity,
        "tenant": version.tenant or "",
    } | _drop_empty_values(root=version.root, url=version.url)
    starts = [section.start for section in document.sections]
    first_fields, other_fields = build_metadata_fields(version, document.metadata)
    for number in sorted(passages, key=lambda number: number == 0):
        passage = passages[number]
        payload = (
            common
            | (other_fields if number else first_fields)
            | {"passage": number, "text": passage.text, "start": passage.start, "end": passage.end}
        )
        is_last = number == version.passages - 1
        sections = document.sections[
            bisect_left(starts, passage.start) : None
            if is_last
            else bisect_left(starts, passage.end)
        ]
        payload |= _drop_empty_values(
            page=passage.page,
            line=passage.line,
            section=list(passage.section),
            anchor=passage.anchor,
            table_header=passage.table_header,
            outline=[[s.start, s.level, s.heading, s.anchor] for s in sections],
        )
        payload[features.FIELD] = features.list_features(document, passage.text, sections)
        if number == 0:
            payload[PATHS] = list_paths(version.root, version.source)
            payload |= _drop_empty_values(
                paged=document.paged,
                syntax=document.syntax,
                overrides=version.overrides,
                modified=version.modified,
                other_sources=sorted(map(list, version.other_sources)),
            )
            if version.explicit is not None:
                payload["explicit"] = version.explicit
        yield number, Point(ids.build_point_id(version.key, version.stamp, number), {}, payload)


def build_metadata_fields(version: Version, metadata: Mapping[str, Any]) -> tuple[Payload, Payload]:
    """Return the fields that derive from `metadata`: the first passage's, and the others'."""
    metadata = apply_overrides(metadata, version.overrides)
    path_values = compute_path_tags(version.root, version.source)

    def build_fields(values: Mapping[str, Any], filterable: Facets) -> Payload:
        tags = [*filterable.tags, *path_values]
        return {"metadata": values, "tags": tags, "ordered": filterable.ordered}

    all_facets = repeated_facets = compute_facets(metadata)
    if version.passages == 1:
        return (fields := build_fields(metadata, all_facets)), fields
    if len(all_facets) > REPEATED_FACETS:
        all_facets = Facets([*all_facets.tags, FACETS_IN_FIRST_PASSAGE], all_facets.ordered)
        repeated_facets = Facets([FACETS_IN_FIRST_PASSAGE], {})
    return build_fields(metadata, all_facets), build_fields(
        _select_small_values(metadata), repeated_facets
    )


def _drop_empty_values(**values: object) -> Payload:
    """Return the non-empty `values`."""
    return {name: value for name, value in values.items() if value}


def _select_small_values(
    metadata: Mapping[str, Any], max_size: int = REPEATED_METADATA
) -> dict[str, Any]:
    """Return the smallest values that fit in `max_size`, recursing into large mappings."""
    sizes = {name: _measure_json({name: value}) for name, value in metadata.items()}
    kept = {}
    for name in sorted(metadata, key=sizes.__getitem__):
        value, size = metadata[name], sizes[name]
        if size > REPEATED_VALUE and isinstance(value, Mapping):
            value = _select_small_values(value, max_size - _measure_json({name: {}}))
            size = _measure_json({name: value})
        elif size > REPEATED_VALUE:
            continue
        if size <= max_size:
            kept[name], max_size = value, max_size - size
    return {name: kept[name] for name in metadata if name in kept}


def _measure_json(value: object) -> int:
    return len(json.dumps(value, ensure_ascii=False))


def estimate_stored_bytes(point: Point, schema: Schema) -> float:
    """Estimate the size of `point` on disk, in bytes."""
    size: float = _measure_json(point.payload)
    for name, vector in point.vectors.items():
        if isinstance(vector, Sparse):
            size += 8 * len(vector.indices)
        elif isinstance(spec := schema[name], DenseSpec):
            size += vector.size * _COMPONENT_BYTES[spec.datatype]
    return size
