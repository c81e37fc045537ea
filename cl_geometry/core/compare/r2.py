"""Similarity r² and Procrustes r², from d × d moments and with no n × n array."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from cl_geometry.base import limits, tolerances
from cl_geometry.base.arguments import as_choice, directions
from cl_geometry.base.arrays import Array, Floats, Indices, Selection, row_blocks, squared_norms
from cl_geometry.base.matching import in_order_of
from cl_geometry.base.source import Source
from cl_geometry.core.compare.embeddings import as_points
from cl_geometry.core.geometry.result import Geometry
from cl_geometry.core.problem.similarity import METRICS


def similarity_r2(Z: Any, target: Any, metric: str = "cosine") -> float:
    """Measure how well an embedding's pairwise similarities follow a target's.

        r² = correlation(s_ij of Z, s_ij of the target)²,   over the pairs i < j

    Args:
        Z: The embedding, of shape (n, d).
        target: An embedding of the same samples, of any width. It may be a ``Geometry``, which
            brings its own metric and is never built whole.
        metric: ``"cosine"`` compares cosines, and ``"euclidean"`` squared distances.

    Returns:
        r², which is 0 if the correlation is negative or Z's similarities are constant.

    Raises:
        ValueError: If the target's similarities have no variance.

    Examples:
        >>> round(clg.similarity_r2([[0], [1], [3]], [[0], [10], [30]], "euclidean"), 9)
        1.0
    """
    metric = as_choice(metric, "metric", METRICS)
    unit = (target.metric if isinstance(target, Geometry) else metric) == "cosine"
    r2 = Moments.of(*Rows.of_both(Z, target, unit)).similarity_r2()
    if r2 is None:
        raise ValueError(
            "target has no variance: all its pairs are equally similar, so there is no similarity "
            "r²; for a regular simplex of class means use procrustes_r2"
        )
    return r2


def procrustes_r2(Z: Any, target: Any, scale: bool = False) -> float:
    """Measure how well an embedding matches a target after the best rigid motion.

        r² = 1 - min ‖Z R + b - target‖² / ‖target - its mean‖²,   over orthogonal R and shifts b

    Args:
        Z: The embedding, of shape (n, d).
        target: An embedding of the same samples, or a ``Geometry``. The narrower of the two is
            padded with zeros, so variance in extra dimensions counts as error.
        scale: Whether to fit one scale factor as well.

    Returns:
        r², which is 1 for the same shape and can be negative.

    Raises:
        ValueError: If all the target's rows are equal.

    Examples:
        >>> triangle = [[0, 0], [2, 0], [0, 1]]
        >>> round(clg.procrustes_r2(triangle, [[5, 5, 5], [5, 5, 7], [6, 5, 5]]), 9)
        1.0
    """
    r2 = Moments.of(*Rows.of_both(Z, target, False)).procrustes_r2(scale)
    if r2 is None:
        raise ValueError("target has no variance: all its rows are equal, so there is no r²")
    return r2


def in_order_of_target(Z: Any, target: Any) -> Any:
    """Match a DataFrame by its index to a geometry, or to another DataFrame."""
    source = target.weights.source if isinstance(target, Geometry) else Source.of(target)
    return in_order_of(Z, source, "Z", "the target")


@dataclass(frozen=True)
class Rows:
    """An embedding read in float64 blocks, so that a large one is never copied whole."""

    shape: tuple[int, ...]
    read: Callable[[Selection], Floats]

    @classmethod
    def of(cls, value: Any, name: str, unit: bool) -> "Rows":
        if isinstance(value, Geometry):
            return cls((value.weights.sample_count, value.dim), value.rows)
        return cls.of_array(as_points(value, name, unit), unit)

    @classmethod
    def of_both(cls, Z: Any, target: Any, unit: bool) -> tuple["Rows", "Rows"]:
        """Check an embedding and its target, with the same sample in each row of the two."""
        return cls.of(in_order_of_target(Z, target), "Z", unit), cls.of(target, "target", unit)

    @classmethod
    def of_array(cls, array: Array, unit: bool) -> "Rows":
        if unit:
            return cls(array.shape, lambda block: directions(array[block]))
        return cls(array.shape, lambda block: array[block].astype(np.float64, copy=False))

    def taken(self, samples: Indices) -> "Rows":
        """These rows, in this order."""
        return Rows((len(samples), self.shape[1]), lambda block: self.read(samples[block]))

    def class_means(self, class_index: Indices) -> Iterator[tuple[slice, Floats]]:
        """Yield the mean row of each class, for a block of classes at a time."""
        order, sizes = np.argsort(class_index, kind="stable"), np.bincount(class_index)
        ends = np.cumsum(sizes)
        for classes in row_blocks(len(sizes), self.shape[1]):
            samples = order[ends[classes.start] - sizes[classes.start] : ends[classes.stop - 1]]
            sums = np.zeros((classes.stop - classes.start, self.shape[1]))
            for block in row_blocks(len(samples), self.shape[1]):
                codes, starts = np.unique(class_index[samples[block]], return_index=True)
                sums[codes - classes.start] += np.add.reduceat(self.read(samples[block]), starts)
            yield classes, sums / sizes[classes, None]


@dataclass(frozen=True)
class Moments:
    """The second moments of two centred embeddings X and Y, for which 0 and 1 are the indices."""

    samples: int
    mean: Floats  # of X, before it was centred
    scatter: tuple[Floats, Floats]  # XᵀX and YᵀY
    cross: Floats  # XᵀY
    norm_products: Floats  # 2 × 2: Σ_i ‖x_i‖² ‖y_i‖² and its like
    flat: tuple[bool, bool]  # whether all rows are equal, up to rounding

    @classmethod
    def of(cls, learned: Rows, target: Rows) -> "Moments":
        (samples, width), (target_samples, target_width) = learned.shape, target.shape
        if samples != target_samples:
            raise ValueError(f"Z has {samples:,} rows, but target has {target_samples:,}")
        widest = max(width, target_width)
        limits.require_fits("the moments", widest, widest, "use compare, or a smaller dim=")
        blocks = list(row_blocks(samples, widest, least=256))
        means = [
            sum(np.ones(b.stop - b.start) @ side.read(b) for b in blocks) / samples
            for side in (learned, target)
        ]
        scatter = np.zeros((width, width)), np.zeros((target_width, target_width))
        cross, norm_products = np.zeros((width, target_width)), np.zeros((2, 2))
        for block in blocks:
            x, y = learned.read(block) - means[0], target.read(block) - means[1]
            scatter[0][:] += x.T @ x
            scatter[1][:] += y.T @ y
            cross += x.T @ y
            norms = np.stack([squared_norms(x), squared_norms(y)])
            norm_products += norms @ norms.T
        flat = [
            bool(matrix.trace() / samples <= tolerances.CONSTANT**2 * np.vdot(mean, mean))
            for matrix, mean in zip(scatter, means, strict=True)
        ]
        return cls(samples, np.asarray(means[0]), scatter, cross, norm_products, (flat[0], flat[1]))

    def procrustes_r2(self, scale: bool = False) -> float | None:
        if self.flat[1]:
            return None
        if self.flat[0]:
            return 0.0
        own, target = (float(matrix.trace()) for matrix in self.scatter)
        overlap = float(np.linalg.svd(self.cross, compute_uv=False).sum())
        return min(overlap**2 / (own * target) if scale else (2 * overlap - own) / target, 1.0)

    def similarity_r2(self) -> float | None:
        """Similarities are affine in squared distances, d_ij = ‖x_i‖² + ‖x_j‖² - 2 x_i·x_j."""
        n, traces = self.samples, np.array([matrix.trace() for matrix in self.scatter])
        if self.flat[1] or n < 3:
            return None
        own, cross, target = (np.vdot(m, m) for m in (self.scatter[0], self.cross, self.scatter[1]))
        inner = np.array([[own, cross], [cross, target]])
        products = 2 * n * self.norm_products + 2 * np.outer(traces, traces) + 4 * inner
        mean_products, means = products / (n * (n - 1)), 2 * traces / (n - 1)
        covariance = mean_products - np.outer(means, means)
        return r2_of(covariance, mean_products.diagonal(), self.flat[0])

    def variance(self, side: int) -> float:
        return 0.0 if self.flat[side] else float(self.scatter[side].trace()) / self.samples

    def effective_rank(self, side: int) -> float:
        """The exponential of the entropy of the normalised singular values; 0 for one point."""
        if self.flat[side]:
            return 0.0
        variances = np.linalg.eigvalsh(self.scatter[side])
        singular = np.sqrt(variances[variances > tolerances.CONSTANT * variances[-1]])
        shares = singular / singular.sum()
        return float(np.exp(-shares @ np.log(shares)))


def r2_of(covariance: Floats, mean_squares: Floats, flat: bool = False) -> float | None:
    """The r² in a 2 × 2 covariance of learned and target values; None for a constant target."""
    constant = covariance.diagonal() <= tolerances.CONSTANT * mean_squares
    if constant[1]:
        return None
    if flat or constant[0] or covariance[0, 1] <= 0:
        return 0.0
    return min(
        float(covariance[0, 1] / covariance[0, 0] * covariance[0, 1] / covariance[1, 1]), 1.0
    )
