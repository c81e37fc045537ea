"""A ``Geometry`` in an .npz file: one JSON header and plain arrays, with no pickle."""

import json
import os
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from cl_geometry.core.advice import Remedy
from cl_geometry.core.arrangement import Arrangement
from cl_geometry.core.arrays import Labels
from cl_geometry.core.geometry import Geometry
from cl_geometry.core.pairwise import Estimate, standard_error_of
from cl_geometry.core.solvers.solution import Solution
from cl_geometry.core.storage import weights_arrays
from cl_geometry.core.storage.atomic import atomic_write
from cl_geometry.core.verdict import Verdict

FORMAT_VERSION = 1

# These names are the format. Renaming one takes a new version and a migration.
_OF_GEOMETRY = ("reason", "dim", "min_dim", "metric", "temperature", "seed")
_OF_SOLUTION = ("method", "gap_bound", "converged", "unique", "loose", "caveat")
_OF_ARRANGEMENT = ("centres", "radii", "block_of_point", "point_of_sample")
_LOSSES = ("entropic_bound", "gap")

_DAMAGE = (
    ValueError,
    KeyError,
    TypeError,
    IndexError,
    EOFError,
    OSError,
    RuntimeError,
    SyntaxError,
    zipfile.BadZipFile,
    zlib.error,
)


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
    arrays["format_version"] = np.array(FORMAT_VERSION)
    arrays["header"] = np.frombuffer(json.dumps(header, allow_nan=False).encode(), np.uint8)
    with atomic_write(path) as file:
        np.savez(file, allow_pickle=False, **arrays)


def load(path: str | os.PathLike[str]) -> Geometry:
    """Read a geometry that ``Geometry.save`` wrote, in this release or any earlier one."""
    with open(os.fspath(path), "rb") as file:
        try:
            if not zipfile.is_zipfile(file):
                raise ValueError("it is not a complete .npz archive")
            file.seek(0)
            with np.load(file, allow_pickle=False) as archive:
                if "format_version" not in archive:
                    raise ValueError("it has no format version, so Geometry.save did not write it")
                version = int(archive["format_version"])
                if version == FORMAT_VERSION:
                    return _geometry(dict(archive))
        except _DAMAGE as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise ValueError(f"{path} is not a readable geometry: {cause}") from error
    raise ValueError(
        f"{path} has format version {version}, and this release reads version {FORMAT_VERSION}; "
        "upgrade cl_geometry"
    )


def _geometry(arrays: Mapping[str, Labels]) -> Geometry:
    header: dict[str, Any] = json.loads(arrays["header"].tobytes())
    weights = weights_arrays.unpack(header["weights"], arrays)
    arrangement = Arrangement(*(arrays[name] for name in _OF_ARRANGEMENT))
    if len(arrangement.point_of_sample) != len(weights) or arrangement.dim > header["dim"]:
        raise ValueError("its points do not match its samples")
    limit = header["max_temperature"]
    geometry = Geometry(
        verdict=Verdict(header["verdict"]),
        advice=tuple(Remedy(**remedy) for remedy in header["advice"]),
        max_temperature=None if limit is None else float(limit),
        weights=weights,
        _solution=Solution(arrangement, **{name: header[name] for name in _OF_SOLUTION}),
        **{name: header[name] for name in _OF_GEOMETRY},
    )
    for name in _LOSSES:  # fill the caches, so that the numbers are the saved ones
        value, error = header[name]
        vars(geometry)[name] = value if error is None else Estimate(value, error)
    return geometry
