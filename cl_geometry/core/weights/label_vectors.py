"""Weights from a table of vectors, which has a row for each sample or for each class."""

import warnings
from typing import Any

import numpy as np

from cl_geometry.base.arguments import as_rows, directions, is_pandas, precision_of
from cl_geometry.base.labels import encode_labels, encode_rows
from cl_geometry.base.matching import in_order_of
from cl_geometry.base.source import Source
from cl_geometry.core.weights.lazy import Factor, Weights
from cl_geometry.core.weights.one_tower import OneTowerWeights
from cl_geometry.core.weights.scheme import Scheme


def weights_of_vectors(
    name: str, scheme: Scheme, table: Any, argument: str, labels: Any, unit: bool
) -> Weights:
    """Build weights from vectors. Messages call them ``argument``, and ``unit`` normalises them."""
    if labels is not None and is_pandas(table):  # Integer labels count its rows, as 0, 1, 2 do.
        table = in_order_of(table, Source(len(table)), argument, "the classes")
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
    factor = Factor(name, scheme, features, classes, precision_of(table))
    return OneTowerWeights(
        (factor,), class_index, source=Source.of(table if labels is None else labels)
    )
