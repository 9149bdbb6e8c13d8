"""The cache of exports."""

import json
import os
import shutil
import stat
from pathlib import Path

import numpy as np
import pytest

from qdrant_lir import Document, Index, extras
from qdrant_lir.encoding.encoder import Encoder
from qdrant_lir.encoding.torch import export
from qdrant_lir.encoding.vocabulary import Vocabulary
from qdrant_lir.settings import Settings
from tests.conftest import get_ids
from tests.encoding.conftest import save_model


@pytest.fixture(scope="module")
def traced_graph(tmp_path_factory):
    """The directory of the small model's traced graph, which the tests share."""
    return tmp_path_factory.mktemp("graph")


@pytest.fixture
def small_model(empty_cache, traced_graph, monkeypatch):
    trace_graph = export._trace_graph

    def trace_once(model, probe, graph_path, inner_layer_count):
        if not any(traced_graph.iterdir()):
            trace_graph(model, probe, traced_graph / graph_path.name, inner_layer_count)
        for file in traced_graph.iterdir():
            shutil.copy(file, graph_path.parent)

    monkeypatch.setattr(export, "_trace_graph", trace_once)
    save_model()


def compute_outputs():
    outputs = []
    for precision in ("int8", "float32"):
        encoder = Encoder(Settings(model="small", precision=precision))
        (passage,) = encoder.encode_passages(["The Moon raises tides."])
        logits = Vocabulary(encoder, np.arange(100)).compute_max_logits(passage.hidden)
        outputs += [passage.tokens, logits, encoder.load_projection((0, 1))]
    return outputs


def test_a_truncated_file_of_an_export_is_created_again(small_model):
    expected = compute_outputs()
    files = [file for file in sorted(Path("cache/models").glob("*/*")) if file.stat().st_size]
    assert {".onnx", ".data", ".json", ".npy"} <= {file.suffix for file in files}
    for file in files:
        os.truncate(file, file.stat().st_size // 2)
        for actual, reference in zip(compute_outputs(), expected, strict=True):
            np.testing.assert_array_equal(actual, reference, err_msg=file.name)


@pytest.mark.parametrize(("umask", "mode"), [(0o022, 0o644), (0o027, 0o640)])
def test_every_file_of_an_export_follows_the_umask(small_model, umask, mode):
    previous_umask = os.umask(umask)
    try:
        compute_outputs()
    finally:
        os.umask(previous_umask)
    files = [file for file in Path("cache").rglob("*") if file.is_file()]
    assert "int8.onnx.data" in {file.name for file in files}
    assert {file.name for file in files if stat.S_IMODE(file.stat().st_mode) != mode} == set()


def test_an_export_of_version_3_works_without_the_torch_extra(small_model, monkeypatch):
    with Index.open("index", model="small") as index:
        index.add([Document("a", "alpha")])
    (directory,) = Path("cache/models").glob("*/")
    description = json.loads((directory / "checkpoint.json").read_text())
    del description["first_layer"], description["hub_name"]
    (directory / "checkpoint.json").write_text(json.dumps(description | {"best_layer": 1}))
    directory.rename(str(directory).removesuffix("v4") + "v3")
    monkeypatch.setattr(extras, "has_extra", lambda _: False)
    for name in ("index", "new"):
        with Index.open(name, model="small") as index:
            index.add([Document("b", "beta")])
            assert get_ids(index.search("beta", 1, mode="rerank")) == ["b"]


def test_a_vocabulary_graph_of_version_3_works_without_the_torch_extra(empty_cache, monkeypatch):
    encoder, states = Encoder(Settings()), np.ones((1, 384), np.float32)
    expected = Vocabulary(encoder, np.arange(100)).compute_max_logits(states)
    (previous_export := Path(str(encoder.checkpoint.export).removesuffix("v4") + "v3")).mkdir()
    for file in encoder.checkpoint.export.glob("vocabulary-*"):
        file.move_into(previous_export)
    monkeypatch.setattr(extras, "has_extra", lambda _: False)
    actual = Vocabulary(encoder, np.arange(100)).compute_max_logits(states)
    np.testing.assert_array_equal(actual, expected)
