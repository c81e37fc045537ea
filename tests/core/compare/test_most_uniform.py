import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cl_geometry.metrics import most_uniform, uniformity

GOLDEN = (1 + 5**0.5) / 2
CORNERS = np.array([[0, a, b * GOLDEN] for a, b in itertools.product([1, -1], repeat=2)])
ANGLES = np.arange(7) * 2 * np.pi / 7


@pytest.mark.parametrize(
    "points",
    [
        np.column_stack([np.cos(ANGLES), np.sin(ANGLES)]),
        np.concatenate([np.eye(4), -np.eye(4)]),
        np.concatenate([np.roll(CORNERS, turn, axis=1) for turn in range(3)]),
        np.array([[1], [1], [-1], [-1], [1]]),
    ],
    ids=["heptagon", "cross-polytope", "icosahedron", "line"],
)
def test_the_known_optima_are_found(points):
    found = most_uniform(*points.shape)
    assert found.uniformity == pytest.approx(uniformity(points), abs=1e-7)
    assert found.lower_bound <= found.uniformity == uniformity(found.points)


@given(st.integers(2, 12), st.integers(0, 4), st.integers(0, 99))
def test_no_points_are_more_uniform_than_the_regular_simplex(count, spare, seed):
    best = most_uniform(count, count - 1 + spare)
    assert (best.uniformity, best.lower_bound) == pytest.approx([-4 * count / (count - 1)] * 2)
    nudged = best.points + np.random.default_rng(seed).normal(0, 0.1, best.points.shape)
    assert uniformity(nudged) >= best.lower_bound - 1e-12


def test_the_bound_is_nearly_reached_by_many_points():
    found = most_uniform(40, 3)
    assert 0 < found.uniformity - found.lower_bound < 1e-3


def test_too_many_points_are_refused():
    with pytest.raises(ValueError, match="past the limit"):
        most_uniform(10**6, 64)
