"""Weights with pairs left out, beside whole matrices and plain loops over them."""

from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from hypothesis import strategies as st
from scipy import sparse
from scipy.special import logsumexp

import cl_geometry as clg
from tests.core.towers.oracle import solved
from tests.strategies import any_weights, generators


class Case(NamedTuple):
    weights: Any
    W: np.ndarray
    kept: np.ndarray
    direction: str | None = None  # None is one tower
    bias: float | None = None
    ranking_columns: int | None = None  # Later columns are hard negatives, and so no anchors.

    def lists(self):
        """For each side, each anchor's weights and the places of its candidates' logits."""
        rows = [
            (self.W[i, kept], (np.full(kept.sum(), i), np.flatnonzero(kept)))
            for i, kept in enumerate(self.kept)
        ]
        columns = [
            (self.W[kept, j], (np.flatnonzero(kept), np.full(kept.sum(), j)))
            for j, kept in enumerate(self.kept.T[: self.ranking_columns])
        ]
        sides = {"columns": [columns], "both": [rows, columns]}.get(self.direction, [rows])
        return [[one for one in side if one[0].any() or self.bias is not None] for side in sides]

    def mean(self, term):
        sides = self.lists()
        return sum(sum(term(*one) for one in side) / len(side) for side in sides) / len(sides)

    def loss_of_logits(self, logits):
        def term(w, places):
            s = logits[places] + (self.bias or 0)
            if self.bias is not None:
                return np.sum(np.logaddexp(0, s) - w * s)
            return logsumexp(s) - w @ s / w.sum()

        return self.mean(term)

    def loss(self, Z, temperature):
        towers = [
            own / np.linalg.norm(own, axis=1)[:, None] for own in (Z if self.direction else [Z])
        ]
        return self.loss_of_logits(towers[0] @ towers[-1].T / temperature)

    def entropic_bound(self):
        def entropy(p):
            return -p[p > 0] @ np.log(p[p > 0])

        if self.bias is None:
            return self.mean(lambda w, _: entropy(w / w.sum()))
        return self.mean(lambda w, _: entropy(w) + entropy(1 - w))

    def optimum(self, temperature):
        """The least loss over the Gram matrix of every sample, with no class merged."""
        first = len(self.W) * bool(self.direction)
        gram = cp.Variable((first + self.W.shape[1],) * 2, PSD=True)

        def term(w, places):
            if not len(w):
                return 0
            s = gram[places[0], first + places[1]] / temperature + (self.bias or 0)
            if self.bias is not None:
                return cp.sum(cp.logistic(s)) - w @ s
            return cp.log_sum_exp(s) - (w / w.sum()) @ s

        return solved(self.mean(term), [cp.diag(gram) == 1])

    def points(self, rng, dim=3):
        towers = [rng.normal(size=(size, dim)) for size in self.W.shape]
        return tuple(towers) if self.direction else towers[0]


def masked(loss, how, is_dense, has_zeros, rng):
    shape = rng.integers(2, 7, size=2)
    W = rng.uniform(0.05, 0.95, shape) * (rng.random(shape) < (0.5 if has_zeros else 1))
    kept = rng.random(shape) < 0.65
    W[0, 0], kept[0, 0], kept[-1, -1] = 0.9, True, False
    repeated = np.ix_(*(np.append(np.arange(size), rng.integers(size)) for size in shape))
    W, kept = W[repeated], kept[repeated]
    form = np.asarray if is_dense else sparse.coo_array
    direction, bias = ("rows", rng.uniform(-2, 1)) if loss == "sigmoid" else (loss, None)
    mask = {how: form(kept if how == "candidates" else ~kept)}
    weights = clg.weights.two_tower(form(W), direction, bias, **mask)
    return Case(weights, W * kept, kept, direction, bias)


def pairs_by_loops(documents, queries, negatives, direction, duplicates):
    said, columns = set(zip(queries, documents, strict=True)), [*documents, *negatives]
    relevant = np.array([[(query, column) in said for column in columns] for query in queries])
    W = np.eye(*relevant.shape, dtype=bool) if duplicates == "mask" else relevant
    return Case(None, W * 1.0, W | ~relevant, direction, None, len(queries))


def with_ids(direction, duplicates, rng):
    count = rng.integers(2, 7)
    documents, queries = (rng.integers(rng.choice([4, 99]), size=count).tolist() for _ in "dq")
    negatives = rng.integers(8, size=rng.integers(count + 2)).tolist()
    ids = {"query_ids": queries, "negative_ids": negatives, "duplicates": duplicates}
    case = pairs_by_loops(documents, queries, negatives, direction, duplicates)
    return case._replace(weights=clg.weights.clip(documents, direction, **ids))


def grouped(W, rng):
    dense = np.array(W, dtype=float)
    groups = rng.integers(3, size=len(dense))
    np.fill_diagonal(dense, 0)
    groups[np.argwhere(dense)[0]] = 0  # This leaves a positive pair.
    kept = np.equal.outer(groups, groups) & ~np.eye(len(dense), dtype=bool)
    return Case(clg.weights.within(W, groups), dense * kept, kept)


directions = st.sampled_from(["rows", "columns", "both"])
masks = st.builds(
    masked,
    directions | st.just("sigmoid"),
    st.sampled_from(["exclude", "candidates"]),
    st.booleans(),
    st.booleans(),
    generators,
)
pairs = st.builds(with_ids, directions, st.sampled_from(["positive", "mask"]), generators)
groups = st.builds(grouped, any_weights(12).filter(lambda W: np.any(W)), generators)
cases = masks | pairs | groups
