"""Ward clustering of a passage's tokens, in NumPy."""

import numpy as np
from numpy.typing import NDArray

from qdrant_lir.arrays import Float32Array


def cluster_tokens(tokens: Float32Array, cluster_count: int) -> NDArray[np.intp]:
    """Label each of `tokens`, (token count, width), with the first token of its Ward cluster.

    A merge never moves a cluster nearer to a third one. So all pairs of mutual nearest neighbours
    can be merged in each round, and the cheapest merges are those of the sequential algorithm.
    """
    merge_count = len(tokens) - cluster_count
    centroids, sizes = tokens.copy(), np.ones(len(tokens), dtype=np.float32)
    labels = np.arange(len(tokens))  # of the clusters that may still merge
    # A cluster merges into one with a lower label, and so at most once.
    parents, merge_costs = labels.copy(), np.full(len(tokens), np.inf, dtype=np.float32)
    while len(labels) > 1:
        squared_norms, inverse_sizes = np.vecdot(centroids, centroids), 1 / sizes
        costs = np.add.outer(squared_norms, squared_norms)
        costs -= 2 * (centroids @ centroids.T)
        costs /= np.add.outer(inverse_sizes, inverse_sizes)
        np.fill_diagonal(costs, np.inf)
        rows, nearest = np.arange(len(labels)), costs.argmin(axis=1)
        nearest_costs = costs[rows, nearest]
        is_active = nearest_costs < np.partition(merge_costs, merge_count - 1)[merge_count - 1]
        targets = np.flatnonzero(is_active & (nearest[nearest] == rows) & (rows < nearest))
        if not len(targets):
            break
        sources = nearest[targets]
        parents[labels[sources]] = labels[targets]
        merge_costs[labels[sources]] = nearest_costs[targets]
        sizes[targets] += sizes[sources]
        shares = (sizes[sources] / sizes[targets])[:, np.newaxis]
        centroids[targets] += shares * (centroids[sources] - centroids[targets])
        is_active[sources] = False
        centroids, sizes, labels = centroids[is_active], sizes[is_active], labels[is_active]
    unmerged = np.argsort(merge_costs, kind="stable")[merge_count:]
    parents[unmerged] = unmerged
    while (parents != (grandparents := parents[parents])).any():
        parents = grandparents
    return parents
