"""The log-weights of a batch, as tiles on the device of its embeddings."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from cl_geometry.base.arguments import as_rows
from cl_geometry.base.arrays import Indices, Labels
from cl_geometry.base.labels import encode_labels
from cl_geometry.core.weights.lazy import Weights
from cl_geometry.core.weights.one_tower import as_one_tower
from cl_geometry.core.weights.scheme import LabelKind, Scheme
from cl_geometry.core.weights.schemes.classes import SameClass
from cl_geometry.core.weights.schemes.xclr import XCLR
from cl_geometry.core.weights.tables import DenseTable, SparseTable
from cl_geometry.core.weights.towers.two_towers import TwoTowerWeights
from cl_geometry.training.losses import precision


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


def moved(values: Tensor, like: Tensor, dtype: torch.dtype | None = None) -> Tensor:
    """Copy values to the device of ``like``. Only a copy to a GPU need not be waited for."""
    cast = values if dtype is None else values.to(dtype)  # The device may lack their own type.
    return cast.to(like.device, non_blocking=like.device.type == "cuda")


def _exact_type(values: Tensor, like: Tensor) -> torch.dtype:
    return torch.float64 if values.dtype == torch.float64 else like.dtype


def class_labels(labels: Tensor, like: Tensor, name: str) -> Tensor:
    """Move a column of class labels to the device, in a type that keeps them all apart."""
    if labels.dtype == torch.float64 and not precision.has_float64(like.device):
        labels = torch.from_numpy(encode_labels(labels, name)[1])[:, None]
    return moved(
        labels, like, _exact_type(labels, like) if labels.is_floating_point() else torch.int64
    )


def _measures(labels: Tensor, like: Tensor) -> Tensor:
    """Place continuous labels where their differences keep their digits, as timestamps need."""
    if labels.is_floating_point() and _exact_type(labels, like) == like.dtype:
        placed = moved(labels, like, like.dtype)
    elif precision.has_float64(like.device):
        placed = moved(labels, like, torch.float64)
    else:
        placed = labels.cpu().double()
    return placed.add(placed * 0)  # An infinite label becomes NaN.


def _directions(labels: Tensor, like: Tensor) -> Tensor:
    """Scale rows of any magnitude to length 1. A zero row becomes NaN."""
    rows = labels.to(_exact_type(labels, like))
    rows = rows / rows.abs().amax(dim=1, keepdim=True)  # so that no square overflows or underflows
    return moved(rows.div_(torch.linalg.vector_norm(rows, dim=1, keepdim=True)), like, like.dtype)


class Formula(LogWeights):
    """A symmetric scheme, applied to labels that each stand for ``views`` consecutive rows."""

    symmetric = True

    def __init__(self, scheme: Scheme, labels: Tensor, like: Tensor, views: int = 1) -> None:
        self._scheme, self._labels, self._like = scheme, labels, like.detach()[:0]
        if scheme.label_kind is LabelKind.CLASS:
            features = class_labels(labels, like, "labels")
        elif scheme.label_kind is LabelKind.MEASURES:
            features = _measures(labels, like)
        elif scheme.label_kind is LabelKind.DIRECTION:
            features = _directions(labels, like)
            self.bound = 1 / scheme.label_temperature if isinstance(scheme, XCLR) else math.inf
        else:
            features = moved(labels, like, like.dtype)
        self._features = features.repeat_interleave(views, dim=0) if views > 1 else features

    def table(self, anchors: slice, others: slice) -> Tensor:
        table: Tensor = self._scheme.log_weights(self._features[anchors], self._features[others])
        return moved(table, self._like, self._like.dtype)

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
        logs = self.entries[anchors, others].to(_exact_type(self.entries, self.like)).log()
        return moved(logs, self.like, self.like.dtype).contiguous()

    def check(self) -> None:
        as_one_tower(self.entries)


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
        return moved(torch.from_numpy(table), self.like, self.like.dtype).contiguous()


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


@dataclass(frozen=True)
class BetweenTowers(LogWeights):
    """An m × n matrix W from the host, as the corners of [[0, W], [Wᵀ, 0]]."""

    weights: TwoTowerWeights
    like: Tensor

    @property
    def symmetric(self) -> bool:  # type: ignore[override]
        return self.weights.non_anchors is None

    def table(self, anchors: slice, others: slice) -> Tensor:
        return self._moved(self.weights.cross_table(*self._classes(anchors, others)))

    def left_out(self, anchors: slice, others: slice) -> Tensor:
        return self._moved(self.weights.left_out_table(*self._classes(anchors, others)))

    def _classes(self, anchors: slice, others: slice) -> tuple[Indices, Indices, int]:
        """Return the classes of both runs within their towers, and the tower of the first."""
        weights, tower = self.weights, int(anchors.start >= len(self.weights))
        own, other = weights.towers[tower].classes.start, weights.towers[1 - tower].classes.start
        return weights.class_index[anchors] - own, weights.class_index[others] - other, tower

    def _moved(self, table: np.ndarray) -> Tensor:
        return moved(torch.from_numpy(table), self.like, self.like.dtype).contiguous()


@dataclass(frozen=True)
class Pairing:
    """The weights of two towers in which row i of each is one pair, with any ids."""

    ids: Tensor | None
    """The ids as ``relevance_of`` takes them."""
    masked: bool = False
    """Whether a row's other relevant candidates are left out. Otherwise they are positives."""

    def ids_on(self, like: Tensor) -> Tensor | None:
        return None if self.ids is None else class_labels(self.ids, like, "ids")

    def check(self) -> None:
        if self.ids is not None:
            encode_labels(self.ids[:, 0], "ids")


def between_towers(weights: TwoTowerWeights, like: Tensor) -> LogWeights | Pairing:
    """Convert the core's weights of two towers. Those of plain pairs need nothing from the host."""
    rows, columns = (tower.class_index for tower in weights.towers)
    count, own, rest = weights.pair_count, columns[: len(rows)], columns[len(rows) :]
    are_pairs = np.array_equal(rows, own) and rows.max() < count and (rest == count).all()
    if not are_pairs or weights.log_scale:
        return BetweenTowers(weights, like)
    return Pairing(None if count == len(rows) else torch.tensor(rows[:, None]))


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


Rule = Scheme | Literal["matrix", "positive", "mask"]
"""What a tensor of labels stands for: a scheme's labels, the weights themselves, or the ids of
pairs, with what is done about their duplicates."""


def weights_by(rule: Rule, labels: Tensor | None, like: Tensor, rows: int) -> LogWeights | Pairing:
    """Return the weights that a rule gives to a batch of so many rows."""
    if labels is None or rule in ("positive", "mask"):
        return Pairing(labels, masked=rule == "mask")
    if isinstance(rule, Scheme):
        return Formula(rule, labels, like, views=rows // len(labels))
    return Matrix(labels, like)
