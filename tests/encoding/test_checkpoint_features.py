"""Each checkpoint feature is applied as sentence-transformers applies it, or is rejected."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import transformers
from sentence_transformers import CrossEncoder, MultiVectorEncoder, SentenceTransformer
from sentence_transformers.base.modules import Normalize

from qdrant_lir import Document, Index
from qdrant_lir.encoding.encoder import Encoder
from qdrant_lir.encoding.torch import export
from qdrant_lir.errors import ModelError
from qdrant_lir.settings import Settings
from tests.conftest import get_ids
from tests.encoding.conftest import edit_json, save_model, save_network

pytestmark = pytest.mark.usefixtures("tracing_disabled")

MODEL, NETWORK = "config_sentence_transformers.json", "sentence_bert_config.json"
TEXT = "The Moon raises Tides."
DOCUMENTS = [Document("tides", TEXT), Document("onions", "Onions sting.")]


def load_small_encoder(**settings):
    return Encoder(Settings(model="small", **settings))


def build_and_search():
    with Index.open("index", model="small") as index:
        index.add(DOCUMENTS)
        return index.search("moon")


@pytest.mark.parametrize(
    ("file", "values"),
    [
        (MODEL, {"truncate_dim": 8}),
        (MODEL, {"prompts": {"document": "text: "}}),
        (MODEL, {"similarity_fn_name": "dot"}),
        (NETWORK, {"do_lower_case": True}),
        (NETWORK, {"max_seq_length": 16}),
        ("tokenizer_config.json", {"model_max_length": 16}),
    ],
)
def test_an_edit_to_a_model_directory_is_detected_and_applied(file, values):
    save_model(Normalize())
    load_small_encoder()
    edit_json(file, **values)
    expected = SentenceTransformer("small").encode_document(TEXT, normalize_embeddings=True)
    np.testing.assert_allclose(
        load_small_encoder().encode_passages([TEXT])[0].dense, expected, atol=1e-5
    )


def test_truncate_dim_truncates_colbert_tokens():
    MultiVectorEncoder(save_network("bare"), truncate_dim=8).save("small", create_model_card=False)
    (expected,) = MultiVectorEncoder("small").encode_document([TEXT])
    np.testing.assert_allclose(
        load_small_encoder().encode_passages([TEXT])[0].tokens, expected, atol=1e-5
    )


@pytest.mark.parametrize(
    ("head", "file", "values", "cause"),
    [
        ([], MODEL, {"similarity_fn_name": "dot"}, "dot product"),
        ([], MODEL, {"similarity_fn_name": "euclidean"}, "euclidean"),
        ([Normalize()], MODEL, {"similarity_fn_name": "manhattan"}, "manhattan"),
        ([Normalize()], MODEL, {"similarity_fn_name": "dot", "truncate_dim": 8}, "dot product"),
        ([], NETWORK, {"processing_kwargs": {"text": {"max_length": 20}}}, "processing_kwargs"),
        ([], "tokenizer_config.json", {"truncation_side": "left"}, "truncation_side"),
    ],
)
def test_an_unsupported_feature_is_rejected_by_name(head, file, values, cause):
    save_model(*head)
    edit_json(file, **values)
    with pytest.raises(ModelError, match=cause):
        build_and_search()
    assert not Path("index").exists()


def test_a_chat_template_is_rejected():
    save_network("small")
    Path("small/chat_template.jinja").write_text("user: {{ messages[0].content }}")
    with pytest.raises(ModelError, match="chat template"):
        load_small_encoder()


def test_an_index_keeps_its_prompts_lengths_and_widths_after_an_edit():
    save_model()
    before = build_and_search()
    edit_json(MODEL, prompts={"query": "find: "}, truncate_dim=8)
    edit_json(NETWORK, max_seq_length=16)
    for shared in (None, load_small_encoder()):
        with Index.open("index", encoder=shared) as index:
            assert index.search("moon") == before
    with Index.open("another", model="small") as index:
        assert (index.info()["query_prompt"], index.info()["passage_length"]) == ("find: ", 16)


def test_an_index_rejects_its_model_directory_after_the_tokenization_changes():
    save_model()
    build_and_search()
    edit_json(NETWORK, do_lower_case=True)
    with Index.open("index") as index, pytest.raises(ModelError, match="files have changed"):
        index.search("moon")
    with Index.open("index") as index, Index.open("another", model="small") as another:
        assert index.manifest.identity != another.manifest.identity


def test_an_index_with_an_unsupported_model_still_opens(monkeypatch):
    save_model()
    edit_json(MODEL, similarity_fn_name="dot")
    with monkeypatch.context() as patch:
        patch.setattr(export, "find_unsupported_feature", lambda *_: None)
        before = build_and_search()
    shutil.rmtree("cache")
    with Index.open("index") as index:
        assert index.search("moon") == before
        assert index.add([Document("bees", "Bees dance.")]).added == 1


def test_a_long_context_models_passages_default_to_512_tokens():
    save_model(max_position_embeddings=2048)
    assert load_small_encoder().passage_length == 512
    Index.open("index", model="small", passage_length=2048).close()
    with Index.open("index") as index:
        index.add([Document("long", "a " * 1000)])
        assert index.info()["passages"] == 1


@pytest.mark.parametrize(
    ("class_name", "labels", "claims", "cause"),
    [
        ("BertModel", 1, None, "no trained head"),
        ("BertForMaskedLM", 1, None, "no trained head"),
        ("BertModel", 1, "BertForSequenceClassification", "no trained head"),
        ("BertForSequenceClassification", 3, None, "3 labels"),
    ],
)
def test_a_cross_encoder_needs_a_trained_head_with_one_score(
    class_name, labels, claims, cause, tmp_path
):
    save_model()
    build_and_search()
    shutil.move("small", "dense")
    save_network("small", getattr(transformers, class_name), num_labels=labels)
    edit_json("config.json", architectures=[claims or class_name])
    with Index.open("index", model="dense") as index, pytest.raises(ModelError, match=cause):
        index.search("moon", cross_encoder=str(tmp_path / "small"))


def test_a_trained_cross_encoder_scores_as_in_sentence_transformers(tmp_path):
    save_model()
    build_and_search()
    directory = save_network(
        str(tmp_path / "cross"), transformers.BertForSequenceClassification, num_labels=1
    )
    with Index.open("index") as index:
        hits = index.search("moon", cross_encoder=directory)
    expected = CrossEncoder(directory).predict([("moon", hit.text) for hit in hits])
    assert sorted(get_ids(hits)) == ["onions", "tides"]
    assert [hit.scores["cross"] for hit in hits] == pytest.approx(expected, abs=1e-5)
