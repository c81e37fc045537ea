"""The reduced problem against the n × n one that it stands for."""

import numpy as np
import pytest
from hypothesis import given

import cl_geometry as clg
from cl_geometry.core.problem.block_embedding import BlockEmbedding
from cl_geometry.core.problem.similarity import Similarity
from cl_geometry.core.solvers.block_loss import BlockLoss
from cl_geometry.core.solvers.block_points import BlockPoints
from cl_geometry.core.solvers.certificate import block_cosines, certify, tightened_gap_bound
from tests import oracle
from tests.strategies import generators, metrics, temperatures


def random_problem(rng):
    """Blocks with several points and several copies, and the full matrix and embedding."""
    counts, copies = rng.integers(1, 4, 4), rng.integers(1, 4, 4)
    table = rng.normal(size=(4, 5))
    block_of_point = np.repeat(np.arange(4), counts)
    points = np.repeat(np.arange(counts.sum()), copies[block_of_point])
    blocks = block_of_point[points]
    W = np.exp(
        np.where(points[:, None] == points, table[blocks, -1:], table[np.ix_(blocks, blocks)])
    )
    rows = oracle.unit(np.column_stack([rng.normal(size=(4, 2)), rng.random(4) * (counts > 1)]))
    embedding = BlockEmbedding(rows[:, :-1], rows[:, -1], block_of_point, points)
    loss = BlockLoss.build(counts, copies, table.__getitem__)
    return (
        loss,
        BlockPoints(rows[:, :-1], rows[:, -1]),
        W,
        embedding.coordinates(points, embedding.dim),
    )


@given(generators, metrics, temperatures)
def test_the_gap_and_its_gradient_are_exact(rng, metric, tau):
    loss, rows, W, Z = random_problem(rng)

    def at(rows):
        return loss.at_points(
            BlockPoints.of_vector(rows, len(loss)), Similarity(metric, tau).sharpness
        )

    rows = rows.as_vector()
    gap, gradient = at(rows)
    assert gap == pytest.approx(oracle.loss(Z, W, metric, tau) - oracle.bound(W))
    step = 1e-6 * rng.normal(size=rows.shape)
    change = (at(rows + step)[0] - at(rows - step)[0]) / 2
    assert np.vdot(gradient.as_vector(), step) == pytest.approx(change, rel=1e-5)


def test_the_gradient_is_exact_when_rows_come_in_several_blocks():
    rng = np.random.default_rng(0)
    W, Z = rng.random((700, 700)), rng.normal(size=(700, 2))
    loss = BlockLoss.of_classes(clg.weights.from_log(np.log(W)))
    residuals = (
        oracle.normalised(np.exp(-oracle.squared_distances(Z))) - oracle.normalised(W)
    ) / 700
    both = residuals + residuals.T
    expected = 2 * (both @ Z - both.sum(axis=1)[:, None] * Z)
    assert loss.at_points(BlockPoints.collapsed(Z), 1.0)[1].centres == pytest.approx(
        expected, abs=1e-14
    )


@given(generators, temperatures)
def test_the_certificate_is_that_of_the_full_matrix(rng, tau):
    loss, rows, W, Z = random_problem(rng)
    assert certify(loss, block_cosines(loss, rows), tau).slack == pytest.approx(
        oracle.slack(Z, W, tau)
    )


@given(generators, temperatures)
def test_a_tightened_bound_is_still_a_bound(rng, tau):
    W = clg.weights.y_aware(rng.integers(12, size=25), 2)
    optimum, loss = clg.realize(W, temperature=tau), BlockLoss.of_classes(W)
    means = optimum.prototypes
    cosines = means @ means.T + 1e-4 * oracle.squared_distances(rng.normal(size=len(means)))
    np.fill_diagonal(cosines, optimum.within_cosine)
    plain = certify(loss, cosines, tau).gap_bound
    assert plain <= tightened_gap_bound(loss, cosines, tau) <= optimum.gap + 1e-12
