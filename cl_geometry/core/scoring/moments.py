"""The d × d moments from which both r² and the effective rank follow, with no n × n array."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from cl_geometry.base import limits, tolerances
from cl_geometry.base.arrays import Floats, Indices, row_blocks, squared_norms
from cl_geometry.core.scoring.rows import Rows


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

    def with_target(self, means: Floats, spreads: Floats, sizes: Indices, points: Floats) -> Self:
        """Put another Y in place, which has one point for each group of samples.

        X need not be read again, as the mean and the spread of each group stand for it.
        """
        centre = sizes @ points / self.samples
        x, y = means - self.mean, points - centre
        weighted, norms = sizes[:, None] * y, squared_norms(y)
        mixed, own = sizes * norms @ np.column_stack([squared_norms(x) + spreads, norms])
        is_flat = sizes @ norms / self.samples <= tolerances.CONSTANT**2 * centre @ centre
        return replace(
            self,
            scatter=(self.scatter[0], y.T @ weighted),
            cross=x.T @ weighted,
            norm_products=np.array([[self.norm_products[0, 0], mixed], [mixed, own]]),
            flat=(self.flat[0], bool(is_flat)),
        )

    def both_r2(self, scale: bool = False) -> dict[str, float | None]:
        return {"similarity_r2": self.similarity_r2(), "procrustes_r2": self.procrustes_r2(scale)}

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
        return 0.0 if self.flat[side] else rank_of_scatter(self.scatter[side])

    def used_axes(self, side: int, share: float) -> int:
        """Count the principal axes that hold this share of the variance."""
        variances = np.linalg.eigvalsh(self.scatter[side])[::-1]
        return (
            0
            if self.flat[side]
            else 1 + int(np.argmax(variances.cumsum() >= share * variances.sum()))
        )


def rank_of_scatter(scatter: Floats) -> float:
    """Return the effective rank of X, given XᵀX."""
    squares = np.linalg.eigvalsh(scatter)
    return perplexity(np.sqrt(squares[squares > tolerances.CONSTANT * squares[-1]]))


def perplexity(values: Floats) -> float:
    """Return the exponential of the entropy of these positive values, or 0 if there are none."""
    shares = values / values.sum()
    return float(np.exp(-shares @ np.log(shares))) if len(values) else 0.0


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
