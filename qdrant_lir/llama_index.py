"""A LlamaIndex retriever over an `Index`."""

import asyncio
from typing import Any

try:
    from llama_index.core.retrievers import BaseRetriever
    from llama_index.core.schema import (
        NodeRelationship,
        NodeWithScore,
        QueryBundle,
        RelatedNodeInfo,
        TextNode,
    )
    from llama_index.core.vector_stores import MetadataFilter, MetadataFilters
except ImportError as error:
    raise ImportError(
        'The retriever needs the "llama-index" extra: pip install ".[llama-index]"'
    ) from error

from qdrant_lir.errors import UsageError
from qdrant_lir.index import Index
from qdrant_lir.records import Hit

_OPERATORS = {
    **dict.fromkeys(("==", "in", "any", "contains"), "="),
    **dict.fromkeys(("!=", "nin"), "!="),
    **{relation: relation for relation in ("<", "<=", ">", ">=")},
}


class QdrantLirRetriever(BaseRetriever):
    """Each node is a hit, scored by its relevance. `search_kwargs` go to `Index.search`."""

    def __init__(
        self,
        index: Index,
        similarity_top_k: int = 4,
        callback_manager: Any = None,
        filters: MetadataFilters | None = None,
        **search_kwargs: Any,
    ) -> None:
        super().__init__(callback_manager)
        if filters and filters.filters:
            if search_kwargs.get("where") is not None:
                raise UsageError("Give either filters or where, and not both.")
            search_kwargs["where"] = _convert_filter(filters)
        self._index, self._limit, self._options = index, similarity_top_k, search_kwargs

    def _retrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
        hits = self._index.search(query_bundle.query_str, self._limit, **self._options)
        return [NodeWithScore(node=_build_node(hit), score=hit.relevance) for hit in hits]

    async def _aretrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
        return await asyncio.to_thread(self._retrieve, query_bundle)


def _convert_filter(filter: MetadataFilter | MetadataFilters) -> dict[str, Any]:
    if isinstance(filter, MetadataFilters):
        condition = filter.condition.value if filter.condition else "and"
        if condition not in ("and", "or"):
            raise UsageError(
                f'filters: The condition "{condition}" is not supported. Use != or nin.'
            )
        return {f"${condition}": list(map(_convert_filter, filter.filters))}
    operator = filter.operator.value
    if operator == "all" and isinstance(filter.value, list):
        return {"$and": [{filter.key: value} for value in filter.value]}
    if operator not in _OPERATORS:
        raise UsageError(f'filters: The operator "{operator}" on "{filter.key}" is not supported.')
    return {filter.key: {_OPERATORS[operator]: filter.value}}


def _build_node(hit: Hit) -> TextNode:
    """Convert `hit` to a node whose id is the document's, plus the offset if it is not 0."""
    return TextNode(
        id_=f"{hit.id}@{hit.start}" if hit.start else hit.id,
        text=hit.text,
        metadata=hit.get_location() | hit.metadata,
        start_char_idx=hit.start,
        end_char_idx=hit.end,
        relationships={NodeRelationship.SOURCE: RelatedNodeInfo(node_id=hit.id)},
    )
