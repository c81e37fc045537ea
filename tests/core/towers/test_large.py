"""Two towers that have too many pairs for a table, which small limits here stand in for."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given

import cl_geometry as clg
from cl_geometry.base import limits
from cl_geometry.base.arrays import unit_rows
from cl_geometry.core.problem.similarity import Similarity
from cl_geometry.core.solvers.towers import large
from cl_geometry.core.solvers.towers.sparse_loss import SparseSide
from tests.core.towers.oracle import Case, cases
from tests.strategies import generators, log_uniform


@pytest.fixture
def no_tables(monkeypatch):
    monkeypatch.setattr(limits, "TOWER_PAIRS", 1)
    monkeypatch.setattr(limits, "TOWER_CONVEX_PAIRS", 1)


@given(cases(), log_uniform(0.05, 2), generators)
def test_the_sparse_loss_has_the_value_and_the_slope_of_the_whole_table(case, temperature, rng):
    W = case.weights
    sides = [SparseSide.of(W, side, temperature) for side in W.sides]
    landscape = large.SparseLandscape(sides, Similarity("cosine", temperature), 3)
    points, step = (unit_rows(one) for one in rng.normal(size=(2, W.class_count, 3)))

    def loss(points):
        return case.loss(*np.split(points[W.class_index], [len(W)]), temperature)

    here = landscape.evaluate(landscape.project(points.ravel()))
    assert here.gap == pytest.approx(loss(points) - clg.entropic_bound(W), rel=1e-4, abs=1e-5)
    slope = (loss(points + 1e-6 * step) - loss(points - 1e-6 * step)) / 2e-6
    assert here.gradient @ step.ravel() == pytest.approx(slope, rel=1e-3, abs=1e-4 / temperature)


@pytest.mark.parametrize("loss", [("rows",), ("both",), ("rows", -3)])
def test_a_large_solve_nears_the_proved_optimum_and_claims_no_proof(loss, request, monkeypatch):
    rng = np.random.default_rng(0)
    case = Case(
        np.maximum(np.eye(30, 60), rng.random((30, 60)) * (rng.random((30, 60)) < 0.04)), *loss
    )
    proved = clg.realize(case.weights, temperature=0.3)
    request.getfixturevalue("no_tables")
    monkeypatch.setattr(large, "_NEGATIVES", 16)
    found = clg.realize(case.weights, temperature=0.3)
    assert (proved.certified, found.certified, found.converged) == (True, False, False)
    assert found.loss == pytest.approx(case.loss(*found.towers, 0.3))
    assert proved.gap - 1e-6 < found.gap < 1.01 * proved.gap
    assert "this is the answer in 128 dimensions" in found.reason


def test_a_retrieval_set_is_solved_with_no_table_of_its_pairs(monkeypatch):
    monkeypatch.setattr(large, "_MOST_PASSES", 30)
    W = clg.weights.two_tower(scipy.sparse.diags([1.0, 2], [0, 1], (6_000, 6_000)), "rows")
    tracemalloc.start()
    found = clg.realize(W, dim=4, max_iterations=1, progress=False)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6_000**2
    assert found.method == "float32 descent on sampled negatives, then on all pairs"


def test_too_many_positive_pairs_are_refused(no_tables, monkeypatch):
    monkeypatch.setattr(limits, "TOWER_POSITIVES", 5)
    with pytest.raises(ValueError, match=r"W has 6 positive pairs.*at most 5 positive ones"):
        clg.realize(clg.weights.two_tower([[1, 2, 3], [3, 2, 2]]), dim=2)
