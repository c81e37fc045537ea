"""The values that a mini-batch loss can take."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from cl_geometry.base.arguments import as_integer
from cl_geometry.base.arrays import Indices, members
from cl_geometry.base.wording import counted
from cl_geometry.core.distance.analysis import analyse
from cl_geometry.core.geometry.result import Geometry
from cl_geometry.core.problem.pairwise import Pairs
from cl_geometry.core.problem.problem import Problem, as_dim
from cl_geometry.core.problem.similarity import Similarity
from cl_geometry.core.realize import solve
from cl_geometry.core.solvers.options import SolveOptions
from cl_geometry.core.weights.blocks import with_blocks
from cl_geometry.core.weights.lazy import Weights, as_weights
from cl_geometry.core.weights.zeros import as_objective, has_positive_pair

_SAMPLED_PAIRS, _FEWEST_BATCHES, _MOST_BATCHES = 5e7, 4, 2_000


@dataclass(frozen=True, repr=False)
class LossRange:
    """The expected loss of a random batch, in nats, over the batches that have an anchor."""

    floor: float
    """The entropic bound of a batch, which no encoder goes below."""
    optimum: float
    """The batch loss at the optimal geometry of the whole data set."""
    collapsed: float
    """The loss of an encoder that maps everything to one point."""
    standard_error: float
    """The larger of the standard errors of ``floor`` and ``optimum``, from sampling batches."""
    batch_size: int
    """The number of samples in a batch."""
    views: int
    """The number of rows for each sample."""

    def __repr__(self) -> str:
        rows = self.batch_size * self.views
        return (
            f"expected loss of a batch of {counted(self.batch_size, 'sample')} in "
            f"{counted(self.views, 'view')} (± {self.standard_error:.4f}):\n"
            f"  floor      {self.floor:.4f}   no encoder goes below this\n"
            f"  optimum    {self.optimum:.4f}   training is done when it gets here\n"
            f"  collapsed  {self.collapsed:.4f}   log({rows - 1}): every row looks the same"
        )


def loss_range(
    W: Any,
    batch_size: int,
    views: int = 1,
    metric: str = "cosine",
    temperature: float = 0.1,
    seed: int = 0,
    *,
    dim: int | None = None,
) -> LossRange:
    """Give the floor, the optimum and the collapsed value of a batch loss.

    Use it to see whether a loss that is stuck at 5.5 has converged or collapsed.

    Args:
        W: ``Weights``, or a matrix of shape (n, n), for the whole data set.
        batch_size: The number of samples in a batch, which are drawn without replacement.
        views: The number of rows for each sample, all with its label. ``weights.ntxent`` has its
            views already, and they are drawn together.
        metric: ``"cosine"`` or ``"euclidean"``.
        temperature: The temperature τ that divides the similarities.
        seed: The seed of the batches and of the solver.
        dim: The width of the embedding. None sets no limit.

    Returns:
        The three losses, as means over the random batches that have an anchor.

    Examples:
        >>> round(clg.loss_range(clg.weights.ntxent(50_000), batch_size=128).collapsed, 2)
        5.54
    """
    similarity, dim = Similarity.checked(metric, temperature), as_dim(dim)
    options = SolveOptions.checked(seed)
    batch_size, views = as_integer(batch_size, "batch_size"), as_integer(views, "views")
    weights, views = _without_views(with_blocks(as_weights(W)), views)
    samples = len(weights)
    if batch_size > samples:
        raise ValueError(f"batch_size is {batch_size:,}, but W has only {samples:,} samples")
    if batch_size * views < 3:
        raise ValueError(f"batch_size × views must be at least 3, got {batch_size} × {views}")
    viewed = as_objective(weights[np.tile(np.arange(samples), views)])
    geometry = solve(Problem(viewed, similarity, dim), analyse(viewed), options)

    rng, offsets = np.random.default_rng(options.seed), samples * np.arange(views)[:, None]
    count = int(np.clip(_SAMPLED_PAIRS / (batch_size * views) ** 2, _FEWEST_BATCHES, _MOST_BATCHES))
    batches = (
        (offsets + rng.choice(samples, batch_size, replace=False)).ravel()
        for _ in range(1 if batch_size == samples else count)
    )
    losses = np.array([loss for rows in batches if (loss := _batch_losses(geometry, rows))])
    if len(losses) < 2 and batch_size < samples:
        raise ValueError(
            f"{len(losses)} of {count:,} sampled batches had a positive pair; "
            "raise batch_size, or add views"
        )
    error = losses.std(axis=0, ddof=1).max() / math.sqrt(len(losses)) if len(losses) > 1 else 0.0
    floor, optimum = map(float, losses.mean(axis=0))
    collapsed = math.log(batch_size * views - 1)
    return LossRange(floor, optimum, collapsed, float(error), batch_size, views)


def _without_views(weights: Weights, views: int) -> tuple[Weights, int]:
    """NT-Xent's rows are views already: keep one row per sample, and count them."""
    own, *others = np.unique(weights.class_sizes)
    if others or own == 1 or [factor.name for factor in weights.factors] != ["ntxent"]:
        return weights, views
    return weights[members(weights.class_index)], views if views > 1 else int(own)


def _batch_losses(geometry: Geometry, rows: Indices) -> tuple[float, float] | None:
    """The bound of one batch and its loss at the geometry, or None if it has no anchor."""
    batch, embedding = geometry.weights[rows], geometry.solution.embedding
    if not has_positive_pair(batch):
        return None
    points = embedding.point_of_sample[rows]
    _, first, sizes = np.unique(
        points * batch.class_count + batch.class_index, return_index=True, return_counts=True
    )
    points, sharpness = points[first], geometry.problem.similarity.sharpness

    def logits(groups: Indices) -> np.ndarray:
        return -sharpness * embedding.squared_distances(points[groups], points)

    floor = Pairs.of_weights(batch).mean(progress=False)
    return floor, floor + Pairs(batch, batch.class_index[first], sizes, logits).mean(progress=False)
