"""Distinguish hard hyphens from hyphenation at the end of a PDF line."""

import re
from collections import Counter
from functools import cache

from spellchecker import SpellChecker

from qdrant_lir.readers.prose.pdf_spans import LINE_END_HYPHEN

_SUFFIXES = {"ing", "ed", "er", "ers", "es", "able", "ness", "less", "ment", "ly"}
_SPLIT_WORD = re.compile(rf"(?<!\w)(\w*){LINE_END_HYPHEN}(?=(\w*))")


class Dehyphenator:
    """Decides by other occurrences of the word in `text`, then by an English word list."""

    def __init__(self, text: str) -> None:
        unsplit_text = _SPLIT_WORD.sub("_", text).lower() if LINE_END_HYPHEN in text else ""
        self._word_counts = Counter(re.findall(r"\w+", unsplit_text))
        self._pair_counts = Counter(re.findall(r"(?<!\w)(\w+)-(?=(\w+))", unsplit_text))

    def dehyphenate(self, line: str) -> str:
        if LINE_END_HYPHEN not in line:
            return line
        return _SPLIT_WORD.sub(
            lambda word: word[1] + "-" * self._is_hard_hyphen(word[1], word[2]), line
        )

    def _is_hard_hyphen(self, head: str, tail: str) -> bool:
        if not (head.isalpha() and tail.isalpha()):
            return True
        changes_case = head[-1].isupper() != tail[0].isupper()
        head, tail = head.lower(), tail.lower()
        joined, hyphenated = self._word_counts[head + tail], self._pair_counts[head, tail]
        if joined or hyphenated:
            return hyphenated > joined
        if changes_case or min(len(head), len(tail)) == 1:
            return True
        if head + tail in _load_english_words() or tail in _SUFFIXES:
            return False
        return all(
            self._word_counts[half] or half in _load_english_words() for half in (head, tail)
        )


@cache
def _load_english_words() -> SpellChecker:
    return SpellChecker("en")
