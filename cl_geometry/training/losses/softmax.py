"""A softmax over each row of a table that is only ever seen a tile at a time.

One pass adds up the normalisers, and a second reads the terms. Over several tiles the logits are in
bits, because exp2 is twice as fast as exp on a processor, and ten times where it underflows.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from cl_geometry.training.losses.tiles import Tile

BITS_PER_NAT = 1 / math.log(2)


def negligible(dtype: torch.dtype) -> float:
    """Return log₂ of a term far below rounding, yet so large that its products are not denormal."""
    return 0.7 * math.log2(torch.finfo(dtype).tiny)


def left_out(dtype: torch.dtype) -> float:
    """Return what is added to a logit to leave it out. Unlike -inf, it can be multiplied by 0."""
    return torch.finfo(dtype).min / 8


class Softmax(ABC):
    """``tables`` has a tile of logits for each side, of which only the diagonal is overwritten."""

    units_per_nat = BITS_PER_NAT
    needs_first_pass = True

    @abstractmethod
    def add(self, tile: Tile, tables: Sequence[Tensor]) -> None:
        """Add a tile to the normalisers. A logit of -inf is a zero weight."""

    @abstractmethod
    def occupied(self) -> Tensor:
        """Return a mask of the rows to which any term at all was added."""

    @abstractmethod
    def normalisers(self, importance: Tensor) -> tuple[Tensor, Tensor]:
        """Return importance / Z and importance · log Z, where Z is the sum of each row's terms."""

    @abstractmethod
    def terms(self, tile: Tile, tables: Sequence[Tensor]) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield for each side the logarithms of its terms, in the logits' unit, and those terms."""


class WholeSoftmax(Softmax):
    """A softmax of a table that is one tile, which torch normalises in a single operation."""

    units_per_nat = 1.0
    needs_first_pass = False

    def __init__(self, like: Tensor) -> None:
        self._like, self._left_out = like, left_out(like.dtype)

    def add(self, tile: Tile, tables: Sequence[Tensor]) -> None:
        self._occupied = self._like.new_zeros(len(self._like), dtype=torch.bool)
        for side, logits in zip(tile.sides, tables, strict=False):
            tile.fill_diagonal(logits.clamp_(min=self._left_out), self._left_out)
            peaks = logits.amax(side.axis, keepdim=True)
            torch.ne(peaks, self._left_out, out=side.of(self._occupied))

    def occupied(self) -> Tensor:
        return self._occupied

    def normalisers(self, importance: Tensor) -> tuple[Tensor, Tensor]:
        return importance, torch.zeros_like(importance)

    def terms(self, tile: Tile, tables: Sequence[Tensor]) -> Iterator[tuple[Tensor, Tensor]]:
        for side, logits in zip(tile.sides, tables, strict=False):
            if tile.rows == tile.columns:
                logits.diagonal().add_(self._left_out)  # A NaN stays, even in a batch of one row.
            logs = logits.log_softmax(side.axis)
            least = negligible(logs.dtype) / BITS_PER_NAT  # Only a processor is slow on denormals.
            yield logs, logs.clamp(min=least).exp_() if logs.is_cpu else logs.exp()


class _SummedSoftmax(Softmax):
    def __init__(self, like: Tensor) -> None:
        self._totals = like.new_zeros(len(like))

    def normalisers(self, importance: Tensor) -> tuple[Tensor, Tensor]:
        totals = self._totals.clamp(min=torch.finfo(importance.dtype).tiny)
        return importance / totals, importance * totals.log()


class ShiftedSoftmax(_SummedSoftmax):
    """A softmax that subtracts each anchor's largest logit, and so is exact for any logits."""

    def __init__(self, like: Tensor) -> None:
        super().__init__(like)
        self._lowest = torch.finfo(like.dtype).min
        self._peaks = torch.full_like(self._totals, self._lowest)
        self._negligible = negligible(like.dtype)

    def occupied(self) -> Tensor:
        return self._peaks != self._lowest

    def add(self, tile: Tile, tables: Sequence[Tensor]) -> None:
        for side, logits in zip(tile.sides, tables, strict=False):
            tile.fill_diagonal(logits, -math.inf)
            peaks, totals = side.of(self._peaks), side.of(self._totals)
            raised = torch.maximum(peaks, logits.amax(side.axis, keepdim=True))
            terms = (logits - raised).clamp_(min=self._negligible).exp2_()
            totals.mul_((peaks - raised).exp2_()).add_(side.sums(terms))
            peaks.copy_(raised)

    def terms(self, tile: Tile, tables: Sequence[Tensor]) -> Iterator[tuple[Tensor, Tensor]]:
        for side, logits in zip(tile.sides, tables, strict=False):
            shifted = tile.fill_diagonal(logits - side.of(self._peaks), 0)
            yield shifted, tile.fill_diagonal(shifted.clamp(min=self._negligible).exp2_(), 0)


class BoundedSoftmax(_SummedSoftmax):
    """A softmax of symmetric logits too small to need a shift, whose sides share an exponential."""

    def occupied(self) -> Tensor:
        return self._totals != 0

    def add(self, tile: Tile, tables: Sequence[Tensor]) -> None:
        terms = tile.fill_diagonal(tables[0].exp2(), 0)
        for side in tile.sides:
            side.of(self._totals).add_(side.sums(terms))

    def terms(self, tile: Tile, tables: Sequence[Tensor]) -> Iterator[tuple[Tensor, Tensor]]:
        terms = tile.fill_diagonal(tables[0].exp2(), 0)
        return iter([(tables[0], terms)] * len(tile.sides))


def softmax_for(tiles: list[Tile], like: Tensor, bound: float) -> Softmax:
    """Choose the fastest softmax that is safe for logits within ±``bound`` nats."""
    if len(tiles) == 1:
        return WholeSoftmax(like)
    safe = 2 * bound * BITS_PER_NAT <= -negligible(like.dtype)
    return BoundedSoftmax(like) if safe else ShiftedSoftmax(like)
