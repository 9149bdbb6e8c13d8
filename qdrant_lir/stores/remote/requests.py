"""Translate a query plan to the request models of `qdrant-client`."""

from dataclasses import dataclass
from typing import Any

from qdrant_client import models

from qdrant_lir.stores import query as q
from qdrant_lir.stores.protocol import StoreCapabilities
from qdrant_lir.stores.remote import translation
from qdrant_lir.stores.types import Filter


@dataclass(frozen=True)
class RequestBuilder:
    capabilities: StoreCapabilities
    max_hnsw_ef: int | None
    is_local: bool  # Local mode warns about search parameters, IDF aside.

    def build_request(self, plan: q.QueryPlan) -> models.QueryRequest:
        return models.QueryRequest(
            **self.build_arguments(plan),
            with_payload=False,
            with_vector=list(plan.vectors) or False,
            with_prefetch_scores=plan.find_fusion_depth() is not None or None,
        )

    def build_arguments(self, plan: q.QueryPlan) -> dict[str, Any]:
        """Return the arguments that a request and a prefetch have in common."""
        prefetch = [models.Prefetch(**self.build_arguments(inner)) for inner in plan.prefetch]
        arguments: dict[str, Any] = {"limit": plan.limit}
        match plan.query:
            case q.Nearest(using, vector) as nearest:
                arguments |= {"query": translation.to_vector(vector), "using": using}
                arguments["params"] = self._build_params(plan, nearest)
            case q.Dbsf(weights) if self.capabilities.prefetch_scores:
                arguments["query"] = models.DbsfQuery(dbsf=models.Dbsf(weights=list(weights)))
            case q.Dbsf(weights):  # Before 1.21, a formula weights one DBSF for each prefetch.
                dbsf = models.FusionQuery(fusion=models.Fusion.DBSF)
                prefetch = [
                    models.Prefetch(prefetch=p, query=dbsf, limit=p.limit) for p in prefetch
                ]
                terms = [q.Product([weight, f"$score[{i}]"]) for i, weight in enumerate(weights)]
                arguments["query"] = self._build_formula(q.Sum(terms))
            case q.Mmr(using, vector, diversity):
                mmr = models.Mmr(diversity=diversity, candidates_limit=plan.prefetch[0].limit)
                query = models.NearestQuery(nearest=translation.to_vector(vector), mmr=mmr)
                arguments |= {"query": query, "using": using}
            case q.Formula(expression):
                arguments["query"] = self._build_formula(expression)
        arguments["filter"] = self._build_filter(plan.filter) if plan.filter else None
        return {
            name: value for name, value in (arguments | {"prefetch": prefetch}).items() if value
        }

    def _build_params(self, plan: q.QueryPlan, query: q.Nearest) -> models.SearchParams | None:
        if query.idf_corpus is not None:
            corpus = self._build_filter(query.idf_corpus)
            return models.SearchParams(idf=models.IdfCorpusParams(corpus=corpus))
        hnsw_ef = min(plan.hnsw_ef, self.max_hnsw_ef or plan.hnsw_ef)
        return None if self.is_local else models.SearchParams(hnsw_ef=hnsw_ef)

    def _build_formula(self, expression: q.Expression) -> models.FormulaQuery:
        defaults = dict.fromkeys(q.find_decay_fields(expression), q.DECAY_DEFAULT)
        return models.FormulaQuery(formula=self._build_expression(expression), defaults=defaults)

    def _build_expression(self, expression: q.Expression) -> Any:
        match expression:
            case q.Sum(terms):
                return models.SumExpression(sum=list(map(self._build_expression, terms)))
            case q.Product(factors):
                return models.MultExpression(mult=list(map(self._build_expression, factors)))
            case q.Indicator(filter):
                return self._build_filter(filter)
            case q.Decay(field, target, half_life):
                params = models.DecayParamsExpression(x=field, target=target, scale=half_life)
                return models.ExpDecayExpression(exp_decay=params)
        return expression

    def _build_filter(self, filter: Filter) -> models.Filter:
        return translation.to_filter(filter, self.capabilities.max_condition_values)
