"""The cosines between well-spread documents, when those are too many to arrange one by one.

A few thousand directions are arranged, and the documents take copies of that arrangement, each
turned at random. Two documents then have the cosines of the arrangement if they are in one copy,
and those of random directions otherwise. So the gain over random directions fades as 1/n.
"""

import math

import numpy as np

from cl_geometry.base import limits
from cl_geometry.base.arrays import diagonal_of, row_blocks
from cl_geometry.base.budget import Budget
from cl_geometry.core.distance.analysis import analyse
from cl_geometry.core.problem.lifted_pairs import Cosines
from cl_geometry.core.problem.problem import Problem
from cl_geometry.core.problem.similarity import Similarity
from cl_geometry.core.solvers.large.search import solve_at_scale
from cl_geometry.core.solvers.options import SolveOptions
from cl_geometry.core.solvers.solution import Job
from cl_geometry.core.weights.schemes.classes import ntxent

_LEAST_SHARE = 0.01  # If fewer pairs than this are in one copy, arranging it changes too little.
_BINS = 1_024


def spread_cosines(documents: int, dim: int, temperature: float, options: SolveOptions) -> Cosines:
    at_random = Cosines.of_random_directions(dim)
    count = min(documents, math.isqrt(limits.ARRANGED_PAIRS_WORK // (dim + 40)))
    share = (count - 1) / max(documents - 1, 1)
    if share < _LEAST_SHARE or dim == 1:
        return at_random
    arranged = (
        Cosines.of_simplex(count) if count <= dim + 1 else _solved(count, dim, temperature, options)
    )
    chances = np.append(share * arranged.chances, (1 - share) * at_random.chances)
    return Cosines(np.append(arranged.values, at_random.values), chances)


def _solved(count: int, dim: int, temperature: float, options: SolveOptions) -> Cosines:
    """Spread the directions as NT-Xent does, and return the histogram of their cosines."""
    problem = Problem(ntxent(count), Similarity("cosine", temperature), dim)
    with Budget(progress=options.progress) as budget:
        job = Job(problem, analyse(problem.weights), options.seed, budget)
        points = solve_at_scale(job).embedding.centres
    counts, sums = np.zeros((2, _BINS + 1))
    for rows in row_blocks(count, count):
        cosines = points[rows] @ points.T
        cosines[diagonal_of(rows)] = np.nan
        cosines = cosines[~np.isnan(cosines)]
        bins = ((cosines + 1) * (_BINS / 2)).astype(np.intp)
        counts += np.bincount(bins, minlength=_BINS + 1)
        sums += np.bincount(bins, cosines, minlength=_BINS + 1)
    return Cosines(sums[counts > 0] / counts[counts > 0], counts[counts > 0] / counts.sum())
