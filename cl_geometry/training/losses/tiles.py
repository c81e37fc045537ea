"""The table of pairs, cut into tiles that are visited one at a time."""

import itertools
from typing import NamedTuple

import torch
from torch import Tensor

_CACHED_EDGE = 512  # a float32 tile of 1 MiB stays in a processor's cache
_ACCELERATOR_EDGE = 4_096  # on a GPU, a tile's work has to outlast the launch of its operations
WIDE = 256  # from this many columns on, a tile's products cost far more than the rest of its work
_THREADS_PER_TILE = 8  # more threads than this need a larger tile to stay busy


class Side(NamedTuple):
    """One way to read a tile: these anchors, against the candidates that run along ``axis``."""

    anchors: slice
    candidates: slice
    axis: int

    def of(self, values: Tensor) -> Tensor:
        """Return a view of the anchors' entries in a vector, shaped to broadcast over the tile."""
        return values[self.anchors].unsqueeze(self.axis)

    def across(self, values: Tensor) -> Tensor:
        """Return the same view for the anchors' candidates."""
        return values[self.candidates].unsqueeze(1 - self.axis)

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
        both = [Side(self.rows, self.columns, 1), Side(self.columns, self.rows, 0)]
        return both[: 1 + self.mirrored]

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


def tile_edge(device: torch.device, wide_towers: bool) -> int:
    """Choose a tile's edge. Wide towers spend their time on products, which like larger tiles."""
    if device.type != "cpu":
        return _ACCELERATOR_EDGE
    return _CACHED_EDGE * (2 if wide_towers or torch.get_num_threads() > _THREADS_PER_TILE else 1)


def cut_among(anchors: slice, rows: slice, edge: int) -> list[Tile]:
    """Cut tiles that hold each pair of an anchor and a row once; two anchors share an entry."""
    triangle = itertools.combinations_with_replacement(_blocks(anchors, edge), 2)
    among_anchors = [Tile(first, second, first != second) for first, second in triangle]
    return among_anchors + _against_the_rest(anchors, rows, anchors, edge)


def cut_between(anchors: list[slice], towers: list[slice], edge: int) -> list[Tile]:
    """Cut tiles that hold each pair of an anchor and a row of the other tower once.

    ``anchors`` has a run of the first tower's rows, and may have one of the second's.
    """
    if len(anchors) == 1:
        return _rectangle(anchors[0], towers[1], False, edge)
    return [
        *_rectangle(anchors[0], anchors[1], True, edge),
        *_against_the_rest(anchors[0], towers[1], anchors[1], edge),
        *_against_the_rest(anchors[1], towers[0], anchors[0], edge),
    ]


def rounds(tiles: list[Tile]) -> list[tuple[slice, list[Tile]]]:
    """Group the tiles so that each anchor's are in one group, and give each group's anchors.

    A small group stays in memory between the two passes. A mirrored tile ties all of them together.
    """
    if any(tile.mirrored for tile in tiles):
        return [(slice(None), tiles)]
    by_rows: dict[int, list[Tile]] = {}
    for tile in tiles:
        by_rows.setdefault(tile.rows.start, []).append(tile)
    return [(own[0].rows, own) for own in by_rows.values()] or [(slice(None), [])]


def _against_the_rest(anchors: slice, rows: slice, done: slice, edge: int) -> list[Tile]:
    rest = slice(rows.start, done.start), slice(done.stop, rows.stop)
    return [tile for columns in rest for tile in _rectangle(anchors, columns, False, edge)]


def _rectangle(rows: slice, columns: slice, mirrored: bool, edge: int) -> list[Tile]:
    """Cut a rectangle into tiles of about edge² entries, so few rows make wide tiles."""
    width = edge * max(edge // max(rows.stop - rows.start, 1), 1)
    blocks = itertools.product(_blocks(rows, edge), _blocks(columns, width))
    return [Tile(first, second, mirrored) for first, second in blocks]


def _blocks(run: slice, edge: int) -> list[slice]:
    return [slice(first, min(first + edge, run.stop)) for first in range(run.start, run.stop, edge)]
