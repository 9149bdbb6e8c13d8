"""Ranking metrics for each query, and the confidence interval of their mean."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qdrant_lir.evaluation.datasets import Dataset, Qrels, Run, Span
from qdrant_lir.records import Hit

Values = NDArray[np.float64]  # one value for each query
RANK_CUTOFF, RECALL_CUTOFF = 10, 100
CHARACTER_BUDGET, MIN_EVIDENCE_COVERAGE = 2000, 0.5
ANSWERED_KEY = f"answered@{CHARACTER_BUDGET}"


@dataclass(frozen=True)
class Metrics:
    """One value for each query, in the order of the qrels."""

    ndcg: Values  # at RANK_CUTOFF
    recall: Values  # at RECALL_CUTOFF
    reciprocal_rank: Values  # at RANK_CUTOFF


def remove_self_matches(run: Run, dataset: Dataset) -> Run:
    """Remove each hit that is the query itself, as in ArguAna, and then apply RECALL_CUTOFF."""
    self_matches = dataset.queries_in_corpus
    return {
        query: [id for id in ids if id != query or query not in self_matches][:RECALL_CUTOFF]
        for query, ids in run.items()
    }


def compute_ndcg(ranked_ids: Sequence[str], relevance: Mapping[str, int]) -> float:
    """Return NDCG at RANK_CUTOFF as trec_eval defines it: the gain is the relevance grade."""

    def compute_dcg(grades: Iterable[int]) -> float:
        ranked_grades = zip(range(1, RANK_CUTOFF + 1), grades, strict=False)
        return float(sum(max(grade, 0) / np.log2(rank + 1) for rank, grade in ranked_grades))

    ideal = compute_dcg(sorted(relevance.values(), reverse=True))
    return compute_dcg(relevance.get(id, 0) for id in ranked_ids) / ideal if ideal else 0.0


def compute_metrics(qrels: Qrels, run: Run) -> Metrics:
    """Score `run`. A judged query without results scores 0, and counts in the mean."""
    rows = []
    for query, relevance in qrels.items():
        ids, relevant = run.get(query, []), {id for id, grade in relevance.items() if grade > 0}
        recall = len(relevant.intersection(ids[:RECALL_CUTOFF])) / max(1, len(relevant))
        ranks = (rank for rank, id in enumerate(ids[:RANK_CUTOFF], 1) if id in relevant)
        rows.append((compute_ndcg(ids, relevance), recall, 1 / next(ranks, np.inf)))
    return Metrics(*np.array(rows).T)


def truncate_hits(hits: Iterable[Hit]) -> Iterator[tuple[Hit, str]]:
    """Yield hits in rank order with the part of their text that fits in CHARACTER_BUDGET."""
    remaining = CHARACTER_BUDGET
    for hit in hits:
        if remaining <= 0:
            return
        yield hit, hit.text[:remaining]
        remaining -= len(hit.text)


def covers_evidence(hits: Iterable[Hit], relevance: Mapping[str, int], spans: list[Span]) -> bool:
    """Return whether the truncated hits of a relevant document cover enough of `spans`."""
    returned = {
        offset
        for hit, text in truncate_hits(hits)
        if relevance.get(hit.id, 0) > 0
        for offset in range(hit.start, hit.start + len(text))
    }
    evidence_size, covered_end = 0, 0
    for start, end in sorted(spans):  # Spans may overlap.
        evidence_size += max(0, end - max(start, covered_end))
        covered_end = max(covered_end, end)
    covered_size = sum(any(start <= offset < end for start, end in spans) for offset in returned)
    return covered_size >= MIN_EVIDENCE_COVERAGE * evidence_size


def compute_confidence_interval(values: Values) -> tuple[float, float]:
    """Return a 95% bootstrap interval of the mean. Pass differences for a paired comparison."""
    rng = np.random.default_rng(0)
    means = [rng.choice(values, len(values)).mean() for _ in range(2000)]
    low, high = np.quantile(means, [0.025, 0.975])
    return round(float(low), 5), round(float(high), 5)


def compute_mean(values: Any) -> float:
    """Return the mean of `values`, rounded for output."""
    return round(float(np.mean(values)), 5)


def summarize_metrics(mode: str, metrics: Metrics) -> dict[str, Any]:
    return {
        "mode": mode,
        "queries": len(metrics.ndcg),
        "ndcg@10": compute_mean(metrics.ndcg),
        "ndcg@10_interval": compute_confidence_interval(metrics.ndcg),
        "recall@100": compute_mean(metrics.recall),
        "mrr@10": compute_mean(metrics.reciprocal_rank),
    }
