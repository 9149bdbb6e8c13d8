import asyncio

import pytest
from langchain_tests.integration_tests import VectorStoreIntegrationTests

from qdrant_lir.langchain import QdrantLirRetriever, QdrantLirVectorStore
from tests.conftest import get_ids


def test_the_retriever_runs_sync_and_async_and_in_a_chain(notes_index):
    retriever = QdrantLirRetriever(index=notes_index, k=2, search_kwargs={"where": "topic=sky"})
    found = retriever.invoke("the moon and the ocean")
    assert (found[0].id, found[0].metadata["year"], len(found)) == ("tides", 2020, 2)
    assert asyncio.run(retriever.ainvoke("the moon and the ocean", k=1)) == found[:1]
    assert (
        (retriever | (lambda documents: documents[0].page_content))
        .invoke("tides")
        .startswith("The Moon")
    )


@pytest.mark.parametrize("name", ["where", "filter"])
def test_a_filter_applies_however_it_is_passed(notes_index, name):
    def search_topics(call=None, **retriever_options):
        found = QdrantLirRetriever(index=notes_index, **retriever_options).invoke(
            "onions", **call or {}
        )
        return {document.metadata["topic"] for document in found}

    sky = {name: {"topic": "sky"}}
    assert search_topics() != {"sky"}
    assert search_topics(**sky) == search_topics(sky) == search_topics(search_kwargs=sky) == {"sky"}
    assert search_topics(sky, where="topic!=sky") == search_topics({name: None}, **sky) == {"sky"}


def test_an_unknown_keyword_or_a_second_filter_raises(notes_index):
    with pytest.raises(ValueError, match="filters"):
        QdrantLirRetriever(index=notes_index, filters="topic=sky")
    with pytest.raises(ValueError, match="filters"):
        QdrantLirRetriever(index=notes_index).invoke("onions", filters="topic=sky")
    with pytest.raises(ValueError, match="given twice"):
        QdrantLirRetriever(index=notes_index, filter="year>1", search_kwargs={"where": "topic=sky"})


class TestTheStandardSuite(VectorStoreIntegrationTests):
    @pytest.fixture
    def vectorstore(self, index):
        return QdrantLirVectorStore(index=index)


async def test_the_vector_store_filters_and_scores(notes_index):
    store, query = QdrantLirVectorStore(index=notes_index), "why is it cold in winter"
    hits = notes_index.search(query, 2, where={"topic": "sky"})
    scored = await store.asimilarity_search_with_score(query, 2, filter={"topic": "sky"})
    assert [(found.id, score) for found, score in scored] == [(h.id, h.score) for h in hits]
    relevant = await store.asimilarity_search_with_relevance_scores(query, 2, where="topic=sky")
    assert [score for _, score in relevant] == [hit.relevance for hit in hits]
    assert store.as_retriever(search_kwargs={"k": 1}).invoke(query)[0].id == "seasons"


async def test_as_retriever_applies_or_rejects_each_keyword(notes_index):
    store = QdrantLirVectorStore(index=notes_index)
    documents = store.as_retriever(filter={"topic": "sky"}, k=2).invoke("onions")
    assert [document.metadata["topic"] for document in documents] == ["sky", "sky"]
    with pytest.raises(ValueError, match="filters"):
        store.as_retriever(filters={"topic": "sky"}).invoke("onions")
    retriever = store.as_retriever(search_type="mmr", search_kwargs={"k": 3, "lambda_mult": 0.25})
    expected = get_ids(notes_index.search("onions", 3, diversity=0.75))
    assert (
        get_ids(retriever.invoke("onions"))
        == get_ids(await retriever.ainvoke("onions"))
        == expected
    )
