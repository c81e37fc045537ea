"""Figures of a geometry by itself. They work from distances, so its width does not matter."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes

from cl_geometry.base.arrays import Floats
from cl_geometry.core.geometry.result import Geometry
from cl_geometry.plot.canvas import SEQUENTIAL, panels
from cl_geometry.plot.sample import Sample

_BLANK = colormaps[SEQUENTIAL].with_extremes(bad="0.88")


def asked_beside_attained(
    geometry: Geometry, *, samples: int = 200, axes: Any = None
) -> Sequence[Axes]:
    """Draw the log-weights, with grey for no weight, beside the similarities at the optimum."""
    sample, distances = _sampled(geometry, samples)
    asked = geometry.weights.log_table(sample.ranks, sample.ranks)
    cosine = geometry.metric == "cosine"
    attained = 1 - distances / 2 if cosine else -distances
    shown = (
        (asked, "what the weights ask for", "log-weight"),
        (attained, "what the optimum has", "cosine" if cosine else "−distance²"),
    )
    pair = panels(axes, 2)
    for ax, (table, title, quantity) in zip(pair, shown, strict=True):
        hidden = np.eye(len(table), dtype=bool) | np.isinf(table)
        image = ax.imshow(np.ma.masked_array(table, hidden), _BLANK, interpolation="nearest")
        ax.figure.colorbar(image, ax=ax, label=quantity, shrink=0.8)
        ax.set_title(title)
        sample.name_axes(ax)
    return pair


def optimum_map(geometry: Geometry, *, samples: int = 600, ax: Axes | None = None) -> Axes:
    """Draw the optimum on its two main axes, which classical scaling finds."""
    sample, distances = _sampled(geometry, samples)
    centred = distances - distances.mean(axis=0)
    variances, axes = np.linalg.eigh(-0.5 * (centred - centred.mean(axis=1, keepdims=True)))
    variances = np.maximum(variances, 0)
    points = axes[:, :-3:-1] * np.sqrt(variances[:-3:-1])
    shares = variances[:-3:-1] / (variances.sum() or 1)
    (ax,) = panels(ax, 1)
    dots = ax.scatter(points[:, 0], points[:, 1], 36, sample.values, cmap=SEQUENTIAL, lw=0)
    sample.name_points(ax, points)
    if not sample.names:
        ax.figure.colorbar(dots, ax=ax, label="label")
    ax.set_xlabel(f"first axis ({shares[0]:.0%} of the variance)")
    ax.set_ylabel(f"second axis ({shares[1]:.0%})")
    ax.margins(0.15)
    ax.set_aspect(1, adjustable="datalim")
    return ax


def _sampled(geometry: Geometry, samples: int) -> tuple[Sample, Floats]:
    sample = Sample.of(geometry.classes, geometry.weights.class_index, samples)
    arrangement = geometry.solution.embedding
    points = arrangement.point_of_sample[sample.rows]
    return sample, arrangement.squared_distances(points, points)
