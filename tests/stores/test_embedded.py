import random
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest

from experiments.kills import run_kill_test
from qdrant_lir import Document, Index
from qdrant_lir.errors import StoreError
from qdrant_lir.stores.embedded import store as embedded
from tests.conftest import NOTES, get_ids, make_filler, run_cli


def test_a_directory_with_other_files_is_not_modified(encoder):
    Path("mine/shard").mkdir(parents=True)
    with pytest.raises(StoreError, match="is not an index"):
        Index.open("mine", encoder=encoder)
    assert [path.name for path in Path("mine").iterdir()] == ["shard"]


def test_kills_lose_nothing(tmp_path):
    assert run_kill_test(tmp_path, kills=4, rng=random.Random(1)) > 0


def test_a_full_disk_stops_the_ingest_and_the_next_one_resumes(index, monkeypatch):
    documents = [Document(str(n), make_filler(n)) for n in range(100)]

    def fill_disk(report):
        if report.done:
            monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=0))

    with pytest.raises(StoreError, match="Free some space"):
        index.ingest(documents, progress=fill_disk)
    kept = len(index)
    monkeypatch.undo()
    report = index.add(documents)
    assert 0 < kept < 100
    assert (report.unchanged, report.added) == (kept, 100 - kept)


def test_repeated_rewrites_do_not_grow_the_index(index):
    sizes = []
    for version in range(5):
        index.add(Document(str(n), make_filler(n + version, 2 + version % 2)) for n in range(200))
        sizes.append(index.info()["disk_bytes"])
    assert sizes[-1] < 1.1 * sizes[1] < 2.2 * sizes[0]


def test_optimizing_during_an_ingest_gives_the_same_index(encoder, monkeypatch):
    documents = [Document(str(n), make_filler(n, 8)) for n in range(250)]
    settings = {"encoder": encoder, "datatype": "float32", "width": 0}  # large enough to index
    with Index.open("once", **settings) as once, Index.open("often", **settings) as often:
        once.add(documents)
        monkeypatch.setattr(embedded, "SEGMENT_POINTS", 90)
        segments = []
        often.ingest(
            documents,
            progress=lambda _: segments.append(len(list(Path("often/shard/segments").iterdir()))),
        )
        often.add_stage("centroid")
        assert max(segments) > 1
        assert list(often.documents()) == list(once.documents())
        for mode in ("tokens", "dense"):
            assert often.search(make_filler(7), mode=mode) == once.search(make_filler(7), mode=mode)
        assert often.search(make_filler(7), mode="centroid") == often.search(
            make_filler(7), mode="tokens"
        )


def test_deleted_documents_stop_counting_toward_idf(index, notes, notes_index):
    index.add([*notes, Document("extra", "onion onion")])
    index.delete(["extra"])
    actual, expected = (i.search("onion", mode="bm25")[0].score for i in (index, notes_index))
    assert actual == pytest.approx(expected)


def test_concurrent_search_commands_all_succeed():
    run_cli("ingest", NOTES)
    with ThreadPoolExecutor(5) as pool:
        outputs = set(pool.map(lambda _: run_cli("search", "onions", "--json").stdout, range(5)))
    assert len(outputs) == 1


def test_threads_may_share_an_index(any_index, notes):
    any_index.add(notes)

    def write_and_search(number):
        any_index.add([Document(f"t{number}", make_filler(number))])
        any_index.delete([f"t{number}"])
        return get_ids(any_index.search("why do onions make me cry", 1))

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(write_and_search, range(16))) == [["onions"]] * 16
    assert len(any_index) == len(notes)
