"""Models that need no torch: templates, and directories that `qdrant-lir prepare` writes."""

import logging
import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest

from qdrant_lir import Encoder, Index, extras
from qdrant_lir.arrays import compute_maxsim
from qdrant_lir.encoding import encoder as encoder_module
from qdrant_lir.encoding import templates
from qdrant_lir.encoding.prepared import prepare_model
from qdrant_lir.encoding.torch.templates import generate_template
from qdrant_lir.errors import ModelError, UsageError
from qdrant_lir.settings import Settings
from qdrant_lir.settings.sections import DEFAULT_MODEL, PRESETS
from tests.conftest import MINILM, NOTES, ROOT, get_ids, parse_json_lines, run_cli
from tests.encoding.conftest import save_model

TEXT = "Lever off one side of the bicycle tyre, and pull out the tube."
# Importing a module that is None in sys.modules raises ImportError, and find_spec returns None.
BASE_INSTALL = """
import sys
for name in "torch transformers sentence_transformers onnx onnxscript scipy sklearn beir".split():
    sys.modules[name] = None
from qdrant_lir.cli.app import main
main()
"""


def run_base_install(*arguments, status=0):
    command = [sys.executable, "-c", BASE_INSTALL, *map(str, arguments)]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == status, process.stderr
    return process


def test_each_preset_and_each_downloadable_config_has_a_template():
    configs = [tomllib.loads(path.read_text()) for path in (ROOT / "configs").iterdir()]
    names = {DEFAULT_MODEL, *(values["model"] for values in (*configs, *PRESETS.values()))}
    assert {name for name in names if not templates.find_template(name)} == {"BAAI/bge-small-en"}
    assert templates.find_template("all-MiniLM-L6-v2") == templates.find_template(MINILM)
    assert templates.find_template(MINILM, "0" * 40) is None


def test_a_regenerated_template_matches_the_shipped_one(monkeypatch, tmp_path):
    def encode_text():
        encoders = [Encoder.load(MINILM, precision=name) for name in ("float32", "int8")]
        return [encoder.encode_passages([TEXT])[0].tokens for encoder in encoders]

    shipped, expected = templates.find_template(MINILM), encode_text()
    generate_template(MINILM, shipped.checkpoint.revision, tmp_path / MINILM.replace("/", "--"))
    monkeypatch.setattr(templates, "TEMPLATES_DIRECTORY", tmp_path)
    monkeypatch.setenv("QDRANT_LIR_CACHE", "cache")
    regenerated = templates.find_template(MINILM)
    # The order of the tensors, and the graph's bytes, depend on the version of torch.
    assert regenerated.model_dump(exclude={"tensors"}) == shipped.model_dump(exclude={"tensors"})
    assert {spec for _, spec in regenerated.tensors} == {spec for _, spec in shipped.tensors}
    for actual, reference in zip(encode_text(), expected, strict=True):
        # Cosines between tokens do not depend on the rotation of nearly equal components.
        np.testing.assert_allclose(actual @ actual.T, reference @ reference.T, atol=0.02)


def test_the_multilingual_template_passes_its_probes_and_encodes_korean():
    encoder = Encoder.load(preset="multilingual")
    (query,) = encoder.encode_queries(["자전거 타이어 수리"])
    tyre, tide = encoder.encode_passages([TEXT, "The Moon raises two tides a day."])
    assert encoder.checkpoint.precisions == ["float32", "int8"]
    assert compute_maxsim(query.tokens, tyre.tokens) > compute_maxsim(query.tokens, tide.tokens)


@pytest.mark.parametrize("corruption", ["truncated", "zeroed"])
def test_a_corrupt_download_is_rejected(encoder, empty_cache, monkeypatch, corruption):
    snapshot = Path(shutil.copytree(encoder.checkpoint.source, "model/snapshots/commit"))
    with (snapshot / "model.safetensors").open("r+b") as file:
        file.seek(-20_000_000, os.SEEK_END)
        file.truncate() if corruption == "truncated" else file.write(bytes(10_000_000))
    monkeypatch.setattr(templates, "download_files", lambda *_: snapshot)
    with pytest.raises(ModelError, match="is corrupt"):
        Encoder.load(MINILM)


def test_a_prepared_model_works_offline_without_caches_and_equals_the_hub_model(
    empty_cache, monkeypatch
):
    run_base_install("ingest", NOTES, "--index", "from-hub", "--first-stage", "centroid")
    run_base_install("prepare", "--output", "model")
    shutil.rmtree("cache")
    Path("model").rename("moved")
    monkeypatch.setenv("HF_HUB_CACHE", "hub")
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    run_base_install("ingest", NOTES, "--index", "offline", "--model", "moved")
    search = ("search", "flat bike tire", "--json", "--index")
    hits = parse_json_lines(run_base_install(*search, "offline"))
    assert hits == parse_json_lines(run_base_install(*search, "from-hub", "--model", "moved"))
    assert hits[0]["id"] == "puncture"
    assert not Path("cache").exists()
    assert not Path("hub").exists()
    with Index.open("offline") as offline, Index.open("from-hub") as from_hub:
        assert offline.manifest.has_vectors_of(from_hub.manifest)

    os.truncate("moved/weights.bin", 1000)
    assert "missing or truncated" in run_cli(*search, "offline", status=1).stderr


def test_prepare_moves_a_local_checkpoint_to_a_base_install(empty_cache, notes):
    save_model()
    with Index.open("index", model="small", width=8) as index:
        index.add(notes[:3])
        expected = get_ids(index.search("onions"))
    for _ in range(2):
        prepare_model(Settings(model="small"), Path("prepared"))
    shutil.rmtree("small")
    shutil.rmtree("cache")
    process = run_base_install("search", "onions", "--index=index", "--model=prepared", "--json")
    assert [hit["id"] for hit in parse_json_lines(process)] == expected


def test_prepare_does_not_overwrite_other_files():
    Path("notes").mkdir()
    Path("notes/tokenizer.json").write_text("mine")
    with pytest.raises(UsageError, match="not empty"):
        prepare_model(Settings(), Path("notes"))
    assert Path("notes/tokenizer.json").read_text() == "mine"


@pytest.mark.parametrize("option", ["--model=small", "--device=cuda", "--first-stage=splate"])
def test_a_missing_extra_gives_one_message_before_any_work(empty_cache, option):
    Path("small").mkdir()
    (message,) = run_base_install("ingest", NOTES, option, status=1).stderr.splitlines()
    assert 'pip install ".[torch]"' in message
    assert not Path("qdrant-lir-index").exists()


def test_a_gpu_without_torch_falls_back_to_the_cpu_with_one_message(monkeypatch, caplog):
    encoder = Encoder.load(MINILM)
    monkeypatch.setattr(shutil, "which", lambda name: f"/usr/bin/{name}")
    monkeypatch.setattr(extras, "find_spec", lambda _: None)
    encoder_module._detect_device.cache_clear()
    with caplog.at_level(logging.INFO, "qdrant_lir"):
        passages = encoder.encode_passages([TEXT]) + encoder.encode_passages([TEXT])
    assert [passage.dense.shape for passage in passages] == [(384,), (384,)]
    assert caplog.messages == ['Encoding on the CPU. To use the GPU, run: pip install ".[torch]"']
