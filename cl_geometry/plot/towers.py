"""Figures of two towers. They show some rows, with those rows' best columns and a few others."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes

from cl_geometry.base.arguments import directions
from cl_geometry.base.arrays import Floats, Indices
from cl_geometry.core.geometry.result import Geometry
from cl_geometry.plot.canvas import BLUE, GREY, ORANGE, SEQUENTIAL, panels

_BLANK = colormaps[SEQUENTIAL].with_extremes(bad="0.88")
_BINS = np.linspace(-1, 1, 81)


class _Part(NamedTuple):
    """Some rows and columns of a geometry, ordered so that the weights lie along the diagonal."""

    geometry: Geometry
    rows: Indices
    columns: Indices

    @classmethod
    def of(cls, geometry: Geometry, count: int) -> "_Part":
        weights, rng = geometry.problem.tower_weights, np.random.default_rng(0)
        rows = np.sort(rng.permutation(len(weights))[:count])
        best = [int(weights.log_tile(rows[[k]]).argmax()) for k in range(len(rows))]
        others = np.sort(rng.permutation(weights.shape[1])[:count]).tolist()
        columns = np.array([*dict.fromkeys(best + others)])[: count + count // 2]
        return cls(geometry, rows, columns if len(columns) < weights.shape[1] else np.sort(columns))

    @property
    def log_weights(self) -> Floats:
        return self.geometry.problem.tower_weights.log_tile(self.rows, self.columns)

    def gram(self, towers: Sequence[Any] | None) -> Floats:
        """Return the cosines among the rows and columns, of these towers or of the optimum."""
        if towers is not None:
            points = directions(np.vstack([towers[0][self.rows], towers[1][self.columns]]))
            return points @ points.T
        embedding = self.geometry.solution.embedding
        own = embedding.point_of_sample[
            np.append(self.rows, len(self.geometry.weights) + self.columns)
        ]
        return 1 - embedding.squared_distances(own, own) / 2

    def cosines(self, towers: Sequence[Any] | None) -> Floats:
        return self.gram(towers)[: len(self.rows), len(self.rows) :]


def weights_beside_cosines(geometry: Geometry, axes: Any = None) -> Sequence[Axes]:
    """Draw the log-weights, with grey for no weight, beside the optimum's cosines."""
    part, pair = _Part.of(geometry, 60), panels(axes, 2)
    shown = (
        (part.log_weights, "what the weights ask for", "log-weight"),
        (part.cosines(None), "what the optimum has", "cosine"),
    )
    for ax, (table, title, quantity) in zip(pair, shown, strict=True):
        image = ax.imshow(
            np.ma.masked_invalid(table), _BLANK, aspect="auto", interpolation="nearest"
        )
        ax.figure.colorbar(image, ax=ax, label=quantity, shrink=0.8)
        ax.set(title=title, xlabel="columns", ylabel="rows", xticks=[], yticks=[])
    return pair


def tower_map(
    geometry: Geometry, towers: Sequence[Any] | None = None, ax: Axes | None = None
) -> Axes:
    """Draw both towers on their two main axes, where a modality gap shows as two clouds."""
    part, (ax,) = _Part.of(geometry, 300), panels(ax, 1)
    centred = part.gram(towers) - part.gram(towers).mean(axis=0)
    variances, axes = np.linalg.eigh(centred - centred.mean(axis=1, keepdims=True))
    variances = np.maximum(variances, 0)
    rows, columns = np.split(axes[:, :-3:-1] * np.sqrt(variances[:-3:-1]), [len(part.rows)])
    ax.scatter(
        columns[:, 0], columns[:, 1], 36, color=ORANGE, marker="s", lw=0, alpha=0.7, label="columns"
    )
    ax.scatter(rows[:, 0], rows[:, 1], 16, color=BLUE, lw=0, label="rows")
    shares = variances[:-3:-1] / (variances.sum() or 1)
    ax.set(
        xlabel=f"first axis ({shares[0]:.0%} of the variance)",
        ylabel=f"second axis ({shares[1]:.0%})",
    )
    ax.set_title("the optimum" if towers is None else "learned")
    ax.set_aspect(1, adjustable="datalim")
    ax.legend()
    return ax


def cosine_histograms(
    geometry: Geometry, towers: Sequence[Any], axes: Any = None
) -> Sequence[Axes]:
    """Draw the cosines of the pairs that the weights favour, and of the rest, in each embedding."""
    part, pair = _Part.of(geometry, 300), panels(axes, 2)
    weights = np.exp(part.log_weights - part.log_weights.max(initial=-700))
    favoured = weights > (0 if not weights.all() else weights.mean())
    names = (
        ("with a weight", "with none")
        if not weights.all()
        else ("above the mean weight", "below it")
    )
    for ax, own, title in zip(pair, (towers, None), ("learned", "the optimum"), strict=True):
        cosines = part.cosines(own).clip(-1, 1)
        for chosen, name, colour in zip((favoured, ~favoured), names, (BLUE, GREY), strict=True):
            shares = np.histogram(cosines[chosen], _BINS)[0] / max(chosen.sum(), 1)
            ax.stairs(shares, _BINS, fill=True, color=colour, alpha=0.7, label=f"pairs {name}")
        ax.set(title=title, xlabel="cosine between the towers", ylabel="share of those pairs")
    pair[0].legend()
    return pair
