"""Two towers: the certified optimum against cvxpy, Cranfield, and a million pairs."""

import subprocess
import sys
from collections.abc import Iterator

import numpy as np

import cl_geometry as clg
from benchmarks.measure import Row, duration, eigendecomposition_seconds, mebibytes, timed
from cl_geometry.datasets import load_cranfield

TEMPERATURE = 0.1


def certified_loss(W: object, direction: str) -> float:
    weights = clg.weights.two_tower(W, direction)
    geometry = clg.realize(weights, temperature=TEMPERATURE, progress=False)
    assert geometry.certified
    assert geometry.converged
    return geometry.loss


def cone_loss(W: np.ndarray, direction: str) -> float:
    import cvxpy as cp  # The process that measures memory should not load it.

    gram = cp.Variable((sum(W.shape),) * 2, PSD=True)
    logits, losses = gram[: len(W), len(W) :] / TEMPERATURE, []
    for weights, table in [(W, logits), (W.T, logits.T)][: 1 + (direction == "both")]:
        target = weights / weights.sum(axis=1, keepdims=True)
        total = cp.sum(cp.log_sum_exp(table, axis=1)) - cp.sum(cp.multiply(target, table))
        losses.append(total / len(weights))
    objective = cp.Minimize(sum(losses) / len(losses))
    return cp.Problem(objective, [cp.diag(gram) == 1]).solve(solver=cp.CLARABEL)


def against_clarabel(seed: int, direction: str) -> tuple[float, float, float]:
    """Each row has its own column, and a tenth of the others."""
    W = np.maximum(np.eye(30), np.random.default_rng(seed).random((30, 30)) < 0.1)
    ours, loss = timed(lambda: certified_loss(W, direction), repeats=9)
    theirs, expected = timed(lambda: cone_loss(W, direction))
    assert abs(loss - expected) < 1e-6
    return theirs / ours, ours, theirs


def million_pairs() -> None:
    """This runs in a process of its own, whose peak memory includes Python and the imports."""
    ids = np.random.default_rng(0).integers(300_000, size=10**6)
    for pairs in (10**6, ids):
        W = clg.weights.clip(pairs)
        seconds, _ = timed(lambda W=W: clg.loss_range(W, 4_096, temperature=0.05, dim=384))
    print(f"{mebibytes('VmHWM'):.0f} MiB for the whole process, and {duration(seconds)}")


def run() -> Iterator[Row]:
    for direction in ("rows", "both"):
        (low, *_), (ratio, ours, theirs), (high, *_) = sorted(
            against_clarabel(seed, direction) for seed in range(3)
        )
        yield (
            f"two towers, a sparse 30 × 30 W, {direction}, certified and converged; 3 draws",
            f"{low:.0f}× to {high:.0f}× faster than cvxpy with Clarabel; the median is "
            f"{ratio:.0f}× ({duration(ours)} against {duration(theirs)})",
        )
    try:
        relevance = load_cranfield().relevance
    except FileNotFoundError:
        yield "Cranfield's judgements", "skipped, as the data are missing"
    else:
        ours = timed(lambda: certified_loss(relevance, "rows"))[0]
        unit = eigendecomposition_seconds(1_625, repeats=3)
        yield (
            "Cranfield's 225 × 1,400 judgements, rows, certified and converged",
            f"the time of {ours / unit:.0f} eigendecompositions of size 1,625 "
            f"({duration(ours)} against {duration(unit)})",
        )
    code = "from benchmarks.two_towers import million_pairs; million_pairs()"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    yield (
        "`loss_range` for a million pairs, with and without repeats, B = 4,096",
        done.stdout.strip(),
    )
