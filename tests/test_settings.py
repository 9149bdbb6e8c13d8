from pathlib import Path

import pytest

from qdrant_lir.errors import UsageError
from qdrant_lir.settings import SearchRequest, SearchSettings, Settings, keywords
from tests.conftest import ROOT


def test_arguments_override_variables_which_override_the_file(monkeypatch):
    Path("qdrant-lir.toml").write_text("depth = 1\nthreads = 1\nwidth = 1")
    monkeypatch.setenv("QDRANT_LIR_DEPTH", "2")
    monkeypatch.setenv("QDRANT_LIR_THREADS", "2")
    settings = Settings.load(depth=3, width=None)
    assert (settings.depth, settings.threads, settings.width) == (3, 2, 1)


def test_a_setting_overrides_its_preset():
    settings = Settings.load(preset="article", pool_factor=2)
    assert (settings.pool_factor, settings.split) == (2, False)


def test_an_index_argument_overrides_a_server_in_the_file():
    Path("qdrant-lir.toml").write_text('url = "http://localhost:6333"\ncollection = "c"')
    settings = Settings.load(index="here")
    assert (settings.url, settings.collection) == (None, None)


@pytest.mark.usefixtures("no_preset")
def test_other_variables_with_the_prefix_are_no_error(monkeypatch):
    Path("named.toml").write_text("depth = 7")
    for name in ("API_KEY", "CACHE", "DEBUG", "PORT", "SERVICE_HOST", "SERVICE_PORT", "CONFIG"):
        monkeypatch.setenv(f"QDRANT_LIR_{name}", "named.toml")
    assert Settings.load().model_fields_set == {"config", "depth"}


def test_a_mistyped_key_suggests_the_right_one(monkeypatch):
    Path("mine.toml").write_text('modle = "x"')
    with pytest.raises(UsageError, match=r'"modle" in mine\.toml. Did you mean .*"model"'):
        Settings.load("mine.toml")
    monkeypatch.setenv("QDRANT_LIR_TREADS", "1")
    with pytest.raises(UsageError, match='Did you mean "threads"'):
        Settings.load()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_by_notepad_reads_the_same(encoding):
    Path("qdrant-lir.toml").write_text('query_prompt = "é: "\r\n', encoding=encoding)
    assert Settings.load().query_prompt == "é: "


@pytest.mark.parametrize("file", sorted((ROOT / "configs").iterdir()), ids=lambda file: file.name)
def test_each_shipped_file_names_a_model(file):
    assert "model" in Settings.load(file).model_fields_set


def test_the_typed_keywords_are_the_settings():
    assert keywords.SearchKeywords.__annotations__.keys() == SearchSettings.model_fields.keys()
    assert {"index", *keywords.OpenKeywords.__annotations__} == Settings.model_fields.keys()
    assert {"limit", *keywords.RequestKeywords.__annotations__} == SearchRequest.model_fields.keys()


def test_the_docs_list_every_setting():
    page = (ROOT / "docs" / "settings.md").read_text()
    assert [name for name in Settings.model_fields if f"`{name}`" not in page] == []


@pytest.mark.parametrize("value", ["true", '"yes"', "1"])
def test_only_a_file_that_is_named_may_trust_remote_code(value, monkeypatch):
    Path("qdrant-lir.toml").write_text(f"trust_remote_code = {value}\ndepth = 7")
    monkeypatch.setenv("QDRANT_LIR_CONFIG", "")
    assert (Settings.load().trust_remote_code, Settings.load().depth) == (False, 7)
    assert Settings.load("qdrant-lir.toml").trust_remote_code
    assert Settings.load(trust_remote_code=True).trust_remote_code
    monkeypatch.setenv("QDRANT_LIR_TRUST_REMOTE_CODE", "1")
    assert Settings.load().trust_remote_code


@pytest.mark.usefixtures("no_preset")
def test_a_higher_precedence_mode_discards_stages_and_rescore(monkeypatch):
    Path("qdrant-lir.toml").write_text('mode = "rerank"\nstages = "bm25"\nrescore = "none"')
    assert (Settings.load().stages, Settings.load().rescore) == (("bm25",), "none")
    assert Settings.load(mode="dense").model_fields_set == {"mode"}
    monkeypatch.setenv("QDRANT_LIR_MODE", "dense")
    assert Settings.load().stages is None
    assert Settings.load(stages="centroid").stages == ("centroid",)
