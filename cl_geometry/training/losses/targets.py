"""The target p that the weights ask of each anchor, built tile by tile."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from cl_geometry.core.weights.schemes.classes import SameClass
from cl_geometry.training.losses.log_weights import LogWeights
from cl_geometry.training.losses.memory import TileCache
from cl_geometry.training.losses.softmax import BoundedSoftmax, left_out, negligible, softmax_for
from cl_geometry.training.losses.tiles import Tile


class Target(ABC):
    importance: Tensor
    """How much each row counts in the mean: 0 if it has no positive weight, and otherwise 1,
    unless two towers have unequal numbers of anchors."""
    entropies: Tensor
    """Each row's entropy times its importance, which is complete once every tile has been read."""

    @abstractmethod
    def probabilities(self, tile: Tile) -> Iterator[Tensor | None]:
        """Yield a new table of importance · p for each side, or None for a table of zeros."""

    def leave_out(self, tile: Tile, logits: Tensor) -> Tensor:
        """Sink the logits of the pairs that are no candidates, in place."""
        return logits

    def by_side(self, tile: Tile, logits: Tensor, units_per_nat: float) -> list[Tensor]:
        """Return the logits that the softmax of each side reads."""
        return [logits] * 2

    def missing(self) -> Tensor | None:
        """Count the candidates that each row leaves out, once every tile has been read."""
        return None

    def narrowing(self) -> Tensor | None:
        """Return what that takes off each row's collapsed loss, times the row's importance."""
        return None


class Groups:
    """The rows that have equal labels, found without waiting for the device."""

    def __init__(self, labels: Tensor, like: Tensor, present: Tensor | None = None) -> None:
        ordered, order = labels.sort()
        first, last = (torch.searchsorted(ordered, labels, right=end) for end in (False, True))
        self.codes = first  # They are equal where the labels are, and less than their number.
        self.ids = first.to(like.dtype)  # A float holds these exactly, but not a label of 2⁶⁰.
        if present is None:
            self.sizes = last - self.ids
        else:  # Only the present rows count.
            before = torch.nn.functional.pad(present[order].cumsum(0), (1, 0))
            self.sizes = (before[last] - before[first]).to(like.dtype)
        self._labels = labels

    def marked(self, values: Tensor) -> Tensor:
        """Put NaN in the rows whose label is NaN, so that it reaches the loss and the floor."""
        if not self._labels.is_floating_point():
            return values
        return values.masked_fill(self._labels.isnan(), math.nan)


def same_id(ids: Tensor, tile: Tile) -> Tensor:
    """Return a table of ones where the ids agree. Floats are five times faster than booleans."""
    return torch.eq(ids[tile.rows, None], ids[tile.columns], out=ids.new_empty(tile.shape))


class ClassTarget(Target):
    """The target of class weights, which take two values, so that the class sizes give the sums."""

    def __init__(
        self,
        scheme: SameClass,
        labels: Tensor,
        like: Tensor,
        present: Tensor | None,
        contrasted: Groups | None,
    ) -> None:
        """Only the rows that are ``present``, and in an anchor's ``contrasted`` group, count."""
        groups = Groups(labels, like, present)
        self._ids, self._between, sizes = groups.ids, None, groups.sizes
        if contrasted is not None:
            sizes = Groups(contrasted.codes * len(labels) + groups.codes, like, present).sizes
        within = sizes.sub_(1) if present is None else (sizes - 1) * present
        if not scheme.positive or len(labels) == 1:
            self.importance = within.clamp(max=1)
            positives = groups.marked(within.clamp_(min=1))
            self._within, self.entropies = self.importance / positives, positives.log()
            return
        others: Tensor | int = (len(labels) if present is None else present.sum()) - 1
        others = others if contrasted is None else contrasted.sizes - 1
        others = others if present is None else others * present
        between = groups.marked(others - within)
        if isinstance(others, Tensor):
            self.importance = others.clamp(max=1).to(like.dtype)
        else:
            self.importance = torch.ones_like(within)
        # The second total is in units of ε, since a lone sample's weights are all ε, which may
        # underflow. Both totals are at least 1 wherever they are read.
        ratio = min(1 / scheme.epsilon, torch.finfo(like.dtype).max)
        self._within = self.importance / within.add(between, alpha=scheme.epsilon).clamp_(min=1)
        self._between = self.importance / between.add(within, alpha=ratio).clamp_(min=1)
        self.entropies = within * torch.special.entr(self._within)
        self.entropies.addcmul_(between, torch.special.entr(self._between))

    def probabilities(self, tile: Tile) -> Iterator[Tensor]:
        same = same_id(self._ids, tile)
        for side in tile.sides:
            if self._between is None:
                table = same * side.of(self._within)
            else:
                table = torch.lerp(side.of(self._between), side.of(self._within), same)
            yield tile.fill_diagonal(table, 0)


class TiledTarget(Target):
    """The target of any other weights. Its p_i is the softmax of log w_i, so nothing underflows."""

    def __init__(
        self,
        weights: LogWeights,
        tiles: list[Tile],
        like: Tensor,
        cache: TileCache,
        balanced: Callable[[Tensor], Tensor],
    ) -> None:
        self._weights, self._kept = weights, {}
        self._softmax = softmax_for(tiles, like, weights.bound if weights.symmetric else math.inf)
        for tile in tiles:
            buffer = cache.reserve(*tile.shape) if len(tiles) > 1 else None
            table = self._table(tile.rows, tile.columns, buffer)
            self._softmax.add(tile, self._tables(tile, table))
            self._kept[tile.corner] = buffer if len(tiles) > 1 else table
        self.importance = balanced(self._softmax.occupied().to(like.dtype))
        self._shares, self.entropies = self._softmax.normalisers(self.importance)

    def probabilities(self, tile: Tile) -> Iterator[Tensor]:
        kept = self._kept[tile.corner]
        forward = self._table(tile.rows, tile.columns) if kept is None else kept
        softmax = self._softmax
        terms = softmax.terms(tile, self._tables(tile, forward))
        for side, (logs, weights) in zip(tile.sides, terms, strict=True):
            table = tile.fill_diagonal(weights * side.of(self._shares), 0)
            if not isinstance(softmax, BoundedSoftmax):
                logs.clamp_(min=negligible(logs.dtype))  # 0 log 0 is 0
            side.of(self.entropies).sub_(side.sums(table * logs), alpha=1 / softmax.units_per_nat)
            yield table

    def _table(self, anchors: slice, others: slice, buffer: Tensor | None = None) -> Tensor:
        table, units = self._weights.table(anchors, others), self._softmax.units_per_nat
        if units == 1 and buffer is None:
            return table
        return torch.mul(table, units, out=table if buffer is None else buffer)

    def _tables(self, tile: Tile, forward: Tensor) -> list[Tensor]:
        if self._weights.symmetric or not tile.mirrored:
            return [forward, forward]
        backward = self._table(tile.columns, tile.rows).T.contiguous()
        if not self._softmax.needs_first_pass:  # Torch's softmax of a row of -inf is NaN.
            backward.clamp_(min=left_out(backward.dtype))
        return [forward, backward]
