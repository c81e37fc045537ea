"""The fused kernel: a batch's loss and its gradients together, in two passes over the tiles.

With G = Q - P, the gradient of the summed loss is (G + Gᵀ) x. A tile between two runs of anchors
holds both G_ij and G_ji. So one tower costs two n × n × d matrix products where autograd takes
three, and two towers cost three in either direction or in both.
"""

import functools
import math
from typing import NamedTuple

import torch
from torch import Tensor

from cl_geometry.training.losses import tiles as tiling
from cl_geometry.training.losses.batch import Batch
from cl_geometry.training.losses.criteria import Criterion, SigmoidCriterion, SoftmaxCriterion
from cl_geometry.training.losses.layout import Share
from cl_geometry.training.losses.log_weights import LogWeights, Pairing
from cl_geometry.training.losses.memory import TileCache, on_huge_pages
from cl_geometry.training.losses.points import Points
from cl_geometry.training.losses.precision import without_autocast, without_tf32
from cl_geometry.training.losses.queue import refuse_recomputation
from cl_geometry.training.losses.softmax import softmax_for
from cl_geometry.training.losses.target_choice import target_of
from cl_geometry.training.losses.tiles import Tile


class Result(NamedTuple):
    summary: Tensor
    """The anchors' mean loss, entropy and any ``Criterion.collapse``, and then their number."""
    gradients: list[Tensor]
    """If asked for, the gradient in all trained rows, and then in τ and the bias if tensors."""


def evaluate(
    batch: Batch, weights: LogWeights | Pairing, with_gradient: bool, share: Share | None = None
) -> Result:
    """Score a batch whose tensors carry no grad. With a ``share``, each process scores its own."""
    if len(batch.trained_parts()) < len(batch.parts):
        refuse_recomputation()
    with without_autocast(batch.parts[0].device), without_tf32():
        layout = batch.layout()
        points = Points(batch.parts, batch.metric, batch.temperature, batch.rivalry.present)
        trained = sum(map(len, batch.trained_parts()))
        moving = layout.size if isinstance(batch.temperature, Tensor) else trained
        sums = _sums(batch, points, weights, share, moving if with_gradient else 0)
        summary, slopes, *for_bias = share.add_up(sums) if share else sums

        anchors = summary[-1].clamp(min=1)
        summary[:-1].div_(anchors)[:2].clamp_(min=0)
        if not with_gradient:
            return Result(summary, [])
        for_rows, for_temperature = points.gradients(slopes, anchors)
        gradients = [for_rows[:trained]] + ([] if for_temperature is None else [for_temperature])
        return Result(summary, gradients + [total / anchors for total in for_bias])


def _sums(
    batch: Batch, points: Points, weights: LogWeights | Pairing, share: Share | None, moving: int
) -> list[Tensor]:
    """Sum over this process's anchors: the summary, the first rows' slopes, and any bias's."""
    x, layout = points.x, batch.layout()
    wide_towers = layout.direction is not None and x.shape[1] >= tiling.WIDE
    tiles = layout.tiles(share, tiling.tile_edge(x.device, wide_towers))
    cache = TileCache(tiles, x)
    target = target_of(batch, weights, tiles, x, cache, share)  # Its tiles are cached first.

    def logits(tile: Tile, units_per_nat: float, buffer: Tensor | None = None) -> Tensor:
        return target.leave_out(tile, points.logits(tile, units_per_nat, buffer))

    huge = on_huge_pages(x, moving, points.right.shape[1])
    slopes = torch.zeros_like(points.right[:moving]) if huge is None else huge.zero_()
    for_bias = [x.new_zeros(())] if isinstance(batch.bias, Tensor) else []

    def score(criterion: Criterion, tile: Tile, table: Tensor | None = None) -> None:
        table = logits(tile, criterion.units_per_nat) if table is None else table
        residual = criterion.score(tile, table, with_gradient=moving > 0)
        if residual is not None:
            _add_slopes(slopes, tile, residual, points.right)
            for total in for_bias:
                total -= residual.sum()

    criterion: Criterion
    if batch.bias is None:
        softmax = softmax_for(tiles, x, points.bound if batch.rivalry.log_q is None else math.inf)
        criterion = SoftmaxCriterion(target, softmax)
        for anchors, own in tiling.rounds(tiles):
            with cache.borrowed():
                kept = {}
                for tile in own if softmax.needs_first_pass else ():
                    kept[tile.corner] = cache.reserve(*tile.shape)
                    first = logits(tile, softmax.units_per_nat, kept[tile.corner])
                    softmax.add(tile, target.by_side(tile, first, softmax.units_per_nat))
                criterion.normalise(anchors)
                for tile in own:
                    score(criterion, tile, kept.get(tile.corner))
    else:
        criterion = SigmoidCriterion(target, batch.bias)
        for tile in tiles:
            score(criterion, tile)

    collapse = criterion.collapse()
    ledger = torch.stack([criterion.losses, target.entropies, *collapse, target.importance])
    totals = functools.reduce(torch.add, [ledger[:, own].sum(1) for own in layout.anchors(share)])
    return [totals, slopes, *for_bias]


def _add_slopes(slopes: Tensor, tile: Tile, residual: Tensor, right: Tensor) -> None:
    """Add a tile's part of (G + Gᵀ) @ right, given its -G. A queue may be past the last slope."""
    if tile.rows == tile.columns:
        slopes[tile.rows].addmm_(residual + residual.T, right[tile.rows], alpha=-1)
        return
    slopes[tile.rows].addmm_(residual, right[tile.columns], alpha=-1)
    if count := len(slopes[tile.columns]):
        slopes[tile.columns].addmm_(residual.T[:count], right[tile.rows], alpha=-1)
