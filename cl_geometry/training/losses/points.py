"""Embeddings as points, whose products or distances are the logits, and the way back from them."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from cl_geometry.training.losses.memory import on_huge_pages
from cl_geometry.training.losses.tiles import Tile

_SAFE_DIGITS = 12  # A length within 10^±12 has lost nothing to float32's range when it was squared.


class Points:
    """All rows of a batch in one matrix x: of unit length under cosine, centred under euclidean.

    The logits are ``left @ right.T / divisor``, where ``right`` starts with the columns of x.
    """

    def __init__(
        self,
        parts: Sequence[Tensor],
        metric: str,
        temperature: float | Tensor,
        present: Tensor | None,
    ) -> None:
        memory = on_huge_pages(parts[0], sum(map(len, parts)), parts[0].shape[1])
        self.x = x = torch.cat(list(parts), out=memory)
        self._temperature, self._euclidean = temperature, metric == "euclidean"
        self._present = present
        self._lengths: Tensor | None = None
        if present is not None:
            x.masked_fill_(~present[:, None], 0 if self._euclidean else 1)
        if self._euclidean:
            _centre(x, present)
            offsets = x.square().sum(dim=1, keepdim=True).mul_(-0.5)
            ones = torch.ones_like(offsets)
            self._left = torch.cat([x, offsets, ones], dim=1)
            self.right = torch.cat([x, ones, offsets], dim=1)
            self._divisor = temperature / 2
        else:
            self._lengths = _normalise(x) if metric == "cosine" else None
            self._left = self.right = x
            self._divisor = temperature

    @property
    def bound(self) -> float:
        """An upper bound on the logits' absolute value; inf if only a device knows one."""
        is_on_device = isinstance(self._divisor, Tensor) and not self._divisor.is_cpu
        if self._lengths is None or is_on_device:
            return math.inf
        temperature = float(self._divisor)
        return 1 / temperature if temperature > 0 else math.inf

    def logits(self, tile: Tile, units_per_nat: float, out: Tensor | None = None) -> Tensor:
        left, right, scale = self._left[tile.rows], self.right[tile.columns].T, units_per_nat
        if isinstance(self._divisor, Tensor):
            left = left / self._divisor
        else:
            scale /= self._divisor
        unread = left[0, 0] if out is None else out
        return torch.addmm(unread, left, right, beta=0, alpha=scale, out=out)

    def gradients(self, slopes: Tensor, anchors: Tensor) -> tuple[Tensor, Tensor | None]:
        """Return the mean loss's gradient in the first embeddings, and in τ if that is a tensor.

        With G the summed loss's gradient in the logits, ``slopes`` is the first rows of
        (G + Gᵀ) @ ``right``, and is overwritten. The gradient in τ needs all the rows.
        """
        x, divisor = self.x[: len(slopes)], anchors * self._divisor
        if self._euclidean:
            slopes = torch.addcmul(slopes[:, :-2], slopes[:, -2:-1], x, value=-1)
        if self._present is not None:
            slopes *= self._present[: len(slopes), None]
        outward, for_temperature = torch.bmm(slopes[:, None], x[:, :, None])[:, 0], None
        if isinstance(self._temperature, Tensor):  # Dividing τ by c² is stretching x by c.
            for_temperature = outward.sum().div_(divisor).div_(self._temperature).mul_(-0.5)
        if self._lengths is None:
            return slopes.div_(divisor), for_temperature
        tangent = slopes.addcmul_(outward, x, value=-1)
        return tangent.div_(self._lengths[: len(slopes)] * divisor), for_temperature


def _normalise(x: Tensor) -> Tensor:
    """Scale rows of any magnitude to length 1, and return their lengths. A zero row's is 1."""
    if x.is_cpu:  # Here a look costs no wait, and usually spares the slow search for the largest.
        lengths: Tensor = torch.linalg.vector_norm(x, dim=1, keepdim=True)
        if (lengths.log10().abs() < _SAFE_DIGITS).all():
            x /= lengths
            return lengths
    largest = torch.linalg.vector_norm(x, math.inf, dim=1, keepdim=True)
    x /= largest.masked_fill_(largest == 0, 1)  # so that no square overflows or underflows
    lengths = torch.linalg.vector_norm(x, dim=1, keepdim=True).clamp_(min=1)
    x /= lengths
    return lengths.mul_(largest)


def _centre(x: Tensor, present: Tensor | None) -> None:
    """Move the mean of the present rows to the origin, since a far origin would cost digits."""
    if present is None:
        x -= x.mean(dim=0)
    else:
        x -= present[:, None] * (x.sum(dim=0) / present.sum().clamp_(min=1))
