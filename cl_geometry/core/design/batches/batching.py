"""How batches are drawn: a user's options, checked, and the rows of each batch."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from cl_geometry.base import limits
from cl_geometry.base.arguments import as_integer
from cl_geometry.base.arrays import Indices, members
from cl_geometry.base.wording import counted
from cl_geometry.core.design.batches.pair_list import PairList
from cl_geometry.core.design.batches.samplers import Listed, Sampler, Uniform, as_sampler
from cl_geometry.core.problem.problem import as_solvable
from cl_geometry.core.weights.blocks import with_blocks
from cl_geometry.core.weights.lazy import Weights
from cl_geometry.core.weights.one_tower import as_one_tower
from cl_geometry.core.weights.other_labels import has_views
from cl_geometry.core.weights.towers.two_towers import TwoTowerWeights

FITTED_BATCHES = 8_000


class Batch(NamedTuple):
    rows: Indices  # of each tower, with their views: first the anchors, and then the queue
    anchors: int

    def counts(self, codes: Indices) -> tuple[Indices, Indices, Indices]:
        """Return the distinct codes of the rows, and how many candidates and anchors have each."""
        own = codes[self.rows]
        distinct, candidates = np.unique(own, return_counts=True)
        queued = np.bincount(distinct.searchsorted(own[self.anchors :]), minlength=len(distinct))
        return distinct, candidates, candidates - queued


@dataclass(frozen=True)
class Batching:
    """A sampler, the views of each sample that it draws, and the rows of a queue."""

    sampler: Sampler
    views: int
    queue: int
    pairs: PairList | None = None  # what the sampler draws from, for two towers

    @property
    def rows(self) -> int:
        return self.sampler.batch_size * self.views + self.queue

    @property
    def description(self) -> str:
        return self.sampler.description + (self.pairs.description if self.pairs else "")

    @property
    def pools_its_queue(self) -> bool:
        """Whether the anchors are a random part of the batch and queue, all with positives."""
        weights = self.sampler.weights
        return self.is_uniform and weights.class_count == len(weights) and self.views > 1

    @property
    def is_uniform(self) -> bool:
        """Whether a batch and its queue are a uniform draw in which no sample comes twice."""
        rows = len(self.sampler.weights) * self.views
        return isinstance(self.sampler, Uniform) and self.rows <= rows

    @property
    def is_fixed(self) -> bool:
        """Whether the batches are a list that is the same in every epoch."""
        return isinstance(self.sampler, Listed) and self.sampler.complete

    @property
    def is_whole(self) -> bool:
        """Whether the one batch is the whole data set."""
        return self.is_uniform and self.sampler.batch_size == len(self.sampler.weights)

    def batches(self, steps: Indices, rng: np.random.Generator) -> Iterator[Batch]:
        offsets = len(self.sampler.weights) * np.arange(self.views)
        more = -(-self.queue // self.views)
        for step in steps:
            samples, queued = self.sampler.draw_with_queue(rng, int(step), more)
            rows = (np.append(samples, queued)[:, None] + offsets).ravel()
            anchors = len(samples) * self.views
            yield Batch(rows[: anchors + self.queue], anchors)


def checked_batches(
    W: Any, batch_size: Any, views: Any, sampler: Any, per_class: Any, queue: Any
) -> tuple[Weights, Batching]:
    """Check how batches are drawn. The weights that are returned have a row for each view."""
    queue = as_integer(queue, "queue", least=0)
    batch_size, views = as_integer(batch_size, "batch_size"), as_integer(views, "views")
    if pairs := PairList.of(W) if isinstance(W, TwoTowerWeights) else None:
        drawn, noun = pairs.by_document(), "pair"
        if views > 1:
            raise ValueError(f"views is {views}, but a pair of two towers has no further views")
    else:
        (drawn, views), noun = _without_views(with_blocks(as_one_tower(W)), views), "sample"
        if batch_size * views + queue < 3:
            raise ValueError(f"batch_size × views must be at least 3, got {batch_size} × {views}")
    rows, available = batch_size * views + queue, counted(len(drawn), noun)
    if sampler is None and per_class is None and batch_size > len(drawn):
        raise ValueError(f"batch_size is {batch_size:,}, but W has only {available}")
    if rows > limits.BATCH_ROWS:
        raise ValueError(
            f"a batch and its queue have {rows:,} rows, past the limit of {limits.BATCH_ROWS:,}; "
            "lower batch_size or queue"
        )
    wanted = 2 * min(FITTED_BATCHES, 10**6 // batch_size + 8)
    sampler = as_sampler(sampler, per_class, drawn.ungrouped, batch_size, wanted)
    batching = Batching(sampler, views, queue, pairs)
    if pairs:  # One batch of all the pairs has their hard negatives too, so it is W itself.
        is_whole = batching.is_whole and not pairs.are_entries
        return as_solvable(W if is_whole else pairs.weights), batching
    return replace(drawn, class_index=np.tile(drawn.class_index, views), source=None), batching


def _without_views(weights: Weights, views: int) -> tuple[Weights, int]:
    """NT-Xent's rows are views already: keep one row per sample, and count them."""
    own, *others = np.unique(weights.class_sizes)
    if others or own == 1 or not has_views(weights):
        return weights, views
    return weights[members(weights.class_index)], views if views > 1 else int(own)
