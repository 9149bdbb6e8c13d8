"""Fit the fusion weights to a user's questions, by cross-validation."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from qdrant_lir.errors import InputError
from qdrant_lir.evaluation.metrics import (
    Values,
    compute_confidence_interval,
    compute_mean,
    compute_ndcg,
)
from qdrant_lir.evaluation.questions import Question, read_questions
from qdrant_lir.index import Index
from qdrant_lir.search.replay import SavedCandidates

MIN_QUESTIONS, FOLD_COUNT = 20, 10
# Each default weight is multiplied by one of these.
BM25_FACTORS, MAXSIM_FACTORS = (0.25, 0.5, 1, 2, 4, 8), (0, 0.5, 1, 2, 4)
DEFAULT_CELL = BM25_FACTORS.index(1) * len(MAXSIM_FACTORS) + MAXSIM_FACTORS.index(1)


@dataclass(frozen=True)
class TuningReport:
    """The result of `Index.tune`. Both scores are NDCG@10 on questions that the fit did not see."""

    weights: dict[str, float]  # by component: those that searches now use
    is_stored: bool = False  # False if the defaults are in use
    question_count: int = 0
    default_ndcg: float | None = None
    tuned_ndcg: float | None = None
    gain_interval: tuple[float, float] | None = None  # 95%, by a paired bootstrap


def tune_weights(
    index: Index,
    file: Path,
    retrieve: Callable[[str], SavedCandidates],
    defaults: Mapping[str, float],
) -> TuningReport:
    questions = read_questions(file, index)
    if len(questions) < MIN_QUESTIONS:
        raise InputError(
            f"Tuning needs {MIN_QUESTIONS} questions, and {file} has {len(questions)}. "
            "About 100 give a reliable result."
        )
    scores = [score_grid(question, retrieve(question.text), defaults) for question in questions]
    return fit_weights(np.array(scores), defaults)


def score_grid(
    question: Question, candidates: SavedCandidates, defaults: Mapping[str, float]
) -> list[float]:
    """Return the question's NDCG@10 in each cell of the grid, as `evaluate` would score it."""
    hits = candidates.hits
    is_correct = [question.is_answered_by(hit) for hit in hits]
    scores = []
    for weights in list_grid_weights(defaults):
        # The first correct hit is the relevant one. A search by document lists each id once.
        rows = candidates.rank_rows(weights)
        keys = (str(row) if question.answers else hits[row].id for row in rows)
        correct_by_key = dict(zip(keys, (is_correct[row] for row in rows), strict=True))
        relevant = next((key for key, value in correct_by_key.items() if value), "")
        scores.append(compute_ndcg(list(correct_by_key), {relevant: 1}))
    return scores


def list_grid_weights(defaults: Mapping[str, float]) -> list[dict[str, float]]:
    return [
        {**defaults, "bm25": defaults["bm25"] * bm25, "maxsim": defaults["maxsim"] * maxsim}
        for bm25, maxsim in product(BM25_FACTORS, MAXSIM_FACTORS)
    ]


def fit_weights(scores: NDArray[np.float64], defaults: Mapping[str, float]) -> TuningReport:
    """Choose a cell from `scores`, (questions, cells), if that pays on the held-out folds.

    The gain must exceed its standard error, since half of all chance differences are gains.
    """
    folds = np.random.default_rng(0).permutation(len(scores)) % FOLD_COUNT
    cells = np.array([_select_cell(scores[folds != fold]) for fold in range(FOLD_COUNT)])
    held_out: Values = scores[np.arange(len(scores)), cells[folds]]
    gains, cell = held_out - scores[:, DEFAULT_CELL], _select_cell(scores)
    is_better = bool(cell != DEFAULT_CELL and gains.mean() > gains.std() / len(gains) ** 0.5)
    return TuningReport(
        list_grid_weights(defaults)[cell if is_better else DEFAULT_CELL],
        is_better,
        len(scores),
        compute_mean(scores[:, DEFAULT_CELL]),
        compute_mean(held_out),
        compute_confidence_interval(gains),
    )


def _select_cell(scores: NDArray[np.float64]) -> int:
    """Return the cell with the best lower bound on its gain, which favors small changes."""
    gains = scores - scores[:, [DEFAULT_CELL]]
    bounds = gains.mean(axis=0) - gains.std(axis=0) / len(gains) ** 0.5
    return int(bounds.argmax()) if bounds.max() > 0 else DEFAULT_CELL
