"""What every loss on the kernel has: a temperature, and a report of its last batch."""

import math

import torch
from torch import Tensor, nn

from cl_geometry.base.arguments import as_positive
from cl_geometry.training.losses import ranks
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
        if self.log_temperature is not None:
            self.log_temperature.detach().fill_(math.log(as_positive(value, "temperature")))
        elif isinstance(self._temperature, nn.Parameter):  # an optimiser may hold it
            self._temperature.detach().fill_(as_positive(value, "temperature"))
        else:
            self._temperature = as_temperature(value)

    @property
    def last_batch(self) -> BatchReport | None:
        """The last call's loss with its floor and gap, or None before the first call.

        Reading it waits for the device.
        """
        return self._monitor.report()

    def _gathers(self) -> bool:
        return self.gather_distributed and ranks.is_distributed()

    def _settings(self) -> dict[str, object]:
        return {"temperature": self.temperature}

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={value!r}" for name, value in self._settings().items())
