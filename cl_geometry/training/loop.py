"""The one training loop. An experiment supplies a model, batches, a loss and an evaluation."""

import contextlib
import math
import random
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np
import torch
from torch import Tensor, nn

from cl_geometry.base.arguments import as_integer, as_non_negative, as_positive
from cl_geometry.base.budget import progress_bar
from cl_geometry.training import processes
from cl_geometry.training.checkpoint import Checkpoint, History, Record

Readings: TypeAlias = Mapping[str, float]

_WARM_UP = 0.05  # The learning rate rises over this share of the steps.
_PAUSES = 20  # A run pauses about this many times, to evaluate and to save.


@dataclass(frozen=True)
class Schedule:
    """AdamW's settings, with a linear warm-up and a cosine decay. Runs store the field names."""

    steps: int
    learning_rate: float
    weight_decay: float = 0.0
    seed: int = 0

    @classmethod
    def checked(cls, steps: int, learning_rate: float, weight_decay: float, seed: int) -> Self:
        decay = as_non_negative(weight_decay, "weight_decay")
        rate = as_positive(learning_rate, "learning_rate")
        return cls(as_integer(steps, "steps"), rate, decay, as_integer(seed, "seed", least=0))

    def rate_at(self, step: int) -> float:
        warm_up = min(1.0, (step + 1) / (_WARM_UP * self.steps))
        return self.learning_rate * warm_up * (1 + math.cos(math.pi * step / self.steps)) / 2

    def pauses_at(self, step: int) -> bool:
        return step % math.ceil(self.steps / _PAUSES) == 0


class ConstantRate(Schedule):
    """A schedule with no warm-up and no decay."""

    def rate_at(self, step: int) -> float:
        return self.learning_rate


@dataclass(frozen=True)
class EarlyStopping:
    """Stop once ``patience`` evaluations in a row have not improved ``reading``."""

    reading: str
    patience: float
    sign: int = 1  # It is -1 if a lower reading is better.

    def since_best(self, history: History) -> int:
        values = history.get(self.reading, [0])
        return (
            len(values) - 1 - int(np.nan_to_num(self.sign * np.array(values), nan=-np.inf).argmax())
        )

    def is_due(self, history: History, device: torch.device) -> bool:
        """Say on every rank whether to stop. Only rank 0 evaluates, so it decides."""
        return processes.of_first(self.since_best(history) >= self.patience, device)


@contextlib.contextmanager
def seeded(device: torch.device, *keys: int) -> Iterator[None]:
    """Seed torch, NumPy and Python from these numbers, and then restore the caller's states."""
    devices, kind = ([], "cpu") if device.type == "cpu" else ([device.index or 0], device.type)
    seed = int(np.random.SeedSequence(keys).generate_state(1)[0])
    with torch.random.fork_rng(devices, device_type=kind), seeded_without_torch(seed):
        (torch.manual_seed if devices else torch.default_generator.manual_seed)(seed)
        yield


@contextlib.contextmanager
def seeded_without_torch(seed: int) -> Iterator[None]:
    """Seed the global generators of NumPy and Python, which a user's function may draw from."""
    states = random.getstate(), np.random.get_state()  # noqa: NPY002
    try:
        random.seed(seed)
        np.random.seed(seed % 2**32)  # noqa: NPY002
        yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])  # noqa: NPY002


def fit(
    model: nn.Module,
    loss_at: Callable[[int], tuple[Tensor, Readings]],
    schedule: Schedule,
    evaluate: Callable[[], Readings] | None = None,
    checkpoint: Checkpoint | None = None,
    description: str | None = "training",
    stopping: EarlyStopping | None = None,
    max_gradient_norm: float | None = None,
) -> History:
    """Train ``model`` on its device, resuming from ``checkpoint`` if its file exists.

    ``loss_at(step)`` gives the loss of that step's batch, and any readings to record with it.
    Each step and rank is seeded anew, so a resumed run has no random state to restore.
    Under torchrun the gradients are averaged, and rank 0 alone evaluates and writes.

    The history has "loss" and the readings for each step, and ``evaluate``'s values at the
    steps in "evaluated". A ``description`` of None hides the progress bar. With ``stopping``, the
    model ends in the state of its best evaluation. Gradients are clipped to ``max_gradient_norm``.
    """
    parameters: list[Tensor] = [p for p in model.parameters() if p.requires_grad]
    if not parameters:
        raise ValueError("the model has no parameters to train")
    device, first = parameters[0].device, processes.rank() == 0
    fused = device.type in ("cpu", "cuda")
    optimiser = torch.optim.AdamW(parameters, weight_decay=schedule.weight_decay, fused=fused)
    start, record = checkpoint.restore(model, optimiser) if checkpoint else (0, Record())
    history = record.history
    processes.copy_from_first(model.state_dict().values())
    saved = start if start else None

    def pause(step: int) -> bytes | None:
        model.eval()
        if evaluate and first:
            with torch.no_grad(), seeded(device, schedule.seed, step):
                record.add({"evaluated": step, **evaluate()})
            if stopping and stopping.since_best(history) == 0:
                record.best = {name: value.clone() for name, value in model.state_dict().items()}
        return checkpoint.snapshot(step, model, optimiser, record) if checkpoint else None

    def has_stopped() -> bool:
        return stopping is not None and stopping.is_due(history, device)

    def require_finite(value: float, what: str, step: int) -> None:
        if not math.isfinite(value):
            kept = ""
            if checkpoint and saved is not None:
                kept = f"; {checkpoint.path} keeps the last good state, of step {saved}"
            raise FloatingPointError(
                f"training diverged at step {step}: {what} is {value}. Lower the learning rate, "
                f"or raise the temperature if the loss has one{kept}"
            )

    steps = range(start, start if has_stopped() else schedule.steps)
    with _progress(steps, description if first else None) as bar:
        for step in bar:
            due = schedule.pauses_at(step) and (step > start or not history)
            snapshot = pause(step) if due else None
            if due or step == start:
                model.train()
            optimiser.zero_grad()
            with seeded(device, schedule.seed, step, processes.rank()):
                loss, readings = loss_at(step)
            loss.backward()  # type: ignore[no-untyped-call]
            processes.average_gradients(parameters)
            require_finite(loss.item(), "the loss", step)
            if max_gradient_norm is None:
                size = _largest([p.grad for p in parameters])
            else:
                size = nn.utils.clip_grad_norm_(parameters, max_gradient_norm).item()
            require_finite(size, "the gradient", step)
            if checkpoint and snapshot:  # only now is that state known to be good
                checkpoint.write(snapshot)
                saved = step
            if due and has_stopped():
                break
            optimiser.param_groups[0]["lr"] = schedule.rate_at(step)
            optimiser.step()
            record.add({"loss": loss.item(), **readings})
            names = ("loss", stopping.reading if stopping else "gap")
            shown = [f"{name} {history[name][-1]:.4f}" for name in names if name in history]
            bar.set_postfix_str(", ".join(shown), refresh=False)

    processes.copy_from_first(model.buffers())
    if steps and not has_stopped():
        require_finite(_largest(list(parameters)), "a parameter", schedule.steps)
        if (snapshot := pause(schedule.steps)) and checkpoint:
            checkpoint.write(snapshot)
    if stopping:
        model.load_state_dict(record.best or model.state_dict())  # only rank 0 has it
        processes.copy_from_first(model.state_dict().values())
    model.eval()
    return history


def _progress(steps: range, description: str | None) -> Any:
    if description is None:
        return progress_bar(steps, disable=True)
    return progress_bar(steps, description, steps.stop, initial=steps.start, delay=1)


def _largest(tensors: list[Tensor | None]) -> float:
    sizes = [t.detach().abs().max().float() for t in tensors if t is not None and t.numel()]
    return torch.stack(sizes).max().item()
