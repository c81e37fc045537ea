"""The best embedding found in a given dimension, where the problem is no longer convex."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from cl_geometry.base import limits, tolerances
from cl_geometry.base.arrays import (
    Floats,
    Indices,
    means_by,
    members,
    padded,
    ranks_within,
    unit_rows,
)
from cl_geometry.base.budget import Budget
from cl_geometry.base.wording import counted
from cl_geometry.core.problem.block_embedding import BlockEmbedding
from cl_geometry.core.problem.similarity import Similarity
from cl_geometry.core.solvers import landmarks
from cl_geometry.core.solvers.block_loss import BlockLoss
from cl_geometry.core.solvers.certificate import block_cosines, certify, pins_shape
from cl_geometry.core.solvers.descent import Iterate, descend, evaluate
from cl_geometry.core.solvers.one_dimension import best_signs
from cl_geometry.core.solvers.scaling import on_principal_axes
from cl_geometry.core.solvers.solution import NO_MINIMISER, UNRESOLVED, Solution
from cl_geometry.core.solvers.starts import projected, spectral
from cl_geometry.core.weights.lazy import Weights

# In the units of BlockLoss.work: for all starts together, and for the best one after that.
_WORK_ON_STARTS, _WORK_ON_BEST = 1e10, 5e10
_TRIAL_ITERATIONS, _ROUND, _MOST_STARTS = 200, 300, 24
_JITTER = 0.01  # in kernel widths: enough to leave a saddle point, too little to leave a basin


def _needs_landmarks(weights: Weights, forced: bool) -> bool:
    """Whether to go through landmarks. Refuses a problem that is too large for both routes."""
    if weights.log_epsilon is None:
        limit = limits.DIRECT_LABELS if weights.labelled else limits.DIRECT_CLASSES
        return forced or weights.class_count > limit
    if forced:
        raise ValueError("method='landmarks' needs continuous labels: classes have no neighbours")
    if weights.class_count > limits.DIRECT_CLASSES:
        raise ValueError(
            f"W has {weights.class_count:,} classes, past the limit of {limits.DIRECT_CLASSES:,} "
            "for a solve in limited dimension; use dim=None, or a subset W[index]"
        )
    return False


@dataclass(frozen=True, eq=False)
class Search:
    """A search in ``dim`` dimensions. Samples are tied into cells that move as one point."""

    weights: Weights
    similarity: Similarity
    dim: int
    rng: np.random.Generator
    budget: Budget
    force_landmarks: bool = False

    def best(self, hints: Sequence[BlockEmbedding]) -> Solution:
        """The best of several starts, of which the ``hints`` are some."""
        if _needs_landmarks(self.weights, self.force_landmarks):
            return self._through_landmarks(hints, None)
        weights, cells = self.weights, self.weights.class_index
        smooth = weights.labelled and weights.positive and weights.log_epsilon is None
        if smooth and not hints and weights.class_count > 2 * limits.LANDMARKS:
            # Few steps are affordable at this size, and landmarks bring the start much closer.
            hints = [self._through_landmarks([], None).arrangement]
        loss = self._loss(cells)
        found, starts = self._from_many(loss, members(cells), hints)
        split = self._split(loss, found)
        if split is not None:
            cells, loss, found = split
        return self._solution(loss, found, cells, f"descent, best of {counted(starts, 'start')}")

    def nearest(self, embedding: Floats) -> Solution:
        """The optimum reached by descending from an embedding of the samples."""
        if _needs_landmarks(self.weights, self.force_landmarks):
            return self._through_landmarks([], embedding)
        few = len(self.weights) <= limits.SPLIT_POINTS
        cells = np.arange(len(self.weights)) if few else self.weights.class_index
        loss = self._loss(cells)
        found = self._polish(loss, self._jittered(means_by(cells, embedding), 1e-4))
        return Solution(self._arrangement(found, loss, cells), "descent")

    @property
    def _infimum(self) -> float:
        """Off the sphere, zeros let points drift apart for ever, so this gap ends the search."""
        return 0.0 if self.similarity.spherical or self.weights.positive else tolerances.INFIMUM

    def _loss(self, cells: Indices) -> BlockLoss:
        sizes, classes = np.bincount(cells), self.weights.class_index[members(cells)]
        return BlockLoss.of_labels(self.weights, classes, np.ones_like(sizes), sizes)

    def _jittered(self, points: Floats, amount: float = _JITTER) -> Floats:
        """Coordinates for descent: the points, moved a little, and radii of zero."""
        width = min(self.similarity.sharpness**-0.5, 1 if self.similarity.spherical else math.inf)
        noise = self.rng.normal(size=points.shape) * (amount * width / math.sqrt(self.dim))
        return padded(points + noise, self.dim + 1)

    def _descend(self, loss: BlockLoss, start: Floats, iterations: int) -> Iterate:
        if self.similarity.spherical and self.dim == 1:
            return best_signs(loss, self.similarity, start[:, 0], self.budget)
        for done in range(0, iterations, _ROUND):  # each round rescales, on the principal axes
            steps, before = min(_ROUND, iterations - done), self.budget.spent
            start = on_principal_axes(loss, start)
            found = descend(loss, self.similarity, start, steps, self.budget, enough=self._infimum)
            start = found.coordinates
            if self.budget.spent - before < steps:
                break
        return found

    def _polish(self, loss: BlockLoss, start: Floats) -> Iterate:
        iterations = int(np.clip(_WORK_ON_BEST / loss.work(self.dim), 20, 5_000))
        return self._descend(loss, start, self.budget.allow(iterations))

    def _from_many(
        self, loss: BlockLoss, samples: Indices, hints: Sequence[BlockEmbedding]
    ) -> tuple[Iterate, int]:
        affordable = _WORK_ON_STARTS / (_TRIAL_ITERATIONS * loss.work(self.dim))
        count = int(np.clip(affordable, 1, _MOST_STARTS))
        scale = 1.0 if self.similarity.spherical else 3 * self.similarity.sharpness**-0.5
        points = [
            projected(hint, samples, loss.sizes, self.similarity, self.dim, self.rng)
            for hint in hints
        ]
        if self.weights.log_epsilon is None and (count > len(points) or not points):
            points.append(scale * spectral(loss, self.dim, self.rng))
        while len(points) < count:
            points.append(scale * unit_rows(self.rng.normal(size=(len(loss), self.dim))))

        starts = [
            self._jittered(start, _JITTER if self.similarity.spherical else 0.1) for start in points
        ]
        if len(starts) > 1:
            trial = int(np.clip(affordable * _TRIAL_ITERATIONS, 10, _TRIAL_ITERATIONS))
            trials = (self._descend(loss, s, min(trial, self.budget.allow(trial))) for s in starts)
            starts = [min(trials, key=lambda iterate: iterate.gap).coordinates]
        return self._polish(loss, starts[0]), len(points)

    def _split(self, loss: BlockLoss, found: Iterate) -> tuple[Indices, BlockLoss, Iterate] | None:
        """Divide the classes that would rather spread, if that lowers the loss."""
        weights, sizes = self.weights, self.weights.class_sizes
        if sizes.max() == 1 or len(sizes) >= limits.SPLIT_POINTS:
            return None
        probe = found.coordinates.copy()
        probe[:, -1] = 1e-6 * (sizes > 1) * self.similarity.sharpness**-0.5
        restless = (
            evaluate(BlockLoss.of_classes(weights), self.similarity, probe).gradient[:, -1] < 0
        )
        if not restless.any():
            return None
        spare = (sizes - 1) * restless
        parts = 1 + spare * min(limits.SPLIT_POINTS - len(sizes), spare.sum()) // spare.sum()
        cells = (np.cumsum(parts) - parts)[weights.class_index]
        cells += ranks_within(weights.class_index) % parts[weights.class_index]
        finer = self._loss(cells)
        collapsed = BlockEmbedding.of_points(found.coordinates[:, :-1], weights.class_index)
        spread, _ = self._from_many(finer, members(cells), [collapsed])
        return (cells, finer, spread) if spread.gap < found.gap * (1 - 1e-7) else None

    def _through_landmarks(
        self, hints: Sequence[BlockEmbedding], embedding: Floats | None
    ) -> Solution:
        weights = self.weights
        chosen, nearest = landmarks.choose(weights, self.rng, self.budget)
        cells = nearest[weights.class_index]
        sizes = np.bincount(cells)
        loss = BlockLoss.of_labels(weights, chosen, np.ones_like(sizes), sizes)
        if embedding is None:
            found, _ = self._from_many(loss, members(weights.class_index)[chosen], hints)
        else:
            found = self._polish(loss, self._jittered(means_by(cells, embedding), 1e-4))
        anchored = landmarks.Landmarks(
            weights, self.similarity, chosen, sizes, found.coordinates[:, :-1]
        )
        points = anchored.place(nearest, self.budget)
        if not self.similarity.spherical:
            points -= weights.class_sizes @ points / len(weights)
        return Solution(
            BlockEmbedding.of_points(points, weights.class_index),
            f"approximate: descent on {len(chosen):,} weighted landmarks",
            converged=False,
            caveat=f"The optimum is approximate: it was solved on {len(chosen):,} landmarks, and "
            "the other samples were placed among them.",
        )

    def _arrangement(self, found: Iterate, loss: BlockLoss, cells: Indices) -> BlockEmbedding:
        points = found.coordinates[:, :-1]
        if not self.similarity.spherical:
            points = points - loss.sizes @ points / len(cells)
        return BlockEmbedding.of_points(points, cells)

    def _solution(self, loss: BlockLoss, found: Iterate, cells: Indices, method: str) -> Solution:
        spherical, temperature = self.similarity.spherical, self.similarity.temperature
        solution = Solution(self._arrangement(found, loss, cells), method, converged=False)
        if self._infimum and found.gap <= self._infimum:
            return replace(solution, caveat=NO_MINIMISER)
        if not pins_shape(loss, found.gap, temperature if spherical else 1.0):
            return replace(solution, caveat=UNRESOLVED)
        solution = replace(solution, converged=found.imbalance <= 1)
        if not spherical or len(loss) > limits.DIRECT_LABELS:
            return solution
        # The dimension may have been enough after all.
        certificate = certify(loss, block_cosines(loss, found.coordinates), temperature)
        return replace(solution, gap_bound=certificate.gap_bound)
