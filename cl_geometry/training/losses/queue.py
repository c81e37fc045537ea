"""The last rows that a loss saw, which serve later batches as further candidates."""

import hashlib
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.module_tracker import ModuleTracker

STATE_KEYS = ("queue_version", "queue_embeddings", "queue_labels", "queue_present")
"""The entries of a ``state_dict`` that hold a queue with any rows. They are a stored format."""

_VERSION = 1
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

    @classmethod
    def restored(cls, size: int, state: Mapping[str, Tensor]) -> "Queue":
        """Build a queue from the tensors of a saved one. A shorter queue keeps the last rows."""
        queue = cls(size)
        if not state:
            return queue
        if (version := int(state.get(STATE_KEYS[0], _VERSION))) > _VERSION:
            raise ValueError(
                f"the state's queue has format version {version}, and this release reads up to "
                f"{_VERSION}; upgrade cl_geometry"
            )
        if missing := [key for key in STATE_KEYS if key not in state]:
            raise ValueError(f"the state has part of a queue, but lacks {', '.join(missing)}")
        queue._rows = QueuedRows(*[state[key].detach()[-size:].clone() for key in STATE_KEYS[1:]])
        return queue

    def state(self) -> dict[str, Tensor]:
        """Return the queue as tensors alone, which safetensors and ``weights_only`` can hold."""
        if self._rows is None:
            return {}
        values = torch.tensor(_VERSION), *(rows.clone() for rows in self._rows)
        return dict(zip(STATE_KEYS, values, strict=True))

    def number(self, classes: list[Any]) -> list[int]:
        """Number classes alike in every batch. An integer is its own number, as in a tensor."""
        return [
            int(name)
            if isinstance(name, int | float) and abs(name) <= _INTEGERS.max and name % 1 == 0
            else self._number_of(name)
            for name in classes
        ]

    def _number_of(self, name: Any) -> int:
        """Number a class by a hash of its name, so that a restored queue needs no list of names."""
        if name not in self._numbers:
            digest = hashlib.blake2b(_spelled(name).encode(errors="backslashreplace")).digest()
            self._numbers[name] = _INTEGERS.min + (int.from_bytes(digest[:8]) >> 2)
        return self._numbers[name]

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


def refuse_recomputation() -> None:
    """Raise if a loss is called during a backward pass, when its queue has already moved on."""
    if ModuleTracker().is_bw:
        raise RuntimeError(
            "torch.utils.checkpoint runs this loss again, but its queue now holds the batch "
            "itself, so the gradient would be wrong; checkpoint the encoder and call the loss "
            "outside, as the loss keeps no table of pairs that a checkpoint could save"
        )


def _spelled(name: Any) -> str:
    """Spell equal labels alike in every process, whether their parts are Python's or NumPy's."""
    if isinstance(name, tuple | frozenset):
        parts = [*map(_spelled, name)]
        return repr(parts) if isinstance(name, tuple) else repr(tuple(sorted(parts)))
    return repr(name.item() if isinstance(name, np.generic) else name)
