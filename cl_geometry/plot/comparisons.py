"""Figures of a ``Comparison``: which classes are off, and training beside held-out samples."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.ticker import LogFormatter

from cl_geometry.base.arrays import Floats, Indices
from cl_geometry.base.wording import brief, label_values, short_label
from cl_geometry.core.compare.comparison import Comparison
from cl_geometry.core.compare.excess import ClassExcess
from cl_geometry.core.weights.other_labels import label_namer
from cl_geometry.plot.canvas import BLUE, GREEN, GREY, ORANGE, SERIES, SKY, VERMILION, panels
from cl_geometry.plot.sample import NAME_LENGTH

MAPPED_CLASSES = 100
_NAMED_POINTS = 6
_SAME_SPOT, _NAME_BOX = 0.02, (0.25, 0.05)  # As shares of the axes; a box is across and up.
_COSINES = colormaps["RdBu_r"].with_extremes(bad="0.8")


def class_map(comparison: Comparison, *, predicted: bool = False, ax: Axes | None = None) -> Axes:
    """Draw the cosines between class means, with similar classes next to each other.

    Merged classes show as dark cells beside the diagonal, and groups as blocks along it. Of more
    than 100 classes, those with the largest excess are shown, each with its rival.

    Args:
        comparison: What ``cl_geometry.compare`` returns, for class labels.
        predicted: Whether to draw the optimum's cosines instead, in the same order and colours.
        ax: The Matplotlib axes to draw on, or None for a new figure that is sized for the names.

    Returns:
        The axes.

    Examples:
        >>> from matplotlib.figure import Figure
        >>> from cl_geometry.plot import class_map
        >>> geometry = clg.realize(clg.weights.supcon(list("aabbcc")))
        >>> Z = np.repeat([[1, 0], [0, 1], [1, 0.1]], 2, axis=0)
        >>> ax = class_map(clg.compare(Z, geometry), ax=Figure().subplots())
        >>> [name.get_text() for name in ax.get_yticklabels()]
        ['b', 'c', 'a']
    """
    rows, means = _classes(comparison), comparison.class_means
    assert means is not None
    labels, named = label_values(comparison.target.classes), label_namer(comparison.optimum.weights)
    place = {repr(label): k for k, label in enumerate(labels)}
    wanted = (repr(label) for row in rows for label in (row.label, row.rival))
    shown = np.sort([place[key] for key in dict.fromkeys(wanted) if key in place][:MAPPED_CLASSES])
    shown = shown[_grouped(means.directions[shown])]
    unit = (comparison.target.class_means if predicted else means).directions[shown]

    (ax,) = panels(ax, 1, *map_size(len(shown)))
    cosines = np.ma.masked_array(unit @ unit.T, np.eye(len(shown), dtype=bool))
    image = ax.imshow(cosines, _COSINES, vmin=-1, vmax=1, interpolation="nearest")
    names = [short_label(named(labels[k]), NAME_LENGTH) for k in shown]
    style: dict[str, Any] = {"parse_math": False, "fontsize": min(10, max(250 / len(shown), 5.5))}
    ax.set_xticks(range(len(shown)), names, rotation=90, **style)
    ax.set_yticks(range(len(shown)), names, **style)
    ax.set(xlabel="class", ylabel="class")
    ax.tick_params(length=0, pad=2)
    part = f", {len(shown)} of {len(labels):,} classes" * (len(shown) < len(labels))
    ax.set_title(f"{'predicted' if predicted else 'learned'} class means{part}")
    ax.figure.colorbar(image, ax=ax, label="cosine", shrink=0.6)
    return ax


def map_size(classes: int) -> tuple[float, float]:
    """The width and the height, in inches, at which a map of so many classes can be read."""
    side = 4.2 + 0.052 * min(classes, MAPPED_CLASSES)
    return side + 0.8, side


def _grouped(directions: Floats) -> Indices:
    """Order rows as the leaves of their average-linkage tree, with near neighbours adjacent."""
    from scipy.cluster import hierarchy

    if len(directions) < 3:
        return np.arange(len(directions))
    tree = hierarchy.linkage(directions, "average", optimal_ordering=True)
    return np.asarray(hierarchy.leaves_list(tree), np.intp)


def excess_by_size(comparison: Comparison, *, ax: Axes | None = None) -> Axes:
    """Draw each class's excess against its number of samples, and name the worst classes.

    Held-out classes are drawn at the size that they had in training.

    Args:
        comparison: What ``cl_geometry.compare`` returns, for class labels.
        ax: The Matplotlib axes to draw on, or None for a new figure.

    Returns:
        The axes.

    Examples:
        >>> from matplotlib.figure import Figure
        >>> from cl_geometry.plot import excess_by_size
        >>> geometry = clg.realize(clg.weights.supcon(list("aaaabbcc")))
        >>> Z = np.repeat([[1, 0], [0, 1], [0, 1]], [4, 2, 2], axis=0)
        >>> ax = excess_by_size(clg.compare(Z, geometry), ax=Figure().subplots())
        >>> [text.get_text() for text in ax.texts]
        ['b, c']
    """
    sizes = {repr(row.label): row.samples for row in _classes(comparison)}
    (ax,) = panels(ax, 1, width=6)
    ax.set(xscale="log", xlabel="samples in the class", ylabel="excess (nats)")
    ax.xaxis.set_major_formatter(LogFormatter())
    ax.xaxis.set_minor_formatter(LogFormatter(minor_thresholds=(2, 0.5)))
    for (name, found), (colour, marker) in zip(comparison.sets.items(), SERIES, strict=False):
        rows = [row for row in _scored(found) if repr(row.label) in sizes]
        points = np.reshape([(sizes[repr(row.label)], row.excess) for row in rows], (-1, 2))
        ax.scatter(
            points[:, 0], points[:, 1], 18, colour, marker=marker, alpha=0.8, lw=0, label=name
        )
    ax.axhline(0, color=GREY, lw=1, zorder=0)
    named = label_namer(comparison.optimum.weights)
    _name_worst(ax, [named(row.label) for row in rows[:_NAMED_POINTS]], points, found.negligible)
    if comparison.held_out:
        ax.legend(frameon=False, ncols=2, loc="lower right", bbox_to_anchor=(1, 1))
    return ax


def excess_by_label(comparison: Comparison, column: int = 0, *, ax: Axes | None = None) -> Axes:
    """Draw the excess along the range of a continuous label, for training and held-out samples.

    Args:
        comparison: What ``cl_geometry.compare`` returns, for y-Aware labels.
        column: Which of the labels' columns to draw, from 0.
        ax: The Matplotlib axes to draw on, or None for a new figure.

    Returns:
        The axes.

    Examples:
        >>> from matplotlib.figure import Figure
        >>> from cl_geometry.plot import excess_by_label
        >>> ages = np.arange(20.0, 80)
        >>> geometry = clg.realize(clg.weights.y_aware(ages, sigma=5), "euclidean")
        >>> comparison = clg.compare(geometry.embedding.clip(-1, 1), geometry)
        >>> excess_by_label(comparison, ax=Figure().subplots()).get_ylabel()
        'excess (nats)'
    """
    ranges = _as_comparison(comparison).by_range
    if ranges is None:
        raise ValueError("the comparison has no y-Aware labels; for classes use excess_by_size")
    if column not in range(ranges[-1].column + 1):
        raise ValueError(f"column must be from 0 to {ranges[-1].column}, got {brief(column)}")
    (ax,) = panels(ax, 1, width=6)
    for (name, found), (colour, marker) in zip(comparison.sets.items(), SERIES, strict=False):
        own = [(p.low, p.high, p.excess) for p in found.by_range or () if p.column == column]
        low, high, excess = np.array(own, float).T
        ax.errorbar(
            (low + high) / 2, excess, xerr=(high - low) / 2, color=colour, marker=marker, label=name
        )
    ax.axhline(0, color=GREY, lw=1, zorder=0)
    ax.set(xlabel="label" + f", column {column}" * (ranges[-1].column > 0), ylabel="excess (nats)")
    if comparison.held_out:
        ax.legend(frameon=False)
    return ax


def beside_held_out(comparison: Comparison, *, ax: Axes | None = None) -> Axes:
    """Draw the parts of the entropic gap as stacked bars, for training and held-out samples.

    Args:
        comparison: What ``cl_geometry.compare`` returns when it is given ``held_out``.
        ax: The Matplotlib axes to draw on, or None for a new figure.

    Returns:
        The axes.

    Examples:
        >>> from matplotlib.figure import Figure
        >>> from cl_geometry.plot import beside_held_out
        >>> geometry = clg.realize(clg.weights.supcon([0, 0, 1, 1]))
        >>> held_out = [[1], [-1], [-1], [-1]], [0, 0, 1, 1]
        >>> comparison = clg.compare(geometry.embedding, geometry, held_out=held_out)
        >>> ax = beside_held_out(comparison, ax=Figure().subplots())
        >>> [text.get_text() for text in ax.get_legend().texts]
        ['generalisation', 'training', 'dimension', 'objective']
    """
    unseen = _as_comparison(comparison).held_out
    if unseen is None:
        raise ValueError("the comparison has no held-out samples; pass held_out= to compare")
    # Held-out samples that do better than the training ones owe nothing to generalisation.
    trained = min(comparison.excess, unseen.excess)
    parts = {
        "objective": (SKY, [comparison.gap, unseen.gap]),
        "dimension": (GREEN, [comparison.dimension_cost, unseen.dimension_cost]),
        "training": (BLUE, [comparison.excess, trained]),
        "generalisation": (ORANGE, [0, unseen.excess - trained]),
    }
    names = [
        name if found.accuracy is None else f"{name}\naccuracy {found.accuracy:.1%}"
        for name, found in comparison.sets.items()
    ]
    (ax,), below = panels(ax, 1), np.zeros(2)
    for name, (colour, heights) in parts.items():
        bars = ax.bar(names, np.maximum(heights, 0), 0.6, below, color=colour, label=name)
        below += np.maximum(heights, 0)
    ax.bar_label(bars, [f"{found.entropic_gap:.3g}" for found in (comparison, unseen)])
    ax.set(xlabel="samples", ylabel="entropic gap (nats)", ylim=(0, 1.1 * below.max() + 1e-3))
    ax.legend(reverse=True, frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    return ax


def _as_comparison(comparison: object) -> Comparison:
    if not isinstance(comparison, Comparison):
        raise TypeError(f"comparison must be what compare returns, got {type(comparison).__name__}")
    return comparison


def _classes(comparison: Comparison) -> Sequence[ClassExcess]:
    if (rows := _as_comparison(comparison).by_class) is None:
        raise ValueError(
            "the comparison has no by_class; for continuous labels use excess_by_label"
        )
    return rows


def _scored(comparison: Comparison) -> list[ClassExcess]:
    return [row for row in comparison.by_class or () if row.excess is not None]


def _name_worst(ax: Axes, labels: Sequence[object], points: Floats, least: float) -> None:
    """Name the first points. Those on one spot share a name, and no name covers another."""
    ax.margins(0.08)
    ax.autoscale_view()
    spots = (ax.transScale + ax.transLimits).transform(points[:_NAMED_POINTS])
    names: dict[int, list[str]] = {}
    for k in np.flatnonzero(points[:_NAMED_POINTS, 1] > least).tolist():
        near = [j for j in names if (np.abs(spots[j] - spots[k]) < _NAME_BOX).all()]
        same = [j for j in near if (np.abs(spots[j] - spots[k]) < _SAME_SPOT).all()]
        if same or not near:
            names.setdefault([*same, k][0], []).append(short_label(labels[k], NAME_LENGTH))
    for k, own in names.items():
        side = -1 if spots[k, 0] > 0.6 else 1
        text = ax.annotate(", ".join(own), points[k], (5 * side, 3), textcoords="offset points")
        text.set(
            ha="left" if side > 0 else "right", size="small", color=VERMILION, parse_math=False
        )
