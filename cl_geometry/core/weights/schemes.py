"""The one definition of each weighting scheme, for NumPy arrays and torch tensors alike."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from array_api_compat import array_namespace, device

from cl_geometry.core.arrays import Floats

Array: TypeAlias = Any  # of any library that follows the array API standard

_FEW_COLUMNS = 8  # up to here, differences are exact and no slower than a matrix product
_ONE_HOT_ENTRIES = 10**8


class Scheme(ABC):
    """A rule that gives the log-weight of a pair from the features of its two labels."""

    @abstractmethod
    def log_weights(self, anchors: Array, others: Array) -> Array:
        """A new table, with a row for each of ``anchors`` and a column for each of ``others``."""

    @property
    def positive(self) -> bool:
        """Whether it is known without looking that no weight is zero."""
        return False

    def coordinates(self, features: Floats) -> Floats | None:
        """Points whose squared distances are -log w up to a constant, if the scheme has them."""
        return None


def squared_distances(a: Array, b: Array, units: tuple[float, ...] = (1.0,)) -> Array:
    """Between the rows of ``a`` and of ``b``, in one unit or in one for each column.

    Equal rows are at exactly zero. Differences come first, as a far origin would cost digits.
    """
    xp, columns = array_namespace(a, b), a.shape[1]
    if 0 < columns <= _FEW_COLUMNS:
        total = None
        for column in range(columns):
            steps = a[:, column, None] - b[:, column]
            if (unit := units[column % len(units)]) != 1:
                steps /= unit
            steps *= steps
            total = steps if total is None else total + steps
        return total
    a, b = _in_units(a - a[:1], units), _in_units(b - a[:1], units)
    norms = xp.vecdot(a, a)[:, None] + xp.vecdot(b, b)
    total = norms - 2 * (a @ b.T)
    return total * (total > 16 * xp.finfo(a.dtype).eps * norms)


def _in_units(rows: Array, units: tuple[float, ...]) -> Array:
    """By plain numbers, which a device takes with no wait for a copy."""
    if len(units) == 1:
        return rows / units[0]
    return array_namespace(rows).stack([rows[:, k] / unit for k, unit in enumerate(units)], axis=1)


def _log(weights: Array) -> Array:
    with np.errstate(divide="ignore"):
        return array_namespace(weights).log(weights)


@dataclass(frozen=True)
class SameClass(Scheme):
    """1 within a class and ε between classes. The one feature is a class id, as a float."""

    epsilon: float

    @property
    def log_epsilon(self) -> float:
        return math.log(self.epsilon) if self.epsilon else -math.inf

    @property
    def positive(self) -> bool:
        return self.epsilon > 0

    def log_weights(self, anchors: Array, others: Array) -> Array:
        xp = array_namespace(anchors)
        zero = xp.zeros_like(anchors)
        return xp.where(anchors == others.T, zero, zero + self.log_epsilon)

    def coordinates(self, features: Floats) -> Floats | None:
        ids = np.unique(features)
        if not self.positive or len(features) * len(ids) > _ONE_HOT_ENTRIES:
            return None
        return np.where(features == ids, math.sqrt(-self.log_epsilon / 2), 0.0)


KERNELS: dict[str, Callable[[Array], Array]] = {  # log w from the squared distance in units of σ
    "gaussian": lambda squared: -0.5 * squared,
    "exponential": lambda squared: -(squared**0.5),
    "cauchy": lambda squared: -array_namespace(squared).log1p(squared),
    "epanechnikov": lambda squared: _log((squared < 1) * (1 - squared)),
}


@dataclass(frozen=True)
class YAware(Scheme):
    """A kernel of the distance between continuous labels, with one σ or one for each column."""

    sigma: tuple[float, ...]
    kernel: str | Callable[[Array], Array]

    @property
    def positive(self) -> bool:
        return self.kernel in ("gaussian", "exponential", "cauchy")

    def require_columns(self, columns: int) -> None:
        if len(self.sigma) not in (1, columns):
            raise ValueError(f"sigma has {len(self.sigma)} values, but y has {columns} column(s)")

    def log_weights(self, anchors: Array, others: Array) -> Array:
        xp = array_namespace(anchors)
        squared = squared_distances(anchors, others, self.sigma)
        if isinstance(self.kernel, str):
            return KERNELS[self.kernel](squared)
        weights = xp.asarray(self.kernel(squared**0.5), dtype=squared.dtype)
        if weights.shape != squared.shape:
            raise ValueError(
                f"kernel must return one weight per distance: it was given shape "
                f"{tuple(squared.shape)} and returned {tuple(weights.shape)}"
            )
        on_host = str(device(weights)) == "cpu"  # elsewhere a bad weight shows as a NaN
        if on_host and not xp.all(xp.isfinite(weights) & (weights >= 0)):
            raise ValueError(
                "kernel returned a negative, NaN or infinite weight; it must be finite and "
                "non-negative at every distance, 0 included"
            )
        return _log(weights)

    def coordinates(self, features: Floats) -> Floats | None:
        return (
            features / (math.sqrt(2) * np.array(self.sigma)) if self.kernel == "gaussian" else None
        )


@dataclass(frozen=True)
class XCLR(Scheme):
    """exp(cosine / τ′) between label embeddings. The features are unit rows."""

    label_temperature: float

    @property
    def positive(self) -> bool:
        return True

    def log_weights(self, anchors: Array, others: Array) -> Array:
        return (anchors / self.label_temperature) @ others.T

    def coordinates(self, features: Floats) -> Floats:
        return features / math.sqrt(2 * self.label_temperature)


@dataclass(frozen=True)
class Jaccard(Scheme):
    """Shared labels over all labels of the pair. Two empty sets are equal, and get 1."""

    def log_weights(self, anchors: Array, others: Array) -> Array:
        xp = array_namespace(anchors)
        shared = anchors @ others.T
        either = xp.sum(anchors, axis=1)[:, None] + xp.sum(others, axis=1) - shared
        empty = either == 0
        return _log((shared + empty) / (either + empty))
