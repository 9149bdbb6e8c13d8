"""Join tables of candidates into one ranking, of documents or of passages."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from qdrant_lir.collection.ids import get_document_key
from qdrant_lir.search.candidates import Candidate, CandidateTable
from qdrant_lir.search.strategy import Strategy
from qdrant_lir.settings import SearchRequest
from qdrant_lir.stores.types import AnyOf, Filter, HasId, Not

FIRST_ROUND_LIMIT = 32  # fused passages, or half the depth if that is more

# (a filter that excludes earlier rounds, the depth, the limit, whether it is the first round)
RetrieveRound = Callable[[Filter, int, int, bool], CandidateTable]


def iter_ranking(
    retrieve: RetrieveRound, strategy: Strategy, request: SearchRequest
) -> Iterator[Candidate]:
    """Yield candidates best first, and retrieve another round whenever one is exhausted.

    Each round is twice as deep as the last. The rounds never depend on the page that was
    requested, so pages neither repeat nor skip.
    """
    return join_rounds(_iter_rounds(retrieve, strategy, request))


def join_rounds(rounds: Iterable[Iterable[Candidate]]) -> Iterator[Candidate]:
    """Concatenate separate rankings, lowering each one's scores so that they never increase."""
    floor = float("inf")
    for candidates in rounds:
        shift = None
        for candidate in candidates:
            shift = max(0.0, candidate.score - floor) if shift is None else shift
            floor = min(floor, candidate.score - shift)
            yield replace(candidate, score=floor) if shift else candidate


def _iter_rounds(
    retrieve: RetrieveRound, strategy: Strategy, request: SearchRequest
) -> Iterator[Iterator[Candidate]]:
    """Yield each round's candidates. The caller must exhaust a round before the next."""
    retrieved: set[int] = set()
    depth, unseen = strategy.depth, Filter()
    while True:
        is_first, limit = not retrieved, depth * max(1, len(strategy.stages))
        if is_first and (strategy.rescore == "fusion" or request.diversity):
            limit = min(limit, max(FIRST_ROUND_LIMIT, min(depth // 2, 250)))
        table = retrieve(unseen, depth, limit, is_first)
        yield _select_candidates(table, request)
        if len(table.points) < min(depth, limit) or not any(_select_candidates(table, request)):
            return
        retrieved.update(table.points)
        if request.by == "document":
            unseen = (Not(AnyOf("key", list(set(map(get_document_key, retrieved))))),)
        else:
            unseen = (Not(HasId(list(retrieved))),)
        depth = min(2 * depth, strategy.max_depth)


def _select_candidates(table: CandidateTable, request: SearchRequest) -> Iterator[Candidate]:
    """Yield those that pass the thresholds, and by document only each one's best."""
    keys: set[str] = set()
    for candidate in table.iter_ranked():
        if candidate.relevance < (request.min_relevance or 0):
            continue
        if request.min_score is not None and candidate.components["maxsim"] < request.min_score:
            continue
        if (key := get_document_key(candidate.point)) not in keys or request.by == "passage":
            keys.add(key)
            yield candidate
