"""The proved optimum of two towers, for any weights, with no limit on dimension."""

from dataclasses import replace

import numpy as np

from cl_geometry.base.arrays import members
from cl_geometry.core.problem.block_embedding import BlockEmbedding, SharedAxesEmbedding
from cl_geometry.core.solvers.block_points import BlockPoints
from cl_geometry.core.solvers.certificate import pins_shape
from cl_geometry.core.solvers.convex import BlockOptimum, descend_until_proved
from cl_geometry.core.solvers.solution import Job, Solution
from cl_geometry.core.solvers.towers.landscape import TowerLandscape
from cl_geometry.core.solvers.towers.loss import TowerLoss

# Up to the first number of blocks in the smaller tower, descent starts at a rank that is enough.
_FULL_RANK, _FIRST_RANK = 256, 64


def solve_towers(job: Job) -> Solution:
    weights, similarity = job.problem.tower_weights, job.problem.similarity
    if not (seen := weights.seen_samples).all():
        return _without_free_samples(job, seen)
    loss = TowerLoss.of_kinds(weights) if weights.pair_count else TowerLoss.of_classes(weights)
    landscape = TowerLandscape(loss, similarity)
    points, certificate, bound = descend_until_proved(landscape, _start(job, landscape), job.budget)
    pinned = pins_shape(loss, certificate.gap, similarity.temperature)
    optimum = BlockOptimum(points, bound, certificate.optimal, pinned, "low-rank descent")
    embedding = (
        SharedAxesEmbedding.of_kinds(points.centres, np.abs(points.radii), weights)
        if weights.pair_count
        else BlockEmbedding.of_points(points.centres, weights.class_index)
    )
    all_seen = not weights.leaves_pairs_out and landscape.certify(points).pins_every_block
    return optimum.solution(embedding, all_seen)


def _start(job: Job, landscape: TowerLandscape) -> BlockPoints:
    loss, weights = landscape.loss, job.problem.tower_weights
    if job.starts and not weights.pair_count:
        earlier = job.starts[0]
        blocks = earlier.block_of_point[earlier.point_of_sample[members(weights.class_index)]]
        return BlockPoints.collapsed(earlier.centres[blocks])
    rank = landscape.enough_dim if landscape.enough_dim <= _FULL_RANK else _FIRST_RANK
    centres = landscape.spectral_start(rank, np.random.default_rng(job.seed))
    radii = np.zeros(len(loss))
    for blocks in loss.partners:  # many classes of one kind are nearly a centred simplex
        radii[blocks] = np.sqrt(loss.matched - 1)
    return BlockPoints(centres, radii).on_sphere()


def _without_free_samples(job: Job, seen: np.ndarray) -> Solution:
    """Leave out the samples that are in no term of the loss, and then put them on any point."""
    weights = job.problem.tower_weights
    rows, columns = (seen[tower.samples] for tower in weights.towers)
    starts = tuple(
        replace(start, point_of_sample=start.point_of_sample[seen]) for start in job.starts
    )
    problem = replace(job.problem, weights=weights[rows, columns])
    solution = solve_towers(replace(job, problem=problem, starts=starts))
    points = np.zeros(len(seen), np.intp)
    points[seen] = solution.embedding.point_of_sample
    return replace(
        solution, embedding=replace(solution.embedding, point_of_sample=points), unique=False
    )
