"""The targets that only two towers have: those of pairs, and the labels of the sigmoid loss."""

from collections.abc import Iterator

import torch
from torch import Tensor

from cl_geometry.training.losses.layout import Layout
from cl_geometry.training.losses.log_weights import LogWeights
from cl_geometry.training.losses.softmax import left_out
from cl_geometry.training.losses.targets import Groups, Target, same_id
from cl_geometry.training.losses.tiles import Tile


class PartnerTarget(Target):
    """The target in which a row's one positive is its partner, the same row of the other tower."""

    def __init__(self, layout: Layout, like: Tensor) -> None:
        self._pairs, self.entropies = layout.first, like.new_zeros(layout.size)
        self.importance = _per_row(like.new_ones(self._pairs), layout, 0)

    def probabilities(self, tile: Tile) -> Iterator[Tensor | None]:
        (rows, columns), offset = tile.shape, self._offset(tile)
        for _ in tile.sides:
            table = None
            if -rows < offset < columns:
                table = self.importance.new_zeros(rows, columns)
                table.diagonal(offset).fill_(1)
            yield table

    def _offset(self, tile: Tile) -> int:
        """Return the diagonal of the tile on which partners lie, which may be outside it."""
        row, column = tile.corner
        return row - column + (self._pairs if row < self._pairs else -self._pairs)


class MaskedPartnerTarget(PartnerTarget):
    """The same target, where the other pairs of a row's id are not among its candidates."""

    def __init__(self, ids: Tensor, layout: Layout, like: Tensor) -> None:
        super().__init__(layout, like)
        groups = Groups(ids, like)
        self._ids = _per_row(groups.ids, layout, -1)
        copies = groups.sizes - 1
        logs = [(count / (count - copies)).log() for count in (layout.second, layout.first)]
        self.narrowing = torch.cat([*logs, self.entropies[2 * layout.first :]])
        self.entropies[: 2 * layout.first].view(2, -1).copy_(groups.marked(0 * copies))

    def leave_out(self, tile: Tile, logits: Tensor) -> Tensor:
        same = same_id(self._ids, tile)
        same.diagonal(self._offset(tile)).zero_()
        return logits.add_(same, alpha=left_out(logits.dtype))


class SharedIdTarget(Target):
    """The target in which all pairs of one id are positives of each other.

    For the softmax they share a row's weight equally. For the sigmoid loss each has the label 1.
    """

    def __init__(self, ids: Tensor, layout: Layout, like: Tensor, sigmoid: bool) -> None:
        groups = Groups(ids, like)
        sizes = groups.marked(torch.ones_like(groups.sizes) if sigmoid else groups.sizes)
        self._ids, sizes = _per_row(groups.ids, layout, -1), _per_row(sizes, layout, 1)
        self.importance = (self._ids >= 0).to(like.dtype)
        self._shares, self.entropies = sizes.reciprocal(), sizes.log()

    def probabilities(self, tile: Tile) -> Iterator[Tensor]:
        same = same_id(self._ids, tile)
        return (same * side.of(self._shares) for side in tile.sides)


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


def _per_row(values: Tensor, layout: Layout, for_negatives: float) -> Tensor:
    """Spread a value for each pair over the rows of both towers."""
    negatives = layout.second - layout.first
    rest = [values.new_full((negatives,), for_negatives)] if negatives else []
    return torch.cat([values, values, *rest])
