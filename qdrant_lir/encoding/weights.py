"""Convert a checkpoint's safetensors to the tensors of an exported graph, with NumPy alone."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from safetensors import deserialize

from qdrant_lir.arrays import Float32Array

WEIGHTS_FILE = "weights.bin"  # Both graphs refer to it, and so share the embedding table.
CHECKPOINT_FILE = "model.safetensors"
INT8_LIMIT = 64  # ONNX Runtime's symmetric range with `reduce_range`

type Encoding = Literal["float32", "int8", "scales"]


class TensorSpec(NamedTuple):
    """How to compute one tensor of a graph from the checkpoint's tensor `key`."""

    key: str
    part: int  # The rows are split into `part_count` equal parts.
    part_count: int
    is_transposed: bool
    encoding: Encoding


def read_safetensors(path: Path) -> dict[str, Float32Array]:
    """Return the floating-point tensors of `path` as float32."""
    tensors = {}
    for key, tensor in deserialize(path.read_bytes()):  # type: ignore[no-untyped-call]
        if tensor["dtype"] == "BF16":  # NumPy lacks bfloat16, the upper half of a float32.
            values = (np.frombuffer(tensor["data"], "<u2").astype("<u4") << 16).view("<f4")
        elif dtype := {"F32": "<f4", "F16": "<f2"}.get(tensor["dtype"]):
            values = np.frombuffer(tensor["data"], dtype).astype("<f4", copy=False)
        else:
            continue
        tensors[key] = values.reshape(tensor["shape"])
    return tensors


def compute_tensor(spec: TensorSpec, tensors: dict[str, Float32Array]) -> NDArray[Any]:
    """Compute the tensor of `spec`. Quantisation is symmetric, with one scale for each column."""
    values = np.split(tensors[spec.key], spec.part_count)[spec.part]
    values = values.T if spec.is_transposed else values
    if spec.encoding == "float32":
        return values
    scales = np.abs(values).max(axis=0) / np.float32(INT8_LIMIT)
    scales[scales < np.finfo(np.float32).tiny] = 1
    return scales if spec.encoding == "scales" else np.rint(values / scales).astype(np.int8)


def write_weights(
    checkpoint_path: Path, specs: Iterable[tuple[int, TensorSpec]], output_path: Path
) -> None:
    """Write each tensor of `specs` at its byte offset in `output_path`."""
    tensors = read_safetensors(checkpoint_path)
    with output_path.open("wb") as stream:
        for offset, spec in specs:
            stream.seek(offset)
            stream.write(np.ascontiguousarray(compute_tensor(spec, tensors)).data)
