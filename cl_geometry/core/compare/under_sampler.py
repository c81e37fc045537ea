"""The loss and the optimum of a model that was trained on the batches of a sampler."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from cl_geometry.base import limits
from cl_geometry.base.arrays import Floats, Indices
from cl_geometry.core.compare.placing import moved
from cl_geometry.core.design.batches.batching import FITTED_BATCHES, checked_batches
from cl_geometry.core.design.batches.drawn import ScoredBatches
from cl_geometry.core.design.batches.optimum import batch_optimum
from cl_geometry.core.geometry.result import Geometry
from cl_geometry.core.problem.block_embedding import BlockEmbedding
from cl_geometry.core.scoring.estimate import Estimate

_MOST_BATCHES = 200  # Z and the optimum are scored on the same ones, so few give a sharp excess.


@dataclass(frozen=True, eq=False)
class UnderSampler:
    scored: ScoredBatches
    floor: float

    @classmethod
    def checked(cls, geometry: Geometry, batch_size: Any, sampler: Any, per_class: Any) -> Self:
        if geometry.weights.tower_count > 1:
            raise ValueError("compare takes a sampler for one tower; for two, see loss_range")
        limits.require_fits("Z", len(geometry.weights), geometry.dim, "compare with no sampler")
        weights, batching = checked_batches(geometry.weights, batch_size, 1, sampler, per_class, 0)
        problem = replace(geometry.problem, weights=weights)
        scored = ScoredBatches.drawn(problem, batching, geometry.seed, FITTED_BATCHES)
        if len(scored.batches) > _MOST_BATCHES:
            scored = replace(scored, batches=scored.batches[:_MOST_BATCHES], are_all=False)
        scored, floors = scored.with_anchors()
        return cls(scored, float(floors.mean()))

    def optimum(self, whole: Geometry) -> Geometry:
        """Move the optimum of the whole set to where these batches would have it."""
        problem = replace(self.scored.problem, dim=whole.dim)
        points = batch_optimum(replace(self.scored, problem=problem), whole.options).embedding
        return whole if points is None else moved(whole, points)

    def gaps(self, geometry: Geometry) -> Floats:
        return self.scored.gaps(geometry.solution.embedding)

    def gaps_at(self, points: Floats, point_of_sample: Indices) -> Floats:
        return self.scored.gaps(BlockEmbedding.of_points(points, point_of_sample))

    def mean(self, gaps: Floats) -> float:
        if self.scored.is_exact:
            return float(gaps.mean())
        return Estimate(float(gaps.mean()), float(np.std(gaps, ddof=1)) / math.sqrt(len(gaps)))
