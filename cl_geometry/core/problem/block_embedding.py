"""An embedding stored by its structure, so that n points in n - 1 dimensions cost O(n)."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cl_geometry.base.arrays import (
    Floats,
    Indices,
    counts_of,
    means_by,
    members,
    ranks_within,
    row_blocks,
    squared_norms,
    sums_by,
)
from cl_geometry.base.distances import squared_distances
from cl_geometry.base.labels import encode_labels
from cl_geometry.core.weights.towers.two_towers import TwoTowerWeights


@dataclass(frozen=True, eq=False)
class BlockEmbedding:
    """Each sample sits on a point, and each point belongs to a block.

    The c points of a block form a regular simplex around its centre, in c - 1 dimensions that
    no other block uses. A block is a class that spreads, or a set of collapsed classes of one
    size, or a single point with no radius.
    """

    centres: Floats
    radii: Floats
    block_of_point: Indices
    point_of_sample: Indices

    @classmethod
    def of_points(cls, points: Floats, point_of_sample: Indices) -> "BlockEmbedding":
        return cls(points, np.zeros(len(points)), np.arange(len(points)), point_of_sample)

    @classmethod
    def of_classes(cls, centres: Floats, radii: Floats, class_index: Indices) -> "BlockEmbedding":
        """Build one block for each class. A class with a radius has a point for each sample."""
        if not radii.any():
            return cls.of_points(centres, class_index)
        counts = np.where(radii > 0, counts_of(class_index), 1)
        points = ranks_within(class_index)
        points *= (radii > 0)[class_index]
        points += (np.cumsum(counts) - counts)[class_index]
        return cls(centres, radii, np.repeat(np.arange(len(counts)), counts), points)

    @cached_property
    def counts(self) -> Indices:
        """The number of points in each block."""
        return np.bincount(self.block_of_point)

    @cached_property
    def masses(self) -> Floats:
        """The number of samples in each block."""
        return sums_by(self.block_of_point, counts_of(self.point_of_sample))

    @cached_property
    def dim(self) -> int:
        return int(self.centres.shape[1] + self._private_axes[1].sum())

    @cached_property
    def _private_axes(self) -> tuple[Indices, Indices]:
        """Where each block's own axes start, and how many axes each block adds."""
        widths = np.where(self.radii > 0, self.counts - 1, 0)
        return self.centres.shape[1] + np.cumsum(widths) - widths, widths

    @cached_property
    def _vertex(self) -> Indices:
        return ranks_within(self.block_of_point)

    def scaled(self, factor: float) -> "BlockEmbedding":
        return replace(self, centres=factor * self.centres, radii=factor * self.radii)

    def coordinates(self, points: Indices, dim: int, at_centre: Indices | None = None) -> Floats:
        """Return the coordinates of ``points``, padded to ``dim``.

        Rows ``at_centre`` get no radius.
        """
        blocks, shared = self.block_of_point[points], self.centres.shape[1]
        rows = np.zeros((len(points), dim))
        rows[:, :shared] = self.centres[blocks]
        on_vertex = self.radii[blocks] > 0
        if at_centre is not None:
            on_vertex[at_centre] = False
        if on_vertex.any():
            starts, widths = self._private_axes[0], self.counts - 1
            for block in np.unique(blocks[on_vertex]):
                mine = np.flatnonzero(on_vertex & (blocks == block))
                axes = slice(starts[block], starts[block] + widths[block])
                for part in row_blocks(len(mine), widths[block]):
                    vertices = simplex_vertices(
                        self.counts[block], self._vertex[points[mine[part]]]
                    )
                    rows[mine[part], axes] = self.radii[block] * vertices
        return rows

    def squared_distances(self, rows: Indices, columns: Indices) -> Floats:
        """Return the squared distances between points, found without building their coordinates."""
        a, b = self.block_of_point[rows], self.block_of_point[columns]
        distances: Floats = squared_distances(self.centres[a], self.centres[b])
        if self.radii.any():
            distances += self.radii[a, None] ** 2 + self.radii[b] ** 2
            np.copyto(distances, self.squared_edges[a, None], where=a[:, None] == b)
            distances[rows[:, None] == columns] = 0
        return distances

    @cached_property
    def squared_edges(self) -> Floats:
        """The squared distance between two points of each block."""
        return 2 * self.radii**2 * self.counts / np.maximum(self.counts - 1, 1)


@dataclass(frozen=True, eq=False)
class SharedAxesEmbedding(BlockEmbedding):
    """An embedding of two towers, in which a block of columns may use the axes of a block of rows.

    The two blocks have as many points, and their points of the same rank are on the same vertex.
    """

    axes_of_block: Indices  # the block whose axes it uses, which is itself or an earlier one

    @classmethod
    def of_kinds(
        cls, centres: Floats, radii: Floats, weights: TwoTowerWeights
    ) -> "SharedAxesEmbedding":
        """Build one block for each of ``weights.kinds``, with a point for each class."""
        assert weights.kinds is not None
        count, first_column = weights.pair_count, weights.table_shape[0]
        axes = np.arange(len(centres))
        axes[weights.kinds[first_column:][:count]] = weights.kinds[:count]
        return cls(centres, radii, weights.kinds, weights.class_index, axes)

    @cached_property
    def _private_axes(self) -> tuple[Indices, Indices]:
        is_used = np.bincount(self.axes_of_block, self.radii, len(self.radii)) > 0
        widths = np.where(is_used, self.counts - 1, 0)
        return (self.centres.shape[1] + np.cumsum(widths) - widths)[self.axes_of_block], widths

    def squared_distances(self, rows: Indices, columns: Indices) -> Floats:
        distances = super().squared_distances(rows, columns)
        a, b = self.block_of_point[rows], self.block_of_point[columns]
        partners = (self.axes_of_block[a, None] == self.axes_of_block[b]) & (a[:, None] != b)
        apart = -1 / np.maximum(self.counts[a, None] - 1, 1)
        cosines = np.where(self._vertex[rows, None] == self._vertex[columns], 1.0, apart)
        distances -= 2 * partners * cosines * self.radii[a, None] * self.radii[b]
        return np.maximum(distances, 0, out=distances)


def simplex_vertices(count: int, vertices: Indices) -> Floats:
    """Return vertices of the centred simplex of ``count`` unit vectors, in Helmert's basis."""
    axis, vertex = np.arange(1.0, count), vertices[:, None]
    lengths = np.sqrt(count / ((count - 1) * axis * (axis + 1)))
    rows: Floats = ((vertex < axis) - axis * (vertex == axis)) * lengths
    return rows


@dataclass(frozen=True, eq=False)
class Groups:
    """The samples that share a class and a block, and so look alike to the loss."""

    embedding: BlockEmbedding
    of_sample: Indices
    classes: Indices
    points: Indices  # of the first sample
    sizes: Indices
    spread: np.ndarray  # whether the samples fill their block, or else share one point

    @classmethod
    def of(cls, embedding: BlockEmbedding, class_index: Indices) -> "Groups":
        points, of_sample = embedding.point_of_sample, class_index
        first, block_of = members(class_index), embedding.block_of_point
        parts = list(row_blocks(len(points), 1))  # so that no copy is as long as the samples
        leading = block_of[points[first]]
        if any((block_of[points[rows]] != leading[class_index[rows]]).any() for rows in parts):
            _, of_sample = encode_labels(class_index * len(embedding.centres) + block_of[points])
            first = members(of_sample)
        spread = np.zeros(len(first), dtype=bool)
        for rows in parts:
            spread[of_sample[rows][points[rows] != points[first[of_sample[rows]]]]] = True
        return cls(
            embedding,
            of_sample,
            class_index[first],
            points[first],
            counts_of(of_sample),
            spread,
        )

    @property
    def blocks(self) -> Indices:
        return self.embedding.block_of_point[self.points]

    def class_means(self, rows: Floats) -> Floats:
        """Average over each class a quantity that has one row for each group."""
        if len(self.classes) == self.classes[-1] + 1:
            return rows
        return means_by(self.classes, rows, self.sizes)

    def class_variances(self) -> Floats:
        centres = self.embedding.centres[self.blocks]
        variances = squared_norms(centres - self.class_means(centres)[self.classes])
        variances += self.spread * self.embedding.radii[self.blocks] ** 2
        return self.class_means(variances[:, None])[:, 0]
