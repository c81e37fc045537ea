"""What every loss on the kernel has: a temperature, and a report of its last batch."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from cl_geometry.base.arguments import as_integer, as_positive
from cl_geometry.training.losses import ranks
from cl_geometry.training.losses.queue import STATE_KEYS, Queue
from cl_geometry.training.losses.report import BatchReport, Monitor
from cl_geometry.training.losses.step import as_temperature


class KernelLoss(nn.Module):
    """The base class of the losses that the fused kernel computes."""

    def __init__(
        self, temperature: float | Tensor, gather_distributed: bool, learn_temperature: bool
    ) -> None:
        super().__init__()
        self.gather_distributed = gather_distributed
        self._monitor = Monitor()
        self._scheduled: Tensor | None = None
        self.log_temperature: nn.Parameter | None = None
        if learn_temperature:
            start = math.log(as_positive(temperature, "temperature"))
            self.log_temperature = nn.Parameter(torch.tensor(start))
        else:
            self._temperature = as_temperature(temperature)

    @property
    def temperature(self) -> float | Tensor:
        """The current temperature τ. Assign a number to it to follow a schedule."""
        return self._temperature if self.log_temperature is None else self.log_temperature.exp()

    @temperature.setter
    def temperature(self, value: float | Tensor) -> None:
        is_learned = self.log_temperature is not None or isinstance(self._temperature, nn.Parameter)
        if is_learned and isinstance(value, Tensor) and value.requires_grad:
            raise ValueError(
                "this loss learns its own temperature, so no gradient would reach the tensor that "
                "is assigned; build the loss from a plain number without learn_temperature to "
                "learn that tensor, or assign its .detach() to set the value alone"
            )
        if self.log_temperature is not None:
            self.log_temperature.detach().fill_(math.log(as_positive(value, "temperature")))
        elif isinstance(self._temperature, nn.Parameter):  # an optimiser may hold it
            self._temperature.detach().fill_(as_positive(value, "temperature"))
        else:
            self._temperature = value = as_temperature(value)
            is_number = not isinstance(value, Tensor)
            self._scheduled = (
                torch.tensor(value, dtype=torch.float64, device="cpu") if is_number else None
            )

    def _temperature_for_a_step(self) -> float | Tensor:
        """The compiler would take each number of a schedule as a constant, and compile anew."""
        if self._scheduled is not None and torch.compiler.is_compiling():
            return self._scheduled
        return self.temperature

    @property
    def last_batch(self) -> BatchReport | None:
        """The last call's loss with its floor and gap, or None before the first call.

        Reading it waits for the device, and raises if an earlier batch there had a bad label.
        """
        return self._monitor.report()

    def __getstate__(self) -> dict[str, Any]:
        """A copy keeps the value of a tensor such as 1 / logit_scale, but cannot keep its graph."""
        state: dict[str, Any] = super().__getstate__()  # type: ignore[no-untyped-call]
        computed = {k: v for k, v in state.items() if isinstance(v, Tensor) and not v.is_leaf}
        return state | {name: value.detach() for name, value in computed.items()}

    def _gathers(self) -> bool:
        return self.gather_distributed and ranks.is_distributed()

    def _settings(self) -> dict[str, object]:
        return {"temperature": self.temperature}

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={value!r}" for name, value in self._settings().items())


class QueueingLoss(KernelLoss):
    """The base class of the losses that can keep the rows of earlier batches as candidates."""

    def __init__(
        self,
        temperature: float | Tensor,
        gather_distributed: bool,
        learn_temperature: bool,
        queue: int = 0,
    ) -> None:
        super().__init__(temperature, gather_distributed, learn_temperature)
        size = as_integer(queue, "queue", least=0)
        self._queue = Queue(size) if size else None

    def reset_queue(self) -> None:
        """Empty the queue, as for a new encoder or a new data set."""
        if self._queue is not None:
            self._queue = Queue(self._queue.size)

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        state = {} if self._queue is None else self._queue.state()
        destination.update({prefix + key: value for key, value in state.items()})

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *more: Any) -> None:
        """A state with no queue empties this module's, and a module with no queue needs none."""
        state = {k: state_dict.pop(prefix + k) for k in STATE_KEYS if prefix + k in state_dict}
        if self._queue is not None:
            self._queue = Queue.restored(self._queue.size, state)
        super()._load_from_state_dict(state_dict, prefix, *more)

    def _numbering(self) -> Callable[[list[Any]], list[int]] | None:
        """Labels must keep their numbers from batch to batch only if there is a queue."""
        return None if self._queue is None else self._queue.number

    def _settings(self) -> dict[str, object]:
        return super()._settings() | ({} if self._queue is None else {"queue": self._queue.size})
