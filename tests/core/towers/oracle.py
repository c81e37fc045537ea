"""The losses of two towers on whole matrices, with none of the package's code."""

import warnings
from typing import NamedTuple

import cvxpy as cp
import numpy as np
from hypothesis import settings
from hypothesis import strategies as st
from scipy.special import log_softmax

import cl_geometry as clg
from tests.strategies import generators

directions = st.sampled_from(["rows", "columns", "both"])
fewer = settings(max_examples=settings().max_examples // 2)


class Case(NamedTuple):
    W: np.ndarray
    direction: str = "both"
    bias: float | None = None

    @property
    def weights(self):
        return clg.weights.two_tower(*self)

    def sides(self, logits):
        both = [(self.W, logits), (self.W.T, logits.T)]
        return {"rows": both[:1], "columns": both[1:], "both": both}[self.direction]

    def loss(self, U, V, temperature):
        U, V = (Z / np.linalg.norm(Z, axis=1, keepdims=True) for Z in (U, V))
        return self.loss_of_logits(U @ V.T / temperature)

    def slopes(self, cosines, temperature):
        """The loss's derivative by each cosine, from central differences."""
        steps = 1e-5 * np.eye(cosines.size).reshape(-1, *cosines.shape)
        losses = [
            [self.loss_of_logits((cosines + sign * step) / temperature) for step in steps]
            for sign in (1, -1)
        ]
        return np.subtract(*losses).reshape(cosines.shape) / 2e-5

    def loss_of_logits(self, logits):
        if self.bias is not None:
            logits = logits + self.bias
            return (np.logaddexp(0, logits) - self.W * logits).sum() / len(logits)
        return np.mean(
            [
                np.mean(
                    [-w @ log_softmax(s) / w.sum() for w, s in zip(*side, strict=True) if w.any()]
                )
                for side in self.sides(logits)
            ]
        )

    def optimum(self, temperature):
        """The least loss over the Gram matrix of every sample, with no class merged."""
        rows = len(self.W)
        gram = cp.Variable((sum(self.W.shape),) * 2, PSD=True)
        logits = gram[:rows, rows:] / temperature
        if self.bias is not None:
            logits = logits + self.bias
            return solved(
                cp.sum(cp.logistic(logits) - cp.multiply(self.W, logits)) / rows,
                [cp.diag(gram) == 1],
            )
        losses = []
        for W, s in self.sides(logits):
            anchors = np.flatnonzero(W.any(axis=1))
            p = W[anchors] / W[anchors].sum(axis=1, keepdims=True)
            total = cp.sum(cp.log_sum_exp(s[anchors], axis=1)) - cp.sum(cp.multiply(p, s[anchors]))
            losses.append(total / len(anchors))
        return solved(sum(losses) / len(losses), [cp.diag(gram) == 1])

    def max_norm(self):
        """The least common diagonal of a Gram matrix whose cross block attains the bound."""
        rows, columns = self.W.shape
        gram, norm = cp.Variable((rows + columns,) * 2, PSD=True), cp.Variable()
        if self.bias is None:
            shape = {"rows": (rows, 1), "columns": (1, columns), "both": (1, 1)}[self.direction]
            shift = np.ones((rows, shape[0])) if shape[0] == 1 else np.eye(rows)
            spread = np.ones((1, columns)) if shape[1] == 1 else np.eye(columns)
            logits = np.log(self.W) + shift @ cp.Variable(shape) @ spread
        else:
            logits = np.log(self.W / (1 - self.W)) - self.bias
        return solved(norm, [cp.diag(gram) == norm, gram[:rows, rows:] == logits])


def solved(objective, constraints):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Solution may be inaccurate")
        return cp.Problem(cp.Minimize(objective), constraints).solve(solver=cp.CLARABEL)


def _case(kind, loss, rng):
    rows, columns = rng.integers(2, 6, size=2)
    dense = rng.uniform(0.05, 0.95, (rows, columns))
    sparse = dense * (rng.random(dense.shape) < 0.4)
    sparse[0, 0] = 1
    ids = [np.append(0, rng.integers(5, size=size + 1)) for size in (rows, columns)]
    W = {
        "positive": dense,
        "sparse": sparse,
        "repeated": sparse[np.ix_(ids[0] % rows, ids[1] % columns)],
        "matched": 1.0 * np.equal.outer(*ids),
        "empty row": dense * (np.arange(rows) > 0)[:, None],
    }[kind]
    return Case(W, "rows", rng.uniform(-3, 1)) if loss == "sigmoid" else Case(W, loss)


def cases(*kinds):
    kinds = kinds or ("positive", "sparse", "repeated", "matched", "empty row")
    losses = st.sampled_from(["rows", "columns", "both", "sigmoid"])
    return st.builds(_case, st.sampled_from(kinds), losses, generators)
