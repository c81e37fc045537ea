"""Two towers, and weights with no task of their own, are judged by how they rank candidates."""

from functools import partial

import numpy as np

from cl_geometry.base.arrays import Floats, Indices, Selection
from cl_geometry.core.scoring.evaluation.score import (
    Score,
    depth_for_halving,
    first_in_half,
)
from cl_geometry.core.scoring.evaluation.subject import Subject
from cl_geometry.core.scoring.evaluation.task import Task
from cl_geometry.core.scoring.neighbours import JudgedNeighbours
from cl_geometry.core.scoring.ranking import NO_CANDIDATE, ndcg
from cl_geometry.core.scoring.sweep import Reader
from cl_geometry.core.scoring.targets import TargetsOf, from_table


class Retrieval(Task):
    """The scores are trec_eval's, so NDCG takes each weight as it is for its gain."""

    name = "retrieval"

    def __init__(self, subject: Subject, anchors: list[Indices], k: int) -> None:
        super().__init__(subject, anchors, k)
        widths = (len(side.candidates.class_index) for side in subject.weights.sides)
        self.ranked = [
            JudgedNeighbours(len(own), min(k, width))
            for own, width in zip(anchors, widths, strict=True)
        ]

    def readers(self, side: int) -> list[Reader]:
        return [self.ranked[side]]

    def scores(self) -> dict[str, Score]:
        found = {}
        for prefix, ranked, anchors in zip(("", "columns/"), self.ranked, self.sides, strict=False):
            hits, judged = ranked.gains > 0, np.where(ranked.positives > 0, 1, np.nan)
            by_anchor = {
                "ndcg": ndcg(ranked.gains, ranked.best_gains),
                "recall": judged * hits.sum(axis=1) / np.maximum(ranked.positives, 1),
                "mrr": judged * hits.any(axis=1) / (1 + hits.argmax(axis=1)),
            }
            for name, values in by_anchor.items():
                found[f"{prefix}{name}@{self.k}"] = Score.of_independent(values, anchors)
        return found

    def mistakes(self) -> Indices:
        ranked = self.ranked[0]
        is_missed = [
            ~np.isin(best, found) for best, found in zip(ranked.best, ranked.nearest, strict=True)
        ]
        choices = (ranked.nearest, ranked.gains == 0), (ranked.best, np.array(is_missed))
        firsts = [
            np.where(ok.any(axis=1), own[np.arange(len(own)), ok.argmax(axis=1)], NO_CANDIDATE)
            for own, ok in choices
        ]
        return np.column_stack(firsts)


class Gains(Task):
    """Any weights of one tower can serve as the gains of NDCG."""

    name = "weights"

    def __init__(self, subject: Subject, anchors: list[Indices], k: int) -> None:
        super().__init__(subject, anchors, k)
        depth = k if subject.gallery else depth_for_halving(k)
        self.ranked = JudgedNeighbours(
            len(self.anchors), min(depth, len(self.candidates)), subject.views
        )

    def readers(self, side: int) -> list[Reader]:
        return [*self.without_own_views(), self.ranked]

    def gallery_targets(self) -> TargetsOf:
        weights, gallery = self.subject.weights, self.candidates

        def log_weights(anchors: Selection, others: Selection) -> Floats:
            first, *rest = (
                own.scheme.log_weights(own.features[anchors], other.features[others])
                for own, other in zip(weights.factors, gallery.factors, strict=True)
            )
            table: Floats = sum(rest, first)
            return table

        candidates = gallery.towers[0]._replace(number=1)
        return from_table(weights.sides[0]._replace(candidates=candidates, log_weights=log_weights))

    def scores(self) -> dict[str, Score]:
        ranked, name = self.ranked, f"ndcg@{self.k}"
        values = ndcg(ranked.gains[:, : self.k], ranked.best_gains[:, : self.k])
        if self.subject.gallery:
            return {name: Score.of_independent(values, self.owners)}
        rescore = partial(_ndcg_in_half, ranked, self.anchors, self.k)
        return {name: Score.of_neighbours(values, self.subject.owners, self.anchors, rescore)}


def _ndcg_in_half(
    ranked: JudgedNeighbours, anchors: Indices, k: int, is_first: np.ndarray
) -> Floats:
    gains = []
    for candidates, own in (ranked.nearest, ranked.gains), (ranked.best, ranked.best_gains):
        places, exist = first_in_half(candidates, anchors, is_first, (k + 1) // 2)
        gains.append(np.take_along_axis(own, places, axis=1) * exist)
    return ndcg(*gains)
