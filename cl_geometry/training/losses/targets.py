"""The distribution p_i that the weights ask of each anchor, built tile by tile."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator

import torch
from torch import Tensor

from cl_geometry.core.weights.schemes.classes import SameClass
from cl_geometry.training.losses.log_weights import LogWeights
from cl_geometry.training.losses.softmax import BITS_PER_NAT, negligible, softmax_for
from cl_geometry.training.losses.tiles import Tile, TileCache


class Target(ABC):
    is_anchor: Tensor
    """A vector that is 1 for each row with a positive weight, and 0 for any other."""
    entropies: Tensor
    """The entropy of each p_i in bits, which is complete once every tile has been read."""

    @abstractmethod
    def probabilities(self, tile: Tile) -> Iterator[Tensor]:
        """Yield a new table of p for each side of the tile. A row that is no anchor has zeros."""


class ClassTarget(Target):
    """The target of class weights, which take two values, so that the class sizes give the sums."""

    def __init__(self, scheme: SameClass, labels: Tensor, like: Tensor) -> None:
        ordered = labels.sort().values
        first = torch.searchsorted(ordered, labels)
        sizes = (torch.searchsorted(ordered, labels, right=True) - first).to(like.dtype)
        self._ids = first.to(like.dtype)  # a float holds these exactly, but not a label of 2⁶⁰
        within, between = sizes - 1, len(labels) - sizes
        totals = within + scheme.epsilon * between
        self._within = torch.where(within > 0, 1 / totals, 0)
        self._between = None
        self.is_anchor = (within > 0).to(like.dtype)
        entropies = within * torch.special.entr(self._within)
        if scheme.positive and len(labels) > 1:
            # A lone sample's weights are all ε, which may underflow.
            self._between = torch.where(within > 0, scheme.epsilon / totals, 1 / between)
            self.is_anchor = torch.ones_like(sizes)
            entropies += between * torch.special.entr(self._between)
        self.entropies = torch.where(labels == labels, entropies * BITS_PER_NAT, math.nan)

    def probabilities(self, tile: Tile) -> Iterator[Tensor]:
        rows, columns = self._ids[tile.rows, None], self._ids[tile.columns]
        same = rows.new_empty(len(rows), len(columns))
        torch.eq(rows, columns, out=same)  # floats are five times faster here than booleans
        for side in tile.sides:
            if self._between is None:
                table = same * side.of(self._within)
            else:
                table = torch.lerp(side.of(self._between), side.of(self._within), same)
            yield tile.fill_diagonal(table, 0)


class TiledTarget(Target):
    """The target of any other weights. Its p_i is the softmax of log w_i, so nothing underflows."""

    def __init__(
        self, weights: LogWeights, tiles: list[Tile], like: Tensor, cache: TileCache
    ) -> None:
        self._weights = weights
        self._softmax = softmax_for(like, weights.bound if weights.symmetric else math.inf)
        self._kept = {}
        for tile in tiles:
            buffer = cache.reserve(*tile.shape)
            self._softmax.add(tile, self._tables(tile, self._forward(tile, buffer)))
            self._kept[tile.corner] = buffer
        occupied = self._softmax.occupied()
        self.is_anchor = occupied.to(like.dtype)
        self._shares = torch.where(occupied, 1 / self._softmax.totals, 0)
        self.entropies = torch.where(occupied, self._softmax.totals.log2(), 0)

    def probabilities(self, tile: Tile) -> Iterator[Tensor]:
        kept = self._kept[tile.corner]
        forward = self._forward(tile, None) if kept is None else kept
        terms = self._softmax.terms(tile, self._tables(tile, forward))
        for side, (logs, weights) in zip(tile.sides, terms, strict=True):
            table = weights * side.of(self._shares)
            if self._softmax.shifted:
                logs.clamp_(min=negligible(logs.dtype))  # 0 log 0 is 0
            side.of(self.entropies).sub_(side.sums(table * logs))
            yield table

    def _forward(self, tile: Tile, buffer: Tensor | None) -> Tensor:
        table = self._weights.table(tile.rows, tile.columns)
        return torch.mul(table, BITS_PER_NAT, out=table if buffer is None else buffer)

    def _tables(self, tile: Tile, forward: Tensor) -> list[Tensor]:
        if self._weights.symmetric or not tile.mirrored:
            return [forward, forward]
        backward = self._weights.table(tile.columns, tile.rows).mul_(BITS_PER_NAT)
        return [forward, backward.T.contiguous()]


def target_of(weights: LogWeights, tiles: list[Tile], like: Tensor, cache: TileCache) -> Target:
    classes = weights.classes()
    return ClassTarget(*classes, like) if classes else TiledTarget(weights, tiles, like, cache)
