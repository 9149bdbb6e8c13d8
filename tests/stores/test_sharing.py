import os
import pickle
import shutil
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Client
from pathlib import Path

import pytest

from experiments.processes import run_kill_test
from qdrant_lir import Document, Index
from qdrant_lir.errors import BusyError, StoreError
from qdrant_lir.stores.rpc import server
from qdrant_lir.stores.rpc.messages import deserialize_message
from tests.conftest import NOTES, get_ids, make_filler, run_cli


@pytest.fixture
def client(index, encoder):
    with Index.open(index.store.name, encoder=encoder) as client:
        assert client.store.local is None
        yield client


def test_killing_the_owner_process_loses_no_write(tmp_path):
    kills, writes = run_kill_test(tmp_path, seconds=5, processes=4, pause=0.5)
    assert kills > 0
    assert writes > 0


def test_the_command_line_works_while_a_program_has_the_index_open(index):
    run_cli("ingest", NOTES, "--index", "index")
    assert get_ids(index.search("onions", 1)) == ["onions"]
    index.add([Document("new", "Quinces ripen late.")])
    assert "Quinces" in run_cli("search", "quince", "--index", "index").stdout
    assert "sound" in run_cli("check", "--index", "index").stdout


def test_a_client_process_supports_every_operation_of_the_owner(index, client, notes):
    client.add(notes)
    client.delete("onions")
    client.add_stage("centroid")
    client.compact()
    index.add([Document("new", "Quinces ripen late.")])
    assert client.info() == index.info()
    assert list(client.documents()) == list(index.documents())
    for mode in ("hybrid", "rerank", "centroid"):
        options = {"mode": mode, "where": "year>2019 OR id=new"}
        assert client.search("ripe fruit", **options) == index.search("ripe fruit", **options)


def test_a_tenant_that_another_process_adds_stays_hidden(index, client):
    assert client.search("secret") == []
    index.tenant("acme").add([Document("a", "A secret.")])
    assert (client.search("secret"), len(client), list(client.list())) == ([], 0, [])


def test_a_client_process_becomes_the_owner_when_the_owner_closes(index, client, notes):
    client.add(notes)
    with ThreadPoolExecutor(3) as pool:
        found = pool.map(lambda _: get_ids(client.search("onions", 1)), range(60))
        index.close()
        assert list(found) == [["onions"]] * 60
    assert len(client) == len(notes)
    assert client.store.local is not None


def test_a_long_ingest_lets_others_write_but_not_compact(index, encoder):
    def generate_documents():
        yield from (Document(str(n), make_filler(n)) for n in range(3))
        with Index.open("index", encoder=encoder, wait=0) as other:
            other.add([Document("other", "Meanwhile.")])
            with pytest.raises(BusyError, match="Another process is writing"):
                other.compact()

    index.add(generate_documents())
    assert len(index) == 4


def test_concurrent_processes_create_one_index(encoder):
    def add_document(number):
        with Index.open("new", encoder=encoder) as index:
            index.add([Document(str(number), make_filler(number))])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add_document, range(4)))
    with Index.open("new") as index:
        assert len(index) == 4


def test_the_index_directory_may_have_a_long_path(encoder):
    directory = Path("a" * 120, "b" * 120)
    with Index.open(directory, encoder=encoder) as owner, Index.open(directory, wait=0) as client:
        owner.add([Document("a", "Text.")])
        assert len(client) == 1
    shutil.copytree(directory, "copy")


@pytest.mark.parametrize(("directory", "socket"), [(0o755, 0o600), (0o770, 0o620)])
def test_connecting_requires_write_access_to_the_directory(encoder, directory, socket):
    Path("index").mkdir()
    Path("index").chmod(directory)
    with Index.open("index", encoder=encoder):
        assert not Path("index/socket").exists()
        Index.open("index").close()
        assert stat.S_IMODE(Path("index/socket").stat().st_mode) == socket


def test_the_owner_rejects_malformed_requests_and_unpickles_nothing(index, client):
    class DirectoryCreator:
        def __reduce__(self):
            return os.mkdir, ("unpickled",)

    with Client("index/socket") as connection:
        connection.recv_bytes()
        for request in (pickle.dumps(DirectoryCreator()), b"", b"\x82\x65close\x80"):
            connection.send_bytes(request)
            assert isinstance(deserialize_message(connection.recv_bytes()), StoreError)
    assert not Path("unpickled").exists()
    assert len(index) == 0


def test_an_owner_of_another_version_is_reported(index, monkeypatch):
    monkeypatch.setattr(server, "VERSION", "9.0.0")
    with pytest.raises(StoreError, match=r"process \d+.*another version: 9\.0\.0"):
        Index.open("index")


def test_a_forked_child_does_not_keep_the_lock_of_an_exited_owner(index):
    index.close()
    program = (
        "import os, sys, qdrant_lir\n"
        "index = qdrant_lir.Index.open('index')\n"
        "print(flush=True); sys.stdin.readline()\n"
        "if os.fork(): os._exit(0)\n"
        "sys.stdin.read()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", program], bufsize=0, **pipes) as owner:
        owner.stdout.readline()
        with Index.open("index", wait=0) as client:
            owner.stdin.write(b"\n")
            owner.wait()
            assert len(client) == 0
