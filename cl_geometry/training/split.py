"""The samples of one split, and the batches that a run draws from them."""

import contextlib
import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from cl_geometry.base.arguments import as_numbers, as_rows
from cl_geometry.base.arrays import Indices, row_blocks
from cl_geometry.base.labels import encode_labels
from cl_geometry.base.matching import in_order_of
from cl_geometry.base.source import Source
from cl_geometry.base.wording import name_rows
from cl_geometry.core.weights.lazy import Weights
from cl_geometry.core.weights.placeholders import refuse_code, unlabelled_class
from cl_geometry.training.objective import Objective

_EMBEDDED_AT_ONCE = 256


@dataclass(frozen=True, eq=False)
class Split:
    """The checked samples of one split, with the objective's weights for their labels."""

    inputs: NDArray[Any]
    labels: NDArray[Any]
    """The labels that the objective is given."""
    classes: NDArray[Any] | None
    """The classes that a linear probe is to predict, if there are any."""
    weights: Weights
    loss_labels: NDArray[Any]
    """The labels as numbers for the loss, in which each class is its index."""

    @classmethod
    def checked(cls, data: Any, name: str, objective: Objective) -> "Split":
        if not isinstance(data, tuple | list) or len(data) not in (2, 3):
            raise TypeError(f"{name} must be (inputs, labels) or (inputs, labels, classes)")
        source = Source.of(data[0])
        data = (
            data[0],
            *(in_order_of(y, source, f"{name}'s labels", "its inputs") for y in data[1:]),
        )
        inputs = as_numbers(data[0], f"{name}'s inputs")
        if inputs.ndim < 2 or len(inputs) < 3 or not inputs.size:
            raise ValueError(f"{name}'s inputs must be (n, ...) with n ≥ 3, got {inputs.shape}")
        if inputs.dtype.kind == "f":
            blocks = row_blocks(len(inputs), inputs[0].size)
            finite = [np.isfinite(inputs[b]).reshape(-1, inputs[0].size).all(1) for b in blocks]
            if (broken := ~np.concatenate(finite)).any():
                where = name_rows(broken)
                raise ValueError(f"{name}'s inputs has missing or infinite values in {where}")
        if objective.for_classes:
            labels = _storable(data[1], "labels")
        else:
            rows = as_rows(data[1], f"{name}'s labels")
            labels = rows[:, 0] if rows.shape[1] == 1 else rows
        classes = labels if objective.for_classes else None
        classes = _storable(data[2], "classes") if len(data) == 3 else classes
        for what, values in (("labels", labels), ("classes", classes)):
            if values is not None and len(values) != len(inputs):
                raise ValueError(f"{name} has {len(inputs)} inputs, but {len(values)} {what}")
        if classes is not None and not objective.verbatim:
            given = encode_labels(data[-1])[0]  # Mixed types have become text in `classes`.
            refuse_code(unlabelled_class(given), f"{name}'s {'classes' if data[2:] else 'labels'}")
        weights = replace(objective.weights(labels), source=source)
        numbers = weights.class_index if objective.for_classes else labels
        return cls(inputs, labels, classes, weights, numbers)

    def __len__(self) -> int:
        return len(self.inputs)

    def fingerprint(self) -> str:
        """Return a digest of the data, so that a run resumes only on its own data."""
        arrays = [own for own in (self.inputs, self.labels, self.classes) if own is not None]
        return f"{len(self)} samples, {digest_of(*arrays)}"

    def inputs_at(self, rows: Indices, like: Tensor) -> Tensor:
        return as_batch(self.inputs[rows], like)

    def labels_at(self, rows: Indices) -> Tensor:
        return torch.from_numpy(self.loss_labels[rows])


def digest_of(*arrays: NDArray[Any]) -> str:
    digest = hashlib.sha256()
    for values in arrays:
        for block in row_blocks(len(values), values[0].size):
            digest.update(np.ascontiguousarray(values[block]).tobytes())
    return digest.hexdigest()[:12]


def as_batch(rows: NDArray[Any], like: Tensor) -> Tensor:
    """Move rows to the device of ``like``. Bytes are scaled to [0, 1], and ids are kept."""
    inputs = torch.from_numpy(rows)
    if inputs.is_floating_point():  # The cast comes first, since Apple's MPS has no float64.
        return inputs.to(like.dtype).to(like.device)
    inputs = inputs.to(like.device)
    return inputs.to(like.dtype) / 255 if inputs.dtype == torch.uint8 else inputs


@contextlib.contextmanager
def in_mode(model: nn.Module, training: bool) -> Iterator[None]:
    """Try out a user's model with no gradient, and then give each layer its own mode back."""
    modes = [(layer, layer.training) for layer in model.modules()]
    try:
        with torch.no_grad():
            model.train(training)
            yield
    finally:
        for layer, mode in modes:
            layer.training = mode


@torch.no_grad()
def embedded(
    embed: Callable[[NDArray[Any]], Tensor], rows: NDArray[Any], at_once: int | None = None
) -> NDArray[Any]:
    """Embed the rows a block at a time, and gather the results in float32 or wider."""
    step = at_once or _EMBEDDED_AT_ONCE
    blocks = map(embed, np.split(rows, range(step, len(rows), step)))
    return torch.cat(
        [z.to("cpu", torch.promote_types(z.dtype, torch.float32)) for z in blocks]
    ).numpy()


def _storable(labels: Any, name: str) -> NDArray[Any]:
    """Convert labels to numbers or text, which a file can hold without pickling."""
    classes, index = encode_labels(labels, name)
    if classes.dtype.kind == "O":
        classes = np.array([repr(label) for label in classes])
    return classes[index]
