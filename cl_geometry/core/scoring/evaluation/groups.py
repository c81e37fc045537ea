"""Groups, such as sites or scanners: the scores within each, and how well Z gives them away."""

import warnings
from typing import Any, NamedTuple, Self

import numpy as np

from cl_geometry.base import limits
from cl_geometry.base.arrays import Floats, Indices, Labels, members
from cl_geometry.base.labels import encode_labels
from cl_geometry.base.matching import in_order_of
from cl_geometry.core.scoring.evaluation.subject import Subject
from cl_geometry.core.weights.other_labels import label_kind
from cl_geometry.core.weights.scheme import LabelKind

_FOLDS, _PROBE_STEPS = 5, 200


class Groups(NamedTuple):
    names: Labels
    codes: Indices  # of each sample among the names

    @classmethod
    def checked(cls, groups: Any, subject: Subject) -> Self:
        """A sample's views are in one group, so there may be an entry for each sample or row."""
        weights, owners, samples = subject.weights, subject.owners, subject.sample_count
        rows = weights.sides[0].anchors.samples
        names, index = encode_labels(
            in_order_of(groups, weights.source, "groups", "W", rows), "groups"
        )
        if len(index) == len(owners) > samples and (index[members(owners)][owners] == index).all():
            index = index[members(owners)]
        if len(index) != samples:
            noun = "samples" if weights.tower_count == 1 else "queries"
            raise ValueError(f"groups has {len(index):,} entries, but there are {samples:,} {noun}")
        return cls(names, index)

    def leakage(self, subject: Subject) -> float | None:
        """Return the share of the labels' errors about the group that a probe of Z avoids."""
        drawn = np.sort(
            np.random.default_rng(0).permutation(len(self.codes))[: limits.PROBED_SAMPLES]
        )
        truth, rows = self.codes[drawn], members(subject.owners)[drawn]
        if not 1 < len(self.names) <= limits.PROBED_GROUPS or len(drawn) < 2 * _FOLDS:
            return None
        points = subject.embedding.towers[subject.weights.sides[0].anchors.number][rows]
        from_points = _probe_accuracy(_standardised(points.astype(np.float64)), truth)
        from_labels = _probe_accuracy(_label_columns(subject, rows), truth)
        return max(0.0, (from_points - from_labels) / (1 - from_labels)) if from_labels < 1 else 0.0


def _standardised(columns: Floats) -> Floats:
    from sklearn.preprocessing import StandardScaler

    return np.asarray(StandardScaler().fit_transform(columns))


def _label_columns(subject: Subject, rows: Indices) -> Any:
    """Return a column for each class or measure. With no labels there is only a constant."""
    from scipy.sparse import csr_array, hstack

    weights, columns = subject.weights, [csr_array((len(rows), 1))]
    has_labels = weights.tower_count == 1 and not subject.has_views
    for factor in (own for own in weights.label_factors if has_labels and own.labels is not None):
        own = factor.features[weights.class_index[rows]].reshape(len(rows), -1)
        if label_kind(factor) is LabelKind.CLASS:
            codes = np.unique(own, axis=0, return_inverse=True)[1]
            columns.append(csr_array((np.ones(len(rows)), (np.arange(len(rows)), codes))))
        else:
            columns.append(csr_array(_standardised(own)))
    return hstack(columns, format="csr")


def _probe_accuracy(columns: Any, truth: Indices) -> float:
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    # Dealing each group out to the folds in turn keeps its share the same in all of them.
    order, hits = np.lexsort((np.random.default_rng(0).random(len(truth)), truth)), 0
    for fold in range(_FOLDS):
        held_out, rest = order[fold::_FOLDS], np.delete(order, slice(fold, None, _FOLDS))
        predicted = truth[rest[0]]
        if np.ptp(truth[rest]):
            with warnings.catch_warnings():
                warnings.simplefilter(
                    "ignore", ConvergenceWarning
                )  # The budget is part of the method.
                warnings.filterwarnings("ignore", "The number of unique classes")
                probe = LogisticRegression(max_iter=_PROBE_STEPS).fit(columns[rest], truth[rest])
            predicted = probe.predict(columns[held_out])
        hits += int(np.sum(predicted == truth[held_out]))
    return hits / len(truth)
