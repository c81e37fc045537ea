"""The mean loss of some batches, for one tower or two, with the batches stacked into one array."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from cl_geometry.base.arrays import Floats, Indices, row_blocks, squared_norms
from cl_geometry.base.budget import Budget
from cl_geometry.core.design.batches.batching import Batch
from cl_geometry.core.problem.problem import Problem
from cl_geometry.core.problem.similarity import Similarity
from cl_geometry.core.solvers.descent import Iterate, Stop, descend
from cl_geometry.core.solvers.large.descents import along_sphere, projected
from cl_geometry.core.solvers.scaling import Scaling
from cl_geometry.core.solvers.towers.terms import SigmoidTerm, SoftmaxTerm, Term
from cl_geometry.core.weights.lazy import Weights
from cl_geometry.core.weights.sides import Side


class Stack(NamedTuple):
    """One side of every batch. A batch with fewer cells is padded with cells that count for 0."""

    anchors: Indices  # batches × cells
    candidates: Indices
    term: Term  # Its table has a row for each entry of ``anchors``.
    incidence: Any  # a sparse matrix that sums over the anchors, then the candidates, of each cell

    @classmethod
    def of(cls, weights: Weights, side: Side, cells: Indices, batches: Sequence[Batch]) -> Self:
        from scipy.sparse import csr_array

        towers, classes = (side.anchors, side.candidates), np.zeros(cells.max() + 1, np.intp)
        for tower in towers:
            classes[cells[tower.samples]] = tower.class_index
        own, others = ([batch.counts(cells[one.samples]) for batch in batches] for one in towers)
        (anchors, _, shares), (candidates, sizes, _) = _padded(own), _padded(others)
        logs = np.full((*anchors.shape, candidates.shape[1]), -np.inf)
        for table, (rows, _, _), (columns, _, _) in zip(logs, own, others, strict=True):
            table[: len(rows), : len(columns)] = side.log_weights(classes[rows], classes[columns])
        counts = np.broadcast_to(sizes[:, None], logs.shape) * 1.0
        if side.leaves_out_itself:
            counts -= np.eye(anchors.shape[1]) * (counts > 0)
        if weights.bias is None:
            shares = shares * ((logs > -np.inf) & (counts > 0)).any(axis=2)
        fractions = shares / np.maximum(shares.sum(axis=1, keepdims=True), 1)
        fractions *= side.share / (fractions.sum() or 1)
        tables = logs.reshape(anchors.size, -1), counts.reshape(anchors.size, -1), fractions.ravel()
        term = (
            SoftmaxTerm.of(*tables)
            if weights.bias is None
            else SigmoidTerm.of(*tables, weights.bias)
        )
        ends = np.append(anchors, candidates)
        entries = np.ones(len(ends)), (ends, np.arange(len(ends)))
        return cls(anchors, candidates, term, csr_array(entries, (len(classes), len(ends))))

    def gap_and_gradient(self, points: Floats, similarity: Similarity) -> tuple[float, Floats]:
        (count, height), scale = self.anchors.shape, 2 * similarity.sharpness
        own, others = scale * points[self.anchors], points[self.candidates]
        gap, pulls, pushes = 0.0, np.empty_like(own), np.empty_like(others)
        for part in row_blocks(count, height * others.shape[1]):
            table = own[part] @ others[part].mT
            if not similarity.spherical:  # A softmax ignores the length of its own anchor.
                table -= (
                    similarity.sharpness * squared_norms(points)[self.candidates[part]][:, None]
                )
            rows = slice(part.start * height, part.stop * height)
            gap += self.term.in_place(table.reshape(-1, table.shape[2]), rows)
            pulls[part], pushes[part] = scale * (table @ others[part]), table.mT @ own[part]
            if not similarity.spherical:
                pushes[part] -= scale * table.sum(axis=1)[..., None] * others[part]
        ends = np.vstack([one.reshape(-1, points.shape[1]) for one in (pulls, pushes)])
        return gap - float(self.term.shares @ self.term.entropies), self.incidence @ ends


def _padded(counts: list[tuple[Indices, Indices, Indices]]) -> Indices:
    """Stack what ``Batch.counts`` gave, as an array of shape (3, batches, cells)."""
    stacked = np.zeros((3, len(counts), max(len(cells) for cells, _, _ in counts)), np.intp)
    for row, parts in enumerate(counts):
        stacked[:, row, : len(parts[0])] = parts
    return stacked


@dataclass(frozen=True)
class StackedLoss:
    """The samples are tied into cells, each of which lies in one class and moves as one point."""

    similarity: Similarity
    stacks: list[Stack]
    cell_count: int
    rounding = 1e-13

    @classmethod
    def of(cls, problem: Problem, cells: Indices, batches: Sequence[Batch]) -> Self:
        stacks = [Stack.of(problem.weights, side, cells, batches) for side in problem.weights.sides]
        return cls(problem.similarity, stacks, int(cells.max()) + 1)

    def project(self, position: Floats) -> Floats:
        return projected(position.reshape(self.cell_count, -1).copy(), self.similarity).ravel()

    def evaluate(self, position: Floats) -> Iterate:
        points = position.reshape(self.cell_count, -1)
        gaps, gradients = zip(
            *(one.gap_and_gradient(points, self.similarity) for one in self.stacks), strict=True
        )
        gradient = along_sphere(sum(gradients[1:], gradients[0]), points, self.similarity)
        return Iterate(position, max(sum(gaps), 0.0), gradient.ravel(), math.inf)

    def minimise(self, start: Floats, stop: Stop, budget: Budget) -> Iterate:
        here, width = self.evaluate(self.project(start.ravel())), self.similarity.width
        masses = sum(
            np.bincount(stack.anchors.ravel(), stack.term.shares, self.cell_count)
            for stack in self.stacks
        )
        reach = width / np.sqrt(masses + 1 / self.cell_count)
        scaling, limits = Scaling(np.repeat(reach, start.shape[1])), (0.1 * width, width)
        return descend(self, here, scaling, limits, stop, budget, "descending on batches")
