"""The targets that only two towers have: those of pairs, and the labels of the sigmoid loss."""

from collections.abc import Iterator

import torch
from torch import Tensor

from cl_geometry.training.losses.layout import Layout
from cl_geometry.training.losses.left_out import LeftOut
from cl_geometry.training.losses.log_weights import LogWeights
from cl_geometry.training.losses.relevance import Relevance
from cl_geometry.training.losses.targets import Target
from cl_geometry.training.losses.tiles import Tile


class Partners(Relevance):
    """With no ids, a row's one positive is its partner, the same row of the other tower."""

    def __init__(self, layout: Layout, like: Tensor) -> None:
        self._pairs, self._like = layout.first, like

    def table(self, tile: Tile) -> Tensor:
        table = self._like.new_zeros(tile.shape)
        table.diagonal(self.offset(tile)).fill_(1)
        return table

    def offset(self, tile: Tile) -> int:
        """Return the diagonal of the tile on which partners lie, which may be outside it."""
        row, column = tile.corner
        return row - column + (self._pairs if row < self._pairs else -self._pairs)


class PartnerTarget(Target):
    """The target that gives all of a row's weight to its partner."""

    def __init__(self, partners: Partners, importance: Tensor) -> None:
        self._partners = partners
        self.importance, self.entropies = importance, torch.zeros_like(importance)

    def probabilities(self, tile: Tile) -> Iterator[Tensor | None]:
        has_partners = -tile.shape[0] < self._partners.offset(tile) < tile.shape[1]
        return (self._partners.table(tile) if has_partners else None for _ in tile.sides)


class RelevantTarget(Target):
    """The target in which all of a row's relevant candidates are its positives.

    For the softmax they share the row's weight equally. For the sigmoid loss each has the label 1.
    """

    def __init__(self, relevance: Relevance, importance: Tensor, sigmoid: bool) -> None:
        # Under the sigmoid loss a count stands only for the NaN of a bad id.
        sizes = relevance.counts.clamp(max=1) if sigmoid else relevance.counts
        self._relevance, self.importance = relevance, importance
        self._shares, self.entropies = importance / sizes, sizes.log().mul_(importance)

    def probabilities(self, tile: Tile) -> Iterator[Tensor]:
        relevant = self._relevance.table(tile)
        return (relevant * side.of(self._shares) for side in tile.sides)


class Duplicates(LeftOut):
    """The relevant pairs that are not partners."""

    def __init__(self, relevance: Relevance, partners: Partners) -> None:
        self._relevance, self._partners, self.counts = relevance, partners, relevance.counts - 1

    def table(self, tile: Tile) -> Tensor:
        table = self._relevance.table(tile)
        table.diagonal(self._partners.offset(tile)).zero_()
        return table


class RelevantWeights(LogWeights):
    """A weight of 1 for each relevant pair, for when a mask makes their numbers unknown."""

    symmetric = True

    def __init__(self, relevance: Relevance) -> None:
        self._relevance = relevance

    def table(self, anchors: slice, others: slice) -> Tensor:
        return self._relevance.table(Tile(anchors, others, mirrored=False)).log_()


class SigmoidTarget(Target):
    """Weights in [0, 1] as they are, each the chance that its pair is a match."""

    def __init__(self, weights: LogWeights, like: Tensor) -> None:
        self._weights = weights
        self.importance, self.entropies = like.new_ones(len(like)), like.new_zeros(len(like))

    def probabilities(self, tile: Tile) -> Iterator[Tensor]:
        logs = self._weights.table(tile.rows, tile.columns)
        table, rest = logs.exp(), logs.expm1().neg_()
        entropies = torch.special.entr(table).add_(torch.special.entr(rest))
        self.entropies[tile.rows] += entropies.sum(dim=1)
        yield table
