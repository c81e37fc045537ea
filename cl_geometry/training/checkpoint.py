"""A run's state in one safetensors file, which holds no code."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import safetensors
import safetensors.torch
import torch
from torch import Tensor, nn

from cl_geometry.base.arguments import as_integer
from cl_geometry.io.atomic import atomic_write
from cl_geometry.io.refusal import parsing, reading
from cl_geometry.training import processes
from cl_geometry.training.headers import RUN_VERSION, differences, require_same, run_settings

FORMAT = "cl_geometry.checkpoint"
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


class Header(NamedTuple):
    step: int
    settings: dict[str, Any]
    probe: dict[str, Any] | None
    """What the experiment's probe gave at this state, if it has one."""


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    settings: Mapping[str, Any]
    """The JSON values that define the run. Only a run with the same settings may resume."""
    probe: Callable[[], dict[str, Any]] | None = None
    """A function that describes the experiment at the model's present state, in JSON values."""

    def snapshot(
        self, step: int, model: nn.Module, optimiser: torch.optim.Optimizer, record: Record
    ) -> bytes | None:
        """Return the file's content on rank 0, and None on the others.

        Every rank runs the probe, since a layer of the model may wait for the other ranks.
        """
        probe = self.probe() if self.probe else None
        if processes.rank():
            return None
        tensors = {f"model/{name}": value for name, value in model.state_dict().items()}
        tensors |= {f"best/{name}": value for name, value in record.best.items()}
        for index, state in optimiser.state_dict()["state"].items():
            tensors |= {f"optimiser/{index}/{name}": value for name, value in state.items()}
        for name, values in record.history.items():
            tensors[f"history/{name}"] = torch.tensor(values, dtype=torch.float64)
        header: dict[str, Any] = {"format": FORMAT, "version": RUN_VERSION, "step": step}
        header |= {"settings": self.settings, "probe": probe}
        copies = {  # tied weights share memory, which safetensors refuses
            name: value.detach().cpu().clone(memory_format=torch.contiguous_format)
            for name, value in tensors.items()
        }
        return safetensors.torch.save(copies, {"header": json.dumps(header)})

    def write(self, snapshot: bytes) -> None:
        with atomic_write(self.path) as file:
            file.write(snapshot)

    def header(self) -> Header | None:
        """Read the header alone, or return None if nothing is saved."""
        if not self.path.exists():
            return None
        with reading(self.path, remedy=_REMEDY), parsing("checkpoint"):
            with safetensors.safe_open(self.path, "pt") as file:
                header = json.loads((file.metadata() or {})["header"])
            settings, probe = run_settings(header, FORMAT), header.get("probe")
            return Header(as_integer(header["step"], "step", 0), settings, probe and dict(probe))

    def restore(self, model: nn.Module, optimiser: torch.optim.Optimizer) -> tuple[int, Record]:
        """Load any saved state, and return the number of steps taken and their record."""
        if (header := self.header()) is None:
            return 0, Record()
        require_same(self.path, header.settings, self.settings)
        groups, parameters = self._groups(), optimiser.param_groups[0]["params"]
        self._require_layers(model, groups["model"])
        with reading(self.path, remedy=_REMEDY), parsing("checkpoint"):
            states = _by_parameter(groups["optimiser"])
            shapes = {index: state["exp_avg"].shape for index, state in states.items()}
        if not shapes.items() <= {k: own.shape for k, own in enumerate(parameters)}.items():
            raise ValueError(
                f"{self.path} is of a run that trained other parameters ({len(shapes)} tensors, "
                f"not these {len(parameters)}); freeze the same layers, or choose another out"
            )
        with reading(self.path, remedy=_REMEDY), parsing("checkpoint"):
            _restore_optimiser(optimiser, states)
        model.load_state_dict(groups["model"])
        history = {name: values.tolist() for name, values in groups["history"].items()}
        return header.step, Record(history, groups["best"])

    def weights_for(self, model: nn.Module) -> dict[str, Tensor]:
        """Return the saved ``state_dict``, which is checked to fit this model."""
        self._require_layers(model, saved := self._groups()["model"])
        return saved

    def _require_layers(self, model: nn.Module, saved: Mapping[str, Tensor]) -> None:
        """``load_state_dict`` would refuse too, but only after it had changed some layers."""
        stored, own = (
            {name: tuple(value.shape) for name, value in state.items()}
            for state in (saved, model.state_dict())
        )
        if changes := differences(stored, dict.fromkeys(stored) | own):
            raise ValueError(f"{self.path} is of another model ({changes}); choose another out")

    def _groups(self) -> dict[str, dict[str, Tensor]]:
        groups: dict[str, dict[str, Tensor]] = {group: {} for group in _GROUPS}
        with reading(self.path, remedy=_REMEDY), parsing("checkpoint"):
            for key, tensor in safetensors.torch.load_file(self.path).items():
                group, name = key.split("/", maxsplit=1)
                groups[group][name] = tensor.clone()
        return groups


def _by_parameter(tensors: Mapping[str, Tensor]) -> dict[int, dict[str, Tensor]]:
    states: dict[int, dict[str, Tensor]] = {}
    for key, value in tensors.items():
        index, name = key.split("/")
        states.setdefault(int(index), {})[name] = value
    return states


def _restore_optimiser(
    optimiser: torch.optim.Optimizer, states: dict[int, dict[str, Tensor]]
) -> None:
    for index, state in states.items():
        like = optimiser.param_groups[0]["params"][index]
        for name, value in state.items():
            if value.shape == like.shape:  # a fused optimiser needs its parameter's strides
                state[name] = torch.empty_like(like).copy_(value)
    optimiser.load_state_dict(optimiser.state_dict() | {"state": states})
