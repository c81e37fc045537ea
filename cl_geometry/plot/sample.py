"""The samples that a figure shows, with their names and colours."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from cl_geometry.base.arguments import as_integer
from cl_geometry.base.arrays import Floats, Indices, Labels
from cl_geometry.base.wording import short_label
from cl_geometry.core.weights.lazy import Weights
from cl_geometry.core.weights.other_labels import label_namer

_NAMED_CLASSES = 20  # Up to this many classes are named, and get equal shares of the samples.
NAME_LENGTH = 24
_HORIZONTAL_CHARACTERS = 30  # Names that together are longer than this are drawn upright.


class Sample(NamedTuple):
    """Some of the samples, in the order of their labels."""

    rows: Indices
    ranks: Indices
    """The place of each sample's class among the sorted labels."""
    names: list[str] | None
    """The names of the classes, or None if there are too many to show."""
    values: Any
    """The number that sets each sample's colour."""

    @classmethod
    def of(
        cls, classes: Labels, index: Indices, samples: int, weights: Weights | None = None
    ) -> "Sample":
        """If the classes are those of ``weights``, tags go by their names."""
        named = label_namer(weights) if weights else lambda label: label
        few = len(classes) <= _NAMED_CLASSES
        rows = _spread_evenly(index, as_integer(samples, "samples", least=2), few)
        names = [short_label(named(label), NAME_LENGTH) for label in classes] if few else None
        return cls(rows, index[rows], names, _values(classes[index[rows]], index[rows]))

    def name_axes(self, ax: Axes) -> None:
        """Label the axes of a heat map that has a row and a column for each sample."""
        ax.set(xlabel="samples, sorted by label", ylabel="samples, sorted by label")
        if self.names:
            middles = [np.flatnonzero(self.ranks == k).mean() for k in range(len(self.names))]
            turn = 90 if sum(map(len, self.names)) > _HORIZONTAL_CHARACTERS else 0
            ax.set_xticks(middles, self.names, parse_math=False, rotation=turn)
            ax.set_yticks(middles, self.names, parse_math=False)

    def name_points(self, ax: Axes, points: Floats) -> None:
        for rank, name in enumerate(self.names or []):
            place = points[self.ranks == rank].mean(axis=0)
            ax.annotate(name, place, (5, 5), textcoords="offset points", parse_math=False)


def _values(labels: Labels, ranks: Indices) -> Any:
    """Choose colour values: a number itself, a vector's first, or a product's most varied."""
    if labels.dtype.kind in "iuf":
        return labels[:, 0] if labels.ndim > 1 else labels
    is_product = all(isinstance(label, tuple) for label in labels.flat)
    parts = zip(*labels.flat, strict=False) if is_product else ()
    numeric = [part for part in parts if all(isinstance(one, int | float) for one in part)]
    return np.array(max(numeric, key=lambda part: len(set(part)), default=ranks), float)


def _spread_evenly(index: Indices, samples: int, by_class: bool) -> Indices:
    shuffled = np.random.default_rng(0).permutation(len(index))
    chosen = shuffled[:samples]
    if by_class:  # without equal shares, a rare class would not show
        share = max(samples // (index.max() + 1), 1)
        chosen = np.concatenate([shuffled[index[shuffled] == k][:share] for k in np.unique(index)])
    return chosen[np.argsort(index[chosen], kind="stable")]
