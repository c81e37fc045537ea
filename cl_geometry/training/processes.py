"""The processes of one run: one, or those that ``torchrun`` started."""

import atexit
import os
from collections.abc import Iterable
from typing import TypeVar

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor

from cl_geometry.base.arrays import Indices
from cl_geometry.training.losses.ranks import is_distributed

Value = TypeVar("Value")


def rank() -> int:
    return dist.get_rank() if is_distributed() else 0


def world_size() -> int:
    return dist.get_world_size() if is_distributed() else 1


def in_rank_order(batch: Indices) -> Indices:
    """Order a batch as the losses gather it, with each rank's share in turn."""
    step = own_share().step
    return np.concatenate([batch[start::step] for start in range(step)])


def own_share() -> slice:
    """Return the rows of a batch that this process takes."""
    return slice(rank(), None, world_size())


def start(device: str | torch.device) -> torch.device:
    """Return this process's device, and join torchrun's others unless the caller has done so."""
    chosen = _as_device(device)
    if int(os.environ.get("WORLD_SIZE", 1)) > 1 and not dist.is_initialized():
        if chosen.type == "cuda":
            torch.cuda.set_device(chosen)
        dist.init_process_group("nccl" if chosen.type == "cuda" else "gloo")
        atexit.register(lambda: dist.is_initialized() and dist.destroy_process_group())
    return chosen


def _as_device(device: str | torch.device) -> torch.device:
    """Check a device. "auto" is a GPU if there is one, and under torchrun each process's own."""
    if device == "auto":
        device = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        chosen = torch.device(device)
        if chosen.type == "cuda" and chosen.index is None:
            chosen = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
        torch.zeros(1, device=chosen).item()
    except (RuntimeError, AssertionError, ImportError) as error:  # the type varies by backend
        cause = str(error).splitlines()[0]
        raise ValueError(f"device {str(device)!r} cannot be used: {cause}") from error
    return chosen


def copy_from_first(tensors: Iterable[Tensor]) -> None:
    for tensor in tensors if is_distributed() else ():
        shared = tensor.detach().contiguous()
        dist.broadcast(shared, src=0)
        tensor.detach().copy_(shared)


def of_first(value: Value, device: torch.device) -> Value:
    """Return rank 0's value on every rank."""
    shared = [value]
    if is_distributed():
        dist.broadcast_object_list(shared, src=0, device=device)
    return shared[0]


def average_gradients(parameters: list[Tensor]) -> None:
    """Average the gradients over the ranks, as DDP does, however the model was called."""
    if not is_distributed():
        return
    gradients = [torch.zeros_like(p) if p.grad is None else p.grad for p in parameters]
    flat = torch.cat([gradient.reshape(-1) for gradient in gradients])
    dist.all_reduce(flat)
    pieces = torch.split(flat / world_size(), [parameter.numel() for parameter in parameters])
    for parameter, gradient, piece in zip(parameters, gradients, pieces, strict=True):
        parameter.grad = gradient.copy_(piece.view(gradient.shape))
