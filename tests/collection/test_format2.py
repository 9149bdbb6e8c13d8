"""A format 2 index stays readable. The archive is never regenerated."""

import tarfile
from pathlib import Path

import pytest

from qdrant_lir import Document, Files, Index
from tests.conftest import get_ids, make_filler

MANUAL = (
    "---\nyear: 2021\n---\n# Boiler\n\n## Bleeding\n\nOpen the valve to let the air out.\n\n"
    f"## Records\n\n{make_filler(0, 40)}\n"
)
TIDES = Document("tides", "The Moon raises two tides a day.", "Tides", {"year": 1999})
PRIVATE = Document("tides", "The harbour closes at low water.")


def write_manual():
    Path("site").mkdir()
    Path("site/boiler.md").write_text(MANUAL)
    return Files("site", root="site", base_url="https://example.org")


@pytest.fixture
def stored(no_preset):
    with tarfile.open(Path(__file__).with_name("format-2.tar.gz")) as archive:
        archive.extractall(filter="data")
    with Index.open("format-2", create=False) as index:
        yield index


def test_format_2_returns_every_document(stored):
    (expected,), (found,) = write_manual(), stored.documents("boiler.md")
    assert (found.text, found.title, found.metadata) == (expected.text, "Boiler", {"year": 2021})
    assert list(found.sections) == list(expected.sections)
    assert list(stored.documents("tides")) == [TIDES]
    assert list(stored.tenant("port").documents()) == [PRIVATE]
    assert stored.check().is_sound


def test_format_2_is_searchable_in_every_mode(stored):
    for mode in ("hybrid", "rerank", "dense", "bm25", "tokens", "centroid"):
        hit = stored.search("let the air out of the valve", mode=mode)[0]
        assert (hit.url, hit.section) == (
            "https://example.org/boiler.md#bleeding",
            ["Boiler", "Bleeding"],
        )
    assert get_ids(stored.search("moon", where="year>2000")) == ["boiler.md"]
    assert [hit.text for hit in stored.tenant("port").search("moon")] == [PRIVATE.text]


def test_format_2_accepts_writes_and_its_tokens_match_the_model(stored):
    report = stored.add([TIDES, Document("bees", "Bees dance.")])
    assert (report.unchanged, report.added) == (1, 1)
    (hit,) = stored.search(f"{TIDES.title} {TIDES.text}", where="year=1999", mode="rerank")
    assert hit.score > 0.9
