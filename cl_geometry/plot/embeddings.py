"""A learned embedding beside a target: a ``Geometry``, or an array with a row for each sample."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from scipy.linalg import orthogonal_procrustes

from cl_geometry.core.arrays import Floats, Indices
from cl_geometry.core.geometry import Geometry
from cl_geometry.core.inputs import as_choice, as_integer, as_rows, directions
from cl_geometry.core.metrics.r2 import Rows
from cl_geometry.core.similarity import METRICS
from cl_geometry.core.weights.labels import encode_labels
from cl_geometry.core.weights.schemes import squared_distances
from cl_geometry.plot.canvas import BLUE, GREY, SEQUENTIAL, VERMILION, panels

_NAMED_CLASSES = 20  # up to here, each class is named and gets an equal share of the samples


class _Sample(NamedTuple):
    """Some of the samples, in the order of their labels."""

    learned: Floats
    predicted: Floats
    names: list[str] | None
    """Of the classes, if they are few."""
    ranks: Indices
    """Each sample's class, among the sorted labels."""
    values: Any
    metric: str

    @classmethod
    def of(cls, Z: Any, target: Any, labels: Any, metric: str, samples: int) -> "_Sample":
        if isinstance(target, Geometry):
            metric = target.metric
            labels = (
                target.weights.classes[target.weights.class_index] if labels is None else labels
            )
        spherical = as_choice(metric, "metric", METRICS) == "cosine"
        learned, goal = as_rows(Z, "Z", nonzero=spherical), Rows.of(target, "target", spherical)
        labels = np.arange(len(learned)) if labels is None else labels
        classes, index = encode_labels(labels[:, 0] if getattr(labels, "ndim", 1) == 2 else labels)
        for name, length in (("target", goal.shape[0]), ("labels", len(index))):
            if length != len(learned):
                raise ValueError(f"Z has {len(learned)} rows, but {name} has {length}")
        few = len(classes) <= _NAMED_CLASSES
        rows = _spread_evenly(index, as_integer(samples, "samples", least=2), few)
        points = directions(learned[rows]) if spherical else learned[rows].astype(np.float64)
        names = [str(label) for label in classes] if few else None
        values = classes[index[rows]] if classes.dtype.kind in "iuf" else index[rows]
        return cls(points, goal.read(rows), names, index[rows], values, metric)

    @property
    def quantity(self) -> str:
        return "cosine" if self.metric == "cosine" else "−distance²"

    def similarities(self) -> list[Floats]:
        cosine = self.metric == "cosine"
        return [
            z @ z.T if cosine else -squared_distances(z, z) for z in (self.learned, self.predicted)
        ]


def _spread_evenly(index: Indices, samples: int, by_class: bool) -> Indices:
    shuffled = np.random.default_rng(0).permutation(len(index))
    if by_class:  # or a rare class would not show
        share = max(samples // (index.max() + 1), 1)
        shuffled = np.concatenate(
            [shuffled[index[shuffled] == k][:share] for k in np.unique(index)]
        )
    chosen = shuffled if by_class else shuffled[:samples]
    return chosen[np.argsort(index[chosen], kind="stable")]


def similarity_maps(
    Z: Any,
    target: Any,
    labels: Any = None,
    metric: str = "cosine",
    *,
    samples: int = 200,
    axes: Any = None,
) -> Sequence[Axes]:
    """Two heat maps on one scale, learned and predicted, of samples sorted by their labels."""
    sample = _Sample.of(Z, target, labels, metric, samples)
    tables, pair = sample.similarities(), panels(axes, 2)
    low, high = np.quantile(tables, [0.005, 1])  # an outlier would wash out the rest
    for ax, table, title in zip(pair, tables, ("learned", "predicted"), strict=True):
        image = ax.imshow(table, SEQUENTIAL, vmin=low, vmax=high, interpolation="nearest")
        axis = "samples, sorted by label"
        ax.set(title=title, xlabel=axis, ylabel=axis)
        if sample.names:
            middles = [np.flatnonzero(sample.ranks == k).mean() for k in range(len(sample.names))]
            ax.set_xticks(middles, sample.names, parse_math=False)
            ax.set_yticks(middles, sample.names, parse_math=False)
    pair[1].figure.colorbar(image, ax=pair[1], label=sample.quantity)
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
    """The learned similarity of each pair against its predicted one."""
    sample = _Sample.of(Z, target, labels, metric, samples)
    learned, predicted = (table[np.triu_indices(len(table), 1)] for table in sample.similarities())
    (ax,) = panels(ax, 1)
    ax.scatter(predicted, learned, 6, BLUE, alpha=0.3, lw=0, label="pairs", rasterized=True)
    ax.axline((predicted[0],) * 2, slope=1, color=GREY, lw=1, label="learned = predicted")
    ax.set(xlabel=f"predicted {sample.quantity}", ylabel=f"learned {sample.quantity}")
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
    """Z after the rigid motion that best fits the target, on the target's two main axes."""
    sample = _Sample.of(Z, target, labels, metric, samples)
    width = max(sample.learned.shape[1], sample.predicted.shape[1], 2)
    learned, predicted = (
        np.pad(z - z.mean(axis=0), ((0, 0), (0, width - z.shape[1])))
        for z in (sample.learned, sample.predicted)
    )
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
    for rank, name in enumerate(sample.names or []):
        place = predicted[sample.ranks == rank].mean(axis=0)
        ax.annotate(name, place, (5, 5), textcoords="offset points", parse_math=False)
    if labels is not None and not sample.names:
        ax.figure.colorbar(dots, ax=ax, label="label")
    ax.set(xlabel="the target's first axis", ylabel="the target's second axis")
    ax.set_aspect(1, adjustable="datalim")
    ax.legend(frameon=False)
    return ax


def _xy(points: Floats) -> tuple[Floats, Floats]:
    return points[:, 0], points[:, 1]
