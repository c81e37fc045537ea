"""``Examples``: features with their weights, cut into folds that keep related samples together."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from cl_geometry.base.arrays import Array, Indices, members
from cl_geometry.base.wording import counted
from cl_geometry.core.head.folds import dealt, joined, with_copies
from cl_geometry.core.head.linear_head import LinearHead
from cl_geometry.core.scoring.embedding import Embedding
from cl_geometry.core.scoring.evaluation.classes import Classes
from cl_geometry.core.scoring.evaluation.evaluate import task_of
from cl_geometry.core.scoring.evaluation.groups import Groups
from cl_geometry.core.scoring.evaluation.subject import Subject
from cl_geometry.core.weights.lazy import Weights
from cl_geometry.core.weights.other_labels import takes_other_labels
from cl_geometry.core.weights.towers.two_towers import TwoTowerWeights

_FEWEST_IN_A_FOLD = 3


@dataclass(frozen=True, eq=False)
class Examples:
    """A sample is one input with all its views, or for two towers one query."""

    subject: Subject
    cv: int
    groups: Indices | None  # of each sample

    @classmethod
    def checked(cls, subject: Subject, cv: int, groups: Any) -> Self:
        return cls(subject, cv, None if groups is None else Groups.checked(groups, subject).codes)

    @property
    def weights(self) -> Weights:
        return self.subject.weights

    @property
    def features(self) -> tuple[Array, ...]:
        return self.subject.embedding.towers

    @property
    def is_spherical(self) -> bool:
        return self.subject.embedding.similarity.spherical

    @cached_property
    def labels(self) -> Indices:
        """The class of each sample."""
        return self.weights.class_index[members(self.subject.owners)]

    @cached_property
    def class_sizes(self) -> Indices:
        """The size of each sample's class."""
        return np.bincount(self.labels)[self.labels]

    @cached_property
    def has_classes(self) -> bool:
        return task_of(self.subject) is Classes

    @cached_property
    def holds_out_classes(self) -> bool:
        """If most classes are too small to be split, as pairs are, whole ones are held out."""
        is_whole = self.class_sizes < self.cv
        if self.groups is not None:  # Nor can a class be split that lies within one group.
            is_apart = self.groups != self.groups[members(self.labels)][self.labels]
            is_whole |= np.bincount(self.labels, is_apart)[self.labels] == 0
        return self.has_classes and bool(is_whole.mean() > 0.5)

    @property
    def has_gallery(self) -> bool:
        """Whether held-out samples are judged by the training samples, and not by each other."""
        is_apart = self.subject.has_views or self.holds_out_classes or self.weights.leaves_pairs_out
        return takes_other_labels(self.weights) and not is_apart

    @property
    def has_class_means(self) -> bool:
        """Whether held-out samples are judged by the class means of the training samples."""
        return self.has_classes and self.has_gallery

    @cached_property
    def is_too_rare(self) -> np.ndarray:
        """Which samples are of a class that is too small for the folds, and so are never scored."""
        return (self.class_sizes < self.cv) & self.has_class_means

    @cached_property
    def parts(self) -> Indices:
        """Deal the samples out to parts, of which part k is in the fold k % cv.

        Two folds have two parts each, so that either can be split again to choose settings. A
        sample in part -1 is always trained on.
        """
        units, count = self._units(), 4 if self.cv == 2 else self.cv
        is_dealt = ~self.is_too_rare if self.groups is None else np.ones(len(units), bool)
        if (found := len(np.unique(units[is_dealt]))) < count:
            noun = "sample" if self.groups is None else "group"
            raise ValueError(
                f"cv={self.cv} needs at least {count} {noun}s that can be held out apart, but X "
                f"has only {counted(found, noun)} of that kind"
            )
        return dealt(units, self.labels, is_dealt, count)

    def _units(self) -> Indices:
        """Number the sets of samples that must share a fold."""
        units = np.arange(len(self.labels)) if self.groups is None else self.groups
        units = joined(units, self.labels) if self.holds_out_classes else units
        if self.weights.groups is not None:  # A small group would leave no pairs in a fold.
            contrasted = self.weights.groups[self.labels]
            is_small = np.bincount(contrasted)[contrasted] < _FEWEST_IN_A_FOLD * self.cv
            units = joined(
                units, np.where(is_small, contrasted, len(units) + np.arange(len(units)))
            )
        # Features that put each class on one point are perfect, and not copies.
        least = self.cv + 1 + self.weights.class_count * self.has_class_means
        return with_copies(units, self.features[0], members(self.subject.owners), least)

    def rows_of(self, samples: Indices) -> Indices:
        """Return the rows of these samples in the first tower, with view 1 of all of them first."""
        return np.flatnonzero(np.isin(self.subject.owners, samples))

    def taken(self, samples: Indices) -> Embedding:
        """Return the features and the weights of some samples.

        Judged queries keep all the documents, and pairs keep only their own.
        """
        rows, weights = self.rows_of(samples), self.weights
        towers = [self.features[0] if len(rows) == len(weights) else self.features[0][rows]]
        if weights.tower_count > 1:
            columns, documents = self.columns_of(samples), self.features[1]
            towers.append(documents if len(columns) == len(documents) else documents[columns])
        own = weights[rows, columns] if weights.tower_count > 1 else weights[rows]
        return Embedding(own, tuple(towers), self.subject.embedding.similarity)

    def columns_of(self, queries: Indices) -> Indices:
        if not isinstance(self.weights, TwoTowerWeights):
            return np.sort(queries)
        if self.weights.factors[0].name == "two_tower":
            return np.arange(self.weights.shape[1])
        return np.sort(self.weights.columns_of(queries))


def embedded(head: LinearHead, features: Embedding) -> Embedding:
    towers = [one(own) for one, own in zip(head.maps, features.towers, strict=True)]
    for k, points in enumerate(towers):
        if features.similarity.spherical and not (is_seen := points.any(axis=1)).all():
            towers[k] = np.where(is_seen[:, None], points, 1.0)  # A zero row has no cosine.
    return replace(features, towers=tuple(towers))
