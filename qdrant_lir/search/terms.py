"""The words of a sparse stage that a query and a hit have in common."""

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

from qdrant_lir.records import Hit
from qdrant_lir.search.query import Query
from qdrant_lir.stages.protocol import Lexical
from qdrant_lir.stores.types import Sparse


def add_terms(query: Query, points: Sequence[int], hits: list[Hit]) -> list[Hit]:
    """Add the words that the first lexical stage matched, each with its share of that score."""
    for name in query.strategy.stages:
        if isinstance(stage := query.vectorizer.get_stage(name), Lexical):
            terms, query_vector = {}, cast(Sparse, query.get_search(name).vector)
            for stored in query.collection.read_passages(points, [name]):
                products = _multiply_weights(query_vector, cast(Sparse, stored.vectors[name]))
                terms[stored.point] = {stage.get_word(index): weight for weight, index in products}
            return [replace(h, terms=terms.get(p)) for h, p in zip(hits, points, strict=True)]
    return hits


def _multiply_weights(query: Sparse, passage: Sparse) -> list[tuple[float, int]]:
    """Return (product, index) for each index that both have, largest first."""
    weights = dict(zip(query.indices, query.values, strict=True))
    pairs = zip(passage.indices, passage.values, strict=True)
    return sorted(((weights[i] * value, i) for i, value in pairs if i in weights), reverse=True)
