"""Array types and vector operations."""

import struct
from itertools import starmap
from typing import Any

import numpy as np
from numpy.typing import NDArray

Float32Array = NDArray[np.float32]
Int64Array = NDArray[np.int64]
BoolArray = NDArray[np.bool_]

SINGLE_THREADED = 2**18  # multiplications that OpenBLAS does on the calling thread


def from_lists(vector: list[Any]) -> Float32Array:
    """Convert a vector or multivector from lists, over twice as fast as `np.array`."""
    if not isinstance(vector[0], list):
        return np.frombuffer(struct.pack(f"{len(vector)}f", *vector), dtype=np.float32)
    packed = bytearray().join(starmap(struct.Struct(f"{len(vector[0])}f").pack, vector))
    return np.frombuffer(packed, dtype=np.float32).reshape(len(vector), -1)


def normalize_l2(vectors: Float32Array) -> Float32Array:
    """Scale the last axis to length one. A zero vector stays zero."""
    lengths = np.sqrt(np.vecdot(vectors, vectors))[..., np.newaxis]
    return np.asarray(vectors / np.maximum(lengths, 1e-12), dtype=np.float32)


def matmul_single_threaded(rows: Float32Array, matrix: Float32Array) -> Float32Array:
    """Return `rows @ matrix`, computed in blocks small enough for BLAS to use one thread."""
    step = max(1, SINGLE_THREADED // matrix.size)
    return np.concatenate([rows[n : n + step] @ matrix for n in range(0, len(rows) or 1, step)])


def compute_maxsim(query: Float32Array, passage: Float32Array) -> float:
    """Sum each query token's best dot product. Both are (tokens, width)."""
    return float((query @ passage.T).max(axis=1).sum())
