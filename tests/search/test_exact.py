"""A code, a version, an amount or an id finds its document first."""

from itertools import product

import pytest

from qdrant_lir import Document
from qdrant_lir.errors import UsageError
from tests.conftest import get_ids, make_filler

TEXTS = {
    "town": "The mill in Orléans sends flour.",
    "depot": "A depot opens in Wrocław.",
    "north": "Bodø has a ferry.",
    "plain": "The Cordoba shop has closed.",
    "paid": "Invoice for paper and ink, total 3,80 EUR, paid in cash at the desk.",
    "swapped": "Invoice, total 80,3 EUR.",
    "longer": "Invoice, total 13,80 EUR.",
    "plus": "We want an engineer with long years of C++ for the game engine.",
    "sharp": "We want an engineer with long years of C# for the payroll.",
    "c": "We want a C engineer.",
    "it": "The IT plan replaces all the old laptops and printers next spring.",
    "pronoun": "It is a plan, and it will do.",
    "country": "Our US branch opens after the summer.",
    "us": "Meet us at the branch.",
    "shy": "Claim com\u00adpen\u00adsa\u00adtion early.",
    "count": "Raise max_retry_count if the link is slow and drops packets.",
    "other": "The retry count has a max. See retry_max_count.",
    "part": "Order a gasket as QZ-2210-B from the supplier of the pump.",
    "near": "Parts QZ-2210-A and QZ-1100-B.",
    "fault": "Error E7731. The fan has stalled, so clean it and start again.",
    "mention": "Error E7732. See E7731.",
    "INC-20931": "The lift stuck between floors.",
}
VERSIONS = [".".join(parts) for parts in product("123", repeat=3)]


@pytest.fixture(scope="module")
def documents():
    releases = (Document(f"r{n}", f"Release {v} mends a fault.") for n, v in enumerate(VERSIONS))
    return [*map(Document, TEXTS, TEXTS.values(), strict=True), *releases]


@pytest.mark.parametrize("mode", ["hybrid", "bm25"])
def test_the_exact_match_comes_first(any_index, documents, mode):
    any_index.add(documents)
    expected = {
        "orleans": "town",
        "wroclaw": "depot",
        "bodo": "north",
        "Córdoba": "plain",
        "3,80": "paid",
        "C++ engineer": "plus",
        "C# engineer": "sharp",
        "IT plan": "it",
        "US branch": "country",
        "compensation": "shy",
        "what does max_retry_count do?": "count",
        "where do I get qz-2210-b": "part",
        "E7731": "fault",
        "INC-20931": "INC-20931",
        "what happened in inc-20931?": "INC-20931",
        "3.2.1": f"r{VERSIONS.index('3.2.1')}",
        "what is new in v1.2.3": f"r{VERSIONS.index('1.2.3')}",
    }
    assert {query: any_index.search(query, mode=mode)[0].id for query in expected} == expected


def test_an_id_is_found_only_within_the_filter_and_the_tenant(index):
    index.add([Document("K-1", "One.", "", {"n": 1}), Document("K-2", "Two.", "", {"n": 2})])
    index.tenant("acme").add([Document("K-3", "Three.")])
    assert get_ids(index.search("K-1", mode="bm25", where="n=2")) == []
    assert get_ids(index.search("K-3", mode="bm25")) == []


def test_a_number_in_a_query_is_not_an_id_if_a_text_contains_it(index):
    index.add([Document("2020", "Bees."), Document("4711", "Ants."), Document("b", "Tax in 2020.")])
    assert index.search("the tax of 2020")[0].id == "b"
    assert index.search("show ticket 4711")[0].id == "4711"


def test_like_finds_neighbours_and_runs_no_model(any_index, notes, encoder, monkeypatch):
    any_index.add(
        [*notes, Document("long", make_filler(1, 90)), Document("too", make_filler(2, 9))]
    )
    monkeypatch.setattr(encoder, "_encode_texts", None)
    for mode in ("hybrid", "dense", "bm25"):
        assert get_ids(any_index.search(like="onions", limit=1, mode=mode)) == ["caramel-onions"]
    # Unweighted MaxSim also counts common words, which brings another note within 0.01.
    assert "caramel-onions" in get_ids(any_index.search(like="onions", limit=2, mode="rerank"))
    assert get_ids(any_index.search(like="long", limit=1)) == ["too"]
    with pytest.raises(UsageError, match='no document "none"'):
        any_index.search(like="none")
