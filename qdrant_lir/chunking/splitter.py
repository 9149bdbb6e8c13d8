"""Content-defined splitting: an edit moves only the passage boundaries next to it.

An oversized span is split at its strongest kind of boundary. Among boundaries of one kind, a hash
of the text that follows decides. Filling each passage in turn would shift every later boundary.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple
from zlib import crc32

import numpy as np
from tokenizers import Tokenizer

type Span = tuple[int, int]  # (start, end) character offsets

# A passage ends where a match does.
_PARAGRAPH = re.compile(r"\n(?:[ \t\r]*+\n)++")
_ITEM = re.compile(r"(?<=[.!?;\u3002])\n|\n(?=[ \t]*+(?:[-*+|]|\d{1,4}[.)])[ \t])|(?<=\|)\n")
_SENTENCE = re.compile(r"""[.!?]["'\u201d\u2019)\]]*+\s+|[\u3002\uff01\uff1f]\s*""")
_LINE = re.compile(r"\n")
_CLAUSE = re.compile(r"[,;:]\s+|[\u3001\uff0c\uff1b]")
_WORD = re.compile(r"\s+")
_PUNCTUATION = re.compile(r"[^\w\s](?=\w)")
PROSE_BOUNDARIES = (_PARAGRAPH, _ITEM, _SENTENCE, _LINE, _CLAUSE, _WORD)
CODE_BOUNDARIES = (_PARAGRAPH, _LINE, _SENTENCE, _CLAUSE, _WORD)

WINDOW_LENGTH = 20_000  # characters in one call to the tokenizer
HASHED_LENGTH = 24  # characters after a boundary that decide its priority
MAX_TOKEN_LENGTH = 48  # a run of this many characters counts as a token even if it yields none
EDGE_TOKENS = 6  # a span can take a few more tokens alone than it does within its text
_WINDOW = re.compile(rf".{{1,{WINDOW_LENGTH}}}(?=\s|\Z)|.{{{WINDOW_LENGTH}}}", re.DOTALL)


def find_token_starts(tokenizer: Tokenizer, text: str) -> list[int]:
    # The batch call releases the GIL.
    (encoding,) = tokenizer.encode_batch([text], add_special_tokens=False)
    return [start for start, _ in encoding.offsets]


class SplitOptions(NamedTuple):
    boundaries: Sequence[re.Pattern[str]]  # strongest first
    min_tokens: int
    max_tokens: int
    body_start: int = 0  # The headings before this offset stay with the start of the body.


class Splitter:
    """Tokenizes a text once, then measures and splits spans of it."""

    def __init__(self, text: str, tokenizer: Tokenizer) -> None:
        self._text, self._tokenizer = text, tokenizer
        windows = (
            np.array(find_token_starts(tokenizer, window[0]), dtype=np.int64) + window.start()
            for window in _WINDOW.finditer(text)
        )
        starts = np.concatenate([np.empty(0, dtype=np.int64), *windows])
        counts = np.bincount(starts // MAX_TOKEN_LENGTH, minlength=len(text) // MAX_TOKEN_LENGTH)
        gaps = np.flatnonzero(counts == 0) * MAX_TOKEN_LENGTH
        self._token_starts = np.sort(np.concatenate([starts, gaps]), kind="stable")

    def count_tokens(self, span: Span) -> int:
        first, last = self._token_starts.searchsorted(span)
        return int(last - first)

    def split_span(
        self, span: Span, options: SplitOptions, protected: Sequence[Span] = ()
    ) -> Iterator[Span]:
        """Yield spans that tile `span`, with no boundary inside a `protected` span.

        A span exceeds `options.max_tokens` only if it has no usable boundary.
        """
        boundaries, min_tokens, max_tokens, body_start = options
        if not boundaries or self.count_tokens(span) <= max_tokens:
            yield span
            return
        weaker = options._replace(boundaries=boundaries[1:])
        offsets = np.fromiter((m.end() for m in boundaries[0].finditer(self._text, *span)), int)
        if protected:
            starts, ends = np.array(protected).T
            offsets = offsets[starts.searchsorted(offsets) == ends.searchsorted(offsets, "right")]
        priorities = np.fromiter(map(self._compute_priority, offsets.tolist()), int)
        positions = self._token_starts.searchsorted(offsets)
        stack = [span]
        while stack:
            start, end = stack.pop()
            first, body, last = self._token_starts.searchsorted((start, body_start, end))
            lowest = max(first + min_tokens, body + min_tokens // 4 + 1)
            low, high = positions.searchsorted((lowest, last - min_tokens + 1))
            if last - first <= max_tokens or low >= high:
                inner = protected and protected[ends.searchsorted(start) : starts.searchsorted(end)]
                yield from self.split_span((start, end), weaker, inner)
                continue
            # Repeated text gives ties, and the middle one keeps the recursion balanced.
            best = np.flatnonzero(priorities[low:high] == priorities[low:high].max())
            offset = int(offsets[low + best[len(best) // 2]])
            stack += (offset, end), (start, offset)

    def split_to_fit(self, span: Span, options: SplitOptions) -> Iterator[Span]:
        """Yield spans that tile `span`, none of which exceeds `options.max_tokens`."""
        boundaries, min_tokens, max_tokens, body_start = options
        if span == (0, len(self._text)) and self.count_tokens(span) <= max_tokens:
            yield span
            return
        limit = max(max_tokens - EDGE_TOKENS, max_tokens // 2, 1)
        options = SplitOptions((*boundaries, _PUNCTUATION), max(1, min_tokens), limit, body_start)
        for piece in self.split_span(span, options):
            yield from (
                [piece] if self.count_tokens(piece) <= limit else self._bisect_range(piece, limit)
            )

    def _bisect_range(self, span: Span, max_tokens: int) -> Iterator[Span]:
        """Split inside words. Their halves tokenize differently, so each is tokenized again."""
        start, end = span
        if end - start == 1 or (
            self.count_tokens(span) <= max_tokens
            and len(find_token_starts(self._tokenizer, self._text[start:end])) <= max_tokens
        ):
            yield span
        else:
            yield from self._bisect_range((start, (start + end) // 2), max_tokens)
            yield from self._bisect_range(((start + end) // 2, end), max_tokens)

    def _compute_priority(self, offset: int) -> int:
        """Rank a boundary among those of its kind: by its penalty, and then by a hash."""
        before = self._text[max(0, offset - HASHED_LENGTH) : offset]
        after = self._text[offset : offset + HASHED_LENGTH]
        unindented = after.lstrip(" \t")
        indent = len(after) - len(unindented)
        is_lead_in = before.rstrip().endswith((":", "{", "*/", "-->")) or after.startswith("```")
        is_continuation = not before.endswith("\n") and not after[:1].isupper()  # "et al. 2002"
        is_closing = unindented.startswith(("}", ")", "]"))
        penalty = indent + HASHED_LENGTH * (is_lead_in + is_continuation + is_closing)
        hashed = self._text[offset + indent : offset + indent + HASHED_LENGTH]
        return crc32(hashed.encode(errors="replace")) - (penalty << 32)
