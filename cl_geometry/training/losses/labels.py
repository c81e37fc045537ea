"""Convert a batch's labels, in any form that a user may hold them, to a tensor of rows."""

from collections.abc import Sized
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cl_geometry.base.arrays import Indices, Labels
from cl_geometry.base.labels import encode_labels
from cl_geometry.core.weights.scheme import LabelKind, Scheme
from cl_geometry.training.losses.log_weights import labels_name, read_labels


def as_labels(labels: Any, scheme: Scheme, samples: int) -> Tensor:
    """Return a row for each sample. A tensor stays on its device, and only its shape is checked."""
    kind, name = scheme.label_kind, labels_name(scheme.label_kind)
    rows = labels.detach() if isinstance(labels, Tensor) else _from_host(labels, kind)
    shape, rows = tuple(rows.shape), rows[:, None] if rows.ndim == 1 else rows
    if rows.is_complex():
        raise TypeError(f"{name} must hold real numbers, got {rows.dtype}")
    if kind is LabelKind.CLASS and rows.shape[1:] != (1,):
        raise ValueError(
            f"labels must have shape ({samples},) or ({samples}, 1), got {shape}; "
            "for one-hot rows pass their argmax"
        )
    class_ids = kind is LabelKind.DIRECTION and len(shape) == 1 and samples > 0  # a common mistake
    if rows.ndim != 2 or not rows.shape[1] or class_ids:
        vector = f"({samples},) or " if kind is LabelKind.MEASURES else ""
        raise ValueError(f"{name} must have shape {vector}({samples}, m), got {shape}")
    _require_length(name, len(rows), samples)
    if samples and hasattr(scheme, "require_columns"):
        scheme.require_columns(rows.shape[1])
    return rows


def as_classes(labels: Any, samples: int) -> tuple[Labels, Indices] | None:
    """Return the distinct labels and each sample's index among them, or None for no samples."""
    classes = None if _is_empty(labels) else encode_labels(labels)
    _require_length("labels", 0 if classes is None else len(classes[1]), samples)
    return classes


@torch.compiler.disable  # type: ignore[untyped-decorator]
def _from_host(labels: Any, kind: LabelKind) -> Tensor:
    if _is_empty(labels):
        return torch.empty(0, 1)
    rows = read_labels(labels, kind)
    if kind is LabelKind.CLASS:
        return torch.from_numpy(rows)
    copy = np.array(rows, dtype=np.float32 if rows.dtype == np.float32 else np.float64)
    return torch.from_numpy(copy[:, 0] if np.ndim(labels) == 1 and copy.shape[1] == 1 else copy)


def _is_empty(labels: Any) -> bool:
    return isinstance(labels, Sized) and getattr(labels, "ndim", 1) > 0 and not len(labels)


def _require_length(name: str, length: int, samples: int) -> None:
    if length != samples:
        hint = ""
        if 0 < length < samples and samples % length == 0:
            hint = "; for several views of each sample, pass z as (batch, views, d)"
        raise ValueError(f"z has {samples} samples, but {name} has {length}{hint}")
