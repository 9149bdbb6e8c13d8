"""An embedded index under process, directory and permission failures."""

import os
import shutil
import signal
import subprocess
import sys
import tarfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event
from types import SimpleNamespace

import pytest

from qdrant_lir import Document, Index
from qdrant_lir.errors import BusyError, ReplacedError, StoreError
from qdrant_lir.stores.embedded import directory
from qdrant_lir.stores.embedded.store import EmbeddedStore
from qdrant_lir.stores.rpc import client
from tests.conftest import get_ids, make_filler


def test_writes_survive_a_compaction_whose_client_has_exited(index, monkeypatch):
    index.add(Document(str(n), make_filler(n)) for n in range(5))
    has_copied, has_written, replace_shard = Event(), Event(), EmbeddedStore.replace_shard

    def pause_before_swap(store, rebuilt):
        has_copied.set()
        has_written.wait(2)  # It times out, because the writes are blocked.
        replace_shard(store, rebuilt)

    monkeypatch.setattr(EmbeddedStore, "replace_shard", pause_before_swap)
    with ThreadPoolExecutor(1) as pool:
        compaction = pool.submit(
            index.store.local.compact_storage
        )  # with no lock on the writers' file
        assert has_copied.wait(60)
        index.add([Document("new", "Quinces.")])
        index.delete("0")
        has_written.set()
        compaction.result()
    assert sorted(get_ids(index.list())) == ["1", "2", "3", "4", "new"]


@pytest.mark.parametrize("change", ["delete", "move", "replace"])
def test_an_open_index_notices_that_its_directory_has_changed(index, encoder, change):
    index.add([Document("old", "Onions.")])
    with Index.open("other", encoder=encoder) as other:
        other.add([Document("new", "Onions.")])
    with Index.open("index", encoder=encoder) as client_index:
        Path("index").rename("moved") if change == "move" else shutil.rmtree("index")
        if change == "replace":
            shutil.copytree("other", "index", copy_function=shutil.copy2)
        for stale in (index, client_index):
            with pytest.raises(ReplacedError, match="Open it again"):
                stale.search("onions")
            with pytest.raises(StoreError):
                stale.add([Document("late", "Lost.")])
    index.close()
    if change == "replace":
        with Index.open("index", encoder=encoder) as reopened:
            assert get_ids(reopened.search("onions")) == ["new"]
            assert reopened.check().is_sound


def test_a_client_stops_waiting_for_a_stopped_owner(index, monkeypatch):
    index.close()
    monkeypatch.setattr(client, "MIN_TIMEOUT_SECONDS", 2)
    program = (
        "import sys, qdrant_lir; i = qdrant_lir.Index.open('index'); print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", program], **pipes) as owner:
        try:
            owner.stdout.readline()
            with Index.open("index", wait=0) as client_index:
                owner.send_signal(signal.SIGSTOP)
                os.waitpid(owner.pid, os.WUNTRACED)
                with pytest.raises(BusyError, match="does not answer"):
                    client_index.store.optimize_segments()
        finally:
            owner.kill()


def test_a_nearly_full_disk_allows_deleting_and_compacting(index, monkeypatch):
    index.add([Document("a", "Onions."), Document("b", "Bees.")])
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=120 * 2**20))
    assert index.delete("a") == 1
    index.compact()
    with pytest.raises(StoreError, match="is full"):
        index.add([Document("c", "Ants.")])


def test_a_permission_error_names_the_file_and_its_owner(index, monkeypatch):
    file = Path("index/inventory.json").absolute()
    monkeypatch.setattr(os, "access", lambda path, _: Path(path) != file)
    with (
        pytest.raises(StoreError, match=f"inventory.json belongs to {file.owner()}"),
        directory.translate_errors(file.parent),
    ):
        raise PermissionError(13, "Permission denied")


def test_a_sparse_archive_is_small_and_searchable_where_it_is_read_only(
    index, notes, encoder, monkeypatch
):
    index.add(notes)
    index.close()
    subprocess.run(["tar", "--sparse", "-czf", "index.tar.gz", "index"], check=True)
    assert Path("index.tar.gz").stat().st_size < 2**20
    with tarfile.open("index.tar.gz") as archive:
        archive.extractall("shipped", filter="data")
    path, access = Path("shipped/index"), os.access
    monkeypatch.setattr(os, "access", lambda p, mode: Path(p) != path and access(p, mode))
    before = {file: file.stat().st_mtime_ns for file in path.rglob("*")}
    with Index.open(path, encoder=encoder) as shipped:
        assert get_ids(shipped.search("why do onions sting", 1)) == ["onions"]
        with pytest.raises(StoreError, match="read-only"):
            shipped.delete("onions")
    assert {file: file.stat().st_mtime_ns for file in path.rglob("*")} == before
