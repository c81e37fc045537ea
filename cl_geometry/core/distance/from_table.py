"""The tight shape from log-weights themselves: a whole table, or a few rows of a low-rank one."""

import numpy as np

from cl_geometry.base import tolerances
from cl_geometry.base.arrays import Floats, Indices, squared_norms
from cl_geometry.base.distances import squared_distances
from cl_geometry.core.distance.spectrum import principal_axes, tight_coordinates
from cl_geometry.core.distance.tight_shape import TightShape
from cl_geometry.core.problem.block_embedding import BlockEmbedding
from cl_geometry.core.weights.lazy import Weights


def noise_of(weights: Weights, table: Floats) -> float:
    magnitude = np.abs(table).max(initial=0, where=np.isfinite(table))
    return tolerances.log_weight_noise(weights.precision, float(magnitude))


def _row_scales(table: Floats) -> Floats:
    """Return the row scales a that make log w_ij - a_i as symmetric as it can be."""
    scales: Floats = (table - table.T).mean(axis=1)
    return scales


def shape_of_table(weights: Weights, anchors: Indices) -> TightShape | None:
    """Find the shape of weights whose ``anchors`` have no zero. Return None if W is asymmetric."""
    rows = weights.log_table(anchors)
    noise = noise_of(weights, rows)
    rows[weights.sides[0].unpaired(anchors)] = 0
    rows = _row_scales(rows[:, anchors])[:, None] - rows
    among = rows[:, anchors]
    if np.abs(among - among.T).max() > tolerances.ENTRYWISE * noise:
        return None
    if len(anchors) < weights.class_count:
        rows = _completed(rows, anchors, weights.class_sizes, noise)
    return shape_of_dissimilarity(rows, weights, noise)


def shape_of_dissimilarity(dissimilarity: Floats, weights: Weights, noise: float) -> TightShape:
    symmetric = (dissimilarity + dissimilarity.T) / 2
    centres, radii = tight_coordinates(symmetric - symmetric.min(), weights.class_sizes, noise)
    return TightShape(BlockEmbedding.of_classes(centres, radii, weights.class_index), noise)


def _completed(rows: Floats, anchors: Indices, sizes: Indices, noise: float) -> Floats:
    """Fill in the pairs that no anchor sees, from where the anchors put the other samples."""
    known, radii = tight_coordinates(rows[:, anchors], sizes[anchors], noise)
    points, heights, shift = _trilaterate(rows - radii[:, None] ** 2, anchors, known, radii)
    heights[heights < tolerances.ENTRYWISE * noise] = 0
    points = np.column_stack([points, np.sqrt(heights)])
    table: Floats = squared_distances(points, points) - shift.mean()
    table[anchors], table[:, anchors] = rows, rows.T
    return table


def _trilaterate(
    rows: Floats, sample: Indices, known: Floats, radii: Floats
) -> tuple[Floats, Floats, Floats]:
    """Place every column, given ``rows`` = squared distances to ``known`` less a shift per row.

    Returns the positions in the span of ``known``, their squared heights above it, and the shifts.
    """
    shifts = squared_distances(known, known) + radii**2 - rows[:, sample]
    np.fill_diagonal(shifts, 0)
    shift = shifts.sum(axis=1) / max(len(sample) - 1, 1)
    linear = rows + (shift - squared_norms(known))[:, None]  # ‖x‖² - 2 known·x
    design = np.column_stack([-2 * known, np.ones(len(known))])
    solved = (np.linalg.pinv(design) @ linear).T
    points = solved[:, :-1]
    points[sample] = known
    return points, solved[:, -1] - squared_norms(points), shift


def extend(weights: Weights, sample: Indices, partial: TightShape) -> TightShape | Indices:
    """Place all classes from the tight shape of ``sample``, and check every entry.

    Returns the whole shape, or the classes that fit worst. The sample must be affinely
    dependent, which fixes the shift.
    """
    rows, known = -weights.log_table(sample), partial.embedding.centres
    noise = noise_of(weights, rows)
    points, _, _ = _trilaterate(rows, sample, known, np.zeros(len(sample)))
    left = np.column_stack([-2 * points, np.ones(len(points))])
    right = np.column_stack([points, squared_norms(points)])
    for block, residuals in weights.scan():
        residuals += left[block] @ right.T  # constant along a row if the points are right
        inside, own = weights.sides[0].unpaired(np.arange(block.start, block.stop))
        residuals[inside, own] = residuals[inside, own - 1]
        ranges = np.ptp(residuals, axis=1)
        if ranges.max() > 2 * tolerances.ENTRYWISE * noise:
            row = residuals[ranges.argmax()]
            columns = np.argsort(np.abs(row - np.median(row)))[-8:]
            return np.append(columns, block.start + ranges.argmax())
    centres, _ = principal_axes(points, weights.class_sizes)
    return TightShape(BlockEmbedding.of_points(centres, weights.class_index), noise)
