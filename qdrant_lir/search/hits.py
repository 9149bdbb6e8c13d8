"""Build hits from ranked candidates and their stored passages."""

from dataclasses import replace

from qdrant_lir.collection.collection import Collection
from qdrant_lir.collection.documents import iter_complete_documents
from qdrant_lir.collection.payload import StoredPassage
from qdrant_lir.errors import UsageError
from qdrant_lir.records import Hit
from qdrant_lir.search.candidates import Candidate
from qdrant_lir.search.context import expand_context
from qdrant_lir.search.locations import add_location, get_document_url


def build_hit(rank: int, candidate: Candidate, stored: StoredPassage) -> Hit:
    passage = add_location(stored, get_document_url(stored))
    return Hit(
        rank=rank,
        id=stored.version.id,
        score=candidate.score,
        title=stored.title,
        text=passage.text,
        metadata=stored.metadata,
        start=passage.start,
        end=passage.end,
        scores=candidate.components,
        relevance=candidate.relevance,
        source=stored.version.source,
        page=passage.page,
        section=list(passage.section),
        line=passage.line,
        url=passage.url,
    )


def read_passage(collection: Collection, key: str, offset: int, context: int) -> Hit:
    """Return the passage that has the character `offset`, as a hit with no score."""
    passages = _read_passages(collection, key)
    if not 0 <= offset < max(1, end := passages[-1].passage.end):
        raise UsageError(f"The document has {end:,} characters, and none at {offset:,}.")
    stored = next((stored for stored in passages if offset < stored.passage.end), passages[0])
    return expand_context(collection, [_build_unscored_hit(stored, passages)], [stored], context)[0]


def read_lines(collection: Collection, key: str, line: int, end_line: int | None) -> Hit:
    """Return the lines from `line` to `end_line`, inclusive and from 1, as a hit with no score."""
    passages = _read_passages(collection, key)
    text = "".join(stored.passage.text for stored in passages)
    lines = text.removesuffix("\n").split("\n")
    if not 1 <= line <= len(lines):
        raise UsageError(f"line = {line:,} is outside the document's {len(lines):,} lines.")
    if end_line is not None and end_line < line:
        raise UsageError(f"end_line = {end_line:,} is before line = {line:,}.")
    start, end = (sum(map(len, part)) + len(part) for part in (lines[: line - 1], lines[:end_line]))
    stored = next((stored for stored in passages if start < stored.passage.end), passages[0])
    hit = _build_unscored_hit(stored, passages)
    return replace(hit, text=text[start:end], start=start, end=min(end, len(text)), line=line)


def _read_passages(collection: Collection, key: str) -> list[StoredPassage]:
    for document in iter_complete_documents(collection, [key]):
        return list(document.passages)
    raise UsageError("The document has just been deleted. Search again.")


def _build_unscored_hit(stored: StoredPassage, passages: list[StoredPassage]) -> Hit:
    candidate = Candidate(stored.point, 0, 0, {})
    return build_hit(1, candidate, replace(stored, metadata=passages[0].metadata))
