"""y-Aware with cosine on 2-D standard normal labels, which no closed form solves."""

from collections.abc import Iterator

import cvxpy as cp
import numpy as np

import cl_geometry as clg
from benchmarks.measure import Row, duration, eigendecomposition_seconds, timed

SIGMA, TEMPERATURE = 0.7, 0.3


def certified_loss(y: np.ndarray) -> float:
    geometry = clg.realize(clg.weights.y_aware(y, SIGMA), temperature=TEMPERATURE, progress=False)
    assert geometry.certified
    assert geometry.converged
    assert len(geometry.embedding) == len(y)
    return geometry.loss


def cone_loss(y: np.ndarray) -> float:
    n, W = len(y), np.asarray(clg.weights.y_aware(y, SIGMA))
    gram, off = cp.Variable((n, n), PSD=True), np.nonzero(1 - np.eye(n))
    logits = cp.reshape(gram[off], (n, n - 1), order="C") / TEMPERATURE
    target = (W / W.sum(axis=1, keepdims=True))[off].reshape(n, n - 1)
    loss = (cp.sum(cp.log_sum_exp(logits, axis=1)) - cp.sum(cp.multiply(target, logits))) / n
    return cp.Problem(cp.Minimize(loss), [cp.diag(gram) == 1]).solve(solver=cp.CLARABEL)


def against_clarabel(seed: int) -> tuple[float, float, float]:
    y = np.random.default_rng(seed).normal(size=(60, 2))
    ours, loss = timed(lambda: certified_loss(y), repeats=7)
    theirs, expected = timed(lambda: cone_loss(y))
    assert abs(loss - expected) < 1e-6
    return theirs / ours, ours, theirs


def run() -> Iterator[Row]:
    ratio, ours, theirs = min(against_clarabel(seed) for seed in range(3))
    yield (
        "y-Aware with cosine, n = 60, certified; the worst of 3 draws",
        f"{ratio:,.0f}× faster than cvxpy with Clarabel "
        f"({duration(ours)} against {duration(theirs)})",
    )
    draws = (np.random.default_rng(seed).normal(size=(500, 2)) for seed in range(3))
    ours = max(timed(lambda y=y: certified_loss(y), repeats=3)[0] for y in draws)
    unit = eigendecomposition_seconds(500, repeats=11)
    yield (
        "the same at n = 500",
        f"the time of {ours / unit:.0f} eigendecompositions "
        f"({duration(ours)} against {duration(unit)})",
    )
