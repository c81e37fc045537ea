"""The file of a fitted head: its maps as arrays, and its settings and summary as JSON."""

import json
import os
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from cl_geometry.base.arguments import as_rows
from cl_geometry.core.head.summary import (
    HeadSummary,
    PenaltyScore,
    ScoreChange,
    SizeChange,
    WidthScore,
)
from cl_geometry.io.atomic import FileKind
from cl_geometry.io.versioned import as_json_array, read_versioned, write_versioned

KIND = FileKind.with_arrays("saved head", {"format_version", "header", "components"})
_VERSION = 1
# These keys are part of the format, as are the fields of the summary.
_ARRAYS = ("components", "intercept", "column_components")
_TABLES: dict[str, Any] = {
    "changes": ScoreChange,
    "by_size": SizeChange,
    "by_penalty": PenaltyScore,
    "by_width": WidthScore,
}

Contents = tuple[dict[str, Any], dict[str, Any]]
"""The parameters of the estimator, and its fitted attributes."""


def write(
    path: str | os.PathLike[str], parameters: Mapping[str, Any], attributes: Mapping[str, Any]
) -> None:
    names = attributes.get("feature_names_in_")
    header = {
        "parameters": {name: None if callable(own) else own for name, own in parameters.items()},
        "feature_names": None if names is None else list(names),
        "summary": asdict(attributes["summary_"]),
    }
    arrays = {name: attributes[f"{name}_"] for name in _ARRAYS if f"{name}_" in attributes}
    write_versioned(path, _VERSION, arrays | {"header": as_json_array(header)})


def read(path: str | os.PathLike[str]) -> Contents:
    return read_versioned(path, "head", "components", "ContrastiveHead.save", _VERSION, _contents)


def _contents(arrays: Mapping[str, Any]) -> Contents:
    maps: list[Any] = [arrays["components"], arrays["intercept"], arrays.get("column_components")]
    found = {f"{name}_": own for name, own in zip(_ARRAYS, maps, strict=True) if own is not None}
    if len({len(as_rows(own, name)) for name, own in found.items()}) > 1 or maps[1].ndim != 1:
        raise ValueError("its arrays do not fit each other")
    header = json.loads(arrays["header"].tobytes())
    tables = {
        name: tuple(map(kind._make, map(_cells, header["summary"][name])))
        for name, kind in _TABLES.items()
    }
    found |= {
        "summary_": HeadSummary(**header["summary"] | tables),
        "n_features_in_": maps[0].shape[1],
    }
    if header["feature_names"] is not None:
        found["feature_names_in_"] = np.array(header["feature_names"], object)
    return header["parameters"], found


def _cells(row: list[Any]) -> list[Any]:
    return [tuple(cell) if isinstance(cell, list) else cell for cell in row]
