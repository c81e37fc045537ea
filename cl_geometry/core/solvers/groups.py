"""Cut weights with groups into one problem for each group, and join the answers."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cl_geometry.base import limits
from cl_geometry.base.arrays import Indices, padded
from cl_geometry.core.problem.block_embedding import BlockEmbedding
from cl_geometry.core.problem.problem import Problem
from cl_geometry.core.solvers.solution import Solution
from cl_geometry.core.weights.blocks import with_blocks
from cl_geometry.core.weights.lazy import Weights
from cl_geometry.core.weights.one_tower import OneTowerWeights
from cl_geometry.core.weights.zeros import anchor_count


class Part(NamedTuple):
    """Groups that pose one and the same problem."""

    samples: list[Indices]  # of each of those groups, in the order of the problem's samples
    problem: Problem
    share: float  # of all the anchors


def parts_of(problem: Problem) -> list[Part]:
    """Leave out the groups whose loss is constant, as they have no anchor or only two samples."""
    assert isinstance(problem.weights, OneTowerWeights)
    found: dict[bytes, Part] = {}
    anchors = 0.0
    for samples, weights in problem.weights.parts():
        anchors += (count := anchor_count(weights))
        if not count or len(samples) < 3:
            continue
        if (key := _signature(weights)) not in found:
            found[key] = Part([], replace(problem, weights=with_blocks(weights)), count)
        found[key].samples.append(samples)
    return [one._replace(share=one.share * len(one.samples) / anchors) for one in found.values()]


def _signature(weights: Weights) -> bytes:
    if weights.log_epsilon is not None:  # Only the sizes of the classes count.
        return weights.class_sizes[weights.class_index].tobytes()
    arrays = weights.class_index, *(factor.features for factor in weights.factors)
    return b"".join([np.intp(len(weights)).tobytes(), *(own.tobytes() for own in arrays)])


def joined(problem: Problem, parts: Sequence[Part], solutions: Sequence[Solution]) -> Solution:
    """Lay the groups' optima over one another. The loss lets each be turned as it likes."""
    embeddings = [solution.embedding for solution in solutions]
    width = max([1, *(embedding.dim for embedding in embeddings)])
    points = sum(len(embedding.block_of_point) for embedding in embeddings)
    if problem.dim is not None or points * width <= limits.OVERLAID_ENTRIES:
        limits.require_fits("the solution", points, width, "pass a smaller dim=")
        embeddings = [*_with_shared_axes(embeddings, width)]
    shared = max([1, *(embedding.centres.shape[1] for embedding in embeddings)])
    # A last block holds the samples that were left out, and any unit vector will do for those.
    centres = [padded(own.centres, shared) for own in embeddings]
    radii, blocks = [own.radii for own in embeddings], []
    point_of_sample, block_count, point_count = np.full(len(problem.weights), points), 0, 0
    for part, own in zip(parts, embeddings, strict=True):
        point_of_sample[np.array(part.samples)] = point_count + own.point_of_sample
        blocks.append(block_count + own.block_of_point)
        block_count, point_count = block_count + len(own.centres), point_count + len(blocks[-1])
    if (point_of_sample == points).any():
        centres, radii = [*centres, np.eye(1, shared)], [*radii, np.zeros(1)]
        blocks.append(np.array([block_count]))
    methods = dict.fromkeys(solution.method for solution in solutions) or ["closed form"]
    return Solution(
        BlockEmbedding(
            np.vstack(centres), np.concatenate(radii), np.concatenate(blocks), point_of_sample
        ),
        f"{' or '.join(methods)}, for each group",
        sum(part.share * own.gap_bound for part, own in zip(parts, solutions, strict=True)),
        converged=all(solution.converged for solution in solutions),
        unique=False,
        caveat=" ".join(dict.fromkeys(filter(None, (solution.caveat for solution in solutions)))),
        limited=any(solution.limited for solution in solutions),
    )


def _with_shared_axes(embeddings: Sequence[BlockEmbedding], width: int) -> Iterator[BlockEmbedding]:
    """A block with a radius has axes of its own, which would add up over the groups."""
    for own in embeddings:
        points = own.coordinates(np.arange(len(own.block_of_point)), width)
        yield BlockEmbedding.of_points(points, own.point_of_sample)
