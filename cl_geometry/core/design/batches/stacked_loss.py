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
from cl_geometry.core.weights.sides import Side


class Table(NamedTuple):
    """One side of one batch, with a row for each cell of anchors and a column for each cell."""

    anchors: Indices
    candidates: Indices
    anchor_counts: Indices
    log_weights: Floats
    counts: Floats  # of the candidates that each entry stands for

    @classmethod
    def of(cls, side: Side, cells: Indices, classes: Indices, batch: Batch) -> Self:
        """``classes`` has each cell's class within its tower."""
        rows, _, anchors = batch.counts(cells[side.anchors.samples])
        columns, sizes, _ = batch.counts(cells[side.candidates.samples])
        counts = sizes - side.leaves_out_itself * np.eye(len(rows), len(columns))
        if side.left_out is not None:
            counts[side.left_out(classes[rows], classes[columns])] = 0
        return cls(
            rows, columns, anchors, side.log_weights(classes[rows], classes[columns]), counts
        )


class Stack(NamedTuple):
    """One side of every batch. A batch with fewer cells is padded with cells that count for 0."""

    anchors: Indices  # batches × cells
    candidates: Indices
    term: Term  # Its table has a row for each entry of ``anchors``.
    incidence: Any  # a sparse matrix that sums over the anchors, then the candidates, of each cell

    @classmethod
    def of(cls, tables: Sequence[Table], share: float, bias: float | None, cells: int) -> Self:
        from scipy.sparse import csr_array

        anchors, candidates, shares, logs, counts = map(_padded, zip(*tables, strict=True))
        if bias is None:
            shares = shares * ((logs > -np.inf) & (counts > 0)).any(axis=2)
        fractions = shares / np.maximum(shares.sum(axis=1, keepdims=True), 1)
        fractions *= share / (fractions.sum() or 1)
        flat = logs.reshape(anchors.size, -1), counts.reshape(anchors.size, -1), fractions.ravel()
        term = SoftmaxTerm.of(*flat) if bias is None else SigmoidTerm.of(*flat, bias)
        ends = np.append(anchors, candidates)
        entries = np.ones(len(ends)), (ends, np.arange(len(ends)))
        return cls(anchors, candidates, term, csr_array(entries, (cells, len(ends))))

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


def _padded(arrays: Sequence[Any]) -> Any:
    """Stack arrays of unequal shapes, with zeros where one is too small."""
    shape = np.max([own.shape for own in arrays], axis=0)
    stacked = np.zeros((len(arrays), *shape), arrays[0].dtype)
    for place, own in zip(stacked, arrays, strict=True):
        place[tuple(map(slice, own.shape))] = own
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
        weights, classes = problem.weights, np.zeros(cells.max() + 1, np.intp)
        for tower in weights.towers:
            classes[cells[tower.samples]] = tower.class_index
        tables = [
            [Table.of(side, cells, classes, one) for one in batches] for side in weights.sides
        ]
        return cls.of_tables(problem, tables, len(classes))

    @classmethod
    def of_tables(cls, problem: Problem, tables: Sequence[Sequence[Table]], cells: int) -> Self:
        """``tables`` has a list of batches for each side."""
        sides = zip(tables, problem.weights.sides, strict=True)
        stacks = [Stack.of(own, side.share, problem.weights.bias, cells) for own, side in sides]
        return cls(problem.similarity, stacks, cells)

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
