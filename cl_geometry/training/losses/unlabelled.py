"""Refuse a batch whose labels have a code for "unlabelled", on any device and when compiled."""

import functools
import math

import torch
from torch import Tensor

from cl_geometry.core.weights import placeholders
from cl_geometry.training.losses.report import Monitor


def refuse_code(code: float | None, name: str) -> None:
    if name.endswith("ids"):
        placeholders.refuse_missing_id(code, name)
    elif code is not None:
        placeholders.refuse_code(code, name, f"ignore_label={code:.0f}")


def watch_labels(rows: Tensor, name: str, are_classes: bool, monitor: Monitor) -> None:
    """Check labels of shape (n, m). On a GPU the error comes once they have reached the host."""
    if torch.compiler.is_compiling():
        fault, earlier = _fault(rows, name, are_classes), monitor.label_fault
        monitor.label_fault = fault if earlier is None else fault + earlier.to(fault)
    else:
        monitor.checks.add(rows, functools.partial(_inspect, name=name, are_classes=are_classes))


def _inspect(rows: Tensor, name: str, are_classes: bool) -> None:
    if not (rows.numel() and rows.dtype.is_signed and rows.min() < 0):
        return
    values = rows.double().numpy()
    if are_classes:
        refuse_code(placeholders.unlabelled_class(values), name)
    else:
        refuse_code(placeholders.unlabelled_measure(values, is_batch=True), name)


@torch.library.custom_op("cl_geometry::label_fault", mutates_args=())
def _fault(rows: Tensor, name: str, are_classes: bool) -> Tensor:
    """Raise for a code. A GPU's graph may be replayed with no Python, so there it gives a NaN."""
    zero = rows.new_zeros((), dtype=torch.float32)
    if rows.is_cpu:
        _inspect(rows, name, are_classes)
        return zero
    marked = (placeholders.class_codes if are_classes else placeholders.far_codes)(rows.float())
    return zero.masked_fill_(marked.any(), math.nan)


@_fault.register_fake
def _(rows: Tensor, name: str, are_classes: bool) -> Tensor:
    return rows.new_empty((), dtype=torch.float32)
