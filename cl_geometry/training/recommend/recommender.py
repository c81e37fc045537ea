"""A fitted recommender: a run whose arrays are enough to rank, and to score the ranking."""

import os
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from cl_geometry.base.arguments import as_choice, as_integer, as_scalar, directions
from cl_geometry.base.arrays import Array, Floats, Indices
from cl_geometry.base.wording import brief
from cl_geometry.core.compare.r2 import procrustes_r2, similarity_r2
from cl_geometry.core.scoring import ranking
from cl_geometry.core.scoring.loss import entropic_gap
from cl_geometry.datasets.interactions.splits import SPLITS, InteractionSplit
from cl_geometry.training.recommend.graph import connected_graph, pair_matrix
from cl_geometry.training.run import Run, load_run


@dataclass(frozen=True, eq=False, repr=False)
class Recommender(Run):
    """A fitted recommender: a ``Run`` whose arrays are enough to rank items for each user.

    Examples:
        >>> from cl_geometry.training.recommend import train_recommender
        >>> pairs = [(u, 100 * (u % 3) + i) for u in range(30) for i in range(12) if (u + i) % 4]
        >>> model = train_recommender(pairs, "ease")
        >>> sorted(model.recommend(1, k=3))
        [103, 107, 111]
        >>> model.evaluate(k=5)["recall@5"]
        1.0
        >>> model.recall_by_activity(k=5)
        {'7–7': 1.0}
    """

    @cached_property
    def split(self) -> InteractionSplit:
        """The training, validation and test pairs that the model was fitted and scored on."""
        train, validation, test = (self.arrays[f"{name}_pairs"] for name in SPLITS)
        ids = self.arrays["user_ids"], self.arrays["item_ids"]
        return InteractionSplit(train, validation, test, *ids, self.settings["data"])

    def recommend(self, user_id: Any, k: int = 10, exclude: Sequence[str] = SPLITS) -> list[Any]:
        """Rank the items that a user has not seen.

        Args:
            user_id: The user's id, as the data gave it. An unknown user is an error.
            k: The number of items to return.
            exclude: The splits whose items are left out, from ``"train"``, ``"validation"`` and
                ``"test"``. By default it is all three.

        Returns:
            The ids of the best k items, best first, or of all that are left if they are fewer.
        """
        k, user = as_integer(k, "k"), np.array([self._row_of(as_scalar(user_id))])
        seen = csr_array((1, self.split.shape[1]))
        for name in [exclude] if isinstance(exclude, str) else exclude:
            seen += self._matrices[as_choice(name, "split", SPLITS)][user]
        (top,) = ranking.nearest(lambda _: self._scores(user), np.array([0]), seen, k)
        return list(self.split.item_ids[top[top != ranking.NO_CANDIDATE]].tolist())

    def evaluate(self, k: int | Sequence[int] = 20, split: str = "test") -> dict[str, float]:
        """Compute Recall@k and NDCG@k, as means over the users who have pairs in a split.

            Recall@k = hits among the top k / the user's held-out items
            NDCG@k = Σ over those hits of 1 / log₂(rank + 1), over its largest possible value

        Training items are not ranked, and at test neither are validation items.

        Args:
            k: The length of the list that is scored, or several lengths.
            split: ``"validation"`` or ``"test"``.

        Returns:
            The scores, under names such as ``"recall@20"`` and ``"ndcg@20"``.
        """
        return ranking.means(self._by_user(k, split)[1])

    def recall_by_activity(self, k: int = 20, groups: int = 4) -> dict[str, float]:
        """Compute the test recall in groups of users with like numbers of training pairs.

        Args:
            k: The length of the list that is scored.
            groups: The number of groups, which are about equal in size. Ties can leave fewer.

        Returns:
            Each group's mean Recall@k, under its range of training pairs, such as ``"16–31"``.
        """
        users, by_user = self._by_user(as_integer(k, "k"), "test")
        activity = np.diff(self._matrices["train"].indptr)[users]
        shares = np.arange(1, as_integer(groups, "groups") + 1) / groups
        group_of = np.searchsorted(np.quantile(activity, shares, method="lower"), activity)
        recall, masks = by_user[f"recall@{k}"], (group_of == g for g in np.unique(group_of))
        return {f"{activity[m].min()}–{activity[m].max()}": float(recall[m].mean()) for m in masks}

    @cached_property
    def nodes(self) -> Indices:
        """The users and items that have a training pair, as indices that count the users first."""
        return connected_graph(self.split.train, self.split.shape)[0]

    @property
    def weights(self) -> csr_array:
        """The training graph on ``nodes``, as a weighting matrix for ``realize``."""
        return connected_graph(self.split.train, self.split.shape)[1]

    @property
    def embedding(self) -> Floats:
        """The embedding of each of ``nodes``, for ``compare``. Popularity and EASE have none."""
        if "user_embeddings" not in self.arrays:
            raise ValueError(f"the model {self.settings['model']} has no embeddings")
        sides = self.arrays["user_embeddings"], self.arrays["item_embeddings"]
        rows: Floats = np.concatenate(sides)[self.nodes]
        return rows

    def compared_with(self, optimum: "Recommender") -> "Recommender":
        """Compare the model's embedding with the geometry that its training graph asks for.

        Args:
            optimum: A run of the model ``"optimum"`` on the same training pairs.

        Returns:
            A copy that has ``entropic_gap``, ``similarity_r2`` and ``procrustes_r2`` in its
            ``metrics["train"]``.
        """
        if not isinstance(optimum, Recommender) or optimum.settings["model"] != "optimum":
            raise TypeError('optimum must be what train_recommender(data, "optimum") returns')
        if optimum.settings["train"] != self.settings["train"]:
            raise ValueError("optimum was solved for other training pairs: use the same split")
        z, target = directions(self.embedding), optimum.embedding
        gap = entropic_gap(z, self.weights, "cosine", optimum.settings["temperature"])
        found = {
            "entropic_gap": float(gap),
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
                f"unknown user_id {brief(user_id)}: {self.settings['data']} has "
                f"{len(self._rows):,} users, with ids such as {next(iter(self._rows))!r}"
            )
        return self._rows[user_id]

    def _scores(self, users: Indices) -> Array:
        if "item_weights" in self.arrays:
            return self._matrices["train"][users].astype(np.float32) @ self.arrays["item_weights"]
        if "item_scores" in self.arrays:
            return np.tile(self.arrays["item_scores"], (len(users), 1))
        return self.arrays["user_embeddings"][users] @ self.arrays["item_embeddings"].T

    def _by_user(self, k: Any, split: str) -> tuple[Indices, dict[str, Floats]]:
        seen = self._matrices["train"]
        if as_choice(split, "split", SPLITS[1:]) == "test":
            seen = seen + self._matrices["validation"]
        held_out = getattr(self.split, split)
        return ranking.ranking_scores(self._scores, seen, held_out, ranking.as_cutoffs(k))


def load_recommender(folder: str | os.PathLike[str]) -> Recommender:
    """Read a recommender that was saved.

    Args:
        folder: The folder that was given to ``train_recommender`` as ``out``, or to ``save``.

    Returns:
        The ``Recommender``, which ranks and scores as it did when it was fitted.

    Examples:
        >>> import tempfile
        >>> from cl_geometry.training.recommend import load_recommender, train_recommender
        >>> pairs = [(u, 100 * (u % 3) + i) for u in range(30) for i in range(12) if (u + i) % 4]
        >>> with tempfile.TemporaryDirectory() as out:
        ...     _ = train_recommender(pairs, "ease", out=out)
        ...     sorted(load_recommender(out).recommend(1, k=3))
        [103, 107, 111]
    """
    run = load_run(folder)
    if "train_pairs" not in run.arrays:
        raise ValueError(f"{folder} holds an encoder's run, not a recommender: use load_run")
    return Recommender(**vars(run))
