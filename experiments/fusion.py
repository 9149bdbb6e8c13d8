"""What the tokens add to the fusion function, and what `tune` adds, on the development sets.

python -m experiments.fusion DATA_DIRECTORY

Each query's candidates are retrieved once, and ranked under every pair of weights of a grid.
"""

import sys
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from pathlib import Path

import numpy as np

from experiments.ranking import DEVELOPMENT_SETS, load_development_set
from experiments.replay import open_replayed_index
from experiments.report import format_figure, publish_table
from qdrant_lir.evaluation import tuning
from qdrant_lir.evaluation.datasets import Dataset
from qdrant_lir.evaluation.metrics import compute_ndcg
from qdrant_lir.search.fusion import DEFAULT_WEIGHTS
from qdrant_lir.search.replay import SavedCandidates
from qdrant_lir.settings import SearchRequest

# ArguAna's queries are ranked by reverse MaxSim, which saved candidates lack.
SETS = [name for name in DEVELOPMENT_SETS if name != "arguana"]
DEFAULTS = DEFAULT_WEIGHTS["dense"]
BM25_WEIGHTS, MAXSIM_WEIGHTS = (0, 0.15, 0.25, 0.35, 0.5, 0.7, 1), (0, 0.3, 0.45, 0.6, 0.8)
GRID = [DEFAULTS | {"bm25": b, "maxsim": m} for b, m in product(BM25_WEIGHTS, MAXSIM_WEIGHTS)]
TUNING_GRID = tuning.list_grid_weights(DEFAULTS)
TUNING_QUESTIONS, TUNING_SPLITS = 100, 20


def score_query(
    data: Dataset, id: str, candidates: SavedCandidates, grid: Sequence[Mapping[str, float]]
) -> Iterator[float]:
    """Yield NDCG@10 for each cell. With evidence spans, each passage is judged by its overlap."""
    keys, relevance = [hit.id for hit in candidates.hits], data.qrels[id]
    if spans := data.spans.get(id):
        keys = list(map(str, range(len(keys))))
        relevance = {
            key: hit.id in relevance
            and any(hit.start < end and start < hit.end for start, end in spans)
            for key, hit in zip(keys, candidates.hits, strict=True)
        }
    for weights in grid:
        ranked = dict.fromkeys(keys[row] for row in candidates.rank_rows(weights))
        yield compute_ndcg(list(ranked), relevance)


def score_set(data: Dataset) -> np.ndarray:
    """Return NDCG@10 as (queries, cells of GRID and then of TUNING_GRID)."""
    rows = []
    with open_replayed_index(data) as index:
        for id, text in data.queries.items():
            candidates = index._run_query(text, SearchRequest(), SavedCandidates.from_query)
            rows.append(list(score_query(data, id, candidates, GRID + TUNING_GRID)))
    return np.array(rows)


def score_held_out(means: np.ndarray) -> np.ndarray:
    """Score each set of `means`, (sets, cells), by the cell that is best for the other sets."""
    best_cells = [np.delete(means, row, axis=0).mean(axis=0).argmax() for row in range(len(means))]
    return means[np.arange(len(means)), best_cells]


def measure_tuning_gain(scores: np.ndarray) -> float:
    """Return the mean gain on the questions that `tune` did not see, or NaN if too few remain."""
    if len(scores) < 1.5 * TUNING_QUESTIONS:
        return np.nan
    gains = []
    for seed in range(TUNING_SPLITS):
        seen, unseen = np.split(np.random.default_rng(seed).permutation(scores), [TUNING_QUESTIONS])
        cell = TUNING_GRID.index(tuning.fit_weights(seen, DEFAULTS).weights)
        gains.append((unseen[:, cell] - unseen[:, tuning.DEFAULT_CELL]).mean())
    return float(np.mean(gains))


def format_gain(gain: float) -> str:
    return "" if np.isnan(gain) else f"{gain:+.3f}".replace("0.", ".", 1)


def main(directory: str) -> None:
    scores = [score_set(load_development_set(Path(directory), name)) for name in SETS]
    means = np.array([each[:, : len(GRID)].mean(axis=0) for each in scores])
    with_tokens = score_held_out(means)
    without_tokens = score_held_out(means[:, [not cell["maxsim"] for cell in GRID]])
    tuning_gains = [measure_tuning_gain(each[:, len(GRID) :]) for each in scores]
    table = np.array([without_tokens, with_tokens, with_tokens - without_tokens, tuning_gains]).T
    rows = [
        [name, *map(format_figure, row[:2]), *map(format_gain, row[2:])]
        for name, row in zip([*SETS, "Mean"], [*table, np.nanmean(table, axis=0)], strict=True)
    ]
    header = ["", "Without tokens", "With tokens", "Gain", "Gain of `tune`"]
    publish_table("ranking", "fusion", header, rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
