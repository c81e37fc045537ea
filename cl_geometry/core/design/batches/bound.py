"""A proved lower bound on the gap of each batch. Their mean bounds the expected gap."""

import math

import numpy as np

from cl_geometry.base.arrays import Floats
from cl_geometry.core.design.batches.batching import Batch
from cl_geometry.core.problem.problem import Problem
from cl_geometry.core.solvers.minorant import tangent
from cl_geometry.core.solvers.width_bound import Census, least_gap, minorant_for


def least_gaps(problem: Problem, batches: list[Batch], queue_is_exchangeable: bool) -> Floats:
    """Return a bound on each batch's gap, which is zero unless W is SupCon's under cosine.

    If a queue is ``exchangeable`` with its batch, the expected loss is that of the two together
    with every row an anchor, which has the sharper bound.
    """
    weights, temperature = problem.weights, problem.similarity.temperature
    if weights.log_epsilon != -math.inf or not problem.similarity.spherical:
        return np.zeros(len(batches))
    kinds = []
    for batch in batches:
        _, sizes, anchors = batch.counts(weights.class_index)
        anchors = (sizes if queue_is_exchangeable else anchors) * (sizes > 1)
        base = len(batch.rows) + 1
        codes, classes = np.unique((sizes * base + anchors)[anchors > 0], return_counts=True)
        kinds.append((codes // base, codes % base / anchors.sum(), classes))
    table = np.zeros((3, len(batches), max(len(sizes) for sizes, _, _ in kinds)))
    table[0] = 2  # a kind that pads a row has no classes, but needs a size with a logarithm
    for row, columns in enumerate(kinds):
        table[:, row, : len(columns[0])] = columns
    samples = np.array([[len(batch.rows)] for batch in batches], dtype=np.float64)
    census = Census(table[0], table[1], table[2], samples)

    # Classes that sum to the origin have this mean cosine, and no others have a lower one.
    total, squares = (
        (census.classes * census.sizes**power).sum(1, keepdims=True) for power in (1, 2)
    )
    minorants = [tangent(-squares / np.maximum(total**2 - squares, squares), temperature)]
    if problem.dim is not None:
        minorants.append(minorant_for(census, problem.dim, temperature))
    bounds: Floats = np.max([least_gap(census, f, temperature)[:, 0] for f in minorants], axis=0)
    return bounds
