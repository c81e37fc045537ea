"""Embeddings as points whose products, or distances, are the logits."""

import torch
from torch import Tensor


def as_views(*views: object) -> Tensor:
    """Return (batch, views, d) in at least float32, from such a tensor or from (batch, d) views."""
    tensors = []
    for place, view in enumerate(views):
        name = "z" if len(views) == 1 else f"z{place + 1}"
        if not isinstance(view, Tensor) or view.is_complex():
            received = view.dtype if isinstance(view, Tensor) else type(view).__name__
            raise TypeError(f"{name} must be a tensor of real numbers, got {received}")
        if view.ndim not in ((2, 3) if len(views) == 1 else (2,)) or 0 in view.shape[1:]:
            expected = "(batch, d) or (batch, views, d)" if len(views) == 1 else "(batch, d)"
            raise ValueError(f"{name} must be {expected}, got {tuple(view.shape)}")
        tensors.append(view.to(torch.promote_types(view.dtype, torch.float32)))
        if view.shape != tensors[0].shape:
            raise ValueError(
                f"{name} must have the shape of z1, {tuple(tensors[0].shape)}, "
                f"got {tuple(view.shape)}"
            )
    z = tensors[0] if len(tensors) == 1 else torch.stack(tensors, dim=1)
    return z if z.ndim == 3 else z[:, None]


def unit_rows(rows: Tensor, zero: float = 0.0) -> Tensor:
    """Scale rows of any magnitude to length 1. Each entry of a zero row becomes ``zero``."""
    largest = rows.detach().abs().amax(dim=1, keepdim=True)
    blank = largest == 0
    rows = rows / torch.where(blank, 1, largest)  # so that no square overflows or underflows
    lengths = torch.linalg.vector_norm(rows, dim=1, keepdim=True)
    unit: Tensor = rows / torch.where(blank, 1 + zero, lengths)
    return unit


def scaled_points(rows: Tensor, metric: str, temperature: float | Tensor) -> Tensor:
    """Return x whose logits are x_i·x_j under cosine, and -‖x_i - x_j‖²/2 under euclidean."""
    if isinstance(temperature, Tensor):
        temperature = temperature.reshape(()).to(rows.dtype)
    if metric == "cosine":
        return unit_rows(rows) * temperature**-0.5
    centred = rows - rows.detach().mean(dim=0)  # a far origin would cost digits
    return centred * (temperature / 2) ** -0.5
