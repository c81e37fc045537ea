"""A learned embedding beside a target: a ``Geometry``, or an array with a row for each sample."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from scipy.linalg import orthogonal_procrustes

from cl_geometry.base.arguments import as_choice, directions
from cl_geometry.base.arrays import Floats, padded
from cl_geometry.base.distances import squared_distances
from cl_geometry.base.labels import encode_labels
from cl_geometry.base.matching import in_order_of
from cl_geometry.base.source import Source
from cl_geometry.core.compare.r2 import checked_rows, in_order_of_target
from cl_geometry.core.geometry.result import Geometry
from cl_geometry.core.problem.similarity import METRICS
from cl_geometry.core.scoring.checking import as_points
from cl_geometry.plot.canvas import BLUE, GREY, SEQUENTIAL, VERMILION, panels
from cl_geometry.plot.sample import Sample


class _ShownPoints(NamedTuple):
    """The learned and the predicted points of a sample."""

    sample: Sample
    learned: Floats
    predicted: Floats
    metric: str

    @classmethod
    def of(cls, Z: Any, target: Any, labels: Any, metric: str, samples: int) -> "_ShownPoints":
        metric = target.metric if isinstance(target, Geometry) else metric
        spherical = as_choice(metric, "metric", METRICS) == "cosine"
        Z = in_order_of_target(Z, target)
        labels = in_order_of(labels, Source.of(Z), "labels", "Z")
        learned, goal = as_points(Z, "Z", spherical), checked_rows(target, "target", spherical)
        weights = None
        if labels is None and isinstance(target, Geometry):
            classes, index, weights = target.classes, target.weights.class_index, target.weights
        else:
            labels = np.arange(len(learned)) if labels is None else labels
            is_table = getattr(labels, "ndim", 1) == 2
            classes, index = encode_labels(labels[:, 0] if is_table else labels)
        for name, length in (("target", goal.shape[0]), ("labels", len(index))):
            if length != len(learned):
                raise ValueError(f"Z has {len(learned)} rows, but {name} has {length}")
        sample = Sample.of(classes, index, samples, weights)
        points = learned[sample.rows]
        points = directions(points) if spherical else points.astype(np.float64)
        return cls(sample, points, goal.read(sample.rows), metric)

    @property
    def quantity(self) -> str:
        return "cosine" if self.metric == "cosine" else "−distance²"

    def similarities(self) -> list[Floats]:
        cosine, both = self.metric == "cosine", (self.learned, self.predicted)
        return [z @ z.T if cosine else -squared_distances(z, z) for z in both]


def similarity_maps(
    Z: Any,
    target: Any,
    labels: Any = None,
    metric: str = "cosine",
    *,
    samples: int = 200,
    axes: Any = None,
) -> Sequence[Axes]:
    """Draw the learned and the predicted similarities as two heat maps on one scale.

    The samples are sorted by their labels.

    Args:
        Z: The learned embeddings, of shape (n, d).
        target: A ``Geometry``, which brings its labels and its metric, or an array with n rows.
        labels: A label for each row, in place of the geometry's. Labels are drawn as plain text.
        metric: ``"cosine"`` or ``"euclidean"``, for a target that is an array.
        samples: The size of the fixed sample of rows that is shown. Up to 20 classes get equal
            shares of it, so that rare ones show.
        axes: Two Matplotlib axes to draw on, or None for a new figure.

    Returns:
        The axes of the learned map and of the predicted one.

    Examples:
        >>> from matplotlib.figure import Figure
        >>> from cl_geometry.plot import similarity_maps
        >>> geometry = clg.realize(clg.weights.soft_supcon(["a", "a", "b", "b", "c", "c"]))
        >>> axes = similarity_maps(geometry.embedding, geometry, axes=Figure().subplots(1, 2))
        >>> [ax.get_title() for ax in axes]
        ['learned', 'predicted']
    """
    shown = _ShownPoints.of(Z, target, labels, metric, samples)
    tables, pair = shown.similarities(), panels(axes, 2)
    low, high = np.quantile(tables, [0.005, 1])  # an outlier would wash out the rest
    for ax, table, title in zip(pair, tables, ("learned", "predicted"), strict=True):
        image = ax.imshow(table, SEQUENTIAL, vmin=low, vmax=high, interpolation="nearest")
        ax.set_title(title)
        shown.sample.name_axes(ax)
    pair[1].figure.colorbar(image, ax=pair[1], label=shown.quantity)
    return pair


def similarity_scatter(
    Z: Any,
    target: Any,
    labels: Any = None,
    metric: str = "cosine",
    *,
    samples: int = 100,
    ax: Axes | None = None,
) -> Axes:
    """Draw the learned similarity of each pair of samples against its predicted one.

    Args:
        Z: The learned embeddings, of shape (n, d).
        target: A ``Geometry``, which brings its labels and its metric, or an array with n rows.
        labels: A label for each row, in place of the geometry's. Labels are drawn as plain text.
        metric: ``"cosine"`` or ``"euclidean"``, for a target that is an array.
        samples: The size of the fixed sample of rows that is shown. Up to 20 classes get equal
            shares of it, so that rare ones show.
        ax: The Matplotlib axes to draw on, or None for a new figure.

    Returns:
        The axes.

    Examples:
        >>> from matplotlib.figure import Figure
        >>> from cl_geometry.plot import similarity_scatter
        >>> geometry = clg.realize(clg.weights.soft_supcon(["a", "a", "b", "b", "c", "c"]))
        >>> similarity_scatter(geometry.embedding, geometry, ax=Figure().subplots()).get_xlabel()
        'predicted cosine'
    """
    shown = _ShownPoints.of(Z, target, labels, metric, samples)
    learned, predicted = (table[np.triu_indices(len(table), 1)] for table in shown.similarities())
    (ax,) = panels(ax, 1)
    ax.scatter(predicted, learned, 6, BLUE, alpha=0.3, lw=0, label="pairs", rasterized=True)
    ax.axline((predicted[0],) * 2, slope=1, color=GREY, lw=1, label="learned = predicted")
    ax.set(xlabel=f"predicted {shown.quantity}", ylabel=f"learned {shown.quantity}")
    ax.legend(loc="upper left", frameon=False, markerscale=2)
    return ax


def aligned_embeddings(
    Z: Any,
    target: Any,
    labels: Any = None,
    metric: str = "cosine",
    *,
    samples: int = 1_000,
    ax: Axes | None = None,
) -> Axes:
    """Draw Z after the rigid motion that best fits the target, on the target's two main axes.

    Args:
        Z: The learned embeddings, of shape (n, d).
        target: A ``Geometry``, which brings its labels and its metric, or an array with n rows.
        labels: A label for each row, in place of the geometry's. Labels are drawn as plain text.
        metric: ``"cosine"`` or ``"euclidean"``, for a target that is an array.
        samples: The size of the fixed sample of rows that is shown. Up to 20 classes get equal
            shares of it, so that rare ones show.
        ax: The Matplotlib axes to draw on, or None for a new figure.

    Returns:
        The axes.

    Examples:
        >>> from matplotlib.figure import Figure
        >>> from cl_geometry.plot import aligned_embeddings
        >>> geometry = clg.realize(clg.weights.soft_supcon(["a", "a", "b", "b", "c", "c"]))
        >>> ax = aligned_embeddings(geometry.embedding, geometry, ax=Figure().subplots())
        >>> [text.get_text() for text in ax.texts]
        ['a', 'b', 'c']
    """
    sample, learned, predicted, _ = _ShownPoints.of(Z, target, labels, metric, samples)
    width = max(learned.shape[1], predicted.shape[1], 2)
    learned, predicted = (padded(z - z.mean(axis=0), width) for z in (learned, predicted))
    learned = learned @ orthogonal_procrustes(learned, predicted)[0]
    # Z settles the axes that the target leaves open: a line's second, or any of a simplex.
    plane = np.linalg.eigh(predicted.T @ predicted + 1e-6 * learned.T @ learned)[1][:, :-3:-1]
    learned, predicted = learned @ plane, predicted @ plane

    (ax,) = panels(ax, 1)
    dots = ax.scatter(*_xy(learned), 7, sample.values, cmap=SEQUENTIAL, lw=0, label="learned")
    # A few class points go on top; a target for each sample goes beneath, or it would hide Z.
    corners: dict[str, Any] = {"s": 60, "c": VERMILION, "marker": "+"}
    shadows: dict[str, Any] = {"s": 36, "c": "0.8", "lw": 0, "zorder": 0}
    style = corners if sample.names else shadows
    ax.scatter(*_xy(np.unique(predicted, axis=0)), label="predicted", **style)
    sample.name_points(ax, predicted)
    if labels is not None and not sample.names:
        ax.figure.colorbar(dots, ax=ax, label="label")
    ax.set(xlabel="the target's first axis", ylabel="the target's second axis")
    ax.set_aspect(1, adjustable="datalim")
    ax.legend(frameon=False)
    return ax


def _xy(points: Floats) -> tuple[Floats, Floats]:
    return points[:, 0], points[:, 1]
