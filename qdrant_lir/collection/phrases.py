"""Filter conditions for the passages that contain a phrase.

A phrase matches whole words, whatever their letter case and the whitespace between them. Qdrant's
phrase index also ignores punctuation, and takes a run of an unspaced script for one word. So it
selects a superset, which is then checked against the stored text.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache

from qdrant_lir.collection import features
from qdrant_lir.collection.collection import Collection
from qdrant_lir.collection.probes import Prober
from qdrant_lir.errors import UsageError
from qdrant_lir.records import replace_surrogates
from qdrant_lir.stores.types import Filter, HasId, HasPhrase, HasSubstring, Not, Or

FIELD = "text"
# A letter or digit of a script that has spaces between its words.
_WORD_CHARACTER = rf"(?!{features.UNSPACED_RUN.pattern.removesuffix('+')})[^\W_]"


def match_phrase(phrase: str, prober: Prober, option: str, *, exact: bool = True) -> Filter:
    """Return the filter for `phrase`. An error names `option`.

    Unless `exact`, a phrase of plain words may also match with punctuation between them, which
    saves reading the text of every match.
    """
    collection, phrase = prober.collection, _normalize_text(replace_surrogates(phrase))
    if not collection.is_indexed(FIELD, refresh=True):
        raise UsageError(
            f"{option} needs a text index, which {collection.store.name} does not have yet. "
            "Run `qdrant-lir upgrade`, which encodes nothing."
        )
    superset = _select_superset(phrase, prober)
    is_plain = superset == (HasPhrase(FIELD, phrase),) and all(map(str.isalnum, phrase.split()))
    if is_plain and (not exact or _is_ascii_word(phrase)):
        return superset
    skips_verbatim = is_plain and _can_match_substrings(collection)
    unchecked = (*superset, Not(_match_verbatim(phrase))) if skips_verbatim else superset
    has_phrase = _compile_matcher(phrase)
    matching: list[int] = []
    others: list[int] = []
    for point in collection.scroll_points(unchecked, [FIELD], page=2048):
        (matching if has_phrase(point.payload[FIELD]) else others).append(point.id)
    is_selective = bool(superset) and isinstance(superset[0], HasPhrase)
    if skips_verbatim or (is_selective and len(others) < len(matching) // 8):
        return (*superset, Not(HasId(others))) if others else superset
    return (HasId(matching),)


def match_required_phrase(phrase: str, prober: Prober) -> Filter:
    """Return the filter for `contains`. A speculative search checks its candidates' text alone."""
    filter = match_phrase(phrase, prober, "contains", exact=not prober.is_speculative)
    is_unchecked = prober.is_speculative and isinstance(filter[-1], HasPhrase)
    if is_unchecked and not _is_ascii_word(phrase):
        prober.unchecked_phrases.append(phrase)
    return filter


def find_false_matches(
    collection: Collection, points: Sequence[int], phrases: Iterable[str]
) -> list[int]:
    """Return those of `points` whose text lacks one of `phrases`."""
    if not (matchers := list(map(_compile_matcher, phrases))):
        return []
    return [
        point.id
        for point in collection.retrieve_points(points, [FIELD])
        if not all(has_phrase(point.payload[FIELD]) for has_phrase in matchers)
    ]


def _select_superset(phrase: str, prober: Prober) -> Filter:
    if runs := features.UNSPACED_RUN.findall(phrase):
        can_scan = _can_match_substrings(prober.collection)
        return (HasSubstring(FIELD, max(runs, key=len)),) if can_scan else ()
    if not any(map(str.isalnum, phrase)):
        return ()
    spellings = dict.fromkeys([phrase, unicodedata.normalize("NFD", phrase)])
    filters: list[Filter] = [(HasPhrase(FIELD, spelling),) for spelling in spellings]
    unspaced = features.match_features(features.UNSPACED_SCRIPT)
    if prober.collection.is_indexed(features.FIELD) and prober.may_match(unspaced):
        filters.append(unspaced)  # The index does not see a Latin word inside such a run.
    return (Or(filters),) if filters[1:] else filters[0]


def _can_match_substrings(collection: Collection) -> bool:
    capabilities = collection.store.capabilities
    return capabilities.substring_match and capabilities.unindexed_filters


def _match_verbatim(phrase: str) -> Or:
    """Match the usual spellings of `phrase` as whole words, which the store does faster than us."""
    return Or([(HasSubstring(FIELD, f" {phrase}{delimiter}"),) for delimiter in " .,"])


def _is_ascii_word(phrase: str) -> bool:
    return phrase.isascii() and phrase.isalnum()


@lru_cache(maxsize=16)
def _compile_matcher(phrase: str) -> Callable[[str], bool]:
    phrase = _normalize_text(replace_surrogates(phrase)).lower()
    pattern = r"\s+".join(map(re.escape, phrase.split()))
    if re.match(_WORD_CHARACTER, phrase[0]):
        # The lookbehind follows the first character, so that the search can skip to that.
        pattern = rf"{pattern[0]}(?<!{_WORD_CHARACTER}.){pattern[1:]}"
    if re.match(_WORD_CHARACTER, phrase[-1]):
        pattern += f"(?!{_WORD_CHARACTER})"
    search = re.compile(pattern).search
    return lambda text: bool(search(_normalize_text(text).lower()))


def _normalize_text(text: str) -> str:
    return unicodedata.normalize("NFC", text).strip()
