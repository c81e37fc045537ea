"""Cheaper variants of a model: its leading columns, and its coordinates in fewer bits."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cl_geometry.base.arguments import as_choice, as_integer, as_rows
from cl_geometry.base.arrays import Array, row_blocks
from cl_geometry.core.scoring.embedding import Embedding
from cl_geometry.core.scoring.evaluation.subject import Subject

PRECISIONS = ("float16", "int8", "binary")


def as_dims(dims: Any) -> list[int]:
    return sorted(
        {as_integer(dim, "dims") for dim in np.ravel(() if dims is None else dims).tolist()}
    )[::-1]


def as_precisions(precisions: Any) -> list[str]:
    given = [precisions] if isinstance(precisions, str) else precisions or ()
    return [*dict.fromkeys(as_choice(one, "precision", PRECISIONS) for one in given)]


def variants(
    name: str, subject: Subject, dims: Sequence[int], precisions: Sequence[str]
) -> Iterator[tuple[str, Subject]]:
    """Yield the model as it is, and then at each smaller width and each precision."""
    width = subject.embedding.towers[0].shape[1]
    for dim in [width, *(dim for dim in dims if dim < width)]:
        for precision in None, *precisions:
            changes = [f"first {dim}"] * (dim < width) + [*filter(None, [precision])]
            own = f"{name} ({', '.join(changes)})" if changes else name
            yield own, _reduced(subject, dim, precision, own) if changes else subject


def _reduced(subject: Subject, dim: int, precision: str | None, name: str) -> Subject:
    embeddings = [own for own in (subject.embedding, subject.gallery) if own]
    arrays = [tower[:, :dim] for own in embeddings for tower in own.towers]
    blocks = (array[rows] for array in arrays for rows in row_blocks(*array.shape))
    largest = max(float(np.abs(block * 1.0).max()) for block in blocks) if precision else 0.0

    def reduced(embedding: Embedding) -> Embedding:
        towers = (_rounded(tower[:, :dim], precision, largest) for tower in embedding.towers)
        nonzero = embedding.similarity.spherical
        return replace(
            embedding, towers=tuple(as_rows(own, name, nonzero=nonzero) for own in towers)
        )

    gallery = reduced(subject.gallery) if subject.gallery else None
    return replace(subject, embedding=reduced(subject.embedding), gallery=gallery)


def _rounded(points: Array, precision: str | None, largest: float) -> Array:
    """Return the values that would be stored. Bytes span the model's largest coordinate."""
    if precision is None:
        return points
    stored = np.empty(points.shape, np.float16 if precision == "float16" else np.int8)
    for rows in row_blocks(*points.shape):
        if precision == "binary":
            stored[rows] = np.where(points[rows] > 0, 1, -1)
        elif precision == "int8":
            stored[rows] = np.rint(points[rows].astype(np.float64) * (127 / (largest or 1)))
        else:
            with np.errstate(over="ignore"):  # The check of the rows then names any that overflow.
                stored[rows] = points[rows]
    return stored
