"""The definitions, written out on n × n matrices and with none of the package's code."""

import itertools
import math
import warnings

import cvxpy as cp
import numpy as np


def labels_of(sizes):
    return np.repeat(np.arange(len(sizes)), sizes)


def long_tail(classes, largest, smallest):
    return np.round(np.geomspace(largest, smallest, classes)).astype(int)


def unit(rows):
    rows = np.asarray(rows, dtype=float)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def squared_distances(rows):
    rows = np.asarray(rows, dtype=float).reshape(len(rows), -1)
    return ((rows[:, None] - rows) ** 2).sum(axis=2)


def upper(matrix):
    return np.asarray(matrix)[np.triu_indices(len(matrix), 1)]


def cosines(rows):
    return upper(unit(rows) @ unit(rows).T)


def logits(Z, metric, temperature):
    return (unit(Z) @ unit(Z).T if metric == "cosine" else -squared_distances(Z)) / temperature


def cross_entropies(s, W):
    """Of each anchor's normalised weights against its softmax, by plain loops."""
    values = {}
    for i, row in enumerate(np.asarray(W, dtype=float)):
        others = [j for j in range(len(row)) if j != i]
        total = sum(row[j] for j in others)
        if total > 0:
            top = max(s[i, j] for j in others)
            log_sum = top + math.log(sum(math.exp(s[i, j] - top) for j in others))
            values[i] = sum(row[j] / total * (log_sum - s[i, j]) for j in others if row[j])
    return values


def loss(Z, W, metric="cosine", temperature=0.1):
    return np.mean(list(cross_entropies(logits(Z, metric, temperature), W).values()))


def entropies(W):
    with np.errstate(divide="ignore"):
        return cross_entropies(np.log(np.asarray(W, dtype=float)), W)


def bound(W):
    return np.mean(list(entropies(W).values()))


def normalised(W):
    W = np.asarray(W, dtype=float) * (1 - np.eye(len(W)))
    totals = W.sum(axis=1, keepdims=True)
    return W / np.where(totals > 0, totals, 1)


def slack(Z, W, temperature):
    """-n λ_min(S): how far below the loss of Z the optimum on the sphere could be."""
    G, P = unit(Z) @ unit(Z).T, normalised(W)
    Q = normalised(np.exp((G - 1) / temperature)) * P.any(axis=1, keepdims=True)
    M = (Q - P + Q.T - P.T) / (2 * temperature * P.any(axis=1).sum())
    return -len(G) * np.linalg.eigvalsh(M - np.diag((M * G).sum(axis=1)))[0]


def cone_optimum(W, metric="cosine", temperature=0.1):
    """The optimal loss from a cone solver on the full Gram matrix, with no reduction."""
    P, n = normalised(W), len(W)
    G, terms = cp.Variable((n, n), PSD=True), []
    for i in np.flatnonzero(P.any(axis=1)):
        others = np.delete(np.arange(n), i)
        s = G[i] if metric == "cosine" else 2 * G[i] - cp.diag(G)
        s = s[others] / temperature
        terms.append(cp.log_sum_exp(s) - P[i, others] @ s)
    constraints = [cp.diag(G) == 1] if metric == "cosine" else []
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Solution may be inaccurate")
        problem = cp.Problem(cp.Minimize(sum(terms) / len(terms)), constraints)
        return problem.solve(solver=cp.CLARABEL, max_step_fraction=0.9)


def best_signs(W, temperature):
    """The least loss on the sphere in one dimension, by trying every assignment."""
    choices = itertools.product([1.0, -1.0], repeat=len(W) - 1)
    return min(loss(np.array([1, *z])[:, None], W, "cosine", temperature) for z in choices)
