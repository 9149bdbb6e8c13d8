"""A LangChain retriever and a vector store, each over an `Index`."""

import asyncio
from collections.abc import Iterable, Sequence
from typing import Any, Self
from uuid import uuid4

try:
    from langchain_core.documents import Document
    from langchain_core.retrievers import BaseRetriever
    from langchain_core.vectorstores import VectorStore, VectorStoreRetriever
except ImportError as error:
    raise ImportError('This needs the "langchain" extra: pip install ".[langchain]"') from error

from pydantic import ConfigDict

from qdrant_lir import records
from qdrant_lir.errors import UsageError
from qdrant_lir.index import Index

_HIT_FIELDS = {
    *("title", "score", "relevance", "source", "page"),
    *("start", "end", "section", "line", "url"),
}


class QdrantLirRetriever(BaseRetriever):
    """Each result is a document's best passage. `search_kwargs` go to `Index.search`.

    `filter` is LangChain's usual name for `where`. A call's keywords replace the retriever's.
    """

    model_config = ConfigDict(extra="forbid")

    index: Index
    k: int = 4
    where: Any = None
    filter: Any = None
    search_kwargs: dict[str, Any] = {}  # noqa: RUF012 (pydantic copies it)

    def model_post_init(self, context: Any) -> None:
        super().model_post_init(context)
        self._get_default_options()

    def _get_default_options(self) -> dict[str, Any]:
        return _merge_filter_options(self.search_kwargs, self.where, self.filter)

    def _get_relevant_documents(
        self, query: str, *, run_manager: Any, **options: Any
    ) -> list[Document]:
        options.pop("verbose", None)  # LangChain reads this, and passes it on too.
        options = self._get_default_options() | _merge_filter_options(options)
        hits = self.index.search(query, options.pop("k", self.k), **options)
        return [
            Document(
                hit.text,
                id=hit.id,
                metadata={
                    name: value for name, value in hit.as_dict().items() if name in _HIT_FIELDS
                }
                | hit.metadata,
            )
            for hit in hits
        ]

    async def _aget_relevant_documents(
        self, query: str, *, run_manager: Any, **options: Any
    ) -> list[Document]:
        return await asyncio.to_thread(
            self._get_relevant_documents, query, run_manager=run_manager, **options
        )


class QdrantLirVectorStore(VectorStore):
    """A vector store that takes no embeddings, since the index encodes. Keywords go to `search`.

    A result is a document's best passage. LangChain runs the async methods on a thread.
    """

    def __init__(self, index: Index) -> None:
        self.index = index

    @classmethod
    def from_texts(
        cls,
        texts: Iterable[str],
        embedding: Any = None,
        metadatas: list[dict[str, Any]] | None = None,
        *,
        ids: list[str] | None = None,
        index: Index | None = None,
        **settings: Any,
    ) -> Self:
        """Add to `index`, or else to the one that `Index.open` gives for these settings."""
        if index and settings:
            raise UsageError(f'"{min(settings)}" cannot apply to an index that is already open.')
        store = cls(index or Index.open(**settings))
        store.add_texts(texts, metadatas, ids=ids)
        return store

    def add_documents(self, documents: list[Document], **options: Any) -> list[str]:
        if unknown := options.keys() - {"ids", "batch_size"}:  # The index sizes its own batches.
            raise UsageError(f'add_documents has no argument "{min(unknown)}". Remove it.')
        given = options.get("ids") or [document.id for document in documents]
        if len(given) != len(documents):
            raise UsageError(f"There are {len(documents)} documents and {len(given)} ids.")
        ids = [str(id or uuid4()) for id in given]
        latest = dict(zip(ids, documents, strict=True))  # LangChain's adds are upserts.
        self.index.add(
            [records.Document(id, d.page_content, "", d.metadata) for id, d in latest.items()]
        )
        return ids

    def delete(self, ids: list[str] | None = None, **options: Any) -> bool:
        self.index.delete(ids, **_merge_filter_options(options))
        return True

    def get_by_ids(self, ids: Sequence[str], /) -> list[Document]:
        found = {document.id: document for document in self.index.documents(ids)}
        ordered = (found[id] for id in dict.fromkeys(ids) if id in found)
        return [Document(d.text, id=d.id, metadata=dict(d.metadata)) for d in ordered]

    def similarity_search(self, query: str, k: int = 4, **options: Any) -> list[Document]:
        return [document for document, _ in self.similarity_search_with_score(query, k, **options)]

    def max_marginal_relevance_search(
        self,
        query: str,
        k: int = 4,
        fetch_k: int | None = None,
        lambda_mult: float = 0.5,
        **options: Any,
    ) -> list[Document]:
        """Search with a `diversity` of `1 - lambda_mult`, and with `fetch_k` as the `depth`."""
        defaults = {"diversity": 1 - lambda_mult, "depth": fetch_k}
        return self.similarity_search(query, k, **defaults | options)

    async def amax_marginal_relevance_search(
        self, *arguments: Any, **options: Any
    ) -> list[Document]:
        return await asyncio.to_thread(self.max_marginal_relevance_search, *arguments, **options)

    def as_retriever(self, **options: Any) -> VectorStoreRetriever:
        """Pass on each keyword that the retriever would ignore, such as `filter` or `k`."""
        search = {
            n: options.pop(n) for n in options.keys() - VectorStoreRetriever.model_fields.keys()
        }
        given = options.get("search_kwargs") or {}
        filters = search.pop("where", None), search.pop("filter", None)
        merged = _merge_filter_options(given | search, *filters)
        if "where" in merged:  # A call's `filter` then replaces the retriever's.
            merged["filter"] = merged.pop("where")
        return super().as_retriever(**options | {"search_kwargs": merged})

    def similarity_search_with_score(
        self, query: str, k: int = 4, **options: Any
    ) -> list[tuple[Document, float]]:
        """Return the best `k` documents with their scores. A higher score is better."""
        return [
            (_convert_hit(h), h.score)
            for h in self.index.search(query, k, **_merge_filter_options(options))
        ]

    def _similarity_search_with_relevance_scores(
        self, query: str, k: int = 4, **options: Any
    ) -> list[tuple[Document, float]]:
        hits = self.index.search(query, k, **_merge_filter_options(options))
        return [(_convert_hit(hit), hit.relevance) for hit in hits]

    async def _asimilarity_search_with_relevance_scores(
        self, query: str, k: int = 4, **options: Any
    ) -> list[tuple[Document, float]]:
        search = self._similarity_search_with_relevance_scores
        return await asyncio.to_thread(search, query, k, **options)


def _convert_hit(hit: records.Hit) -> Document:
    return Document(hit.text, id=hit.id, metadata=hit.get_location() | hit.metadata)


def _merge_filter_options(options: dict[str, Any], *others: Any) -> dict[str, Any]:
    """Return `options` with the filter under `where`. Raise UsageError if it is given twice."""
    rest = dict(options)
    given = (rest.pop("where", None), rest.pop("filter", None), *others)
    filters = [filter for filter in given if filter is not None]
    if filters[1:]:
        raise UsageError(
            f"The filter is given twice, as {filters[0]!r} and {filters[1]!r}. "
            "Put all its conditions in one where=."
        )
    return rest | {"where": filters[0]} if filters else rest
