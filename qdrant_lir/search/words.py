"""Word segmentation and prefix similarity."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from operator import itemgetter

import numpy as np
import regex

from qdrant_lir.arrays import Float32Array

Span = tuple[int, int]

# Chinese and Japanese have no spaces: a Chinese character is a word, and so is a run of one kana.
_WORD = regex.compile(
    r"""\p{Han}\p{M}* | [\p{Katakana}\u30fc]+ | \p{Hiragana}+
    | (?=[\p{Extended_Pictographic}\p{Regional_Indicator}])\X
    | (?&letter)+ (?:(?:['\u2019]|(?<=\d)[.,](?=\d))(?&letter)+)*
    (?(DEFINE)(?<letter>[\w--[\p{Han}\p{Katakana}\p{Hiragana}]]))""",
    regex.VERBOSE | regex.VERSION1,
)


def iter_word_spans(text: str) -> Iterator[Span]:
    return (word.span() for word in _WORD.finditer(text))


def find_distinct_words(text: str) -> dict[str, Span]:
    """Return the span of the first occurrence of each word in `text`."""
    spans: dict[str, Span] = {}
    for start, end in iter_word_spans(text):
        spans.setdefault(text[start:end], (start, end))
    return spans


class Spellings:
    """A sorted list of words, for prefix comparison by binary search."""

    def __init__(self, words: Iterable[str]) -> None:
        numbers: dict[str, int] = {}
        numbered = (numbers.setdefault(word.casefold(), len(numbers)) for word in words)
        word_numbers = np.fromiter(numbered, dtype=np.int32)
        self._sorted = sorted(numbers)
        # (words,): the index of each word in `_sorted`
        self.positions = np.argsort([numbers[word] for word in self._sorted])[word_numbers]
        self._lengths = np.array([len(word) for word in self._sorted], dtype=np.float32)

    def compute_similarity(self, term: str) -> Float32Array:
        """Return the Dice coefficient of the common prefix of `term` and each word, (words,).

        This tolerates a different particle or suffix.
        """
        term = term.casefold()
        shared = np.zeros(len(self._sorted), dtype=np.float32)
        low, high = 0, len(self._sorted)
        for length, letter in enumerate(term, 1):
            get_letter = itemgetter(slice(length - 1, length))
            low = bisect_left(self._sorted, letter, low, high, key=get_letter)
            high = bisect_right(self._sorted, letter, low, high, key=get_letter)
            if low == high:
                break
            if length >= min(2, len(term)):
                shared[low:high] = length
        return np.asarray((2 * shared / (len(term) + self._lengths))[self.positions])
