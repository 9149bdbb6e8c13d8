"""Resolve a mode to its first stages, its rescoring and its depth."""

from dataclasses import dataclass, replace
from typing import Literal

from qdrant_lir.collection.collection import Collection
from qdrant_lir.collection.manifest import Manifest
from qdrant_lir.errors import UsageError
from qdrant_lir.settings import TRAINED_STAGES, SearchSettings

Rescore = Literal["none", "maxsim", "fusion"]


@dataclass(frozen=True)
class Strategy:
    stages: tuple[str, ...]  # with none, every passage is a candidate
    rescore: Rescore
    depth: int  # passages from each stage
    max_depth: int = 0  # the same, in the last rounds of a search for many results


MODES = {
    "hybrid": Strategy(("dense", "bm25"), "fusion", 32),
    "rerank": Strategy(("dense",), "maxsim", 50),
    "dense": Strategy(("dense",), "none", 100),
    "bm25": Strategy(("bm25",), "none", 100),
    "tokens": Strategy((), "maxsim", 1000),
    **{name: Strategy((name,), "maxsim", depth) for name, depth in TRAINED_STAGES.items()},
}
MAX_ROUND_DEPTH = 2000  # Later rounds of candidates double in depth up to this.


def get_default_mode(manifest: Manifest) -> str:
    return "rerank" if manifest.settings.preset == "article" else "hybrid"


def get_required_stages(options: SearchSettings) -> set[str]:
    return set(options.stages or MODES[options.mode or "hybrid"].stages)


def resolve_strategy(options: SearchSettings, collection: Collection) -> Strategy:
    mode = MODES[options.mode or get_default_mode(collection.manifest)]
    strategy = Strategy(
        tuple(dict.fromkeys(options.stages or mode.stages)),
        options.rescore or mode.rescore,
        options.depth or mode.depth,
    )
    for stage in strategy.stages:
        if stage not in collection.stages:
            raise UsageError(
                f'This index has no "{stage}" stage. Add it with `ingest --first-stage {stage}`.'
            )
    if strategy.rescore != "maxsim" and not strategy.stages:
        raise UsageError(f'rescore = "{strategy.rescore}" needs a first stage. Set stages too.')
    if strategy.rescore == "none" and len(strategy.stages) > 1:
        raise UsageError('Several first stages need rescore = "maxsim" or "fusion" to merge them.')
    return _apply_result_limit(strategy, options, collection.store.capabilities.max_results)


def _apply_result_limit(
    strategy: Strategy, options: SearchSettings, max_results: int | None
) -> Strategy:
    """Lower the depth to what strict mode allows, so that the candidates come in more rounds."""
    if max_results is None:
        return replace(strategy, max_depth=max(strategy.depth, MAX_ROUND_DEPTH))
    stage_count = len(strategy.stages)
    max_depth = max(1, max_results // max(1, stage_count))
    if (options.depth or 0) > max_depth:
        raise UsageError(
            f"The collection's strict mode has max_query_limit = {max_results}, which allows "
            f"a depth of {max_depth}. Lower the depth, or raise that limit."
        )
    depth = min(strategy.depth, max_depth)
    return replace(strategy, depth=depth, max_depth=min(max_depth, max(depth, MAX_ROUND_DEPTH)))
