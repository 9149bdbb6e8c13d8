"""Project tokens for a plain MAX_SIM collection, in which no codec is applied to them.

The last component is 0 in every passage token. A query token has the rest of its unit norm there,
so that its weight survives the normalisation that Qdrant applies under Cosine.
"""

import numpy as np

from qdrant_lir.arrays import Float32Array, normalize_l2
from qdrant_lir.encoding.layers import compute_token_weights

WEIGHT_COMPONENTS = 96  # A token's weight comes from its norm in these, as in a default index.


def project_passage_tokens(tokens: Float32Array, projection: Float32Array) -> Float32Array:
    """Return unit vectors with as many components as `projection` has columns."""
    return np.pad(normalize_l2(tokens @ projection[:, :-1]), [(0, 0), (0, 1)])


def project_query_tokens(tokens: Float32Array, projection: Float32Array) -> Float32Array:
    """Return unit vectors whose dot product with a passage token is a weight times a cosine."""
    projected = tokens @ projection[:, :-1]
    weights = compute_token_weights(projected[:, :WEIGHT_COMPONENTS])[:, np.newaxis]
    return np.hstack([normalize_l2(projected) * weights, np.sqrt(1 - weights**2)])
