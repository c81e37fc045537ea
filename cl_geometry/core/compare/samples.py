"""``Samples``: one set of a user's embeddings, checked against a geometry."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from cl_geometry.base.arrays import Array, Indices
from cl_geometry.base.matching import row_order
from cl_geometry.base.source import Source
from cl_geometry.core.compare.overlap import refuse_overlap
from cl_geometry.core.geometry.result import Geometry
from cl_geometry.core.problem.problem import as_objective
from cl_geometry.core.scoring.checking import as_points, as_towers, require_one_tower
from cl_geometry.core.weights.lazy import Weights
from cl_geometry.core.weights.other_labels import require_labels, with_labels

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
        refuse_overlap(trained.towers[0], self.towers[0], trained.ids, self.ids)
