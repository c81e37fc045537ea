"""``Weights``: a weighting matrix that holds labels instead of entries."""

import math
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from cl_geometry.base import limits
from cl_geometry.base.arguments import FLOAT64_PRECISION, as_array
from cl_geometry.base.arrays import EVERY, Floats, Indices, Labels, Selection, counts_of, row_blocks
from cl_geometry.base.source import Source
from cl_geometry.core.weights.scheme import Scheme
from cl_geometry.core.weights.sides import Side, Tower
from cl_geometry.core.weights.tables import DenseTable, SparseTable

GROUP_KIND = "same_group"


@dataclass(frozen=True, eq=False)
class Factor:
    """One scheme of a product, with a row of ``features`` and ``labels`` for each class."""

    name: str
    scheme: Scheme
    features: Labels
    labels: Labels | None  # None for a plain matrix
    precision: float = FLOAT64_PRECISION

    @property
    def is_group(self) -> bool:
        """Whether it says which samples compete at all, and not how much they attract."""
        return self.scheme.kind == GROUP_KIND

    def take(self, classes: Indices) -> "Factor":
        labels = None if self.labels is None else self.labels[classes]
        return replace(self, features=self.features[classes], labels=labels)


@dataclass(frozen=True, eq=False, repr=False)
class Weights(ABC):
    """An n × n weighting matrix that holds labels instead of entries, and works in log space.

    The functions of ``cl_geometry.weights`` make it. Samples with equal labels form a class.

    - ``len(W)`` is n.
    - ``np.asarray(W)`` is the dense matrix, with a zero diagonal. It warns if weights underflow
      or overflow.
    - ``W[index]`` takes a subset of the samples, by a slice, integers or a mask.
    - ``W1 * W2`` is the entrywise product with other ``Weights``, a matrix or a positive number.

    Labels from pandas bring their index, by which a DataFrame of embeddings, or another factor of
    a product, is matched to them.

    The weights of two towers are m × n instead. Their diagonal counts, ``W[rows, columns]`` takes
    a part of them, and they form no products. Their samples are the rows and then the columns.

    Examples:
        >>> diagnoses = clg.weights.soft_supcon(["a", "a", "b", "b"])
        >>> W = diagnoses * clg.weights.y_aware([20, 20, 30, 40], sigma=5)
        >>> W
        Weights(soft_supcon * y_aware, 4 samples, 3 distinct labels)
        >>> W[2:].classes.tolist()
        [('b', 30), ('b', 40)]
    """

    factors: tuple[Factor, ...]
    class_index: Indices
    """Each sample's place among ``classes``, of shape (n,)."""
    log_scale: float = 0.0  # of a constant factor, which only the dense matrix shows
    source: Source | None = field(default=None, kw_only=True)  # by which embeddings are matched
    bias: float | None = field(default=None, kw_only=True)  # a number selects the sigmoid loss

    __array_priority__ = 100.0  # matrix * W is our product, and not NumPy's dense one

    def __post_init__(self) -> None:
        self.class_index.setflags(write=False)

    @property
    @abstractmethod
    def towers(self) -> tuple[Tower, ...]:
        """The samples of each encoder. The first has the rows of W, and the last its columns."""

    @property
    @abstractmethod
    def sides(self) -> tuple[Side, ...]:
        """Who the anchors of the loss are, and which candidates they rank."""

    @property
    @abstractmethod
    def classes(self) -> Labels:
        """The distinct labels, sorted where they can be. Those of a product are tuples."""

    @property
    @abstractmethod
    def kinds(self) -> Indices | None:
        """A number for each class, equal for classes that can be swapped without changing W.

        It is None if classes differ by more than their sizes, so that each has its neighbours.
        """

    @property
    @abstractmethod
    def known_anchors(self) -> np.ndarray | None:
        """Which classes have a term in the loss, or None if only a search can tell."""

    @abstractmethod
    def candidate_totals(self, side: Side) -> tuple[Floats, Floats]:
        """Return numbers of candidates, and how many of this side's anchors have each."""

    @abstractmethod
    def __getitem__(self, index: Any) -> "Weights": ...

    @abstractmethod
    def __mul__(self, other: Any) -> "Weights": ...

    def __rmul__(self, other: Any) -> "Weights":
        return self.__mul__(other)

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of the matrix: (n, n) for one tower, and (m, n) for two."""
        return len(self.towers[0].class_index), len(self.towers[-1].class_index)

    @property
    def tower_count(self) -> int:
        return len(self.towers)

    @property
    def leaves_pairs_out(self) -> bool:
        """Whether any pair is left out, other than a sample with itself."""
        return self.sides[0].left_out is not None

    @property
    def groups(self) -> Indices | None:
        """The group of each class, if one tower's samples compete only within their groups."""
        return None

    @property
    def ungrouped(self) -> "Weights":
        """The same weights as they were before ``within``."""
        return self

    @property
    def label_factors(self) -> tuple[Factor, ...]:
        """The factors without those of ``within``."""
        return tuple(factor for factor in self.factors if not factor.is_group)

    @property
    def log_epsilon(self) -> float | None:
        """log ε if these weights are SupCon's (-inf) or Soft SupCon's, under any name."""
        return None

    @property
    def sample_count(self) -> int:
        """The number of rows in an embedding: n for one tower, and m + n for two."""
        return len(self.class_index)

    @property
    def class_count(self) -> int:
        """The number K of distinct labels."""
        return len(self.factors[0].features)

    @property
    def table_shape(self) -> tuple[int, int]:
        """The number of distinct rows and the number of distinct columns."""
        return len(self.towers[0].class_sizes), len(self.towers[-1].class_sizes)

    @cached_property
    def class_sizes(self) -> Indices:
        """The number of samples in each of ``classes``, of shape (K,)."""
        sizes = counts_of(self.class_index)
        sizes.setflags(write=False)
        return sizes

    @property
    def labelled(self) -> bool:
        """Whether the classes come from labels, and not from the rows of a plain matrix."""
        return any(factor.labels is not None for factor in self.factors)

    @property
    def positive(self) -> bool:
        """Whether it is known without looking that no weight is zero."""
        return all(factor.scheme.positive for factor in self.factors)

    @property
    def columns(self) -> float:
        """The numbers that make up a label. It is inf for a plain matrix, which has no labels."""
        return sum(f.features.shape[1] if f.features.ndim == 2 else math.inf for f in self.factors)

    @property
    def symmetric(self) -> bool:
        """Whether it is known without looking that w_ij = w_ji, as it is for every formula."""
        return not any(isinstance(f.scheme, DenseTable | SparseTable) for f in self.factors)

    @property
    def precision(self) -> float:
        """The relative rounding error of the type in which the labels or entries came."""
        return max(factor.precision for factor in self.factors)

    def log_table(self, anchors: Selection = EVERY, others: Selection = EVERY) -> Floats:
        """Return the log-weights from classes of the rows to classes of the columns.

        For one tower, the diagonal is the weight between two samples of one class.
        """
        rows, columns = self.towers[0].classes, self.towers[-1].classes
        first, *rest = (
            one.scheme.log_weights(one.features[rows][anchors], one.features[columns][others])
            for one in self.factors
        )
        table: Floats = sum(rest, first)
        return table

    def sparse_logs(self, classes: Selection = EVERY) -> Any:
        """Return these classes' log-weights as a CSR matrix, or None unless W came as one."""
        first, *others = self.factors
        if others or not isinstance(first.scheme, SparseTable):
            return None
        return first.scheme.entries[first.features[classes]][:, first.features[classes]]

    def in_float32(self) -> "Weights":
        """Return the weights in float32, which is twice as fast, if that loses nothing."""
        factors = (
            replace(factor, features=factor.features.astype(np.float32))
            if factor.features.dtype.kind == "f" and np.abs(factor.features).max() < 1e7
            else factor
            for factor in self.factors
        )
        fast = replace(self, factors=tuple(factors))
        rows = slice(0, None, self.class_count // 8 + 1)
        exact = self.log_table(rows)
        with np.errstate(all="ignore"):  # an overflow shows as a difference
            same = np.allclose(fast.log_table(rows), exact, rtol=1e-6, atol=1e-3)
        return fast if same else self

    def scan(self) -> Iterator[tuple[slice, Floats]]:
        """Yield the whole table of log-weights, a block of rows at a time."""
        for rows in row_blocks(*self.table_shape, least=4):
            yield rows, self.log_table(rows)

    def _source_of(self, samples: Indices) -> Source | None:
        return self.source and self.source.taken(samples)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        if copy is False:
            raise ValueError("Weights holds no array, so it cannot be viewed without a copy")
        remedy = "pass W itself, or a part such as W[index], or for two towers W[rows, columns]"
        limits.require_fits("np.asarray(W)", *self.shape, remedy)
        dense, anchors, others = np.empty(self.shape), self.towers[0], self.towers[-1]
        for rows in row_blocks(*self.shape):
            dense[rows] = self.log_table(anchors.class_index[rows])[:, others.class_index]
        dense += self.log_scale
        if anchors is others:
            np.fill_diagonal(dense, -np.inf)
        floats = np.finfo(np.dtype(dtype) if np.dtype(dtype).kind == "f" else np.float64)
        if dense.max() > math.log(floats.max):
            dense -= dense.max()
            warnings.warn("the weights overflow, so they are scaled to at most 1", stacklevel=2)
        if dense.min(initial=0, where=dense > -np.inf) < math.log(floats.tiny):
            warnings.warn(
                "some weights underflow in a dense matrix, and a zero changes the verdict; "
                "pass W itself, which stays in log space",
                stacklevel=2,
            )
        return np.exp(dense, out=dense).astype(dtype or np.float64, copy=False)


def as_index(index: Any, count: int) -> Indices:
    """Return the places that a slice, a vector of integers or a mask selects among ``count``."""
    if isinstance(index, slice):
        chosen = np.arange(*index.indices(count))
    else:
        chosen = as_array(index, "index")
        if chosen.ndim != 1 or (chosen.size and chosen.dtype.kind not in "biu"):
            raise TypeError("index must be a slice, a vector of integers or a boolean mask")
        if chosen.dtype == bool and len(chosen) != count:
            raise ValueError(f"index is a mask of {len(chosen)}, but W has {count} samples")
        chosen = np.flatnonzero(chosen) if chosen.dtype == bool else chosen.astype(np.intp)
    if not len(chosen):
        raise ValueError("index selects no samples")
    if (outside := (chosen < -count) | (chosen >= count)).any():
        raise IndexError(f"index {chosen[outside][0]} is out of bounds for {count:,} samples")
    return chosen % count
