import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cl_geometry as clg
from tests import oracle
from tests.strategies import generators, log_uniform

HUB = np.array([[0, 1, 1, 1], [1, 0, 4, 4], [1, 4, 0, 4], [1, 4, 4, 0]])


def test_the_triangle_inequality_is_not_enough():
    check = clg.check_edm(HUB)
    assert (check.is_edm, check.is_spherical, check.radius) == (False, False, None)
    assert check.least_eigenvalue == pytest.approx(-0.25)
    assert np.isfinite(check.points).all()


@given(st.integers(3, 12), generators)
def test_the_least_shift_is_where_a_matrix_becomes_an_edm(n, rng):
    D, off = rng.random((n, n)), 1 - np.eye(n)
    D = (D + D.T) * off
    shift = clg.check_edm(D).least_shift
    below, at, above = (clg.check_edm(D + (shift + more) * off) for more in (-1e-6, 0, 1e-6))
    assert (below.is_edm, at.is_edm, above.is_edm) == (False, True, True)
    assert (at.dim, above.dim) == (n - 2, n - 1)


@given(
    st.integers(8, 30),
    st.integers(2, 4),
    log_uniform(1e-6, 1e6),
    st.sampled_from(["f4", "f8"]),
    generators,
)
def test_points_and_their_sphere_are_recovered_at_any_scale(n, dim, radius, dtype, rng):
    points = rng.normal(size=(n, dim))
    flat = clg.check_edm(oracle.squared_distances(radius * points).astype(dtype))
    assert (flat.is_edm, flat.is_spherical, flat.dim) == (True, False, dim)
    assert clg.procrustes_r2(flat.points, radius * points) == pytest.approx(1)
    round_ = clg.check_edm(oracle.squared_distances(radius * oracle.unit(points)).astype(dtype))
    assert (round_.is_spherical, round_.dim) == (True, dim)
    assert round_.radius == pytest.approx(radius, rel=1e-5)


def test_coincident_points():
    check = clg.check_edm(np.zeros((4, 4)))
    assert (check.is_edm, check.dim, check.radius) == (True, 0, 0)


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        (np.ones((2, 3)), "square"),
        (np.triu(HUB), "symmetric"),
        (HUB + 1, "zero diagonal"),
        (HUB * np.nan, "NaN"),
    ],
)
def test_malformed_distances_are_refused(matrix, message):
    with pytest.raises(ValueError, match=message):
        clg.check_edm(matrix)
