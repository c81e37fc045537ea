"""Figures of a geometry's own samples. They work from distances, so its width does not matter."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes

from cl_geometry.base.arguments import directions
from cl_geometry.base.arrays import Floats, Indices
from cl_geometry.core.geometry.result import Geometry
from cl_geometry.core.weights.towers.two_towers import TwoTowerWeights
from cl_geometry.plot.canvas import BLUE, GREY, ORANGE, SEQUENTIAL, panels
from cl_geometry.plot.sample import Sample

_BLANK = colormaps[SEQUENTIAL].with_extremes(bad="0.88")
_BINS = np.linspace(-1, 1, 81)


class _Part(NamedTuple):
    """Some rows and columns of W, ordered so that the weights lie along the diagonal."""

    geometry: Geometry
    rows: Indices
    columns: Indices
    labelled: Sample | None = None  # for one tower, whose rows are its columns

    @classmethod
    def of(cls, geometry: Geometry, count: int) -> Self:
        """Two towers show half as many rows, with those rows' best columns and a few others."""
        if not isinstance(weights := geometry.weights, TwoTowerWeights):
            sample = Sample.of(geometry.classes, weights.class_index, count, weights)
            return cls(geometry, sample.rows, sample.rows, sample)
        rng, count = np.random.default_rng(0), count // 2
        rows = np.sort(rng.permutation(len(weights))[:count])
        best = [int(weights.log_tile(rows[[k]]).argmax()) for k in range(len(rows))]
        others = np.sort(rng.permutation(weights.shape[1])[:count]).tolist()
        columns = np.array([*dict.fromkeys(best + others)])[: count + count // 2]
        return cls(geometry, rows, columns if len(columns) < weights.shape[1] else np.sort(columns))

    @property
    def log_weights(self) -> Floats:
        towers = (weights := self.geometry.weights).towers
        return weights.log_table(
            towers[0].class_index[self.rows], towers[-1].class_index[self.columns]
        )

    def distances(self, towers: Sequence[Any] | None = None) -> Floats:
        """Return the squared distances among all these samples, at the optimum or in two towers."""
        if towers is not None:
            points = directions(np.vstack([towers[0][self.rows], towers[1][self.columns]]))
            return 2 - 2 * points @ points.T
        chosen = zip(self.geometry.weights.towers, (self.rows, self.columns), strict=False)
        embedding = self.geometry.solution.embedding
        own = np.concatenate([embedding.point_of_sample[t.samples][shown] for t, shown in chosen])
        return embedding.squared_distances(own, own)

    def similarities(self, towers: Sequence[Any] | None = None) -> Floats:
        distances = self.distances(towers)[: len(self.rows), -len(self.columns) :]
        return 1 - distances / 2 if self.geometry.metric == "cosine" else -distances


def asked_beside_attained(geometry: Geometry, axes: Any = None) -> Sequence[Axes]:
    """Draw the log-weights, with grey for no weight, beside the similarities at the optimum."""
    part, pair = _Part.of(geometry, 200), panels(axes, 2)
    similarity = "cosine" if geometry.metric == "cosine" else "−distance²"
    shown = (
        (part.log_weights, "what the weights ask for", "log-weight"),
        (part.similarities(), "what the optimum has", similarity),
    )
    for ax, (table, title, quantity) in zip(pair, shown, strict=True):
        ax.set(title=title, xlabel="columns", ylabel="rows", xticks=[], yticks=[])
        if part.labelled:
            np.fill_diagonal(table, np.nan)
            part.labelled.name_axes(ax)
        image = ax.imshow(
            np.ma.masked_invalid(table), _BLANK, aspect="auto", interpolation="nearest"
        )
        ax.figure.colorbar(image, ax=ax, label=quantity, shrink=0.8)
    return pair


def optimum_map(
    geometry: Geometry, towers: Sequence[Any] | None = None, ax: Axes | None = None
) -> Axes:
    """Draw the optimum, or two learned towers, on two main axes, by classical scaling."""
    part, (ax,) = _Part.of(geometry, 600), panels(ax, 1)
    centred = (distances := part.distances(towers)) - distances.mean(axis=0)
    variances, axes = np.linalg.eigh(-0.5 * (centred - centred.mean(axis=1, keepdims=True)))
    variances = np.maximum(variances, 0)
    points = axes[:, :-3:-1] * np.sqrt(variances[:-3:-1])
    (x, y), split = points.T, len(part.rows)
    if sample := part.labelled:
        dots = ax.scatter(x, y, 36, sample.values, cmap=SEQUENTIAL, lw=0)
        sample.name_points(ax, points)
        if not sample.names:
            ax.figure.colorbar(dots, ax=ax, label="label")
    else:
        ax.scatter(x[split:], y[split:], 36, ORANGE, marker="s", lw=0, alpha=0.7, label="columns")
        ax.scatter(x[:split], y[:split], 16, BLUE, lw=0, label="rows")
        ax.legend()
    first, second = variances[:-3:-1] / (variances.sum() or 1)
    ax.set(xlabel=f"first axis ({first:.0%} of the variance)", ylabel=f"second axis ({second:.0%})")
    ax.set_title("the optimum" if towers is None else "learned")
    ax.margins(0.15)
    ax.set_aspect(1, adjustable="datalim")
    return ax


def cosine_histograms(
    geometry: Geometry, towers: Sequence[Any], axes: Any = None
) -> Sequence[Axes]:
    """Draw the cosines of the pairs that the weights favour, and of the rest, in each embedding."""
    part, pair = _Part.of(geometry, 600), panels(axes, 2)
    weights = np.exp(part.log_weights - part.log_weights.max(initial=-700))
    favoured = weights > (0 if not weights.all() else weights.mean())
    names = ("of high weight", "of low weight") if weights.all() else ("with a weight", "with none")
    for ax, own, title in zip(pair, (towers, None), ("learned", "the optimum"), strict=True):
        cosines = part.similarities(own).clip(-1, 1)
        for chosen, name, colour in zip((favoured, ~favoured), names, (BLUE, GREY), strict=True):
            shares = np.histogram(cosines[chosen], _BINS)[0] / max(chosen.sum(), 1)
            ax.stairs(shares, _BINS, fill=True, color=colour, alpha=0.7, label=f"pairs {name}")
        ax.set(title=title, xlabel="cosine between the towers", ylabel="share of those pairs")
    pair[0].legend()
    return pair
