"""The n × n table of pairs, cut into tiles that are visited one at a time."""

import itertools
from typing import NamedTuple

import torch
from torch import Tensor

_CACHED_EDGE = 512  # a float32 tile of 1 MiB stays in a processor's cache
_ACCELERATOR_EDGE = 4_096  # on a GPU, a tile's work has to outlast the launch of its operations
_THREADS_PER_TILE = 8  # more threads than this need a larger tile to stay busy
_CACHE_BYTES = 30 * 2**20  # glibc reuses a block below 32 MiB, and maps a larger one afresh


class Side(NamedTuple):
    """One way to read a tile: these anchors, against the samples that run along ``axis``."""

    anchors: slice
    axis: int

    def of(self, values: Tensor) -> Tensor:
        """Return a view of the anchors' entries in a vector, shaped to broadcast over the tile."""
        return values[self.anchors].unsqueeze(self.axis)

    def sums(self, table: Tensor) -> Tensor:
        """Sum each anchor's entries, shaped as in ``of``. ``torch.dot`` would lose two digits."""
        return table.sum(self.axis, keepdim=True)


class Tile(NamedTuple):
    rows: slice
    columns: slice
    mirrored: bool
    """Whether the columns are anchors too, so that the tile also stands for its transpose."""

    @property
    def sides(self) -> list[Side]:
        return [Side(self.rows, 1), Side(self.columns, 0)][: 1 + self.mirrored]

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows.stop - self.rows.start, self.columns.stop - self.columns.start

    @property
    def corner(self) -> tuple[int, int]:
        return self.rows.start, self.columns.start

    def fill_diagonal(self, table: Tensor, value: float) -> Tensor:
        """Overwrite the entries that pair a sample with itself."""
        if self.rows == self.columns:
            table.diagonal().fill_(value)
        return table


class TileCache:
    """Memory of a fixed size, where the first pass keeps tiles that the second need not rebuild."""

    def __init__(self, like: Tensor) -> None:
        self._free = like.new_empty(min(_CACHE_BYTES // like.element_size(), 2 * len(like) ** 2))

    def reserve(self, rows: int, columns: int) -> Tensor | None:
        """Return a buffer of this shape, or None if the cache is full."""
        if rows * columns > len(self._free):
            return None
        taken, self._free = self._free[: rows * columns], self._free[rows * columns :]
        return taken.view(rows, columns)


def tile_edge(device: torch.device) -> int:
    if device.type != "cpu":
        return _ACCELERATOR_EDGE
    return _CACHED_EDGE * (1 if torch.get_num_threads() <= _THREADS_PER_TILE else 2)


def cut(samples: int, anchors: slice, edge: int) -> list[Tile]:
    """Cut tiles that hold each pair of an anchor and a sample once; two anchors share an entry."""
    own = _blocks(anchors.start, anchors.stop, edge)
    others = _blocks(0, anchors.start, edge) + _blocks(anchors.stop, samples, edge)
    triangle = itertools.combinations_with_replacement(own, 2)
    among_anchors = [Tile(rows, columns, rows != columns) for rows, columns in triangle]
    return among_anchors + [Tile(rows, columns, False) for rows in own for columns in others]


def _blocks(start: int, stop: int, edge: int) -> list[slice]:
    return [slice(first, min(first + edge, stop)) for first in range(start, stop, edge)]
