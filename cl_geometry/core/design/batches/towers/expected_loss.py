"""Choose how the expected batch loss of two towers is found."""

import math
from dataclasses import replace

import numpy as np

from cl_geometry.core.design.batches.drawn import Batching
from cl_geometry.core.design.batches.samplers import Uniform
from cl_geometry.core.design.batches.towers.copies import Copies
from cl_geometry.core.design.batches.towers.matched import Expectation, of_matched_pairs
from cl_geometry.core.design.batches.towers.pair_list import PairList
from cl_geometry.core.design.batches.towers.sampled import of_solved_pairs
from cl_geometry.core.distance.analysis import analyse
from cl_geometry.core.problem.problem import Problem, as_solvable
from cl_geometry.core.problem.tower_pairs import weight_entropy
from cl_geometry.core.realize import solve
from cl_geometry.core.solvers.options import SolveOptions
from cl_geometry.core.weights.towers.two_towers import ROWS

_SOLVED_DOCUMENTS = 300  # with more, a simplex or uniform directions are close to the optimum
_SAMPLED_PAIRS, _FEWEST_BATCHES, _MOST_BATCHES = 5e7, 8, 1_000


def expected_loss(
    problem: Problem, pairs: PairList, batching: Batching, options: SolveOptions
) -> tuple[Expectation, int | None]:
    """Return the means over the batches, and the width that was assumed."""
    weights, sampler, dim = pairs.weights, batching.sampler, problem.dim
    is_uniform = isinstance(sampler, Uniform) and batching.rows <= len(weights)
    if is_uniform and sampler.batch_size == len(weights):
        return _of_one_batch(
            replace(problem, weights=weights) if pairs.are_entries else problem, options
        )

    rng = np.random.default_rng(options.seed)
    steps = sampler.steps(_MOST_BATCHES, batching.queue, rng)
    count = int(np.clip(_SAMPLED_PAIRS / batching.rows**2, _FEWEST_BATCHES, _MOST_BATCHES))
    reported = np.resize(steps.reported, max(min(len(steps.reported), count), _FEWEST_BATCHES))
    is_whole = steps.are_all and len(steps.reported) <= _MOST_BATCHES
    batches = list(batching.batches(np.tile(steps.reported, 2) if is_whole else reported, rng))
    paired = replace(problem, weights=as_solvable(weights))
    if not weights.pair_count:
        return of_solved_pairs(paired, batching, batches, steps.fitted, options)

    documents, temperature = weights.towers[ROWS], problem.similarity.temperature
    if is_uniform:
        copies = Copies.of_uniform_batches(documents.class_sizes, batching.rows)
    else:
        copies = Copies.of_batches(batches, documents.class_index)
    found = of_matched_pairs(pairs, copies, sampler.batch_size, temperature, dim)
    is_symmetric = is_uniform and not np.ptp(documents.class_sizes)
    if weights.bias is not None and is_symmetric:  # convexity then makes the simplex the optimum
        widest = of_matched_pairs(pairs, copies, sampler.batch_size, temperature, None)
        found = found._replace(least_gap=widest.gap)
    elif weights.bias is None and (is_uniform or not batching.queue):
        found = found._replace(least_gap=copies.least_gap(temperature))
    if not (is_uniform or is_whole):
        each = [Copies.of_batches([batch], documents.class_index) for batch in batches]
        floors = [one.chances @ np.log(one.positives) for one in each]
        found = found._replace(standard_error=float(np.std(floors, ddof=1)) / math.sqrt(len(each)))

    is_settled = found.gap <= found.least_gap * (1 + 1e-6)
    if is_settled or pairs.hard_negatives or weights.pair_count > _SOLVED_DOCUMENTS:
        return found, dim
    solved, _ = of_solved_pairs(paired, batching, batches, steps.fitted, options)
    if solved.gap < found.gap:
        error = max(found.standard_error, solved.standard_error)
        found = found._replace(gap=solved.gap, standard_error=error, assumed=solved.assumed)
    return found, dim


def _of_one_batch(problem: Problem, options: SolveOptions) -> tuple[Expectation, int | None]:
    geometry = solve(problem, analyse(as_solvable(problem.weights)), options)
    floor, error = geometry.entropic_bound, geometry.standard_error
    found = Expectation(
        floor,
        geometry.gap,
        geometry.lower_bound - floor,
        problem.collapsed_loss,
        error,
        "the optimum of all the pairs",
        floor if problem.tower_weights.bias is None else weight_entropy(problem.weights),
    )
    return found, geometry.dim if geometry.solution.limited else problem.dim
