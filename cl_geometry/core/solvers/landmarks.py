"""Stand a few hundred labels in for all of them, and place the rest among those afterwards."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cl_geometry.base import limits
from cl_geometry.base.arrays import Floats, Indices, row_blocks, squared_norms, unit_rows
from cl_geometry.base.budget import Budget
from cl_geometry.base.softmax import log_softmax
from cl_geometry.core.problem.similarity import Similarity
from cl_geometry.core.weights.lazy import Weights

_UNREACHED = 1e13  # the dissimilarity of a zero weight: beyond any log-weight that is accepted
_PLACING_WORK = 1.5e11  # in the units of BlockLoss.work


def choose(weights: Weights, rng: np.random.Generator, budget: Budget) -> tuple[Indices, Indices]:
    """Landmark classes, drawn as k-means++ draws its seeds, and each class's nearest landmark."""
    sizes = weights.class_sizes
    chosen: list[int] = []
    nearest = np.zeros(len(sizes), dtype=np.intp)
    distances = np.full(len(sizes), _UNREACHED)
    while len(chosen) < limits.LANDMARKS and distances.any():
        cumulative = np.cumsum(sizes * distances)
        landmark = np.searchsorted(cumulative, rng.random() * cumulative[-1], side="right")
        row = weights.log_table(np.array([landmark]))[0]
        closer = row.max() - row < distances
        closer[chosen], closer[landmark] = False, True
        distances[closer], nearest[closer] = row.max() - row[closer], len(chosen)
        distances[landmark] = 0
        chosen.append(int(landmark))
        budget.step("choosing landmarks")
    unreached = sizes[distances == _UNREACHED].sum()
    if unreached:
        raise ValueError(
            f"W is too sparse for landmarks: {unreached:,} of {len(weights):,} samples have no "
            f"weight with any of {len(chosen)}; widen the kernel, or use a subset W[index]"
        )
    return np.array(chosen), nearest


@dataclass(frozen=True, eq=False)
class Landmarks:
    """Solved positions for the classes ``chosen``, each standing for ``sizes`` samples."""

    weights: Weights
    similarity: Similarity
    chosen: Indices
    sizes: Indices
    points: Floats

    def place(self, nearest: Indices, budget: Budget) -> Floats:
        """Move each class from its nearest landmark to where its own share of the loss is least."""
        placed = self.points[nearest]
        work = len(placed) * len(self.points) * (self.points.shape[1] + 40)
        steps = int(np.clip(_PLACING_WORK / work, 3, 30))
        for rows in row_blocks(len(placed), len(self.points), least=256):
            placed[rows] = self._settle(placed[rows], self._attraction(rows), steps)
            budget.step("placing samples")
        return placed

    def _logits(self, points: Floats) -> Floats:
        """The logits of points against each landmark, which counts as often as it has samples."""
        sharpness = self.similarity.sharpness
        logits = (2 * sharpness * points) @ self.points.T
        logits += np.log(self.sizes) - sharpness * squared_norms(self.points)
        logits -= sharpness * squared_norms(points)[:, None]
        return logits

    @cached_property
    def _log_row_sums(self) -> tuple[Floats, Floats]:
        """The log of the sum of each landmark's weights, and that of its exponentiated logits."""
        table = self.weights.log_table(self.chosen, self.chosen) + np.log(self.sizes)
        return (
            np.logaddexp.reduce(table, axis=1),
            np.logaddexp.reduce(self._logits(self.points), axis=1),
        )

    def _attraction(self, classes: slice) -> Floats:
        """The target probability of each pair with a landmark, from both of its ends."""
        log_sizes = np.log(self.sizes)
        outgoing, _ = log_softmax(self.weights.log_table(classes, self.chosen) + log_sizes)
        incoming = self.weights.log_table(self.chosen, classes).T
        return outgoing + np.exp(np.maximum(incoming + log_sizes - self._log_row_sums[0], -600))

    def _cost(self, points: Floats, attraction: Floats) -> tuple[Floats, Floats]:
        """Each point's loss as an anchor plus what it adds to the landmarks', and its gradient."""
        logits = self._logits(points)
        cost = -np.einsum("ij,ij->i", attraction, logits)
        peaks = logits.max(axis=1)
        logits -= peaks[:, None]
        model = np.exp(np.maximum(logits, -600, out=logits), out=logits)
        totals, inverse_sums = model.sum(axis=1), np.exp(-self._log_row_sums[1])
        cost += peaks + np.log(totals) + np.exp(peaks) * (model @ inverse_sums)
        model *= np.outer(np.exp(peaks), inverse_sums) + 1 / totals[:, None]
        model -= attraction
        gradient = model @ self.points - model.sum(axis=1)[:, None] * points
        if self.similarity.spherical:
            gradient -= np.einsum("ij,ij->i", gradient, points)[:, None] * points
        return cost, 2 * self.similarity.sharpness * gradient

    def _settle(self, points: Floats, attraction: Floats, steps: int) -> Floats:
        """Barzilai–Borwein steps for every row at once, each kept only if it lowers that cost."""
        cost, gradient = self._cost(points, attraction)
        rates = np.full(len(points), 0.25 / self.similarity.sharpness)
        for _ in range(steps):
            trial = points - rates[:, None] * gradient
            trial = unit_rows(trial) if self.similarity.spherical else trial
            new_cost, new_gradient = self._cost(trial, attraction)
            better, moved = new_cost < cost, trial - points
            bending = np.einsum("ij,ij->i", moved, new_gradient - gradient)
            secant = squared_norms(moved) / np.maximum(bending, 1e-300)
            rates = np.where(better, np.minimum(secant, 10 * rates), 0.3 * rates)
            points[better], cost[better] = trial[better], new_cost[better]
            gradient[better] = new_gradient[better]
        return points
