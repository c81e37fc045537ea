"""A ``Geometry`` in an .npz file: one JSON header and plain arrays, with no pickle."""

import json
import os
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from cl_geometry.base.arguments import as_integer, is_moderate
from cl_geometry.base.arrays import Labels
from cl_geometry.core.distance.advice import Remedy
from cl_geometry.core.distance.verdict import Verdict
from cl_geometry.core.geometry import weights_arrays
from cl_geometry.core.geometry.result import Geometry
from cl_geometry.core.geometry.source import Source
from cl_geometry.core.problem.block_embedding import BlockEmbedding
from cl_geometry.core.problem.pairwise import Estimate, standard_error_of
from cl_geometry.core.problem.similarity import Similarity
from cl_geometry.core.solvers.solution import Solution
from cl_geometry.io.atomic import atomic_write
from cl_geometry.io.numpy_files import NpzArchive
from cl_geometry.io.refusal import Refusal, parsing

FORMAT_VERSION = 1

# These names are the format. Renaming one takes a new version and a migration.
_OF_GEOMETRY = ("reason", "dim", "min_dim", "metric", "temperature", "seed")
_OF_SOLUTION = ("method", "gap_bound", "converged", "unique", "loose", "caveat")
_OF_ARRANGEMENT = ("centres", "radii", "block_of_point", "point_of_sample")
_LOSSES = ("entropic_bound", "gap")


def save(geometry: Geometry, path: str | os.PathLike[str]) -> None:
    description, arrays = weights_arrays.pack(geometry.weights)
    solution, limit = geometry._solution, geometry.max_temperature
    header = {
        "verdict": geometry.verdict.value,
        "advice": [asdict(remedy) for remedy in geometry.advice],
        "max_temperature": "inf" if limit == np.inf else limit,
        "weights": description,
        **{name: getattr(geometry, name) for name in _OF_GEOMETRY},
        **{name: getattr(solution, name) for name in _OF_SOLUTION},
    }
    for name in _LOSSES:
        value = getattr(geometry, name)
        header[name] = [value, standard_error_of(value) if isinstance(value, Estimate) else None]
    arrays |= {name: getattr(solution.arrangement, name) for name in _OF_ARRANGEMENT}
    if geometry._source is not None:
        source = vars(geometry._source) | {"dropped": geometry._source.dropped.tolist()}
        arrays["source"] = _as_bytes(source)
    arrays["format_version"] = np.array(FORMAT_VERSION)
    arrays["header"] = _as_bytes(header)
    with atomic_write(path) as file:
        np.savez(file, allow_pickle=False, **arrays)


def load(path: str | os.PathLike[str]) -> Geometry:
    """Read a geometry that ``Geometry.save`` wrote, in this release or any earlier one."""
    with open(os.fspath(path), "rb") as file:
        try:
            archive = NpzArchive(file, own=True)
            if "format_version" not in archive:
                raise Refusal("it has no format version, so Geometry.save did not write it")
            with parsing("saved geometry"):
                version = int(archive["format_version"])
                if version == FORMAT_VERSION:
                    return _geometry(dict(archive))
        except Refusal as error:
            cause = error.__cause__
            why = f"it lacks {cause}" if isinstance(cause, KeyError) else error
            raise ValueError(f"{path} is not a readable geometry: {why}") from error
    raise ValueError(
        f"{path} has format version {version}, and this release reads version {FORMAT_VERSION}; "
        "upgrade cl_geometry"
    )


def _as_bytes(value: Any) -> Labels:
    return np.frombuffer(json.dumps(value, allow_nan=False).encode(), np.uint8)


def _geometry(arrays: Mapping[str, Labels]) -> Geometry:
    header: dict[str, Any] = json.loads(arrays["header"].tobytes())
    weights = weights_arrays.unpack(header["weights"], arrays)
    arrangement = BlockEmbedding(*(arrays[name] for name in _OF_ARRANGEMENT))
    _check(arrangement, len(weights), as_integer(header["dim"], "dim"))
    Similarity.checked(header["metric"], header["temperature"])
    as_integer(header["seed"], "seed", least=0)
    limit = header["max_temperature"]
    geometry = Geometry(
        verdict=Verdict(header["verdict"]),
        advice=tuple(Remedy(**remedy) for remedy in header["advice"]),
        max_temperature=None if limit is None else float(limit),
        weights=weights,
        _solution=Solution(arrangement, **{name: header[name] for name in _OF_SOLUTION}),
        _source=_source(arrays["source"], len(weights)) if "source" in arrays else None,
        **{name: header[name] for name in _OF_GEOMETRY},
    )
    for name in _LOSSES:  # fill the caches, so that the numbers are the saved ones
        value, error = header[name]
        vars(geometry)[name] = float(value) if error is None else Estimate(value, float(error))
    return geometry


def _check(arrangement: BlockEmbedding, samples: int, dim: int) -> None:
    centres, radii, blocks, points = (getattr(arrangement, name) for name in _OF_ARRANGEMENT)
    if not (
        centres.ndim == 2
        and radii.shape == centres.shape[:1]
        and all(part.dtype.kind == "f" and is_moderate(part) for part in (centres, radii))
        and weights_arrays.indexes(blocks, len(centres))
        and weights_arrays.indexes(points, len(blocks))
        and len(points) == samples
        and arrangement.dim <= dim
    ):
        raise Refusal("its points do not match its samples")


def _source(stored: Labels, samples: int) -> Source:
    about = json.loads(stored.tobytes())
    rows, ids, dropped = about["rows"], about["ids"], np.unique(np.array(about["dropped"], np.intp))
    if not (
        rows == samples + len(dropped)
        and weights_arrays.indexes(dropped, rows)
        and (ids is None or (len(ids) == rows and {*map(type, ids)} == {str}))
    ):
        raise Refusal("its ids do not match its samples")
    return Source(rows, dropped, tuple(map(str, about["columns"])), ids, str(about["id_column"]))
