"""``Weights``: an n × n weighting matrix that holds labels instead of entries."""

import math
import numbers
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from cl_geometry.base import limits
from cl_geometry.base.arguments import (
    FLOAT64_PRECISION,
    as_array,
    as_positive,
    is_sparse,
    is_tensor,
    precision_of,
)
from cl_geometry.base.arrays import (
    EVERY,
    Floats,
    Indices,
    Labels,
    Selection,
    counts_of,
    members,
    row_blocks,
)
from cl_geometry.base.labels import encode_labels, object_array
from cl_geometry.base.matching import as_square, row_order
from cl_geometry.base.source import Source
from cl_geometry.core.weights.matrix import dense_table, sparse_table
from cl_geometry.core.weights.scheme import Scheme
from cl_geometry.core.weights.tables import DenseTable, SparseTable


@dataclass(frozen=True, eq=False)
class Factor:
    """One scheme of a product, with a row of ``features`` and ``labels`` for each class."""

    name: str
    scheme: Scheme
    features: Labels
    labels: Labels | None  # None for a plain matrix
    precision: float = FLOAT64_PRECISION

    def take(self, classes: Indices) -> "Factor":
        labels = None if self.labels is None else self.labels[classes]
        return replace(self, features=self.features[classes], labels=labels)


@dataclass(frozen=True, eq=False, repr=False)
class Weights:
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
        >>> sites = clg.weights.soft_supcon(["a", "a", "b", "b"])
        >>> W = sites * clg.weights.y_aware([20, 20, 30, 40], sigma=5)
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

    tower_count: ClassVar[int] = 1
    __array_priority__ = 100.0  # matrix * W is our product, and not NumPy's dense one

    def __post_init__(self) -> None:
        self.class_index.setflags(write=False)

    def __len__(self) -> int:
        return len(self.class_index)

    def __repr__(self) -> str:
        names = " * ".join(factor.name for factor in self.factors)
        labels = f", {self.class_count:,} distinct labels" if self.labelled else ""
        return f"Weights({names}, {len(self):,} samples{labels})"

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of the matrix: (n, n) for one tower, and (m, n) for two."""
        return len(self), len(self)

    @property
    def sample_count(self) -> int:
        """The number of rows in an embedding: n for one tower, and m + n for two."""
        return len(self.class_index)

    @property
    def class_count(self) -> int:
        """The number K of distinct labels."""
        return len(self.factors[0].features)

    @cached_property
    def class_sizes(self) -> Indices:
        """The number of samples in each of ``classes``, of shape (K,)."""
        sizes = counts_of(self.class_index)
        sizes.setflags(write=False)
        return sizes

    @cached_property
    def classes(self) -> Labels:
        """The distinct labels, sorted where they can be. Those of a product are tuples."""
        labels = [factor.labels for factor in self.factors if factor.labels is not None]
        if len(labels) > 1:
            columns = [map(tuple, a.tolist()) if a.ndim > 1 else a.tolist() for a in labels]
            labels = [object_array(list(zip(*columns, strict=True)))]
        classes = labels[0].view() if labels else np.arange(self.class_count)
        classes.setflags(write=False)
        return classes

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

    @cached_property
    def log_epsilon(self) -> float | None:
        """log ε if these weights are SupCon's (-inf) or Soft SupCon's, under any name."""
        first, *others = (factor.scheme.log_epsilon for factor in self.factors)
        return first if all(other == first == -np.inf for other in others) else None

    @property
    def kinds(self) -> Indices | None:
        """A number for each class, equal for classes that can be swapped without changing W.

        It is None if classes differ by more than their sizes, so that each has its neighbours.
        """
        return None if self.log_epsilon is None else self.class_sizes

    @property
    def known_anchors(self) -> np.ndarray | None:
        """Which classes have a positive weight in their rows, or None if only a search can tell."""
        if self.log_epsilon == -np.inf:
            return self.class_sizes > 1
        return np.ones(self.class_count, dtype=bool) if self.positive else None

    def candidate_counts(self) -> Floats:
        """Entry (k, l) counts the samples of class l in the softmax of an anchor of class k.

        Every sample is a candidate, and the only pair that is left out is a sample with itself.
        """
        return self.class_sizes - np.eye(self.class_count)

    def log_table(self, anchors: Selection = EVERY, others: Selection = EVERY) -> Floats:
        """Return the log-weights between classes. The diagonal is for two samples of one class."""
        first, *rest = (
            factor.scheme.log_weights(factor.features[anchors], factor.features[others])
            for factor in self.factors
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
        fast, rows = (
            replace(self, factors=tuple(factors)),
            slice(0, None, self.class_count // 8 + 1),
        )
        exact = self.log_table(rows)
        with np.errstate(all="ignore"):  # an overflow shows as a difference
            same = np.allclose(fast.log_table(rows), exact, rtol=1e-6, atol=1e-3)
        return fast if same else self

    def scan(self) -> Iterator[tuple[slice, Floats]]:
        """Yield the whole table of log-weights, a block of rows at a time."""
        for rows in row_blocks(self.class_count, self.class_count, least=4):
            yield rows, self.log_table(rows)

    def unpaired(self, anchors: Indices) -> tuple[Indices, Indices]:
        """Find the entries of ``log_table(anchors)`` that pair a lone sample with itself."""
        lone = np.flatnonzero(self.class_sizes[anchors] == 1)
        return lone, anchors[lone]

    def __getitem__(self, index: Any) -> "Weights":
        if isinstance(index, tuple):
            raise TypeError("W[index] selects samples; for entries use np.asarray(W)[i, j]")
        samples = as_index(index, len(self))
        kept, class_index = encode_labels(self.class_index[samples])
        factors, source = tuple(f.take(kept) for f in self.factors), self._source_of(samples)
        return Weights(factors, class_index, self.log_scale, source=source)

    def _source_of(self, samples: Indices) -> Source | None:
        return self.source and self.source.taken(samples)

    def __mul__(self, other: Any) -> "Weights":
        if isinstance(other, numbers.Real):
            return replace(self, log_scale=self.log_scale + math.log(as_positive(other, "factor")))
        other = as_weights(other)
        if len(other) != len(self):
            raise ValueError(
                f"a product needs weights of the same samples, got {len(self)} and {len(other)}"
            )
        source = self.source or other.source
        if self.source and other.source:
            ids = other.source.sample_ids, self.source.sample_ids
            order = row_order(*ids, "the second factor's labels", "the first factor's")
            columns = self.source.columns + other.source.columns
            source = replace(self.source if ids[1] else other.source, columns=columns)
            other = other if order is None else other[order]
        _, class_index = encode_labels(self.class_index * other.class_count + other.class_index)
        first = members(class_index)
        factors = (f.take(side.class_index[first]) for side in (self, other) for f in side.factors)
        return Weights(tuple(factors), class_index, self.log_scale + other.log_scale, source=source)

    __rmul__ = __mul__

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        if copy is False:
            raise ValueError("Weights holds no array, so it cannot be viewed without a copy")
        limits.require_fits(
            "np.asarray(W)", *self.shape, "pass W itself, or take a subset with W[index]"
        )
        dense = np.empty(self.shape)
        for rows in row_blocks(*self.shape):
            dense[rows] = self.log_table(self.class_index[rows])[:, self.class_index]
        dense += self.log_scale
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


def as_weights(W: Any) -> Weights:
    """Convert W to the weights of one tower. A caller that serves two checks for them first."""
    if isinstance(W, Weights):
        if W.tower_count > 1:
            raise TypeError(f"this takes the n × n weights of one tower, but got {W!r}")
        return W
    if is_sparse(W) or (is_tensor(W) and "sparse" in str(W.layout)):
        return _of_table(sparse_table(W), W)
    return _of_table(dense_table(as_square(W), "W", logarithms=False), W)


def from_log(log_weights: Any) -> Weights:
    """Build weights from their logarithms, for a kernel whose values would underflow.

        w_ij = exp(log_weights[i, j])

    Args:
        log_weights: A dense matrix of shape (n, n), in which ``-inf`` is a zero weight. Its
            diagonal is ignored.

    Returns:
        The n × n weights.

    Examples:
        >>> np.asarray(clg.weights.from_log([[0, 0], [-np.inf, 0]]))
        array([[0., 1.],
               [0., 0.]])
    """
    if is_sparse(log_weights):
        raise TypeError(
            "log_weights cannot be sparse, where an absent entry would mean a weight of 1; "
            "pass the sparse weights themselves"
        )
    table = dense_table(as_square(log_weights), "log_weights", logarithms=True)
    return _of_table(table, log_weights)


def _of_table(table: DenseTable | SparseTable, matrix: Any) -> Weights:
    samples, source = np.arange(table.entries.shape[0]), Source.of(matrix)
    factor = Factor("matrix", table, samples.copy(), None, precision_of(matrix))
    return Weights((factor,), samples, source=source and replace(source, columns=()))
