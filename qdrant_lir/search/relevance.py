"""Map a hit's similarity to a relevance from 0 to 1 that is comparable across queries."""

import json
from contextlib import suppress
from dataclasses import astuple, dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from qdrant_lir.arrays import Float32Array, compute_maxsim
from qdrant_lir.filesystem.cache import get_cache_directory
from qdrant_lir.settings.sections import DEFAULT_MODEL, FAST_MODEL, PRESETS
from qdrant_lir.stages.vectorizer import Vectorizer


@dataclass(frozen=True)
class Calibration:
    """A logistic function of one component, which is 0.5 at `threshold`."""

    component: str
    threshold: float
    slope: float

    def compute_relevance(self, scores: Float32Array) -> Float32Array:
        logits = self.slope * (scores - self.threshold)
        return np.asarray(0.5 + 0.5 * np.tanh(logits / 2), dtype=np.float32)


# Fitted on first hits for the development sets' own questions, and for each other's.
FITTED_CALIBRATIONS = {
    DEFAULT_MODEL: Calibration("dense", 0.823, 68.3),
    FAST_MODEL: Calibration("dense", 0.335, 27.5),
    PRESETS["multilingual"]["model"]: Calibration("dense", 0.814, 74.7),
}
# Another model is placed by these questions and answers. The two numbers are in units of the gap
# from its mean unrelated pair to its mean related one, and are about those of the fitted models.
PAIRS_FILE = Path(__file__).with_name("calibration_pairs.tsv")
RELATIVE_THRESHOLD, RELATIVE_SLOPE = 0.75, 11


def get_calibration(vectorizer: Vectorizer) -> Calibration:
    model = vectorizer.encoder.checkpoint.hub_name
    return FITTED_CALIBRATIONS.get(model or "") or _load_calibration(vectorizer)


@lru_cache(maxsize=1)
def _load_calibration(vectorizer: Vectorizer) -> Calibration:
    """Read the estimate from the cache directory, or else make it and try to save it."""
    file = get_cache_directory("calibrations", f"{vectorizer.manifest.identity}.json")
    with suppress(OSError, ValueError):
        return Calibration(*json.loads(file.read_bytes()))
    calibration = estimate_calibration(vectorizer)
    with suppress(OSError):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(astuple(calibration)))
    return calibration


def estimate_calibration(vectorizer: Vectorizer) -> Calibration:
    pairs = [line.split("\t") for line in PAIRS_FILE.read_text(encoding="utf-8").splitlines()]
    queries = [vectorizer.wrap_query(question) for question, _ in pairs]
    passages = [vectorizer.wrap_passage(answer) for _, answer in pairs]
    if vectorizer.manifest.kind == "colbert":  # Its pooled vector is untrained.
        component = "maxsim"
        rows = [
            [compute_maxsim(q.tokens(), p.tokens()) / len(q.tokens()) for p in passages]
            for q in queries
        ]
    else:
        component = "dense"
        rows = [[q.embedding().dense @ p.embedding().dense for p in passages] for q in queries]
    scores, is_related = np.array(rows), np.eye(len(pairs), dtype=bool)
    unrelated = float(scores[~is_related].mean())
    gap = max(float(scores[is_related].mean()) - unrelated, 1e-3)
    return Calibration(component, unrelated + RELATIVE_THRESHOLD * gap, RELATIVE_SLOPE / gap)


def describe_empty_result(min_relevance: float | None) -> str:
    if not min_relevance:
        return "No hits."
    return f"No hits reach min_relevance = {min_relevance:g}, so the index may have no answer."
