"""The class means of an embedding, and which of them a point is nearest to."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cl_geometry.base import tolerances
from cl_geometry.base.arrays import (
    Floats,
    Indices,
    diagonal_of,
    members,
    row_blocks,
    squared_norms,
    sums_by,
    unit_rows,
)
from cl_geometry.core.scoring.rows import Rows

_CLASSIFIED_PAIRS, _FEWEST_CLASSIFIED = 10**8, 5_000


@dataclass(frozen=True, eq=False)
class ClassMeans:
    means: Floats
    spreads: Floats  # each class's mean squared distance from its mean
    points: Floats  # the means as the loss would see them, which on the sphere is at unit length
    spherical: bool

    @classmethod
    def of(cls, rows: Rows, class_index: Indices, spherical: bool) -> "ClassMeans":
        means = np.concatenate([block for _, block in rows.class_means(class_index)])
        offsets = np.concatenate(
            [squared_norms(rows.read(b) - means[class_index[b]]) for b in row_blocks(*rows.shape)]
        )
        spreads = sums_by(class_index, offsets) / np.bincount(class_index)
        return cls.of_moments(means, spreads, rows, class_index, spherical)

    @classmethod
    def of_moments(
        cls, means: Floats, spreads: Floats, rows: Rows, class_index: Indices, spherical: bool
    ) -> "ClassMeans":
        """A class whose samples cancel has no mean direction, so its first sample stands in."""
        if not spherical:
            return cls(means, spreads, means, spherical)
        points = means.copy()
        if (central := squared_norms(means) <= tolerances.CONSTANT).any():
            points[central] = rows.read(members(class_index)[central])
        return cls(means, spreads, unit_rows(points), spherical)

    @cached_property
    def origin(self) -> Floats:
        """Flat space has no origin of its own, so there it is the mean of the class means."""
        return np.zeros(self.means.shape[1]) if self.spherical else self.means.mean(axis=0)

    @cached_property
    def directions(self) -> Floats:
        """Unit rows whose products are the cosines between classes; zero for one at the origin."""
        centred = self.points - self.origin
        lengths = np.sqrt(squared_norms(centred))[:, None]
        return centred / np.where(lengths > 0, lengths, 1)

    @cached_property
    def _centred(self) -> tuple[Floats, Floats]:
        centred = self.points - self.origin
        return centred, squared_norms(centred) / 2

    def _closeness(self, points: Floats) -> Floats:
        centred, offsets = self._centred
        return (points - self.origin) @ centred.T - offsets

    def nearest(self, rows: Rows, samples: Indices) -> Indices:
        """The class whose mean is nearest to each of these samples."""
        blocks = row_blocks(len(samples), max(self.points.shape), least=256)
        found = [self._closeness(rows.read(samples[block])).argmax(axis=1) for block in blocks]
        return np.concatenate(found)

    def accuracy(self, rows: Rows, class_index: Indices) -> float:
        """The share of the rows that lie nearest to their own class, or of a sample of them."""
        most = max(_CLASSIFIED_PAIRS // len(self.points), _FEWEST_CLASSIFIED)
        samples = np.sort(np.random.default_rng(0).permutation(rows.shape[0])[:most])
        return float(np.mean(self.nearest(rows, samples) == class_index[samples]))

    def rivals(self) -> Indices:
        """For each class, the other class with the nearest mean."""
        rivals = np.empty(len(self.points), np.intp)
        for block in row_blocks(len(rivals), len(rivals), least=256):
            table = self._closeness(self.points[block])
            table[diagonal_of(block)] = -np.inf
            rivals[block] = table.argmax(axis=1)
        return rivals
