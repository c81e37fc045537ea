"""Check every batch on the host, without making the host wait for a GPU."""

import collections
import contextlib
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

_MOST_UNREAD = 100  # A device that cannot say when it is done is waited for after so many checks.


class _Check(NamedTuple):
    values: Tensor
    inspect: Callable[[Tensor], None]
    arrival: Any
    """The event that marks a GPU's copy to the host as done, or None on another device."""


class LateChecks:
    """The checks whose values are still on a device, oldest first. None is ever skipped."""

    def __init__(self) -> None:
        self._waiting: collections.deque[_Check] = collections.deque()

    def add(self, values: Tensor, inspect: Callable[[Tensor], None]) -> None:
        """Have ``inspect`` called on a copy on the host: at once if the values lie there."""
        if values.is_cpu:
            inspect(values)
        elif values.is_cuda:
            if not torch.cuda.is_current_stream_capturing():
                copy = values.to("cpu", non_blocking=True)
                arrival = torch.cuda.current_stream(values.device).record_event()
                self._waiting.append(_Check(copy, inspect, arrival))
        elif not values.is_meta:
            self._waiting.append(_Check(values, inspect, None))

    def run(self, wait: bool = False) -> None:
        """Run the checks whose values have arrived, or with ``wait`` all of them."""
        if (oldest := next(iter(self._waiting), None)) is None:
            return
        if oldest.arrival is not None and torch.cuda.is_current_stream_capturing():
            return  # Asking after an event would spoil the CUDA graph.
        wait = wait or (len(self._waiting) > _MOST_UNREAD and oldest.arrival is None)
        while (check := self._next(wait)) is not None:
            if check.arrival is not None and wait:
                check.arrival.synchronize()
            check.inspect(check.values.cpu())

    def _next(self, wait: bool) -> _Check | None:
        with contextlib.suppress(IndexError):  # DataParallel's threads share one queue.
            check = self._waiting.popleft()
            if wait or (check.arrival is not None and check.arrival.query()):
                return check
            self._waiting.appendleft(check)
        return None
