"""Write results as strict JSON, whose keys are the names of the fields, and as CSV."""

import csv
import io
import json
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, fields
from typing import Any

import numpy as np

from cl_geometry.base.arrays import Labels
from cl_geometry.base.wording import label_text
from cl_geometry.core.compare.comparison import Comparison
from cl_geometry.core.design.loss_range import LossRange
from cl_geometry.core.geometry.result import Geometry
from cl_geometry.core.scoring.evaluation.leaderboard import Leaderboard
from cl_geometry.core.scoring.evaluation.result import Evaluation
from cl_geometry.core.weights.lazy import Weights
from cl_geometry.io.atomic import FileKind
from cl_geometry.io.notes import Keyword, worded

VERSION = 1
PROTOTYPES_FILE = FileKind.starting("table of prototypes", rb"\W*label\W+samples\W+within_cosine")
REPORT_FILE = FileKind.starting(
    "report", rb"(?is)<!doctype html>.*Content-Security-Policy.*rel=\"icon\" href=\"data:,\""
)
_LISTED_CLASSES, _LISTED_NUMBERS = 1_000, 20_000
_GEOMETRY_FIELDS = (
    *("verdict", "reason", "metric", "temperature", "seed", "dim", "min_dim", "max_temperature"),
    *("loss", "entropic_bound", "gap", "relative_gap", "standard_error", "lower_bound"),
    *("lower_bound_in_dim", "upper_bound_in_dim", "certified_in_dim"),
    *("certified", "converged", "unique", "method", "modality_gap"),
)
_UNLISTED_FIELDS = ("by_sample", "placed", "class_means", "evaluation", "_nearest")
_COMPUTED_FIELDS = ("nearest_similarity_r2", "nearest_procrustes_r2", "generalisation", "scores")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def as_json(command: str, result: Mapping[str, Any]) -> str:
    header = {"format": f"cl_geometry.{command}", "version": VERSION}
    return json.dumps(_strict(header | dict(result)), indent=2, allow_nan=False)


def geometry_fields(geometry: Geometry) -> dict[str, Any]:
    """The arrays are null when they are too long to read; ``--out`` has them all."""
    weights = geometry.weights
    few = weights.class_count <= _LISTED_CLASSES
    narrow = few and weights.class_count * geometry.dim <= _LISTED_NUMBERS
    return {name: getattr(geometry, name) for name in _GEOMETRY_FIELDS} | {
        "advice": [asdict(remedy) for remedy in geometry.advice],
        "samples": weights.sample_count,
        "shape": weights.shape,
        "class_count": weights.class_count,
        "classes": geometry.class_names if few else None,
        "class_sizes": weights.class_sizes if few else None,
        "within_cosine": geometry.within_cosine if few else None,
        "prototypes": geometry.prototypes if narrow else None,
    }


def comparison_fields(comparison: Comparison, spell: Callable[[Keyword], str]) -> dict[str, Any]:
    """``by_class`` is cut to the classes with the largest excess when it is too long to read."""
    names = [f.name for f in fields(comparison) if f.name not in _UNLISTED_FIELDS]
    held_out = comparison.held_out
    return {name: getattr(comparison, name) for name in [*names, *_COMPUTED_FIELDS]} | {
        "optimum": {name: getattr(comparison.optimum, name) for name in _GEOMETRY_FIELDS},
        "diagnosis": worded(comparison.diagnosis, spell),
        "by_class": comparison.by_class and comparison.by_class[:_LISTED_CLASSES],
        "held_out": held_out and comparison_fields(held_out, spell),
    }


def evaluation_fields(found: Evaluation, weights: Weights) -> dict[str, Any]:
    """A query and its documents go by their ids, if they have any."""
    names = [f.name for f in fields(found) if f.name not in ("by_sample", "details")]
    ids, side = weights.source.sample_ids if weights.source else None, weights.sides[0]
    starts = {"row": side.anchors.samples.start} | dict.fromkeys(
        ("wrong", "missed"), side.candidates.samples.start
    )

    def with_ids(query: dict[str, Any]) -> dict[str, Any]:
        own = {
            f"{name}_id": None if not ids or query[name] is None else ids[start + query[name]]
            for name, start in starts.items()
        }
        return query | own

    return {name: getattr(found, name) for name in ["main", "loss", "explained", *names]} | {
        "intervals": {name: score.interval() for name, score in found.details.items()},
        "by_class": found.by_class and found.by_class[:_LISTED_CLASSES],
        "worst_queries": found.worst_queries
        and [with_ids(one._asdict()) for one in found.worst_queries],
    }


def leaderboard_fields(board: Leaderboard, weights: Weights) -> dict[str, Any]:
    models = {name: evaluation_fields(board[name], weights) for name in board}
    return {"by": board.by, "names": board.names, "rows": board.rows, "models": models}


def loss_range_fields(found: LossRange, classes: Labels | None) -> dict[str, Any]:
    """As for a geometry, the classes and their prototypes are null when too long to read."""
    count = math.inf if classes is None else len(classes)
    few = count <= _LISTED_CLASSES
    narrow = few and count * (found.dim or count) <= _LISTED_NUMBERS
    scalars = {f.name: getattr(found, f.name) for f in fields(found) if not f.name.startswith("_")}
    return scalars | {
        "classes": classes if few else None,
        "prototypes": found.prototypes if narrow else None,
    }


def prototypes_csv(geometry: Geometry) -> bytes:
    header = ["label", "samples", "within_cosine", *(f"z{k}" for k in range(geometry.dim))]
    columns = geometry.weights.class_sizes, geometry.within_cosine, *geometry.prototypes.T
    return spreadsheet([header, *zip(geometry.class_names, *columns, strict=True)])


def spreadsheet(rows: Iterable[Iterable[Any]]) -> bytes:
    """The CSV starts with a byte-order mark, from which a spreadsheet knows that it is UTF-8."""
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows(map(_never_a_formula, row) for row in rows)
    return text.getvalue().encode("utf-8-sig", "backslashreplace")


def _never_a_formula(label: Any) -> Any:
    """A spreadsheet runs text that starts like a formula, unless an apostrophe comes first."""
    if isinstance(label, np.number | float):
        return np.asarray(label).item()
    text = label_text(label)
    return f"'{text}" if text.startswith(_FORMULA_STARTS) else text


def _strict(value: Any) -> Any:
    """JSON has no infinity, so it is the string "inf", as in a saved geometry."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, dict):
        return {key: _strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(item) for item in value]
    if isinstance(value, float) and math.isnan(value):
        return None
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else str(value)
    return value if value is None or isinstance(value, str | int) else str(value)
