"""The interface between text handling and a runtime, and the ONNX runtime for CPUs."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from qdrant_lir.arrays import Float32Array, Int64Array
from qdrant_lir.errors import ModelError, get_first_line

INPUTS = ("ids", "attended", "pooled")
OUTPUTS = ("hidden", "tokens", "dense")  # A graph also outputs each inner layer.


@dataclass(frozen=True, slots=True)
class NetworkInput:
    """One tokenized text. Each array has the shape (length,)."""

    ids: Int64Array
    attended: Int64Array  # 0 where ColBERT's query padding is masked from the other tokens
    pooled: Int64Array  # 0 where a prompt is excluded from the dense vector


@dataclass(frozen=True, slots=True)
class NetworkOutput:
    """The outputs for one text, not normalised."""

    dense: Float32Array  # (dense width,)
    hidden: Float32Array  # (length, hidden width): the transformer's last hidden states
    layers: Sequence[Float32Array]  # (length, token width) for each requested token output


class Network(Protocol):
    batch_size: int

    def run_batch(
        self, batch: Sequence[NetworkInput], token_outputs: Sequence[str] = ("tokens",)
    ) -> list[NetworkOutput]:
        """Run each text of `batch`. `token_outputs` are "tokens" or names of inner layers."""


def format_layer_output(layer: int) -> str:
    return f"layer_{layer}"


def create_onnx_session(graph_path: Path) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    try:
        return onnxruntime.InferenceSession(
            graph_path,
            options,
            providers=["CPUExecutionProvider"],
            # On a CPU each of these fused kernels is slower than the two that it replaces.
            disabled_optimizers=["SkipLayerNormFusion", "BiasGeluFusion"],
        )
    except Exception as error:  # ONNX Runtime's exceptions have no common base class.
        raise ModelError(
            f"Cannot load {graph_path} ({get_first_line(error)}). Make the files of its directory "
            "readable, or delete the directory so that it is created again."
        ) from error


class OnnxNetwork:
    """Runs one text at a time on the calling thread. Callers use one thread for each core.

    Nothing is padded, so the int8 scales of a text do not depend on its batch.
    """

    batch_size = 1

    def __init__(self, graph_path: Path) -> None:
        self._session = create_onnx_session(graph_path)
        self._input_names = [node.name for node in self._session.get_inputs()]

    def run_batch(
        self, batch: Sequence[NetworkInput], token_outputs: Sequence[str] = ("tokens",)
    ) -> list[NetworkOutput]:
        return [self._run_text(text, token_outputs) for text in batch]

    def _run_text(self, text: NetworkInput, token_outputs: Sequence[str]) -> NetworkOutput:
        feed = {name: getattr(text, name)[np.newaxis] for name in self._input_names}
        outputs = self._session.run(["dense", "hidden", *token_outputs], feed)
        dense, hidden, *layers = (output[0] for output in outputs)
        return NetworkOutput(dense, hidden, layers)
