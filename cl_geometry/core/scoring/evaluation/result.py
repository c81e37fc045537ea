"""``Evaluation``: what ``evaluate`` found."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from cl_geometry.base.arguments import as_choice
from cl_geometry.base.display import Block, Result
from cl_geometry.core.scoring.evaluation.description import describe_evaluation
from cl_geometry.core.scoring.evaluation.parts import ClassScore, GroupScore, QueryScore
from cl_geometry.core.scoring.evaluation.score import Score


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Result):
    """How good an embedding is at its task. Print it to read the scores with their intervals."""

    task: str
    """It is ``"classes"``, ``"numbers"``, ``"retrieval"``, ``"views"``, or else ``"weights"``."""
    scores: dict[str, float]
    """Every score by its name, with the main one first. A logger can take it as it is."""
    best_temperature: float | None
    """The τ at which the embedding has its least loss, estimated from up to 1,000 anchors.

    It is 0 or inf if the loss keeps falling towards that end, and None if Z is one point.
    """
    temperature: float | None
    """The τ that was given, or None if ``loss`` is at the best one."""
    bias: float | None
    """The bias of the sigmoid loss, which is fitted along with τ; None under a softmax."""
    entropic_bound: float
    """The loss if every weight were met. No embedding goes below it."""
    collapsed: float
    """The loss of an embedding that knows nothing of the weights."""
    samples: int
    """The number of samples, or for two towers of queries."""
    left_out: int
    """How many of them the main score leaves out, as they have no positive."""
    estimated: bool
    """Whether there were so many pairs that only a random part of the samples was scored."""
    gallery: int | None
    """The number of rows in the gallery, or None if the samples were scored against each other."""
    by_sample: np.recarray[Any, Any]
    """The ``score`` and the ``loss`` of each sample or query, as a NumPy record array.

    The score is the main one. It is NaN for a sample that was left out, or was not drawn.
    """
    by_class: tuple[ClassScore, ...] | None
    """A named tuple for each class, in the order of ``W.classes``; None for other labels."""
    by_group: tuple[GroupScore, ...] | None
    """A named tuple for each of the ``groups``, if there are any."""
    group_leakage: float | None
    """How well the embedding gives a sample's group away, beyond what its label does, from 0 to 1.

    It is max(0, (a - b) / (1 - b)), where a and b are the cross-validated accuracies of a logistic
    probe for the group, on the standardised columns of Z and on the labels. It is None with fewer
    than 2 groups or more than 200, or with fewer than 10 samples.
    """
    worst_queries: tuple[QueryScore, ...] | None
    """For two towers, up to 20 queries with the lowest NDCG."""
    details: Mapping[str, Score]

    @property
    def main(self) -> str:
        """The name of the score that the task is judged by."""
        return next(iter(self.scores))

    @property
    def loss(self) -> float:
        """The loss at the best temperature, or at the one that was given, in nats."""
        return self.scores["loss"]

    @property
    def explained(self) -> float:
        """1 - (loss - entropic bound) / (collapsed loss - entropic bound).

        It is 0 for an embedding that knows nothing of the weights, and 1 for one that meets them
        all. It is NaN if all weights are equal, as there is then nothing to know.
        """
        return self.scores["explained"]

    def interval(self, name: str) -> tuple[float, float]:
        """Give the range in which a score's mean over all such sets of samples probably lies.

        Args:
            name: One of ``scores``.

        Returns:
            The low and the high end of its 95% interval. A sample's views count as one sample.
            For two towers the interval is over the queries, with these documents.

        Raises:
            ValueError: The score has no interval, as a rank has none, or the samples are too few.
        """
        if (found := self.details[as_choice(name, "score", [*self.scores])].interval()) is None:
            others = [other for other, score in self.details.items() if score.interval()]
            raise ValueError(
                f"{name} has no interval; these have one: {', '.join(others) or 'none'}"
            )
        return found

    def _blocks(self) -> Iterable[Block]:
        return describe_evaluation(self)
