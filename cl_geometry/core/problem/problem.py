"""``Problem``: everything that decides what the optimum is."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from cl_geometry.base import limits
from cl_geometry.base.arguments import as_integer
from cl_geometry.base.sigmoid import constant_sigmoid_loss
from cl_geometry.core.problem.similarity import Similarity
from cl_geometry.core.weights.blocks import with_blocks
from cl_geometry.core.weights.lazy import Weights
from cl_geometry.core.weights.one_tower import with_positive_pair
from cl_geometry.core.weights.towers.two_towers import ROWS, TwoTowerWeights


@dataclass(frozen=True, eq=False)
class Problem:
    """Minimise the loss of these weights, under this similarity, in at most ``dim`` dimensions."""

    weights: Weights
    similarity: Similarity
    dim: int | None = None  # None sets no limit

    @classmethod
    def checked(cls, W: Any, metric: Any, temperature: Any, dim: Any) -> "Problem":
        """Build a problem from a user's arguments, and find the classes of a plain matrix."""
        similarity, dim = Similarity.checked(metric, temperature), as_dim(dim)
        return cls(as_solvable(W, similarity), similarity, dim)

    @property
    def tower_weights(self) -> TwoTowerWeights:
        """The weights, for code that is only reached with two towers."""
        assert isinstance(self.weights, TwoTowerWeights)
        return self.weights

    @property
    def collapsed_loss(self) -> float:
        """The loss of an encoder, or of two, that maps every sample to one point."""
        return collapsed_loss(self.weights, self.similarity.temperature)

    def width(self) -> int:
        """Return ``dim`` to a solver that needs one, and refuse a solution too large to hold."""
        assert self.dim is not None
        alternative = "pass a smaller dim=, or a subset of the samples as W[index]"
        limits.require_fits("the solution", self.weights.class_count, self.dim, alternative)
        return self.dim


def collapsed_loss(weights: Weights, temperature: float) -> float:
    """Return the least loss with each tower on one point, where nothing has been learned."""
    if weights.bias is None:
        total: Any = 0.0
        for side in weights.sides:
            counts, anchors = weights.candidate_totals(side)
            total += side.share * (anchors @ np.log(np.maximum(counts, 1))) / (anchors.sum() or 1)
        return float(total)
    candidates, mean_target = pairs_of_a_row(weights)
    return candidates * constant_sigmoid_loss(mean_target, weights.bias, temperature)


def pairs_of_a_row(weights: Weights) -> tuple[float, float]:
    """Return a row's mean number of candidates under the sigmoid loss, and their mean target."""
    assert isinstance(weights, TwoTowerWeights)  # One tower has no sigmoid loss.
    totals, rows = weights.candidate_totals(weights.sides[0])
    candidates = float(totals @ rows / rows.sum())
    return candidates, weights.total / (candidates * len(weights) or 1)


def as_objective(W: Any, similarity: Similarity | None = None) -> Weights:
    """Convert the weights of one tower or of two, and check that they define a loss."""
    if not isinstance(W, TwoTowerWeights):
        return with_positive_pair(W)
    if similarity is not None and not similarity.spherical:
        raise ValueError("two towers are analysed on the sphere only, so metric must be 'cosine'")
    if not W.has_weight[ROWS].any():
        zero = "zero or left out" if W.leaves_pairs_out else "zero"
        raise ValueError(f"W has no positive pair: every weight is {zero}, so there is no anchor")
    return W


def as_solvable(W: Any, similarity: Similarity | None = None) -> Weights:
    """Check that W defines a loss that can be solved, and find the classes of a plain matrix."""
    if not isinstance(weights := as_objective(W, similarity), TwoTowerWeights):
        return with_blocks(weights)
    if (positives := int(weights.degrees[ROWS].sum())) > limits.TOWER_POSITIVES and (
        math.prod(weights.table_shape) > limits.TOWER_PAIRS and not weights.pair_count
    ):
        rows, columns = weights.table_shape
        raise ValueError(
            f"W has {positives:,} positive pairs among {rows:,} distinct rows and {columns:,} "
            f"distinct columns; past {limits.TOWER_PAIRS:,} pairs, a solve takes at most "
            f"{limits.TOWER_POSITIVES:,} positive ones. Pass a part W[rows, columns]"
        )
    return weights


def as_dim(dim: Any) -> int | None:
    return None if dim is None else as_integer(dim, "dim")
