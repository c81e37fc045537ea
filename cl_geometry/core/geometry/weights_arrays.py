"""``Weights`` as a JSON description and named arrays, and back."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from cl_geometry.base import limits
from cl_geometry.base.arguments import as_choice, as_integer, as_real, is_moderate
from cl_geometry.base.arrays import Labels, indexes
from cl_geometry.base.labels import object_array
from cl_geometry.core.geometry import tower_arrays
from cl_geometry.core.geometry.label_json import from_json, to_json
from cl_geometry.core.weights.lazy import Factor, Weights
from cl_geometry.core.weights.one_tower import OneTowerWeights
from cl_geometry.core.weights.scheme import KINDS, Scheme
from cl_geometry.core.weights.schemes.y_aware import YAware
from cl_geometry.core.weights.tables import DenseTable, SparseTable
from cl_geometry.core.weights.towers.two_towers import (
    COLUMNS,
    DIRECTIONS,
    NO_PARTNER,
    TwoTowerWeights,
    of_matched_ids,
    table_factor,
)
from cl_geometry.io.refusal import Refusal

_CSR_PARTS = ("data", "indices", "indptr")


def pack(weights: Weights) -> tuple[dict[str, Any], dict[str, Labels]]:
    descriptions, arrays = [], {"class_index": weights.class_index}
    for number, factor in enumerate(map(_storable, weights.factors)):
        scheme: Any = factor.scheme
        own = {"features": factor.features}
        about = {"name": factor.name, "kind": scheme.kind, "precision": float(factor.precision)}
        if isinstance(scheme, DenseTable):
            own["entries"] = scheme.entries
        elif isinstance(scheme, SparseTable):
            own |= {part: getattr(scheme.entries, part) for part in _CSR_PARTS}
        else:
            about["parameters"] = asdict(scheme)
        if factor.labels is not None and factor.labels.dtype == object:
            about["labels"] = [to_json(label) for label in factor.labels]
        elif factor.labels is not None:
            own["labels"] = factor.labels
        descriptions.append(about)
        arrays |= {f"factor{number}_{name}": array for name, array in own.items()}
    description: dict[str, Any] = {"factors": descriptions, "log_scale": weights.log_scale}
    if isinstance(weights, TwoTowerWeights):
        sizes = {"rows": weights.row_count, "column_classes": weights.table_shape[COLUMNS]}
        description["towers"] = sizes | {"direction": weights.direction, "bias": weights.bias}
        about_pairs, of_pairs = tower_arrays.pack(weights)
        description["towers"] |= about_pairs
        arrays |= of_pairs
    return description, arrays


def _storable(factor: Factor) -> Factor:
    """Replace a callable kernel by its values, and cut a table down to the rows in use."""
    scheme, size = factor.scheme, len(factor.features)
    is_function = isinstance(scheme, YAware) and callable(scheme.kernel)
    if is_function and size > limits.STORED_KERNEL_CLASSES:
        raise ValueError(
            f"a callable kernel is saved as a table of log-weights, for at most "
            f"{limits.STORED_KERNEL_CLASSES:,} distinct labels, and W has {size:,}; use a named "
            "kernel, or save geometry.embedding with NumPy"
        )
    if is_function or (isinstance(scheme, DenseTable) and size < len(scheme.entries)):
        table = DenseTable(scheme.log_weights(factor.features, factor.features))
        return replace(factor, scheme=table, features=np.arange(size))
    return factor


def unpack(description: Mapping[str, Any], arrays: Mapping[str, Labels]) -> Weights:
    factors, towers = [], description.get("towers")
    for number, about in enumerate(description["factors"]):
        prefix = f"factor{number}_"
        own = {key.removeprefix(prefix): arrays[key] for key in arrays if key.startswith(prefix)}
        labels = own.get("labels")
        if "labels" in about:
            labels = object_array([from_json(label) for label in about["labels"]])
        scheme = _scheme(about, own, towers and towers["column_classes"])
        factors.append(Factor(about["name"], scheme, own["features"], labels, about["precision"]))
    classes = len(factors[0].features)
    weights = OneTowerWeights(
        tuple(factors), arrays["class_index"], float(description["log_scale"])
    )
    if not (
        indexes(weights.class_index, classes)
        and np.count_nonzero(weights.class_sizes) == classes
        and (towers or all(_has_classes(factor, classes) for factor in factors))
    ):
        raise Refusal("its labels do not match its samples")
    if towers:
        return tower_arrays.unpack(_as_two_towers(weights, towers), towers, arrays)
    if not weights.label_factors:
        raise Refusal("its weights have groups and nothing else")
    weights.log_table(slice(1), slice(1))  # a scheme with wrong parameters fails here, not later
    return weights


def _as_two_towers(stacked: Weights, about: Mapping[str, Any]) -> TwoTowerWeights:
    """Divide the samples into rows and columns, and check them against the one factor."""
    direction = as_choice(about["direction"], "direction", DIRECTIONS)
    bias = None if about["bias"] is None else as_real(about["bias"], "bias")
    weights = TwoTowerWeights(
        stacked.factors,
        stacked.class_index,
        stacked.log_scale,
        as_integer(about["rows"], "rows"),
        direction,
        bias=bias,
    )
    (factor,), (rows, columns) = weights.factors, weights.towers
    if isinstance(factor.scheme, DenseTable | SparseTable):
        is_whole = factor.scheme.entries.shape == weights.table_shape
        features = table_factor(factor.scheme, factor.precision).features
    else:
        ids = (
            np.where(t.class_index < weights.pair_count, t.class_index, NO_PARTNER)
            for t in (rows, columns)
        )
        is_whole, features = weights.pair_count > 0, of_matched_ids("", *ids).factors[0].features
    has_labels = factor.labels is None or len(factor.labels) == len(features)
    if not (
        is_whole
        and has_labels
        and columns.class_index.min() == 0
        and np.array_equal(features, factor.features)
    ):
        raise Refusal("its towers do not match its weights")
    return weights


def _has_classes(factor: Factor, count: int) -> bool:
    if len(factor.features) != count or (factor.labels is not None and len(factor.labels) != count):
        return False
    if isinstance(factor.scheme, DenseTable | SparseTable):
        rows, columns = factor.scheme.entries.shape
        return rows == columns and indexes(factor.features, rows)
    return factor.features.ndim == 2 and is_moderate(factor.features)


def _scheme(about: Mapping[str, Any], own: Mapping[str, Labels], columns: int | None) -> Scheme:
    if about["kind"] == DenseTable.kind:
        return DenseTable(own["entries"])
    if about["kind"] == SparseTable.kind:
        from scipy.sparse import csr_array

        data, indices, pointers = (own[part] for part in _CSR_PARTS)
        rows = len(pointers) - 1
        entries = csr_array((data, indices, pointers), shape=(rows, columns or rows))
        entries.check_format(full_check=True)
        return SparseTable(entries)
    parameters = {k: tuple(v) if isinstance(v, list) else v for k, v in about["parameters"].items()}
    return KINDS[about["kind"]](**parameters)
