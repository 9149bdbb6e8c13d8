import numpy as np
import pytest
from scipy.cluster.hierarchy import fcluster, linkage

from qdrant_lir.arrays import normalize_l2
from qdrant_lir.collection.codec import Codec


def make_tokens(count, width=64):
    return normalize_l2(
        np.random.default_rng(count).standard_normal((count, width)).astype(np.float32)
    )


@pytest.mark.parametrize(("count", "pool_factor"), [(49, 2), (200, 4), (256, 2), (510, 10)])
def test_pooling_gives_the_means_of_scipys_ward_clusters(count, pool_factor):
    cluster_count = max(48, count // pool_factor)
    original = make_tokens(count)
    labels = fcluster(linkage(original, "ward"), cluster_count, "maxclust")
    expected = normalize_l2(
        np.array([original[labels == label].mean(axis=0) for label in set(labels)])
    )
    pooled = Codec("uint8", 64, pool_factor).pool_tokens(original)
    assert len(pooled) == cluster_count
    np.testing.assert_allclose((pooled @ expected.T).max(axis=0), 1, atol=1e-5)


@pytest.mark.parametrize(("count", "expected_count"), [(1, 1), (48, 48), (49, 48), (300, 100)])
def test_short_passages_are_not_pooled(count, expected_count):
    assert len(Codec("uint8", 64, pool_factor=3).pool_tokens(make_tokens(count))) == expected_count


def test_identical_tokens_pool_without_a_nan():
    assert np.isfinite(
        Codec("uint8", 64, 3).pool_tokens(np.repeat(make_tokens(1), 200, axis=0))
    ).all()


def test_the_extremes_of_a_unit_vector_do_not_wrap_around():
    stored = Codec("uint8", 2).encode_tokens(np.array([[1, 0], [0, -1]], dtype=np.float32))
    assert stored.tolist() == [[255, 128, 128], [128, 1, 128]]
