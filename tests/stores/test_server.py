"""Strict mode and API keys on a real server. Only features that 1.18.3 lacks are mocked."""

import os
import secrets
import socket
import subprocess
import time
from functools import partial
from types import SimpleNamespace

import jwt
import pytest
from qdrant_client import QdrantClient, models
from qdrant_client.context_headers import get_context_headers

from experiments import migration
from experiments.cluster import wait_until
from qdrant_lir import Document, Index
from qdrant_lir.collection import collection
from qdrant_lir.errors import PermissionDeniedError, StoreError
from qdrant_lir.settings import Settings
from qdrant_lir.stores.remote import connection
from tests.conftest import STORES, get_ids, make_filler

on_servers = pytest.mark.parametrize("location", STORES[2:], indirect=True)
QUERY = "why does cutting onions make my eyes water"


def make_strict(location, **limits):
    strict = models.StrictModeConfig(enabled=True, **limits)
    location.client.update_collection(location.prefix + "index", strict_mode_config=strict)


@pytest.mark.parametrize("location", STORES[2:3], indirect=True)
@pytest.mark.parametrize(("most_points", "asks"), [(25, True), (24, False)])
def test_only_a_small_collection_requests_exact_idf_from_qdrant_1_19(
    location, encoder, notes, monkeypatch, most_points, asks
):
    location.open(encoder=encoder).add(notes)
    monkeypatch.setattr(location.client, "info", lambda: SimpleNamespace(version="1.19.0"))
    monkeypatch.setattr(collection, "EXACT_IDF_POINTS", most_points)
    request = location.open(encoder=encoder).query_request(QUERY, mode="bm25")
    assert (request["search_params"].idf is not None) == asks


@pytest.mark.parametrize(
    ("url", "address"),
    [
        ("https://localhost", "https://localhost:443"),
        ("https://localhost:6333", "https://localhost:6333"),
        ("http://localhost", "http://localhost:6333"),
    ],
)
def test_https_with_no_port_goes_to_443(monkeypatch, url, address):
    monkeypatch.setattr(QdrantClient, "info", lambda _: None)  # so that nothing is sent
    assert connection.create_client(Settings(url=url)).http.client.host == address


@on_servers
def test_a_rate_limited_request_waits_for_retry_after(location, any_index, monkeypatch):
    any_index.add([Document("a", "onions")])
    make_strict(location, read_rate_limit=60)
    pauses, sleep = [], time.sleep
    monkeypatch.setattr(time, "sleep", lambda seconds: (pauses.append(seconds), sleep(seconds)))
    for _ in range(200):
        assert len(any_index) == 1
        if pauses:
            break
    assert pauses[0] >= 1 > connection.INITIAL_BACKOFF_SECONDS


@on_servers
def test_everything_stays_within_the_limits_of_strict_mode(location, any_index, encoder):
    make_strict(
        location,
        unindexed_filtering_retrieve=False,
        unindexed_filtering_update=False,
        max_query_limit=20,
        search_allow_exact=False,
        search_max_hnsw_ef=64,
        condition_max_size=30,
        upsert_max_batchsize=7,
        search_max_batchsize=1,
        max_payload_index_count=7,
    )
    index = location.open(encoder=encoder)
    index.add(Document(str(n), make_filler(n), "", {"a": n, "b": n, "c": n}) for n in range(80))
    assert len(index) == len(list(index.documents())) == 80
    for mode in ("hybrid", "rerank", "dense", "bm25"):
        assert len(set(get_ids(index.search("the inspected canal", 50, mode=mode)))) == 50
    assert sorted(get_ids(index.search("canal", where=["a>=3", "c<5"], passages=2))) == ["3", "4"]
    assert len(index.rerank("canal", list(map(str, range(50))))) == 50
    assert index.delete(map(str, range(70))) == 70
    with pytest.raises(StoreError, match="search_allow_exact"):
        index.search("canal", mode="tokens")


@on_servers
def test_strict_mode_may_require_a_tenant_filter(location, any_index, notes, encoder):
    make_strict(location, require_tenant_filter=True, unindexed_filtering_retrieve=False)
    for index in (location.open(encoder=encoder), location.open(encoder=encoder).tenant("acme")):
        index.add(notes)
        for mode in ("hybrid", "rerank", "bm25"):
            assert index.search(QUERY, mode=mode, where="year>2000", passages=2)[0].id == "onions"
        request = index.query_request(QUERY)
        assert len(location.client.query_points(location.prefix + "index", **request).points) == 10
        assert index.delete("onions") == 1


@pytest.mark.parametrize("location", STORES[1:2], indirect=True)
def test_writes_are_ordered_and_reads_use_one_replica(location, any_index, monkeypatch):
    orderings, routes = set(), set()

    def record_call(method, *arguments, **keywords):
        routes.add(get_context_headers()["x-qdrant-route-affinity"])
        if "wait" in keywords:
            orderings.add(keywords["ordering"])
        return method(*arguments, **keywords)

    for name in ("upsert", "delete", "set_payload", "query_batch_points", "retrieve"):
        monkeypatch.setattr(
            location.client, name, partial(record_call, getattr(location.client, name))
        )
    any_index.add([Document("a", "Onions.")])
    any_index.update_metadata("a", set={"n": 1})
    any_index.search("onions")
    any_index.delete("a")
    assert (orderings, len(routes)) == ({models.WriteOrdering.MEDIUM}, 1)


@pytest.fixture(scope="module")
def keyed_server(tmp_path_factory):
    """Yield a dedicated server's connection settings, and a function that creates its keys."""
    if not (binary := os.environ.get("QDRANT_TEST_BINARY")):
        pytest.skip("QDRANT_TEST_BINARY names no Qdrant program")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port, secret = free.getsockname()[1], secrets.token_hex(32)
    directory = tmp_path_factory.mktemp("server")
    (directory / "config.yaml").write_text(
        f"service: {{host: 127.0.0.1, http_port: {port}, grpc_port: null, "
        f"api_key: '{secret}', jwt_rbac: true}}"
    )

    def create_key(access):
        permissions = access if access == "m" else [{"collection": "c", "access": access}]
        return jwt.encode({"access": permissions}, jwt.Key.load(secret, "HS256"))

    arguments = [binary, "--disable-telemetry", "--config-path", "config.yaml"]
    with subprocess.Popen(arguments, cwd=directory, stdout=subprocess.DEVNULL) as server:
        wait_until(lambda: socket.create_connection(("127.0.0.1", port)).close() is None)
        yield {"url": f"http://127.0.0.1:{port}", "collection": "c"}, create_key
        server.kill()


def test_each_api_key_is_limited_to_its_permissions_and_errors_name_the_missing_one(
    keyed_server, monkeypatch
):
    location, create_key = keyed_server

    def open_with_access(access):
        monkeypatch.setenv("QDRANT_API_KEY", create_key(access))
        return Index.open(**location)

    with pytest.raises(PermissionDeniedError, match=r"(?i)global"):
        open_with_access("rw")
    monkeypatch.setenv("QDRANT_API_KEY", create_key("m"))
    migration.write_format_1(location, 8)
    assert len(open_with_access("r").search("violin", where="year>=2004")) == 4
    with pytest.raises(PermissionDeniedError, match="qdrant-lir upgrade"):
        open_with_access("rw").add([Document("a", "onions")])
    assert open_with_access("m").upgrade()
    open_with_access("m").store.delete_points(())

    writer = open_with_access("rw")
    writer.add([Document("a", "onions", "", {"price": 1})])
    writer.add_stage("centroid")
    assert get_ids(open_with_access("r").search("onions", mode="centroid", where="price>0")) == [
        "a"
    ]
    with pytest.raises(PermissionDeniedError, match="lacks a required permission"):
        open_with_access("r").delete("a")
