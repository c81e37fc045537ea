"""Choose how the expected batch loss of two towers is found."""

import math
from dataclasses import replace

import numpy as np

from cl_geometry.core.design.batches.batching import Batching
from cl_geometry.core.design.batches.drawn import ScoredBatches
from cl_geometry.core.design.batches.expectation import Expectation, draw, of_scored_batches
from cl_geometry.core.design.batches.pair_list import PairList
from cl_geometry.core.design.batches.samplers import Uniform
from cl_geometry.core.design.batches.towers.copies import Copies
from cl_geometry.core.design.batches.towers.matched import of_matched_pairs
from cl_geometry.core.distance.analysis import analyse
from cl_geometry.core.problem.problem import Problem, as_solvable
from cl_geometry.core.realize import solve
from cl_geometry.core.scoring.pairs import log_positives
from cl_geometry.core.solvers.options import SolveOptions
from cl_geometry.core.weights.towers.two_towers import ROWS

_SOLVED_DOCUMENTS = 300  # with more, a simplex or uniform directions are close to the optimum
_WHOLE_SET = "the optimum of all the pairs"


def of_pairs(problem: Problem, batching: Batching, options: SolveOptions) -> Expectation:
    """Use the formulas of CLIP and SigLIP where they serve, and otherwise score drawn batches."""
    assert batching.pairs is not None
    pairs, weights, sampler = batching.pairs, batching.pairs.weights, batching.sampler
    is_uniform = isinstance(sampler, Uniform) and batching.rows <= len(weights)
    if is_uniform and sampler.batch_size == len(weights):
        return _of_one_batch(
            replace(problem, weights=weights) if pairs.are_entries else problem, options
        )
    scored, fitted = draw(replace(problem, weights=as_solvable(weights)), batching, options.seed)

    def by_scoring() -> Expectation:
        found, optimum = of_scored_batches(scored, batching, fitted, options)
        descent = ", after descent on other batches" * optimum.has_descended
        return found._replace(assumed=_WHOLE_SET + descent)

    if not weights.pair_count:
        return by_scoring()
    found = _by_formula(pairs, batching, scored, is_uniform)
    is_settled = found.gap <= found.least_gap * (1 + 1e-6)
    if is_settled or pairs.hard_negatives or weights.pair_count > _SOLVED_DOCUMENTS:
        return found
    if (solved := by_scoring()).gap >= found.gap:
        return found
    error = max(found.standard_error, solved.standard_error)
    return found._replace(gap=solved.gap, standard_error=error, assumed=solved.assumed)


def _by_formula(
    pairs: PairList, batching: Batching, scored: ScoredBatches, is_uniform: bool
) -> Expectation:
    weights, sampler, batches, problem = (
        pairs.weights,
        batching.sampler,
        scored.batches,
        scored.problem,
    )
    documents, temperature = weights.towers[ROWS], problem.similarity.temperature
    if is_uniform:
        copies = Copies.of_uniform_batches(documents.class_sizes, batching.rows)
    else:
        copies = Copies.of_batches(batches, documents.class_index)
    found = of_matched_pairs(pairs, copies, sampler.batch_size, temperature, problem.dim)
    is_symmetric = is_uniform and not np.ptp(documents.class_sizes)
    if weights.bias is not None and is_symmetric:  # convexity then makes the simplex the optimum
        widest = of_matched_pairs(pairs, copies, sampler.batch_size, temperature, None)
        found = found._replace(least_gap=widest.gap)
    elif weights.bias is None and (is_uniform or not batching.queue):
        found = found._replace(least_gap=copies.least_gap(temperature))
    if not (is_uniform or scored.are_all):
        each = [Copies.of_batches([batch], documents.class_index) for batch in batches]
        floors = [one.chances @ np.log(one.positives) for one in each]
        found = found._replace(standard_error=float(np.std(floors, ddof=1)) / math.sqrt(len(each)))
    return found


def _of_one_batch(problem: Problem, options: SolveOptions) -> Expectation:
    geometry = solve(problem, analyse(as_solvable(problem.weights)), options)
    floor, weights = geometry.entropic_bound, problem.weights
    return Expectation(
        floor=floor,
        gap=geometry.gap,
        least_gap=geometry.lower_bound - floor,
        collapsed=problem.collapsed_loss,
        log_positives=floor if weights.bias is None else log_positives(weights),
        dim=geometry.dim if geometry.solution.limited else problem.dim,
        standard_error=geometry.standard_error,
        assumed=_WHOLE_SET,
    )
