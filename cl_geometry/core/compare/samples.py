"""``Samples``: one set of a user's embeddings, checked against a geometry and the training set."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cl_geometry.base.arrays import Array, Indices, row_blocks
from cl_geometry.base.matching import row_order
from cl_geometry.base.source import Source, is_count
from cl_geometry.base.wording import listed
from cl_geometry.core.geometry.result import Geometry
from cl_geometry.core.problem.problem import as_objective
from cl_geometry.core.scoring.checking import as_points, as_towers, require_one_tower
from cl_geometry.core.weights.lazy import Weights
from cl_geometry.core.weights.other_labels import require_labels, with_labels

_SAME_VECTOR = 2e-3  # Two saved copies of a vector may differ by float16's rounding.
_REMEDY = "give samples that the encoder was not trained on"
_OTHER_SAMPLES = "; if they are other samples, such as a validation set, pass theirs as labels="


@dataclass(frozen=True, eq=False)
class Samples:
    """A checked embedding, with the weights of its labels if they are not the geometry's."""

    towers: tuple[Array, ...]
    weights: Weights | None
    ids: Sequence[str] | None
    name: str  # what messages call its labels
    rows: Indices | None = None  # each sample's row in its file, if some rows were left out

    @classmethod
    def checked(
        cls, Z: Any, labels: Any, geometry: Geometry, name: str, labels_name: str, verbatim: bool
    ) -> "Samples":
        spherical, own = geometry.problem.similarity.spherical, Source.of(Z)
        own_ids = own.ids if own else None
        if labels is None:
            towers = as_towers(Z, geometry.weights, spherical, _OTHER_SAMPLES, name)
            return cls(towers, None, geometry.ids or own_ids, labels_name)
        require_labels(geometry.weights, labels_name)
        points = as_points(require_one_tower(Z), name, spherical)
        weights = with_labels(geometry.weights, labels, len(points), labels_name, verbatim)
        if own and weights.source:
            order = row_order(weights.source.ids, own.ids, labels_name, name)
            weights = weights if order is None else weights[order]
        ids = own_ids or (weights.source.ids if weights.source else None)
        try:
            return cls((points,), as_objective(weights), ids, labels_name)
        except ValueError as error:
            raise ValueError(f"{labels_name} define no loss: {error}") from error

    @property
    def width(self) -> int:
        return int(self.towers[0].shape[1])

    def require_held_out_from(self, trained: "Samples") -> None:
        if self.width != trained.width:
            raise ValueError(
                f"the held-out embedding has {self.width:,} columns, but the first has "
                f"{trained.width:,}; both must come from one encoder"
            )
        _refuse_overlap(trained.towers[0], self.towers[0], trained.ids, self.ids)


def _refuse_overlap(
    trained: Array, held_out: Array, ids: Sequence[str] | None, held_out_ids: Sequence[str] | None
) -> None:
    """Raise if a sample is in both sets, which takes the same id and the same vector.

    An id alone shows nothing, as each split may number its own rows. Nor does one vector, as real
    data has duplicates and a class may collapse to a point. So most of the ids that both sets
    have must come with the same vector. With no ids, most of the held-out vectors must each be
    those of a single training sample.
    """
    if ids and held_out_ids and not (is_count([*ids]) and is_count([*held_out_ids])):
        row_of = dict(zip(ids, range(len(ids)), strict=True))
        shared = [(row_of[one], row) for row, one in enumerate(held_out_ids) if one in row_of]
        same = []
        for block in row_blocks(len(shared), trained.shape[1]):
            old, new = np.transpose(shared[block])
            first, second = trained[old].astype(np.float64), held_out[new]
            errors, sizes = (np.linalg.norm(rows, axis=1) for rows in (first - second, first))
            same += [held_out_ids[row] for row in new[errors <= _SAME_VECTOR * sizes]]
        if 2 * len(same) > len(shared):
            raise ValueError(
                f"{len(same):,} of the {len(held_out):,} held-out samples are training ones, with "
                f"the same ids and the same vectors: {listed(same)}; {_REMEDY}"
            )
    keys, counts = np.unique(_keys(trained), return_counts=True)
    if 2 * (copies := np.isin(_keys(held_out), keys[counts == 1]).sum()) > len(held_out):
        raise ValueError(
            f"{copies:,} of the {len(held_out):,} held-out vectors are exactly those of training "
            f"samples; {_REMEDY}"
        )


def _keys(points: Array) -> Array:
    """Hash each row's bits in float32, with integer sums that no order of addition can change."""
    salts = np.random.default_rng(0).integers(2**63, size=points.shape[1], dtype=np.uint64)
    with np.errstate(over="ignore"):
        blocks = (points[rows].astype(np.float32, "C") for rows in row_blocks(*points.shape))
        return np.concatenate([block.view(np.uint32) @ (2 * salts + 1) for block in blocks])
