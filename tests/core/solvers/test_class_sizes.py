import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cl_geometry as clg
from cl_geometry.base.budget import Budget
from cl_geometry.core.distance.analysis import analyse
from cl_geometry.core.problem.problem import Problem
from cl_geometry.core.problem.similarity import Similarity
from cl_geometry.core.solvers.convex import solve_convex
from cl_geometry.core.solvers.solution import Job
from tests import oracle
from tests.strategies import class_sizes, log_uniform


@pytest.mark.parametrize("tau", [0.02, 0.05, 0.1, 0.3, 1.0])
def test_supcons_cosines_meet_the_optimality_conditions_at_any_temperature(tau):
    sizes = oracle.long_tail(100, 500, 5)
    geometry = clg.realize(clg.weights.supcon(oracle.labels_of(sizes)), temperature=tau)
    assert (geometry.method, geometry.dim) == ("Newton's method", 99)
    assert geometry.certified
    assert geometry.converged

    # S, written out for collapsed classes, must be positive semidefinite relative to its size.
    G = geometry.prototypes @ geometry.prototypes.T
    mass = np.exp((G - 1) / tau) * sizes * (1 - np.eye(100))
    M = sizes[:, None] * mass / (sizes - 1 + mass.sum(axis=1))[:, None]
    M = M + M.T
    spectrum = np.linalg.eigvalsh(M - np.diag((M * G).sum(axis=1)))
    assert spectrum[0] > -1e-9 * spectrum[-1]


@given(class_sizes(largest=30, fewest=3, most=6), log_uniform(0.02, 2))
def test_newton_and_the_general_solver_find_the_same_shape(sizes, tau):
    W = clg.weights.supcon(oracle.labels_of(sizes))
    general = solve_convex(
        Job(Problem(W, Similarity("cosine", tau)), analyse(W), 0, Budget())
    ).embedding
    expected = oracle.cosines(clg.realize(W, temperature=tau).prototypes)
    assert not general.radii.any()
    assert oracle.cosines(general.centres) == pytest.approx(expected, abs=1e-5)


@given(class_sizes(largest=2000, most=30), log_uniform(0.05, 5), st.none() | log_uniform(1e-4, 3))
def test_any_class_sizes_are_certified_with_a_converged_shape(sizes, tau, excess):
    labels, k = oracle.labels_of(sizes), len(sizes)
    W = clg.weights.supcon(labels)
    if excess is not None:
        W = clg.weights.soft_supcon(labels, np.exp(-(1 + excess) * k / ((k - 1) * tau)))
    geometry = clg.realize(W, temperature=tau)
    assert (geometry.certified, geometry.converged, geometry.unique) == (True, True, True)


@pytest.mark.parametrize("scheme", [clg.weights.supcon, clg.weights.soft_supcon])
def test_singletons_and_soft_supcon_stay_on_the_fast_path(scheme):
    geometry = clg.realize(scheme(oracle.labels_of(oracle.long_tail(400, 300, 1))), temperature=0.5)
    assert (geometry.method, geometry.certified) == ("Newton's method", True)
