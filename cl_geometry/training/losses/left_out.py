"""The pairs of a batch that are neither positives nor negatives, a tile at a time."""

import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from cl_geometry.training.losses.layout import Layout, Share
from cl_geometry.training.losses.log_weights import BetweenTowers, LogWeights
from cl_geometry.training.losses.softmax import left_out
from cl_geometry.training.losses.targets import Groups, Target
from cl_geometry.training.losses.tiles import Tile


class LeftOut(ABC):
    """One reason to leave pairs out. It holds for a pair whichever of the two is the anchor."""

    counts: Tensor | None = None
    """How many candidates each row loses, if that is known without a pass over the tiles. No pair
    may be counted for two reasons."""

    @abstractmethod
    def table(self, tile: Tile) -> Tensor | None:
        """Return ones at the pairs that are left out, or None if the tile has no such pair.

        The table may be one row, which holds for all of the tile's rows.
        """


class Absent(LeftOut):
    """The rows that are nobody's candidates, such as those with an ignored label."""

    def __init__(self, present: Tensor, layout: Layout, like: Tensor) -> None:
        self._absent = (~present).to(like.dtype)
        self.counts = self._absent.sum()
        if layout.direction is not None:
            in_second = self._absent[layout.first :][: layout.second].sum()
            is_first = torch.arange(layout.size, device=like.device) < layout.first
            self.counts = torch.where(is_first, in_second, self.counts - in_second)

    def table(self, tile: Tile) -> Tensor:
        return functools.reduce(torch.maximum, [side.across(self._absent) for side in tile.sides])


class OtherGroups(LeftOut):
    """The pairs whose two rows are in different groups."""

    def __init__(self, groups: Groups, present: Tensor | None) -> None:
        self._ids = groups.ids
        self.counts = (len(groups.ids) if present is None else present.sum()) - groups.sizes

    def table(self, tile: Tile) -> Tensor:
        ids = self._ids
        return torch.ne(ids[tile.rows, None], ids[tile.columns], out=ids.new_empty(tile.shape))


class Excluded(LeftOut):
    """A user's mask of this process's rows of u, against its rows of v and then its negatives."""

    def __init__(self, mask: Tensor, layout: Layout, share: Share | None, like: Tensor) -> None:
        rows = share.own[0].start if share else 0
        negatives = 2 * layout.first + (share.own[2].start if share else 0)
        own, hard = mask[:, : len(mask)], mask[:, len(mask) :]
        blocks = [_Block(own, rows, layout.first + rows), _Block(hard, rows, negatives)]
        self._blocks = [*blocks, _Block(own.T, layout.first + rows, rows)]
        self._like = like

    def table(self, tile: Tile) -> Tensor | None:
        table = None
        for mask, row, column in self._blocks:
            rows = _overlap(tile.rows, row, mask.shape[0])
            columns = _overlap(tile.columns, column, mask.shape[1])
            if rows and columns:
                table = self._like.new_zeros(tile.shape) if table is None else table
                table[rows[0], columns[0]] = mask[rows[1], columns[1]]
        return table


class _Block(NamedTuple):
    """A part of a mask, with the row and the column at which it starts in the whole batch."""

    mask: Tensor
    row: int
    column: int


def _overlap(run: slice, start: int, length: int) -> tuple[slice, slice] | None:
    """Return where two runs meet, as a place in the first and as a place in the second."""
    low, high = max(run.start, start), min(run.stop, start + length)
    if low >= high:
        return None
    return slice(low - run.start, high - run.start), slice(low - start, high - start)


class LeftOutOfWeights(LeftOut):
    """The pairs that the core's weights of two towers leave out."""

    def __init__(self, weights: BetweenTowers) -> None:
        self._weights = weights

    def table(self, tile: Tile) -> Tensor:
        return self._weights.left_out(tile.rows, tile.columns)


def _union(reasons: Sequence[LeftOut], tile: Tile) -> Tensor | None:
    tables = [table for reason in reasons if (table := reason.table(tile)) is not None]
    return functools.reduce(torch.maximum, tables) if tables else None


class Among(LogWeights):
    """The same weights, with zeros at the pairs that are left out."""

    def __init__(self, weights: LogWeights, reasons: Sequence[LeftOut]) -> None:
        self._weights, self._reasons, self.symmetric = weights, reasons, weights.symmetric

    def table(self, anchors: slice, others: slice) -> Tensor:
        table = self._weights.table(anchors, others)
        mask = _union(self._reasons, Tile(anchors, others, mirrored=True))
        return table if mask is None else table.masked_fill_(mask.bool(), -math.inf)


class Narrowed(Target):
    """A target whose anchors lose some candidates, or count each by the inverse of its chance q.

    The rows of ``whole`` must sum to their importance without the pairs that are left out.
    """

    def __init__(
        self, whole: Target, reasons: Sequence[LeftOut], layout: Layout, log_q: Tensor | None
    ) -> None:
        self._whole, self.importance, self.entropies = whole, whole.importance, whole.entropies
        self._reasons, self._full = reasons, layout.candidates(whole.importance)
        self._last: tuple[tuple[int, int], Tensor | None] | None = None
        self._log_q, self._terms = None, None
        counts = [reason.counts for reason in reasons if reason.counts is not None]
        if log_q is None and len(counts) == len(reasons):
            self._kept = self._full - functools.reduce(torch.add, counts)
            return
        # At collapse the logits are -log q alone, so the pass that reads the targets sums those.
        self._kept, self._pulls, logs = self.importance.new_zeros(3, layout.size)
        if log_q is not None:
            logs[layout.first :][: layout.second] = log_q - log_q.min()
            self._log_q = logs
        self._terms = logs.neg().exp_()

    def leave_out(self, tile: Tile, logits: Tensor) -> Tensor:
        mask = self._mask(tile)
        return logits if mask is None else logits.add_(mask, alpha=left_out(logits.dtype))

    def by_side(self, tile: Tile, logits: Tensor, units_per_nat: float) -> list[Tensor]:
        if self._log_q is None:
            return [logits] * 2
        return [logits.sub(side.across(self._log_q), alpha=units_per_nat) for side in tile.sides]

    def probabilities(self, tile: Tile) -> Iterator[Tensor | None]:
        for side, table in zip(tile.sides, self._whole.probabilities(tile), strict=True):
            mask = None if table is None and self._terms is None else self._mask(tile)
            if table is not None and mask is not None:
                table.addcmul_(table, mask, value=-1)
            if self._terms is not None:
                terms = side.across(self._terms)
                kept = terms if mask is None else terms.addcmul(terms, mask, value=-1)
                side.of(self._kept).add_(side.sums(kept))
            if table is not None and self._log_q is not None:
                side.of(self._pulls).add_(side.sums(table * side.across(self._log_q)))
            yield table

    def missing(self) -> Tensor:
        return self._full - self._kept

    def narrowing(self) -> Tensor:
        least = 1 if self._log_q is None else torch.finfo(self._kept.dtype).tiny * 2**31
        narrowing = self.importance * (self._full / self._kept.clamp(min=least)).log_()
        return narrowing if self._log_q is None else narrowing - self._pulls

    def _mask(self, tile: Tile) -> Tensor | None:
        """The logits and the targets of a tile are read in turn, so the last mask is kept."""
        if self._last is None or self._last[0] != tile.corner:
            self._last = tile.corner, _union(self._reasons, tile)
        return self._last[1]
