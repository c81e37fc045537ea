"""The log-weights of a batch, as tiles on the device of its embeddings."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cl_geometry.base.arguments import as_rows
from cl_geometry.base.arrays import Labels
from cl_geometry.base.labels import encode_labels
from cl_geometry.core.weights.lazy import Weights, as_weights
from cl_geometry.core.weights.scheme import LabelKind, Scheme
from cl_geometry.core.weights.schemes import XCLR, SameClass
from cl_geometry.core.weights.tables import DenseTable, SparseTable
from cl_geometry.training.losses.points import unit_rows


class LogWeights(ABC):
    """The log-weights of a batch, which the kernel reads a tile at a time."""

    symmetric = False
    bound = math.inf
    """An upper bound on every entry's absolute value; inf if none is known without looking."""

    @abstractmethod
    def table(self, anchors: slice, others: slice) -> Tensor:
        """Build a new tile. Bad labels or weights give NaN, so nothing waits for the device."""

    def classes(self) -> tuple[SameClass, Tensor] | None:
        """Return the scheme and each row's label if these are plain class weights, or else None."""
        return None

    def check(self) -> None:  # noqa: B027 (weights from the core were checked there)
        """Read the input on the host, and raise an error that names what is wrong with it."""


def _moved(values: Tensor, like: Tensor, dtype: torch.dtype | None = None) -> Tensor:
    """Copy values to the device of ``like``. Only a copy to a GPU need not be waited for."""
    return values.to(like.device, dtype, non_blocking=like.device.type == "cuda")


class Formula(LogWeights):
    """A symmetric scheme, applied to labels that each stand for ``views`` consecutive rows."""

    symmetric = True

    def __init__(self, scheme: Scheme, labels: Tensor, like: Tensor, views: int = 1) -> None:
        self._scheme, self._labels, self._dtype = scheme, labels, like.dtype
        wide = like.dtype if like.device.type == "mps" else torch.float64  # MPS has no float64
        exact = torch.promote_types(labels.dtype, like.dtype)
        if scheme.label_kind is LabelKind.CLASS:
            features = _moved(labels, like, exact if labels.is_floating_point() else torch.int64)
        elif scheme.label_kind is LabelKind.MEASURES:  # timestamps need more digits than z has
            narrow = labels.is_floating_point() and exact == like.dtype
            features = _moved(labels, like, like.dtype if narrow else wide)
            features = features + 0 * features  # an infinite label becomes NaN
        elif scheme.label_kind is LabelKind.DIRECTION:
            features = _moved(unit_rows(labels.to(exact), zero=math.nan), like, like.dtype)
            self.bound = 1 / scheme.label_temperature if isinstance(scheme, XCLR) else math.inf
        else:
            features = _moved(labels, like, like.dtype)
        self._features = features.repeat_interleave(views, dim=0) if views > 1 else features

    def table(self, anchors: slice, others: slice) -> Tensor:
        table: Tensor = self._scheme.log_weights(self._features[anchors], self._features[others])
        return table.to(self._dtype)

    def classes(self) -> tuple[SameClass, Tensor] | None:
        if isinstance(self._scheme, SameClass):
            return self._scheme, self._features[:, 0].contiguous()
        return None

    def check(self) -> None:
        read_labels(self._labels, self._scheme.label_kind)


def labels_name(kind: LabelKind) -> str:
    """Return the name of the loss's argument for such labels, which messages call them by."""
    return {LabelKind.MEASURES: "y", LabelKind.DIRECTION: "label_embeddings"}.get(kind, "labels")


def read_labels(labels: Any, kind: LabelKind) -> Labels:
    """Check labels on the host, and return class indices of shape (n,) or rows of shape (n, m)."""
    if kind is LabelKind.CLASS:
        return encode_labels(labels)[1]
    return as_rows(labels, labels_name(kind), nonzero=kind is LabelKind.DIRECTION)


@dataclass(frozen=True)
class Matrix(LogWeights):
    """A dense tensor of weights, which is read on its own device."""

    entries: Tensor
    like: Tensor

    def table(self, anchors: slice, others: slice) -> Tensor:
        exact = torch.promote_types(self.entries.dtype, self.like.dtype)
        logs = self.entries[anchors, others].to(exact).log()
        return _moved(logs, self.like, self.like.dtype).contiguous()

    def check(self) -> None:
        as_weights(self.entries)


@dataclass(frozen=True)
class _OnHost(LogWeights):
    """Weights that only NumPy can compute: a NumPy or SciPy matrix, or a user's kernel function."""

    scheme: Scheme
    features: Labels
    like: Tensor

    def table(self, anchors: slice, others: slice) -> Tensor:
        rows = self.features[anchors]
        table = self.scheme.log_weights(rows, self.features[others])
        if isinstance(self.scheme, DenseTable):  # a row's scale is free, and would cost digits
            table -= np.nan_to_num(self.scheme.entries[rows, rows], neginf=0)[:, None]
        return _moved(torch.from_numpy(table), self.like, self.like.dtype).contiguous()


class _Product(LogWeights):
    def __init__(self, factors: list[LogWeights]) -> None:
        self._factors = factors
        self.symmetric = all(factor.symmetric for factor in factors)
        self.bound = sum(factor.bound for factor in factors)

    def table(self, anchors: slice, others: slice) -> Tensor:
        table = self._factors[0].table(anchors, others)
        for factor in self._factors[1:]:
            table += factor.table(anchors, others)
        return table


def log_weights_of(weights: Weights, like: Tensor) -> LogWeights:
    """Convert the core's weights to tiles with the device and type of ``like``."""
    if weights.log_epsilon is not None:  # plain class weights have a faster target
        ids = torch.tensor(weights.class_index[:, None])
        return Formula(weights.factors[0].scheme, ids, like)
    factors: list[LogWeights] = []
    for factor in weights.factors:
        scheme, features = factor.scheme, factor.features[weights.class_index]
        has_function = any(map(callable, vars(scheme).values()))
        if has_function or isinstance(scheme, DenseTable | SparseTable):
            factors.append(_OnHost(scheme, features, like))
        else:
            labels = torch.from_numpy(features)
            labels = labels.to(like.dtype) if scheme.label_kind is LabelKind.CLASS else labels
            factors.append(Formula(scheme, labels, like))
    return _Product(factors)
