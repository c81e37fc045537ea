"""A run's state in one safetensors file, which holds no code."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor, nn

from cl_geometry.base.arguments import as_integer
from cl_geometry.io.atomic import atomic_write
from cl_geometry.io.refusal import Refusal, parsing, reading

FORMAT, VERSION = "cl_geometry.checkpoint", 1
_GROUPS = ("model", "optimiser", "history", "best")
_REMEDY = "; move it to start again"

History = dict[str, list[float]]


@dataclass
class Record:
    """The readings of a run so far, and its best state."""

    history: History = field(default_factory=dict)
    best: dict[str, Tensor] = field(default_factory=dict)
    """The model's state at its best evaluation, which is kept only under early stopping."""

    def add(self, readings: Mapping[str, float]) -> None:
        for name, value in readings.items():
            self.history.setdefault(name, []).append(float(value))


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    settings: Mapping[str, Any]
    """The JSON values that define the run. Only a run with the same settings may resume."""

    def snapshot(
        self, step: int, model: nn.Module, optimiser: torch.optim.Optimizer, record: Record
    ) -> bytes:
        tensors = {f"model/{name}": value for name, value in model.state_dict().items()}
        tensors |= {f"best/{name}": value for name, value in record.best.items()}
        for index, state in optimiser.state_dict()["state"].items():
            tensors |= {f"optimiser/{index}/{name}": value for name, value in state.items()}
        for name, values in record.history.items():
            tensors[f"history/{name}"] = torch.tensor(values, dtype=torch.float64)
        header = {"format": FORMAT, "version": VERSION, "step": step, "settings": self.settings}
        copies = {  # tied weights share memory, which safetensors refuses
            name: value.detach().cpu().clone(memory_format=torch.contiguous_format)
            for name, value in tensors.items()
        }
        return safetensors.torch.save(copies, {"header": json.dumps(header)})

    def write(self, snapshot: bytes) -> None:
        with atomic_write(self.path) as file:
            file.write(snapshot)

    def restore(self, model: nn.Module, optimiser: torch.optim.Optimizer) -> tuple[int, Record]:
        """Load any saved state, and return the number of steps taken and their record."""
        if not self.path.exists():
            return 0, Record()
        with reading(self.path, remedy=_REMEDY), parsing("checkpoint"):
            with safetensors.safe_open(self.path, "pt") as file:
                header = json.loads((file.metadata() or {})["header"])
            require_format(header, FORMAT, VERSION)
            step, settings = as_integer(header["step"], "step", least=0), dict(header["settings"])
            groups = self._groups()
        require_same(self.path, settings, self.settings)
        try:
            model.load_state_dict(groups["model"])
        except RuntimeError as error:
            raise ValueError(f"{self.path} is of another model: {error}") from error
        with reading(self.path, remedy=_REMEDY), parsing("checkpoint"):
            _restore_optimiser(optimiser, groups["optimiser"])
        history = {name: values.tolist() for name, values in groups["history"].items()}
        return step, Record(history, groups["best"])

    def _groups(self) -> dict[str, dict[str, Tensor]]:
        groups: dict[str, dict[str, Tensor]] = {group: {} for group in _GROUPS}
        for key, tensor in safetensors.torch.load_file(self.path).items():
            group, name = key.split("/", maxsplit=1)
            groups[group][name] = tensor.clone()
        return groups


def _restore_optimiser(optimiser: torch.optim.Optimizer, tensors: Mapping[str, Tensor]) -> None:
    states: dict[int, dict[str, Tensor]] = {}
    parameters = optimiser.param_groups[0]["params"]
    for key, value in tensors.items():
        index, name = key.split("/")
        like = parameters[int(index)]  # a fused optimiser needs its parameter's strides
        laid_out = torch.empty_like(like).copy_(value) if value.shape == like.shape else value
        states.setdefault(int(index), {})[name] = laid_out
    optimiser.load_state_dict(optimiser.state_dict() | {"state": states})


def require_format(header: Any, name: str, version: int) -> None:
    if not isinstance(header, dict) or header.get("format") != name:
        raise Refusal(f"it is not in the format {name}")
    if (found := header.get("version")) != version:
        raise Refusal(
            f"it has format version {found}, and this release reads {version}; upgrade cl_geometry"
        )


def require_same(path: Path, stored: Mapping[str, Any], asked: Mapping[str, Any]) -> None:
    if changes := differences(stored, dict.fromkeys({**asked, **stored}) | dict(asked)):
        raise ValueError(f"{path} is of a run with other settings ({changes}); choose another out")


def differences(stored: Mapping[str, Any], asked: Mapping[str, Any]) -> str:
    """Describe the settings that are asked for and are not those stored, if there are any."""
    changed = (name for name, value in asked.items() if stored.get(name) != value)
    return ", ".join(f"{name} {stored.get(name)!r}, not {asked[name]!r}" for name in changed)
