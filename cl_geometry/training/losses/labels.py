"""A batch's labels, as people hold them, as a tensor with a row for each sample."""

from collections.abc import Sized
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cl_geometry.base.arguments import as_rows
from cl_geometry.base.arrays import Indices, Labels
from cl_geometry.base.labels import encode_labels
from cl_geometry.core.weights.scheme import Scheme
from cl_geometry.core.weights.schemes.classes import SameClass
from cl_geometry.core.weights.schemes.xclr import XCLR
from cl_geometry.core.weights.schemes.y_aware import YAware
from cl_geometry.training.losses.log_weights import labels_name


def as_labels(labels: Any, scheme: Scheme, samples: int) -> Tensor:
    """A tensor stays on its device, and only its shape is looked at."""
    name = labels_name(scheme)
    rows = labels.detach() if isinstance(labels, Tensor) else _from_host(labels, scheme)
    shape, rows = tuple(rows.shape), rows[:, None] if rows.ndim == 1 else rows
    if rows.is_complex():
        raise TypeError(f"{name} must hold real numbers, got {rows.dtype}")
    if isinstance(scheme, SameClass) and rows.shape[1:] != (1,):
        raise ValueError(
            f"labels must have shape ({samples},) or ({samples}, 1), got {shape}; "
            "for one-hot rows pass their argmax"
        )
    class_ids = isinstance(scheme, XCLR) and len(shape) == 1 and samples > 0  # an easy slip
    if rows.ndim != 2 or not rows.shape[1] or class_ids:
        vector = f"({samples},) or " if isinstance(scheme, YAware) else ""
        raise ValueError(f"{name} must have shape {vector}({samples}, m), got {shape}")
    _require_length(name, len(rows), samples)
    if isinstance(scheme, YAware) and samples:
        scheme.require_columns(rows.shape[1])
    return rows


def as_classes(labels: Any, samples: int) -> tuple[Labels, Indices] | None:
    """The distinct labels and each sample's index among them, or None for no samples."""
    classes = None if _is_empty(labels) else encode_labels(labels)
    _require_length("labels", 0 if classes is None else len(classes[1]), samples)
    return classes


@torch.compiler.disable  # type: ignore[untyped-decorator]
def _from_host(labels: Any, scheme: Scheme) -> Tensor:
    if _is_empty(labels):
        return torch.empty(0, 1)
    if isinstance(scheme, SameClass):
        return torch.from_numpy(encode_labels(labels)[1])
    rows = as_rows(labels, labels_name(scheme), nonzero=isinstance(scheme, XCLR))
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
