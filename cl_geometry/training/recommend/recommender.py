"""A fitted recommender: a run whose arrays are enough to rank, and to score the ranking."""

import os
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array

from cl_geometry.base.arguments import as_choice, as_integer, as_scalar, directions
from cl_geometry.base.arrays import Floats, Indices
from cl_geometry.core.compare.loss import entropic_gap
from cl_geometry.core.compare.r2 import procrustes_r2, similarity_r2
from cl_geometry.datasets.interactions.splits import SPLITS, InteractionSplit
from cl_geometry.training.recommend import ranking
from cl_geometry.training.recommend.graph import connected_graph, pair_matrix
from cl_geometry.training.run import Run, load_run


@dataclass(frozen=True, eq=False, repr=False)
class Recommender(Run):
    @cached_property
    def split(self) -> InteractionSplit:
        train, validation, test = (self.arrays[f"{name}_pairs"] for name in SPLITS)
        ids = self.arrays["user_ids"], self.arrays["item_ids"]
        return InteractionSplit(train, validation, test, *ids, self.settings["data"])

    def recommend(self, user_id: Any, k: int = 10, exclude: Sequence[str] = SPLITS) -> list[Any]:
        """The ids of the best k items that the user has in none of the splits in ``exclude``.

        A user with fewer such items gets them all.
        """
        k, user = as_integer(k, "k"), np.array([self._row_of(as_scalar(user_id))])
        seen = csr_array((1, self.split.shape[1]))
        for name in [exclude] if isinstance(exclude, str) else exclude:
            seen += self._matrices[as_choice(name, "split", SPLITS)][user]
        (top,) = ranking.top_items(lambda _: self._scores(user), np.array([0]), seen, k)
        return list(self.split.item_ids[top[top != ranking.NOTHING]].tolist())

    def evaluate(self, k: int | Sequence[int] = 20, split: str = "test") -> dict[str, float]:
        """Recall@k and NDCG@k, averaged over the users who have pairs in ``split``."""
        return ranking.means(self._by_user(k, split)[1])

    def recall_by_activity(self, k: int = 20, groups: int = 4) -> dict[str, float]:
        """Test recall in about equal groups of users, named by their numbers of training pairs."""
        users, by_user = self._by_user(as_integer(k, "k"), "test")
        activity = np.diff(self._matrices["train"].indptr)[users]
        shares = np.arange(1, as_integer(groups, "groups") + 1) / groups
        group_of = np.searchsorted(np.quantile(activity, shares, method="lower"), activity)
        members = (group_of == group for group in np.unique(group_of))
        return {
            f"{activity[own].min()}–{activity[own].max()}": float(
                by_user[f"recall@{k}"][own].mean()
            )
            for own in members
        }

    @cached_property
    def nodes(self) -> Indices:
        """The users, and then the items after them, that have a training pair."""
        return connected_graph(self.split.train, self.split.shape)[0]

    @property
    def weights(self) -> csr_array:
        """The training graph on ``nodes``, as a weighting matrix for ``realize``."""
        return connected_graph(self.split.train, self.split.shape)[1]

    @property
    def embedding(self) -> Floats:
        """A row for each of ``nodes``, for ``compare``."""
        if "user_embeddings" not in self.arrays:
            raise ValueError(f"the model {self.settings['model']} has no embeddings")
        sides = self.arrays["user_embeddings"], self.arrays["item_embeddings"]
        rows: Floats = np.concatenate(sides)[self.nodes]
        return rows

    def compared_with(self, optimum: "Recommender") -> "Recommender":
        """A copy with the three metrics against a run of the model "optimum", under "train"."""
        if not isinstance(optimum, Recommender) or optimum.settings["model"] != "optimum":
            raise TypeError('optimum must be what train_recommender(data, "optimum") returns')
        if optimum.settings["train"] != self.settings["train"]:
            raise ValueError("optimum was solved for other training pairs: use the same split")
        z, target = directions(self.embedding), optimum.embedding
        found = {
            "entropic_gap": float(
                entropic_gap(z, self.weights, "cosine", optimum.settings["temperature"])
            ),
            "similarity_r2": similarity_r2(z, target),
            "procrustes_r2": procrustes_r2(z, target),
        }
        return replace(self, metrics=self.metrics | {"train": self.metrics["train"] | found})

    @cached_property
    def _matrices(self) -> dict[str, csr_array]:
        return {name: pair_matrix(getattr(self.split, name), self.split.shape) for name in SPLITS}

    @cached_property
    def _rows(self) -> dict[Any, int]:
        return {user: row for row, user in enumerate(self.split.user_ids.tolist())}

    def _row_of(self, user_id: Any) -> int:
        if not isinstance(user_id, Hashable) or user_id not in self._rows:
            raise ValueError(
                f"unknown user_id {user_id!r}: {self.settings['data']} has {len(self._rows):,} "
                f"users, with ids such as {next(iter(self._rows))!r}"
            )
        return self._rows[user_id]

    def _scores(self, users: Indices) -> torch.Tensor:
        if "item_weights" in self.arrays:
            history = self._matrices["train"][users].astype(np.float32)
            return torch.from_numpy(history @ self.arrays["item_weights"])
        if "item_scores" in self.arrays:
            return torch.from_numpy(np.tile(self.arrays["item_scores"], (len(users), 1)))
        sides = (torch.from_numpy(self.arrays[f"{side}_embeddings"]) for side in ("user", "item"))
        return ranking.products(*sides)(users)

    def _by_user(self, k: Any, split: str) -> tuple[Indices, dict[str, Floats]]:
        seen = self._matrices["train"]
        if as_choice(split, "split", SPLITS[1:]) == "test":
            seen = seen + self._matrices["validation"]
        held_out = getattr(self.split, split)
        return ranking.metrics_by_user(self._scores, seen, held_out, ranking.as_cutoffs(k))


def load_recommender(folder: str | os.PathLike[str]) -> Recommender:
    """The recommender in a folder that ``out`` or ``save`` named."""
    run = load_run(folder)
    if "train_pairs" not in run.arrays:
        raise ValueError(f"{folder} holds an encoder's run, not a recommender: use load_run")
    return Recommender(**vars(run))
