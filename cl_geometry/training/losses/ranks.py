"""One batch that is spread over the processes of ``torch.distributed``.

All communication happens in the forward pass, so no rank can be left waiting in backward.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import torch
import torch.distributed as dist
from torch import Tensor

from cl_geometry.training.losses.layout import Share

_Form = tuple[tuple[int, ...], torch.dtype]  # a tensor's shape and type


class LocalBatch(NamedTuple):
    """What one rank adds to the batch. Its tensors go by the names that messages call them."""

    parts: Mapping[str, Tensor]
    """The embeddings."""
    constants: Mapping[str, Tensor] = {}
    """Tensors that take no gradient, such as continuous labels."""
    note: Any = None
    """Anything else that the other ranks need, such as class labels. It travels on the host."""


class GatheredBatch(NamedTuple):
    """The samples of all ranks together, in rank order."""

    parts: list[Tensor]
    constants: list[Tensor]
    notes: list[Any]
    own: list[slice]
    """The place of this rank's samples in each part."""
    needs_gradient: bool
    """Whether any rank needs the gradient."""

    def share(self, views: int = 1) -> Share:
        """Return this rank's rows, once each sample has become ``views`` consecutive rows."""
        return Share([slice(run.start * views, run.stop * views) for run in self.own], _add_up)


class _Header(NamedTuple):
    forms: dict[str, _Form]
    note: Any
    needs_gradient: bool


def is_distributed() -> bool:
    return dist.is_available() and dist.is_initialized() and dist.get_world_size() > 1


@torch.compiler.disable  # type: ignore[untyped-decorator]
def gather(read: Callable[[], LocalBatch], settings: Sequence[object]) -> GatheredBatch:
    """Gather every rank's samples. If ``read`` refuses one rank's input, all ranks raise.

    ``settings`` are the loss's numbers, such as τ, of which some may need a gradient.
    """
    try:
        local = read()
    except (ValueError, TypeError) as error:
        _exchange(error)
        raise
    inputs = [*local.parts.values(), *settings]
    learns = any(getattr(value, "requires_grad", False) for value in inputs)
    tensors = {**local.parts, **local.constants}
    forms = {name: (tuple(tensor.shape), tensor.dtype) for name, tensor in tensors.items()}
    headers = _exchange(_Header(forms, local.note, learns and torch.is_grad_enabled()))

    first = next(iter(tensors))
    if not any(header.forms[first][0][0] for header in headers):
        raise ValueError(f"{first} has no samples on any rank")
    rank, parts, own = dist.get_rank(), [], []
    for name, part in local.parts.items():
        pieces = _gather_rows(part.detach(), headers, name)
        if part.shape == pieces[rank].shape:
            # DDP averages over the ranks, and each holds only its own share of the gradient.
            pieces[rank] = pieces[rank] + len(headers) * (part - part.detach())
        start = sum(map(len, pieces[:rank]))
        parts.append(torch.cat(pieces))
        own.append(slice(start, start + len(part)))
    constants = [
        torch.cat(_gather_rows(values.to(parts[0].device), headers, name))
        for name, values in local.constants.items()
    ]
    notes = [header.note for header in headers]
    return GatheredBatch(parts, constants, notes, own, any(h.needs_gradient for h in headers))


def _add_up(tensors: Sequence[Tensor]) -> list[Tensor]:
    packed = torch.cat([tensor.ravel() for tensor in tensors])
    dist.all_reduce(packed)
    pieces = torch.split(packed, [tensor.numel() for tensor in tensors])
    # The first is copied, since a module keeps its summary, and a view would keep the rest too.
    totals = [piece.view_as(tensor) for piece, tensor in zip(pieces, tensors, strict=True)]
    return [totals[0].clone(), *totals[1:]]


def _exchange(own: _Header | Exception) -> list[_Header]:
    received = [own] * dist.get_world_size()
    dist.all_gather_object(received, own)
    for rank, header in enumerate(received):
        if isinstance(header, Exception):
            raise type(header)(f"on rank {rank}: {header}")
    return [header for header in received if isinstance(header, _Header)]


def _gather_rows(own: Tensor, headers: list[_Header], name: str) -> list[Tensor]:
    forms = [header.forms[name] for header in headers]
    filled = [(shape, dtype) for shape, dtype in forms if shape[0]]
    if not filled:
        return [own] * len(forms)
    if len({shape[1:] for shape, _ in filled}) > 1:
        shapes = ", ".join(str(shape) for shape, _ in forms)
        raise ValueError(f"{name} must differ only in length between ranks, got shapes {shapes}")
    dtype = functools.reduce(torch.promote_types, [dtype for _, dtype in filled])
    padded = own.new_zeros(max(shape for shape, _ in filled), dtype=dtype)
    if len(own):
        padded[: len(own)] = own
    # The rows travel as bytes, since no backend takes every type.
    pieces = [torch.empty_like(padded) for _ in forms]
    dist.all_gather([piece.view(torch.uint8) for piece in pieces], padded.view(torch.uint8))
    return [piece[: shape[0]] for piece, (shape, _) in zip(pieces, forms, strict=True)]
