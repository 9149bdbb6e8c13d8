import numpy as np
import pytest

from qdrant_lir import Document, Index, limits
from qdrant_lir.arrays import normalize_l2
from qdrant_lir.encoding.encoder import Encoder
from qdrant_lir.errors import UsageError
from qdrant_lir.search import fusion
from qdrant_lir.search.paginate import FIRST_ROUND_LIMIT
from tests.conftest import COLBERT, get_ids, get_ranking, make_filler

MODES = ["hybrid", "rerank", "dense", "bm25", "tokens"]
QUERY = "why does cutting onions make my eyes water"
NEEDLE = "The lighthouse keeper hid the silver key under the seventh stair. "


@pytest.mark.parametrize("mode", MODES)
def test_each_mode_finds_the_answer(notes_index, mode):
    assert (
        notes_index.search("gas from a sliced onion irritates the eyes", mode=mode)[0].id
        == "onions"
    )


def test_one_matching_word_does_not_outrank_a_semantic_match(notes_index):
    assert notes_index.search("why does the sea rise and fall", mode="bm25")[0].id != "tides"
    assert notes_index.search("why does the sea rise and fall")[0].id == "tides"


def test_smoothing_raises_a_score_toward_its_nearest_neighbors():
    scores = np.array([1, 1, 2, 2, 2, 2, 0, 0, 0, 0], dtype=np.float32)
    vectors = np.eye(2, dtype=np.float32)[[0, 1, 1, 1, 1, 1, 0, 0, 0, 0]]
    smoothed = fusion.smooth_scores(scores, vectors, 1)
    assert smoothed[1] > smoothed[0] == 1


def test_weighted_maxsim_is_what_numpy_gives(any_index, notes, encoder):
    any_index.add(notes)
    (hit,) = any_index.search(QUERY, 1)
    codec, passage = any_index.manifest.codec, encoder.encode_passages([f"{hit.title} {hit.text}"])
    stored = codec.decode_tokens(codec.encode_tokens(passage[0].tokens, pooled=True))
    query = encoder.encode_queries([QUERY])[0].tokens @ codec.projection
    best = (normalize_l2(query) @ stored.T).max(axis=1)
    expected = np.average(best, weights=np.linalg.norm(query, axis=1) ** 4)
    assert hit.scores["maxsim"] == pytest.approx(expected, abs=0.01)


def test_every_candidate_gets_every_score(notes_index):
    for mode, component in (("dense", "dense"), ("bm25", "bm25")):
        single_mode_scores = {hit.id: hit.score for hit in notes_index.search(QUERY, 24, mode=mode)}
        for hit in notes_index.search(QUERY, 24, depth=2):
            assert hit.scores[component] == pytest.approx(
                single_mode_scores.get(hit.id, 0), abs=1e-5
            )


def test_hits_past_the_first_round_have_every_score_and_follow_in_order(index):
    index.add(Document(str(n), make_filler(n)) for n in range(2 * FIRST_ROUND_LIMIT))
    hits = index.search("canal inspected", 2 * FIRST_ROUND_LIMIT, depth=2 * FIRST_ROUND_LIMIT)
    assert len(set(get_ids(hits))) == 2 * FIRST_ROUND_LIMIT
    assert all(hit.scores.keys() == {"dense", "bm25", "maxsim"} for hit in hits)
    assert [hit.score for hit in hits] == sorted((hit.score for hit in hits), reverse=True)
    page = index.search("canal inspected", 6, offset=30, depth=2 * FIRST_ROUND_LIMIT)
    assert get_ranking(page) == get_ranking(hits[30:36])


def test_a_named_document_is_first_however_little_its_text_matches(index):
    index.add(
        Document(str(n), f"See AB-1042. {make_filler(n)}") for n in range(2 * FIRST_ROUND_LIMIT)
    )
    index.add([Document("AB-1042", "Bees dance.")])
    assert index.search("AB-1042")[0].id == "AB-1042"


def test_a_long_query_also_scores_how_much_of_the_passage_it_covers(notes_index, notes):
    hits = notes_index.search(f"{notes[0].title} {notes[0].text} {make_filler(1, 8)}")
    assert hits[0].id == notes[0].id
    assert hits[0].scores["reverse"] > 0.8 > hits[1].scores["reverse"]


@pytest.mark.parametrize("mode", MODES)
def test_a_long_document_comes_once_with_its_best_passage_and_the_page_is_full(any_index, mode):
    book = make_filler(0, 200) + " " + NEEDLE + make_filler(1, 200)
    any_index.add([Document("book", book), *(Document(str(n), make_filler(n)) for n in range(8))])
    best = any_index.search("where did the lighthouse keeper hide the key", mode=mode, passages=3)[
        0
    ]
    assert NEEDLE.strip() in best.text
    assert book[best.start : best.end] == best.text == best.passages[0].text
    hits = any_index.search("entry inspected ledger day", 9, mode=mode, depth=4, passages=3)
    assert len(set(get_ids(hits))) == 9
    passages = next(hit.passages for hit in hits if hit.id == "book")
    assert len({passage.start for passage in passages}) == 3


@pytest.mark.parametrize("mode", MODES)
def test_pages_past_the_depth_neither_repeat_nor_skip(any_index, mode):
    any_index.add(
        Document(str(n), make_filler(n % 20)) for n in range(40)
    )  # Each text twice, for ties.
    all_hits = any_index.search("canal inspected", 100, mode=mode, depth=3)
    pages = [
        any_index.search("canal inspected", 7, offset=n, mode=mode, depth=3)
        for n in range(0, 49, 7)
    ]
    assert get_ranking(hit for page in pages for hit in page) == get_ranking(all_hits)
    assert sorted(map(int, get_ids(all_hits))) == list(range(40))
    assert [hit.rank for hit in all_hits] == list(range(1, 41))
    assert [hit.score for hit in all_hits] == sorted((hit.score for hit in all_hits), reverse=True)


@pytest.mark.parametrize("query", ["the of and", "?!...", "😀", "\u200b", "[SEP]", "a\ud83d"])
def test_unusual_queries_on_a_single_document(any_index, query):
    assert any_index.search(query) == []
    any_index.add([Document("only", "A single document.")])
    assert any_index.search(query, mode="bm25") == []
    (hit,) = any_index.search(query)
    assert (hit.id, hit.score) == ("only", 0)


def test_a_blank_document_is_stored_and_never_found(any_index):
    any_index.add(
        [Document("empty", ""), Document("blank", " \n"), Document("titled", "", "Onions")]
    )
    assert len(any_index) == 3
    for mode in MODES:
        assert get_ids(any_index.search("onions", mode=mode)) == ["titled"]


@pytest.mark.parametrize("mode", MODES)
def test_min_score_filters_by_maxsim_in_every_mode(notes_index, mode):
    assert get_ids(notes_index.search("why onions sting", mode=mode, min_score=0.7)) == ["onions"]
    assert notes_index.search("quarterly tax law", mode=mode, min_score=0.7) == []


def test_search_many_is_search_for_each(notes_index):
    queries = [QUERY, "tides", "flat tyre"]
    assert notes_index.search_many(queries, 3) == [
        notes_index.search(query, 3) for query in queries
    ]


def test_rerank_scores_stored_ids_and_plain_texts_alike(notes_index, notes):
    chosen = [notes[12], notes[0], notes[1]]
    stored = notes_index.rerank(QUERY, [note.id for note in chosen])
    plain = notes_index.rerank(QUERY, [f"{note.title} {note.text}" for note in chosen])
    assert (get_ids(stored), get_ids(plain)) == (
        ["onions", "caramel-onions", "tides"],
        ["1", "2", "0"],
    )
    assert [hit.score for hit in plain] == pytest.approx([hit.score for hit in stored], abs=5e-3)
    assert notes_index.rerank(QUERY, []) == []
    with pytest.raises(UsageError, match='no document "nope"'):
        notes_index.rerank(QUERY, ["onions", "nope"])


def test_a_cross_encoder_reorders_the_top_few_only(notes_index):
    from sentence_transformers import CrossEncoder

    name, plain = "cross-encoder/ms-marco-MiniLM-L6-v2", notes_index.search(QUERY)
    hits = notes_index.search(QUERY, cross_encoder=name, cross_depth=4)
    expected = CrossEncoder(name).predict([(QUERY, f"{hit.title} {hit.text}") for hit in plain[:4]])
    assert [hit.score for hit in hits[:4]] == pytest.approx(
        sorted(expected, reverse=True), abs=1e-3
    )
    assert get_ids(hits[4:]) == get_ids(plain[4:])


def test_colbert_works_at_the_defaults(notes):
    with Index.open("colbert", model=COLBERT) as index:
        index.add(notes)
        assert index.search("how to fix a flat bike tire")[0].id == "puncture"


@pytest.mark.parametrize(
    ("query", "answer"),
    [("계약", "ko"), ("合同", "zh"), ("ケーキ", "ja"), ("차", "tea"), ("user name", "code")],
)
def test_keywords_match_inside_words_and_unspaced_text(index, notes, query, answer):
    texts = {
        "ko": "두 회사는 어제 계약을 맺었다.",
        "tea": "아침에 차를 마신다.",
        "zh": "两家公司昨天签订了合同。",
        "ja": "昨日チーズケーキを食べた。",
        "code": "function fetchUserName() {}",
    }
    index.add([*notes[:5], *(Document(id, text) for id, text in texts.items())])
    assert get_ids(index.search(query, mode="bm25")) == [answer]
    assert index.search(query)[0].id == answer


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"query": " "}, "query is empty"),
        ({"query": "x" * (limits.QUERY + 1)}, "limit of 20,000"),
        ({"limit": 0}, "1 or more"),
        ({"limit": 10_001}, "limit of 10,000"),
        ({"mode": "splate"}, "--first-stage splate"),
        ({"mode": "best"}, "'hybrid'"),
        ({"depht": 5}, 'Did you mean "depth"'),
    ],
)
def test_a_wrong_argument_is_named(notes_index, arguments, message):
    with pytest.raises(UsageError, match=message):
        notes_index.search(**{"query": QUERY} | arguments)


def test_the_mode_of_a_call_overrides_the_stages_of_the_index(encoder, notes):
    with Index.open(encoder=encoder, stages=["bm25"], rescore="none") as index:
        index.add(notes)
        assert index.search("onion")[0].scores.keys() == {"bm25"}
        assert index.search("onion", mode="dense")[0].scores.keys() == {"dense"}


def test_threads_that_search_at_once_load_one_model(index, notes, monkeypatch):
    index.add(notes)
    loads, load = [], Encoder.__init__
    monkeypatch.setattr(Encoder, "__init__", lambda *given: loads.append(load(*given)))
    with Index.open(index.store.directory) as fresh:
        assert len(fresh.search_many([QUERY] * 8)) == 8
    assert len(loads) == 1
