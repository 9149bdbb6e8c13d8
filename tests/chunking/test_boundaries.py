import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.conftest import make_filler

PIECES = [
    "word ",
    "A sentence. ",
    "\n\n",
    "계약을",
    "契約",
    "😀",
    " " * 900,
    "x" * 400,
    "a1b2-",
    "antidisestablishmentarian",
]


@settings(max_examples=40)
@given(
    st.lists(st.tuples(st.sampled_from(PIECES), st.integers(1, 300)), min_size=1, max_size=5),
    st.text(max_size=30),
)
def test_passages_tile_the_text_and_the_model_reads_all_of_each(budget, runs, title):
    text = "".join(piece * count for piece, count in runs)
    heading = budget.format_prefix(title.encode(errors="replace").decode())
    passages = [text[start:end] for start, end in budget.split_text(text, heading)]
    assert "".join(passages) == text
    for passage in passages:
        assert len(budget.tokenizer.encode(heading + passage)) <= 256


@pytest.mark.parametrize(("words", "passages"), [(254, 1), (255, 2)])
def test_a_text_of_the_models_length_is_one_passage_and_one_more_token_makes_two(
    budget, words, passages
):
    assert len(list(budget.split_text("word " * words))) == passages


def test_boundaries_fall_at_the_ends_of_sentences_and_paragraphs_are_preferred(budget):
    text = make_filler(1, sentences=100)
    assert all(text[:end].rstrip().endswith(".") for _, end in budget.split_text(text))
    first = make_filler(1, sentences=14) + "\n\n"
    assert next(budget.split_text(first + text)) == (0, len(first))
