"""A mean over more anchors than can be scored, estimated from a stratified sample of them."""

import math
from collections.abc import Callable

import numpy as np

from cl_geometry.base.arrays import Floats, Indices, ranks_within
from cl_geometry.base.spelling import printable

_FIRST_DRAWS = 100, 400  # These few anchors are tried first, as they are often enough.
_INVISIBLE_ERROR = 2e-5  # a standard error that hardly shows in the printed digits of a loss


class Estimate(float):
    """A float that was estimated from sampled anchors, as a loss is past 20,000 samples."""

    standard_error: float
    """The standard error that the sampling leaves."""

    def __new__(cls, value: float, standard_error: float = 0.0) -> "Estimate":
        estimate = super().__new__(cls, value)
        estimate.standard_error = standard_error
        return estimate

    def __repr__(self) -> str:
        return printable(f"{float(self):.6g} ± {self.standard_error:.2g}")


def standard_error_of(*values: float) -> float:
    """Return the standard error of a sum or a difference of independent values."""
    return math.hypot(*(getattr(value, "standard_error", 0.0) for value in values))


def total(first: float, second: float) -> float:
    if isinstance(first, Estimate) or isinstance(second, Estimate):
        return Estimate(first + second, standard_error_of(first, second))
    return first + second


def sampled_mean(
    terms_of: Callable[[Indices], tuple[Floats, np.ndarray]],
    chances: Floats,
    class_sizes: Indices,
    classes: Indices,
    draws: int,
    rng: np.random.Generator,
) -> Estimate:
    """Estimate a mean about as precisely as so many independent anchors would, or better.

    ``terms_of`` scores some groups of samples, and says which of them are anchors. The three
    arrays have an entry for each group. Anchors are drawn from strata, by the size of their class
    and then by label. Where those explain the terms, few draws are enough.
    """
    order = np.lexsort((classes, class_sizes))
    cumulative = np.cumsum(chances[order])
    # Each class size has strata of its own, unless there are too many sizes for that.
    ends = np.unique(cumulative[np.diff(class_sizes[order], append=0) != 0])
    ends = ends[ends > 0] if len(ends) <= draws else ends[-1:]
    spans = np.diff(ends, prepend=0)
    for wanted in sorted({min(count, draws) for count in (*_FIRST_DRAWS, draws)}):
        counts = np.maximum(np.round(wanted * spans / ends[-1]), 2).astype(np.intp)
        sizes = np.repeat(np.arange(len(ends)), counts)
        widths = (spans / counts)[sizes]
        places = ends[sizes] - widths * (ranks_within(sizes) + 1 - rng.random(len(sizes)))
        groups = order[np.searchsorted(cumulative[:-1], places, side="right")]
        values, is_anchor = terms_of(groups)
        if is_anchor.sum() < max(wanted / 2, 2) and wanted < draws:
            continue
        if is_anchor.sum() < 2:
            raise ValueError(
                f"only {is_anchor.sum()} of {len(groups):,} sampled rows of W have a positive "
                "weight, too few to estimate the loss; take the subset of samples that have one"
            )
        shares = widths * is_anchor / (widths @ is_anchor)
        mean = float(shares @ values)
        # Neighbouring strata differ by at least as much as two draws from one would.
        steps = np.diff(shares * (values - mean)) ** 2 * (np.diff(sizes) == 0)
        error = math.sqrt(steps @ (counts / (2 * counts - 2))[sizes[1:]])
        independent = math.sqrt(shares @ (values - mean) ** 2 / draws)
        if error <= max(independent, _INVISIBLE_ERROR * max(4 * mean, 1)):
            break
    return Estimate(mean, error)
