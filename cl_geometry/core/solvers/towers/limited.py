"""Two towers in a given dimension, where the problem is not convex."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cl_geometry.base.arrays import Floats, Indices
from cl_geometry.core.distance.analysis import analyse
from cl_geometry.core.problem.block_embedding import BlockEmbedding
from cl_geometry.core.problem.lifted_pairs import LiftedPairs
from cl_geometry.core.solvers.large.search import solve_at_scale
from cl_geometry.core.solvers.limited import PointSearch
from cl_geometry.core.solvers.solution import Job, Solution
from cl_geometry.core.solvers.starts import projected
from cl_geometry.core.solvers.towers.landscape import TowerLandscape
from cl_geometry.core.solvers.towers.loss import TowerLoss
from cl_geometry.core.weights.schemes.classes import supcon
from cl_geometry.core.weights.towers.two_towers import TwoTowerWeights

_FEW_PAIRS = 100  # With more, directions that both towers share are a cheap start, and a good one.
_SHARED_DIRECTIONS = (
    "With so many pairs, the two sides of each were given one direction, and the directions were "
    "spread as for NT-Xent; a lower loss may exist."
)


class TowerSearch(PointSearch[TowerLoss]):
    """A search with one point for each class, since some optimum collapses them in any width."""

    weights: TwoTowerWeights
    fewest_steps = 100
    seeks_shape = False  # Only a proof can pin the shape of two towers, and this search gives none.

    def landscape(self, cells: Indices) -> TowerLandscape:
        return TowerLandscape(TowerLoss.of_classes(self.weights), self.similarity)

    def starts(
        self, loss: TowerLoss, samples: Indices, hints: Sequence[BlockEmbedding], count: int
    ) -> list[Floats]:
        """Start from the hints, from the singular vectors, and then from random rows."""
        landscape = TowerLandscape(loss, self.similarity)
        points = [
            projected(hint, samples, loss.sizes, self.similarity, self.dim, self.rng)
            for hint in hints
            if not hint.radii.any()  # the private axes of a simplex have no leading ones
        ]
        if count > len(points):
            points.append(landscape.spectral_start(self.dim, self.rng))
        return points + [
            landscape.random_start(self.dim, self.rng) for _ in range(count - len(points))
        ]


def solve_towers_in_dim(job: Job) -> Solution:
    starts = job.starts
    if job.problem.tower_weights.pair_count > _FEW_PAIRS and job.problem.width() > 1:
        starts = (*starts, solve_many_pairs(job).embedding)
    return TowerSearch.of(job.problem, job.seed, job.budget, job.wider_gap).best(starts)


def solve_many_pairs(job: Job) -> Solution:
    """Give each matched class one direction, found as for one tower, and lift the towers apart."""
    weights, dim = job.problem.tower_weights, job.problem.width()
    count = weights.pair_count
    lift = LiftedPairs.of(weights, job.problem.similarity.temperature).best_at_random(dim)[1]
    classes = np.concatenate([tower.class_index for tower in weights.towers])
    views = supcon(classes[classes < count])
    problem = replace(job.problem, weights=views, dim=dim - any(lift))
    spread = solve_at_scale(Job(problem, analyse(views), job.seed, job.budget))
    directions = spread.embedding.centres
    if not any(lift) and weights.table_shape == (count, count):
        embedding = BlockEmbedding.of_points(directions, classes)
    else:
        embedding = BlockEmbedding.of_points(
            _lifted(directions, lift, weights, dim), weights.class_index
        )
    return Solution(embedding, spread.method, converged=False, caveat=_SHARED_DIRECTIONS)


def _lifted(
    directions: Floats, lift: Sequence[float], weights: TwoTowerWeights, dim: int
) -> Floats:
    points, heights = np.zeros((weights.class_count, dim)), np.sin(lift) * [1, -1]
    for tower, angle, height, other in zip(
        weights.towers, lift, heights, heights[::-1], strict=True
    ):
        own = points[tower.classes]
        np.multiply(directions, np.cos(angle), out=own[: len(directions), : directions.shape[1]])
        own[: len(directions), -1] += height
        own[len(directions) :, -1] = -1 if other >= 0 else 1
    return points
