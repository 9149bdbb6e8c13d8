"""Run one search, from a request to a page of hits of current document versions."""

from dataclasses import replace
from itertools import islice
from typing import Any

from qdrant_lir import limits
from qdrant_lir.collection.ids import get_document_key
from qdrant_lir.collection.payload import StoredPassage, match_keys
from qdrant_lir.collection.probes import Prober, WrongAssumptionError
from qdrant_lir.collection.validation import VersionValidator
from qdrant_lir.errors import UsageError
from qdrant_lir.records import Hit, Passage
from qdrant_lir.search.candidates import Candidate
from qdrant_lir.search.context import expand_context
from qdrant_lir.search.hits import build_hit
from qdrant_lir.search.locations import add_location, get_document_url
from qdrant_lir.search.paginate import FIRST_ROUND_LIMIT, iter_ranking
from qdrant_lir.search.plan import Planner
from qdrant_lir.search.query import Query
from qdrant_lir.search.retrieve import Retriever
from qdrant_lir.search.where import build_filter
from qdrant_lir.settings import SearchRequest
from qdrant_lir.stores.types import Filter, Not

NOT_IN_ONE_REQUEST = (
    *("like", "offset", "context", "passages", "explain"),
    *("min_score", "min_relevance", "cross_encoder"),
)
MAX_ATTEMPTS = 10  # A search ranks again if a hit's document changes meanwhile.


def validate_page(request: SearchRequest) -> None:
    if request.offset + request.limit > limits.RESULTS:
        raise UsageError(
            f"Offset plus limit is past the limit of {limits.RESULTS:,}. Use a filter."
        )
    if request.by == "passage" and request.passages:
        raise UsageError("A search by passage lists each one as a hit. Leave out passages.")


def run_search(query: Query, excluded_key: str | None = None) -> list[Hit]:
    """Plan from cached facts first, and from the store's if those prove wrong or find nothing."""
    request = query.request
    extra_filter = (Not(*match_keys([excluded_key])),) if excluded_key else ()
    try:
        hits = _search_once(query, Prober(query.collection, speculate=True), extra_filter)
        if not hits and (request.where or request.path):  # A field or a path may have gone.
            build_filter(request, Prober(query.collection))
        return hits
    except WrongAssumptionError:
        return _search_once(query, Prober(query.collection), extra_filter)


def build_query_arguments(query: Query) -> dict[str, Any]:
    """Return the plan as the keyword arguments of the client's `query_points`."""
    collection, request = query.collection, query.request
    if "by" in request.model_fields_set and request.by == "document":
        raise UsageError(
            'One Qdrant request returns passages. Remove by="document", or use search.'
        )
    for name in NOT_IN_ONE_REQUEST:
        if getattr(request, name) != SearchRequest.model_fields[name].default:
            raise UsageError(f"One Qdrant request cannot apply {name}. Remove it, or use search.")
    prober = Prober(collection)
    planner = Planner(query, prober)
    has_maxsim_prefetch = planner.uses_fusion and "maxsim" in planner.components
    if has_maxsim_prefetch and not collection.store.capabilities.exact_search:
        raise UsageError(
            "The collection's strict mode has search_allow_exact = false, which forbids MaxSim "
            'in a prefetch. Allow it, or use mode="rerank", or use Index.search.'
        )
    # MMR chooses among as many candidates as it does in `Index.search`.
    limit = max(request.limit, FIRST_ROUND_LIMIT) if request.diversity else request.limit
    limit = min(limit, collection.store.capabilities.max_results or limit)
    plan = planner.build_plan(max(request.limit, query.strategy.depth), limit)
    filter = build_filter(request, prober)
    return collection.build_query_arguments(replace(plan, filter=filter, limit=request.limit))


def find_candidate_documents(query: Query) -> set[str]:
    """Return the ids of the documents that the first stages pass on to rescoring."""
    collection, planner = query.collection, Planner(query, Prober(query.collection))
    results = collection.run_queries(planner.build_first_stages(query.strategy.depth))
    keys = {get_document_key(point) for result in results for point in result.ids}
    return {version.id for version in collection.read_current_versions(keys).values()}


def _search_once(query: Query, prober: Prober, extra_filter: Filter) -> list[Hit]:
    request = query.request
    filter = build_filter(request, prober) + extra_filter
    retriever = Retriever(query, prober)
    page = _read_page(retriever, filter)
    hits = [build_hit(rank, *pair) for rank, pair in enumerate(page, request.offset + 1)]
    stored = [passage for _, passage in page]
    if request.passages:
        hits = [
            replace(hit, passages=_read_best_passages(retriever, filter, best, request.passages))
            for hit, best in zip(hits, stored, strict=True)
        ]
    if request.explain:
        from qdrant_lir.search.explain import align_hits
        from qdrant_lir.search.terms import add_terms

        hits = add_terms(query, [passage.point for passage in stored], hits)
        alignments = align_hits(query.vectorizer, query.text, hits)
        hits = [replace(hit, matches=a.matches) for hit, a in zip(hits, alignments, strict=True)]
    return (
        expand_context(query.collection, hits, stored, request.context) if request.context else hits
    )


def _read_page(retriever: Retriever, filter: Filter) -> list[tuple[Candidate, StoredPassage]]:
    query, request = retriever.query, retriever.query.request
    validator = VersionValidator(query.collection, filter)
    for _ in range(MAX_ATTEMPTS):
        ranking = iter_ranking(
            lambda unseen, depth, limit, is_first: retriever.retrieve_candidates(
                validator.filter + unseen, depth, limit, refine=is_first
            ),
            query.strategy,
            request,
        )
        if request.cross_encoder:
            from qdrant_lir.search.cross import rescore_top

            ranking = rescore_top(query, ranking)
        top = list(islice(ranking, request.offset + request.limit))
        points = [candidate.point for candidate in top]
        stored = validator.read_passages(points[request.offset :], skipped=points[: request.offset])
        if not validator.exclude_outdated():
            break
    return [(candidate, stored[candidate.point]) for candidate in top if candidate.point in stored]


def _read_best_passages(
    retriever: Retriever, filter: Filter, best: StoredPassage, count: int
) -> list[Passage]:
    """Return the passage that ranked a document, and then the best others of the same version."""
    collection, strategy = retriever.query.collection, retriever.query.strategy
    depth = min(max(count, strategy.depth), strategy.max_depth)
    filter += match_keys([best.version.key])
    ranked = (
        c.point
        for c in retriever.retrieve_candidates(filter, depth, depth, refine=False).iter_ranked()
    )
    points = [point for point in ranked if point != best.point and best.version.has_point(point)]
    stored = {passage.point: passage for passage in collection.read_passages(points[: count - 1])}
    passages = (best, *(stored[point] for point in points if point in stored))
    return [add_location(p, get_document_url(best)) for p in passages if p.version == best.version]
