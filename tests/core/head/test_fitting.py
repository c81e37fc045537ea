"""The parts of a head's fit, each against a plain formula or a peer."""

import cvxpy as cp
import numpy as np
import pytest
import scipy.linalg
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import approx_fprime
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import cl_geometry as clg
from cl_geometry import weights as w
from cl_geometry.base import limits
from cl_geometry.core.head.blocks import Block, mixed_rows
from cl_geometry.core.head.descent import Batch, HeadLandscape
from cl_geometry.core.head.start import Scatter
from cl_geometry.core.problem.problem import as_objective
from tests import oracle
from tests.strategies import any_weights, generators, metrics


def assert_gradient_is_the_slope(landscape, position):
    slope = approx_fprime(position, lambda own: landscape.evaluate(own).gap, 1e-7)
    assert landscape.evaluate(position).gradient == pytest.approx(slope, abs=1e-4, rel=1e-3)


@settings(max_examples=25)
@given(any_weights(largest=12), metrics, generators)
def test_descent_has_the_real_loss_and_its_gradient(W, metric, rng):
    X, A, rows = rng.normal(size=(len(W), 4)), rng.normal(size=(4, 3)) / 3, np.arange(len(W))
    batch = Batch(Block.of(as_objective(W), rows, rows, False, np.float64), X)
    landscape = HeadLandscape([batch], 0 * A, 0.5, metric == "cosine", 1e-6, penalty=0.2)
    expected = oracle.loss(X @ A, W, metric, 0.5) + 0.1 * np.sum(A**2)
    assert landscape.evaluate(A.ravel()).gap == pytest.approx(expected)
    assert_gradient_is_the_slope(landscape, A.ravel())


@pytest.mark.parametrize("metric", ["dot", "euclidean"])
@pytest.mark.parametrize("W", [w.clip([0, 1, 2, 2, 3]), w.clip(5, "rows"), w.siglip(5, -1.0)])
def test_two_towers_have_the_loss_of_evaluate(W, metric):
    rng, rows = np.random.default_rng(0), np.arange(5)
    Q, D, A = rng.normal(size=(5, 4)), rng.normal(size=(5, 3)), rng.normal(size=(4, 3)) / 3
    batch = Batch(Block.of(W, rows, rows, False, np.float64), Q, D)
    landscape = HeadLandscape([batch], A, 0.7, metric == "dot", 1e-6)
    expected = clg.evaluate((Q @ A, D), W, metric, temperature=0.7).loss
    assert landscape.evaluate(A.ravel()).gap == pytest.approx(expected)
    assert_gradient_is_the_slope(landscape, A.ravel() + 0.1)


@settings(max_examples=25)
@given(any_weights(largest=12), st.sampled_from([2, 20]), generators)
def test_the_start_solves_the_eigenproblem_of_plain_loops(W, width, rng):
    X, P = rng.normal(size=(len(W), width)), np.asarray(as_objective(W))
    X, P = X - X.mean(axis=0), P / np.maximum(P.sum(axis=1, keepdims=True), 1e-300)
    apart = sum(P[i, j] * np.outer(X[i] - X[j], X[i] - X[j]) for i, j in np.ndindex(P.shape)) / 2
    shrunk = 0.7 * apart + 0.3 * apart.trace() / width * np.eye(width)
    ratios = scipy.linalg.eigh(X.T @ (P + P.T) @ X / 2, shrunk, eigvals_only=True)
    start = Scatter.of(X, as_objective(W), np.ones(width)).start(0.3)
    identity = np.eye(len(start.ratios))  # It is smaller if there are more columns than rows.
    assert np.sort(np.pad(start.ratios, (0, width - len(identity)))) == pytest.approx(
        ratios, abs=1e-6
    )
    assert start.axes.T @ shrunk @ start.axes / P.sum() == pytest.approx(identity, abs=1e-6)


def test_for_classes_the_start_spans_what_lda_does():
    rng, labels = np.random.default_rng(0), np.arange(60) % 3
    X = 3 * rng.normal(size=(3, 6))[labels] + rng.normal(size=(60, 6))
    peer = LinearDiscriminantAnalysis(solver="eigen").fit(X, labels)
    start = Scatter.of(X, w.supcon(labels), np.ones(6)).start(0)
    assert start.useful == 2
    assert scipy.linalg.subspace_angles(start.axes[:, :2], peer.scalings_[:, :2]).max() < 1e-6


def test_the_head_of_two_towers_is_the_optimum_that_cvxpy_finds():
    rng = np.random.default_rng(0)
    D, relevant = oracle.unit(rng.normal(size=(12, 4))), rng.integers(12, size=45)
    Q = oracle.unit(np.roll(D[relevant], 1, axis=1) + D[relevant] + 0.1 * rng.normal(size=(45, 4)))
    head = clg.ContrastiveHead(temperature=0.2, penalty=0.05)
    head.fit((Q, D), w.two_tower(np.eye(12)[relevant], "rows"))
    A = cp.Variable((4, 4))
    logits = Q @ A @ D.T / 0.2
    loss = cp.sum(cp.log_sum_exp(logits, axis=1) - logits[np.arange(45), relevant]) / 45
    objective = loss + 0.025 * cp.sum_squares(A - np.eye(4))
    best = cp.Problem(cp.Minimize(objective)).solve(cp.CLARABEL, canon_backend="SCIPY")
    A.value = head.components_.T
    assert objective.value == pytest.approx(best, abs=1e-6)
    assert head.summary_.certainty == "proved"
    assert head.column_components_.tolist() == np.eye(4).tolist()
    assert "your index stays valid" in " ".join(str(head).split())


def test_blocks_keep_positives_together(monkeypatch):
    monkeypatch.setattr(limits, "HEAD_BLOCK", 300)
    ring = np.random.default_rng(0).permutation(1_200)
    graph = scipy.sparse.coo_array((np.ones(1_200), (ring, np.roll(ring, 1)))).tocsr()
    for W in w.ntxent(600), w.supcon(np.arange(1_200) % 50), as_objective(graph + graph.T):
        blocks = list(mixed_rows(W))
        assert sorted(np.concatenate(blocks)) == list(range(1_200))
        assert min(np.asarray(W[rows]).any(axis=1).mean() for rows in blocks) > 0.98
