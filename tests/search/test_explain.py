import tracemalloc
from os.path import commonprefix

import pytest
from hypothesis import given
from hypothesis import strategies as st

from qdrant_lir import Document
from qdrant_lir.cli.hits import build_snippet
from qdrant_lir.records import Match
from qdrant_lir.search.words import Spellings
from tests.conftest import make_filler


def get_matched_words(hit):
    return {match.query_term: hit.text[match.start : match.end] for match in hit.matches}


@pytest.mark.parametrize(
    ("text", "query", "expected"),
    [
        (
            "The physician prescribed antihistamines.",
            "what did the doctor prescribe",
            {"doctor": "physician", "prescribe": "prescribed"},
        ),
        ("😀👩‍👩‍👧 Un cafe\u0301 très naïf", "café naif", {"café": "cafe\u0301", "naif": "naïf"}),
        ("We shipped it 🚀 with the 👩‍👩‍👧 cheering", "👩‍👩‍👧", {"👩‍👩‍👧": "👩‍👩‍👧"}),
        ("두 회사는 어제 계약을 맺었다", "계약 바다", {"계약": "계약을"}),
        ("昨日チーズを食べた。合同", "合 チーズ", {"合": "合", "チーズ": "チーズ"}),
        ("To be, or not", "or not", {"or": "or", "not": "not"}),
        ("It rose 3.5 points.", "3.5", {"3.5": "3.5"}),
        ("Some words.", "?!", {}),
        ("...", "words", {}),
    ],
)
def test_each_content_word_matches_a_complete_word(index, text, query, expected):
    index.add([Document("a", text, title="A heading that shifts every offset")])
    assert get_matched_words(index.search(query, explain=True)[0]) == expected


def test_a_search_without_explain_encodes_no_passage(notes_index, encoder, monkeypatch):
    monkeypatch.setattr(encoder, "encode_passages", None)
    assert notes_index.search("onions")[0].matches is None


def test_the_snippet_contains_the_best_match():
    text = f"{make_filler(1, 10)} needle {make_filler(2, 10)}"
    start = text.index("needle")
    shown = build_snippet(text, [Match("a", 0, 5, 0.3), Match("b", start, start + 6, 0.9)])
    assert [shown.plain[span.start : span.end] for span in shown.spans] == ["needle"]
    assert len(shown) < 250


def test_match_memory_is_linear_in_the_text_length(notes_index):
    query = " ".join(f"w{number}" for number in range(1000))
    text = "a " * 50_000 + "w999"  # Its heat map would be 200 MB.
    tracemalloc.start()
    try:
        (found,) = notes_index.explain(query, [Document("long", text)])
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert found.matches[-1] == Match("w999", 100_000, 100_004, 1.0)
    assert peak < 30 * 2**20


@given(st.lists(st.text("abAß", min_size=1, max_size=4)), st.text("abs", min_size=1, max_size=4))
def test_spelling_similarity_scores_the_common_prefix(words, term):
    def compute_similarity(word):
        shared = len(commonprefix([term, word]))  # noqa: RUF071
        return 2 * shared / (len(term) + len(word)) if shared >= min(2, len(term)) else 0

    expected = [compute_similarity(word.casefold()) for word in words]
    assert Spellings(words).compute_similarity(term).tolist() == pytest.approx(expected)
