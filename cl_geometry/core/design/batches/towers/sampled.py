"""The expected loss of any two towers, from a solve and from batches that are drawn."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from cl_geometry.base import tolerances
from cl_geometry.base.arrays import Floats, Indices, Singles, members, unit_rows
from cl_geometry.base.budget import Budget
from cl_geometry.core.design.batches.drawn import Batch, Batching
from cl_geometry.core.design.batches.towers.matched import Expectation
from cl_geometry.core.distance.analysis import analyse
from cl_geometry.core.problem.problem import Problem
from cl_geometry.core.problem.tower_pairs import TowerPairs, collapsed_loss, logits_between
from cl_geometry.core.realize import solve
from cl_geometry.core.solvers.block_points import BlockPoints
from cl_geometry.core.solvers.large.descents import descend_on_samples
from cl_geometry.core.solvers.options import SolveOptions
from cl_geometry.core.solvers.towers.loss import TowerLoss

_SCORED_PAIRS = 2**21  # of one batch; past this, only some of its anchors are scored
_PASSES, _BATCHES_IN_A_PASS, _WORK = 60, 8, 2e11  # the last in pairs × (dim + 40)
_RATE = 0.2  # in kernel widths; the start is good, and batches are noisy


def of_solved_pairs(
    problem: Problem,
    batching: Batching,
    batches: Sequence[Batch],
    fitted: Indices,
    options: SolveOptions,
) -> tuple[Expectation, int | None]:
    """Score the optimum of all the pairs, and that optimum after descent on other batches.

    Also return the width, which is set if there are too many pairs to solve without one.
    """
    geometry = solve(problem, analyse(problem.weights), options)
    dim = geometry.dim if geometry.solution.limited else problem.dim
    start = geometry.rows(members(problem.weights.class_index))
    scored = _Scored(problem, batches, options.seed)
    floors, gaps, assumed = scored.means(None), scored.means(start), "the optimum of all the pairs"
    if gaps.mean() > tolerances.CERTIFIED and geometry.dim > 1:
        moved = scored.means(_descend_on_batches(problem, start, batching, fitted, options))
        if moved.mean() < gaps.mean():
            gaps, assumed = moved, f"{assumed}, after descent on other batches"
    error = np.std([floors, floors + gaps], axis=1, ddof=1).max() / math.sqrt(len(batches))
    floor, gap = float(floors.mean()), float(gaps.mean())
    log_positives = floor if problem.tower_weights.bias is None else scored.log_positives()
    found = floor, gap, 0.0, scored.collapsed_loss(), float(error), assumed, log_positives
    return Expectation(*found), dim


@dataclass(frozen=True)
class _Scored:
    problem: Problem
    batches: Sequence[Batch]
    seed: int

    def means(self, points: Floats | None) -> Floats:
        """Return each batch's gap at a point for each class, or with no points its floor."""
        rng = np.random.default_rng(self.seed)
        return np.array([self._mean(batch, points, rng) for batch in self.batches])

    def log_positives(self) -> float:
        """Return the floor that these batches would have under a softmax."""
        softmax = replace(self.problem, weights=replace(self.problem.tower_weights, bias=None))
        return float(replace(self, problem=softmax).means(None).mean())

    def collapsed_loss(self) -> float:
        weights, temperature = self.problem.tower_weights, self.problem.similarity.temperature
        if weights.bias is None:
            return float(np.mean([math.log(len(batch.rows)) for batch in self.batches]))
        parts = (weights[batch.rows[: batch.anchors], batch.rows] for batch in self.batches)
        return float(np.mean([collapsed_loss(part, temperature) for part in parts]))

    def _mean(self, batch: Batch, points: Floats | None, rng: np.random.Generator) -> float:
        weights, temperature = self.problem.tower_weights, self.problem.similarity.temperature
        counts = [batch.counts(weights.class_index[tower.samples]) for tower in weights.towers]
        classes, sizes, anchors = map(np.concatenate, zip(*counts, strict=True))
        towers = None if points is None else (points[counts[0][0]], points[counts[1][0]])
        pairs = TowerPairs(weights, classes, sizes, towers and logits_between(towers, temperature))
        means = []
        for tower in weights.anchor_towers:
            groups = pairs.towers[tower].start + np.flatnonzero(anchors[pairs.towers[tower]])
            chosen = rng.permutation(groups)[: _SCORED_PAIRS // len(classes) + 16]
            means.append(
                np.average(pairs.unscaled_terms(chosen, Budget())[0], weights=anchors[chosen])
            )
        return float(np.mean(means))


def _descend_on_batches(
    problem: Problem, start: Floats, batching: Batching, steps: Indices, options: SolveOptions
) -> Floats:
    weights, similarity = problem.tower_weights, problem.similarity
    work = math.prod(min(batching.rows, size) for size in weights.table_shape) * (
        start.shape[1] + 40
    )
    count = int(np.clip(_WORK / (_PASSES * work), 1, _BATCHES_IN_A_PASS))
    rng = np.random.default_rng([options.seed, 1])
    batches = batching.batches(np.resize(steps, _PASSES * count), rng)

    def gradient_at(points: Singles) -> Singles:
        total = np.zeros_like(points)
        for _ in range(count):
            rows = next(batches).rows
            part = weights[rows, rows]
            classes = weights.class_index[np.append(rows, len(weights) + rows)][
                members(part.class_index)
            ]
            own = BlockPoints.collapsed(points[classes].astype(np.float64))
            total[classes] += (
                TowerLoss.of_classes(part).at_points(own, similarity.sharpness)[1].centres
            )
        return total

    with Budget(progress=options.progress) as budget:
        moved = descend_on_samples(
            start.astype(np.float32), gradient_at, similarity, _PASSES, _RATE, budget
        )
    return unit_rows(moved.astype(np.float64))
