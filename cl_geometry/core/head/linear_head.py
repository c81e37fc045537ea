"""``LinearHead``: the maps from features to an embedding, with one for each tower."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from cl_geometry.base.arrays import Array, Floats, padded, row_blocks


class Affine(NamedTuple):
    """The map z = x @ matrix + offset. With no matrix it leaves the features untouched."""

    matrix: Floats | None = None
    offset: Floats | None = None

    def __call__(self, features: Array) -> Array:
        if self.matrix is None:
            return features
        points = np.empty((len(features), self.matrix.shape[1]))
        for block in row_blocks(len(features), features.shape[1], least=1_024):
            points[block] = features[block] @ self.matrix
        return points if self.offset is None else np.add(points, self.offset, out=points)

    def explicit(self, features: int) -> tuple[Floats, Floats]:
        """Return the components and the intercept, as scikit-learn lays them out."""
        components = np.eye(features) if self.matrix is None else self.matrix.T
        return components, np.zeros(len(components)) if self.offset is None else self.offset

    def then(self, axes: Floats) -> "Affine":
        """Multiply the output by a further matrix."""
        matrix = axes if self.matrix is None else self.matrix @ axes
        return Affine(matrix, None if self.offset is None else self.offset @ axes)


@dataclass(frozen=True, eq=False)
class LinearHead:
    maps: tuple[Affine, ...]
    temperature: float | None = None  # at which descent found it
    shortfall: float | None = None  # a proved bound on its distance from the optimal value

    def narrowed(self, axes: Floats) -> Self:
        return type(self)(tuple(one.then(axes) for one in self.maps))


def principal_axes(towers: list[Array], count: int) -> Floats:
    """Return as columns the axes through the origin that keep most of these towers' rows.

    Each tower counts the same, whatever its size. Columns of zeros stand for axes that they lack.
    """
    rows = np.vstack([own / (np.linalg.norm(own) or 1) for own in map(np.float64, towers)])
    if len(rows) < rows.shape[1]:
        return padded(np.linalg.svd(rows, full_matrices=False)[2].T[:, :count], count)
    return padded(np.linalg.eigh(rows.T @ rows)[1][:, : -count - 1 : -1], count)
