"""SupCon, Soft SupCon and NT-Xent, whose weights ask only whether two labels are equal."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from cl_geometry.base import limits
from cl_geometry.base.arguments import as_integer, as_real
from cl_geometry.base.arrays import Array, Floats, Indices, Labels, namespace_of
from cl_geometry.base.labels import encode_labels
from cl_geometry.base.source import Source
from cl_geometry.core.weights.lazy import Factor, Weights
from cl_geometry.core.weights.one_tower import OneTowerWeights
from cl_geometry.core.weights.placeholders import refuse_code, unlabelled_class
from cl_geometry.core.weights.scheme import LabelKind, Scheme, Setting, register

_ONE_HOT_ENTRIES = 10**8
_EPSILON = Setting("epsilon", "ε", "The weight ε between classes in Soft SupCon")


@dataclass(frozen=True)
class SameClass(Scheme):
    """The weight is 1 within a class and ε between classes. The feature is a class id."""

    kind = "same_class"
    label_kind = LabelKind.CLASS

    epsilon: float

    @classmethod
    def checked(cls, **settings: Any) -> Self:
        """With an ``epsilon`` this is Soft SupCon's scheme, and with none it is SupCon's."""
        return cls(_as_epsilon(**settings) if settings else 0.0)

    @property
    def log_epsilon(self) -> float:
        return math.log(self.epsilon) if self.epsilon else -math.inf

    @property
    def positive(self) -> bool:
        return self.epsilon > 0

    def log_weights(self, anchors: Array, others: Array) -> Array:
        xp = namespace_of(anchors)
        zero = xp.zeros_like(anchors)
        return xp.where(anchors == others.T, zero, zero + self.log_epsilon)

    def coordinates(self, features: Floats) -> Floats | None:
        ids = np.unique(features)
        if not self.positive or len(features) * len(ids) > _ONE_HOT_ENTRIES:
            return None
        return np.where(features == ids, math.sqrt(-self.log_epsilon / 2), 0.0)


@register("supcon", SameClass)
def supcon(labels: Any, *, verbatim: bool = False) -> Weights:
    """Build the weights of the supervised contrastive loss (SupCon).

        w_ij = 1 if samples i and j have the same label, and 0 otherwise

    Args:
        labels: The class of each sample, of shape (n,). Labels are any hashable values.
        verbatim: Whether a label such as -1 or -100 is a class. It is refused otherwise, as it
            often means unlabelled. Labels of just -1 and 1 are always two classes.

    Returns:
        The n × n weights.

    Examples:
        >>> np.asarray(clg.weights.supcon(["cat", "dog", "cat"]))
        array([[0., 0., 1.],
               [0., 0., 0.],
               [1., 0., 0.]])
    """
    return _of_labels("supcon", labels, 0.0, verbatim)


@register("soft-supcon", SameClass, _EPSILON)
def soft_supcon(labels: Any, epsilon: float = 0.01, *, verbatim: bool = False) -> Weights:
    """Build the weights of Soft SupCon, which leaves a little attraction between classes.

        w_ij = 1 if samples i and j have the same label, and ε otherwise

    Args:
        labels: The class of each sample, of shape (n,). Labels are any hashable values.
        epsilon: The weight ε between classes, strictly between 0 and 1.
        verbatim: Whether a label such as -1 or -100 is a class. It is refused otherwise, as it
            often means unlabelled. Labels of just -1 and 1 are always two classes.

    Returns:
        The n × n weights.

    Examples:
        >>> np.asarray(clg.weights.soft_supcon(["cat", "dog", "cat"], epsilon=0.1))
        array([[0. , 0.1, 1. ],
               [0.1, 0. , 0.1],
               [1. , 0.1, 0. ]])
    """
    return _of_labels("soft_supcon", labels, _as_epsilon(epsilon), verbatim)


def ntxent(n: int, views: int = 2) -> Weights:
    """Build the weights of NT-Xent, the loss of SimCLR.

        w_ij = 1 if rows i and j are views of the same sample, and 0 otherwise

    Args:
        n: The number of samples.
        views: The number of views of each sample, at least 2.

    Returns:
        Weights with ``n * views`` rows: view 1 of all samples, then view 2, and so on.

    Examples:
        >>> clg.weights.ntxent(3).class_index
        array([0, 1, 2, 0, 1, 2])
    """
    n, views = as_integer(n, "n"), as_integer(views, "views", 2)
    limits.require_samples(n * views, "give fewer samples or views")
    return _class_weights("ntxent", np.arange(n), np.tile(np.arange(n), views), 0.0)


def _as_epsilon(epsilon: Any) -> float:
    value = as_real(epsilon, "epsilon")
    if not 0 < value < 1:
        hint = "; with no weight between classes, use SupCon" if value == 0 else ""
        raise ValueError(f"epsilon must lie strictly between 0 and 1, got {value}{hint}")
    return value


def _of_labels(name: str, labels: Any, epsilon: float, verbatim: bool) -> Weights:
    classes, class_index = encode_labels(labels)
    if not verbatim:
        refuse_code(unlabelled_class(classes), "labels")
    return replace(_class_weights(name, classes, class_index, epsilon), source=Source.of(labels))


def _class_weights(name: str, classes: Labels, class_index: Indices, epsilon: float) -> Weights:
    ids = np.arange(len(classes), dtype=np.float64)[:, None]
    return OneTowerWeights((Factor(name, SameClass(epsilon), ids, classes),), class_index)
