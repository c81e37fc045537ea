"""The result of a training run, and its folder."""

import json
import os
import platform
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import nn

from cl_geometry.core.geometry.result import Geometry
from cl_geometry.io.atomic import atomic_write
from cl_geometry.io.numpy_files import NpzArchive
from cl_geometry.training import processes
from cl_geometry.training.checkpoint import Checkpoint, History, require_format, require_same

FORMAT, VERSION = "cl_geometry.run", 1
RESULT, ARRAYS, CHECKPOINT = "result.json", "arrays.npz", "checkpoint.safetensors"
_HISTORY = "history_"
_HEAD = {
    "model": "{}",
    "objective": "{}",
    "loss": "{}",
    "beta": "β = {:g}",
    "metric": "{}",
    "temperature": "τ = {:g}",
    "steps": "{:,} steps",
}
_PACKAGES = ("torch", "numpy", "scipy", "scikit-learn")


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """What was trained, and how close it came to the predicted geometry."""

    settings: dict[str, Any]
    metrics: dict[str, dict[str, float | None]]
    """By split, then by name."""
    arrays: dict[str, NDArray[Any]]
    """For each split: its embeddings, its labels and its optimum, as in ``train_embeddings``."""
    history: dict[str, NDArray[Any]]
    prediction: dict[str, Any]
    """The verdict, reason and method of ``realize`` at this width; empty if nothing was solved."""
    versions: dict[str, str] = field(default_factory=lambda: _versions())
    encoder: nn.Module | None = None
    """None in a run that ``load_run`` read."""

    def __repr__(self) -> str:
        given = (form.format(self.settings[n]) for n, form in _HEAD.items() if n in self.settings)
        data = f" on {self.settings['data']}" if "data" in self.settings else ""
        lines = [", ".join(given) + data]
        lines += [f"  verdict: {self.prediction['verdict']}"] if self.prediction else []
        width = max(10, 2 + max(map(len, self.metrics)))
        lines.append(" " * 24 + "".join(split.rjust(width) for split in self.metrics))
        for name in {name: None for found in self.metrics.values() for name in found}:
            values = [found.get(name) for found in self.metrics.values()]
            cells = ("-" if value is None else f"{value:.4f}" for value in values)
            lines.append(f"  {name:<22}" + "".join(cell.rjust(width) for cell in cells))
        return "\n".join(lines)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the run's files, of which result.json is last and marks the run as finished."""
        path = Path(folder)
        path.mkdir(parents=True, exist_ok=True)
        header = {"format": FORMAT, "version": VERSION, "settings": self.settings}
        result = header | {
            name: getattr(self, name) for name in ("versions", "prediction", "metrics")
        }
        text = json.dumps(result, indent=2, allow_nan=False)
        history = {_HISTORY + name: values for name, values in self.history.items()}
        with atomic_write(path / ARRAYS) as file:
            np.savez(file, allow_pickle=False, format_version=VERSION, **self.arrays, **history)
        with atomic_write(path / RESULT) as file:
            file.write(f"{text}\n".encode())


def as_series(history: History) -> dict[str, NDArray[Any]]:
    """What a run keeps as its ``history``."""
    return {name: np.array(values) for name, values in history.items()}


def verdict_of(geometry: Geometry) -> dict[str, str]:
    """What a run keeps as its ``prediction``."""
    return {"verdict": geometry.verdict.value, "reason": geometry.reason, "method": geometry.method}


def load_run(folder: str | os.PathLike[str]) -> Run:
    """The finished run in a folder that ``out`` named."""
    path = Path(folder)
    if not (path / RESULT).is_file():
        raise FileNotFoundError(f"{path} holds no finished run: it has no {RESULT}")
    try:
        result = json.loads((path / RESULT).read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path / RESULT} is damaged: {error}") from error
    require_format(path / RESULT, result, FORMAT, VERSION)
    try:
        with (path / ARRAYS).open("rb") as file:
            stored = NpzArchive(file, own=True)
            named = {name: stored[name] for name in stored if name != "format_version"}
    except ValueError as error:
        raise ValueError(f"{path / ARRAYS} is damaged: {error}") from error
    arrays = {name: values for name, values in named.items() if not name.startswith(_HISTORY)}
    history = {name.removeprefix(_HISTORY): named[name] for name in named if name not in arrays}
    try:
        fields = {name: result[name] for name in ("settings", "metrics", "prediction", "versions")}
    except KeyError as error:
        raise ValueError(f"{path / RESULT} is damaged: it has no {error}") from error
    return Run(arrays=arrays, history=history, **fields)


@dataclass(frozen=True)
class RunFolder:
    """Where the run with these settings is kept. With no path, nothing is kept."""

    path: Path | None
    settings: dict[str, Any]

    @classmethod
    def at(cls, out: str | os.PathLike[str] | None, settings: dict[str, Any]) -> "RunFolder":
        as_stored = json.loads(json.dumps(settings, allow_nan=False))
        if out is not None:
            Path(out).mkdir(parents=True, exist_ok=True)
        return cls(None if out is None else Path(out), as_stored)

    @property
    def checkpoint(self) -> Checkpoint | None:
        return Checkpoint(self.path / CHECKPOINT, self.settings) if self.path else None

    def finished(self) -> Run | None:
        if not self.path or not (self.path / RESULT).exists():
            return None
        run = load_run(self.path)
        require_same(self.path / RESULT, run.settings, self.settings)
        return run

    def keep(self, run: Run) -> None:
        if self.path and processes.rank() == 0:
            run.save(self.path)


def _versions() -> dict[str, str]:
    import cl_geometry  # its own, also where it is not installed

    others = {name: metadata.version(name) for name in _PACKAGES}
    return {"python": platform.python_version(), "cl_geometry": cl_geometry.__version__} | others
