"""One complete version of a document remains after any race or crash."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import count
from threading import Barrier

import pytest

from experiments import writers
from qdrant_lir import Document, Index
from tests.conftest import SERVER, STORES, make_filler

OLD, FIRST, SECOND = (Document("a", make_filler(n, 30 + 20 * n), "", {"n": n}) for n in range(3))


class Killed(Exception):
    pass


def inject_before_write(monkeypatch, store, number, action):
    """Run `action` before the write `number`. Return a list that is non-empty once it ran."""
    writes, acted = count(), []

    def write(real, *arguments, **options):
        if next(writes) == number:
            acted.append(True)
            action()
        return real(*arguments, **options)

    for name in ("upsert_points", "delete_points"):
        monkeypatch.setattr(store, name, partial(write, getattr(store, name)))
    return acted


def raise_killed():
    raise Killed


def assert_one_complete_version(index):
    (document,) = index.documents()
    (hit,) = index.search("the inspected canal", passages=10)
    assert hit.metadata == document.metadata
    assert all(document.text[p.start : p.end] == p.text for p in hit.passages)
    assert len(index.search("canal", where=f"n={document.metadata['n']}")) == len(index) == 1
    assert index.search("canal", where=f"n!={document.metadata['n']}") == []
    return document


def test_a_kill_before_any_write_leaves_one_complete_version(any_index, monkeypatch):
    seen = []
    for number in range(3):
        any_index.add([OLD])
        with monkeypatch.context() as patched, pytest.raises(Killed):  # noqa: PT012
            inject_before_write(patched, any_index.store, number, raise_killed)
            any_index.add([FIRST])
        seen.append(assert_one_complete_version(any_index))
    assert seen == [OLD, OLD, FIRST]


@pytest.mark.parametrize("number", range(3))
def test_a_concurrent_write_at_any_step_leaves_one_version(location, encoder, monkeypatch, number):
    slow, fast = location.open(encoder=encoder), location.open(encoder=encoder)
    slow.add([OLD])
    acted = inject_before_write(monkeypatch, slow.store, number, lambda: fast.add([SECOND]))
    slow.add([FIRST])
    assert acted
    assert assert_one_complete_version(fast) == SECOND
    assert sum(len(point.payload["text"]) for point in fast.store.scroll_points()) == len(
        SECOND.text
    )


@pytest.mark.parametrize("number", range(3))
def test_a_concurrent_deletion_leaves_a_complete_version_or_none(
    location, encoder, monkeypatch, number
):
    writer, deleter = location.open(encoder=encoder), location.open(encoder=encoder)
    writer.add([OLD])
    counts = []
    inject_before_write(
        monkeypatch, writer.store, number, lambda: counts.append(deleter.delete("a"))
    )
    writer.add([FIRST])
    assert counts == [1]
    stored = "".join(point.payload["text"] for point in deleter.store.scroll_points())
    assert stored in ("", FIRST.text)


@pytest.mark.parametrize("location", [STORES[0], *STORES[2:]], indirect=True)
def test_threads_race_while_another_reads(location):
    """Each writer has a separate `Index`, because a shared one would serialize them."""
    first, second = location.open(**writers.SETTINGS), location.open()
    first.add(writers.build_document(id, 0) for id in writers.IDS)
    barrier = Barrier(2, timeout=60)
    with ThreadPoolExecutor(2) as pool:
        racing = [
            pool.submit(writers.write_versions, index, number, 15, barrier.wait)
            for number, index in enumerate((first, second))
        ]
        assert writers.read_versions(first, racing) > 0


@pytest.mark.parametrize("location", STORES[2:3], indirect=True)
def test_processes_race_on_a_server_while_another_reads(location):
    assert writers.run_race(SERVER, location.prefix + "race", 25, shards=2) > 0


def test_large_metadata_is_stored_once_and_small_values_on_every_passage(encoder):
    text = make_filler(1, 900)
    metadata = {"html": " ".join(f"<p id={hash((n, 1)):x}>" for n in range(20_000)), "year": 2020}
    with Index.open(encoder=encoder) as index:
        index.add([Document("a", text + " The zebra.", "", metadata)])
        stored = [point.payload["metadata"] for point in index.store.scroll_points()]
        assert len(stored) > 40
        assert stored == [metadata, *[{"year": 2020}] * (len(stored) - 1)]
        (hit,) = index.search("zebra", where={"html": metadata["html"], "year": 2020})
        assert ("zebra" in hit.text, hit.metadata) == (True, metadata)


def test_a_filter_finds_any_passage_of_a_document_with_very_many_values(any_index):
    many = Document("many", make_filler(1, 60) + " The zebra.", "", {"n": list(range(1000))})
    any_index.add([many, Document("few", "A zebra.", "", {"n": 2000})])
    for where in ("n=777", "n<1000", "n!=2000"):
        assert ["zebra" in hit.text for hit in any_index.search("zebra", where=where)] == [True]
    assert [hit.id for hit in any_index.search("zebra", where="n!=777")] == ["few"]
    assert any_index.delete(where="n=5") == 1
    assert any_index.info()["passages"] == 1
