import numpy as np
import pytest

import cl_geometry as clg
from cl_geometry.base import budget, limits
from cl_geometry.core.solvers import convex
from tests import oracle


def test_classes_of_integer_ages_do_not_collapse():
    W = clg.weights.y_aware(np.random.default_rng(0).integers(20, 80, 500), sigma=5)
    geometry = clg.realize(W, progress=False)
    assert (geometry.certified, geometry.converged, geometry.unique) == (True, True, True)
    assert geometry.dim > 450
    assert np.median(geometry.within_cosine) < 0.99
    assert oracle.slack(geometry.embedding, W, 0.1) < 1e-6


def test_the_rank_is_raised_only_as_needed():
    W = clg.weights.y_aware(np.random.default_rng(0).normal(size=(500, 2)), 0.7)
    geometry = clg.realize(W, temperature=0.3)
    assert (geometry.method, geometry.certified, geometry.converged) == (
        "low-rank descent",
        True,
        True,
    )
    assert geometry.dim == np.linalg.matrix_rank(geometry.embedding, tol=1e-3) < 12
    assert oracle.slack(geometry.embedding, W, 0.3) < 1e-6


@pytest.mark.parametrize("tau", [0.05, 0.1])
def test_at_a_low_temperature_the_shape_converges_from_any_start(tau):
    W = clg.weights.y_aware(np.linspace(0, 20, 25))
    first, second = (clg.realize(W, temperature=tau, seed=seed) for seed in (0, 1))
    assert first.converged
    assert first.gap < 1e-3
    assert oracle.cosines(first.embedding) == pytest.approx(
        oracle.cosines(second.embedding), abs=1e-4
    )


def test_a_gap_below_rounding_is_certified_but_not_called_converged():
    W = clg.weights.supcon(np.arange(12) % 3) * clg.weights.y_aware(np.arange(12.0), 8)
    geometry = clg.realize(W, temperature=0.02)
    assert (geometry.certified, geometry.converged, geometry.unique) == (True, False, None)
    assert "too small" in geometry.reason


def test_a_solve_that_stops_early_says_so_and_is_uncertified():
    W = clg.weights.y_aware(np.random.default_rng(0).normal(size=(60, 2)), 0.7)
    stopped, finished = clg.realize(W, max_iterations=3), clg.realize(W)
    assert (stopped.certified, stopped.converged, stopped.unique) == (False, False, None)
    assert "stopped early" in stopped.reason
    assert "not certified" in str(stopped)
    assert stopped.lower_bound <= finished.loss < stopped.loss


def test_a_hard_problem_stops_once_its_loss_is_certified(monkeypatch):
    W = clg.weights.y_aware(np.random.default_rng(0).uniform(0, 30, 50))
    exact = clg.realize(W, progress=False)
    monkeypatch.setattr(limits, "INTERIOR_POINT_BLOCKS", 0)
    monkeypatch.setattr(convex, "_PATIENCE", 0)
    geometry = clg.realize(W, progress=False)
    assert (geometry.certified, geometry.converged) == (True, False)
    assert geometry.lower_bound <= exact.loss <= geometry.loss


@pytest.mark.parametrize("progress", [True, False])
def test_a_long_solve_shows_progress_on_stderr(progress, monkeypatch, capsys):
    monkeypatch.setattr(budget, "_QUIET_SECONDS", 0)
    clg.realize(clg.weights.y_aware(range(10)), temperature=1, progress=progress)
    printed = capsys.readouterr()
    assert (printed.out, "steps" in printed.err) == ("", progress)


def test_a_quick_solve_prints_nothing(capsys):
    clg.realize(clg.weights.supcon([0, 0, 1, 1, 1, 2, 2]))
    assert tuple(capsys.readouterr()) == ("", "")
