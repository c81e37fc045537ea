"""The mean loss of many batches at once, for one point on each of at most a thousand classes.

A batch is then a row of counts, and all batches share one table of exponentials.
"""

import math
from dataclasses import dataclass

import numpy as np

from cl_geometry.base.arrays import EVERY, Floats, squared_norms
from cl_geometry.base.budget import Budget
from cl_geometry.core.design.batches.batching import Batch
from cl_geometry.core.problem.problem import Problem
from cl_geometry.core.problem.similarity import Similarity
from cl_geometry.core.solvers.descent import Iterate, Progress, Stop, descend
from cl_geometry.core.solvers.large.descents import along_sphere, projected
from cl_geometry.core.solvers.scaling import Scaling

_LEAST_LOG = -600.0  # so that no sum of exponentials underflows
_WORK = 1e11  # in multiplications, for the whole descent
_PROGRESS = 3e-4


@dataclass(frozen=True)
class CountedLoss:
    similarity: Similarity
    candidates: Floats  # batches × classes
    shares: Floats  # each class's share of the anchors in a batch, over the number of batches
    target: Floats  # classes × classes: the probability of each pair of different classes
    entropy: float
    left_out: np.ndarray | None  # classes × classes
    rounding = 1e-13

    @classmethod
    def of(cls, problem: Problem, batches: list[Batch]) -> "CountedLoss":
        weights = problem.weights
        candidates, anchors = np.zeros((2, len(batches), weights.class_count))
        for row, batch in enumerate(batches):
            classes = weights.class_index[batch.rows]
            candidates[row] = np.bincount(classes, minlength=weights.class_count)
            anchors[row] = np.bincount(classes[: batch.anchors], minlength=weights.class_count)
        logs = weights.log_table()
        present = logs > -np.inf
        logs = np.maximum(
            logs - np.nan_to_num(logs.max(axis=1, keepdims=True), neginf=0), _LEAST_LOG
        )
        table = np.exp(logs) * present
        totals = _row_sums(candidates, table)
        anchors *= totals > 0
        anchors /= np.maximum(anchors.sum(axis=1, keepdims=True), 1)
        shares, totals = anchors / (anchors.sum() or 1), np.where(totals > 0, totals, 1)
        entropy = np.vdot(shares, np.log(totals) - _row_sums(candidates, table * logs) / totals)
        target = table * ((shares / totals).T @ candidates)
        np.fill_diagonal(target, 0)
        left_out = weights.sides[0].left_out
        mask = None if left_out is None else left_out(EVERY, EVERY)
        return cls(problem.similarity, candidates, shares, target, float(entropy), mask)

    def project(self, position: Floats) -> Floats:
        return projected(position.reshape(len(self.target), -1).copy(), self.similarity).ravel()

    def evaluate(self, position: Floats) -> Iterate:
        points, sharpness = position.reshape(len(self.target), -1), self.similarity.sharpness
        norms = squared_norms(points)
        logits = np.minimum(sharpness * (2 * points @ points.T - norms - norms[:, None]), 0)
        np.fill_diagonal(logits, 0)
        table = np.exp(np.maximum(logits, _LEAST_LOG))
        if self.left_out is not None:
            table[self.left_out] = 0
        totals = np.maximum(_row_sums(self.candidates, table), 1e-280)
        gap = np.vdot(self.shares, np.log(totals)) - np.vdot(self.target, logits) - self.entropy
        residuals = table * ((self.shares / totals).T @ self.candidates) - self.target
        np.fill_diagonal(residuals, 0)
        residuals = residuals + residuals.T
        gradient = 2 * sharpness * (residuals @ points - residuals.sum(axis=1)[:, None] * points)
        gradient = along_sphere(gradient, points, self.similarity)
        return Iterate(position, max(float(gap), 0.0), gradient.ravel(), math.inf)

    def minimise(self, start: Floats, budget: Budget) -> Floats:
        here, (count, dim) = self.evaluate(self.project(start.ravel())), start.shape
        masses = self.shares.sum(axis=0) + self.candidates.sum(axis=0) / self.candidates.sum()
        stiffness = (
            2 * self.similarity.sharpness * (masses + 0.01 / count) * (min(here.gap, 1) + 1e-4)
        )
        scaling = Scaling(np.repeat(np.sqrt((here.gap + self.rounding) / stiffness), dim))
        steps = int(
            np.clip(_WORK / (2 * (count**2 + 100 * count) * (len(self.shares) + dim)), 15, 500)
        )
        limits = 0.1 * self.similarity.width, self.similarity.width
        last = descend(
            self,
            here,
            scaling,
            limits,
            Stop(steps, progress=Progress(_PROGRESS)),
            budget,
            "descending on batches",
        )
        return last.position.reshape(start.shape)


def _row_sums(candidates: Floats, table: Floats) -> Floats:
    """Sum the table over the other rows of each batch, for an anchor of each class."""
    between = table - np.diag(table.diagonal())
    return candidates @ between.T + np.maximum(candidates - 1, 0) * table.diagonal()
