"""A ``Geometry`` in an .npz file: one JSON header and plain arrays, with no pickle."""

import json
import os
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any, NamedTuple

import numpy as np

from cl_geometry.base import tolerances
from cl_geometry.base.arguments import as_integer, is_moderate
from cl_geometry.base.arrays import Labels, indexes
from cl_geometry.base.source import Source
from cl_geometry.core.distance.advice import Remedy
from cl_geometry.core.distance.assessment import Assessment
from cl_geometry.core.distance.verdict import Verdict
from cl_geometry.core.geometry import weights_arrays
from cl_geometry.core.problem.block_embedding import BlockEmbedding, SharedAxesEmbedding
from cl_geometry.core.problem.problem import Problem
from cl_geometry.core.problem.similarity import Similarity
from cl_geometry.core.scoring.estimate import Estimate
from cl_geometry.core.solvers.options import SolveOptions
from cl_geometry.core.solvers.solution import Solution
from cl_geometry.io.atomic import FileKind
from cl_geometry.io.refusal import Refusal
from cl_geometry.io.versioned import as_json_array, read_versioned, write_versioned

KIND = FileKind.with_arrays("saved geometry", {"format_version", "header", "class_index"})
# Version 2 has no pairs that are left out, and version 1 no two towers, so one reader serves all.
_VERSION = 3
# These keys are part of the format, so they stay as they are even if a field is renamed.
_EMBEDDING = ("centres", "radii", "block_of_point", "point_of_sample")
_OUTCOME = ("method", "gap_bound", "converged", "unique", "loose", "caveat")


class Contents(NamedTuple):
    """The parts of a geometry that its file holds."""

    problem: Problem
    assessment: Assessment
    solution: Solution
    options: SolveOptions
    entropic_bound: float
    gap: float


def write(path: str | os.PathLike[str], contents: Contents) -> None:
    """Write the file. The keys here are its format, so changing one takes a new version."""
    problem, assessment, solution, options, entropic_bound, gap = contents
    description, arrays = weights_arrays.pack(problem.weights)
    warmest = assessment.max_temperature
    header = {
        "verdict": assessment.verdict.value,
        "reason": assessment.reason,
        "advice": [asdict(remedy) for remedy in assessment.advice],
        "min_dim": assessment.min_dim,
        "max_temperature": "inf" if warmest == np.inf else warmest,
        "weights": description,
        "metric": problem.similarity.metric,
        "temperature": problem.similarity.temperature,
        "dim": problem.dim,
        "seed": options.seed,
        **{key: getattr(solution, key) for key in _OUTCOME},
        "limited": solution.limited,
        "entropic_bound": [entropic_bound, getattr(entropic_bound, "standard_error", None)],
        "gap": [gap, getattr(gap, "standard_error", None)],
    }
    arrays |= {key: getattr(solution.embedding, key) for key in _EMBEDDING}
    if isinstance(solution.embedding, SharedAxesEmbedding):
        arrays["axes_of_block"] = solution.embedding.axes_of_block
    if (source := problem.weights.source) is not None:
        rows = {"rows": source.rows, "dropped": source.dropped.tolist(), "ids": source.ids}
        names = {"columns": source.columns, "id_column": source.id_column}
        arrays["source"] = as_json_array(rows | names)
    write_versioned(path, _VERSION, arrays | {"header": as_json_array(header, allow_nan=False)})


def read(path: str | os.PathLike[str]) -> Contents:
    return read_versioned(path, "geometry", "class_index", "Geometry.save", _VERSION, _contents)


def _contents(arrays: Mapping[str, Labels]) -> Contents:
    header: dict[str, Any] = json.loads(arrays["header"].tobytes())
    weights = weights_arrays.unpack(header["weights"], arrays)
    if "source" in arrays:
        weights = replace(weights, source=_source(arrays["source"], weights.sample_count))
    dim = as_integer(header["dim"], "dim")
    embedding = BlockEmbedding(*(arrays[key] for key in _EMBEDDING))
    if "axes_of_block" in arrays:
        embedding = _with_shared_axes(embedding, arrays["axes_of_block"])
    _check(embedding, weights.sample_count, dim)
    advice = tuple(Remedy(**remedy) for remedy in header["advice"])
    warmest = None if header["max_temperature"] is None else float(header["max_temperature"])
    # A file with no such key was limited by its width if a wider optimum may be lower.
    limited = header.get("limited", header["gap"][0] - header["gap_bound"] > tolerances.CERTIFIED)
    return Contents(
        Problem(weights, Similarity.checked(header["metric"], header["temperature"]), dim),
        Assessment(
            Verdict(header["verdict"]), header["reason"], advice, header["min_dim"], warmest
        ),
        Solution(embedding, **{key: header[key] for key in _OUTCOME}, limited=bool(limited)),
        SolveOptions.checked(header["seed"]),
        _loss(*header["entropic_bound"]),
        _loss(*header["gap"]),
    )


def _loss(value: float, standard_error: float | None) -> float:
    return float(value) if standard_error is None else Estimate(value, float(standard_error))


def _with_shared_axes(embedding: BlockEmbedding, axes: Labels) -> BlockEmbedding:
    blocks = len(embedding.centres)
    if not (
        indexes(embedding.block_of_point, blocks)
        and indexes(axes, blocks)
        and np.array_equal(embedding.counts[axes], embedding.counts)
    ):
        raise Refusal("its blocks do not match their axes")
    parts = embedding.centres, embedding.radii, embedding.block_of_point, embedding.point_of_sample
    return SharedAxesEmbedding(*parts, axes)


def _check(embedding: BlockEmbedding, samples: int, dim: int) -> None:
    centres, radii = embedding.centres, embedding.radii
    blocks, points = embedding.block_of_point, embedding.point_of_sample
    if not (
        centres.ndim == 2
        and radii.shape == centres.shape[:1]
        and all(part.dtype.kind == "f" and is_moderate(part) for part in (centres, radii))
        and indexes(blocks, len(centres))
        and indexes(points, len(blocks))
        and len(points) == samples
        and embedding.dim <= dim
    ):
        raise Refusal("its points do not match its samples")


def _source(stored: Labels, samples: int) -> Source:
    about = json.loads(stored.tobytes())
    rows, ids, dropped = about["rows"], about["ids"], np.unique(np.array(about["dropped"], np.intp))
    if not (
        rows == samples + len(dropped)
        and indexes(dropped, rows)
        and (ids is None or (len(ids) == rows and {*map(type, ids)} == {str}))
    ):
        raise Refusal("its ids do not match its samples")
    return Source(rows, dropped, tuple(map(str, about["columns"])), ids, str(about["id_column"]))
