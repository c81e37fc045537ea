"""The cosines between class means, as predicted and as learned."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from cl_geometry.base.arrays import Floats, means_by, unit_rows
from cl_geometry.core.geometry.result import Geometry


def class_cosines(embeddings: Floats, geometry: Geometry) -> tuple[Floats, Floats]:
    """Return the predicted and the learned cosines between class means, as K × K tables."""
    learned = unit_rows(means_by(geometry.weights.class_index, unit_rows(embeddings)))
    predicted = unit_rows(geometry.prototypes)
    return predicted @ predicted.T, learned @ learned.T


def learned_beside_predicted(runs: Mapping[str, tuple[Floats, Geometry]], title: str) -> Figure:
    """Draw a row for each run, with both tables as heat maps and one against the other."""
    tables = {name: class_cosines(*run) for name, run in runs.items()}
    between = np.concatenate([_pairs(table) for both in tables.values() for table in both])
    margin = 0.05 * np.ptp(between) + 1e-3
    scale = Normalize(between.min() - margin, between.max() + margin)

    figure = Figure(figsize=(12, 3.7 * len(runs) + 0.4), layout="constrained")
    figure.suptitle(title, fontsize="x-large")
    grid = figure.subplots(len(runs), 3, squeeze=False)
    for row, (name, (predicted, learned)) in zip(grid, tables.items(), strict=True):
        geometry = runs[name][1]
        _heat_map(row[0], predicted, geometry, scale).set_title(f"{name}: predicted")
        _heat_map(row[1], learned, geometry, scale).set_title(f"{name}: learned")
        figure.colorbar(row[1].images[0], ax=row[1], label="cosine between class means")
        _scatter(row[2], predicted, learned, scale).set_title(f"verdict: {geometry.verdict}")
    return figure


def _pairs(table: Floats) -> Floats:
    return table[np.triu_indices(len(table), 1)]


def _heat_map(axes: Axes, cosines: Floats, geometry: Geometry, scale: Normalize) -> Axes:
    axes.imshow(np.where(np.eye(len(cosines)), np.nan, cosines), cmap="viridis", norm=scale)
    places, sizes = np.arange(len(cosines)), geometry.weights.class_sizes
    names = [f"{label} ({size})" for label, size in zip(geometry.classes, sizes, strict=True)]
    axes.set_xticks(places, [str(label) for label in geometry.classes], parse_math=False)
    axes.set_yticks(places, names, parse_math=False)
    axes.set(xlabel="class", ylabel="class (samples)")
    return axes


def _scatter(axes: Axes, predicted: Floats, learned: Floats, scale: Normalize) -> Axes:
    ends = scale.vmin, scale.vmax
    axes.axline((0, 0), slope=1, color="0.7", linewidth=1, label="learned = predicted")
    pairs = _pairs(predicted), _pairs(learned)
    axes.scatter(*pairs, s=22, alpha=0.7, zorder=2, label=f"{len(pairs[0])} pairs of classes")
    axes.set(xlim=ends, ylim=ends, aspect=1, xlabel="predicted cosine", ylabel="learned cosine")
    axes.legend(loc="upper left", frameon=False)
    return axes
