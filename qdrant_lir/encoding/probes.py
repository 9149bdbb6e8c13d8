"""Fixed texts on which a runtime's outputs are compared with those of sentence-transformers."""

from collections.abc import Sequence

import numpy as np
from tokenizers import Tokenizer

from qdrant_lir.arrays import normalize_l2
from qdrant_lir.encoding.network import NetworkInput, NetworkOutput

# The lowest mean cosine with the reference at which a precision is used.
MIN_AGREEMENT = {"float32": 0.9999, "float16": 0.999, "int8": 0.98}
PROBE_TEXTS = (
    "The ferry left at dusk, and the harbour went quiet.",
    "how do I reset my password",
    "In 1998, prices rose by 4.5% (see Table 2); wages did not. Economists still argue over why. "
    "Patients who took the drug for six months had fewer relapses than those given a placebo. "
    "Rinse the rice, boil it for ten minutes, and let it rest. def add(a, b): return a + b",
)


def tokenize_probes(tokenizer: Tokenizer, max_length: int) -> list[NetworkInput]:
    probes = []
    for text in PROBE_TEXTS:
        ids = np.array(tokenizer.encode(text).ids[:max_length], dtype=np.int64)
        mask = np.ones_like(ids)
        mask[-2:] = 0  # A graph that ignored its masks would fail the comparison.
        probes.append(NetworkInput(ids, mask, mask.copy()))
    return probes


def measure_agreement(actual: Sequence[NetworkOutput], expected: Sequence[NetworkOutput]) -> float:
    """Return the lower of the mean cosines of the tokens and of the dense vectors."""
    pairs = list(zip(actual, expected, strict=True))
    token_cosines = np.concatenate(
        [np.vecdot(normalize_l2(a.layers[-1]), normalize_l2(e.layers[-1])) for a, e in pairs]
    )
    dense_cosines = [normalize_l2(a.dense) @ normalize_l2(e.dense) for a, e in pairs]
    return float(np.min([token_cosines.mean(), np.mean(dense_cosines)]))
