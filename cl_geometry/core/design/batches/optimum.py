"""Embeddings that may have the least expected batch loss. Fresh batches then choose among them."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cl_geometry.base import limits, tolerances
from cl_geometry.base.arrays import Floats, Indices, Singles, members, padded
from cl_geometry.base.budget import Budget
from cl_geometry.core.design.batches.batching import Batch, Batching
from cl_geometry.core.design.batches.counted_loss import CountedLoss
from cl_geometry.core.design.batches.drawn import ScoredBatches
from cl_geometry.core.design.batches.fixed_list import fit_to_list
from cl_geometry.core.design.batches.samplers import Listed, Uniform
from cl_geometry.core.design.batches.stacked_loss import StackedLoss
from cl_geometry.core.distance.analysis import analyse
from cl_geometry.core.geometry.result import Geometry
from cl_geometry.core.problem.block_embedding import BlockEmbedding
from cl_geometry.core.problem.problem import Problem
from cl_geometry.core.realize import solve
from cl_geometry.core.solvers.large import targets
from cl_geometry.core.solvers.large.descents import descend_on_samples, projected, summed_gradient
from cl_geometry.core.solvers.options import SolveOptions
from cl_geometry.core.weights.one_tower import OneTowerWeights

WHOLE_SET = "the optimum of all the pairs"
_COUNTED_WORK = 2e9  # batches × classes², for one evaluation of them all
_FITTED_ROWS = 2e7
_STREAMED_BATCHES, _STREAMED_WORK = 4_000, 6e11  # the second in pairs × (dim + 40)
_PAIR_BATCHES, _PAIR_WORK = 8, 2e10  # for two towers: the most in each step, and in all steps
_FEWEST_PASSES, _MOST_PASSES = 10, 60
_RATE = 0.2  # in kernel widths; the start is good, and batches are noisy
_SPARE_AXES = 8
_REORDERED_CLASSES, _OTHER_ORDERS = 16, 7


class BatchOptimum(NamedTuple):
    dim: int | None  # the width that was assumed, which is set if the labels are too many for None
    embedding: BlockEmbedding | None  # None stands for random directions
    gaps: Floats  # of each scored batch
    assumed: str = WHOLE_SET


def batch_optimum(scored: ScoredBatches, options: SolveOptions) -> BatchOptimum:
    best = _by_class(scored, options)
    if best.gaps.mean() <= tolerances.CERTIFIED:
        return best
    fitted = list_optimum(
        replace(scored, problem=replace(scored.problem, dim=best.dim)), best.embedding, options
    )
    share, nats = tolerances.NEGLIGIBLE_GAIN
    # Only a gain that shows is worth the prototypes, which need each class on one point.
    worth_it = best.gaps.mean() - max(share * best.gaps.mean(), nats)
    return fitted if fitted and fitted.gaps.mean() < worth_it else best


def list_optimum(
    scored: ScoredBatches, start: BlockEmbedding | None, options: SolveOptions
) -> BatchOptimum | None:
    """Fit each sample to its own batches, if those are fixed and not too many."""
    if not (scored.batching.is_fixed and scored.are_all):
        return None
    with Budget(progress=options.progress) as budget:
        points = fit_to_list(scored.problem, scored.batches, start, options.seed, budget)
    if points is None:
        return None
    assumed = "an embedding that was fitted to these very batches"
    return BatchOptimum(scored.problem.dim, points, scored.gaps(points), assumed)


def _by_class(scored: ScoredBatches, options: SolveOptions) -> BatchOptimum:
    """Start from the optimum of the whole set, and move each class as one point."""
    problem, batching = scored.problem, scored.batching
    sizes = _expected_sizes(problem, batching)
    if problem.dim is not None and _random_directions_will_do(problem, sizes):
        return BatchOptimum(problem.dim, None, scored.gaps_of_random_directions(problem.dim))
    geometry, start = _whole_set_optimum(problem, sizes, options)
    problem = replace(problem, dim=geometry.dim) if geometry.solution.limited else problem
    best = BatchOptimum(problem.dim, start, scored.gaps(start))
    # Where the sampler treats all classes alike, symmetry makes a convex optimum that of batches.
    alike = problem.weights.log_epsilon is not None and not np.ptp(sizes)
    settled = alike and (geometry.certified or len(sizes) > limits.CONVEX_CLASSES)
    if batching.pairs and batching.pairs.weights.pair_count and batching.is_uniform:
        # Descent on random batches does no better where every document has as many pairs.
        settled = not np.ptp(sizes)
    settled = settled and not isinstance(batching.sampler, Listed)
    if settled or best.gaps.mean() <= tolerances.CERTIFIED or not len(scored.fitted):
        return best
    moved = _descend_on_batches(problem, geometry, batching, scored.fitted, scored.rng)
    if moved is not None and (gaps := scored.gaps(moved)).mean() < best.gaps.mean():
        return BatchOptimum(
            problem.dim, moved, gaps, f"{WHOLE_SET}, after descent on other batches"
        )
    return best


def _expected_sizes(problem: Problem, batching: Batching) -> Indices:
    """Return class sizes in the proportions in which the sampler draws the classes."""
    if isinstance(batching.sampler, Uniform) or problem.weights.log_epsilon is None:
        return problem.weights.class_sizes
    chances = batching.sampler.class_chances()
    sizes = np.round(chances * (len(problem.weights) / chances.sum()) + 1e-6).astype(np.intp)
    return np.where(sizes < 2, 1 + (chances > 0), sizes)


def _random_directions_will_do(problem: Problem, sizes: Indices) -> bool:
    """Say whether SupCon has so many like-sized classes that no arrangement does much better."""
    is_supcon = problem.weights.log_epsilon == -math.inf and problem.similarity.spherical
    crowded = len(sizes) > max(limits.ARRANGED_CLASSES, 10 * (problem.dim or math.inf))
    return bool(is_supcon and crowded and sizes.max() <= 4 * sizes.min())


def _whole_set_optimum(
    problem: Problem, sizes: Indices, options: SolveOptions
) -> tuple[Geometry, BlockEmbedding]:
    """Solve the whole data set as one batch, with the classes resized to these sizes."""
    weights = problem.weights
    if weights.log_epsilon is None or np.array_equal(sizes, weights.class_sizes):
        geometry = solve(problem, analyse(weights), options)
        return geometry, geometry.solution.embedding
    resized = OneTowerWeights(weights.factors, np.repeat(np.arange(len(sizes)), sizes))
    geometry = solve(replace(problem, weights=resized), analyse(resized), options)
    embedding = geometry.solution.embedding
    points = embedding.point_of_sample[members(resized.class_index)]
    return geometry, replace(embedding, point_of_sample=points[weights.class_index])


def _descend_on_batches(
    problem: Problem, start: Geometry, batching: Batching, steps: Indices, rng: np.random.Generator
) -> BlockEmbedding | None:
    """Move one point for each class away from the start. Return None if there are too many."""
    weights, count = problem.weights, problem.weights.class_count
    if problem.dim == 1 and problem.similarity.spherical:
        return None
    with Budget(progress=start.options.progress) as budget:
        if batching.pairs:
            points = _descend_on_pairs(start, batching, steps, rng, budget)
        elif count <= limits.CONVEX_CLASSES:
            affordable = min(max(_COUNTED_WORK / count**2, 2_000), _FITTED_ROWS / batching.rows + 8)
            loss = CountedLoss.of(problem, list(batching.batches(steps[: int(affordable)], rng)))
            first = _start_points(problem, start, rng)
            starts = [first, *_other_orders(problem, first)]
            ends = [loss.minimise(own, budget) for own in starts]
            points = min(ends, key=lambda own: loss.evaluate(own.ravel()).gap)
        elif weights.leaves_pairs_out:
            return None
        elif problem.dim is not None and (passes := _affordable_passes(problem, batching)):
            batches = batching.batches(np.resize(steps, _STREAMED_BATCHES), rng)
            points = _stream(
                problem,
                _start_points(problem, start, rng),
                batches,
                -(-count // batching.rows),
                passes,
                budget,
            )
        else:
            return None
    return BlockEmbedding.of_points(points, weights.class_index)


def _descend_on_pairs(
    start: Geometry, batching: Batching, steps: Indices, rng: np.random.Generator, budget: Budget
) -> Floats:
    """Run Adam for two towers, on a few fresh batches in each step."""
    problem, cells = start.problem, start.weights.class_index
    pairs = math.prod(min(batching.rows, size) for size in start.weights.table_shape)
    count = int(np.clip(_PAIR_WORK / (_MOST_PASSES * pairs * (start.dim + 40)), 1, _PAIR_BATCHES))
    batches = batching.batches(np.resize(steps, _MOST_PASSES * count), rng)

    def gradient_at(points: Floats) -> Floats:
        loss = StackedLoss.of(problem, cells, [*itertools.islice(batches, count)])
        return loss.evaluate(points.ravel()).gradient.reshape(points.shape)

    points = start.rows.read(members(cells))
    return descend_on_samples(points, gradient_at, problem.similarity, _MOST_PASSES, _RATE, budget)


def _start_points(problem: Problem, start: Geometry, rng: np.random.Generator) -> Floats:
    """Return the class means with a little noise, in as many axes as they may need."""
    embedding, groups = start.solution.embedding, start.groups
    if problem.weights.kinds is None:  # the private axes of a class that spreads are left out
        means = groups.class_means(embedding.centres[groups.blocks])
    else:
        means = start.prototypes[:, : embedding.dim]
    dim = min(
        problem.dim or math.inf, max(means.shape[1], min(means.shape[1] + _SPARE_AXES, len(means)))
    )
    noise = rng.normal(size=(len(means), int(dim))) * (
        0.01 * problem.similarity.width / math.sqrt(dim)
    )
    return projected(padded(means, int(dim)) + noise, problem.similarity)


def _other_orders(problem: Problem, points: Floats) -> list[Floats]:
    """Shuffle the points among the classes, if they are few and too narrow to pass each other.

    The whole set may be indifferent between two orders, and the batches not.
    """
    count, dim = points.shape
    if problem.dim is None or not dim + 1 < count <= _REORDERED_CLASSES:
        return []
    rng = np.random.default_rng(0)
    return [points[rng.permutation(count)] for _ in range(_OTHER_ORDERS)]


def _affordable_passes(problem: Problem, batching: Batching) -> int:
    """Return how many passes fit the budget. A pass draws about one row for each class."""
    work = min(batching.rows, problem.weights.class_count) ** 2 * (problem.width() + 40)
    batches = min(_STREAMED_BATCHES, _STREAMED_WORK / work)
    passes = int(batches / -(-problem.weights.class_count // batching.rows))
    return min(passes, _MOST_PASSES) if passes >= _FEWEST_PASSES else 0


def _stream(
    problem: Problem,
    start: Floats,
    batches: Iterator[Batch],
    per_pass: int,
    passes: int,
    budget: Budget,
) -> Floats:
    weights, similarity = problem.weights.in_float32(), problem.similarity

    def parts() -> Iterator[tuple[Indices, targets.Target]]:
        for batch in itertools.islice(batches, per_pass):
            crowd = targets.Crowd.of_counts(*batch.counts(weights.class_index))
            target = targets.cheap_target(weights, crowd) or targets.dense_target(weights, crowd)
            if len(crowd.classes) > 1 and target.crowd.anchors.any():
                yield crowd.classes, target

    def gradient_at(points: Singles) -> Singles:
        return summed_gradient(points, parts(), similarity)

    points = descend_on_samples(
        start.astype(np.float32), gradient_at, similarity, passes, _RATE, budget
    )
    return projected(points.astype(np.float64), similarity)
