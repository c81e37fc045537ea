"""A small problem in a given dimension, where it is not convex: many starts, in float64."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Generic, Self

import numpy as np

from cl_geometry.base import limits, tolerances
from cl_geometry.base.arrays import (
    Floats,
    Indices,
    members,
    ranks_within,
    unit_rows,
)
from cl_geometry.base.budget import Budget
from cl_geometry.base.wording import counted
from cl_geometry.core.problem.block_embedding import BlockEmbedding
from cl_geometry.core.problem.problem import Problem
from cl_geometry.core.problem.similarity import Similarity
from cl_geometry.core.solvers.block_descent import BlockLandscape, Found, Loss, PointLandscape
from cl_geometry.core.solvers.block_loss import BlockLoss
from cl_geometry.core.solvers.block_points import BlockPoints
from cl_geometry.core.solvers.certificate import pins_shape
from cl_geometry.core.solvers.descent import Progress, Stop
from cl_geometry.core.solvers.one_dimension import best_signs
from cl_geometry.core.solvers.scaling import on_principal_axes
from cl_geometry.core.solvers.solution import NO_GAIN, NO_MINIMISER, UNRESOLVED, Job, Solution
from cl_geometry.core.solvers.starts import projected, spectral
from cl_geometry.core.weights.lazy import Weights

# These amounts are in the units of BlockLoss.work. They are for all starts together, for those of
# classes that were divided, and for the best start after that.
_WORK_ON_STARTS, _WORK_ON_SPLITS, _WORK_ON_BEST = 1e10, 3e9, 5e10
_TRIAL_ITERATIONS, _ROUND, _MOST_STARTS = 200, 300, 24
_ALIKE_TRIALS, _ALIKE = 3, 5e-3  # So many trials within this share of the least gap end the trials.
_JITTER = 0.01  # in kernel widths: enough to leave a saddle point, too little to leave a basin


def solve_precisely(job: Job) -> Solution:
    return Search.of(job.problem, job.seed, job.budget, job.wider_gap).best(job.starts)


@dataclass(frozen=True, eq=False)
class PointSearch(ABC, Generic[Loss]):
    """A search in ``dim`` dimensions. Samples are tied into cells that move as one point."""

    weights: Weights
    similarity: Similarity
    dim: int
    rng: np.random.Generator
    budget: Budget
    wider_gap: float  # that of the optimum in more dimensions, or 0 if it is not known

    fewest_steps: ClassVar[int] = 20  # from the best start, however large the problem is
    seeks_shape: ClassVar[bool] = True

    @classmethod
    def of(cls, problem: Problem, seed: int, budget: Budget, wider_gap: float = 0.0) -> Self:
        rng = np.random.default_rng(seed)
        return cls(problem.weights, problem.similarity, problem.width(), rng, budget, wider_gap)

    @abstractmethod
    def landscape(self, cells: Indices) -> PointLandscape[Loss]:
        """Build the loss with one point for each cell."""

    @abstractmethod
    def starts(
        self, loss: Loss, samples: Indices, hints: Sequence[BlockEmbedding], count: int
    ) -> list[Floats]:
        """Return about ``count`` sets of starting points, with a row for each of ``samples``."""

    def best(self, hints: Sequence[BlockEmbedding]) -> Solution:
        """Descend from several starts, including the ``hints``, and return the best result."""
        cells = self.weights.class_index
        landscape = self.landscape(cells)
        found, starts = self._from_many(landscape, members(cells), hints, _WORK_ON_STARTS)
        split = self.split(landscape, found)
        if split is not None:
            cells, landscape, found = split
        return self._solution(
            landscape, found, cells, f"descent, best of {counted(starts, 'start')}"
        )

    def nearest(self, points: Floats, cells: Indices) -> BlockEmbedding:
        """Descend to a local optimum from a given point for each cell of samples."""
        landscape = self.landscape(cells)
        return self._embedding(
            self._polish(landscape, self._jittered(points, 1e-4)), landscape.loss, cells
        )

    @property
    def _infimum(self) -> float:
        """Off the sphere, zeros let points drift apart for ever, so this gap ends the search."""
        return 0.0 if self.similarity.spherical or self.weights.positive else tolerances.INFIMUM

    def _jittered(self, points: Floats, amount: float = _JITTER) -> BlockPoints:
        """Move each point a little, so that descent does not start on a saddle."""
        noise = self.rng.normal(size=points.shape) * (
            amount * self.similarity.width / math.sqrt(self.dim)
        )
        return BlockPoints.collapsed(points + noise)

    def _progress(self, loss: Loss, free_work: float) -> Progress | None:
        """A user who sets the number of steps gets them all."""
        if self.budget.max_iterations is not None:
            return None
        free_steps = int(free_work / loss.work(self.dim))
        return Progress(*tolerances.NEGLIGIBLE_GAIN, free_steps, self.wider_gap, self.seeks_shape)

    def _matches_wider(self, found: Found) -> bool:
        return found.gap - self.wider_gap <= tolerances.CERTIFIED

    def _are_enough(self, trials: list[Found]) -> bool:
        """Say whether the best trial cannot be beaten, or whether several have ended alike."""
        best = min(trials, key=lambda trial: trial.gap)
        alike = sum(trial.gap <= best.gap * (1 + _ALIKE) for trial in trials)
        return self._matches_wider(best) or alike >= _ALIKE_TRIALS

    def _descend(
        self, landscape: PointLandscape[Loss], start: BlockPoints, iterations: int, free_work: float
    ) -> Found:
        if self.similarity.spherical and self.dim == 1:
            return best_signs(landscape, start.centres[:, 0], self.budget)
        progress = self._progress(landscape.loss, free_work)
        for done in range(0, iterations, _ROUND):  # each round rescales, on the principal axes
            steps, before = min(_ROUND, iterations - done), self.budget.spent
            start = on_principal_axes(landscape.loss, start)
            stop = Stop(steps, gap=self._infimum, progress=progress)
            found = landscape.descend(start, stop, self.budget)
            start = found.points
            if self.budget.spent - before < steps:
                break
        return found._replace(has_stalled=bool(progress and progress.has_stalled))

    def _polish(self, landscape: PointLandscape[Loss], start: BlockPoints) -> Found:
        iterations = int(
            np.clip(_WORK_ON_BEST / landscape.loss.work(self.dim), self.fewest_steps, 5_000)
        )
        return self._descend(landscape, start, self.budget.allow(iterations), limits.FREE_WORK)

    def _from_many(
        self,
        landscape: PointLandscape[Loss],
        samples: Indices,
        hints: Sequence[BlockEmbedding],
        work_on_starts: float,
    ) -> tuple[Found, int]:
        """Return the best result of several starts, and how many of them were tried."""
        work = landscape.loss.work(self.dim)
        affordable = work_on_starts / (_TRIAL_ITERATIONS * work)
        count = int(np.clip(affordable, 1, _MOST_STARTS))
        jitter = _JITTER if self.similarity.spherical else 0.1
        points = self.starts(landscape.loss, samples, hints, count)
        starts = [self._jittered(start, jitter) for start in points]
        if len(starts) == 1:
            return self._polish(landscape, starts[0]), 1
        steps = int(np.clip(affordable * _TRIAL_ITERATIONS, 10, _TRIAL_ITERATIONS))
        steps, begun = min(steps, self.budget.allow(steps)), self.budget.spent
        trials: list[Found] = []
        for start in starts:
            free_work = limits.FREE_WORK - (self.budget.spent - begun) * work
            if free_work < 0 and self._are_enough(trials):
                break
            trials.append(
                self._descend(landscape, start, steps, max(free_work, limits.FREE_WORK / 10))
            )
        best = min(trials, key=lambda trial: trial.gap)
        return self._polish(landscape, best.points), len(trials)

    def split(
        self, landscape: PointLandscape[Loss], found: Found
    ) -> tuple[Indices, PointLandscape[Loss], Found] | None:
        """Divide the classes that would rather spread, if that lowers the loss."""
        return None

    def _embedding(self, found: Found, loss: Loss, cells: Indices) -> BlockEmbedding:
        points = found.points.centres
        if not self.similarity.spherical:
            points = points - loss.sizes @ points / len(cells)
        return BlockEmbedding.of_points(points, cells)

    def _solution(
        self, landscape: PointLandscape[Loss], found: Found, cells: Indices, method: str
    ) -> Solution:
        loss = landscape.loss
        spherical, temperature = self.similarity.spherical, self.similarity.temperature
        solution = Solution(self._embedding(found, loss, cells), method, converged=False)
        if self._infimum and found.gap <= self._infimum:
            return replace(solution, caveat=NO_MINIMISER)
        if not pins_shape(loss, found.gap, temperature if spherical else 1.0):
            return replace(solution, caveat=UNRESOLVED)
        solution = replace(solution, converged=found.imbalance <= 1)
        if found.has_stalled and not solution.converged:
            solution = replace(solution, caveat=NO_GAIN)
        if not spherical or 0 < self.wider_gap < tolerances.TIGHT_BOUND * found.gap:
            return solution
        # The dimension may have been enough after all.
        return replace(solution, gap_bound=landscape.certify(found.points).gap_bound)


class Search(PointSearch[BlockLoss]):
    """The search for one tower."""

    def landscape(self, cells: Indices) -> BlockLandscape:
        sizes, classes = np.bincount(cells), self.weights.class_index[members(cells)]
        loss = BlockLoss.of_labels(self.weights, classes, np.ones_like(sizes), sizes)
        return BlockLandscape(loss, self.similarity)

    def starts(
        self, loss: BlockLoss, samples: Indices, hints: Sequence[BlockEmbedding], count: int
    ) -> list[Floats]:
        scale = 1.0 if self.similarity.spherical else 3 * self.similarity.sharpness**-0.5
        points = [
            projected(hint, samples, loss.sizes, self.similarity, self.dim, self.rng)
            for hint in hints
        ]
        if self.weights.kinds is None and (count > len(points) or not points):
            points.append(scale * spectral(loss, self.dim, self.rng))
        while len(points) < count:
            points.append(scale * unit_rows(self.rng.normal(size=(len(loss), self.dim))))
        return points

    def split(
        self, landscape: PointLandscape[BlockLoss], found: Found
    ) -> tuple[Indices, PointLandscape[BlockLoss], Found] | None:
        weights, sizes = self.weights, self.weights.class_sizes
        if sizes.max() == 1 or len(sizes) >= limits.SPLIT_POINTS:
            return None
        probe = found.points._replace(radii=1e-6 * (sizes > 1) * self.similarity.sharpness**-0.5)
        free = BlockLandscape(BlockLoss.of_classes(weights), self.similarity)
        gradient = free.evaluate(free.project(probe.as_vector())).gradient
        restless = BlockPoints.of_vector(gradient, len(sizes)).radii < 0
        if not restless.any():
            return None
        spare = (sizes - 1) * restless
        parts = 1 + spare * min(limits.SPLIT_POINTS - len(sizes), spare.sum()) // spare.sum()
        cells = (np.cumsum(parts) - parts)[weights.class_index]
        cells += ranks_within(weights.class_index) % parts[weights.class_index]
        finer = self.landscape(cells)
        if (
            self._matches_wider(found)
            and _TRIAL_ITERATIONS * finer.loss.work(self.dim) > limits.FREE_WORK
        ):
            return None  # Spreading would take time, and could gain nothing that shows.
        collapsed = BlockEmbedding.of_points(found.points.centres, weights.class_index)
        spread, _ = self._from_many(finer, members(cells), [collapsed], _WORK_ON_SPLITS)
        return (cells, finer, spread) if spread.gap < found.gap * (1 - 1e-7) else None
