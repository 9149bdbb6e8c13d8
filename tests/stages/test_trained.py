from pathlib import Path

import numpy as np
import pytest
from scipy.stats import spearmanr

from qdrant_lir import Document, Index
from qdrant_lir.arrays import compute_maxsim
from qdrant_lir.collection import stage_artifacts
from qdrant_lir.errors import InputError, ModelError
from qdrant_lir.settings import Settings
from qdrant_lir.stages import teacher
from tests.conftest import NOTES, get_ids, get_ranking, parse_json_lines, run_cli

QUERY = "gas from a sliced onion irritates the eyes"
LATER = Document("later", "Peeling onions and garlic near the eyes releases an irritating gas.")


@pytest.fixture(autouse=True)
def _short_training(monkeypatch):
    monkeypatch.setattr(teacher, "QUERY_COUNT", 48)


@pytest.mark.parametrize("stage", ["centroid", "splate"])
def test_a_stage_is_added_serves_later_documents_and_is_copied(location, encoder, notes, stage):
    index = location.open(encoder=encoder)
    index.add([*notes, Document("blank", "")])
    before = index.search(QUERY)
    index.add_stage(stage)
    assert get_ranking(index.search(QUERY)) == get_ranking(before)
    assert index.add([*notes, LATER]).passages == 1
    found = index.search(QUERY, 2, mode=stage, depth=4)
    assert set(get_ids(found)) == {"onions", "later"}
    assert found == index.search(QUERY, 2, mode="tokens")
    assert (index.info()["documents"], index.info()["passages"]) == (26, 26)

    with index.open_copy(Settings(index="copy")) as copy:
        index.copy_to(copy)
    older = location.open("older", encoder=encoder)
    index.copy_to(older)
    with Index.open("copy") as copy:
        for other in (copy, older):
            assert get_ids(other.search(QUERY, 2, mode=stage, depth=4)) == get_ids(found)


def test_a_stage_that_was_interrupted_is_absent_and_can_be_added_again(
    any_index, notes, monkeypatch
):
    any_index.add(notes)
    with monkeypatch.context() as patched:
        patched.setattr(stage_artifacts, "write_artifacts", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            any_index.add_stage("centroid")
    assert any_index.info()["stages"] == ["dense", "bm25"]
    any_index.add_stage("centroid")
    assert any_index.search(QUERY, mode="centroid")[0].id == "onions"


def test_a_tiny_corpus_gets_fewer_centroids_and_no_splate(index):
    with pytest.raises(InputError, match="no text to train"):
        index.add_stage("centroid")
    index.add([Document("a", "onions")])
    index.add_stage("centroid")
    assert get_ids(index.search("onions", mode="centroid")) == ["a"]
    with pytest.raises(InputError, match="needs 21 passages"):
        index.add_stage("splate")


def test_splate_follows_the_papers_formula(index, notes, encoder):
    from qdrant_lir.encoding.vocabulary import load_input_embeddings

    index.add(notes)
    index.add_stage("splate")
    vectorizer = index._session.vectorizer
    adapter = stage_artifacts.read_artifacts(vectorizer.collection, "splate")
    hidden = encoder.encode_queries([QUERY])[0].hidden
    hidden = 6 * hidden / np.linalg.norm(hidden, axis=1, keepdims=True)
    bottleneck = np.maximum(hidden @ adapter["down.weight"].T + adapter["down.bias"], 0)
    embeddings = load_input_embeddings(encoder)[adapter["words"]]
    logits = (hidden + bottleneck @ adapter["up.weight"].T + adapter["up.bias"]) @ embeddings.T
    expected = np.log1p(np.maximum(logits + adapter["bias"], 0)).max(axis=0)
    query_vector = vectorizer.get_stage("splate").vectorize_query(
        vectorizer.wrap_query(QUERY), Settings()
    )
    assert adapter["down.weight"].shape == (192, 384)
    np.testing.assert_allclose(query_vector.values, expected[query_vector.indices], atol=0.05)
    np.testing.assert_allclose(sorted(query_vector.values), np.sort(expected)[-10:], atol=0.05)


def test_training_brings_splate_nearer_to_maxsim_on_its_queries(index, notes, encoder, monkeypatch):
    from qdrant_lir.ingest.stages import iter_stored_passages
    from qdrant_lir.stages import distillation, splate

    monkeypatch.setattr(teacher, "QUERY_COUNT", 32)
    monkeypatch.setattr(distillation, "EPOCHS", 100)
    index.add(notes)
    index.add_stage("splate")
    vectorizer = index._session.vectorizer
    passages = [text for _, text in iter_stored_passages(vectorizer.collection, vectorizer)]
    queries = list(map(vectorizer.wrap_query, teacher.generate_queries(passages, Settings())))
    exact = [
        [compute_maxsim(query.tokens(), text.tokens()) for text in passages] for query in queries
    ]

    def measure_correlation(adapter):
        stage = splate.TrainedStage(adapter, encoder)
        query_vectors = [stage.vectorize_query(query, Settings()) for query in queries]
        passage_weights = np.array([stage.compute_weights(text) for text in passages])
        passage_weights[passage_weights < np.sort(passage_weights)[:, [-100]]] = 0
        scores = [passage_weights[:, vector.indices] @ vector.values for vector in query_vectors]
        return np.nanmean([spearmanr(*pair).statistic for pair in zip(scores, exact, strict=True)])

    untrained = distillation.Student(passages, encoder, Settings()).adapter.to_artifacts()
    assert measure_correlation(
        stage_artifacts.read_artifacts(index._session.vectorizer.collection, "splate")
    ) > measure_correlation(untrained)


def test_splate_finds_a_later_document_in_words_that_training_never_saw(index, notes):
    index.add(notes)
    index.add_stage("splate")
    index.add([Document("cello", "The cellist tuned her violoncello before the symphony.")])
    assert index.search("orchestra cello", mode="splate", rescore="none")[0].id == "cello"


def test_an_adapter_is_trained_on_given_queries_saved_loaded_and_explained():
    Path("queries.txt").write_text("why do onions sting\nflat tyre\n")
    run_cli(
        "ingest",
        NOTES,
        "--first-stage",
        "splate",
        "--train-queries",
        "queries.txt",
        "--save-adapter",
        "a",
    )
    run_cli("ingest", NOTES, "--index", "second")
    added = run_cli("ingest", "--index", "second", "--first-stage", "splate", "--adapter", "a")
    assert added.stderr.endswith("The splate stage is ready. Search with --mode splate.\n")
    search = ("search", QUERY, "--mode", "splate", "--rescore", "none", "--explain", "--json")
    first, second = (
        parse_json_lines(run_cli(*search)),
        parse_json_lines(run_cli(*search, "--index", "second")),
    )
    assert [(hit["id"], hit["terms"]) for hit in first] == [
        (hit["id"], hit["terms"]) for hit in second
    ]
    assert "onion" in first[0]["terms"]
    assert sum(first[0]["terms"].values()) == pytest.approx(first[0]["score"], rel=1e-3)
    with Index.open("other", model="intfloat/e5-small-v2", adapter="a") as other:
        other.add([LATER])
        with pytest.raises(ModelError, match="not for this model"):
            other.add_stage("splate")


def test_splade_runs_through_fastembed(encoder, notes):
    """A plain masked language model replaces SPLADE, which has the same head."""
    import torch
    from transformers import AutoModelForMaskedLM, AutoTokenizer

    name = "distilbert/distilbert-base-uncased"
    model = AutoModelForMaskedLM.from_pretrained(name).eval()
    tokenizer = AutoTokenizer.from_pretrained(
        name, model_input_names=["input_ids", "attention_mask"]
    )
    model.config.save_pretrained("mlm")
    tokenizer.save_pretrained("mlm")
    Path("mlm/special_tokens_map.json").write_text("{}")
    inputs = dict(tokenizer(QUERY, return_tensors="pt"))
    shapes = {name: {1: torch.export.Dim.DYNAMIC} for name in inputs}
    torch.onnx.export(
        model, (), "mlm/model.onnx", kwargs=inputs, dynamic_shapes=shapes, verbose=False
    )

    def compute_vector(text):
        return (
            model(**tokenizer(text, return_tensors="pt"))
            .logits[0]
            .relu()
            .log1p()
            .amax(dim=0)
            .detach()
        )

    with Index.open(encoder=encoder, splade_model="mlm") as index:
        index.add(notes[:6])
        index.add_stage("splade")
        found = {hit.id: hit.score for hit in index.search(QUERY, mode="splade", rescore="none")}
        expected = {
            n.id: float(compute_vector(QUERY) @ compute_vector(f"{n.title} {n.text}"))
            for n in notes[:6]
        }
        assert found == pytest.approx(expected, rel=1e-2)
        assert index.search(QUERY, mode="splade")[0].id == "onions"


def test_an_open_index_detects_a_stage_that_another_process_added(location, encoder, notes):
    if location.kind == "embedded":
        pytest.skip("An embedded index has one owner process.")
    reader, writer, trainer = (location.open(encoder=encoder) for _ in range(3))
    trainer.add(notes)
    trainer.add_stage("centroid")
    writer.add([LATER])
    assert set(get_ids(reader.search(QUERY, 2, mode="centroid", depth=4))) == {"onions", "later"}
