import numpy as np
import pytest

import cl_geometry as clg
from cl_geometry.base import limits
from cl_geometry.core.weights import zeros
from tests import oracle

POINTS = np.random.default_rng(0).normal(size=(1200, 6))


def log_weights(points=POINTS):
    return -oracle.squared_distances(points) / 4


@pytest.fixture
def no_full_decomposition(monkeypatch):
    monkeypatch.setattr(limits, "EIGEN_CLASSES", 100)


@pytest.mark.parametrize("repeats", [False, True])
def test_low_rank_structure_needs_no_full_eigendecomposition(no_full_decomposition, repeats):
    points = POINTS[np.arange(1200) % 900] if repeats else POINTS
    W = np.exp(log_weights(points)) * np.random.default_rng(1).uniform(1, 9, (1200, 1))
    geometry = clg.realize(W, "euclidean", 4.0)
    assert (geometry.verdict, geometry.dim, geometry.method) == ("realizable", 6, "closed form")
    assert clg.procrustes_r2(geometry.embedding, points) == pytest.approx(1, abs=1e-12)


def test_a_dimension_that_one_sample_uses_is_found(no_full_decomposition):
    points = np.column_stack([POINTS, np.arange(1200) == 777])
    geometry = clg.realize(np.exp(log_weights(points)), "euclidean")
    assert (geometry.verdict, geometry.dim) == ("realizable", 7)


@pytest.mark.parametrize("symmetric", [False, True])
@pytest.mark.parametrize("pair", [(3, 1199), (1100, 1101)])
def test_a_sample_never_proves_realizability(pair, symmetric):
    log_w = log_weights()
    log_w[pair] += 1e-4
    log_w[pair[::-1]] += 1e-4 * symmetric
    W = clg.weights.from_log(log_w)
    assert clg.realize(W, "euclidean", dim=6, max_iterations=1).verdict == "inconsistent"


def test_a_sample_can_prove_inconsistency(no_full_decomposition):
    W = clg.weights.y_aware(POINTS[:, :2], kernel="exponential")
    geometry = clg.realize(W, "euclidean", dim=2, max_iterations=1)
    assert (geometry.verdict, geometry.min_dim) == ("inconsistent", None)
    assert "a sample of 256 labels already needs" in geometry.reason


def test_a_verdict_that_a_sample_leaves_open_is_refused(no_full_decomposition):
    W = clg.weights.y_aware(POINTS[:, :2], kernel="exponential")
    with pytest.raises(ValueError, match="leaves the verdict open"):
        clg.realize(W, "euclidean", dim=300)


def test_one_zero_among_a_million_weights_saturates():
    W = np.exp(log_weights())
    W[1150, 17] = 0
    geometry = clg.realize(W, dim=2, max_iterations=1)
    assert geometry.verdict == "saturated"
    assert "sample 1150 gives sample 17 no weight" in geometry.reason


def test_a_callable_gaussian_agrees_with_the_closed_form():
    by_callable = clg.weights.y_aware(POINTS, 2, lambda u: np.exp(-(u**2) / 2))
    expected = clg.realize(clg.weights.y_aware(POINTS, 2), "euclidean")
    assert clg.procrustes_r2(
        clg.realize(by_callable, "euclidean").embedding, expected
    ) == pytest.approx(1)


def test_past_the_scan_limit_zeros_are_found_in_a_sample_of_rows(
    no_full_decomposition, monkeypatch
):
    monkeypatch.setattr(limits, "SCANNED_CLASSES", 100)
    monkeypatch.setattr(zeros, "_SAMPLED_ROWS", 2)
    W = np.exp(log_weights())
    W[1:-1, 0] = 0  # in every row but the two that are scanned
    assert clg.realize(W, dim=2, max_iterations=1).verdict == "saturated"
    with pytest.raises(ValueError, match="no positive pair in the 2 rows"):
        clg.realize(np.eye(200))
