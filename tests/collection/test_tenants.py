import pytest
from fastapi.testclient import TestClient

from qdrant_lir import Document, Files, Index
from qdrant_lir.errors import UsageError
from qdrant_lir.web.app import create_app
from tests.conftest import STORES, get_ids, get_ranking, parse_json_lines, run_cli, write_jsonl


@pytest.fixture
def tenants(any_index):
    acme, zenith = any_index.tenant("acme"), any_index.tenant("zenith")
    any_index.add([Document("a", "onions for nobody")])
    acme.add([Document("a", "onions for acme", "", {"price": 5})])
    zenith.add(Document(id, "onions for zenith", "", {"price": "5 kg", "deal": 1}) for id in "az")
    return any_index, acme, zenith


def search_texts(index, **options):
    return {hit.text for hit in index.search("onions", **options)}


def test_no_hit_count_or_deletion_crosses_tenants(tenants):
    no_tenant, acme, zenith = tenants
    for mode in ("hybrid", "rerank", "dense", "bm25", "tokens"):
        assert search_texts(no_tenant, mode=mode) == {"onions for nobody"}
        assert search_texts(acme, mode=mode, passages=3) == {"onions for acme"}
    assert [index.info()["documents"] for index in tenants] == [4, 1, 2]
    assert acme.rerank("onions", ["a"])[0].text == "onions for acme"
    assert acme.candidates("onions") == {"a"}
    assert (acme.delete("z"), acme.delete(where="price=5"), no_tenant.delete("a")) == (0, 1, 1)
    assert len(zenith) == 2


def test_no_error_message_or_ambiguous_value_crosses_tenants(tenants):
    _, acme, _ = tenants
    assert get_ids(acme.search("onions", where="price>1")) == ["a"]
    with pytest.raises(UsageError, match=r'"deal"\. Fields include: price\.'):
        acme.search("onions", where="deal=1")
    with pytest.raises(UsageError, match='no document "z"'):
        acme.rerank("onions", ["z"], kind="ids")


def test_a_tenant_cannot_access_other_tenants_or_the_entire_index(index):
    acme = index.tenant("acme")
    for action in (lambda: acme.tenant("zenith"), acme.check, acme.compact):
        with pytest.raises(UsageError):
            action()
    for name in ("", " ", None):
        with pytest.raises(UsageError):
            index.tenant(name)
    acme.close()
    assert len(index) == 0


def test_a_copy_covers_one_tenant_or_all(tenants, encoder):
    no_tenant, acme, _ = tenants
    with (
        Index.open("all", encoder=encoder) as full_copy,
        Index.open("one", encoder=encoder) as part,
    ):
        no_tenant.copy_to(full_copy)
        acme.copy_to(part)
        assert (part.info()["documents"], search_texts(part.tenant("acme"))) == (
            1,
            {"onions for acme"},
        )
        assert acme.copy_to(full_copy, sync=True).removed == 0
        assert (full_copy.info()["documents"], len(full_copy.tenant("zenith"))) == (4, 2)


@pytest.mark.parametrize("location", STORES[1:], indirect=True)
def test_a_query_request_carries_the_tenant(location, tenants):
    for index, name in zip(tenants, ("nobody", "acme", "zenith"), strict=True):
        answer = location.client.query_points(
            location.prefix + "index", **index.query_request("onions")
        )
        assert {point.payload["text"] for point in answer.points} == {f"onions for {name}"}
    if location.kind != "local":
        schema = location.client.get_collection(location.prefix + "index").payload_schema
        assert schema["tenant"].params.is_tenant


@pytest.mark.parametrize("location", ["embedded"], indirect=True)
def test_a_service_serves_one_tenant(tenants):
    client = TestClient(create_app(tenants[1], None), base_url="http://localhost")
    assert "zenith" not in client.post("/search", json={"query": "onions"}).text
    assert "for acme" in client.post("/search", json={"query": "onions"}).text
    assert client.post("/search", json={"query": "onions", "tenant": "zenith"}).status_code == 422


def test_the_command_line_takes_a_tenant():
    for tenant in ("acme", "zenith"):
        write_jsonl("rows.jsonl", [{"id": tenant, "text": "onions"}])
        run_cli("ingest", "rows.jsonl", "--sync", "--tenant", tenant)
    assert (
        parse_json_lines(run_cli("search", "onions", "--json", "--tenant", "acme"))[0]["id"]
        == "acme"
    )
    assert run_cli("search", "onions", "--json").stdout == ""
    assert "Deleted 1" in run_cli("delete", "--path", ".", "--tenant", "zenith").stderr
    assert parse_json_lines(run_cli("info", "--json"))[0]["documents"] == 1
    run_cli("search", "onions", "--tenant", "", status=2)


def test_another_tenants_documents_do_not_change_a_score(any_index, monkeypatch):
    monkeypatch.setattr("qdrant_lir.collection.collection.EXACT_IDF_POINTS", 0)  # as if large
    views = any_index, any_index.tenant("acme")
    for view in views:
        view.add([Document("a", "A merger is planned."), Document("b", "A picnic is planned.")])
    monkeypatch.setattr(any_index.store, "_statistics_expiry", 0)

    def search_all():
        return [
            get_ranking(v.search("merger picnic", mode=m))
            for v in views
            for m in ("bm25", "hybrid")
        ]

    expected = search_all()
    any_index.tenant("zenith").add(Document(str(n), f"Merger {n}.") for n in range(9))
    assert search_all() == expected


def test_an_export_restores_every_tenant(any_index, encoder):
    for view, text in (
        (any_index, "None."),
        (any_index.tenant("a"), "A."),
        (any_index.tenant("b"), "B."),
    ):
        view.add([Document("policy", text)])
    with Index.open("restored", encoder=encoder) as restored:
        restored.add(Files(write_jsonl("backup.jsonl", any_index.export())))
        views = restored, restored.tenant("a"), restored.tenant("b")
        assert [[d.text for d in view.documents()] for view in views] == [["None."], ["A."], ["B."]]
