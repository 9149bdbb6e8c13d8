"""Align the words of a query with the words of a passage."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import takewhile

import numpy as np

from qdrant_lir.arrays import BoolArray, Float32Array, Int64Array, normalize_l2
from qdrant_lir.concurrency.streams import map_threaded
from qdrant_lir.encoding.scripts import compute_readable_share
from qdrant_lir.encoding.tokens import Embedding
from qdrant_lir.records import Document, Hit, Match
from qdrant_lir.search.words import Span, Spellings, find_distinct_words, iter_word_spans
from qdrant_lir.stages.protocol import Text
from qdrant_lir.stages.vectorizer import Vectorizer


@dataclass(frozen=True)
class Alignment:
    """The similarity of every query word to every word of a text, as for a heat map.

    `terms` are the query words, and `matches` has the best match of each. `spans` and `similarity`
    are computed on first access.
    """

    terms: list[str]
    matches: list[Match]
    _text: str = field(repr=False)
    _model_scores: dict[str, Float32Array] = field(repr=False)  # by term, for the encoded words

    @cached_property
    def spans(self) -> list[Span]:
        """The (start, end) character offsets of each word of the text."""
        return list(iter_word_spans(self._text))

    @cached_property
    def similarity(self) -> Float32Array:
        """The similarity matrix, of shape (terms, spans)."""
        similarity = np.zeros((len(self.terms), len(self.spans)), dtype=np.float32)
        scores = _SimilarityRows(self._text, self._model_scores)
        for row, term in zip(similarity, self.terms, strict=True):
            known = scores.get_row(term)
            row[: len(known)] = known
        return similarity


class _SimilarityRows:
    """The rows of the similarity matrix. A row may be truncated, and the remainder is then 0."""

    def __init__(self, text: str, model_scores: dict[str, Float32Array]) -> None:
        self._text, self._scores = text, model_scores

    @cached_property
    def spans(self) -> Int64Array:
        """The character offsets of the words, of shape (words, 2)."""
        return np.fromiter(iter_word_spans(self._text), dtype=np.dtype((np.int64, 2)))

    @cached_property
    def spellings(self) -> Spellings:
        return Spellings(self._text[start:end] for start, end in iter_word_spans(self._text))

    def get_row(self, term: str) -> Float32Array:
        if term in self._scores:
            return self._scores[term].copy()
        return self.spellings.compute_similarity(term)  # The model cannot encode this term.


def align_hits(
    vectorizer: Vectorizer, query: Text, hits: Sequence[Hit | Document]
) -> list[Alignment]:
    align = Explainer(vectorizer, query).align_hit
    return list(map_threaded(align, hits, vectorizer.settings.workers, ahead=64))


class Explainer:
    def __init__(self, vectorizer: Vectorizer, query: Text) -> None:
        self._encoder, self._query = vectorizer.encoder, query.embedding()
        self._budget = vectorizer.token_budget
        # Inner-layer tokens share a dominant direction, which the projection removes.
        self._projection = (
            vectorizer.codec.projection if vectorizer.manifest.has_inner_tokens else None
        )
        self._query_tokens = self._project_tokens(self._query)
        spans = find_distinct_words(query.text)
        self._is_stop_word = cache(
            lambda word: word.isalpha() and not vectorizer.bm25.embed_query(word).indices
        )
        content_words = {term: span for term, span in spans.items() if not self._is_stop_word(term)}
        self._only_stop_words = not content_words
        self._terms = list(content_words or spans)
        scripts, end = self._encoder.checkpoint.scripts, self._query.spans.max(initial=0)
        readable = [
            t
            for t in self._terms
            if spans[t][0] < end and compute_readable_share(t, scripts) >= 0.5
        ]
        overlap = self._compute_overlap(self._query, [spans[term] for term in readable])
        encoded_rows = np.flatnonzero(overlap.any(axis=1))
        self._encoded_terms = [readable[row] for row in encoded_rows]
        self._token_weights = (
            overlap[encoded_rows] / overlap[encoded_rows].sum(axis=1, keepdims=True)
        ).astype(np.float32)

    def align_hit(self, hit: Hit | Document) -> Alignment:
        """Align the query with `hit`, re-encoding it because pooled tokens have no offsets."""
        text = hit.text
        heading = self._budget.format_prefix(hit.title, hit.section if isinstance(hit, Hit) else ())
        (passage,) = self._encoder.encode_passages([heading + text])
        end = passage.spans.max(initial=0) - len(heading)
        spans = list(takewhile(lambda span: span[0] < end, iter_word_spans(text)))
        cosines = self._project_tokens(passage) @ self._query_tokens.T  # (passage, query tokens)
        word, token = np.nonzero(self._compute_overlap(passage, spans, len(heading)))
        best = np.zeros((len(spans), cosines.shape[1]), dtype=np.float32)
        np.maximum.at(best, word, cosines[token])
        # A query word's score is the mean of its tokens' best cosines within the other word.
        scores = dict(zip(self._encoded_terms, self._token_weights @ best.T, strict=True))
        return Alignment(
            self._terms, list(self._find_matches(text, _SimilarityRows(text, scores))), text, scores
        )

    def _project_tokens(self, embedding: Embedding) -> Float32Array:
        tokens = embedding.tokens
        return tokens if self._projection is None else normalize_l2(tokens @ self._projection)

    def _find_matches(self, text: str, scores: _SimilarityRows) -> Iterator[Match]:
        for term in self._terms:
            row = scores.get_row(term)
            while len(row) and row[word := row.argmax()] > 0:
                start, end = scores.spans[word].tolist()
                if self._only_stop_words or not self._is_stop_word(text[start:end]):
                    yield Match(term, start, end, float(row[word]))
                    break
                positions = scores.spellings.positions
                row[positions[: len(row)] == positions[word]] = 0

    def _compute_overlap(
        self, embedding: Embedding, spans: Sequence[Span], shift: int = 0
    ) -> BoolArray:
        """Return a (words, tokens) mask of the known tokens that overlap each word."""
        starts, ends = np.array(spans, dtype=np.int64).reshape(-1, 2).T[:, :, np.newaxis] + shift
        known = embedding.ids != self._encoder.checkpoint.unknown_token
        return np.asarray((embedding.spans[:, 0] < ends) & (embedding.spans[:, 1] > starts) & known)
