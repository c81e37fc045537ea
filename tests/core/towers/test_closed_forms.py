"""What docs/theory-two-towers.md says of CLIP's and SigLIP's optima."""

import itertools

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy.optimize import linprog, minimize_scalar

import cl_geometry as clg
from cl_geometry.base.arrays import unit_rows
from cl_geometry.weights import clip, siglip
from tests.core.towers.oracle import directions, fewer
from tests.strategies import generators, log_uniform


@given(st.integers(2, 10**4), st.integers(1, 3), directions, log_uniform(0.02, 2))
def test_clip_is_a_simplex_with_no_modality_gap(classes, copies, direction, temperature):
    geometry = clg.realize(
        clip(np.arange(classes).repeat(copies), direction), temperature=temperature
    )
    others = (classes - 1) * np.exp(-classes / ((classes - 1) * temperature))
    assert geometry.entropic_bound == pytest.approx(np.log(copies))
    assert geometry.gap == pytest.approx(np.log1p(others), rel=1e-9, abs=0)
    assert (geometry.dim, geometry.modality_gap, geometry.certified) == (classes - 1, 0, True)


@given(st.integers(3, 10**4), log_uniform(0.1, 4), st.floats(-10, 2))
def test_siglip_parts_its_towers_by_the_minimum_of_one_convex_function(n, temperature, bias):
    def loss(x):
        t = 1 / temperature
        negative = t * (x * (n - 2) / (n - 1) - 1) + bias
        return np.logaddexp(0, -t * (2 * x - 1) - bias) + (n - 1) * np.logaddexp(0, negative)

    geometry = clg.realize(siglip(n, bias), temperature=temperature)
    best = minimize_scalar(loss, bounds=(0, 1), options={"xatol": 1e-12})
    assert geometry.certified
    assert geometry.loss == pytest.approx(min(best.fun, loss(0), loss(1)), rel=1e-9)
    assert geometry.loss == pytest.approx(loss(1 - geometry.modality_gap**2 / 4), rel=1e-9)
    assert (geometry.modality_gap == 2) == (1 / temperature - bias <= np.log((n - 2) / 2))


def test_siglips_towers_coincide_up_to_about_22_000_pairs():
    assert clg.realize(siglip(22_000)).modality_gap == 0 < clg.realize(siglip(22_100)).modality_gap


def test_hard_negatives_merge_opposite_the_mean_query():
    U, V = clg.realize(clip(5, "rows", hard_negatives=2), temperature=0.5).towers
    mean = U.mean(axis=0)
    np.testing.assert_allclose(V[5:], np.tile(-mean / np.linalg.norm(mean), (10, 1)), atol=1e-5)


@fewer
@given(st.lists(st.integers(2, 5), min_size=4, max_size=6), log_uniform(0.2, 0.6))
def test_unequal_classes_meet_supcons_equations_with_the_anchor_counted(sizes, temperature):
    geometry = clg.realize(clip(np.arange(len(sizes)).repeat(sizes)), temperature=temperature)
    assume(geometry.dim == len(sizes) - 1)
    points = geometry.towers[0][np.cumsum(sizes) - 1]
    kernel = np.exp((points @ points.T - 1) / temperature)
    left = kernel / (kernel @ sizes) + kernel / (kernel @ sizes)[:, None]
    factors = np.linalg.eigh(points @ points.T)[1][:, 0] / sizes
    ratios = (left / np.outer(factors, factors))[np.triu_indices(len(sizes), 1)]
    np.testing.assert_allclose(ratios, ratios[0], rtol=1e-3)


@given(st.integers(5, 10**4), st.floats(0.5, 0.999) | st.floats(1.001, 2))
def test_siglips_towers_coincide_just_when_they_are_sharp_enough(n, share):
    sharpness = share * (n - 1) / n * np.log(n - 3)
    geometry = clg.realize(siglip(n, -sharpness), temperature=1 / sharpness)
    assert (geometry.modality_gap == 0) == (share > 1)


@fewer
@given(st.integers(3, 1_000), log_uniform(0.2, 4))
def test_a_learned_bias_closes_siglips_modality_gap(n, temperature):
    def optimum(bias):
        return clg.realize(siglip(n, bias), temperature=temperature)

    best = minimize_scalar(
        lambda bias: optimum(bias).loss, bounds=(-15, 5), options={"xatol": 1e-3}
    )
    assert optimum(best.x).modality_gap == 0


def constellation(n, dim, rng):
    """Make towers whose cosines are positive for just the n matched pairs, in general position."""
    points = unit_rows(rng.normal(size=(n, dim - 1)))
    levels = (1 + (points @ points.T - 2 * np.eye(n)).max(axis=1, keepdims=True)) / 2
    mixing = rng.normal(size=(dim, dim))
    U = np.hstack([points, -levels]) @ mixing
    V = np.c_[points, np.ones(n)] @ np.linalg.inv(mixing).T
    return unit_rows(U), unit_rows(V)


@given(st.integers(3, 8), generators)
def test_with_a_learned_temperature_siglips_loss_tends_to_zero_on_any_constellation(n, rng):
    U, V = constellation(n, 5, rng)
    margin = np.abs(U @ V.T).min()
    losses = [
        clg.weighted_infonce((U, V), siglip(n, 0), temperature=margin / t) for t in (1, 5, 25)
    ]
    assert n * np.exp(-25) >= losses[2] > 0
    assert losses == sorted(losses, reverse=True)


@fewer
@given(st.integers(3, 4), st.integers(2, 4), generators)
def test_a_hyperplane_parts_the_towers_of_a_constellation_but_for_d_points(dim, more, rng):
    U, V = constellation(n := dim + more, dim, rng)
    assert np.array_equal(U @ V.T > 0, np.eye(n))
    sides = (np.vstack([-U, V[list(kept)]]) for kept in itertools.combinations(range(n), more))
    assert any(
        linprog(np.zeros(dim), A, -np.ones(len(A)), bounds=(None, None)).success for A in sides
    )
