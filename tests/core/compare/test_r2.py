import numpy as np
import pytest
import scipy.linalg
import scipy.spatial
from hypothesis import given
from hypothesis import strategies as st

import cl_geometry as clg
from tests import oracle
from tests.strategies import generators, metrics


def related(rng, n, widths):
    target = rng.normal(size=(n, widths[1])) + rng.normal(size=widths[1])
    return target @ rng.normal(size=widths[::-1]) + rng.normal(size=(n, widths[0])), target


widths = st.tuples(st.integers(2, 6), st.integers(2, 6))


@given(generators, st.integers(4, 30), widths, metrics)
def test_similarity_r2_is_the_squared_correlation_over_pairs(rng, n, widths, metric):
    Z, target = related(rng, n, widths)
    r = np.corrcoef(*(oracle.upper(oracle.logits(rows, metric, 1)) for rows in (Z, target)))[0, 1]
    assert clg.similarity_r2(Z, target, metric) == pytest.approx(max(r, 0) ** 2, abs=1e-9)


@given(generators, st.sampled_from([3, 20, 40_000]), widths)
def test_procrustes_r2_agrees_with_scipy(rng, n, widths):
    Z, target = related(rng, n, widths)
    a, b = (np.pad(x - x.mean(axis=0), ((0, 0), (0, 6 - x.shape[1]))) for x in (Z, target))
    error = np.sum((a @ scipy.linalg.orthogonal_procrustes(a, b)[0] - b) ** 2)
    assert clg.procrustes_r2(Z, target) == pytest.approx(1 - error / np.sum(b**2))
    assert clg.procrustes_r2(Z, target, scale=True) == pytest.approx(
        1 - scipy.spatial.procrustes(b, a)[2]
    )


def test_unequal_widths_are_padded():
    X = np.array([[0, 0], [2, 0], [0, 1], [3, 3]])
    wide = np.column_stack([X[:, 1], np.zeros(4), X[:, 0]]) + 5
    assert clg.procrustes_r2(X, wide) == pytest.approx(1)
    assert clg.procrustes_r2(wide, X) == pytest.approx(1)
    assert clg.procrustes_r2(3 * wide, X) == pytest.approx(-3)
    with pytest.raises(ValueError, match="Z has 3 rows, but target has 4"):
        clg.procrustes_r2(X[:3], wide)


def test_a_nearly_collapsed_embedding_keeps_its_correlation():
    target = np.random.default_rng(0).normal(size=(50, 2))
    cone = np.column_stack([1e-6 * target, np.ones(50)])
    wider = np.column_stack([1e-3 * target, np.ones(50)])
    assert clg.similarity_r2(cone, wider) == pytest.approx(1, abs=1e-6)


def test_no_variance_is_zero_in_the_embedding_and_an_error_in_the_target():
    point, cloud = np.full((7, 3), 0.1), np.random.default_rng(0).normal(size=(7, 3))
    assert clg.similarity_r2(point, cloud) == clg.procrustes_r2(point, cloud, scale=True) == 0
    for r2, target in (
        (clg.procrustes_r2, point),
        (clg.similarity_r2, point),
        (clg.similarity_r2, clg.regular_simplex(7)),
    ):
        with pytest.raises(ValueError, match="target has no variance"):
            r2(cloud, target)


def test_a_geometry_stands_for_its_embedding_and_metric():
    rng = np.random.default_rng(0)
    Z, y = related(rng, 30, (3, 2))
    geometry = clg.realize(clg.weights.y_aware(y), "euclidean")
    assert clg.procrustes_r2(Z, geometry) == pytest.approx(clg.procrustes_r2(Z, geometry.embedding))
    assert clg.similarity_r2(Z, geometry) == pytest.approx(clg.similarity_r2(Z, y, "euclidean"))
