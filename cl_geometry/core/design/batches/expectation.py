"""Choose how the expected loss of a batch is found: by a solve, a formula or drawn batches."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from cl_geometry.base import limits
from cl_geometry.base.arrays import Floats, members
from cl_geometry.core.design.batches.batching import FITTED_BATCHES, Batching
from cl_geometry.core.design.batches.bound import least_gaps
from cl_geometry.core.design.batches.drawn import Expectation, ScoredBatches, random_directions
from cl_geometry.core.design.batches.matched import of_matched_pairs
from cl_geometry.core.design.batches.optimum import WHOLE_SET, batch_optimum, list_optimum
from cl_geometry.core.design.batches.pair_list import PairList
from cl_geometry.core.design.batches.with_ids import of_pairs_with_ids
from cl_geometry.core.distance.analysis import analyse
from cl_geometry.core.problem.block_embedding import BlockEmbedding
from cl_geometry.core.problem.problem import Problem
from cl_geometry.core.realize import solve
from cl_geometry.core.scoring.pairs import log_positives
from cl_geometry.core.solvers.options import SolveOptions

_WIDE = 256  # A greater width costs a search no more, as so few documents then form a simplex.


def expected_loss(problem: Problem, batching: Batching, options: SolveOptions) -> Expectation:
    """The problem's weights are those that ``checked_batches`` gave."""
    if batching.is_whole:
        return _of_one_batch(problem, options)
    scored = ScoredBatches.drawn(problem, batching, options.seed, FITTED_BATCHES)
    if batching.pairs and (ids := batching.pairs.weights.pair_ids):
        return of_pairs_with_ids(ids, scored, options)
    if not (batching.pairs and batching.pairs.weights.pair_count):
        return _of_drawn_batches(scored, options)
    return _of_matched_pairs(batching.pairs, scored, options)


def _of_matched_pairs(pairs: PairList, scored: ScoredBatches, options: SolveOptions) -> Expectation:
    """Formulas give every value, and a search then lowers the optimum if it can be afforded."""
    documents, dim = pairs.weights.pair_count, scored.problem.dim
    are_few = documents**2 * (min(dim or documents, _WIDE) + 40) <= limits.SEARCHED_PAIRS_WORK
    found = of_matched_pairs(
        pairs, scored, None if are_few and not pairs.hard_negatives else options
    )
    if pairs.hard_negatives or found.gap <= found.least_gap * (1 + 1e-6):
        return found
    best = batch_optimum(scored, options) if are_few else list_optimum(scored, None, options)
    if best is None or best.gaps.mean() >= found.gap:
        return found
    error = 0.0 if scored.is_exact else float(best.gaps.std(ddof=1)) / math.sqrt(len(best.gaps))
    return found._replace(
        gap=float(best.gaps.mean()),
        assumed=best.assumed,
        is_estimate=False,
        standard_error=max(found.standard_error, error),
    )


def _of_one_batch(problem: Problem, options: SolveOptions) -> Expectation:
    geometry = solve(problem, analyse(problem.weights), options)
    floor, weights = geometry.entropic_bound, problem.weights
    problem = replace(problem, dim=geometry.dim) if geometry.solution.limited else problem
    return Expectation(
        floor=floor,
        gap=geometry.gap,
        least_gap=(geometry.lower_bound_in_dim if problem.dim else geometry.lower_bound) - floor,
        collapsed=problem.collapsed_loss,
        log_positives=floor if weights.bias is None else log_positives(weights),
        dim=problem.dim,
        assumed=WHOLE_SET,
        standard_error=geometry.standard_error,
        prototypes=partial(_prototypes, problem, geometry.solution.embedding, options.seed),
    )


def _of_drawn_batches(scored: ScoredBatches, options: SolveOptions) -> Expectation:
    weights, is_exact = scored.problem.weights, scored.is_exact
    scored, floors = scored.with_anchors()
    batches = scored.batches
    optimum = batch_optimum(scored, options)
    problem = replace(scored.problem, dim=optimum.dim)
    bounds = least_gaps(problem, batches, scored.batching.pools_its_queue).clip(min=0)
    losses = floors + np.stack([0 * bounds, bounds, optimum.gaps])
    error = 0.0 if is_exact else losses.std(axis=1, ddof=1).max() / math.sqrt(len(batches))
    entropies = floors if weights.bias is None else scored.floors(replace(weights, bias=None))
    return Expectation(
        floor=float(floors.mean()),
        gap=float(optimum.gaps.mean()),
        least_gap=float(bounds.mean()),
        collapsed=scored.collapsed_loss(),
        log_positives=float(entropies.mean()),
        dim=optimum.dim,
        assumed=optimum.assumed,
        is_estimate=optimum.embedding is None,
        standard_error=float(error),
        prototypes=partial(_prototypes, problem, optimum.embedding, options.seed),
    )


def _prototypes(problem: Problem, embedding: BlockEmbedding | None, seed: int) -> Floats | None:
    weights = problem.weights
    dim = problem.dim or max(embedding.dim if embedding else 0, 1)
    limits.require_fits("the prototypes", weights.class_count, dim, "pass a smaller dim=")
    if embedding is None:
        return random_directions(weights.class_count, dim, seed)
    points = embedding.point_of_sample[members(weights.class_index)]
    collapsed = np.array_equal(points[weights.class_index], embedding.point_of_sample)
    return embedding.coordinates(points, dim) if collapsed else None
