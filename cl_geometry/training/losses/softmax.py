"""A softmax over each row of a table that is only ever seen a tile at a time.

One pass adds up the normalisers, and a second reads the terms. Logits are in bits, because exp2
is twice as fast as exp on a processor, and ten times where the result underflows.
"""

import math
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from cl_geometry.training.losses.tiles import Tile

BITS_PER_NAT = 1 / math.log(2)


def negligible(dtype: torch.dtype) -> float:
    """Return log₂ of a term far below rounding, yet so large that its products are not denormal."""
    return 0.7 * math.log2(torch.finfo(dtype).tiny)


class Softmax:
    """A softmax that subtracts each anchor's largest logit, and so is exact for any logits.

    A logit of -inf is a zero weight. ``tables`` has a tile of logits for each side, of which only
    the diagonal is overwritten.
    """

    shifted = True

    def __init__(self, like: Tensor) -> None:
        self.totals = like.new_zeros(len(like))
        self._lowest = torch.finfo(like.dtype).min
        self._peaks = torch.full_like(self.totals, self._lowest)
        self._negligible = negligible(like.dtype)

    def occupied(self) -> Tensor:
        """Return a mask of the rows that have any term at all."""
        return self._peaks != self._lowest

    def add(self, tile: Tile, tables: Sequence[Tensor]) -> None:
        for side, logits in zip(tile.sides, tables, strict=False):
            tile.fill_diagonal(logits, -math.inf)
            peaks, totals = side.of(self._peaks), side.of(self.totals)
            raised = torch.maximum(peaks, logits.amax(side.axis, keepdim=True))
            terms = (logits - raised).clamp_(min=self._negligible).exp2_()
            totals.mul_((peaks - raised).exp2_()).add_(side.sums(terms))
            peaks.copy_(raised)

    def terms(self, tile: Tile, tables: Sequence[Tensor]) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield for each side log₂ of the terms that were added to ``totals``, and those terms."""
        for side, logits in zip(tile.sides, tables, strict=False):
            shifted = tile.fill_diagonal(logits - side.of(self._peaks), 0)
            yield shifted, tile.fill_diagonal(shifted.clamp(min=self._negligible).exp2_(), 0)


class BoundedSoftmax(Softmax):
    """A softmax of symmetric logits too small to need a shift, whose sides share an exponential."""

    shifted = False

    def occupied(self) -> Tensor:
        return self.totals != 0

    def add(self, tile: Tile, tables: Sequence[Tensor]) -> None:
        terms = tile.fill_diagonal(tables[0].exp2(), 0)
        for side in tile.sides:
            side.of(self.totals).add_(side.sums(terms))

    def terms(self, tile: Tile, tables: Sequence[Tensor]) -> Iterator[tuple[Tensor, Tensor]]:
        terms = tile.fill_diagonal(tables[0].exp2(), 0)
        return iter([(tables[0], terms)] * len(tile.sides))


def softmax_for(like: Tensor, bound: float) -> Softmax:
    """Choose the fastest softmax that is safe for logits within ±``bound`` nats."""
    safe = 2 * bound * BITS_PER_NAT <= -negligible(like.dtype)
    return BoundedSoftmax(like) if safe else Softmax(like)
