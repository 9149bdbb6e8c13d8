from llama_index.core.llms import MockLLM
from llama_index.core.query_engine import RetrieverQueryEngine
from llama_index.core.vector_stores import MetadataFilter, MetadataFilters

from qdrant_lir.llama_index import QdrantLirRetriever


async def test_a_query_engine_answers_from_the_index(notes_index):
    retriever = QdrantLirRetriever(index=notes_index, similarity_top_k=2, where="topic=kitchen")
    engine = RetrieverQueryEngine.from_args(retriever, llm=MockLLM())  # It echoes its prompt.
    question = "why do onions make me cry"
    for answer in (engine.query(question), await engine.aquery(question)):
        assert "Slicing an onion ruptures its cells" in str(answer)
        assert [found.node.metadata["topic"] for found in answer.source_nodes] == ["kitchen"] * 2
        assert answer.source_nodes[0].node.ref_doc_id == "onions"


def test_metadata_filters_apply_and_scores_are_relevance(notes_index):
    conditions = [
        MetadataFilter(key="topic", value="sky"),
        MetadataFilter(key="year", value=2022, operator=">="),
    ]
    retriever = QdrantLirRetriever(index=notes_index, filters=MetadataFilters(filters=conditions))
    hits = notes_index.search("light", 4, where=["topic=sky", "year>=2022"])
    assert [(n.node_id, n.score) for n in retriever.retrieve("light")] == [
        (h.id, h.relevance) for h in hits
    ]
