import numpy as np
import pytest
from scipy.optimize import minimize

import cl_geometry as clg
from cl_geometry.base import limits, tolerances
from cl_geometry.core.solvers import convex
from tests import oracle


def balanced(k, dim, tau):
    return clg.realize(clg.weights.supcon(oracle.labels_of([4] * k)), temperature=tau, dim=dim)


def generic_minimum(W, metric, tau, dim):
    def loss(flat):
        return oracle.loss(flat.reshape(-1, dim), W, metric, tau)

    starts = np.random.default_rng(0).normal(size=(5, len(W) * dim))
    return min(minimize(loss, start).fun for start in starts)


def sorted_cosines(geometry):
    return np.sort(geometry.prototypes @ geometry.prototypes.T, axis=1)


@pytest.mark.parametrize("tau", [0.02, 0.1, 0.5])
@pytest.mark.parametrize("k", [4, 5, 7, 10])
def test_balanced_supcon_in_the_plane_is_a_regular_polygon(k, tau):
    expected = np.sort(np.cos(2 * np.pi * np.arange(k) / k))
    assert sorted_cosines(balanced(k, 2, tau)) == pytest.approx(np.tile(expected, (k, 1)), abs=1e-4)


@pytest.mark.parametrize("tau", [0.02, 0.1, 0.5])
def test_twelve_classes_in_three_dimensions_form_an_icosahedron(tau):
    expected = [-1] + [-(5**-0.5)] * 5 + [5**-0.5] * 5 + [1]
    assert sorted_cosines(balanced(12, 3, tau)) == pytest.approx(
        np.tile(expected, (12, 1)), abs=1e-4
    )


@pytest.mark.parametrize("tau", [0.1, 0.5])
@pytest.mark.parametrize("dim", [3, 4, 8], ids=["octahedron", "4", "8"])
def test_twice_as_many_classes_as_dimensions_form_a_cross_polytope(dim, tau):
    geometry = balanced(2 * dim, dim, tau)
    expected = [-1] + [0] * (2 * dim - 2) + [1]
    assert sorted_cosines(geometry) == pytest.approx(np.tile(expected, (2 * dim, 1)), abs=1e-3)
    assert (geometry.converged, geometry.certified, geometry.unique) == (True, False, None)
    assert geometry.lower_bound == pytest.approx(balanced(2 * dim, None, tau).loss, abs=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("metric", ["cosine", "euclidean"])
@pytest.mark.parametrize("seed", range(3))
def test_no_generic_optimiser_does_better(metric, seed):
    rng = np.random.default_rng(seed)
    W = np.asarray(clg.weights.y_aware(rng.normal(size=(7, 4)))) * rng.uniform(0.5, 2, (7, 7))
    geometry = clg.realize(W, metric, 0.5, dim=2)
    assert geometry.converged
    assert oracle.loss(geometry.embedding, W, metric, 0.5) == pytest.approx(geometry.loss)
    assert geometry.loss <= generic_minimum(W, metric, 0.5, 2) + 1e-8


@pytest.mark.slow
def test_a_class_is_split_when_its_samples_repel():
    labels = oracle.labels_of([3, 3, 2])
    W = np.where(labels[:, None] == labels, 1.0, 2.0)
    geometry = clg.realize(W, temperature=2, dim=3)
    assert geometry.within_cosine.max() < 0.99
    assert geometry.loss <= generic_minimum(W, "cosine", 2, 3) + 1e-8 < np.log(7)


@pytest.mark.parametrize("seed", range(4))
def test_one_dimension_on_the_sphere_is_a_choice_of_signs(seed):
    W = np.random.default_rng(seed).random((7, 7)) ** 6
    geometry = clg.realize(W, temperature=1, dim=1)
    assert geometry.loss == pytest.approx(oracle.best_signs(W, 1))


def test_enough_dimensions_give_the_certified_optimum():
    W = clg.weights.y_aware(np.linspace(0, 3, 12))
    geometry = clg.realize(W, temperature=1, dim=8)
    assert geometry.certified
    assert geometry.embedding.shape == (12, 8)


def test_a_search_stops_when_steps_gain_nothing_that_shows_and_advises_no_more():
    W = clg.weights.ntxent(400)
    quick, long = (clg.realize(W, temperature=0.2, dim=8, max_iterations=n) for n in (None, 100))
    assert quick.gap < 1.005 * long.gap
    assert "further steps barely lower the loss" in quick.reason
    assert "max_iterations" not in quick.reason
    assert "max_iterations" in long.reason
    cold = clg.realize(clg.weights.clip(200), temperature=0.01, dim=16)
    assert (cold.certified, "max_iterations" in cold.reason) == (True, False)


def test_a_rough_bound_is_tightened_if_a_certificate_hangs_on_it(monkeypatch):
    W = clg.weights.y_aware(np.random.default_rng(0).normal(size=(110, 2)), 0.7)
    exact = clg.realize(W, temperature=0.3)
    monkeypatch.setattr(limits, "FREE_WORK", 0)
    monkeypatch.setattr(tolerances, "ROUGH_BOUND", (0.5, 0))
    monkeypatch.setattr(convex, "_TOO_WIDE", -1)  # Every width then seems to be too small.
    found = clg.realize(W, temperature=0.3, dim=exact.dim)
    assert (found.certified, found.loss) == (True, pytest.approx(exact.loss, abs=1e-6))
