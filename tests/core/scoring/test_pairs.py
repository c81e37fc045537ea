import copy

import numpy as np
import pytest

import cl_geometry as clg
from cl_geometry.base import limits
from cl_geometry.core.scoring import pairs


@pytest.fixture
def sampled(monkeypatch):
    """Call it to make the losses that follow estimates, from 400 anchors."""

    def start():
        monkeypatch.setattr(limits, "EXACT_PAIRS", 1000**2)
        monkeypatch.setattr(pairs, "_SAMPLED_PAIRS", 400 * 3000)

    return start


@pytest.mark.parametrize("scheme", ["y_aware", "supcon"])
def test_past_the_limit_the_loss_is_estimated_with_its_standard_error(sampled, scheme):
    rng = np.random.default_rng(0)
    y = rng.normal(size=3000)
    Z = np.column_stack([y, rng.normal(size=3000)])
    W = clg.weights.y_aware(y, 0.3) if scheme == "y_aware" else clg.weights.supcon(y.round(3))
    exact = clg.weighted_infonce(Z, W)
    assert type(exact) is float
    sampled()
    estimate = clg.weighted_infonce(Z, W)
    assert 0 < estimate.standard_error < 0.03 * exact
    assert abs(estimate - exact) < 4 * estimate.standard_error
    assert copy.deepcopy(estimate).standard_error == estimate.standard_error


def test_a_geometry_sums_its_pairs_on_first_use_and_shows_the_error(sampled, tmp_path):
    W = clg.weights.y_aware(np.random.default_rng(0).normal(size=3000))
    exact = clg.realize(W, "euclidean").loss
    geometry = clg.realize(W, "euclidean")
    sampled()
    assert abs(geometry.loss - exact) < 4 * geometry.standard_error
    assert geometry.certified
    assert "±" in str(geometry)
    geometry.save(tmp_path / "g.npz")
    assert clg.load(tmp_path / "g.npz").standard_error == geometry.standard_error


def test_a_gap_far_below_the_rounding_of_the_loss_keeps_its_digits():
    Z = clg.regular_simplex(3)[[0, 0, 1, 1, 2, 2]]
    gap = clg.entropic_gap(Z, clg.weights.supcon([0, 0, 1, 1, 2, 2]), temperature=0.01)
    assert gap == pytest.approx(4 * np.exp(-150), rel=1e-9, abs=0)
