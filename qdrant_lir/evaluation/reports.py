"""Evaluate several search modes, and report one row of results for each."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from qdrant_lir.evaluation import questions, run
from qdrant_lir.evaluation.datasets import Dataset, Run, read_run, write_run
from qdrant_lir.evaluation.metrics import (
    ANSWERED_KEY,
    Metrics,
    compute_confidence_interval,
    compute_mean,
    compute_metrics,
    remove_self_matches,
    summarize_metrics,
)
from qdrant_lir.index import Index
from qdrant_lir.readers.files import Files
from qdrant_lir.search.strategy import MODES, get_default_mode
from qdrant_lir.settings import Settings

type Row = dict[str, Any]
# Given an action and a unit, it yields a callback of (done count, total count).
type ProgressBar = Callable[[str, str], AbstractContextManager[Callable[[int, int | None], None]]]

QUESTION_MODES = ("hybrid", "rerank", "dense", "bm25")
EXAMPLE_COUNT = 3


@dataclass(frozen=True)
class Evaluation:
    settings: Settings
    modes: Sequence[str]  # If it is empty, the mode of the settings or of the index is used.
    overrides: dict[str, Any]  # `stages` and `rescore` for `modes`, but not for a baseline
    progress_bar: ProgressBar

    def evaluate_questions(self, file: Path) -> list[Row]:
        """Evaluate a table of questions on an existing index."""
        with Index.from_settings(self.settings, create=False) as index:
            table, modes = questions.read_questions(file, index), self._resolve_modes(index)
            rows = []
            for mode in dict.fromkeys(self.modes or [*modes, *QUESTION_MODES]):
                options, outcomes = self.overrides if mode in modes else {}, []
                with self.progress_bar(mode, "questions") as update_progress:
                    for question in table:
                        outcomes.append(
                            questions.run_question(index, question, mode=mode, **options)
                        )
                        update_progress(len(outcomes), len(table))
                rows.append(questions.summarize_outcomes(mode, outcomes))
        return rows

    def evaluate_dataset(
        self, dataset: Dataset, baseline: str | None, run_file: Path | None, *, diagnose: bool
    ) -> list[Row]:
        """Index and evaluate `dataset`. `baseline` is a mode, or the path of a TREC run."""
        if baseline is None and (diagnose or len(self.modes) > 1):
            baseline = "dense" if diagnose or "dense" in self.modes else self.modes[0]
        runs: dict[str, Run] = {}
        if baseline and baseline not in MODES:
            runs[baseline] = remove_self_matches(read_run(Path(baseline)), dataset)
        with run.open_index(dataset, self.settings) as index:
            with self.progress_bar("Ingesting", "documents") as update_progress:
                corpus = Files(dataset.corpus)
                run.index_corpus(
                    index,
                    corpus,
                    lambda report: update_progress(report.done, corpus.estimate_count()),
                )
            modes = self._resolve_modes(index)
            runs |= {mode: self._run_mode(index, dataset, mode, self.overrides) for mode in modes}
            if baseline and baseline not in runs:
                runs[baseline] = self._run_mode(index, dataset, baseline, {})
            metrics = {
                name: compute_metrics(dataset.qrels, results) for name, results in runs.items()
            }
            rows = [summarize_metrics(mode, metrics[mode]) for mode in modes]
            for row, mode in zip(rows, modes, strict=True):
                options = {"mode": mode, **self.overrides}
                if dataset.spans:
                    row[ANSWERED_KEY] = run.measure_answered_share(index, dataset, **options)
                if baseline and mode != baseline:
                    row["baseline"] = baseline
                    row |= compare_metrics(dataset, metrics[mode], metrics[baseline])
                if diagnose and mode != "tokens":
                    row["candidate_recall"] = run.measure_candidate_recall(
                        index, dataset, **options
                    )
                if run_file:
                    path = run_file.with_stem(f"{run_file.stem}-{mode}") if modes[1:] else run_file
                    write_run(runs[mode], path, f"qdrant-lir-{mode}")
        return rows

    def _resolve_modes(self, index: Index) -> list[str]:
        modes = self.modes or [self.settings.mode or get_default_mode(index.manifest)]
        return list(dict.fromkeys(modes))

    def _run_mode(self, index: Index, dataset: Dataset, mode: str, overrides: Row) -> Run:
        for stage in overrides.get("stages") or MODES[mode].stages:
            index.add_stage(stage)
        query_count = len(dataset.queries)
        with self.progress_bar(mode, "queries") as update_progress:
            return run.run_queries(
                index, dataset, lambda n: update_progress(n, query_count), mode=mode, **overrides
            )


def compare_metrics(dataset: Dataset, metrics: Metrics, baseline: Metrics) -> Row:
    """Return the paired difference in NDCG@10, and the queries that gain and lose the most."""
    gains, queries = metrics.ndcg - baseline.ndcg, list(dataset.queries.items())
    examples = [
        {"query_id": queries[n][0], "text": queries[n][1], "difference": round(float(gains[n]), 5)}
        for n in np.argsort(-gains, kind="stable")
    ]
    win_count, loss_count = int((gains > 0).sum()), int((gains < 0).sum())
    return {
        "difference": compute_mean(gains),
        "difference_interval": compute_confidence_interval(gains),
        "wins": win_count,
        "losses": loss_count,
        "best": examples[: min(EXAMPLE_COUNT, win_count)],
        "worst": examples[::-1][: min(EXAMPLE_COUNT, loss_count)],
    }
