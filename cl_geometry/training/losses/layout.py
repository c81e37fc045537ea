"""Which rows of a batch are anchors, and which rows are their candidates."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from cl_geometry.training.losses.tiles import Tile, cut_among, cut_between


class Share(NamedTuple):
    """The part of a batch that one of several processes scores."""

    own: Sequence[slice]
    """The process's rows in each tower."""
    add_up: Callable[[Sequence[Tensor]], Sequence[Tensor]]
    """A function that returns the sum of each tensor over all the processes."""


class Layout(NamedTuple):
    """A batch as one list of rows, in which a first group is followed by a second.

    One tower has no ``direction``. Its first group is the anchors, its second is the queue, and
    every row is a candidate. With two towers the groups are u and v, with any negatives after v,
    and the candidates of each are the rows of the other. A queue of theirs adds earlier rows of v
    to the second group. Its earlier rows of u are a third group, so that the rows which get a
    gradient all come first.
    """

    first: int
    second: int
    direction: str | None
    third: int = 0

    @property
    def size(self) -> int:
        return self.first + self.second + self.third

    def anchors(self, share: Share | None) -> list[slice]:
        """Return the runs of rows that this process scores."""
        first, *others = (
            share.own if share else (slice(0, self.first), slice(0, self.second - self.third))
        )
        if self.direction in (None, "rows"):
            return [first]
        second = slice(self.first + others[0].start, self.first + others[0].stop)
        return [first, second] if self.direction == "both" else [second]

    def tiles(self, share: Share | None, edge: int) -> list[Tile]:
        anchors = self.anchors(share)
        if self.direction is None:
            return cut_among(anchors[0], slice(0, self.size), edge)
        queued = slice(self.first + self.second, self.size)
        towers = [slice(0, self.first), slice(self.first, queued.start)]
        tiles = cut_between(anchors, towers[::-1] if self.direction == "columns" else towers, edge)
        return tiles + (cut_between(anchors[-1:], [towers[1], queued], edge) if self.third else [])

    def paired(self, like: Tensor) -> Tensor:
        """Return ones for the rows of u and v, and zeros for the negatives and the queue."""
        ones = like.new_ones(self.size)
        if self.size > 2 * self.first:
            ones[2 * self.first :] = 0
        return ones

    def balanced(self, is_anchor: Tensor, share: Share | None) -> Tensor:
        """Return each anchor's importance, by which each tower carries half of ``"both"``."""
        if self.direction != "both":
            return is_anchor
        towers = torch.split(is_anchor, [self.first, self.size - self.first])
        counts = torch.stack([tower.sum() for tower in towers])
        counts = share.add_up([counts])[0] if share else counts
        factors = counts.mean() / counts.clamp(min=1)
        return torch.cat([towers[0] * factors[0], towers[1] * factors[1]])

    def log_candidates(self) -> float:
        """Return the anchors' mean of log(candidates), if no pair is left out but the diagonal."""
        if self.direction is None:
            return math.log(self.size - 1)
        rows, columns = math.log(self.second), math.log(self.first + self.third)
        return {"rows": rows, "columns": columns, "both": (rows + columns) / 2}[self.direction]

    def candidates(self, like: Tensor) -> Tensor | int:
        """Return each anchor's number of candidates, if no pair is left out but the diagonal."""
        if self.direction is None:
            return max(self.size - 1, 1)
        counts = like.new_full((self.size,), self.first + self.third)
        counts[: self.first] = self.second
        return counts
