"""The loss and its gradient in float32, from two passes over one triangle of tiles.

With e_ij = exp(-sharpness × d_ij²), anchor i has the normaliser Z_i = copies_i + Σ_j n_j e_ij.
The first pass sums these. The second forms the residuals, which are symmetric, tile by tile.
"""

from typing import NamedTuple

import numpy as np

from cl_geometry.base.arrays import Floats, Singles
from cl_geometry.core.problem.similarity import Similarity
from cl_geometry.core.solvers.large.targets import KEPT_TILES, LEAST_LOG, Target, tiles_of


class TiledLoss(NamedTuple):
    gap: float  # the sum of the anchors' gaps, each times its share
    gradient: Singles  # times the number of points
    normalisers: Floats


def tiled_loss(points: Singles, target: Target, similarity: Similarity) -> TiledLoss:
    """Return the gap and its gradient. Logits are raised to ``LEAST_LOG``, which changes little."""
    crowd, sharpness, count = target.crowd, similarity.sharpness, len(points)
    norms, ones = np.einsum("ij,ij->i", points, points), np.ones(count, np.float32)
    # With two more columns, one product gives the logits, and another also sums the residuals.
    right = np.column_stack([points, ones, norms])
    left = np.column_stack([2 * points, -norms, -ones]) * np.float32(sharpness)
    may_underflow = -4 * sharpness * norms.max() < LEAST_LOG
    sizes, tiles = crowd.candidates.astype(np.float32), tiles_of(count)
    pulled = 0.0

    def exponentials(rows: slice, columns: slice, attraction: Singles | None) -> Singles:
        nonlocal pulled
        table: Singles = left[rows] @ right[columns].T
        if attraction is not None:
            pulled -= float(np.einsum("ij,ij->i", attraction, table).sum(dtype=np.float64)) / (
                1 + (rows == columns)
            )
        if may_underflow:
            np.clip(table, LEAST_LOG, 1, out=table)
        np.exp(table, out=table)
        if rows == columns:
            np.fill_diagonal(table, 0)
        if target.left_out is not None:
            table[target.left_out[rows, columns].nonzero()] = 0
        return table

    totals = crowd.copies.copy()
    kept: list[Singles] = []
    for rows, columns in tiles:
        keep = len(kept) < KEPT_TILES
        table = exponentials(rows, columns, target.tile(rows, columns) if keep else None)
        totals[rows] += table @ sizes[columns]
        if rows != columns:
            totals[columns] += sizes[rows] @ table
        kept += [table] * keep

    totals[totals == 0] = 1  # a point that is alone has no softmax, and is no anchor
    ends = np.stack([count * crowd.anchors / totals, sizes]).astype(np.float32)
    sums = np.zeros_like(right)
    for place, (rows, columns) in enumerate(tiles):
        attraction = target.tile(rows, columns)
        residuals = kept[place] if place < len(kept) else exponentials(rows, columns, attraction)
        residuals *= ends[:, rows].T @ ends[::-1, columns]
        if attraction is not None:
            residuals -= attraction
        sums[rows] += residuals @ right[columns]
        if rows != columns:
            sums[columns] += residuals.T @ right[rows]

    if target.is_linear:
        products = target.attract(right)
        pulled -= float(np.einsum("ij,ij->i", products, left).sum(dtype=np.float64)) / 2
        sums -= products
    gradient: Singles = sums[:, :-2] - sums[:, -2:-1] * points
    gradient *= np.float32(2 * sharpness)
    gap = float(crowd.anchors @ np.log(totals)) + pulled / count - target.entropy
    return TiledLoss(gap, gradient, totals)
