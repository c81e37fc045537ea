"""The result of a training run, and its folder."""

import contextlib
import json
import os
import platform
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path
from typing import Any, Self

import filelock
import numpy as np
from numpy.typing import NDArray
from torch import nn

from cl_geometry.base.display import Block, Result, Table, number
from cl_geometry.core.geometry.result import Geometry
from cl_geometry.io.atomic import FileKind, atomic_write, writable
from cl_geometry.io.numpy_files import NpzArchive
from cl_geometry.io.refusal import parsing, reading
from cl_geometry.training import processes
from cl_geometry.training.checkpoint import Checkpoint, History
from cl_geometry.training.headers import RUN_VERSION, require_same, run_settings

FORMAT = "cl_geometry.run"
RESULT, ARRAYS, CHECKPOINT = "result.json", "arrays.npz", "checkpoint.safetensors"
LOCK = ".lock"
VIEWS_DIGEST = "views_digest"  # This array of a split tells which views it was scored on.
_ELSEWHERE = "move that file, or choose another folder"
_RESULT = FileKind.starting("result of a run", rb'\{\s*"format": "cl_geometry\.run"', _ELSEWHERE)
_ARRAYS = FileKind.with_arrays("file of a run's arrays", {"format_version"}, _ELSEWHERE)
_HISTORY = "history_"
_TITLE_FORMATS = {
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
class Run(Result):
    """A finished training run: what was trained, and how close it came to the predicted geometry.

    Printing a run shows its settings and a table of its metrics.

    Examples:
        >>> import torch
        >>> from cl_geometry.training import train_encoder
        >>> data = np.eye(6), [0, 0, 1, 1, 2, 2]
        >>> run = train_encoder(torch.nn.Linear(6, 2), "supcon", data, steps=2, progress=False)
        >>> run.settings["steps"], run.arrays["train_embeddings"].shape, run.history["loss"].shape
        (2, (6, 2), (2,))
    """

    settings: dict[str, Any]
    """The JSON values that define the run, such as its objective, schedule and data."""
    metrics: dict[str, dict[str, float | None]]
    """The scores by split and name, as in ``metrics["test"]["loss"]``; None if undefined."""
    arrays: dict[str, NDArray[Any]]
    """Each split's embeddings, labels and optimum, under names such as ``train_embeddings``."""
    history: dict[str, NDArray[Any]]
    """Readings such as ``loss`` for each step, and scores for each step in ``evaluated``."""
    prediction: dict[str, Any]
    """The verdict, reason and method of ``realize`` at this width; empty if nothing was solved."""
    versions: dict[str, str] = field(default_factory=lambda: _versions())
    """The versions of Python and of the packages that made the run."""
    encoder: nn.Module | None = None
    """The trained encoder, or None in a run that ``load_run`` read."""

    def _blocks(self) -> Iterator[Block]:
        settings = self.settings
        given = (form.format(settings[n]) for n, form in _TITLE_FORMATS.items() if n in settings)
        yield ", ".join(given) + (f" on {settings['data']}" if "data" in settings else "")
        if self.prediction:
            yield f"Verdict: {self.prediction['verdict']}."
        splits = self.metrics.values()
        names = {name: None for found in splits for name in found}
        rows = [(name, *(number(found.get(name)) for found in splits)) for name in names]
        yield Table(rows, range(1, 1 + len(splits)), ("", *self.metrics))

    def save(self, folder: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write the run's files, of which result.json is last and marks the run as finished.

        Args:
            folder: The folder for result.json and arrays.npz, which is made if it is missing. The
                encoder is not written.
            overwrite: Whether to replace files of those names even if they are not a run's.
        """
        path = Path(folder)
        path.mkdir(parents=True, exist_ok=True)
        for name, kind in (RESULT, _RESULT), (ARRAYS, _ARRAYS):
            writable(path / name, None if overwrite else kind)
        header = {"format": FORMAT, "version": RUN_VERSION, "settings": self.settings}
        result = {"versions": self.versions, "prediction": self.prediction, "metrics": self.metrics}
        text = json.dumps(header | result, indent=2, allow_nan=False)
        history = {_HISTORY + name: values for name, values in self.history.items()}
        with atomic_write(path / ARRAYS) as file:
            np.savez(file, allow_pickle=False, format_version=RUN_VERSION, **self.arrays, **history)
        with atomic_write(path / RESULT) as file:
            file.write(f"{text}\n".encode())


def as_series(history: History) -> dict[str, NDArray[Any]]:
    """Convert the loop's readings to the arrays that a run keeps as its ``history``."""
    return {name: np.array(values) for name, values in history.items()}


def verdict_of(geometry: Geometry) -> dict[str, str]:
    """Return the parts of a geometry that a run keeps as its ``prediction``."""
    return {"verdict": geometry.verdict.value, "reason": geometry.reason, "method": geometry.method}


def load_run(folder: str | os.PathLike[str]) -> Run:
    """Read a finished run, without its encoder.

    Args:
        folder: The folder that was given to a training function as ``out``, or to ``Run.save``.

    Returns:
        The run, whose ``encoder`` is None.

    Examples:
        >>> import tempfile, torch
        >>> from cl_geometry.training import load_run, train_encoder
        >>> data = np.eye(6), [0, 0, 1, 1, 2, 2]
        >>> with tempfile.TemporaryDirectory() as out:
        ...     _ = train_encoder(torch.nn.Linear(6, 2), "supcon", data, steps=2, out=out)
        ...     load_run(out).settings["objective"]
        'supcon'
    """
    path = Path(folder)
    if not (path / RESULT).is_file():
        raise FileNotFoundError(f"{path} holds no finished run: it has no {RESULT}")
    fields = _read_result(path / RESULT)
    with reading(path / ARRAYS), (path / ARRAYS).open("rb") as file:
        named = {k: own for k, own in NpzArchive(file, own=True).items() if k != "format_version"}
    arrays = {name: values for name, values in named.items() if not name.startswith(_HISTORY)}
    history = {name.removeprefix(_HISTORY): named[name] for name in named if name not in arrays}
    return Run(arrays=arrays, history=history, **fields)


def _read_result(path: Path) -> dict[str, Any]:
    with reading(path), parsing("result of a run"):
        settings = run_settings(result := json.loads(path.read_bytes()), FORMAT)
        return {"settings": settings} | {
            k: result[k] for k in ("metrics", "prediction", "versions")
        }


def stored_settings(folder: Path) -> dict[str, Any] | None:
    """Return the settings of the run in this folder, finished or not, or None if it has none."""
    if (folder / RESULT).exists():
        return dict(_read_result(folder / RESULT)["settings"])
    header = Checkpoint(folder / CHECKPOINT, {}).header()
    return header.settings if header else None


@dataclass(frozen=True)
class RunFolder:
    """The folder that keeps the run with these settings. With no path, nothing is kept."""

    path: Path | None
    settings: dict[str, Any]
    probe: Callable[[], dict[str, Any]] | None = None

    @classmethod
    @contextlib.contextmanager
    def at(cls, out: str | os.PathLike[str] | None, settings: dict[str, Any]) -> Iterator[Self]:
        """Hold the folder for this run alone. The system frees the lock if the process dies."""
        as_stored = json.loads(json.dumps(settings, allow_nan=False))
        with contextlib.ExitStack() as held:
            if out is not None:
                Path(out).mkdir(parents=True, exist_ok=True)
                # A finished run may be read from a folder that cannot be written.
                if processes.rank() == 0 and os.access(out, os.W_OK):
                    held.enter_context(_locked(Path(out)))
                    writable(Path(out, ARRAYS), _ARRAYS)
            yield cls(None if out is None else Path(out), as_stored)

    @property
    def checkpoint(self) -> Checkpoint | None:
        return Checkpoint(self.path / CHECKPOINT, self.settings, self.probe) if self.path else None

    def finished(self) -> Run | None:
        if not self.path or not (self.path / RESULT).exists():
            return None
        run = load_run(self.path)
        require_same(self.path / RESULT, run.settings, self.settings)
        return run

    def keep(self, run: Run) -> None:
        if self.path and processes.rank() == 0:
            run.save(self.path)


def _locked(folder: Path) -> contextlib.AbstractContextManager[Any]:
    try:
        return filelock.FileLock(folder / LOCK).acquire(timeout=0)
    except filelock.Timeout:
        message = f"{folder} is in use by another run; wait for it to end, or choose another out"
        raise ValueError(message) from None


def _versions() -> dict[str, str]:
    import cl_geometry  # the package knows its version even where it is not installed

    others = {name: metadata.version(name) for name in _PACKAGES}
    return {"python": platform.python_version(), "cl_geometry": cl_geometry.__version__} | others
