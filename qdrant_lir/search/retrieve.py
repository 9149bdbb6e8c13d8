"""Execute a plan, and return its candidates as a table."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from qdrant_lir.arrays import Float32Array
from qdrant_lir.collection.manifest import DENSE, TOKENS
from qdrant_lir.collection.phrases import find_false_matches
from qdrant_lir.collection.probes import Prober, WrongAssumptionError
from qdrant_lir.concurrency.streams import iter_batches
from qdrant_lir.search import fusion
from qdrant_lir.search.candidates import CandidateTable
from qdrant_lir.search.plan import Planner
from qdrant_lir.search.query import Query
from qdrant_lir.search.relevance import get_calibration
from qdrant_lir.stores.query import Formula, Product, QueryPlan, QueryResult
from qdrant_lir.stores.types import Filter, HasId, Not

MAX_PHRASE_ATTEMPTS = 4  # After these, a search scans for the passages that have its phrases.


class Retriever:
    def __init__(self, query: Query, prober: Prober) -> None:
        self.query, self._prober, self._planner = query, prober, Planner(query, prober)
        self.weights = self._planner.weights

    def retrieve_candidates(
        self, filter: Filter, depth: int, limit: int, *, refine: bool
    ) -> CandidateTable:
        """Return the best `limit` passages. `refine` adds the steps that compare them all."""
        collection, phrases = self.query.collection, self._prober.unchecked_phrases
        for _ in range(MAX_PHRASE_ATTEMPTS):
            table = self._rank_candidates(filter, depth, limit, refine=refine)
            if not (false_matches := find_false_matches(collection, table.points, phrases)):
                return table
            filter += (Not(HasId(false_matches)),)
        raise WrongAssumptionError

    def _rank_candidates(
        self, filter: Filter, depth: int, limit: int, *, refine: bool
    ) -> CandidateTable:
        planner, query = self._planner, self.query
        steps = planner.weights if refine and not query.request.diversity else {}
        vector_by_step = {"smoothing": DENSE, "reverse": TOKENS}
        vectors = [name for step, name in vector_by_step.items() if steps.get(step)]
        capabilities = query.collection.store.capabilities
        if planner.uses_fusion and not (capabilities.prefetch_scores and capabilities.exact_search):
            result = self._emulate_fusion(filter, depth, limit, vectors, diversify=refine)
        else:
            plan = planner.build_plan(depth, limit, diversify=refine)
            (result,) = self._execute_plans([replace(plan, filter=filter, vectors=vectors)])
        table = self._build_table(
            result, depth, is_diversified=refine and bool(query.request.diversity)
        )
        if table.points and TOKENS in vectors:
            absent = query.text.stored()[:1]
            stored = (np.asarray(row.get(TOKENS, absent)) for row in result.vectors)
            tokens = list(map(query.vectorizer.codec.decode_tokens, stored))
            coverage = fusion.compute_reverse_maxsim(query.text.tokens(), tokens)
            scores = table.scores + steps["reverse"] * fusion.compute_z_scores(coverage)
            table = replace(
                table, scores=scores, components=table.components | {"reverse": coverage}
            )
        if table.points and DENSE in vectors:
            absent = np.zeros(query.vectorizer.manifest.dense_width, dtype=np.float32)
            dense = np.array([row.get(DENSE, absent) for row in result.vectors])
            scores = fusion.smooth_scores(table.scores, dense, steps["smoothing"])
            table = replace(table, scores=scores)
        return table

    def _execute_plans(self, plans: Sequence[QueryPlan]) -> list[QueryResult]:
        """Send `plans` in one batch with the check of what planning has assumed."""
        results = self.query.collection.run_queries([*plans, *self._prober.pop_verification()])
        if any(result.ids for result in results[len(plans) :]):
            raise WrongAssumptionError
        return results[: len(plans)]

    def _build_table(
        self, result: QueryResult, depth: int, *, is_diversified: bool
    ) -> CandidateTable:
        planner, query = self._planner, self.query
        scores = np.array(result.scores, dtype=np.float32)
        is_named = np.zeros(len(scores), dtype=bool)
        if result.fusion_inputs is None or not result.ids:
            scores = _convert_scores(query, planner.components[0], scores)
            components = dict.fromkeys(planner.components, scores)
        else:
            components = {
                name: _convert_scores(query, name, column)
                for name, column in zip(planner.components, result.fusion_inputs.T, strict=False)
            }
            if planner.signals.named_points:
                is_named = ~np.isnan(result.fusion_inputs[:, len(components)])
            if is_diversified:  # MMR gives an order, and no score that decreases with it.
                scores = 1 / np.arange(1, len(scores) + 1, dtype=np.float32)
            else:
                weights = (i.weight for i in planner.get_inputs(depth) if not i.is_flat_bonus)
                scores = fusion.convert_dbsf(scores, sum(weights))
        if query.request.min_score is not None and "maxsim" not in components:
            components["maxsim"] = score_points(query, "maxsim", result.ids)
        relevance = np.where(
            is_named, np.float32(1), score_relevance(query, result.ids, components)
        )
        return CandidateTable(result.ids, scores, relevance, components)

    def _emulate_fusion(
        self, filter: Filter, depth: int, limit: int, vectors: Sequence[str], *, diversify: bool
    ) -> QueryResult:
        """Send each prefetch as a request, and fuse here.

        A server before 1.21 returns no prefetch scores, and strict mode can refuse a prefetch by
        the tokens, which have no graph.
        """
        planner, collection = self._planner, self.query.collection
        inputs = planner.get_inputs(depth)
        plans = [_remove_distance_formula(input.plan) for input in inputs]
        if planner.signals.bonuses:
            candidates = plans[0].prefetch
            plans.append(QueryPlan(Formula(planner.build_bonus()), plans[0].limit, candidates))
        results = self._execute_plans([replace(plan, filter=filter) for plan in plans])
        points = np.array(sorted({point for result in results for point in result.ids}), object)
        columns = np.stack([_align_scores(result, points.tolist()) for result in results], axis=1)
        for number, input in enumerate(inputs):
            if plans[number] is not input.plan:
                columns[:, number] = -(columns[:, number] ** 2)
        scores = fusion.compute_dbsf(columns[:, : len(inputs)], [input.weight for input in inputs])
        scores += np.nansum(columns[:, len(inputs) :], axis=1)
        rows = np.argsort(-scores, kind="stable")[:limit]
        if diversify and self.query.request.diversity and len(rows):
            best = QueryPlan(None, len(rows), filter=(HasId(points[rows].tolist()),))
            rows = np.searchsorted(
                points, collection.run_queries([planner.add_mmr_stage(best)])[0].ids
            )
        ids = points[rows].tolist()
        stored = {
            p.id: dict(p.vectors)
            for p in collection.retrieve_points(ids if vectors else (), False, vectors)
        }
        return QueryResult(
            ids, scores[rows].tolist(), [stored.get(id, {}) for id in ids], columns[rows]
        )


def score_points(query: Query, component: str, points: Sequence[int]) -> Float32Array:
    """Return one component's score for each of `points`."""
    collection, scores = query.collection, [np.empty(0, dtype=np.float32)]
    for ids in iter_batches(points, collection.store.capabilities.max_results or len(points)):
        # The prefetch keeps strict mode from taking a vector with no graph for a full scan.
        prefetch = [QueryPlan(None, len(ids))]
        plan = QueryPlan(query.get_search(component), len(ids), prefetch, (HasId(ids),))
        scores.append(_align_scores(collection.run_queries([plan])[0], ids))
    return _convert_scores(query, component, np.concatenate(scores))


def score_relevance(
    query: Query, points: Sequence[int], components: dict[str, Float32Array]
) -> Float32Array:
    """Return the relevance of `points`, and fetch any score that it needs beyond `components`."""
    calibration = get_calibration(query.vectorizer)
    name = calibration.component
    scores = components[name] if name in components else score_points(query, name, points)
    return calibration.compute_relevance(scores)


def _align_scores(result: QueryResult, points: Sequence[int]) -> Float32Array:
    scores = dict(zip(result.ids, result.scores, strict=True))
    return np.array([scores.get(point, np.nan) for point in points], dtype=np.float32)


def _remove_distance_formula(plan: QueryPlan) -> QueryPlan:
    has_formula = isinstance(plan.query, Formula) and isinstance(plan.query.expression, Product)
    return plan.prefetch[0] if has_formula else plan


def _convert_scores(query: Query, component: str, scores: Float32Array) -> Float32Array:
    """Convert Qdrant's scores to a hit's. A point that was deleted meanwhile scores 0."""
    if component == "maxsim":
        codec = query.vectorizer.codec
        if codec.datatype == "uint8":  # Fusion sees minus the square of the distance.
            scores = np.where(scores < 0, np.sqrt(np.abs(scores)), scores)
        scores = codec.compute_mean_maxsim(scores, query.token_weights)
    return np.where(np.isnan(scores), np.float32(0), scores)
