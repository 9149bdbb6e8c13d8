import tracemalloc
from concurrent.futures import ThreadPoolExecutor, as_completed
from itertools import islice
from threading import Event

import pytest
from fastapi.testclient import TestClient

from qdrant_lir import Document
from qdrant_lir.web.app import create_app

LOCAL = "http://127.0.0.1:8000"
LONG_QUERY = " ".join(f"w{number}" for number in range(3000))


@pytest.mark.parametrize(
    ("query", "texts", "limit"),
    [(LONG_QUERY, ["a " * 1000], "2,000,000"), ("?", ["a " * 100_000] * 3, "200,000")],
    ids=["pairs", "words"],
)
def test_a_heat_map_over_the_limit_is_refused(notes_index, query, texts, limit):
    body = {"query": query, "passages": [{"text": text} for text in texts]}
    response = TestClient(create_app(notes_index), LOCAL).post("/explain", json=body)
    assert response.status_code == 422
    assert f"limit of {limit}" in response.json()["error"]


def test_an_explained_search_is_limited_by_the_hits_that_it_can_have(index):
    client = TestClient(create_app(index), LOCAL)
    body = {"query": LONG_QUERY, "limit": 10_000, "explain": True}
    index.add([Document("first", "w1")])
    assert len(client.post("/search", json=body).json()["hits"]) == 1
    index.add(Document(str(number), "w1") for number in range(70))
    assert "limit of 200,000" in client.post("/search", json=body).json()["error"]


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/documents", {"documents": [1] * 100_000}),
        ("/documents/delete", {"ids": [1] * 100_000}),
        ("/search", {"query": "a", "where": [1] * 100_000}),
        ("/rerank", dict.fromkeys(map(str, range(50_000)), 1)),
    ],
    ids=lambda value: str(value)[:20],
)
def test_validation_memory_is_linear_in_the_body_size(notes_index, path, body):
    client = TestClient(create_app(notes_index), LOCAL)
    client.post(path, json={})
    tracemalloc.start()
    try:
        status = client.post(path, json=body).status_code
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert (status, peak < 16 * 2**20) == (422, True)


@pytest.mark.parametrize(("sent", "padding", "taken"), [(70, 0, 64), (6, 15 * 2**20, 4)])
def test_writes_over_the_queue_limit_are_refused_and_searches_continue(
    index, monkeypatch, sent, padding, taken
):
    may_write, add = Event(), index.add
    monkeypatch.setattr(index, "add", lambda documents: may_write.wait(60) and add(documents))

    def write(number):
        body = f'{{"documents": [{{"id": {number}, "text": "a"}}]}}' + " " * padding
        return client.post("/documents", content=body, headers={"content-type": "application/json"})

    with TestClient(create_app(index), LOCAL) as client, ThreadPoolExecutor(sent) as senders:
        writes = [senders.submit(write, number) for number in range(sent)]
        try:
            refused = [done.result() for done in islice(as_completed(writes, 30), sent - taken)]
            assert client.post("/search", json={"query": "a"}).status_code == 200
        finally:
            may_write.set()
        assert [done.result().status_code for done in writes].count(200) == len(index) == taken
        assert write(sent).status_code == 200
    assert {response.status_code for response in refused} == {429}
    assert "limit of 64" in refused[0].json()["error"]
