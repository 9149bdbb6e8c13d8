"""The default ranking is one Qdrant request."""

import json
from dataclasses import replace

import numpy as np
import pytest

from qdrant_lir import Document, Index
from qdrant_lir.errors import UsageError
from qdrant_lir.search import fusion
from tests.conftest import STORES, get_ids, get_ranking, make_filler

QUESTION = "why does cutting onions make my eyes water"
on_clients = pytest.mark.parametrize("location", STORES[1:], indirect=True)


def run_request(location, request):
    points = location.client.query_points(location.prefix + "index", **request).points
    return [point.payload["id"] for point in points]


def record_round_trips(monkeypatch, index):
    """Return a list that gets the name of each call to a server, or to an owner process."""
    calls = []
    target, name = (
        (index.store._client, "call_store")
        if index.store.directory
        else (index.store, "_call_client")
    )
    original = getattr(target, name)

    def record_call(method, *arguments, **keywords):
        calls.append(getattr(method, "__name__", method))
        return original(method, *arguments, **keywords)

    monkeypatch.setattr(target, name, record_call)
    return calls


@pytest.mark.parametrize(
    ("query", "options"),
    [
        (QUESTION, {}),
        ("onions", {}),
        ("what is error E4012 in v1.2.3", {}),
        (QUESTION, {"where": ["year>=2020", "topic!=sky"]}),
        (QUESTION, {"boost": "topic=sky", "diversity": 0.3, "contains": "the"}),
    ],
)
def test_a_search_takes_two_round_trips(
    location, any_index, notes, encoder, monkeypatch, query, options
):
    any_index.add(notes)
    index = location.open(
        encoder=encoder
    )  # With the embedded engine, this one is a client process.
    expected = index.search(query, **options)
    calls = record_round_trips(monkeypatch, index)
    assert get_ids(index.search(query, **options)) == get_ids(expected)
    assert len(calls) <= 2 + ("contains" in options), calls


def test_qdrant_fuses_the_weighted_z_scores(any_index, notes):
    any_index.add(notes[:5])  # too few for smoothing
    hits = any_index.search(QUESTION)
    expected = np.zeros(5)
    for name, weight in fusion.DEFAULT_WEIGHTS["dense"].items():
        scores = np.array([hit.scores[name] for hit in hits])
        expected += weight * (scores - scores.mean()) / scores.std(ddof=1)
    assert [hit.score for hit in hits] == pytest.approx(expected, abs=1e-3)


@on_clients
def test_query_request_is_the_default_ranking(location, any_index, notes, monkeypatch):
    any_index.add([*notes, Document("INC-20931", "The lift stuck."), Document("e", "Error E7731.")])
    any_index.tenant("acme").add([Document("hidden", QUESTION)])
    monkeypatch.setattr(fusion, "SMOOTHING_WEIGHT", 0)
    for query, options in [
        (QUESTION, {}),
        (QUESTION, {"where": "year>=2022"}),
        (QUESTION, {"boost": "topic=sky", "recency": "year", "not_contains": "knife"}),
        (QUESTION, {"diversity": 0.6}),
        ("what happened in INC-20931", {}),
        ("E7731", {}),
    ]:
        request = any_index.query_request(query, 5, **options)
        assert run_request(location, request) == get_ids(any_index.search(query, 5, **options))
    assert run_request(location, any_index.tenant("acme").query_request(QUESTION)) == ["hidden"]


@on_clients
@pytest.mark.parametrize("options", [{}, {"boost": "topic=sky"}, {"diversity": 0.5}])
def test_a_server_without_weighted_dbsf_ranks_the_same(location, any_index, notes, options):
    any_index.add(notes)
    queries = (QUESTION, "onion", "aurora")
    expected = [any_index.search(query, **options) for query in queries]
    expected_ids = run_request(location, any_index.query_request(QUESTION, **options))
    any_index.store.capabilities = replace(any_index.store.capabilities, prefetch_scores=False)
    for query, hits in zip(queries, expected, strict=True):
        assert get_ranking(any_index.search(query, **options)) == get_ranking(hits)
    any_index.store._refresh_info = lambda: None  # which would restore the capabilities
    any_index.store.read_manifest = any_index.manifest.to_payload
    request = any_index.query_request(QUESTION, **options)
    assert "DbsfQuery" not in repr(request)
    assert run_request(location, request) == expected_ids


@pytest.mark.parametrize("location", STORES[2:], indirect=True)
def test_three_shards_rank_like_one(location, notes, notes_index, encoder):
    index = location.open(encoder=encoder, shards=3)
    index.add(notes)
    assert run_request(location, index.query_request(QUESTION))[0] == "onions"
    assert get_ids(index.search(QUESTION, 2)) == get_ids(notes_index.search(QUESTION, 2))


@pytest.mark.parametrize("location", ["local"], indirect=True)
@pytest.mark.parametrize("option", [{"min_score": 0.5}, {"offset": 1}, {"by": "document"}])
def test_query_request_rejects_an_option_that_it_cannot_apply(any_index, option):
    with pytest.raises(UsageError, match=next(iter(option))):
        any_index.query_request(QUESTION, **option)


def test_a_cached_probe_is_not_used_after_another_writer_changes_it(location, any_index, encoder):
    any_index.add([Document("a", "Onions.", "", {"price": 1})])
    assert get_ids(any_index.search("onions", where="price>0")) == ["a"]
    writer = location.open(encoder=encoder)
    writer.add([Document("b", "Onions.", "", {"price": "1.234,5"})])
    with pytest.raises(UsageError, match="cannot be compared"):
        any_index.search("onions", where="price>0")
    writer.delete(["a", "b"])
    with pytest.raises(UsageError, match='No document has the field "price"'):
        any_index.search("onions", where="price>0")


def test_tuning_stores_weights_only_if_they_improve_ndcg(
    location, any_index, encoder, tmp_path, monkeypatch
):
    # Each question has one word of its document, and otherwise the meaning of another.
    words = [f"zq{chr(97 + n // 5)}{chr(97 + n % 5)}x" for n in range(20)]
    any_index.add(Document(word, f"{word} {make_filler(7 * n)}") for n, word in enumerate(words))
    any_index.add([Document("decoy", "Sliced onions make people cry.")])
    monkeypatch.setitem(fusion.DEFAULT_WEIGHTS, "dense", {"dense": 1, "bm25": 0.2, "maxsim": 0.01})
    questions = [f"weeping tears chopping shallots garlic {word}" for word in words]
    file = tmp_path / "questions.jsonl"
    rows = ({"question": q, "document": word} for q, word in zip(questions, words, strict=True))
    file.write_text("".join(json.dumps(row) + "\n" for row in rows))
    reader = location.open(encoder=encoder)

    def count_correct():
        return sum(reader.search(q)[0].id == word for q, word in zip(questions, words, strict=True))

    before = count_correct()
    monkeypatch.setattr(type(encoder), "encode_passages", None)
    report = any_index.tune(file)
    assert report.is_stored
    assert report.gain_interval[0] > 0
    assert count_correct() > before
    assert len(any_index) == 21
    with Index.open("copy", encoder=encoder) as copy:
        any_index.copy_to(copy)
        assert copy.search(questions[0])[0].id == reader.search(questions[0])[0].id
    assert not any_index.tune(reset=True).is_stored
    assert count_correct() == before
