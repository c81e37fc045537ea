"""Check what a user gives a head to fit, and line it up as a ``Subject``."""

import re
from typing import Any

import numpy as np

from cl_geometry.base.arguments import as_array, as_choice
from cl_geometry.base.arrays import Array
from cl_geometry.base.matching import in_order_of, with_columns_of
from cl_geometry.core.problem.problem import as_objective
from cl_geometry.core.problem.similarity import Similarity
from cl_geometry.core.scoring.checking import (
    as_points,
    as_views,
    for_each_view,
    in_order_of_towers,
    is_pair,
)
from cl_geometry.core.scoring.embedding import Embedding
from cl_geometry.core.scoring.evaluation.subject import Subject
from cl_geometry.core.weights.lazy import Weights
from cl_geometry.core.weights.scheme import LabelKind, named_schemes
from cl_geometry.core.weights.schemes.classes import ntxent
from cl_geometry.core.weights.towers.constructors import two_tower
from cl_geometry.core.weights.towers.two_towers import COLUMNS, TwoTowerWeights

_FRACTION = re.compile(r"-?\d*[.,]\d*[1-9]\d*(e-\d+)?")


def is_two_towers(X: Any) -> bool:
    """A list of two tables could be two samples in views, so only a tuple is a pair."""
    return isinstance(X, tuple) and is_pair(X)


def as_weights(y: Any, scheme: Any) -> Weights:
    if isinstance(y, Weights):
        return y
    if callable(scheme):
        if not isinstance(weights := scheme(y), Weights):
            raise TypeError(f"scheme must return Weights, but returned {type(weights).__name__}")
        return weights
    named = named_schemes()[as_choice(scheme, "scheme", [*named_schemes()])]
    y = y if hasattr(y, "__len__") else as_array(y, "y")
    found: Weights = named.weights(y, False)
    if named.scheme.label_kind is LabelKind.CLASS:
        refuse_measures(found, "y", 'scheme="y-aware"')
    return found


def refuse_measures(weights: Weights, name: str, scheme: str, kinds: type = float) -> None:
    """``scheme`` is how the user would ask for y-Aware. Labels from a file are of the kind str."""
    remedy = f"for measures such as ages, pass {scheme}"
    if any(
        isinstance(one, kinds) and _FRACTION.fullmatch(str(one)) for one in weights.classes.tolist()
    ):
        raise ValueError(f"{name} has continuous values, but the scheme is for classes; {remedy}")
    if weights.class_count == len(weights) > 1:
        raise ValueError(f"{name} has no class with two samples; {remedy}")


def one_tower(X: Any, weights: Weights | None, metric: str) -> Subject:
    if is_two_towers(X):
        raise TypeError("X is a pair of arrays, so y must be the Weights of two towers")
    X = in_order_of(X, weights.source if weights else None, "X", "y")
    rows, views = as_views(X, "X", False)
    weights = for_each_view(weights or ntxent(len(rows) // views, views), len(rows), views)
    if len(rows) != len(weights):
        raise ValueError(f"X has {len(rows) // views:,} samples, but y has {len(weights):,}")
    embedding = Embedding(as_objective(weights), (_as_floats(rows),), Similarity(metric, 1.0))
    return Subject(embedding, views)


def two_towers(X: Any, weights: TwoTowerWeights, metric: str) -> Subject:
    """If the columns are the anchors, they are the queries, and so come first."""
    if not is_pair(X):
        raise TypeError("y has two towers, so X must be a pair (queries, documents)")
    towers = [
        _as_floats(as_points(own, name, False))
        for own, name in zip(
            in_order_of_towers(X[0], with_columns_of(X[1], X[0]), weights),
            ("X[0]", "X[1]"),
            strict=True,
        )
    ]
    if tuple(map(len, towers)) != weights.shape:
        raise ValueError(
            f"X has {len(towers[0]):,} and {len(towers[1]):,} rows, but y is "
            f"{weights.shape[0]:,} × {weights.shape[1]:,}"
        )
    turned = as_objective(weights)
    if weights.direction == "columns":
        table, (rows, columns) = weights.sparse_table(COLUMNS), weights.towers
        table.data = np.exp(table.data - table.data.max())
        masks = {}
        if (left_out := weights.left_out) is not None:
            name = "candidates" if left_out.lists_candidates else "exclude"
            masks[name] = left_out.marked(rows.class_index, columns.class_index).T
        turned = two_tower(table[columns.class_index][:, rows.class_index], "rows", **masks)
        towers.reverse()
    return Subject(Embedding(turned, tuple(towers), Similarity(metric, 1.0)))


def _as_floats(rows: Array) -> Array:
    return rows.astype(np.promote_types(rows.dtype, np.float32), copy=False)
