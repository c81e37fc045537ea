"""What every kind of task shares: it ranks candidates during the sweep, and then gives scores."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from cl_geometry.base.arrays import Floats, Indices
from cl_geometry.core.scoring.evaluation.score import Score
from cl_geometry.core.scoring.evaluation.subject import Subject
from cl_geometry.core.scoring.sweep import Reader, Strip
from cl_geometry.core.scoring.targets import TargetsOf


class Task(ABC):
    """The scores that one kind of weights is judged by, beside the loss."""

    name: ClassVar[str]

    def __init__(self, subject: Subject, anchors: list[Indices], k: int) -> None:
        self.subject, self.sides, self.k = subject, anchors, k
        self.anchors, self.owners = anchors[0], subject.owners[anchors[0]]
        self.candidates = (subject.gallery or subject.embedding).weights

    @abstractmethod
    def readers(self, side: int) -> list[Reader]:
        """Return what reads this side's candidates, which are the gallery's if there is one."""

    @abstractmethod
    def scores(self) -> dict[str, Score]:
        """Return the scores once the sweep has run, with the main one first."""

    def gallery_targets(self) -> TargetsOf | None:
        """Return the weights from the anchors to the gallery, if the readers need them."""
        return None

    def errors(self) -> Floats | None:
        """Return each anchor's predicted measures less its own, if it has measures."""
        return None

    def mistakes(self) -> Indices | None:
        """Return each anchor's nearest negative, and its best positive that was not found."""
        return None

    def without_own_views(self) -> list[Reader]:
        """Another view of a sample has its label, so it must not count as a neighbour."""
        return [] if self.subject.gallery else [_OwnViews(self.subject.views)]


class _OwnViews:
    def __init__(self, views: int) -> None:
        self.views = views

    def read(self, strip: Strip) -> None:
        rows, width = np.arange(len(strip.anchors)), strip.logits.shape[1]
        for view in range(self.views):
            strip.logits[rows, (strip.anchors + view * (width // self.views)) % width] = -np.inf
