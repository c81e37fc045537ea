"""How a batch reaches the loss: with its labels, as two views, or with its own weights."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor

from cl_geometry.base.arrays import Indices
from cl_geometry.core.design.batches.pair_list import PairList
from cl_geometry.core.weights.lazy import Weights
from cl_geometry.core.weights.towers.two_towers import TwoTowerWeights
from cl_geometry.training import processes
from cl_geometry.training.objective import VIEWS, Objective
from cl_geometry.training.split import Split

Embed: TypeAlias = Callable[[Indices], Tensor]
"""A function that augments the inputs of some rows, and embeds them for training."""


@dataclass(frozen=True, eq=False)
class Feed:
    """The loss takes each sample's label."""

    split: Split
    objective: Objective

    @staticmethod
    def of(split: Split, objective: Objective) -> "Feed":
        kind = (
            Feed if split.labels is not None else _Views if objective.name == VIEWS else _Weighted
        )
        return (_Pairs if split.weights.tower_count > 1 else kind)(split, objective)

    @property
    def drawn_from(self) -> Weights:
        """Weights with a row for each thing that a sampler draws."""
        return self.split.weights.ungrouped

    def arguments(self, batch: Indices, embed: Embed) -> tuple[Any, ...]:
        """Return the arguments of the loss for this process's share of a batch."""
        rows, split = batch[processes.own_share()], self.split
        labels = split.weights.class_index if self.objective.for_classes else split.labels
        assert labels is not None
        return embed(rows), torch.from_numpy(labels[rows])


class _Views(Feed):
    @property
    def drawn_from(self) -> Weights:
        return self.split.weights[: len(self.split)]

    def arguments(self, batch: Indices, embed: Embed) -> tuple[Any, ...]:
        return embed(np.tile(batch[processes.own_share()], 2)).chunk(2)


class _Weighted(Feed):
    def arguments(self, batch: Indices, embed: Embed) -> tuple[Any, ...]:
        return embed(batch[processes.own_share()]), self.split.weights[
            processes.in_rank_order(batch)
        ]


class _Pairs(Feed):
    """A sampler draws positive pairs, as in ``loss_range``."""

    @cached_property
    def _pairs(self) -> PairList:
        assert isinstance(self.split.weights, TwoTowerWeights)
        return PairList.of(self.split.weights)

    @property
    def drawn_from(self) -> Weights:
        return self._pairs.by_document()

    def _rows_and_columns(self, batch: Indices) -> tuple[Indices, Indices]:
        if self._pairs.entries is not None:
            return self._pairs.entries[0][batch], self._pairs.entries[1][batch]
        assert isinstance(self.split.weights, TwoTowerWeights)
        return batch, self.split.weights.columns_of(batch)

    def arguments(self, batch: Indices, embed: Embed) -> tuple[Any, ...]:
        weights = self.split.weights
        rows, columns = self._rows_and_columns(batch[processes.own_share()])
        z = embed(np.append(rows, len(weights) + columns))
        return (z[: len(rows)], z[len(rows) :]), weights[
            self._rows_and_columns(processes.in_rank_order(batch))
        ]
