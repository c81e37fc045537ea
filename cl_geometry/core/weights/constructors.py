"""The weighting schemes, from labels as users hold them."""

import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from cl_geometry.core.arrays import Floats, Indices, Labels
from cl_geometry.core.inputs import (
    as_choice,
    as_integer,
    as_numbers,
    as_positive,
    as_real,
    as_rows,
    directions,
    precision_of,
)
from cl_geometry.core.similarity import Similarity
from cl_geometry.core.weights.labels import encode_labels, encode_rows
from cl_geometry.core.weights.lazy import Factor, Weights
from cl_geometry.core.weights.matrix import LARGEST_LOG_WEIGHT
from cl_geometry.core.weights.schemes import KERNELS, XCLR, Jaccard, SameClass, Scheme, YAware
from cl_geometry.core.wording import name_rows


def supcon(labels: Any) -> Weights:
    """SupCon: weight 1 within a class and 0 between classes. Labels are any hashable values.

    >>> np.asarray(supcon(["cat", "dog", "cat"]))
    array([[0., 0., 1.],
           [0., 0., 0.],
           [1., 0., 0.]])
    """
    return _class_weights("supcon", *encode_labels(labels), epsilon=0.0)


def soft_supcon(labels: Any, epsilon: float = 0.01) -> Weights:
    """Soft SupCon: weight 1 within a class and ``epsilon``, in (0, 1), between classes."""
    return _class_weights("soft_supcon", *encode_labels(labels), as_epsilon(epsilon))


def ntxent(n: int, views: int = 2) -> Weights:
    """NT-Xent (SimCLR): the views of each of ``n`` samples are one class.

    The ``n * views`` rows are view 1 of all samples, then view 2, and so on.
    """
    samples = np.arange(as_integer(n, "n"))
    return _class_weights("ntxent", samples, np.tile(samples, as_integer(views, "views", 2)), 0.0)


def y_aware(y: Any, sigma: Any = 1.0, kernel: str | Callable[[Any], Any] = "gaussian") -> Weights:
    """y-Aware: a kernel of the distance u = ‖(y_i - y_j) / sigma‖ between continuous labels.

    ``y`` is (n,) or (n, m), and ``sigma`` is one number or one for each column. ``kernel`` is
    "gaussian" exp(-u²/2), "exponential" exp(-u), "cauchy" 1/(1 + u²), "epanechnikov"
    max(1 - u², 0), or a function from an array of distances u to an array of weights.
    """
    rows = as_rows(y, "y")
    scheme = y_aware_scheme(sigma, kernel)
    scheme.require_columns(rows.shape[1])
    distinct, class_index = encode_rows(rows)
    features = distinct.astype(np.float64, copy=False)
    if kernel == "gaussian":
        _require_resolvable(features, scheme.sigma, "sigma")
    classes = distinct[:, 0] if rows.shape[1] == 1 else distinct
    factor = Factor("y_aware", scheme, features, classes, precision_of(y))
    return Weights((factor,), class_index)


def xclr(label_embeddings: Any, label_temperature: float = 0.1, labels: Any = None) -> Weights:
    """X-CLR: exp(cos(y_i, y_j) / label_temperature) for embeddings y of the labels.

    ``label_embeddings`` has one row per sample, or one per class if ``labels`` gives each
    sample's row.
    """
    scheme = xclr_scheme(label_temperature)
    return _table_weights("xclr", scheme, label_embeddings, "label_embeddings", labels, unit=True)


def jaccard(multi_hot: Any) -> Weights:
    """Multi-label weights: the labels that two samples share, over those that either has.

    ``multi_hot`` is an (n, m) array of zeros and ones. Two samples with no labels have weight 1.
    """
    rows = as_rows(multi_hot, "multi_hot")
    other = ((rows != 0) & (rows != 1)).any(axis=1)
    if other.any():
        raise ValueError(f"multi_hot must hold only 0 and 1, but does not in {name_rows(other)}")
    distinct, class_index = encode_rows(rows)
    factor = Factor("jaccard", Jaccard(), distinct.astype(np.float64), distinct)
    return Weights((factor,), class_index)


def from_target(
    points: Any, metric: str = "cosine", temperature: float = 0.1, labels: Any = None
) -> Weights:
    """The weights whose optimum, under this metric and temperature, is ``points``.

    ``points`` has one row per sample, or one per class if ``labels`` gives each sample's row.
    Under cosine the rows are normalised.
    """
    similarity = Similarity.checked(metric, temperature)
    sigma = (math.sqrt(0.5 / similarity.sharpness),)
    scheme = YAware(sigma, "gaussian")
    weights = _table_weights("from_target", scheme, points, "points", labels, similarity.spherical)
    _require_resolvable(weights.factors[0].features, sigma, "temperature")
    return weights


def as_epsilon(epsilon: Any) -> float:
    value = as_real(epsilon, "epsilon")
    if not 0 < value < 1:
        hint = "; with no weight between classes, use SupCon" if value == 0 else ""
        raise ValueError(f"epsilon must lie strictly between 0 and 1, got {value}{hint}")
    return value


def y_aware_scheme(sigma: Any, kernel: str | Callable[[Any], Any]) -> YAware:
    sigmas = tuple(as_positive(value, "sigma") for value in as_numbers(sigma, "sigma").ravel())
    return YAware(sigmas, kernel if callable(kernel) else as_choice(kernel, "kernel", [*KERNELS]))


def xclr_scheme(label_temperature: Any) -> XCLR:
    scheme = XCLR(as_positive(label_temperature, "label_temperature"))
    if scheme.label_temperature * LARGEST_LOG_WEIGHT < 1:
        raise ValueError(f"label_temperature must be at least {1 / LARGEST_LOG_WEIGHT:g}")
    return scheme


def _class_weights(name: str, classes: Labels, class_index: Indices, epsilon: float) -> Weights:
    ids = np.arange(len(classes), dtype=np.float64)[:, None]
    return Weights((Factor(name, SameClass(epsilon), ids, classes),), class_index)


def _require_resolvable(features: Floats, sigma: tuple[float, ...], name: str) -> None:
    span = (np.array([np.ptp(column) for column in features.T]) / sigma).max()
    if not span < math.sqrt(LARGEST_LOG_WEIGHT):
        raise ValueError(
            f"{name} is too small for these labels: they span {span:.3g} kernel widths, and "
            f"float64 resolves {math.sqrt(LARGEST_LOG_WEIGHT):g}; raise it or rescale the labels"
        )


def _table_weights(
    name: str, scheme: Scheme, table: Any, argument: str, labels: Any, unit: bool
) -> Weights:
    rows = as_rows(table, argument, nonzero=unit)
    if labels is None:
        classes, class_index = encode_rows(rows)
        distinct = classes
    else:
        classes, class_index = encode_labels(labels)
        if classes.dtype.kind not in "iuf" or (classes % 1 != 0).any():
            raise TypeError(f"labels must be integers that index the rows of {argument}")
        if classes[0] < 0 or classes[-1] >= len(rows):
            raise ValueError(
                f"labels must index the {len(rows)} rows of {argument}, "
                f"but run from {classes[0]} to {classes[-1]}"
            )
        distinct = rows[classes.astype(np.intp)]
    features = directions(distinct) if unit else distinct.astype(np.float64)
    few = 3 <= len(features) == len(class_index) <= features.shape[1] + 1
    if few and np.linalg.matrix_rank(features[1:] - features[0]) == len(features) - 1:
        warnings.warn(
            f"the rows of {argument} are affinely independent and none repeats, so their own "
            "geometry is only one optimum among many; if they are one row per class, pass each "
            "sample's row as labels=",
            stacklevel=3,
        )
    return Weights((Factor(name, scheme, features, classes, precision_of(table)),), class_index)
