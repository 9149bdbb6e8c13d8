"""A format 1 index stays readable. Each format has its own archive, which is never regenerated."""

import random
import subprocess
import tarfile
from pathlib import Path

import pytest

from experiments import migration
from experiments.released import extract_released_source, start_released
from qdrant_lir import Document, Index
from qdrant_lir.encoding.encoder import Encoder
from tests.conftest import SERVER, STORES, run_cli

STORED = [
    Document("onions", "Slicing an onion makes the eyes sting.", "Onions", {"year": 2021}),
    Document("tides", "The Moon raises two tides a day.", "Tides", {"year": "1999"}),
]


def test_a_format_1_index_is_readable_and_writable():
    with tarfile.open(Path(__file__).with_name("format-1.tar.gz")) as archive:
        archive.extractall(filter="data")
    with Index.open("format-1", create=False) as index:
        assert sorted(index.documents(), key=lambda document: document.id) == STORED
        for mode in ("hybrid", "rerank", "bm25"):
            assert index.search("moon", mode=mode)[0].id == "tides"
        assert [hit.id for hit in index.search("moon", where="year>2000")] == ["onions"]
        assert index.info()["format"] == 1
        report = index.add([*STORED, Document("bees", "Bees dance.")])
        assert (report.unchanged, report.added, index.info()["format"]) == (2, 1, 2)
    assert "already up to date" in run_cli("upgrade", "--index", "format-1").stderr


@pytest.fixture
def old_location(location):
    """Return the `Index.open` keywords of a location where version 0.1.0 can create an index."""
    try:
        extract_released_source()
    except OSError, subprocess.CalledProcessError:
        pytest.skip("this checkout's history lacks version 0.1.0")
    if location.kind == "embedded":
        return {"path": "old"}
    return {"url": SERVER, "collection": location.prefix + "old"}


on_both = pytest.mark.parametrize("location", [STORES[0], STORES[2]], indirect=True)


@on_both
def test_a_killed_migration_loses_nothing_and_changes_no_result(old_location):
    max_delay = 0.02 if "path" in old_location else 0.5
    assert migration.run_kill_test(old_location, 100, random.Random(0), max_delay) > 0


@on_both
def test_a_migration_encodes_nothing_and_drops_unfinished_versions(old_location, monkeypatch):
    migration.write_format_1(old_location, 24, unfinished=("0", "new"))
    expected = migration.read_released_results(old_location)["documents"]
    monkeypatch.setattr(Encoder, "encode_passages", None)
    with Index.open(**old_location) as index:
        assert migration.collect_results(index)["documents"] == expected
        assert index.upgrade()
        assert migration.collect_results(index)["documents"] == expected
        assert "0" not in [hit.id for hit in index.search("zebra", mode="bm25")]
        index.delete("new")
        assert index.search("zebra", mode="bm25") == []
        assert index.check().is_sound


@pytest.mark.parametrize("location", STORES[2:3], indirect=True)
def test_a_process_of_the_first_release_stops_and_writes_nothing(old_location):
    migration.write_format_1(old_location, 8)
    program = f"""if True:
        from qdrant_lir import Document, Index, LirError
        index = Index.open(**{old_location!r})
        print(len(index.search("violin")), flush=True)
        input()
        for act in (
            lambda: index.add([Document("late", "x")]),
            lambda: index.delete("1"),
            lambda: index.search("violin"),
        ):
            try:
                act()
            except LirError:
                print("stopped")
    """
    with start_released("-c", program) as old, Index.open(**old_location) as index:
        assert old.stdout.readline() == "8\n"
        index.upgrade()
        points = index.store.count_points()
        assert old.communicate("\n")[0].split() == ["stopped"] * 3
        assert index.store.count_points() == points
