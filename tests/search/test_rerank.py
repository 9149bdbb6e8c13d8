import pytest

from qdrant_lir.errors import UsageError
from tests.conftest import get_ids


@pytest.mark.parametrize("candidates", [["doc-1", "doc-2"], [17, 18], ["doc-1\n", " doc-2"]])
def test_ids_that_are_all_unknown_are_not_ranked_by_their_spelling(notes_index, candidates):
    with pytest.raises(UsageError, match="kind="):
        notes_index.rerank("the moon", candidates)


def test_sentences_rank_as_texts_and_so_do_words_when_asked(notes_index):
    assert get_ids(notes_index.rerank("the moon", ["faucet", "A lunar eclipse."])) == ["1", "0"]
    assert get_ids(notes_index.rerank("the moon", ["faucet", "lunar"], kind="texts")) == ["1", "0"]


def test_a_mistyped_kind_is_refused(notes_index):
    with pytest.raises(UsageError, match="no kind 'text'"):
        notes_index.rerank("the moon", ["tides"], kind="text")
