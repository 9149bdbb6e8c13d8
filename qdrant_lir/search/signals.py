"""Ranking signals besides similarity: ids, codes, phrases, definitions, boosts and recency.

Each is part of the one request. A bonus is in standard deviations of the fused score.
"""

import re
import time
from dataclasses import dataclass, field, replace
from itertools import islice

from qdrant_lir.collection import features, phrases
from qdrant_lir.collection.filters import SECONDS_PER_DAY, resolve_time_field
from qdrant_lir.collection.probes import Prober
from qdrant_lir.errors import UsageError
from qdrant_lir.search.query import Query
from qdrant_lir.search.where import compile_where, is_empty_where
from qdrant_lir.stores.query import Decay, Expression, Indicator, Product, QueryPlan
from qdrant_lir.stores.types import Filter, HasId, Sparse

NAMED_ID_BONUS, PHRASE_BONUS = 500.0, 50.0
ALL_TERMS_BONUS = 3.5
CODE_ALL_TERMS_BONUS = 2.0  # Source code repeats a topic's words far from where it is implemented.
DEFINITION_BONUS, MENTIONED_DEFINITION_BONUS, ROLE_PENALTY = 8.0, 2.0, 3.0
FILE_NAME_BONUS = 2.0
# Each alone is below the usual gap between a relevant and an irrelevant hit, and so is the total.
BOOST_BONUS, RECENCY_BONUS, MAX_PREFERENCE_BONUS = 1.5, 2.0, 2.5
DEFAULT_HALF_LIFE_DAYS = 730

MAX_QUESTION_WORDS = 64  # A longer query is a document, whose numbers and quotes name nothing.
MAX_ID_WORDS, MAX_LOOKUP_WORDS, MAX_LOOKUP_TERMS, MAX_PHRASES = 8, 3, 8, 4
_PUNCTUATION = "\"'`()[]{}<>#,;:.?!\u2018\u2019\u201c\u201d"
_ID_PATTERN = re.compile(r"\d|\w[_/.:@]\w|-.*-")
_QUOTED = re.compile(
    r'(?<![a-zA-Z\d])["\u201c\u201e]([^"\u201c\u201d]*[^"\u201c\u201d\s])["\u201c\u201d]'
)
_SYMBOL = re.compile(r"[A-Za-z_$][\w$]*(?:(?:\.|::)[A-Za-z_$][\w$]*)*")
_IS_IDENTIFIER = re.compile(r"\w[_.:]+\w|[a-z][A-Z]|[A-Z]{2}[a-z]{2}|^_")
_ROLE_WORDS = {
    features.TEST: re.compile(r"(?i)\b(test|spec\b|specs\b|mock|fixture)"),
    features.EXAMPLE: re.compile(r"(?i)\b(example|sample|demo|bench|tutorial)"),
}


@dataclass
class Signals:
    named_points: list[int] = field(default_factory=list)  # first passages, which may not exist
    code_terms: Sparse | None = None  # BM25 terms of the query's codes
    lookup_terms: list[int] = field(default_factory=list)  # all BM25 terms of a very short query
    all_terms_bonus: float = ALL_TERMS_BONUS  # for a passage that has all of `lookup_terms`
    extra_candidates: list[Filter] = field(default_factory=list)  # to search within, too
    bonuses: list[Expression] = field(default_factory=list)  # to add to the fused score

    def add_bonus(self, bonus: float, filter: Filter) -> None:
        self.bonuses.append(Product([bonus, Indicator(filter)]))


def collect_signals(query: Query, prober: Prober) -> Signals:
    signals, strategy, text = Signals(), query.strategy, query.text.text
    _add_preferences(signals, query, prober)
    if query.text.is_example or strategy.rescore == "maxsim":  # `rerank` stays as published.
        return signals
    is_question = len(text.split(maxsplit=MAX_QUESTION_WORDS)) <= MAX_QUESTION_WORDS
    if is_question:
        _add_quoted_phrases(signals, text, prober)
    if is_question and "bm25" in strategy.stages:
        signals.named_points = _find_named_points(query, prober)
    if strategy.rescore == "fusion" and "bm25" in strategy.stages:
        _add_exact_terms(signals, query)
        if is_question:
            _add_source_code_signals(signals, text, prober)
    return signals


def _add_preferences(signals: Signals, query: Query, prober: Prober) -> None:
    request = query.request
    if request.half_life and not request.recency:
        raise UsageError("half_life needs recency, which names the field that has the date.")
    boosts = request.boost if isinstance(request.boost, list | tuple) else [request.boost]
    boosts = [boost for boost in boosts if boost is not None]
    total = BOOST_BONUS * bool(boosts) + RECENCY_BONUS * bool(request.recency)
    scale = min(1, MAX_PREFERENCE_BONUS / (total or 1))
    try:
        for boost in boosts:
            if is_empty_where(boost):
                raise UsageError("The filter is empty. Write one like team=legal.")
            signals.add_bonus(scale * BOOST_BONUS / len(boosts), compile_where(boost, prober))
    except UsageError as error:
        raise UsageError(f"boost: {error}") from None
    if request.recency:
        decay = _build_decay(request.recency, request.half_life or DEFAULT_HALF_LIFE_DAYS, prober)
        signals.bonuses.append(Product([scale * RECENCY_BONUS, decay]))


def _build_decay(name: str, half_life_days: float, prober: Prober) -> Decay:
    """A numeric field holds years, or Unix time in seconds or milliseconds, by its magnitude."""
    try:
        key, number = resolve_time_field(name, prober)
    except UsageError as error:
        raise UsageError(f"recency: {error}") from None
    now = time.time() // 60 * 60  # so that the pages of one search agree
    half_life = half_life_days * SECONDS_PER_DAY
    if number is not None and number < 10_000:
        return Decay(key, time.gmtime(now).tm_year, half_life_days / 365.25)
    unit = 1000 if number is not None and number > 1e11 else 1
    return Decay(key, now * unit, half_life * unit)


def _add_quoted_phrases(signals: Signals, text: str, prober: Prober) -> None:
    quoted = list(dict.fromkeys(_QUOTED.findall(text)))[:MAX_PHRASES]
    for phrase in quoted if quoted and prober.collection.is_indexed(phrases.FIELD) else ():
        filter = phrases.match_phrase(phrase, prober, "A quoted phrase", exact=False)
        signals.extra_candidates.append(filter)
        signals.add_bonus(PHRASE_BONUS, filter)


def _find_named_points(query: Query, prober: Prober) -> list[int]:
    """Inside a question, an id must look like one, and a number must be in no text."""
    collection, text = query.collection, query.text.text.strip()
    words = [word.strip(_PUNCTUATION) for word in text.split()]
    codes = [word for word in words if len(word) > 2 and _ID_PATTERN.search(word)]
    names = [text] * (len(words) <= MAX_ID_WORDS) + [code for code in codes if not code.isdigit()]

    def match_ids(*names: str) -> HasId:
        spellings = {form for name in names for form in (name, name.lower(), name.upper())}
        return collection.match_first_passages(sorted(spellings))

    for number in filter(str.isdigit, codes):
        if number != text and prober.may_match((match_ids(number),)):
            search = replace(
                query.get_search("bm25"), vector=query.vectorizer.bm25.embed_query(number)
            )
            names += [] if collection.run_queries([QueryPlan(search, 1)])[0].ids else [number]
    points = match_ids(*names)
    # Fusion looks them up in its one request. A plain stage keeps its own scores if it can.
    may_exist = query.strategy.rescore == "fusion" or (points.ids and prober.may_match((points,)))
    return list(points.ids) if may_exist else []


def _add_exact_terms(signals: Signals, query: Query) -> None:
    bm25, text = query.vectorizer.bm25, query.text.text
    if (code_terms := bm25.embed_query_codes(text)).indices:
        signals.code_terms = code_terms
    words = list(islice(bm25.generate_word_terms(text), MAX_LOOKUP_WORDS + 1))
    # A word's last spelling has no accents, and a passage has that spelling too.
    terms = sorted(set().union(*(spellings[-1] for spellings in words)))
    if len(words) <= MAX_LOOKUP_WORDS and len(terms) <= MAX_LOOKUP_TERMS:
        signals.lookup_terms = terms


def _add_source_code_signals(signals: Signals, text: str, prober: Prober) -> None:
    """Prefer a symbol's definition, a file that the query names, and implementation to tests."""
    is_indexed = prober.collection.is_indexed(features.FIELD)
    if not (is_indexed and prober.may_match(features.match_features(features.CODE))):
        return
    signals.all_terms_bonus = CODE_ALL_TERMS_BONUS
    symbols = _SYMBOL.findall(text)
    is_lookup = len(symbols) == 1
    if names := symbols if is_lookup else list(filter(_IS_IDENTIFIER.search, symbols)):
        definitions = features.match_features(*map(features.format_definition, names))
        signals.extra_candidates.append(definitions)
        signals.add_bonus(
            DEFINITION_BONUS if is_lookup else MENTIONED_DEFINITION_BONUS, definitions
        )
    if file_names := features.list_name_features(text):
        signals.add_bonus(FILE_NAME_BONUS, features.match_features(*file_names))
    if roles := [role for role, words in _ROLE_WORDS.items() if not words.search(text)]:
        signals.add_bonus(-ROLE_PENALTY, features.match_features(*roles))
