"""``compare``: how close an embedding came to the optimum, and what is to blame for the rest."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cl_geometry.base import limits, tolerances
from cl_geometry.base.arrays import Floats, means_by, squared_norms
from cl_geometry.base.budget import Budget
from cl_geometry.core.compare.loss import as_embedding
from cl_geometry.core.compare.r2 import Moments, Rows
from cl_geometry.core.distance.analysis import analyse
from cl_geometry.core.distance.verdict import dimensions
from cl_geometry.core.geometry.result import Geometry, as_geometry, nats
from cl_geometry.core.problem.pairwise import Pairs, standard_error_of, total
from cl_geometry.core.realize import answer
from cl_geometry.core.solvers.limited import Search
from cl_geometry.core.solvers.options import Request


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """A learned embedding beside the optimum: ``entropic_gap = gap + dimension_cost + excess``.

    An r² is None where the optimum has no variance to explain.
    """

    loss: float
    entropic_bound: float
    entropic_gap: float
    gap: float
    """The objective's own: what is left at its optimum."""
    dimension_cost: float
    """What the optimum loses by being no wider than the embedding."""
    excess: float
    """What training left. It can be negative if ``optimum`` is not certified, or is narrower."""
    standard_error: float
    """Of ``excess``: 0 unless the losses had too many pairs to sum, and were estimated."""
    similarity_r2: float | None
    procrustes_r2: float | None
    nearest_similarity_r2: float | None
    """Against the optimum reached by descending from the embedding; None if there is only one."""
    nearest_procrustes_r2: float | None
    within_class_spread: float
    """The share of the variance that lies within classes."""
    predicted_within_class_spread: float
    effective_rank: float
    predicted_effective_rank: float
    collapsed: bool
    """Whether the embedding has less than 1% of the optimum's variance."""
    optimum: Geometry
    """What the r² and ``excess`` are against: the geometry, or the one at the embedding's width."""

    def __repr__(self) -> str:
        def r2(value: float | None, nearest: float | None) -> str:
            text = "undefined, as the optimum is constant" if value is None else f"{value:.4f}"
            return (
                text if nearest is None else f"{text} ({nearest:.4f} against the nearest optimum)"
            )

        proof = "" if self.optimum.certified else ", against an uncertified optimum"
        lines = [
            f"loss {nats(self.loss)} = entropic bound {nats(self.entropic_bound)}"
            f" + gap {nats(self.entropic_gap)}",
            f"  from the objective   {nats(self.gap)}",
            f"  from the dimension   {nats(self.dimension_cost)}"
            f" (optimum in {dimensions(self.optimum.dim)})",
            f"  from training        {nats(self.excess)}{proof}",
            f"  similarity r²        {r2(self.similarity_r2, self.nearest_similarity_r2)}",
            f"  Procrustes r²        {r2(self.procrustes_r2, self.nearest_procrustes_r2)}",
            f"  within-class spread  {self.within_class_spread:.4f}"
            f" (predicted {self.predicted_within_class_spread:.4f})",
            f"  effective rank       {self.effective_rank:.2f}"
            f" (predicted {self.predicted_effective_rank:.2f})",
        ]
        if self.collapsed:
            plateau = np.log(len(self.optimum.weights) - 1)
            lines.insert(
                0,
                f"the embedding has collapsed: one point scores log(n - 1) = {plateau:.4f}",
            )
        return "\n".join(lines)


def compare(Z: Any, geometry: Geometry) -> Comparison:
    """Compare an embedding of the samples with the optimum that ``realize`` found for them.

    Z is normalised under cosine. If it is narrower than the geometry, the optimum is solved
    again at Z's width, and the loss that this costs is ``dimension_cost``.
    """
    weights, similarity = as_geometry(geometry).weights, geometry._similarity
    points = as_embedding(Z, len(weights), similarity)
    optimum = geometry
    if points.shape[1] < geometry.dim:
        request = Request(similarity, points.shape[1], geometry.seed, progress=geometry._progress)
        optimum = answer(analyse(weights), request, wider=geometry._solution)

    learned = Rows(points.shape, points.__getitem__)
    moments = Moments.of(learned, Rows.of(optimum, "geometry", False))
    nearest = _against_nearest(points, learned, optimum)
    entropic_gap = Pairs.of_embedding(weights, points, similarity).mean(geometry._progress)
    variance, predicted_variance = moments.variance(0), moments.variance(1)
    class_means = means_by(weights.class_index, points)
    shares = weights.class_sizes / len(weights)
    between = shares @ squared_norms(class_means - shares @ class_means)
    predicted_within = shares @ optimum._groups.class_variances()
    return Comparison(
        loss=total(geometry.entropic_bound, entropic_gap),
        entropic_bound=geometry.entropic_bound,
        entropic_gap=entropic_gap,
        gap=geometry.gap,
        dimension_cost=optimum.gap - geometry.gap,
        excess=entropic_gap - optimum.gap,
        standard_error=standard_error_of(entropic_gap, optimum.gap),
        similarity_r2=moments.similarity_r2(),
        procrustes_r2=moments.procrustes_r2(),
        nearest_similarity_r2=nearest.similarity_r2() if nearest else None,
        nearest_procrustes_r2=nearest.procrustes_r2() if nearest else None,
        within_class_spread=max(1 - float(between) / variance, 0.0) if variance else 0.0,
        predicted_within_class_spread=float(predicted_within) / (predicted_variance or 1.0),
        effective_rank=moments.effective_rank(0),
        predicted_effective_rank=moments.effective_rank(1),
        collapsed=variance <= tolerances.COLLAPSED * predicted_variance,
        optimum=optimum,
    )


def _against_nearest(points: Floats, learned: Rows, optimum: Geometry) -> Moments | None:
    weights, width = optimum.weights, points.shape[1]
    has_rivals = optimum._solution.loose and width >= len(weights) - 1
    too_many = weights.log_epsilon is not None and weights.class_count > limits.DIRECT_CLASSES
    if (optimum.unique and not has_rivals) or too_many:
        return None
    with Budget(progress=optimum._progress) as budget:
        rng = np.random.default_rng(optimum.seed)
        search = Search(weights, optimum._similarity, width, rng, budget)
        found = search.nearest(points).arrangement
    return Moments.of(
        learned, Rows(points.shape, lambda b: found.centres[found.point_of_sample[b]])
    )
