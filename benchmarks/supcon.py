"""SupCon under imbalance, from labels to certified prototypes."""

from collections.abc import Iterator

import cvxpy as cp
import numpy as np
from scipy.optimize import root

import cl_geometry as clg
from benchmarks.measure import Row, duration, eigendecomposition_seconds, long_tail, timed


def certified(labels: np.ndarray, temperature: float = 0.1) -> clg.Geometry:
    geometry = clg.realize(clg.weights.supcon(labels), temperature=temperature, progress=False)
    assert geometry.certified
    assert len(geometry.prototypes) == len(geometry.classes)
    return geometry


def cone_loss(sizes: np.ndarray, temperature: float) -> float:
    """The K × K problem for collapsed classes, by SCS at its default accuracy."""
    gram = cp.Variable((len(sizes),) * 2, PSD=True)
    rows = cp.log_sum_exp((gram - 1) / temperature + np.log(sizes - np.eye(len(sizes))), axis=1)
    problem = cp.Problem(cp.Minimize(sizes / sizes.sum() @ rows), [cp.diag(gram) == 1])
    return problem.solve(solver=cp.SCS)


def exact_cosines(sizes: np.ndarray, tau: float) -> np.ndarray:
    """The optimality conditions, one pair for each class, solved by MINPACK."""
    off = 1 - np.eye(len(sizes))

    def cosines(unknowns: np.ndarray) -> np.ndarray:
        a, log_z = np.split(unknowns, 2)
        return 1 - off + off * tau * (np.add.outer(a, a) - np.logaddexp.outer(-log_z, -log_z))

    def residuals(unknowns: np.ndarray) -> np.ndarray:
        (a, log_z), gram = np.split(unknowns, 2), cosines(unknowns)
        sums, null = sizes - 1 + off * np.exp((gram - 1) / tau) @ sizes, sizes * np.exp(a)
        return np.append(gram @ null / null.mean(), np.log(sums) - log_z)

    log_z = np.log(sizes - 1 + (sizes.sum() - sizes) * np.exp(-1 / tau))
    solved = root(residuals, np.append((np.log(2) - log_z) / 2, log_z), tol=1e-14).x
    assert np.abs(residuals(solved)).max() < 1e-11
    assert np.linalg.eigvalsh(cosines(solved))[0] > -1e-10
    return cosines(solved)


def run() -> Iterator[Row]:
    labels = long_tail(100, 500, 5)
    sizes = np.bincount(labels)
    ours, geometry = timed(lambda: certified(labels), repeats=21)
    theirs, loss = timed(lambda: cone_loss(sizes, 0.1))
    assert abs(loss - geometry.loss) < 1e-3
    yield (
        "SupCon, 100 classes of 500 down to 5, τ = 0.1",
        f"{theirs / ours:,.0f}× faster than cvxpy with SCS "
        f"({duration(ours)} against {duration(theirs)})",
    )

    errors = []
    for tau in np.geomspace(0.02, 1, 9):
        prototypes = certified(labels, tau).prototypes
        errors.append(np.abs(prototypes @ prototypes.T - exact_cosines(sizes, tau)).max())
    yield "its cosines at nine τ from 0.02 to 1", f"within {max(errors):.0e} of the exact ones"

    yield against_eigendecompositions(1000, 1280, 5, repeats=7)


def against_eigendecompositions(classes: int, largest: int, smallest: int, repeats: int) -> Row:
    labels = long_tail(classes, largest, smallest)
    ours, _ = timed(lambda: certified(labels), repeats)
    unit = eigendecomposition_seconds(classes, repeats)
    return (
        f"SupCon, {classes:,} classes of {largest:,} down to {smallest}, τ = 0.1",
        f"the time of {ours / unit:.2g} eigendecompositions "
        f"({duration(ours)} against {duration(unit)})",
    )
