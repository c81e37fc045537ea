"""The values that a mini-batch loss can take."""

import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from cl_geometry.base import tolerances
from cl_geometry.base.arrays import Floats
from cl_geometry.base.display import Block, Result, Table, number
from cl_geometry.base.wording import counted
from cl_geometry.core.design.batches.batching import checked_batches
from cl_geometry.core.design.batches.expectation import expected_loss
from cl_geometry.core.design.batches.samplers import Uniform
from cl_geometry.core.problem.problem import Problem, as_dim, as_objective
from cl_geometry.core.problem.similarity import Similarity
from cl_geometry.core.solvers.options import SolveOptions

_SMALL_LOSS = 1e-3  # A retriever's loss is often below this, where four decimals say too little.
_OPTIMUM = {
    "proved": "the lowest loss, which is proved",
    "found": "the lowest loss that was found; a lower one may exist",
    "estimated": "an estimate, so training may go lower",
}


@dataclass(frozen=True, repr=False)
class LossRange(Result):
    """The expected loss of a batch, in nats, over the batches that have an anchor.

    ``floor <= lower_bound <= optimum``. All three are means over the same sampled batches, on
    which nothing was fitted.
    """

    floor: float
    """The entropic bound of a batch, which no encoder goes below."""
    optimum: float
    """The least expected loss that is known for these batches, at this width."""
    collapsed: float
    """The loss of an encoder that maps everything to one point."""
    standard_error: float
    """The largest standard error of those means, from sampling the batches."""
    batch_size: int
    """The number of samples in a batch."""
    views: int
    """The number of rows for each sample."""
    positives: float
    """How many positives an anchor effectively has: the exponential of the mean entropy of its
    normalised weights. Under a softmax that entropy is ``floor``."""
    lower_bound: float
    """A loss that no encoder of this width goes below. It is proved for each batch.

    It lies above ``floor`` only for SupCon and NT-Xent under cosine, and for CLIP and SigLIP.
    """
    dim: int | None = None
    """The width that was assumed, or None for no limit."""
    batches: str = Uniform.description
    """How the batches were assumed to be drawn, in words."""
    queue: int = 0
    """The number of further rows that are candidates but not anchors."""
    assumed: str = ""
    """For two towers, the embedding whose loss is ``optimum``, in words."""
    certainty: str = "found"
    """How sure ``optimum`` is. Only a proved one can say that no more training will help.

    It is ``"proved"`` if it is within 1e-6 of ``lower_bound``, ``"found"`` if a search reached it,
    and ``"estimated"`` if it is the loss of evenly spread points, with no search for better ones.
    """
    _build_prototypes: Callable[[], Floats | None] | None = field(default=None, compare=False)

    @functools.cached_property
    def prototypes(self) -> Floats | None:
        """The point of each of ``W.classes`` at ``optimum``; None if some class spreads there."""
        return self._build_prototypes() if self._build_prototypes else None

    def _blocks(self) -> Iterator[Block]:
        rows = [
            ("floor", _nats(self.floor), "the entropic bound of a batch"),
            (
                "lower bound",
                _nats(self.lower_bound),
                "no encoder does better on these batches",
            ),
            ("optimum", _nats(self.optimum), _OPTIMUM[self.certainty]),
            ("collapsed", _nats(self.collapsed), "the loss if an encoder gives one point for all"),
            ("positives", f"{self.positives:.1f}", "the number that an anchor effectively has"),
        ]
        if rows[1][1] == rows[0][1]:
            del rows[1]
        size = f"{counted(self.batch_size, 'sample')} in {counted(self.views, 'view')}"
        size = counted(self.batch_size, "pair") if self.assumed else size
        style = ".1e" if self.optimum < _SMALL_LOSS else ".4f"
        error = f" (± {self.standard_error:{style}})" if self.standard_error else ""
        yield Table(rows, {1}, title=f"The expected loss of a batch of {size}{error}")
        queue = f", with a queue of {counted(self.queue, 'row')}" if self.queue else ""
        yield f"Batches: {self.batches}{queue}."
        yield f"Width: {'no limit' if self.dim is None else counted(self.dim, 'dimension')}."
        if self.assumed:
            yield f"The optimum is the loss of {self.assumed}."


def _nats(value: float) -> str:
    return f"{value:.2e}" if 0 < value < _SMALL_LOSS else number(float(value))


def loss_range(
    W: Any,
    batch_size: int,
    views: int = 1,
    metric: str = "cosine",
    temperature: float = 0.1,
    seed: int = 0,
    *,
    dim: int | None = None,
    sampler: Any = None,
    per_class: int | None = None,
    queue: int = 0,
) -> LossRange:
    """Give the floor, the optimum and the collapsed loss of a batch.

        optimum = min over embeddings z of the expected loss of a random batch of z

    Use it to see whether a loss that is stuck at 5.5 has converged or collapsed. The way in which
    batches are drawn changes both the floor and the best shape. A sample that is drawn twice is
    its own positive.

    For two towers a batch is drawn from pairs, each with its hard negatives, and a pair's class is
    its document. Row i and column i of a square W form a pair if they always have a weight. The
    pairs of any other matrix are its positive entries, row by row. Pairs that W leaves out are left
    out of every batch. With the ids of ``weights.clip``, only a batch's own pairs say what is
    relevant in it, as in ``CLIPLoss``.

    Args:
        W: ``Weights``, or a matrix of shape (n, n), for the whole data set.
        batch_size: The number of samples in a batch.
        views: The number of rows for each sample, all with its label. ``weights.ntxent`` has its
            views already, and they are drawn together. A plain matrix does not say how two views
            of a sample attract each other, so they get the largest weight of its row.
        metric: ``"cosine"`` or ``"euclidean"``.
        temperature: The temperature τ that divides the similarities.
        seed: The seed of the batches and of the solver. An iterable brings its own randomness.
        dim: The width of the embedding. None sets no limit.
        sampler: None draws uniformly without replacement. ``"balanced"`` draws a class uniformly
            for each row, and then one of its samples. n numbers are weights to draw by, with
            replacement. An iterable of lists of indices, such as a torch ``BatchSampler``, gives
            the batches themselves. A torch ``Sampler`` of single indices is cut into batches of
            ``batch_size``, less any remainder. An iterable may be endless.
        per_class: In place of a sampler, draw ``batch_size / per_class`` classes uniformly, and
            this many samples of each.
        queue: The number of further rows, drawn in the same way, that are candidates but not
            anchors. They are taken to lie where the encoder puts them now.

    Returns:
        The losses, with a proved lower bound and what was assumed. Print it to read them.

    Examples:
        >>> round(clg.loss_range(clg.weights.ntxent(50_000), batch_size=128).collapsed, 2)
        5.54
        >>> W = clg.weights.supcon([0] * 90 + [1] * 5 + [2] * 5)
        >>> round(clg.loss_range(W, 6, temperature=0.5, per_class=2).optimum, 4)
        0.1816
        >>> found = clg.loss_range(clg.weights.clip(10**6), 4_096, temperature=0.05, dim=384)
        >>> f"{found.lower_bound:.1e} to {found.optimum:.1e}"
        '8.4e-06 to 1.4e-05'
    """
    similarity, dim = Similarity.checked(metric, temperature), as_dim(dim)
    options = SolveOptions.checked(seed)
    weights, batching = checked_batches(W, batch_size, views, sampler, per_class, queue)
    # Any sampler but the uniform one can make a positive pair, by drawing a sample twice.
    if isinstance(batching.sampler, Uniform) or weights.log_epsilon is None:
        as_objective(weights, similarity)
    found = expected_loss(Problem(weights, similarity, dim), batching, options)
    certainty = "estimated" if found.is_estimate else "found"
    return LossRange(
        floor=found.floor,
        optimum=found.floor + found.gap,
        collapsed=found.collapsed,
        standard_error=found.standard_error,
        batch_size=batching.sampler.batch_size,
        views=batching.views,
        positives=math.exp(found.log_positives),
        lower_bound=found.floor + min(found.least_gap, found.gap),
        dim=found.dim,
        batches=batching.description,
        queue=batching.queue,
        assumed=found.assumed if batching.pairs else "",
        certainty="proved" if found.gap - found.least_gap <= tolerances.CERTIFIED else certainty,
        _build_prototypes=None if batching.pairs else found.prototypes,
    )
