"""The bounds on the least loss in a given dimension."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.special import eval_gegenbauer

import cl_geometry as clg
from cl_geometry.core.problem.problem import Problem
from cl_geometry.core.solvers import minorant
from cl_geometry.core.solvers.width_bound import gap_bounds
from tests import oracle
from tests.strategies import class_sizes, generators, log_uniform


def bounds(W, dim, tau):
    """As they are proved, before a geometry caps the lower one at the loss that it found."""
    return np.add(gap_bounds(Problem.checked(W, "cosine", tau, dim)), clg.entropic_bound(W))


def least_collapsed_loss(sizes, dim, tau, rng):
    sizes = np.array(sizes)

    def loss(flat):
        points = oracle.unit(flat.reshape(-1, dim))
        totals = np.exp((points @ points.T - 1) / tau) @ sizes - 1
        return np.average(np.log(totals[sizes > 1]), weights=sizes[sizes > 1])

    return minimize(loss, rng.normal(size=len(sizes) * dim)).fun


@given(class_sizes(largest=30, most=9), st.integers(2, 5), log_uniform(0.08, 5), generators)
def test_no_collapsed_embedding_beats_the_bound(sizes, dim, tau, rng):
    lowest, _ = bounds(clg.weights.supcon(oracle.labels_of(sizes)), dim, tau)
    assert lowest <= least_collapsed_loss(sizes, dim, tau, rng) + 1e-10


@given(class_sizes(largest=3, most=6), st.integers(1, 3), log_uniform(0.1, 5), generators)
def test_no_embedding_beats_the_bound_even_if_its_classes_spread(sizes, dim, tau, rng):
    W = clg.weights.supcon(oracle.labels_of(sizes))
    P, itself = oracle.normalised(W), np.eye(len(W), dtype=bool)

    def loss(flat):
        logits = oracle.logits(flat.reshape(-1, dim), "cosine", tau)
        log_sums = np.logaddexp.reduce(np.where(itself, -np.inf, logits), axis=1, keepdims=True)
        return (P * (log_sums - logits)).sum() / P.sum()

    found = minimize(loss, rng.normal(size=len(W) * dim), options={"maxiter": 40})
    assert bounds(W, dim, tau)[0] <= found.fun + 1e-10


@given(class_sizes(largest=20, most=6), st.integers(2, 3), log_uniform(0.2, 5), generators)
def test_the_optimum_is_no_worse_than_uniform_directions(sizes, dim, tau, rng):
    _, highest = bounds(clg.weights.supcon(oracle.labels_of(sizes)), dim, tau)
    assert least_collapsed_loss(sizes, dim, tau, rng) <= highest


@pytest.mark.parametrize("tau", [0.05, 0.3, 1])
@pytest.mark.parametrize("size", [2, 6])
@pytest.mark.parametrize(
    ("dim", "cosines"),
    [
        (3, [-1] + [5**-0.5, -(5**-0.5)] * 5),
        (4, [-1] + [0] * 6),
        (2, np.cos(2 * np.pi * np.arange(1, 7) / 7)),
        (8, [-1] + [0.5, -0.5] * 56 + [0] * 126),
    ],
    ids=["icosahedron", "cross-polytope", "heptagon", "roots of E8"],
)
def test_the_bound_is_sharp_for_the_universal_optima(dim, cosines, size, tau):
    exact = np.log(size - 1 + size * np.exp((np.array(cosines) - 1) / tau).sum())
    lowest, _ = bounds(clg.weights.ntxent(len(cosines) + 1, size), dim, tau)
    assert -1e-12 < exact - lowest < 1e-6


@pytest.mark.parametrize(("classes", "dim", "loss"), [(12, 3, 2.302656), (8, 4, 1.839263)])
def test_the_icosahedron_and_the_cross_polytope_are_certified(classes, dim, loss, tmp_path):
    clg.realize(clg.weights.ntxent(classes, 6), temperature=0.3, dim=dim).save(tmp_path / "g")
    geometry = clg.load(tmp_path / "g")
    assert (geometry.certified_in_dim, geometry.certified) == (True, False)
    assert geometry.lower_bound_in_dim == pytest.approx(loss, abs=1e-6)
    assert f"lies between {int(1e4 * loss) / 1e4:.4f} and" in str(geometry)


@pytest.mark.parametrize(
    ("classes", "size", "dim", "tau", "known_bound", "known_loss"),
    [
        (100, 5, 16, 0.5, 4.329959, 4.331742),
        (1_000, 50, 128, 0.1, 3.946832, 3.948501),
        (50_000, 2, 128, 0.1, 2.0221, 2.0405),
        (50_000, 2, 128, 0.5, 9.5280, 9.5286),
    ],
)
def test_checked_bounds_are_met(classes, size, dim, tau, known_bound, known_loss):
    assert known_bound <= bounds(clg.weights.ntxent(classes, size), dim, tau)[0] <= known_loss


@pytest.mark.parametrize("dim", [3, 10, 128])
def test_the_polynomials_are_gegenbauers(dim):
    cosines, degrees = np.linspace(-1, 1, 9), np.arange(13)[:, None]
    expected = eval_gegenbauer(degrees, dim / 2 - 1, cosines) / eval_gegenbauer(
        degrees, dim / 2 - 1, 1.0
    )
    ours = np.polynomial.chebyshev.chebval(cosines, minorant._gegenbauer(dim, 12).T)
    assert ours == pytest.approx(expected, abs=1e-12)


def test_a_spike_between_two_checked_cosines_is_caught():
    """This parabola is above the exponential only for cosines within 3e-5 of the middle one."""
    middle, height = minorant._CHECKED[9_000:9_002].mean(), 1e-9
    t = np.polynomial.Chebyshev([-middle, 1])
    parabola = np.exp(middle - 1) * (1 + t) + height - t**2
    assert (parabola(minorant._CHECKED) < np.exp(minorant._CHECKED - 1)).all()
    assert minorant._excess(parabola, 1.0)[0] >= height


@pytest.mark.parametrize("tau", [1e-6, 1e-3, 0.01, 1e3])
def test_any_temperature_gives_an_interval(tau):
    geometry = clg.realize(clg.weights.ntxent(9), temperature=tau, dim=3, max_iterations=20)
    assert geometry.lower_bound <= geometry.lower_bound_in_dim <= geometry.upper_bound_in_dim


def test_other_weights_keep_the_bound_of_any_dimension():
    geometry = clg.realize(clg.weights.y_aware(np.arange(9.0)), temperature=0.5, dim=2)
    assert geometry.lower_bound_in_dim == geometry.lower_bound < geometry.upper_bound_in_dim
    assert not geometry.certified_in_dim
    assert "In 2 dimensions the optimum lies between" in str(geometry)
