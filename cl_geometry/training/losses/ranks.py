"""One batch that is spread over the processes of ``torch.distributed``.

All communication happens in the forward pass, so no rank can be left waiting in backward.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor

from cl_geometry.base.arrays import Indices, Labels
from cl_geometry.base.labels import encode_labels, object_array
from cl_geometry.training.losses.kernel import Sums

_Layout = tuple[tuple[int, ...], torch.dtype]  # a tensor's shape and type


class LocalBatch(NamedTuple):
    """A rank's samples, with class labels, real-valued labels or neither."""

    z: Tensor
    classes: tuple[Labels, Indices] | None = None
    values: Tensor | None = None


class GatheredBatch(NamedTuple):
    """The samples of all ranks together, in rank order."""

    z: Tensor
    labels: Tensor | None
    own: slice
    """The place of this rank's samples among them."""
    needs_gradient: bool
    """Whether any rank needs the gradient."""


class _Header(NamedTuple):
    layouts: list[_Layout]
    classes: tuple[Labels, Indices] | None
    needs_gradient: bool


def is_distributed() -> bool:
    return dist.is_available() and dist.is_initialized() and dist.get_world_size() > 1


def gather(read: Callable[[], LocalBatch], learns_temperature: bool) -> GatheredBatch:
    """Gather every rank's samples. If ``read`` refuses one rank's input, all ranks raise."""
    try:
        local = read()
    except (ValueError, TypeError) as error:
        _exchange(error)
        raise
    tensors = [local.z] if local.values is None else [local.z, local.values]
    needs_gradient = torch.is_grad_enabled() and (local.z.requires_grad or learns_temperature)
    layouts = [(tuple(tensor.shape), tensor.dtype) for tensor in tensors]
    headers = _exchange(_Header(layouts, local.classes, needs_gradient))

    rank, world = dist.get_rank(), len(headers)
    pieces = _gather_rows(local.z.detach(), [header.layouts[0] for header in headers], "z")
    if len(local.z) or local.z.shape[1:] == pieces[rank].shape[1:]:
        # DDP averages over the ranks, and each holds only its own share of the gradient.
        pieces[rank] = pieces[rank] + world * (local.z - local.z.detach())
    first = sum(map(len, pieces[:rank]))

    labels = None
    if local.values is not None:
        values = local.values.to(local.z.device)
        labels = torch.cat(_gather_rows(values, [h.layouts[1] for h in headers], "the labels"))
    elif classes := [header.classes for header in headers if header.classes is not None]:
        labels = _shared_ids(classes)
    own = slice(first, first + len(local.z))
    return GatheredBatch(torch.cat(pieces), labels, own, any(h.needs_gradient for h in headers))


def add_across_ranks(sums: Sums) -> Sums:
    packed = torch.cat([sums.totals, sums.gradient.ravel()])
    dist.all_reduce(packed)
    totals, gradient = packed.tensor_split([len(sums.totals)])
    return Sums(totals, gradient.view_as(sums.gradient))


def _exchange(own: _Header | Exception) -> list[_Header]:
    received = [own] * dist.get_world_size()
    dist.all_gather_object(received, own)
    for rank, header in enumerate(received):
        if isinstance(header, Exception):
            raise type(header)(f"on rank {rank}: {header}")
    return [header for header in received if isinstance(header, _Header)]


def _gather_rows(own: Tensor, layouts: list[_Layout], name: str) -> list[Tensor]:
    filled = [(shape, dtype) for shape, dtype in layouts if shape[0]]
    if not filled:
        raise ValueError("z has no samples on any rank")
    if len({shape[1:] for shape, _ in filled}) > 1:
        shapes = ", ".join(str(shape) for shape, _ in layouts)
        raise ValueError(f"{name} must differ only in length between ranks, got shapes {shapes}")
    dtype = functools.reduce(torch.promote_types, [dtype for _, dtype in filled])
    padded = own.new_zeros(max(shape for shape, _ in filled), dtype=dtype)
    if len(own):
        padded[: len(own)] = own
    # The rows travel as bytes, since no backend takes every type.
    pieces = [torch.empty_like(padded) for _ in layouts]
    dist.all_gather([piece.view(torch.uint8) for piece in pieces], padded.view(torch.uint8))
    return [piece[: shape[0]] for piece, (shape, _) in zip(pieces, layouts, strict=True)]


def _shared_ids(parts: list[tuple[Labels, Indices]]) -> Tensor:
    """Give each class one number on all ranks, each of which has numbered its own classes."""
    _, ids = encode_labels(object_array([label for names, _ in parts for label in names.tolist()]))
    starts = np.cumsum([0] + [len(names) for names, _ in parts])
    shared = [ids[start + index] for start, (_, index) in zip(starts, parts, strict=False)]
    return torch.from_numpy(np.concatenate(shared))[:, None]
