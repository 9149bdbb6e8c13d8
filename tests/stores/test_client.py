import asyncio
import json
import os
import socket
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest
from qdrant_client import AsyncQdrantClient, models
from qdrant_client.http.exceptions import ResponseHandlingException, UnexpectedResponse
from sentence_transformers import SentenceTransformer

from qdrant_lir import Document, Index
from qdrant_lir.errors import ReplacedError, StoreError
from qdrant_lir.readers.qdrant import QdrantPoints
from qdrant_lir.stores.remote import store as client_store
from tests.conftest import MINILM, NOTES, SERVER, STORES, get_ids, parse_json_lines, run_cli

QUERY = "why does cutting onions make my eyes water"
on_clients = pytest.mark.parametrize("location", STORES[1:], indirect=True)
on_rest = pytest.mark.parametrize("location", STORES[2:3], indirect=True)


def get_point_ids(response):
    return [point.payload["id"] for point in response.points]


@on_clients
def test_the_rerank_request_is_the_published_pipeline(location, any_index, notes):
    any_index.add(notes)
    request = any_index.query_request(QUERY, mode="rerank")
    assert [(first.using, first.limit) for first in request["prefetch"]] == [("dense-vector", 50)]
    response = location.client.query_points(location.prefix + "index", **request)
    assert get_point_ids(response) == get_ids(any_index.search(QUERY, mode="rerank"))


@on_clients
def test_a_qdrant_filter_reaches_every_prefetch_even_in_strict_mode(location, any_index, notes):
    name = location.prefix + "index"
    if location.kind != "local":
        strict = models.StrictModeConfig(
            enabled=True, unindexed_filtering_retrieve=False, unindexed_filtering_update=False
        )
        location.client.update_collection(name, strict_mode_config=strict)
    any_index.add(notes)
    sky = models.Filter(
        must=[models.FieldCondition(key="metadata.topic", match=models.MatchValue(value="sky"))]
    )
    request = any_index.query_request(QUERY, 5, where=sky, depth=5, stages=["dense", "bm25"])
    expected = {note.id for note in notes if note.metadata["topic"] == "sky"}
    assert set(get_point_ids(location.client.query_points(name, **request))) == expected
    assert get_ids(any_index.search(QUERY, where=["year>=2024", "topic=sky"], passages=2)) == [
        "aurora"
    ]
    assert any_index.delete(where="topic=sky") == 5
    assert any_index.info()["documents"] == 19


@on_rest
def test_query_request_serves_an_async_client(location, any_index, notes):
    any_index.add(notes)
    client = AsyncQdrantClient(SERVER, check_compatibility=False)
    response = asyncio.run(
        client.query_points(location.prefix + "index", **any_index.query_request(QUERY))
    )
    assert get_point_ids(response)[0] == "onions"


@on_rest
@pytest.mark.parametrize("datatype", ["float32", "float16", "uint8"])
def test_raw_float_tokens_work_on_floats_and_are_refused_on_uint8(location, notes, datatype):
    location.open(preset="article", datatype=datatype).add(notes)
    model = SentenceTransformer(MINILM)

    def query_raw_tokens():
        return location.client.query_points(
            location.prefix + "index",
            prefetch=[
                models.Prefetch(query=model.encode(QUERY).tolist(), using="dense-vector", limit=50)
            ],
            query=model.encode(QUERY, output_value="token_embeddings").tolist(),
            using="output-token-embeddings",
        )

    if datatype == "uint8":
        with pytest.raises(UnexpectedResponse, match="dimension"):
            query_raw_tokens()
    else:
        assert get_point_ids(query_raw_tokens())[0] == "onions"


@on_clients
def test_a_foreign_collection_is_read_and_never_changed(location, encoder):
    name, uuid = location.prefix + "theirs", "5c56c793-69f3-4fbf-87e6-c4bf54c28c26"
    location.client.create_collection(name, models.VectorParams(size=2, distance="Dot"))
    payloads = {7: {"story": "Onions sting.", "year": 2020}, uuid: {"story": "Tides rise."}, 9: {}}
    location.client.upsert(
        name, [models.PointStruct(id=id, vector=[1, 0], payload=p) for id, p in payloads.items()]
    )
    before = (
        location.client.scroll(name, with_vectors=True),
        location.client.get_collection(name).payload_schema,
    )
    with pytest.raises(StoreError, match="not made by qdrant-lir"):
        location.open("theirs", encoder=encoder)
    index, source = location.open(encoder=encoder), QdrantPoints(location.client, name, "story")
    index.ingest(source)
    assert {d.id: (d.text, d.metadata) for d in index.documents()} == {
        "7": ("Onions sting.", {"year": 2020}),
        uuid: ("Tides rise.", {}),
    }
    assert "point 9" in source.problems[0]
    assert (
        location.client.scroll(name, with_vectors=True),
        location.client.get_collection(name).payload_schema,
    ) == before


@on_clients
def test_an_alias_swap_never_mixes_models(location, notes):
    def point_alias_at(name):
        alias = models.CreateAlias(
            collection_name=location.prefix + name, alias_name=location.prefix + "live"
        )
        location.client.update_collection_aliases([models.CreateAliasOperation(create_alias=alias)])

    location.open("old").add(notes)
    new = location.open("new", query_prompt="question: ")
    new.add(notes[:5])
    point_alias_at("old")
    reader, writer = location.open("live"), location.open("live")
    stale_request = reader.query_request(QUERY)
    point_alias_at("new")
    assert (
        get_point_ids(location.client.query_points(location.prefix + "live", **stale_request)) == []
    )
    assert reader.search(QUERY) == new.search(QUERY)
    with pytest.raises(ReplacedError):
        writer.add([Document("late", "too late")])
    assert len(new) == 5


@pytest.mark.parametrize("location", ["local"], indirect=True)
def test_uploads_are_batched_by_bytes_and_retried(location, any_index, notes, monkeypatch):
    upsert, sizes = location.client.upsert, []

    def upsert_with_one_failure(name, points, **options):
        sizes.append(len(models.PointsList(points=points).model_dump_json()))
        if len(sizes) == 2:
            raise ResponseHandlingException(OSError("connection reset"))
        return upsert(name, points, **options)

    monkeypatch.setattr(location.client, "upsert", upsert_with_one_failure)
    monkeypatch.setattr(client_store, "BATCH_BYTES", 200_000)
    any_index.add(notes)
    assert sizes[1] == sizes[2]
    assert max(sizes) <= 200_000
    assert len(any_index) == len(notes)


@contextmanager
def mock_server(status, body):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@pytest.mark.parametrize(
    ("status", "body", "message"),
    [
        (200, {"title": "qdrant", "version": "1.17.9"}, "too old"),
        (401, {"error": "no such key: s3cret"}, "refused the API key"),
        (400, {"error": "no such key: s3cret"}, "answered 400"),
    ],
)
def test_an_unusable_server_is_reported_without_the_api_key(status, body, message):
    with mock_server(status, body) as url:
        done = run_cli(
            "info",
            "--url",
            url,
            "--collection",
            "c",
            status=1,
            env=os.environ | {"QDRANT_API_KEY": "s3cret"},
        )
    assert message in done.stderr
    assert "s3cret" not in done.stderr


def test_a_server_that_is_down_is_named():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(StoreError, match="Cannot reach Qdrant at http://127"):
            Index.open(url=f"http://127.0.0.1:{closed.getsockname()[1]}", collection="c")


@on_rest
def test_the_command_line_copies_to_a_server_and_back(location):
    name = location.prefix + "copy"
    run_cli("ingest", NOTES)
    run_cli("copy", "--to-url", SERVER, "--to-collection", name, "--shards", 2)
    run_cli("copy", "--url", SERVER, "--collection", name, "--to-index", "back")
    locations = [(), ("--url", SERVER, "--collection", name), ("--index", "back")]
    results = [
        parse_json_lines(run_cli("search", QUERY, "--json", "--mode", "rerank", *where))
        for where in locations
    ]
    assert results[0] == results[1] == results[2]
    assert location.client.get_collection(name).config.params.shard_number == 2
