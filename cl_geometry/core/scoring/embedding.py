"""``Embedding``: checked points, with the weights and the similarity that they are scored by."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cl_geometry.base import limits
from cl_geometry.base.arrays import Array, Floats, squared_norms
from cl_geometry.core.problem.similarity import Similarity
from cl_geometry.core.scoring.class_means import ClassMeans
from cl_geometry.core.scoring.logits import logits_of
from cl_geometry.core.scoring.pairs import Pairs
from cl_geometry.core.scoring.rows import Rows
from cl_geometry.core.weights.lazy import Weights


@dataclass(frozen=True, eq=False)
class Embedding:
    """It holds an array for each tower of the weights, as it came and without a copy."""

    weights: Weights
    towers: tuple[Array, ...]
    similarity: Similarity

    @cached_property
    def pairs(self) -> Pairs:
        """Its pairs, in which each sample is a group of its own."""
        classes, logits = self.weights.class_index, logits_of(self.towers, self.similarity)
        return Pairs(self.weights, classes, np.ones_like(classes), logits)

    @cached_property
    def rows(self) -> Rows:
        """The rows of all towers as the loss sees them, which under cosine is at unit length."""
        points = np.concatenate(self.towers) if self.towers[1:] else self.towers[0]
        return Rows.of(points, self.similarity.spherical)

    @cached_property
    def means(self) -> ClassMeans | None:
        """The mean of each distinct label, be it a class or not, unless there are too many."""
        if self.weights.class_count > limits.SCORED_CLASSES:
            return None
        return ClassMeans.of(self.rows, self.weights.class_index, self.similarity.spherical)

    def within_class_variance(self, variance: float, mean: Floats) -> float:
        """Return the part of the rows' variance that lies among samples with equal labels."""
        shares = self.weights.class_sizes / self.weights.sample_count
        if self.means:
            return float(shares @ self.means.spreads)
        blocks = self.rows.class_means(self.weights.class_index)
        return variance - sum(float(shares[k] @ squared_norms(own - mean)) for k, own in blocks)
