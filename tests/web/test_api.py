import pytest
from fastapi.testclient import TestClient

from qdrant_lir import limits
from qdrant_lir.web.app import create_app

LOCAL = "http://127.0.0.1:8000"


@pytest.fixture
def client(notes_index):
    return TestClient(create_app(notes_index), LOCAL)


def test_search_returns_the_same_hits_as_the_index(client, notes_index):
    request = {
        "query": "onions",
        "limit": 3,
        "mode": "rerank",
        "where": ["year>2018"],
        "explain": True,
    }
    assert client.post("/search", json=request).json() == {
        "hits": [h.as_dict() for h in notes_index.search(**request)]
    }


def test_rerank_info_health_and_openapi(client):
    hits = client.post("/rerank", json={"query": "moon", "candidates": ["tap", "tides"]}).json()[
        "hits"
    ]
    assert [hit["id"] for hit in hits] == ["tides", "tap"]
    assert client.get("/info").json()["documents"] == 24
    assert client.get("/health").json() == {"status": "ok"}
    assert "/documents" in client.get("/openapi.json").json()["paths"]


def test_documents_are_added_and_deleted(index):
    client = TestClient(create_app(index), LOCAL)
    documents = [{"id": "a/b c", "text": "onions", "n": None}, {"_id": 2, "text": "tides", "n": 5}]
    assert client.post("/documents", json={"documents": documents}).json()["added"] == 2
    assert client.post("/search", json={"query": "onions"}).json()["hits"][0]["metadata"] == {
        "n": None
    }
    assert client.delete("/documents/a%2Fb%20c").json() == {"deleted": 1}
    assert client.post("/documents/delete", json={"where": "n>1"}).json() == {"deleted": 1}


@pytest.mark.parametrize(
    ("path", "body", "named"),
    [
        ("/search", "{}", "query"),
        ("/search", '{"query": " "}', "query"),
        ("/search", '{"query": "a", "limit": 0}', "limit"),
        ("/search", '{"query": "a", "min_score": NaN}', "min_score"),
        ("/search", '{"query": "a", "cross_encoder": "any/model"}', "cross_encoder"),
        ("/search", '{"query": "a", "where": "\\ud83d=1"}', "field"),
        ("/search", "{oops", "body"),
        ("/search", "[" * 100_000, "body"),
        ("/documents", '{"documents": [{"id": 1, "text": "a"}, {"id": 2}]}', "documents.1.text"),
        (
            "/documents",
            '{"documents": [{"id": 1, "text": "a"}, {"id": 1, "text": "b"}]}',
            "documents.1.id",
        ),
        ("/documents/delete", "{}", "ids"),
    ],
    ids=lambda value: value[:40],
)
def test_a_bad_request_is_4xx_json_that_names_the_field(client, notes_index, path, body, named):
    response = client.post(path, content=body, headers={"content-type": "application/json"})
    assert response.status_code in (400, 422)
    assert named in response.json()["error"]
    assert len(notes_index) == 24


def test_a_large_body_is_refused_with_or_without_a_length(client):
    for content in (b" " * (limits.REQUEST + 1), iter([b" " * limits.REQUEST, b" "])):
        assert client.post("/search", content=content).status_code == 413


@pytest.mark.parametrize(
    "headers",
    [
        {"origin": "http://other.example"},
        {"origin": "null"},
        {"origin": "http://127.0.0.1:9"},
        {"host": "rebound.example:8000"},
    ],
)
def test_a_page_of_another_origin_can_neither_read_nor_write(client, headers):
    assert client.get("/info", headers=headers).status_code == 403
    assert (
        client.post("/documents/delete", json={"ids": ["tap"]}, headers=headers).status_code == 403
    )


def test_with_a_key_every_route_to_the_index_needs_it(notes_index):
    client = TestClient(create_app(notes_index, key="s3cret"), "http://search.example")
    assert [client.get(path).status_code for path in ("/", "/health", "/info")] == [200, 200, 401]
    assert client.get("/info", headers={"authorization": "Bearer wrong"}).status_code == 401
    assert client.get("/info", headers={"authorization": "Bearer s3cret"}).status_code == 200


def test_metadata_is_updated(index):
    client = TestClient(create_app(index), LOCAL)
    client.post("/documents", json={"documents": [{"id": "a", "text": "Onions.", "draft": 1}]})
    body = {"ids": ["a"], "set": {"status": "final"}, "unset": ["draft"]}
    assert client.post("/documents/update", json=body).json() == {"updated": 1}
    assert client.post("/list", json={}).json()["documents"][0]["metadata"] == {"status": "final"}


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/search", r'{"like": "\ud800"}'),
        ("/search", r'{"query": "a", "path": "\ud800"}'),
        ("/search", r'{"query": "a", "where": "\ud800=\ud800"}'),
        ("/search", '{"query": "a", "cross_encoder": "any/model"}'),
        ("/search?where=topic%3Dsky", '{"query": "a"}'),
        ("/list", r'{"count_by": "\ud800"}'),
        ("/documents/delete", '{"where": {"topic": {"!=": []}}}'),
        (
            "/documents",
            '{"documents": [{"id": "a", "title": "", "text": "Text.", "metadata": {}, '
            '"qdrant-lir": {"sections": [[0.5, 1, "Heading", ""]]}}]}',
        ),
    ],
)
def test_malformed_values_are_client_errors(client, path, body):
    response = client.post(path, content=body, headers={"content-type": "application/json"})
    assert response.status_code == 422
