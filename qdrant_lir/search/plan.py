"""Build the one Query API request that ranks passages.

The candidates are the union of the first stages' results. Each component rescores all of them, and
weighted DBSF fuses the components. `Index.search` executes this plan; `query_request` returns it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from qdrant_lir.collection.fusion_weights import read_weights
from qdrant_lir.collection.probes import Prober
from qdrant_lir.encoding.scripts import compute_readable_share
from qdrant_lir.search import fusion, signals
from qdrant_lir.search.query import Query
from qdrant_lir.stores.query import Dbsf, Formula, Mmr, Product, QueryPlan, Sum
from qdrant_lir.stores.types import HasId, Sparse

SCORE = "$score[0]"


@dataclass(frozen=True, slots=True)
class FusionInput:
    name: str
    weight: float
    plan: QueryPlan
    is_flat_bonus: bool = False  # Any other input scores every candidate.


class Planner:
    def __init__(self, query: Query, prober: Prober) -> None:
        self.query, self.signals = query, signals.collect_signals(query, prober)
        strategy = query.strategy
        self.components = {
            "none": strategy.stages,
            "maxsim": ("maxsim",),
            "fusion": (*strategy.stages, "maxsim"),
        }[strategy.rescore]
        self._inputs_by_depth: dict[int, list[FusionInput]] = {}
        self.weights = {self.components[0]: 1.0}
        if strategy.rescore == "fusion":
            self.weights = compute_query_weights(query, read_weights(prober))

    @property
    def uses_fusion(self) -> bool:
        """If False, the plan is the mode's plain search, with that search's own scores."""
        has_signals = self.signals.named_points or self.signals.bonuses
        return bool(self.components[1:] or has_signals or self.query.request.diversity)

    def build_plan(self, depth: int, limit: int, *, diversify: bool = True) -> QueryPlan:
        """Return the request for the best `limit` passages, of `depth` from each first stage."""
        if not self.uses_fusion:
            search = self.query.get_search(self.components[0])
            is_rescored = self.query.strategy.rescore == "maxsim"
            return QueryPlan(search, limit, self.build_first_stages(depth) if is_rescored else ())
        inputs = self.get_inputs(depth)
        # A bonus may lift any candidate, so the formula must see them all.
        fused_limit = inputs[0].plan.limit if self.signals.bonuses else limit
        plan = QueryPlan(Dbsf([i.weight for i in inputs]), fused_limit, [i.plan for i in inputs])
        if self.signals.bonuses:
            plan = QueryPlan(Formula(Sum([SCORE, self.build_bonus()])), limit, [plan])
        return self.add_mmr_stage(plan) if diversify and self.query.request.diversity else plan

    def add_mmr_stage(self, plan: QueryPlan) -> QueryPlan:
        dense = self.query.get_search("dense")
        return QueryPlan(
            Mmr(dense.using, dense.vector, self.query.request.diversity), plan.limit, [plan]
        )

    def build_bonus(self) -> Product:
        return Product([1 / fusion.DBSF_RANGE, Sum(self.signals.bonuses)])

    def build_first_stages(self, depth: int) -> list[QueryPlan]:
        return [QueryPlan(self.query.get_search(s), depth) for s in self.query.strategy.stages]

    def get_inputs(self, depth: int) -> list[FusionInput]:
        """Return the prefetches of the DBSF: the components first, and then the signals."""
        if depth not in self._inputs_by_depth:
            self._inputs_by_depth[depth] = self._build_inputs(depth)
        return self._inputs_by_depth[depth]

    def _build_inputs(self, depth: int) -> list[FusionInput]:
        sources = self.build_first_stages(depth) or [
            QueryPlan(self.query.get_search("maxsim"), depth)
        ]
        sources += [replace(sources[0], filter=f) for f in self.signals.extra_candidates]
        if named := self.signals.named_points:
            named_limit = min(len(named), depth)
            sources.append(QueryPlan(None, named_limit, filter=(HasId(named),)))
        capabilities = self.query.collection.store.capabilities
        limit = sum(source.limit for source in sources) * capabilities.shard_count
        limit = min(limit, capabilities.max_results or limit)
        inputs = [
            FusionInput(name, self.weights[name], self._rescore_candidates(name, sources, limit))
            for name in self.components
        ]
        if named:
            inputs.append(_build_flat_bonus("id", signals.NAMED_ID_BONUS, sources[-1], limit))
        if terms := self.signals.code_terms:
            search = replace(self.query.get_search("bm25"), vector=terms)
            matches = QueryPlan(search, limit, sources)
            inputs.append(FusionInput("codes", fusion.CODE_WEIGHT, _fill_zeros(matches, sources)))
        if self.signals.lookup_terms:
            matches, bonus = self._build_all_terms_plan(depth, limit), self.signals.all_terms_bonus
            inputs.append(_build_flat_bonus("all terms", bonus, matches, limit))
        return inputs

    def _rescore_candidates(self, name: str, sources: Sequence[QueryPlan], limit: int) -> QueryPlan:
        """Return a prefetch that scores every candidate by one component, higher being better."""
        search = self.query.get_search(name)
        plan = QueryPlan(search, limit, sources)
        if isinstance(search.vector, Sparse):
            return _fill_zeros(plan, [source for source in sources if source.query is not search])
        if name == "maxsim" and self.query.vectorizer.codec.datatype == "uint8":
            # The score is a Euclid distance, and minus its square is affine in MaxSim.
            return QueryPlan(Formula(Product([-1.0, SCORE, SCORE])), limit, [plan])
        return plan

    def _build_all_terms_plan(self, depth: int, limit: int) -> QueryPlan:
        """Narrow BM25's results by one term at a time, to the passages that have every term."""
        bm25 = self.query.get_search("bm25")
        plan = QueryPlan(bm25, depth)
        for term in self.signals.lookup_terms:
            search = replace(bm25, vector=Sparse([term], [1.0]), idf_corpus=None)
            plan = QueryPlan(search, limit, [plan])
        return plan


def compute_query_weights(query: Query, tuned_weights: Mapping[str, float]) -> dict[str, float]:
    checkpoint = query.vectorizer.encoder.checkpoint
    return fusion.compute_weights(
        (*query.strategy.stages, "maxsim"),
        {**fusion.DEFAULT_WEIGHTS[checkpoint.kind], **tuned_weights},
        len(query.token_weights),
        compute_readable_share(query.text.text, checkpoint.scripts),
        query.request.maxsim_weight,
    )


def _fill_zeros(matches: QueryPlan, candidates: Sequence[QueryPlan]) -> QueryPlan:
    """Score 0 for the `candidates` that a sparse search omits, since they have no matching term."""
    return QueryPlan(Formula(SCORE), matches.limit, [matches, *candidates])


def _build_flat_bonus(name: str, bonus: float, points: QueryPlan, limit: int) -> FusionInput:
    """Add `bonus` to `points`. DBSF gives 0.5 to each of equal scores, and 0 to an absent point."""
    weight = 2 * bonus / fusion.DBSF_RANGE
    return FusionInput(name, weight, QueryPlan(Formula(1.0), limit, [points]), is_flat_bonus=True)
