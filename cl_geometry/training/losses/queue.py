"""The last rows that a loss saw, which serve later batches as further candidates."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

_INTEGERS = torch.iinfo(torch.int64)


class QueuedRows(NamedTuple):
    z: Tensor
    labels: Tensor
    present: Tensor


class Queue:
    """At most ``size`` rows, the oldest first.

    They are no buffers of the module, since DDP would overwrite every rank's with the first's.
    """

    def __init__(self, size: int) -> None:
        self.size = size
        self._rows: QueuedRows | None = None
        self._numbers: dict[Any, int] = {}

    def number(self, classes: list[Any]) -> list[int]:
        """Number classes alike in every batch. An integer is its own number, as in a tensor."""
        return [
            int(name)
            if isinstance(name, int | float) and abs(name) <= _INTEGERS.max and name % 1 == 0
            else self._numbers.setdefault(name, _INTEGERS.min + len(self._numbers))
            for name in classes
        ]

    def beside(self, batch: QueuedRows) -> QueuedRows | None:
        """Return the rows on the devices of a batch, or None if there are none yet."""
        eager_cuda = batch.z.is_cuda and not torch.compiler.is_compiling()
        if eager_cuda and torch.cuda.is_current_stream_capturing():
            raise RuntimeError("a queue changes at each step, so a CUDA graph cannot replay it")
        if self._rows is None:
            return None
        z, labels, present = self._rows
        for name, old, new in ("embeddings", z, batch.z), ("labels", labels, batch.labels):
            if old.shape[1] != new.shape[1]:
                raise ValueError(
                    f"the queue holds {name} of {old.shape[1]} columns, but this batch's have "
                    f"{new.shape[1]}; call reset_queue() first"
                )
        return QueuedRows(z.to(batch.z), labels.to(batch.labels.device), present.to(batch.z.device))

    def push(self, batch: QueuedRows, loss: Tensor) -> None:
        """Add a batch. One whose loss is NaN takes its place, but cannot spoil those after it."""
        new = QueuedRows(
            batch.z.detach(), batch.labels.nan_to_num(), batch.present & loss.isfinite()
        )
        old = self.beside(batch)
        groups = [[rows] for rows in new] if old is None else zip(old, new, strict=True)
        self._rows = QueuedRows(*[torch.cat(list(group))[-self.size :] for group in groups])
