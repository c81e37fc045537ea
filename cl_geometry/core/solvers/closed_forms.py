"""The optima that need no iteration."""

import math

import numpy as np

from cl_geometry.base import tolerances
from cl_geometry.core.distance.tight_shape import TightShape
from cl_geometry.core.problem.block_embedding import BlockEmbedding
from cl_geometry.core.solvers.solution import NO_MINIMISER, Job, Solution


def tight_shape(job: Job) -> Solution | None:
    """Return the shape that attains the entropic bound, if it fits this metric and τ."""
    analysis, similarity = job.analysis, job.problem.similarity
    if analysis.shape is None or (fit := analysis.shape.fit(similarity)) is None:
        return None
    embedding, unique = analysis.shape.embed(similarity, fit), analysis.sees_every_pair or None
    return Solution(embedding, "closed form", unique=unique, loose=fit.loose)


def distant_classes(job: Job) -> Solution:
    """Solve SupCon under euclidean by placing the classes far apart, on a simplex or a grid."""
    weights, similarity, dim = job.problem.weights, job.problem.similarity, job.problem.dim
    logit, count = math.log(tolerances.INFIMUM / (2 * len(weights))), weights.class_count
    if dim is None:
        embedding = TightShape.simplex(weights.class_index, logit, 0.0).embedding
    else:
        side = max(math.ceil(count ** (1 / dim) + 1e-9), 2)
        powers = side ** np.arange(min(dim, math.ceil(math.log(count, side)) + 1))
        grid = math.sqrt(-logit) * (np.arange(count)[:, None] // powers % side)
        embedding = BlockEmbedding.of_points(grid - grid.mean(axis=0), weights.class_index)
    scaled = embedding.scaled(similarity.sharpness**-0.5)
    return Solution(scaled, "closed form", converged=False, caveat=NO_MINIMISER)
