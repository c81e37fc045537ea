"""The fused kernel: the loss and its gradient together, in two passes over the tiles.

With G = Q - P, the gradient of the summed loss is (G + Gᵀ) x. A tile off the diagonal holds both
G_ij and G_ji, so one batch costs two n × n × d matrix products, where autograd takes three.
"""

import contextlib
from typing import NamedTuple

import torch
from torch import Tensor

from cl_geometry.training.losses import tiles as tiling
from cl_geometry.training.losses.log_weights import LogWeights
from cl_geometry.training.losses.softmax import BITS_PER_NAT, softmax_for
from cl_geometry.training.losses.targets import target_of


class Logits(NamedTuple):
    """How the points give the logits: by their distances if ``euclidean``, or by their products."""

    euclidean: bool
    bound: float
    """An upper bound on the logits' absolute value; inf under euclidean or a tensor temperature."""


class Sums(NamedTuple):
    """Sums over some of the anchors, which can be added to the sums of other processes."""

    totals: Tensor
    """The anchors' cross-entropy and entropy in nats, and their number."""
    gradient: Tensor
    """The cross-entropy's gradient at every point; empty if it was not asked for."""

    def means(self) -> tuple[Tensor, Tensor]:
        """Return a vector of the loss, the floor and the anchor count, and the loss's gradient."""
        anchors = self.totals[2:].clamp(min=1)
        summary = torch.cat([self.totals[:2].clamp(min=0) / anchors, self.totals[2:]])
        return summary, self.gradient.div_(anchors)


def sum_over_anchors(
    x: Tensor, weights: LogWeights, logits: Logits, rows: slice, with_gradient: bool
) -> Sums:
    """Score the anchors among ``rows`` against all the points ``x``, which carry no grad."""
    with _full_precision(x.device):
        tiles = tiling.cut(len(x), rows, tiling.tile_edge(x.device))
        left, right = _factors(x, logits.euclidean)
        cache = tiling.TileCache(x)
        target = target_of(weights, tiles, x, cache)  # weights cost more, so they are cached first
        softmax, buffers = softmax_for(x, logits.bound), [cache.reserve(*t.shape) for t in tiles]
        for tile, buffer in zip(tiles, buffers, strict=True):
            table = torch.mm(left[tile.rows], right[tile.columns].T, out=buffer)
            softmax.add(tile, [table, table])

        anchor = target.is_anchor > 0
        shares = torch.where(anchor, 1 / softmax.totals, 0)
        losses = torch.where(anchor, softmax.totals.log2(), 0)
        pull = torch.zeros_like(right if with_gradient else right[:0])
        for tile, kept in zip(tiles, buffers, strict=True):
            table = left[tile.rows] @ right[tile.columns].T if kept is None else kept
            targets, terms = target.probabilities(tile), softmax.terms(tile, [table, table])
            residuals = []
            for side, p, (logs, exponentials) in zip(tile.sides, targets, terms, strict=True):
                side.of(losses).sub_(side.sums(p * logs))
                if with_gradient:
                    residuals.append(p.addcmul_(exponentials, side.of(shares), value=-1))
            if with_gradient:
                residual = residuals[0].add_(residuals[1]) if tile.mirrored else residuals[0]
                pull[tile.rows].addmm_(residual, right[tile.columns])
                pull[tile.columns].addmm_(residual.T, right[tile.rows])

        entropy = target.entropies[rows].sum() / BITS_PER_NAT
        broken = 0 * (x.sum() + entropy)  # NaN if any input is, even one that no anchor reads
        loss = losses[rows].sum() / BITS_PER_NAT + broken
        totals = torch.stack([loss, entropy, target.is_anchor[rows].sum()])
        if logits.euclidean and with_gradient:
            return Sums(totals, pull[:, -2:-1] * x - pull[:, :-2])
        return Sums(totals, pull[:, : x.shape[1]].neg().contiguous())


def _factors(x: Tensor, euclidean: bool) -> tuple[Tensor, Tensor]:
    """Return two matrices whose product is the logits in bits. The second starts with x."""
    if not euclidean:
        return x * BITS_PER_NAT, x
    offsets = -0.5 * x.square().sum(dim=1, keepdim=True)
    ones = torch.ones_like(offsets)
    return torch.cat([x, offsets, ones], 1).mul_(BITS_PER_NAT), torch.cat([x, ones, offsets], 1)


def _full_precision(device: torch.device) -> contextlib.AbstractContextManager[object]:
    """Turn autocast off, because half precision cannot hold cos / τ."""
    if torch.amp.autocast_mode.is_autocast_available(device.type):
        return torch.autocast(device.type, enabled=False)
    return contextlib.nullcontext()
