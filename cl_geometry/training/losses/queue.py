"""The last rows that a loss saw, which serve later batches as further candidates."""

import hashlib
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.module_tracker import ModuleTracker

_NEEDED = ("queue_version", "queue_embeddings", "queue_labels", "queue_present")
STATE_KEYS = (*_NEEDED, "queue_within", "queue_log_q")
"""The entries of a ``state_dict`` that hold a queue with any rows. They are a stored format."""

_VERSION = 2  # Version 1 never has the last two entries, so one reader serves both.
_INTEGERS = torch.iinfo(torch.int64)


class QueuedRows(NamedTuple):
    z: Tensor
    """A row for each view, or for two towers each pair's candidates as (pairs, towers, d)."""
    labels: Tensor
    present: Tensor
    within: Tensor | None = None
    log_q: Tensor | None = None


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
        if missing := [key for key in _NEEDED if key not in state]:
            raise ValueError(f"the state has part of a queue, but lacks {', '.join(missing)}")
        rows = {key: state[key].detach()[-size:].clone() for key in state if key != STATE_KEYS[0]}
        queue._rows = QueuedRows(*[rows.get(key) for key in STATE_KEYS[1:]])  # type: ignore[arg-type]
        return queue

    def state(self) -> dict[str, Tensor]:
        """Return the queue as tensors alone, which safetensors and ``weights_only`` can hold."""
        if self._rows is None:
            return {}
        values = torch.tensor(_VERSION), *self._rows
        return {k: v.clone() for k, v in zip(STATE_KEYS, values, strict=True) if v is not None}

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
        z, labels, present, within, log_q = self._rows
        for name, old, new in ("embeddings", z, batch.z), ("labels", labels, batch.labels):
            if old.shape[1:] != new.shape[1:]:
                held, given = (" × ".join(map(str, rows.shape[1:])) for rows in (old, new))
                raise ValueError(
                    f"the queue holds {name} of {held} columns, but this batch's have {given}; "
                    "call reset_queue() first"
                )
        further = []
        for name, kept, own in ("within", within, batch.within), ("log_q", log_q, batch.log_q):
            if (kept is None) != (own is None):
                raise ValueError(
                    f"the queue's rows came {'without' if kept is None else 'with'} {name}, so "
                    "this batch must too; call reset_queue() first"
                )
            further.append(None if kept is None or own is None else kept.to(own.device))
        labels, present = labels.to(batch.labels.device), present.to(batch.z.device)
        return QueuedRows(z.to(batch.z), labels, present, *further)

    def push(self, batch: QueuedRows, loss: Tensor) -> None:
        """Add a batch. One whose loss is NaN takes its place, but cannot spoil those after it."""
        within, log_q = [None if own is None else own.nan_to_num(0, 0, 0) for own in batch[3:]]
        present = batch.present & loss.isfinite()
        new = QueuedRows(batch.z.detach(), batch.labels.nan_to_num(), present, within, log_q)
        old = self.beside(batch)
        groups = [[rows] for rows in new] if old is None else zip(old, new, strict=True)
        joined: list[Any] = [
            None if group[0] is None else torch.cat(list(group))[-self.size :]  # type: ignore[arg-type]
            for group in groups
        ]
        self._rows = QueuedRows(*joined)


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
