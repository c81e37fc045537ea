"""The pairs that a sampler draws from, when the weights have two towers."""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from cl_geometry.base import limits
from cl_geometry.base.arrays import Indices
from cl_geometry.base.wording import counted
from cl_geometry.core.problem.problem import as_objective
from cl_geometry.core.weights.lazy import Weights
from cl_geometry.core.weights.schemes.classes import supcon
from cl_geometry.core.weights.towers.two_towers import COLUMNS, TwoTowerWeights


class PairList(NamedTuple):
    """Square weights in which row i and column i are pair i, with the hard negatives set apart.

    Weights that have ``pair_ids`` stay whole, since their negatives are part of those ids.
    """

    weights: TwoTowerWeights
    hard_negatives: int  # for each pair
    entries: tuple[Indices, Indices] | None  # each pair's place, if they are a matrix's entries

    @classmethod
    def of(cls, weights: TwoTowerWeights) -> Self:
        """Pair row i with column i if they all have a weight, and otherwise take every entry."""
        as_objective(weights)
        if weights.pair_ids is not None:
            return cls(weights, 0, None)
        (height, width), support = weights.shape, weights.support
        rows, columns = (tower.class_index for tower in weights.towers)
        has_negatives = weights.pair_count and (columns[height:] == weights.pair_count).all()
        if (
            width % height == 0
            and (width == height or has_negatives)
            and support[rows, columns[:height]].all()
        ):
            square = weights if width == height else weights[:, :height]
            return cls(square, width // height - 1, None)
        limits.require_fits(
            "the list of pairs", weights.positive_count, 8, "pass a part W[rows, columns]"
        )
        places = support[rows][:, columns].sorted_indices().nonzero()
        return cls(weights[places], 0, places)

    @property
    def are_entries(self) -> bool:
        return self.entries is not None

    @property
    def description(self) -> str:
        """What follows the description of the sampler."""
        if self.are_entries:
            has_lists = (left_out := self.weights.left_out) and left_out.lists_candidates
            lists = "; if each query meets its whole list instead, realize gives the loss"
            return f", from the {len(self.weights):,} positive entries of W" + lists * bool(
                has_lists
            )
        if (ids := self.weights.pair_ids) is not None:
            mean = len(ids.owners) / len(ids.queries)
            each = f", with {mean:.3g} hard negative{'s' * (mean != 1)} for each pair"
            return each * bool(len(ids.owners)) + ", and duplicates masked" * ids.masked
        negatives = counted(self.hard_negatives, "hard negative")
        return f", with {negatives} for each pair" * bool(self.hard_negatives)

    def by_document(self) -> Weights:
        """Return one label for each pair, by which a sampler balances or groups them."""
        pairs, source = self.weights, None if self.are_entries else self.weights.source
        rows = source and source.taken(np.arange(len(pairs)))
        ids = pairs.pair_ids.documents if pairs.pair_ids else pairs.towers[COLUMNS].class_index
        return replace(supcon(ids[: len(pairs)]), source=rows)
