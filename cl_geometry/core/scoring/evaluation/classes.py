"""Classes are judged by the nearest class mean, and by the classes of each sample's neighbours."""

from functools import partial

import numpy as np

from cl_geometry.base.arrays import Floats, Indices
from cl_geometry.core.scoring.evaluation.nearest_mean import NearestMean
from cl_geometry.core.scoring.evaluation.score import (
    Score,
    depth_for_halving,
    first_in_half,
    mean_of,
)
from cl_geometry.core.scoring.evaluation.subject import Subject
from cl_geometry.core.scoring.evaluation.task import Task
from cl_geometry.core.scoring.neighbours import Neighbours
from cl_geometry.core.scoring.sweep import Reader, Strip
from cl_geometry.core.weights.other_labels import known_classes


class Classes(Task):
    name = "classes"

    def __init__(self, subject: Subject, anchors: list[Indices], k: int) -> None:
        super().__init__(subject, anchors, k)
        self.truth = subject.weights.class_index[self.anchors]  # among the candidates' classes
        sizes = self.candidates.class_sizes
        if subject.gallery:
            self.truth = known_classes(subject.weights, self.candidates)[self.truth]
            if (self.truth < 0).all():
                raise ValueError("the gallery has none of W's classes; spell their labels alike")
            self.positives = np.append(sizes, 0)[self.truth]
        else:
            self.positives = sizes[self.truth] - subject.views
        self.members = np.split(np.argsort(self.candidates.class_index), np.cumsum(sizes))
        self.neighbours = Neighbours(
            len(self.anchors), 1 if subject.gallery else depth_for_halving(1)
        )
        self.precisions = np.full(len(self.anchors), np.nan)

    def readers(self, side: int) -> list[Reader]:
        return [*self.without_own_views(), self]

    def read(self, strip: Strip) -> None:
        """Find the average precision among the R nearest, where a sample has R positives."""
        own = [self.members[k] for k in self.truth[strip.places].tolist()]
        sizes, table = np.array([*map(len, own)]), strip.logits
        places = np.arange(len(own)).repeat(sizes) * table.shape[1] + np.concatenate(own)
        entries = table.reshape(-1)
        entries[places] = values = entries[places] - strip.tolerance  # A positive loses every tie.
        self.neighbours.read(strip)
        counts = self.positives[strip.places, None]
        if (most := int(counts.max())) <= 0:
            return
        positives = np.full((len(own), sizes.max()), -np.inf, table.dtype)
        positives[np.arange(sizes.max()) < sizes[:, None]] = values
        entries[places] = -np.inf
        table.partition(-most, axis=1)
        negatives, positives = np.sort(table[:, -most:]), np.sort(positives)[:, : -most - 1 : -1]
        below = [row.searchsorted(found) for row, found in zip(negatives, positives, strict=True)]
        hits = np.arange(1, most + 1)
        ranks = hits + most - np.array(below)
        totals = ((ranks <= counts) / ranks) @ hits
        self.precisions[strip.places] = totals / np.where(counts[:, 0] > 0, counts[:, 0], np.nan)

    def accuracies(self) -> dict[str, Score]:
        """These two need no sweep."""
        return NearestMean(self.subject, self.anchors, self.truth, self.positives).scores()

    def scores(self) -> dict[str, Score]:
        nearest = self.neighbours.nearest
        hits = np.where(
            self.positives[:, None] > 0,
            self.candidates.class_index[nearest] == self.truth[:, None],
            np.nan,
        )
        first, precisions = hits[:, 0], self.precisions
        found = self.accuracies()
        if self.subject.gallery:
            ranked = (Score.of_independent(values, self.owners) for values in (first, precisions))
            return found | dict(zip(("precision@1", "map@r"), ranked, strict=True))
        rescore = partial(first_hit, hits, nearest, self.anchors)
        found["precision@1"] = Score.of_neighbours(
            first, self.subject.owners, self.anchors, rescore
        )
        return found | {"map@r": Score(mean_of(precisions), precisions)}


def first_hit(hits: Floats, nearest: Indices, anchors: Indices, is_first: np.ndarray) -> Floats:
    """Return whether each anchor's nearest neighbour in its own half is a positive."""
    places, exist = first_in_half(nearest, anchors, is_first, 1)
    return np.where(exist, np.take_along_axis(hits, places, axis=1), np.nan)[:, 0]
