"""The expected loss of a batch, from batches that are drawn and scored."""

import itertools
import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from cl_geometry.base import limits
from cl_geometry.base.arrays import Floats, Indices, members
from cl_geometry.core.design.batches.batching import Batching
from cl_geometry.core.design.batches.bound import least_gaps
from cl_geometry.core.design.batches.drawn import ScoredBatches, random_directions
from cl_geometry.core.design.batches.optimum import BatchOptimum, batch_optimum
from cl_geometry.core.problem.block_embedding import BlockEmbedding
from cl_geometry.core.problem.problem import Problem
from cl_geometry.core.solvers.options import SolveOptions


class Expectation(NamedTuple):
    """Means over the batches, in nats."""

    floor: float
    gap: float  # the least that was found
    least_gap: float  # a proved lower bound on it
    collapsed: float
    log_positives: float  # the entropy of an anchor's normalised weights, under either loss
    dim: int | None  # the width that was assumed
    standard_error: float = 0.0
    assumed: str = ""  # what has that gap, in words
    prototypes: Callable[[], Floats | None] = lambda: None  # They are built only if asked for.


def of_drawn_batches(problem: Problem, batching: Batching, options: SolveOptions) -> Expectation:
    """Draw batches and score them. The problem's weights include the views."""
    scored, fitted = draw(problem, batching, options.seed)
    found, optimum = of_scored_batches(scored, batching, fitted, options)
    solved = replace(problem, dim=found.dim)
    return found._replace(prototypes=partial(_prototypes, solved, optimum.embedding, options.seed))


def draw(problem: Problem, batching: Batching, seed: int) -> tuple[ScoredBatches, Indices]:
    """Return the batches that are reported on, and the steps of those that may be fitted to."""
    rng = np.random.default_rng(seed)
    steps = batching.steps(rng)
    return ScoredBatches.drawn(problem, batching, steps, rng), steps.fitted


def of_scored_batches(
    scored: ScoredBatches, batching: Batching, fitted: Indices, options: SolveOptions
) -> tuple[Expectation, BatchOptimum]:
    floors, is_exact = scored.floors(), scored.is_exact
    batches = list(itertools.compress(scored.batches, has_anchor := ~np.isnan(floors)))
    if len(batches) < (1 if is_exact else 2):
        raise ValueError(
            f"{len(batches)} of {len(floors):,} sampled batches had a positive pair; "
            "raise batch_size, add views, or use per_class=2"
        )
    scored, floors = replace(scored, batches=batches), floors[has_anchor]
    optimum = batch_optimum(scored, batching, fitted, options)
    problem = replace(scored.problem, dim=optimum.dim)
    bounds = least_gaps(problem, batches, batching.pools_its_queue).clip(
        min=optimum.whole_set_bound
    )
    losses = floors + np.stack([0 * bounds, bounds, optimum.gaps])
    error = 0.0 if is_exact else losses.std(axis=1, ddof=1).max() / math.sqrt(len(batches))
    entropies = floors
    if problem.weights.bias is not None:
        entropies = scored.floors(replace(problem.weights, bias=None))
    found = Expectation(
        floor=float(floors.mean()),
        gap=float(optimum.gaps.mean()),
        least_gap=float(bounds.mean()),
        collapsed=scored.collapsed_loss(),
        log_positives=float(entropies.mean()),
        dim=optimum.dim,
        standard_error=float(error),
    )
    return found, optimum


def _prototypes(problem: Problem, embedding: BlockEmbedding | None, seed: int) -> Floats | None:
    weights = problem.weights
    dim = problem.dim or max(embedding.dim if embedding else 0, 1)
    limits.require_fits("the prototypes", weights.class_count, dim, "pass a smaller dim=")
    if embedding is None:
        return random_directions(weights.class_count, dim, seed)
    points = embedding.point_of_sample[members(weights.class_index)]
    collapsed = np.array_equal(points[weights.class_index], embedding.point_of_sample)
    return embedding.coordinates(points, dim) if collapsed else None
