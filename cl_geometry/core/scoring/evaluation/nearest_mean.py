"""Accuracy by the nearest class mean, and how far each sample moves it through those means."""

import math
from functools import partial

import numpy as np

from cl_geometry.base.arrays import EVERY, Floats, Indices, row_blocks, squared_norms, sums_by
from cl_geometry.core.scoring.evaluation.score import Score, by_sample, mean_of
from cl_geometry.core.scoring.evaluation.subject import Subject

_TIED = 1e-12  # Class means are equally near within this share of the squared lengths.


class NearestMean:
    """With no gallery, each sample is left out of the mean of its own class."""

    def __init__(self, subject: Subject, anchors: Indices, truth: Indices, positives: Indices):
        """``truth`` is each anchor's class among the candidates', of which it has ``positives``."""
        known = subject.gallery or subject.embedding
        self.subject, self.anchors, self.truth, self.positives = subject, anchors, truth, positives
        self.left_out = known.weights.sides[0].left_out
        self.metric, self.sizes = known.similarity.metric, known.weights.class_sizes
        means = np.concatenate(
            [own for _, own in known.rows.class_means(known.weights.class_index)]
        )
        self.origin = means.mean(axis=0) * (self.metric == "euclidean")
        self.means = means - self.origin
        self.blocks = list(row_blocks(len(anchors), max(means.shape), least=256))

    def scores(self) -> dict[str, Score]:
        (leads, rivals), owners = self._leads(), self.subject.owners[self.anchors]
        correct = np.where(self.positives > 0, leads > 0, np.nan)
        classes, known = self.subject.weights.class_index[self.anchors], self.positives > 0
        counts = sums_by(classes, known.astype(float))
        sizes, present = np.maximum(counts[classes], 1), max(np.count_nonzero(counts), 1)
        values = balanced_mean(correct, classes), mean_of(correct)
        shares = np.array([known / (present * sizes), known / max(known.sum(), 1)])
        # Each class's own rate takes up one of its samples. A class of one borrows the mean rate.
        rates = sums_by(classes, np.nan_to_num(correct))[classes] / sizes
        centres = np.where(sizes > 1, rates, values[0]), np.full(len(sizes), values[1])
        terms = shares * np.nan_to_num(correct - centres)
        terms[0] *= np.sqrt(sizes / np.maximum(sizes - 1, 1))
        if not self.subject.gallery and len(self.means) > 1 and known.any():
            signs = np.random.default_rng(0).choice([-1, 1], len(leads))
            effects, noise = np.split(
                self._through_means(leads, rivals, np.vstack([shares, signs * shares])), 2
            )
            terms += effects
            # The effects hold some noise that the anchors' own terms have counted already. With
            # random signs they hold nothing else, so that shows how much variance to take out.
            terms *= np.sqrt(
                np.clip(1 - squared_norms(noise) / (squared_norms(terms) + 1e-300), 0.25, 1)
            )[:, None]
        return {
            name: Score(value, correct, partial(by_sample, owners, own), is_share=True)
            for name, value, own in zip(
                ("balanced_accuracy", "accuracy"), values, terms, strict=True
            )
        }

    def _points(self, rows: Indices) -> Floats:
        return np.asarray(self.subject.embedding.rows.read(rows) - self.origin)

    def _own_means(self, block: slice) -> Floats:
        subject, truth = self.subject, self.truth[block]
        if subject.gallery:
            return np.asarray(self.means[truth])
        views = (
            self.anchors[block] % subject.sample_count
            + subject.sample_count * np.arange(subject.views)[:, None]
        )
        others = self.means[truth] * self.sizes[truth, None] - sum(map(self._points, views))
        return np.asarray(others / np.maximum(self.positives[block], 1)[:, None])

    def _leads(self) -> tuple[Floats, Indices]:
        """Return how much nearer each anchor's own mean is than the next, and whose that is."""
        centres, offsets = self._as_scorers(self.means)
        leads, rivals = np.empty(len(self.anchors)), np.empty_like(self.anchors)
        for block in self.blocks:
            z = self._points(self.anchors[block])
            own, own_offsets = self._as_scorers(self._own_means(block))
            table = z @ centres.T - offsets
            table[np.arange(len(z)), self.truth[block]] = -np.inf
            if self.left_out is not None:
                table[self.left_out(self.truth[block], EVERY)] = -np.inf
            tied = _TIED * (
                squared_norms(z) + squared_norms(own) + _TIED * self.origin @ self.origin
            )
            leads[block] = np.vecdot(z, own) - own_offsets - table.max(axis=1) - tied
            rivals[block] = table.argmax(axis=1)
        # A class that has no rival in its group is as safe as the safest.
        return np.minimum(leads, leads.max(where=leads < np.inf, initial=_TIED)), rivals

    def _as_scorers(self, means: Floats) -> tuple[Floats, Floats]:
        """Return the c and the b for which the nearest mean to z has the largest z·c - b."""
        squares = squared_norms(means)
        if self.metric == "cosine":
            means = means / np.sqrt(np.maximum(squares, 1e-300))[:, None]
        return means, squares / 2 * (self.metric == "euclidean")

    def _slopes(self, z: Floats, means: Floats) -> Floats:
        """Return the gradient of z·c - b by the mean."""
        if self.metric != "cosine":
            return z - means * (self.metric == "euclidean")
        squares = np.maximum(squared_norms(means), _TIED)[:, None]
        slopes: Floats = (z - np.vecdot(z, means)[:, None] * means / squares) / np.sqrt(squares)
        return slopes

    def _through_means(self, leads: Floats, rivals: Indices, shares: Floats) -> Floats:
        """Find what each sample adds to the others' accuracy by pulling the mean of its class.

        A mean that moves changes the answer for the anchors near a boundary. A Gaussian kernel of
        their leads says how near they are, which makes the accuracy smooth in the means. Each
        row of ``shares`` is one way to weigh the anchors.
        """
        from scipy.sparse import csr_array

        known, truth = self.positives > 0, self.truth
        effects, gradients = np.zeros_like(shares), np.zeros((len(shares), *self.means.shape))
        if not (width := leads[known].std() * known.sum() ** -0.2) > _TIED:
            return effects
        densities = np.exp(-np.minimum((leads / width) ** 2 / 2, 600)) / math.sqrt(2 * math.pi)
        weights = shares * densities / width
        for block in self.blocks:
            z = self._points(self.anchors[block])
            own, other = (
                self._slopes(z, means)
                for means in (self._own_means(block), self.means[rivals[block]])
            )
            classes, slopes = np.append(truth[block], rivals[block]), np.vstack([own, -other])
            for gradient, weight in zip(gradients, weights[:, block], strict=True):
                places = classes, np.arange(len(classes))
                gradient += (
                    csr_array((np.tile(weight, 2), places), (len(gradient), len(classes))) @ slopes
                )
            # No sample moves the mean that it is judged by.
            effects[:, block] = -weights[:, block] * np.vecdot(own, z - self.means[truth[block]])
        for block in self.blocks:
            offsets = self._points(self.anchors[block]) - self.means[truth[block]]
            effects[:, block] += np.vecdot(gradients[:, truth[block]], offsets)
        for own in effects:
            own -= (sums_by(truth, own) / np.maximum(np.bincount(truth), 1))[truth]
        return effects / np.maximum(self.positives, 1)


def balanced_mean(correct: Floats, classes: Indices) -> float:
    """Average over the classes, so that each counts the same. A NaN is left out."""
    counts = sums_by(classes, ~np.isnan(correct) * 1.0)
    return mean_of(sums_by(classes, np.nan_to_num(correct)) / np.where(counts > 0, counts, np.nan))
