"""Measure text in model tokens, and fit it into the token budget of one passage."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tokenizers import Tokenizer

from qdrant_lir.chunking.splitter import (
    MAX_TOKEN_LENGTH,
    PROSE_BOUNDARIES,
    Span,
    SplitOptions,
    Splitter,
    find_token_starts,
)
from qdrant_lir.records import Passage

MAX_HEADING_LENGTH = 120  # characters of one heading in a prefix


@dataclass(frozen=True)
class TokenBudget:
    tokenizer: Tokenizer
    max_tokens: int  # of a passage and its prefix together
    is_enforced: bool  # False keeps each text whole, and the model truncates it

    def count_tokens(self, text: str) -> int:
        return len(self.tokenizer.encode(text, add_special_tokens=False)) if text else 0

    def format_input(self, title: str, passage: Passage) -> str:
        """Return the text that the model and BM25 read for `passage`."""
        prefix = self.format_prefix(title, passage.section)
        return prefix + self.format_table_header(passage.table_header) + passage.text

    def format_prefix(self, title: str, section: Sequence[str] = ()) -> str:
        """Return the text that precedes a passage in the model input: its title and headings.

        Outer headings are dropped while the prefix exceeds a third of `max_tokens`.
        """
        headings = [
            h[:MAX_HEADING_LENGTH] for h in dict.fromkeys(section) if not title.startswith(h)
        ]
        title = f"{self._truncate_text(title, self.max_tokens // 2)} " if title.strip() else ""
        while headings:
            prefix = " > ".join(filter(None, [title.strip(), *headings])) + "\n"
            if self.count_tokens(prefix) <= self.max_tokens // 3:
                return prefix
            del headings[0]
        return title

    def format_table_header(self, header: str) -> str:
        """Return the row of column names, without the delimiter row, for the model input."""
        return (
            header and self._truncate_text(header.partition("\n")[0], self.max_tokens // 4) + "\n"
        )

    def split_text(self, text: str, prefix: str = "") -> Iterator[Span]:
        """Yield the (start, end) spans that tile `text`, each of which fits after `prefix`."""
        if not self.is_enforced:
            return iter([(0, len(text))])
        limit = self.max_tokens - self.count_tokens(prefix)
        splitter = Splitter(text, self.tokenizer)
        return splitter.split_to_fit(
            (0, len(text)), SplitOptions(PROSE_BOUNDARIES, limit // 4, limit)
        )

    def _truncate_text(self, text: str, max_tokens: int) -> str:
        if not self.is_enforced or len(text.encode(errors="replace")) < max_tokens:
            return text
        text = text[: max_tokens * MAX_TOKEN_LENGTH]
        starts = find_token_starts(self.tokenizer, text)
        return text[: starts[max_tokens - 1]].rstrip() if len(starts) > max_tokens else text
