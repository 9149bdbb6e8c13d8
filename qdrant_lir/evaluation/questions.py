"""Evaluate a table of questions, each with an answer's text or a document's id."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qdrant_lir.errors import InputError
from qdrant_lir.evaluation.metrics import (
    ANSWERED_KEY,
    RECALL_CUTOFF,
    compute_mean,
    compute_metrics,
    summarize_metrics,
    truncate_hits,
)
from qdrant_lir.index import Index
from qdrant_lir.readers.fields import format_as_typed, has_id_from_path, normalize_name
from qdrant_lir.readers.queries import QueryFile
from qdrant_lir.records import Document, Hit

_ANSWER_COLUMNS = ("answer", "answers", "answertext", "expected", "expectedanswer")
_DOCUMENT_COLUMNS = ("document", "doc", "source", "file", "path")


@dataclass(frozen=True)
class Question:
    text: str
    answers: Sequence[str]  # A correct passage contains one of these,
    ids: Sequence[str]  # or is in one of these documents.

    def is_answered_by(self, hit: Hit) -> bool:
        return hit.id in self.ids or self.has_answer_in(hit.text)

    def has_answer_in(self, text: str) -> bool:
        return any(_contains_phrase(text, answer) for answer in self.answers)


@dataclass(frozen=True)
class Outcome:
    question: Question
    rank: int | None  # of the first correct hit
    first_hit_id: str | None
    is_answered_within_budget: bool


def read_questions(file: Path, index: Index) -> list[Question]:
    """Read a table of questions. An answer takes precedence over an id, which may be a row's."""
    rows = list(QueryFile(file, text_field="question").read()) or list(QueryFile(file))
    if not rows:
        raise InputError(
            f"{file} has no questions. Give it the columns question, and answer or id."
        )
    return [_parse_question(row, index) for row in rows]


def run_question(index: Index, question: Question, **options: Any) -> Outcome:
    """Search by passage if `question` has an answer's text, and else by document."""
    by: Any = "passage" if question.answers else "document"
    hits = index.search(question.text, RECALL_CUTOFF, by=by, **options)
    return Outcome(
        question,
        next((hit.rank for hit in hits if question.is_answered_by(hit)), None),
        hits[0].id if hits else None,
        any(question.has_answer_in(text) for _, text in truncate_hits(hits)),
    )


def summarize_outcomes(mode: str, outcomes: Sequence[Outcome]) -> dict[str, Any]:
    """Return the metrics of `outcomes`. Only the first correct hit of a question is relevant."""
    ranks = {str(number): outcome.rank or 0 for number, outcome in enumerate(outcomes)}
    # In this run, a hit's id is its rank.
    qrels = {query: {str(rank): 1} for query, rank in ranks.items()}
    run = {query: list(map(str, range(1, rank + 1))) for query, rank in ranks.items()}
    summary = summarize_metrics(mode, compute_metrics(qrels, run))
    summary["first_hit"] = compute_mean([rank == 1 for rank in ranks.values()])
    summary["top_five"] = compute_mean([1 <= rank <= 5 for rank in ranks.values()])
    if answered := [o.is_answered_within_budget for o in outcomes if o.question.answers]:
        summary[ANSWERED_KEY] = compute_mean(answered)
    summary["misses"] = [
        {
            "question": outcome.question.text,
            "expected": [*outcome.question.answers, *outcome.question.ids],
            "rank": outcome.rank,
            "first_hit": outcome.first_hit_id,
        }
        for outcome in outcomes
        if outcome.rank != 1
    ]
    return summary


def _parse_question(row: Document, index: Index) -> Question:
    if not row.text.strip():
        raise InputError(f"{row.location}: The question is empty. Give it text, or delete the row.")
    if answers := _get_cell_values(row, _ANSWER_COLUMNS):
        return Question(row.text, answers, ())
    references = _get_cell_values(row, _DOCUMENT_COLUMNS) or [row.id] * (not has_id_from_path(row))
    if not references:
        raise InputError(
            f"{row.location}: The question has no answer and no id. Give it one of them."
        )
    # A reference to a document that is not stored counts as a miss.
    ids = [document.id for document in index.documents(references)]
    return Question(row.text, (), ids or references)


def _get_cell_values(row: Document, column_names: Sequence[str]) -> list[str]:
    cells = (value for name, value in row.metadata.items() if normalize_name(name) in column_names)
    values = (item for cell in cells for item in (cell if isinstance(cell, list) else [cell]))
    return [
        text
        for value in values
        if value is not None and (text := str(format_as_typed(value)).strip())
    ]


def _contains_phrase(text: str, phrase: str) -> bool:
    """Match `phrase` as whole words, ignoring case, whitespace and punctuation."""
    if not (words := _normalize_words(phrase)):
        return phrase in text
    return bool(re.search(rf"(?<![a-z0-9]){re.escape(words)}(?![a-z0-9])", _normalize_words(text)))


def _normalize_words(text: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", text).casefold()))
