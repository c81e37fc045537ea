"""The samples of one split, and the batches that a run draws from them."""

import contextlib
import hashlib
import math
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
from cl_geometry.core.problem.problem import as_objective
from cl_geometry.core.weights.lazy import Weights
from cl_geometry.core.weights.other_labels import takes_other_labels, with_labels
from cl_geometry.core.weights.placeholders import refuse_code, unlabelled_class
from cl_geometry.core.weights.towers.two_towers import TwoTowerWeights
from cl_geometry.training.objective import ANY_WEIGHTS, VIEWS, Objective

_EMBEDDED_AT_ONCE = 256
_DIGESTED_PAIRS = 2**22


@dataclass(frozen=True, eq=False)
class Split:
    """The checked samples of one split, with the objective's weights for their labels."""

    inputs: NDArray[Any]
    """For two towers these are the queries, followed by the documents."""
    labels: NDArray[Any] | None
    """The labels that the objective is given, unless it takes none."""
    classes: NDArray[Any] | None
    """The classes that a linear probe is to predict, if there are any."""
    weights: Weights

    @classmethod
    def checked(
        cls, data: Any, name: str, objective: Objective, trained: Weights | None = None
    ) -> "Split":
        """Held-out labels get the scheme of the ``trained`` weights, if the objective has none."""
        if objective.name == VIEWS:  # Views need no labels, so any that are given are classes.
            data = (data[0], None, *data[1:][-1:]) if isinstance(data, tuple) else (data, None)
        if not isinstance(data, tuple | list) or len(data) not in (2, 3):
            raise TypeError(f"{name} must be (inputs, labels) or (inputs, labels, classes)")
        source = Source.of(data[0])
        given, classes = (
            in_order_of(y, source, f"{name}'s labels", "its inputs") for y in (*data[1:], None)[:2]
        )
        if isinstance(given, Weights) and objective.name != ANY_WEIGHTS:
            raise TypeError(
                f"{name} has Weights for labels, which need the objective {ANY_WEIGHTS!r}"
            )
        if isinstance(given, TwoTowerWeights):
            return cls(_both_towers(data[0], name, given), None, None, as_objective(given))
        own = (
            in_order_of(data[0], given.source, f"{name}'s inputs", "W")
            if isinstance(given, Weights)
            else data[0]
        )
        if own is not data[0]:
            classes = in_order_of(classes, Source.of(own), f"{name}'s classes", "W")
        inputs, labels = _as_inputs(own, f"{name}'s inputs", 3), None
        if objective.for_classes:
            labels = _storable(given, "labels")
        elif objective.label_kind is not None:
            rows = as_rows(given, f"{name}'s labels")
            labels = rows[:, 0] if rows.shape[1] == 1 else rows
        what = "classes" if classes is not None else "labels"
        classes = given if classes is None and objective.for_classes else classes
        stored = None if classes is None else _storable(classes, what)
        for kind, values in ("labels", labels), ("classes", stored):
            if values is not None and len(values) != len(inputs):
                raise ValueError(f"{name} has {len(inputs)} inputs, but {len(values)} {kind}")
        if classes is not None and not objective.verbatim:
            refuse_code(unlabelled_class(encode_labels(classes)[0]), f"{name}'s {what}")
        if labels is not None:
            return cls(inputs, labels, stored, replace(objective.weights(labels), source=source))
        if objective.name == VIEWS:
            return cls(inputs, None, stored, objective.weights(inputs))
        if trained and takes_other_labels(trained) and not isinstance(given, Weights):
            given = with_labels(trained, given, len(inputs), f"{name}'s labels", objective.verbatim)
        if len(weights := as_objective(given)) != len(inputs):
            raise ValueError(
                f"{name} has {len(inputs)} inputs, but its weights have {len(weights)} rows"
            )
        return cls(inputs, None, stored, weights)

    def __len__(self) -> int:
        return len(self.inputs)

    def fingerprint(self) -> str:
        """Return a digest of the data, so that a run resumes only on its own data."""
        arrays = [own for own in (self.inputs, self.labels, self.classes) if own is not None]
        if self.labels is None:  # Some rows of a large table stand for all of it.
            step = 1 + math.prod(self.weights.table_shape) // _DIGESTED_PAIRS
            table = self.weights.log_table(slice(0, None, step)).astype(np.float32)
            sides = [[side.anchors.number, self.weights.bias or 0.0] for side in self.weights.sides]
            arrays += [self.weights.class_index, table, np.array(sides)]
            if (left_out := self.weights.sides[0].left_out) is not None:
                arrays.append(left_out(slice(0, None, step), slice(None)))
        return f"{len(self)} samples, {digest_of(*arrays)}"

    def inputs_at(self, rows: Indices, like: Tensor) -> Tensor:
        return as_batch(self.inputs[rows], like)


def _as_inputs(value: Any, name: str, least: int) -> NDArray[Any]:
    inputs = as_numbers(value, name)
    if inputs.ndim < 2 or len(inputs) < least or not inputs.size:
        raise ValueError(f"{name} must be (n, ...) with n ≥ {least}, got {inputs.shape}")
    if inputs.dtype.kind == "f":
        blocks = row_blocks(len(inputs), inputs[0].size)
        finite = [np.isfinite(inputs[b]).reshape(-1, inputs[0].size).all(1) for b in blocks]
        if (broken := ~np.concatenate(finite)).any():
            raise ValueError(f"{name} has missing or infinite values in {name_rows(broken)}")
    return inputs


def _both_towers(pair: Any, name: str, weights: Weights) -> NDArray[Any]:
    """One encoder embeds both towers, so their inputs must be alike."""
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise TypeError(f"W has two towers, so {name}'s inputs must be a pair (queries, documents)")
    queries, documents = (
        _as_inputs(
            in_order_of(own, weights.source, f"{name}'s {noun}", "W", tower.samples),
            f"{name}'s {noun}",
            1,
        )
        for own, noun, tower in zip(pair, ("queries", "documents"), weights.towers, strict=True)
    )
    if (len(queries), len(documents)) != weights.shape or queries.shape[1:] != documents.shape[1:]:
        raise ValueError(
            f"{name}'s queries and documents must have {weights.shape[0]:,} and "
            f"{weights.shape[1]:,} rows of one shape, got {queries.shape} and {documents.shape}"
        )
    return np.concatenate([queries, documents])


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
