"""``compare``: how close an embedding came to the optimum, and what is to blame for the rest."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cl_geometry.base import limits, tolerances
from cl_geometry.base.arrays import squared_norms
from cl_geometry.base.budget import Budget
from cl_geometry.core.compare.loss import as_embedding
from cl_geometry.core.compare.r2 import Moments, Rows
from cl_geometry.core.distance.analysis import analyse
from cl_geometry.core.distance.verdict import dimensions
from cl_geometry.core.geometry.result import Geometry, as_geometry, interval_text, nats
from cl_geometry.core.problem.pairwise import Pairs, standard_error_of, total
from cl_geometry.core.realize import solve
from cl_geometry.core.solvers.large.search import LargeSearch
from cl_geometry.core.solvers.limited import Search
from cl_geometry.core.solvers.options import SolveOptions


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """A learned embedding beside the optimum: ``entropic_gap = gap + dimension_cost + excess``.

    An r² is None where the optimum has no variance to explain.
    """

    loss: float
    """The loss of the embedding, in nats."""
    entropic_bound: float
    """H, which no embedding goes below."""
    entropic_gap: float
    """The loss less the entropic bound."""
    gap: float
    """The objective's own gap, which is left even at its optimum."""
    dimension_cost: float
    """What the optimum loses by being no wider than the embedding."""
    excess: float
    """What training left. It can be negative if ``optimum`` is not certified, or is narrower."""
    standard_error: float
    """The standard error of ``excess``, which is 0 unless the losses were estimated."""
    similarity_r2: float | None
    """The r² of the pairwise similarities against those of ``optimum``."""
    procrustes_r2: float | None
    """The r² against ``optimum`` after the best rigid motion."""
    nearest_similarity_r2: float | None
    """The similarity r² against the optimum that descent reaches from Z.

    It is None if the optimum is unique, or if there are more than 10,000 distinct labels.
    """
    nearest_procrustes_r2: float | None
    """The Procrustes r² against that nearest optimum."""
    within_class_spread: float
    """The share of the variance that lies within classes."""
    predicted_within_class_spread: float
    """The share of the variance that lies within classes at the optimum."""
    effective_rank: float
    """The effective rank of the embedding."""
    predicted_effective_rank: float
    """The effective rank of the optimum."""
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

        proof = "" if self.optimum.certified_in_dim else ", against an uncertified optimum"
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
        if not self.optimum.certified:
            lines.insert(4, f"  {interval_text(self.optimum)}")
        if self.collapsed:
            plateau = np.log(len(self.optimum.weights) - 1)
            lines.insert(
                0,
                f"the embedding has collapsed: one point scores log(n - 1) = {plateau:.4f}",
            )
        return "\n".join(lines)


def compare(Z: Any, geometry: Geometry) -> Comparison:
    """Compare an embedding of the samples with the optimum that ``realize`` found for them.

        L(Z) - H = gap + dimension_cost + excess

    The objective is to blame for the first term, the width of Z for the second, and training for
    the third. If Z is narrower than the geometry, the optimum is solved again at Z's width.

    Args:
        Z: The embedding, of shape (n, d), in the order of the geometry's samples. Under cosine its
            rows are normalised.
        geometry: What ``realize`` or ``load`` returned.

    Returns:
        The three terms, and how alike the two shapes are. Print it to read them.

    Examples:
        >>> geometry = clg.realize(clg.weights.supcon([0, 0, 1, 1]), temperature=1)
        >>> comparison = clg.compare([[1, 0], [1, 0], [0, 1], [0, 1]], geometry)
        >>> round(comparison.gap, 4), round(comparison.excess, 4)
        (0.2395, 0.3119)
    """
    weights, similarity = as_geometry(geometry).weights, geometry.problem.similarity
    points = as_embedding(Z, len(weights), similarity)
    optimum, options = geometry, SolveOptions(geometry.seed, progress=geometry.options.progress)
    at_width = replace(geometry.problem, dim=points.shape[1])
    if points.shape[1] < geometry.dim:
        optimum = solve(at_width, analyse(weights), options, wider=geometry.solution)

    learned = Rows.of_array(points, similarity.spherical)
    moments = Moments.of(learned, Rows.of(optimum, "geometry", False))
    nearest = _against_nearest(learned, optimum)
    entropic_gap = Pairs.of_embedding(weights, points, similarity).mean(geometry.options.progress)
    variance, predicted_variance = moments.variance(0), moments.variance(1)
    shares = weights.class_sizes / len(weights)
    between = sum(
        shares[classes] @ squared_norms(means - moments.mean)
        for classes, means in learned.class_means(weights.class_index)
    )
    predicted_within = shares @ optimum.groups.class_variances()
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


def _against_nearest(learned: Rows, optimum: Geometry) -> Moments | None:
    """Compare with the optimum that descent reaches from Z, where there may be several."""
    weights, width = optimum.weights, learned.shape[1]
    has_rivals = optimum.solution.loose and width >= len(weights) - 1
    if (optimum.unique and not has_rivals) or weights.class_count > limits.NEAREST_LABELS:
        return None
    problem, few = replace(optimum.problem, dim=width), len(weights) <= limits.SPLIT_POINTS
    cells = np.arange(len(weights)) if few else weights.class_index
    start = np.concatenate([means for _, means in learned.class_means(cells)])
    with Budget(progress=optimum.options.progress) as budget:
        if few or limits.is_small(len(start), width):
            points = Search.of(problem, optimum.seed, budget).nearest(start, cells).centres
        else:
            points = LargeSearch.of(problem, optimum.seed, budget).nearest(start)
    return Moments.of(learned, Rows(learned.shape, lambda block: points[cells[block]]))
