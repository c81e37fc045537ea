"""Check the embeddings that a loss is given, and widen them to at least float32."""

import torch
from torch import Tensor


def as_views(*views: object) -> Tensor:
    """Return (batch, views, d), from such a tensor or from (batch, d) views."""
    tensors = []
    for place, view in enumerate(views):
        name = "z" if len(views) == 1 else f"z{place + 1}"
        tensors.append(as_floats(view, name, "(batch, views, d)" if len(views) == 1 else None))
        if tensors[-1].shape != tensors[0].shape:
            raise ValueError(
                f"{name} must have the shape of z1, {tuple(tensors[0].shape)}, "
                f"got {tuple(tensors[-1].shape)}"
            )
    z = tensors[0] if len(tensors) == 1 else torch.stack(tensors, dim=1)
    return z if z.ndim == 3 else z[:, None]


def as_towers(u: object, v: object, negatives: object = None) -> list[Tensor]:
    """Return u, v and any negatives, as matrices of one width on one device."""
    if v is None:
        raise TypeError(
            "two towers need two tensors, u and v, but v is missing; pass them as loss(u, v)"
        )
    towers = {"u": as_floats(u, "u"), "v": as_floats(v, "v")}
    if negatives is not None:
        towers["negatives"] = as_floats(negatives, "negatives", "(batch, k, d)").flatten(0, -2)
    first = towers["u"]
    for name, rows in towers.items():
        if rows.shape[1] != first.shape[1]:
            raise ValueError(
                f"u has {first.shape[1]} columns, but {name} has {rows.shape[1]}; "
                "project both towers to one width"
            )
        if rows.device != first.device:
            raise ValueError(f"u is on {first.device}, but {name} is on {rows.device}")
    return list(towers.values())


def as_pairs(u: object, v: object, negatives: object = None) -> list[Tensor]:
    """Return the towers as ``as_towers`` does, where row i of u and of v are one pair."""
    towers = as_towers(u, v, negatives)
    if len(towers[0]) != len(towers[1]):
        raise ValueError(
            f"u has {len(towers[0])} rows, but v has {len(towers[1])}, and row i of each must be "
            "one pair; pass further rows of v as CLIPLoss's negatives, or use WeightedInfoNCELoss"
        )
    return towers


def as_floats(value: object, name: str, other_shape: str | None = None) -> Tensor:
    """Check a tensor of shape (batch, d), or of ``other_shape``, which has three axes."""
    if not isinstance(value, Tensor) or value.is_complex():
        received = value.dtype if isinstance(value, Tensor) else type(value).__name__
        raise TypeError(f"{name} must be a tensor of real numbers, got {received}")
    if value.ndim not in ((2, 3) if other_shape else (2,)) or 0 in value.shape[1:]:
        expected = f"(batch, d) or {other_shape}" if other_shape else "(batch, d)"
        raise ValueError(f"{name} must be {expected}, got {tuple(value.shape)}")
    return value if value.dtype == torch.float64 else value.float()


def as_mask(value: object, shape: tuple[int, ...], meaning: str, like: Tensor) -> Tensor:
    """Check ``exclude``, whose axes are as ``meaning`` says, and move it beside the embeddings."""
    mask = value if isinstance(value, Tensor) else torch.as_tensor(value)
    if mask.dtype != torch.bool:
        raise TypeError(
            f"exclude must hold booleans, with True for a pair that is left out, got {mask.dtype}"
        )
    if tuple(mask.shape) != shape:
        raise ValueError(f"exclude must have shape {shape}, {meaning}, got {tuple(mask.shape)}")
    return mask.to(like.device, non_blocking=like.device.type == "cuda")
