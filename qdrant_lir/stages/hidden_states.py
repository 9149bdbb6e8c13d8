"""The input of SPLATE's adapter, in training and in search."""

from qdrant_lir.arrays import Float32Array, normalize_l2
from qdrant_lir.stages.protocol import Text

STATE_NORM = 6


def scale_hidden_states(text: Text) -> Float32Array:
    """Scale each hidden state to STATE_NORM. MiniLM's norms vary tenfold, which MaxSim ignores."""
    return STATE_NORM * normalize_l2(text.embedding().hidden)
