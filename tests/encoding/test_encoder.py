import json
import shutil

import numpy as np
import pytest
import torch
from sentence_transformers import MultiVectorEncoder, SentenceTransformer
from sentence_transformers.base.modules import Dense, Transformer
from sentence_transformers.sentence_transformer.modules import Pooling
from transformers import AutoTokenizer, BertConfig, BertModel, MPNetConfig, MPNetModel

from qdrant_lir import Document, Index
from qdrant_lir.arrays import normalize_l2
from qdrant_lir.encoding.encoder import Encoder
from qdrant_lir.encoding.network import NetworkInput
from qdrant_lir.encoding.probes import MIN_AGREEMENT
from qdrant_lir.encoding.torch import export
from qdrant_lir.encoding.torch.network import TorchNetwork
from qdrant_lir.errors import ModelError
from qdrant_lir.settings import Settings
from tests.conftest import COLBERT, MINILM, make_filler
from tests.encoding.conftest import WORDS, edit_json, save_network

TEXTS = ["Why do onions sting?", "  Café, naïve; 3.5% — 계약 😀 ", make_filler(1, sentences=70)]
E5 = {"model": "intfloat/e5-small-v2", "query_prompt": "query: ", "passage_prompt": "passage: "}


def assert_agrees(embeddings, reference, prompt):
    tokens = reference.encode(TEXTS, prompt=prompt, output_value="token_embeddings")
    dense = reference.encode(TEXTS, prompt=prompt, normalize_embeddings=True)
    for actual, expected_tokens, expected_dense in zip(embeddings, tokens, dense, strict=True):
        np.testing.assert_allclose(actual.tokens, normalize_l2(expected_tokens.numpy()), atol=2e-4)
        np.testing.assert_allclose(actual.dense, expected_dense, atol=2e-4)


@pytest.mark.parametrize(
    "settings",
    [{"model": MINILM, "token_layer": 6}, E5 | {"token_layer": 12}],
    ids=lambda settings: settings["model"],
)
def test_onnx_agrees_with_sentence_transformers(settings):
    encoder = Encoder(Settings(**settings, precision="float32", device="cpu"))
    reference = SentenceTransformer(settings["model"], device="cpu")
    assert encoder.checkpoint.precisions == ["float32", "int8"]
    assert_agrees(encoder.encode_queries(TEXTS), reference, settings.get("query_prompt"))
    assert_agrees(encoder.encode_passages(TEXTS), reference, settings.get("passage_prompt"))


def test_a_network_with_relative_position_bias_is_exported(empty_cache):
    sizes = {"hidden_size": 32, "num_attention_heads": 2, "intermediate_size": 64}
    config = MPNetConfig(vocab_size=len(WORDS), num_hidden_layers=2, **sizes)
    MPNetModel(config).save_pretrained(save_network("small"))
    edit_json("tokenizer_config.json", model_max_length=256)
    encoder = Encoder(Settings(model="small", precision="float32", token_layer=2))
    assert "float32" in encoder.checkpoint.precisions
    reference = SentenceTransformer("small", device="cpu")
    assert_agrees(encoder.encode_passages(TEXTS), reference, None)


@pytest.mark.parametrize(
    ("preset", "strategy", "length"), [("default", "min", 180), ("article", "fixed", 512)]
)
def test_onnx_colbert_agrees_with_sentence_transformers(preset, strategy, length):
    encoder = Encoder(Settings(model=COLBERT, preset=preset, precision="float32", device="cpu"))
    reference = MultiVectorEncoder(COLBERT, device="cpu")
    reference[0].query_expansion = {"strategy": strategy, "length": 32}
    reference[0].document_length = length
    actual = encoder.encode_queries(TEXTS) + encoder.encode_passages(TEXTS)
    expected = [*reference.encode_query(TEXTS), *reference.encode_document(TEXTS)]
    assert "float32" in encoder.checkpoint.precisions
    assert len(actual[2].tokens) == (32 if preset == "article" else 512)
    for embedding, tokens in zip(actual, expected, strict=True):
        np.testing.assert_allclose(embedding.tokens, np.asarray(tokens), atol=5e-4)


def test_int8_stays_close_to_full_precision(encoder):
    full = Encoder(Settings(precision="float32"))
    assert "int8" in encoder.checkpoint.precisions
    for actual, expected in zip(
        encoder.encode_passages(TEXTS), full.encode_passages(TEXTS), strict=True
    ):
        assert 0.98 < (actual.tokens * expected.tokens).sum(axis=1).mean() < 1


def test_a_text_encodes_the_same_alone_and_in_a_batch(encoder):
    alone, batched = encoder.encode_passages(TEXTS[:1])[0], encoder.encode_passages(TEXTS)[0]
    np.testing.assert_array_equal(alone.tokens, batched.tokens)


@pytest.fixture
def save_tiny_model(tmp_path, monkeypatch):
    """Return a function that saves a one-layer model with custom pooling, head and prompts."""
    monkeypatch.setenv("QDRANT_LIR_CACHE", str(tmp_path / "cache"))

    def save(seed):
        torch.manual_seed(seed)
        config = BertConfig(
            hidden_size=32, num_hidden_layers=1, num_attention_heads=2, intermediate_size=64
        )
        BertModel(config).save_pretrained("bare")
        AutoTokenizer.from_pretrained(MINILM).save_pretrained("bare")
        modules = [Transformer("bare"), Pooling(32, "max", include_prompt=False), Dense(32, 16)]
        model = SentenceTransformer(
            modules=modules, prompts={"query": "find this: ", "document": "text: "}
        )
        model.save(str(tmp_path / "tiny"))
        return model

    return save


def test_a_model_directory_keeps_its_pooling_head_and_prompts(save_tiny_model):
    reference = save_tiny_model(seed=0)
    encoder = Encoder(Settings(model="tiny", precision="float32"))
    assert_agrees(encoder.encode_queries(TEXTS), reference, "find this: ")
    assert_agrees(encoder.encode_passages(TEXTS), reference, "text: ")


def test_a_model_that_does_not_export_runs_on_torch(save_tiny_model, monkeypatch):
    reference = save_tiny_model(seed=0)
    monkeypatch.setattr(export, "_trace_graph", lambda *_: 1 / 0)
    encoder = Encoder(Settings(model="tiny"))
    assert encoder.checkpoint.precisions == []
    assert_agrees(encoder.encode_passages(TEXTS), reference, "text: ")


def test_int8_is_dropped_for_a_checkpoint_with_low_agreement(save_tiny_model, monkeypatch):
    reference = save_tiny_model(seed=0)
    monkeypatch.setitem(MIN_AGREEMENT, "int8", 1.1)
    encoder = Encoder(Settings(model="tiny"))
    assert encoder.checkpoint.precisions == ["float32"]
    assert_agrees(encoder.encode_passages(TEXTS), reference, "text: ")


@pytest.mark.usefixtures("tracing_disabled")
def test_a_moved_directory_is_the_same_model_and_changed_weights_are_another(save_tiny_model):
    save_tiny_model(seed=0)
    with Index.open("index", model="tiny") as index:
        index.add([Document("a", "alpha")])
    shutil.copytree("tiny", "moved")
    save_tiny_model(seed=1)
    with Index.open("index") as index, pytest.raises(ModelError, match="files have changed"):
        index.add([Document("b", "beta")])
    with Index.open("index", model="moved") as index:
        assert index.search("alpha")[0].id == "a"


@pytest.mark.parametrize("file", ["config.json", "modules.json"])
@pytest.mark.usefixtures("tracing_disabled")
def test_custom_code_runs_only_if_trusted(save_tiny_model, tmp_path, file):
    save_tiny_model(seed=0)
    directory, marker_file = tmp_path / "tiny", tmp_path / "ran"
    (directory / "custom.py").write_text(
        "from transformers import BertModel as Model\n"
        "from sentence_transformers.base.modules import Dense\n"
        f"open({str(marker_file)!r}, 'w').close()\n"
    )
    config = json.loads((directory / file).read_text())
    if file == "config.json":
        config["auto_map"] = {"AutoModel": "custom.Model"}
    else:
        config[2]["type"] = "custom.Dense"
    (directory / file).write_text(json.dumps(config))
    with pytest.raises(ModelError, match="--trust-remote-code"):
        Encoder(Settings(model="tiny"))
    assert not marker_file.exists()
    if file == "modules.json":
        Encoder(Settings(model="tiny", trust_remote_code=True))
        assert marker_file.exists()


@pytest.mark.parametrize("overflows", [False, True])
def test_half_precision_is_used_only_if_it_agrees_with_float32(save_tiny_model, overflows):
    model, texts = save_tiny_model(seed=0), [NetworkInput(*[np.ones(9, np.int64)] * 3)]
    if overflows:
        next(m for m in model.modules() if isinstance(m, torch.nn.Linear)).weight.data *= 1e9
    network = TorchNetwork(model, "cpu")
    network.try_half_precision(texts)
    assert network.is_half_precision is not overflows
    assert np.isfinite(network.run_batch(texts)[0].dense).all()


def test_torch_batches_are_halved_when_out_of_memory_and_keep_their_order(save_tiny_model):
    network = TorchNetwork(save_tiny_model(seed=0), "cpu")
    texts = [NetworkInput(*[np.ones(length, np.int64)] * 3) for length in (3, 40, 7, 39, 20)]
    expected = [network.run_batch([text])[0] for text in texts]
    memory_limit = 45

    def limit_memory(module, inputs):
        if inputs[0].numel() > memory_limit:
            raise torch.OutOfMemoryError

    network._module.register_forward_pre_hook(limit_memory)
    for actual, reference in zip(network.run_batch(texts), expected, strict=True):
        np.testing.assert_allclose(actual.layers[0], reference.layers[0], atol=1e-5)
    memory_limit = 39
    with pytest.raises(ModelError, match="out of memory on one text of 40 tokens"):
        network.run_batch(texts)
