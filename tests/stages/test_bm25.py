from types import SimpleNamespace

import pytest

from qdrant_lir.stages.bm25 import Bm25Stage

STAGE = Bm25Stage("english")
KOREAN_SENTENCE = "위원회는 다음 분기의 예산과 인력 계획을 검토하고 결과를 보고서로 정리하였다. "


def get_passage_weights(text, stage=STAGE):
    vector = stage.vectorize_passage(SimpleNamespace(text=text))
    return dict(zip(vector.indices, vector.values, strict=True))


def score_passage(query, text, stage=STAGE):
    weights, terms = get_passage_weights(text, stage), stage.embed_query(query)
    pairs = zip(terms.indices, terms.values, strict=True)
    return sum(value * weights.get(term, 0) for term, value in pairs)


def compute_bm25_weight(relative_length):
    """Return BM25's weight for a term frequency of 1, with k = 1.2 and b = 0.75."""
    return 2.2 / (1 + 1.2 * (0.25 + 0.75 * relative_length))


@pytest.mark.parametrize(
    ("identifier", "parts"),
    [
        ("max_retry_count", "max retry count"),
        ("CookieJar", "cookie jar"),
        ("HTTPClient", "http client"),
        ("XMLHttpRequest", "xml http request"),
        ("parseURL", "parse url"),
        ("utf8Decode", "utf8 decode"),
        ("_loadUser", "load user"),
        ("test_loadUser", "test load user"),
        ("loadUser를", "load user"),
    ],
)
def test_identifier_parts_match_in_queries_and_passages(identifier, parts):
    for part in parts.split():
        assert score_passage(part, identifier) > 0
        assert score_passage(identifier, part) > 0
    assert score_passage(identifier, identifier) > score_passage(identifier, parts)


@pytest.mark.parametrize("word", ["URLs", "mRNA", "PhD", "NASA", "Python"])
def test_abbreviations_and_capitalized_words_are_not_split(word):
    assert get_passage_weights(word).keys() == get_passage_weights(word.lower()).keys()


def test_word_terms_match_a_passage_indexed_without_identifier_parts():
    [[terms]] = STAGE.generate_word_terms("HTTPClient")
    assert terms <= get_passage_weights("httpclient").keys()


def test_long_korean_passage_with_all_query_words_outranks_a_short_one_with_one():
    query, long_passage = "임대 계약 해지", KOREAN_SENTENCE * 20 + "임대 계약을 해지한다."
    assert score_passage(query, long_passage) > score_passage(query, "계약을 맺었다.")


@pytest.mark.parametrize(("discount_ngrams", "length"), [(True, 1 + 600 / 12), (False, 1 + 600)])
def test_passage_length_counts_an_ngram_as_a_twelfth_of_a_term(discount_ngrams, length):
    stage = Bm25Stage("english", discount_ngrams=discount_ngrams)
    score = score_passage("zebra", "zebra " + "계약 " * 200, stage)  # 3 n-grams for each word
    assert score == pytest.approx(compute_bm25_weight(length / 100), rel=1e-4)


def test_ngram_discount_keeps_the_term_ids():
    undiscounted_stage = Bm25Stage("english", discount_ngrams=False)
    expected = get_passage_weights(KOREAN_SENTENCE, undiscounted_stage).keys()
    assert get_passage_weights(KOREAN_SENTENCE).keys() == expected


def test_query_weights_an_ngram_at_half_of_a_word():
    assert sorted(STAGE.embed_query("zebra 계약").values) == [0.5, 0.5, 0.5, 1]
