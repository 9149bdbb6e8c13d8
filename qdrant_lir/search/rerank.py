"""Order the candidates of another system by MaxSim."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from qdrant_lir import limits
from qdrant_lir.arrays import compute_maxsim
from qdrant_lir.collection.documents import batch_keys
from qdrant_lir.collection.ids import get_document_key
from qdrant_lir.collection.payload import Version, match_keys
from qdrant_lir.collection.validation import VersionValidator
from qdrant_lir.concurrency.streams import map_threaded
from qdrant_lir.errors import UsageError
from qdrant_lir.records import Document, Hit
from qdrant_lir.search.candidates import Candidate, CandidateTable
from qdrant_lir.search.hits import build_hit
from qdrant_lir.search.query import Query
from qdrant_lir.search.relevance import get_calibration
from qdrant_lir.search.retrieve import score_points, score_relevance


def rerank_candidates(query: Query, candidates: Sequence[str], kind: str | None) -> list[Hit]:
    if isinstance(candidates, str) or len(candidates) > limits.RESULTS:
        raise UsageError(f"Give the candidates as a list, within the limit of {limits.RESULTS:,}.")
    if kind not in (None, "ids", "texts"):
        raise UsageError(f'There is no kind {kind!r}. Give kind="ids" or kind="texts".')
    ids = [] if kind == "texts" else list(map(str, candidates))
    versions = query.collection.read_current_versions(map(query.collection.get_key, ids))
    if kind != "ids" and not versions:
        if ids and not any(id.split(maxsplit=1)[1:] for id in ids):
            raise UsageError(
                f'The index has none of the candidates, such as "{ids[0][:80]}", and none holds a '
                'space. Check the ids, or give kind="texts" to rank them as texts.'
            )
        return _rerank_texts(query, candidates)
    stored_ids = {version.id for version in versions.values()}
    if missing := [id for id in ids if id not in stored_ids]:
        raise UsageError(
            f'The index has no document "{missing[0][:80]}". For texts, give kind="texts".'
        )
    return _rerank_documents(query, versions)


def _rerank_documents(query: Query, versions: Mapping[str, Version]) -> list[Hit]:
    """Rank the stored documents in `versions`, each by its best passage."""
    collection = query.collection
    points = [
        point.id
        for keys in batch_keys(collection, versions)
        for point in collection.scroll_points(match_keys(keys), fields=False)
        if versions[get_document_key(point.id)].has_point(point.id)
    ]
    components = {"maxsim": score_points(query, "maxsim", points)}
    relevance = score_relevance(query, points, components)
    best: dict[str, Candidate] = {}
    for candidate in CandidateTable(
        points, components["maxsim"], relevance, components
    ).iter_ranked():
        best.setdefault(get_document_key(candidate.point), candidate)
    stored = VersionValidator(collection, ()).read_passages(
        [candidate.point for candidate in best.values()]
    )
    current = (candidate for candidate in best.values() if candidate.point in stored)
    return [build_hit(rank, c, stored[c.point]) for rank, c in enumerate(current, 1)]


def _rerank_texts(query: Query, texts: Sequence[str]) -> list[Hit]:
    """Rank `texts` as if they were stored. Each hit's id is its index in `texts`."""
    vectorizer, query_tokens = query.vectorizer, query.text.tokens()
    calibration = get_calibration(vectorizer)

    def score_document(document: Document) -> Hit:
        hits = []
        for start, end in vectorizer.token_budget.split_text(document.text):
            passage = vectorizer.wrap_passage(text := document.text[start:end])
            score = compute_maxsim(query_tokens, passage.tokens()) / len(query_tokens)
            dense = passage.embedding().dense @ query.text.embedding().dense
            similarity = dense if calibration.component == "dense" else score
            relevance = calibration.compute_relevance(np.array(similarity, np.float32)).item()
            hit = Hit(0, document.id, score, "", text, {}, start, end, {"maxsim": score})
            hits.append(replace(hit, relevance=relevance))
        return max(hits, key=lambda hit: hit.score)

    documents = [Document(str(position), text) for position, text in enumerate(texts)]
    hits = map_threaded(score_document, documents, vectorizer.settings.workers, ahead=64)
    return [replace(h, rank=n) for n, h in enumerate(sorted(hits, key=lambda h: -h.score), 1)]
