"""The samples that a figure shows, with their names and colours."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from cl_geometry.base.arguments import as_integer
from cl_geometry.base.arrays import Floats, Indices, Labels
from cl_geometry.base.wording import label_text, shortened

_NAMED_CLASSES = 20  # up to here, each class is named and gets an equal share of the samples
_NAME_LENGTH = 24
_LEVEL_CHARACTERS = 30  # names that are longer together are turned


class Sample(NamedTuple):
    """Some of the samples, in the order of their labels."""

    rows: Indices
    ranks: Indices
    """Each one's class, among the sorted labels."""
    names: list[str] | None
    """Of the classes, if they are few."""
    values: Any
    """A number for each one's colour."""

    @classmethod
    def of(cls, classes: Labels, index: Indices, samples: int) -> "Sample":
        few = len(classes) <= _NAMED_CLASSES
        rows = _spread_evenly(index, as_integer(samples, "samples", least=2), few)
        names = [_name(label) for label in classes] if few else None
        return cls(rows, index[rows], names, _values(classes[index[rows]], index[rows]))

    def name_axes(self, ax: Axes) -> None:
        """Of a heat map with a row and a column for each sample."""
        ax.set(xlabel="samples, sorted by label", ylabel="samples, sorted by label")
        if self.names:
            middles = [np.flatnonzero(self.ranks == k).mean() for k in range(len(self.names))]
            turn = 90 if sum(map(len, self.names)) > _LEVEL_CHARACTERS else 0
            ax.set_xticks(middles, self.names, parse_math=False, rotation=turn)
            ax.set_yticks(middles, self.names, parse_math=False)

    def name_points(self, ax: Axes, points: Floats) -> None:
        for rank, name in enumerate(self.names or []):
            place = points[self.ranks == rank].mean(axis=0)
            ax.annotate(name, place, (5, 5), textcoords="offset points", parse_math=False)


def _name(label: Any) -> str:
    text = f"{label:.4g}" if isinstance(label, float) and label % 1 else label_text(label)
    return shortened(" ".join(text.split()), _NAME_LENGTH)


def _values(labels: Labels, ranks: Indices) -> Any:
    """Numbers as they are: a vector's first, or those of a product that vary the most."""
    if labels.dtype.kind in "iuf":
        return labels[:, 0] if labels.ndim > 1 else labels
    is_product = all(isinstance(label, tuple) for label in labels.flat)
    parts = zip(*labels.flat, strict=False) if is_product else ()
    numeric = [part for part in parts if all(isinstance(one, int | float) for one in part)]
    return np.array(max(numeric, key=lambda part: len(set(part)), default=ranks), float)


def _spread_evenly(index: Indices, samples: int, by_class: bool) -> Indices:
    shuffled = np.random.default_rng(0).permutation(len(index))
    if by_class:  # or a rare class would not show
        share = max(samples // (index.max() + 1), 1)
        shuffled = np.concatenate(
            [shuffled[index[shuffled] == k][:share] for k in np.unique(index)]
        )
    chosen = shuffled if by_class else shuffled[:samples]
    return chosen[np.argsort(index[chosen], kind="stable")]
