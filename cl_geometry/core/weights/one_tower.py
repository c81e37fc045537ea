"""``OneTowerWeights``: the n × n weights among the samples of one encoder."""

import math
import numbers
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from cl_geometry.base.arguments import as_positive, is_sparse, is_tensor, precision_of
from cl_geometry.base.arrays import Floats, Indices, Labels, Selection, members, sums_by
from cl_geometry.base.labels import encode_labels, encode_rows, object_array
from cl_geometry.base.matching import as_square, row_order
from cl_geometry.base.source import Source
from cl_geometry.core.weights.lazy import Factor, Weights, as_index
from cl_geometry.core.weights.matrix import dense_table, sparse_table
from cl_geometry.core.weights.sides import Side, Tower
from cl_geometry.core.weights.tables import DenseTable, SparseTable
from cl_geometry.core.weights.zeros import anchor_count, checked_classes, has_positive_pair


class OneTowerWeights(Weights):
    """Every sample is a candidate of every other in its group, and none of itself."""

    def __repr__(self) -> str:
        names = " * ".join(factor.name for factor in self.factors)
        labels = f", {self.class_count:,} distinct labels" if self.labelled else ""
        return f"Weights({names}, {len(self):,} samples{labels})"

    @cached_property
    def towers(self) -> tuple[Tower]:
        samples, classes = slice(0, self.sample_count), slice(0, self.class_count)
        return (Tower(0, self.class_index, self.class_sizes, samples, classes),)

    @property
    def sides(self) -> tuple[Side]:
        left_out = None if self.groups is None else self._in_other_groups
        return (Side(self.towers[0], self.towers[0], 1.0, self.log_table, left_out),)

    def _in_other_groups(self, anchors: Selection, others: Selection) -> np.ndarray:
        assert self.groups is not None
        return np.asarray(self.groups[anchors, None] != self.groups[others])

    @cached_property
    def groups(self) -> Indices | None:
        columns = [factor.features for factor in self.factors if factor.is_group]
        return encode_rows(np.hstack(columns))[1] if columns else None

    @cached_property
    def ungrouped(self) -> Weights:
        if self.groups is None:
            return self
        keys = [
            own.features
            if own.labels is None or own.labels.ndim > 1
            else encode_labels(own.labels)[1]
            for own in self.label_factors
        ]
        merged = encode_rows(np.column_stack(keys))[1]
        factors = tuple(factor.take(members(merged)) for factor in self.label_factors)
        return replace(self, factors=factors, class_index=merged[self.class_index])

    def parts(self) -> Iterator[tuple[Indices, Weights]]:
        """Yield the samples of each group, with their weights.

        Class weights come with their smaller classes first, so that like groups are equal.
        """
        assert self.groups is not None
        plain, groups = replace(self.ungrouped, source=None), self.groups[self.class_index]
        keys = (
            ()
            if plain.log_epsilon is None
            else (self.class_index, self.class_sizes[self.class_index])
        )
        for samples in np.split(np.lexsort((*keys, groups)), np.cumsum(np.bincount(groups))[:-1]):
            yield samples, plain[samples]

    def candidate_totals(self, side: Side) -> tuple[Floats, Floats]:
        if self.groups is None:
            return np.array([len(self) - 1.0]), np.ones(1)
        sizes, is_anchor = sums_by(self.groups, self.class_sizes), self.known_anchors
        if is_anchor is None:
            return sizes - 1, np.array([anchor_count(part) for _, part in self.parts()])
        return sizes - 1, sums_by(self.groups, self.class_sizes * is_anchor)

    @cached_property
    def classes(self) -> Labels:
        labels = [factor.labels for factor in self.factors if factor.labels is not None]
        if len(labels) > 1:
            columns = [map(tuple, a.tolist()) if a.ndim > 1 else a.tolist() for a in labels]
            labels = [object_array(list(zip(*columns, strict=True)))]
        classes = labels[0].view() if labels else np.arange(self.class_count)
        classes.setflags(write=False)
        return classes

    @cached_property
    def log_epsilon(self) -> float | None:
        if self.groups is not None:
            return None
        first, *others = (factor.scheme.log_epsilon for factor in self.factors)
        return first if all(other == first == -np.inf for other in others) else None

    @property
    def kinds(self) -> Indices | None:
        return None if self.log_epsilon is None else self.class_sizes

    @cached_property
    def known_anchors(self) -> np.ndarray | None:
        if self.ungrouped.log_epsilon == -np.inf:
            return self.class_sizes > 1
        if self.groups is not None and self.ungrouped.positive:
            return (sums_by(self.groups, self.class_sizes) > 1)[self.groups]
        return np.ones(self.class_count, dtype=bool) if self.positive else None

    def __getitem__(self, index: Any) -> "Weights":
        if isinstance(index, tuple):
            raise TypeError("W[index] selects samples; for entries use np.asarray(W)[i, j]")
        samples = as_index(index, len(self))
        kept, class_index = encode_labels(self.class_index[samples])
        factors, source = tuple(f.take(kept) for f in self.factors), self._source_of(samples)
        return OneTowerWeights(factors, class_index, self.log_scale, source=source)

    def __mul__(self, other: Any) -> "Weights":
        if isinstance(other, numbers.Real):
            return replace(self, log_scale=self.log_scale + math.log(as_positive(other, "factor")))
        if isinstance(other, Weights) and other.tower_count > 1:
            return other * self  # which refuses, and says why
        other = as_one_tower(other)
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
        factors = (f.take(own.class_index[first]) for own in (self, other) for f in own.factors)
        log_scale = self.log_scale + other.log_scale
        return OneTowerWeights(tuple(factors), class_index, log_scale, source=source)


def with_positive_pair(W: Any) -> Weights:
    """Convert W to one tower, and check that it has three samples and a positive pair."""
    weights = as_one_tower(W)
    if len(weights) < 3:
        raise ValueError(f"W must have at least three samples, got {len(weights)}")
    if not has_positive_pair(weights):
        checked = len(checked_classes(weights))
        where = (
            "" if checked == weights.class_count else f" in the {checked} rows that were checked"
        )
        pairs = "off the diagonal" if weights.groups is None else "within a group"
        raise ValueError(
            f"W has no positive pair{where}: every weight {pairs} is zero, so there is no anchor; "
            "repeat a label, add a second view, or widen the kernel"
        )
    return weights


def as_one_tower(W: Any) -> Weights:
    """Convert W to the weights of one tower, and refuse those of two."""
    if isinstance(W, OneTowerWeights):
        return W
    if isinstance(W, Weights):
        raise TypeError(f"this takes the n × n weights of one tower, but got {W!r}")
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
    return OneTowerWeights((factor,), samples, source=source and replace(source, columns=()))
