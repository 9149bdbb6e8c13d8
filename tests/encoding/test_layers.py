"""The layers that tokens are taken from, their projection, and the exported `Encoder`."""

import numpy as np
import pytest
import torch
from qdrant_client import QdrantClient, models
from sentence_transformers import SentenceTransformer

from qdrant_lir import Encoder, Index
from qdrant_lir.arrays import normalize_l2
from qdrant_lir.encoding.layers import fit_projection
from qdrant_lir.errors import ModelError, UsageError
from qdrant_lir.settings import Settings
from qdrant_lir.settings.sections import DEFAULT_MODEL, PRESETS
from tests.conftest import MINILM, make_filler

IDS_BY_QUERY = {
    "why does cutting onions make my eyes water": "onions",
    "flat bike tire": "puncture",
    "why does the sea rise and fall": "tides",
    "leaking faucet": "tap",
}


def test_tokens_are_the_normalised_layers_of_sentence_transformers():
    model, layers = DEFAULT_MODEL, (0, 3, 7, 11, 12)
    encoder = Encoder(Settings(model=model, precision="float32", token_layers=layers))
    reference = SentenceTransformer(model, device="cpu").float()
    text = make_filler(1, sentences=20)  # It is longer than the local attention window.
    with torch.no_grad():
        inputs = reference.tokenizer(text, return_tensors="pt")
        states = reference[0].model(**inputs, output_hidden_states=True).hidden_states
    expected = np.hstack([normalize_l2(states[layer][0].numpy()) for layer in layers])
    (actual,) = encoder.encode_passages([text])
    assert encoder.checkpoint.precisions == ["float32", "int8"]
    np.testing.assert_allclose(actual.tokens, normalize_l2(expected), atol=5e-4)
    np.testing.assert_allclose(actual.dense, normalize_l2(reference.encode(text)), atol=5e-4)


def test_the_projection_removes_the_mean_direction_and_orders_by_variance():
    deviations, mean = np.array([0, 3, 1, 0.01]), np.array([20, 0, 0, 0])
    tokens = normalize_l2(np.random.default_rng(0).standard_normal((500, 4)) * deviations + mean)
    projection = fit_projection(tokens, 4)
    assert np.abs(projection[:, :3]).argmax(axis=0).tolist() == [1, 2, 3]
    np.testing.assert_allclose(tokens.mean(axis=0) @ projection, 0, atol=1e-4)


def test_a_new_index_stores_its_layers_and_one_matrix(index, encoder):
    stored = index.manifest.to_payload()
    assert (stored["format"], stored["settings"]["token_layer"]) == (3, None)
    assert stored["settings"]["token_layers"] == list(encoder.token_layers)
    assert stored["inner_layer_projection"]["shape"] == [len(encoder.token_layers) * 384, 96]
    assert "projection" not in stored


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"token_layer": 4}, (4, None)),
        ({"token_layers": [4]}, (4, None)),
        ({"token_layers": "5,0"}, (None, (0, 5))),
        ({"width": 0}, (6, None)),
        ({"preset": "article"}, (6, None)),
    ],
)
def test_settings_select_the_layers_and_the_index_keeps_them(notes, encoder, settings, expected):
    with Index.open("index", encoder=encoder, **settings) as index:
        index.add(notes[:3])
    for arguments in (settings, {"encoder": encoder, "preset": settings.get("preset")}):
        with Index.open("index", **arguments) as index:
            assert (index.info()["token_layer"], index.manifest.settings.token_layers) == expected
            assert index.search(f"{notes[0].title} {notes[0].text}", mode="tokens")[0].score > 0.9
    with pytest.raises(ModelError, match=r"This index has token_layers? = "):
        Index.open("index", token_layers=[1, 2], preset=settings.get("preset"))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"token_layer": 7}, "up to layer 6"),
        ({"token_layers": [2, 7]}, "up to layer 6"),
        ({"token_layers": [2, 4], "token_layer": 2}, "conflict"),
        ({"token_layers": [2, 4], "width": 0}, "needs a projection"),
    ],
)
def test_invalid_layers_are_rejected(settings, message):
    with pytest.raises(UsageError, match=message):
        Index.open("index", **settings)


@pytest.mark.parametrize(
    ("settings", "expected"), [({"token_layer": 4}, 4), ({"width": 0}, 6), ({"width": 64}, None)]
)
def test_a_copy_can_change_the_layers(index, notes, settings, expected):
    index.add(notes[:2])
    with index.open_copy(Settings(index="copy", **settings)) as copy:
        index.copy_to(copy)
        assert copy.info()["token_layer"] == expected
        assert copy.search(notes[1].text, mode="tokens")[0].id == notes[1].id


def test_incremental_and_bulk_ingests_rank_identically(index, notes, notes_index):
    for documents in (notes[:1], notes[1:]):
        index.add(documents)
    assert index.search("a cold sky") == notes_index.search("a cold sky")


def test_an_index_keeps_its_model_when_the_preset_changes(monkeypatch, notes):
    with monkeypatch.context() as patch:
        patch.setitem(PRESETS, "multilingual", {"model": MINILM})
        with Index.open("old", preset="multilingual") as index:
            index.add(notes[:2])
    with Index.open("old", preset="multilingual") as index:
        assert (index.info()["model"], index.search("onions")[0].id) == (MINILM, "onions")


@pytest.mark.parametrize("preset", ["default", "fast", "article"])
def test_a_loaded_encoders_tokens_rank_a_plain_max_sim_collection(notes, preset):
    encoder, client = Encoder.load(preset=preset), QdrantClient(":memory:")
    multivector = models.MultiVectorConfig(comparator=models.MultiVectorComparator.MAX_SIM)
    client.create_collection(
        "notes", models.VectorParams(size=384, distance="Cosine", multivector_config=multivector)
    )
    passages = encoder.encode_passages([f"{note.title} {note.text}" for note in notes])
    client.upload_collection("notes", [p.tokens.tolist() for p in passages], ids=range(len(notes)))
    queries = encoder.encode_queries(list(IDS_BY_QUERY))
    for query, expected_id in zip(queries, IDS_BY_QUERY.values(), strict=True):
        assert (query.dense.shape, query.tokens.shape) == ((384,), (len(query.ids), 384))
        np.testing.assert_allclose(np.linalg.norm(query.tokens, axis=1), 1, atol=1e-5)
        assert query.dense.dtype == query.tokens.dtype == np.float32
        (point,) = client.query_points("notes", query.tokens.tolist(), limit=1).points
        assert notes[point.id].id == expected_id


def test_an_index_accepts_a_loaded_encoder(notes, notes_index):
    with Index.open("index", encoder=Encoder.load(MINILM)) as index:
        index.add(notes)
        assert index.search("a cold sky") == notes_index.search("a cold sky")


def test_a_string_instead_of_a_list_of_texts_is_rejected(encoder):
    with pytest.raises(UsageError, match="list of strings"):
        encoder.encode_queries("statins")
