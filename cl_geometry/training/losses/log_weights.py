"""The log-weights of a batch, as tiles on the device of its embeddings."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from cl_geometry.base.arguments import as_rows
from cl_geometry.base.arrays import Labels
from cl_geometry.base.labels import encode_labels
from cl_geometry.core.weights.lazy import Weights, as_weights
from cl_geometry.core.weights.scheme import Scheme
from cl_geometry.core.weights.schemes.classes import SameClass
from cl_geometry.core.weights.schemes.xclr import XCLR
from cl_geometry.core.weights.schemes.y_aware import YAware
from cl_geometry.core.weights.tables import DenseTable, SparseTable
from cl_geometry.training.losses.points import unit_rows


class LogWeights(ABC):
    symmetric = False
    bound = math.inf
    """On the size of every entry, where that is known without looking."""

    @abstractmethod
    def table(self, anchors: slice, others: slice) -> Tensor:
        """A new table. Bad labels or weights give NaN, which takes no wait for the device."""

    def classes(self) -> tuple[SameClass, Tensor] | None:
        """The scheme and each row's label, if these are plain class weights."""
        return None

    def check(self) -> None:  # noqa: B027 (weights from the core were checked there)
        """Read the input on the host, and raise an error that names what is wrong with it."""


def _moved(values: Tensor, like: Tensor, dtype: torch.dtype | None = None) -> Tensor:
    """A copy to the host has to be waited for; a copy to a device need not be."""
    return values.to(like.device, dtype, non_blocking=like.device.type == "cuda")


class Formula(LogWeights):
    """One of the core's schemes, on labels that each stand for ``views`` consecutive rows."""

    symmetric = True

    def __init__(self, scheme: Scheme, labels: Tensor, like: Tensor, views: int = 1) -> None:
        self._scheme, self._labels, self._dtype = scheme, labels, like.dtype
        wide = like.dtype if like.device.type == "mps" else torch.float64  # MPS has no float64
        exact = torch.promote_types(labels.dtype, like.dtype)
        if isinstance(scheme, SameClass):
            features = _moved(labels, like, exact if labels.is_floating_point() else torch.int64)
        elif isinstance(scheme, YAware):  # timestamps need more digits than embeddings do
            narrow = labels.is_floating_point() and exact == like.dtype
            features = _moved(labels, like, like.dtype if narrow else wide)
            features = features + 0 * features  # an infinite label becomes NaN
        elif isinstance(scheme, XCLR):
            features = _moved(unit_rows(labels.to(exact), zero=math.nan), like, like.dtype)
            self.bound = 1 / scheme.label_temperature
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
        if isinstance(self._scheme, SameClass):
            encode_labels(self._labels)
        else:
            as_rows(self._labels, labels_name(self._scheme), nonzero=isinstance(self._scheme, XCLR))


def labels_name(scheme: Scheme) -> str:
    return {YAware: "y", XCLR: "label_embeddings"}.get(type(scheme), "labels")


@dataclass(frozen=True)
class Matrix(LogWeights):
    """A dense tensor of weights, read where it lies."""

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
    """A NumPy or SciPy matrix, or a kernel that was written for NumPy."""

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


def of_weights(weights: Weights, like: Tensor) -> LogWeights:
    if weights.log_epsilon is not None:
        ids = torch.tensor(weights.class_index[:, None])
        return Formula(weights.factors[0].scheme, ids, like)
    factors: list[LogWeights] = []
    for factor in weights.factors:
        scheme, features = factor.scheme, factor.features[weights.class_index]
        if isinstance(scheme, DenseTable | SparseTable) or callable(getattr(scheme, "kernel", "")):
            factors.append(_OnHost(scheme, features, like))
        else:
            labels = torch.from_numpy(features)
            labels = labels.to(like.dtype) if isinstance(scheme, SameClass) else labels
            factors.append(Formula(scheme, labels, like))
    return _Product(factors)
