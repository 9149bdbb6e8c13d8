"""The BM25 stage. The engine stems and weights terms; `analyzer` expands the text first."""

import unicodedata
import zlib
from collections import Counter
from collections.abc import Iterator, Mapping

from qdrant_edge import Bm25, Bm25Config

from qdrant_lir.errors import UsageError
from qdrant_lir.settings import SearchSettings
from qdrant_lir.stages import analyzer
from qdrant_lir.stages.protocol import Text
from qdrant_lir.stores.types import Sparse

# Terms in a typical passage, excluding stop words. The engine does not measure it.
AVERAGE_LENGTH = 100
# A passage of character n-grams has about this many times the terms of a passage of words.
NGRAM_LENGTH_RATIO = 12
# An n-gram's weight in a query. N-grams overlap, and at 1 they outweigh a number or a Latin word.
NGRAM_QUERY_WEIGHT = 0.5


class Bm25Stage:
    """`discount_ngrams` changes the stored weights, so it must be constant for one index."""

    def __init__(self, language: str, *, discount_ngrams: bool = True) -> None:
        self._language, self._discount_ngrams = language, discount_ngrams
        try:
            self._bm25 = self._create_embedder(AVERAGE_LENGTH)
        except ValueError:
            raise UsageError(
                f'BM25 does not support language "{language}". Use a name such as "german".'
            ) from None

        # With k=1e6 and b=0, a term's weight is its frequency.
        self._term_counter = Bm25(Bm25Config(k=1e6, b=0, language=language))

    def vectorize_passage(self, passage: Text) -> Sparse:
        text = unicodedata.normalize("NFKC", passage.text)
        words, ngrams = analyzer.analyze_text(text)
        embedder, average_length = self._bm25, float(AVERAGE_LENGTH)
        if ngrams and self._discount_ngrams:
            # Equivalent to counting each n-gram as 1 / NGRAM_LENGTH_RATIO of a term.
            word_count, ngram_count = self._count_terms(words).total(), len(ngrams)
            discounted_length = word_count + ngram_count / NGRAM_LENGTH_RATIO
            average_length *= (word_count + ngram_count) / discounted_length
            embedder = self._create_embedder(average_length)
        vector = embedder.embed_document(" ".join([words, *ngrams]))
        indices, values = vector.indices, vector.values
        # The engine's BM25 formula and parameters: k = 1.2 and b = 0.75.
        saturation = 1.2 * (0.25 + 0.75 * len(indices) / average_length)
        frequencies = Counter(self._generate_extra_terms(text))
        extra_terms = {
            term: 2.2 * count / (count + saturation) for term, count in frequencies.items()
        }
        # A code at the start of a passage is its subject, and outranks a later mention.
        extra_terms |= dict.fromkeys(_hash_subject_terms(analyzer.find_leading_codes(text)), 1.0)
        return Sparse([*indices, *extra_terms], [*values, *extra_terms.values()])

    def vectorize_query(self, query: Text, options: SearchSettings) -> Sparse:
        return self.embed_query(query.text)

    def embed_query(self, text: str) -> Sparse:
        """Return the query vector of `text`. It is empty for stop words and punctuation."""
        text = unicodedata.normalize("NFKC", text)
        words, ngrams = analyzer.analyze_text(text)
        ngram_counts = self._count_terms(" ".join(ngrams)).items()
        weights = {term: NGRAM_QUERY_WEIGHT * count for term, count in ngram_counts}
        return self._build_query_vector({**weights, **self._count_terms(words)}, text)

    def embed_query_codes(self, text: str) -> Sparse:
        """Return the query vector of the codes in `text`: versions, identifiers and amounts."""
        text = unicodedata.normalize("NFKC", text)
        codes = " ".join(analyzer.find_alphanumeric_codes(text))
        return self._build_query_vector(self._count_terms(codes), text)

    def generate_word_terms(self, text: str) -> Iterator[list[set[int]]]:
        """Yield the term ids of each spelling, for each word of `text` that is no stop word."""
        words = dict.fromkeys(unicodedata.normalize("NFKC", text).split())
        spellings = ([word, *analyzer.generate_normalized_spellings(word)] for word in words)
        term_sets = (list(filter(None, map(self._get_word_terms, forms))) for forms in spellings)
        return filter(None, term_sets)

    def _create_embedder(self, average_length: float) -> Bm25:
        return Bm25(Bm25Config(avg_len=average_length, language=self._language))

    def _count_terms(self, text: str) -> Counter[int]:
        vector = self._term_counter.embed_document(text)
        return Counter(dict(zip(vector.indices, map(round, vector.values), strict=True)))

    def _get_word_terms(self, word: str) -> set[int]:
        """Exclude an identifier's parts, which passages of earlier formats may not have."""
        remainder, ngrams = analyzer.extract_ngrams(word)
        terms = self._bm25.embed_query(" ".join([remainder, *ngrams])).indices
        return {*terms, *self._generate_extra_terms(word)}

    def _build_query_vector(self, weights: Mapping[int, float], text: str) -> Sparse:
        """Return `weights`, plus the extra terms of `text` at weight 1."""
        subject_terms = _hash_subject_terms(analyzer.find_codes(text))
        weights = {
            **weights,
            **dict.fromkeys([*self._generate_extra_terms(text), *subject_terms], 1),
        }
        return Sparse(list(weights), list(map(float, weights.values())))

    def _generate_extra_terms(self, text: str) -> Iterator[int]:
        abbreviations = analyzer.find_abbreviations(text)
        ambiguous = (word for word in abbreviations if len(word) == 2 or self._is_stop_word(word))
        return map(_hash_term, (*analyzer.find_punctuated_codes(text), *ambiguous))

    def _is_stop_word(self, word: str) -> bool:
        return not self._bm25.embed_query(word).indices


def _hash_subject_terms(codes: list[str]) -> Iterator[int]:
    return (_hash_term(f"about {code}") for code in codes)


def _hash_term(term: str) -> int:
    """Return an id with bit 31 set, which cannot collide with the engine's 31-bit term ids."""
    return zlib.crc32(term.encode()) | 1 << 31
