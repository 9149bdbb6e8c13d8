"""Size limits for responses that grow with the product of two inputs."""

from collections.abc import Iterable
from itertools import chain, islice

from qdrant_lir.errors import UsageError
from qdrant_lir.search.words import find_distinct_words, iter_word_spans

MAX_WORDS = 200_000  # in the passages of one /explain request
MAX_CELLS = 2_000_000  # distinct query words times passage words
MAX_MATCHES = 200_000  # distinct query words times the hits of one explained search
MAX_PASSAGES = 20_000  # in the hits of one search, with their context


def check_heat_map_size(query: str, texts: Iterable[str]) -> None:
    term_count = len(find_distinct_words(query))
    word_count = sum(
        1 for _ in islice(chain.from_iterable(map(iter_word_spans, texts)), MAX_WORDS + 1)
    )
    if word_count > MAX_WORDS:
        raise UsageError(
            f"passages: They exceed the limit of {MAX_WORDS:,} words. Send fewer at a time."
        )
    if term_count * word_count > MAX_CELLS:
        raise UsageError(
            f"passages: {word_count:,} words times {term_count:,} query words exceed the limit of "
            f"{MAX_CELLS:,} pairs. Send fewer at a time, or shorten the query."
        )


def check_match_count(query: str, hit_count: int) -> None:
    if (term_count := len(find_distinct_words(query))) * hit_count > MAX_MATCHES:
        raise UsageError(
            f"explain: {hit_count:,} hits times {term_count:,} query words exceed the limit of "
            f"{MAX_MATCHES:,} pairs. Ask for fewer hits, or shorten the query."
        )


def check_context_size(hit_count: int, context: int) -> None:
    if hit_count * (2 * context + 1) > MAX_PASSAGES:
        raise UsageError(
            f"context: The hits would exceed the limit of {MAX_PASSAGES:,} passages. "
            "Ask for fewer hits, or for less context."
        )
