"""Judge each sample's label by a head that was fitted without that sample."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from cl_geometry.base.arguments import directions
from cl_geometry.base.arrays import Array, Floats, Indices, row_blocks
from cl_geometry.base.budget import Budget
from cl_geometry.core.audit.label_models import ClassModel, LabelModel
from cl_geometry.core.audit.mixture import Mixture
from cl_geometry.core.head.fits import OneTowerFits, Setting
from cl_geometry.core.head.folds import dealt
from cl_geometry.core.head.search import best_start
from cl_geometry.core.head.start import column_scales
from cl_geometry.core.scoring.embedding import Embedding

FOLDS = 8
_FIRST_FOLDS = 4  # The first round only finds the suspects, so it joins the folds in pairs.
_PROBED, _FITTED_ENTRIES = 1_000, 2**20  # the samples that choose the head; the mixture's evidence


class Verdicts(NamedTuple):
    """Each array has a row for each sample. One that was not judged keeps its own label."""

    chances: Floats
    guesses: Array
    others: Array
    is_informative: bool


class _Judged(NamedTuple):
    """The held-out samples of one fold, with the model's reference from the other folds."""

    rows: Indices
    points: Floats
    known: Floats
    labels: Any


@dataclass(eq=False)
class LabelAudit:
    features: Embedding
    model: LabelModel
    units: Indices  # Samples of one unit are copies, which must not vouch for each other.
    budget: Budget

    def verdicts(self) -> Verdicts:
        """Judge all samples, and then again by heads that have not seen the suspects."""
        setting, folds = self._setting(), self._folds
        joined = np.where(folds < 0, -1, folds % _FIRST_FOLDS)
        first = self._round(setting, joined, np.zeros(len(folds), bool))
        if not first.is_informative:
            return first
        is_suspect, index = first.chances > 0.5, self.model.index
        # A class must keep enough samples to have a mean in every fold.
        is_suspect &= np.bincount(index, ~is_suspect)[index] >= self.model.smallest_class
        return self._round(setting, folds, is_suspect)

    @cached_property
    def _folds(self) -> Indices:
        """A class too small to be judged is in no fold, and so is always trained on."""
        index = self.model.index
        distinct = np.unique(np.column_stack([index, self.units]), axis=0)[:, 0]
        is_judged = np.bincount(distinct)[index] >= self.model.smallest_class
        if len(np.unique(self.units[is_judged])) < FOLDS:
            raise ValueError(
                f"an audit needs {FOLDS} distinct samples, in classes of three or more; "
                "for measures such as ages, use y-Aware's weights"
            )
        return np.where(is_judged, dealt(self.units, index, is_judged, FOLDS), -1)

    def _setting(self) -> Setting:
        """Choose the head by the likelihood of some held-out labels."""
        is_held_out = np.isin(self._folds, (0, _FIRST_FOLDS))
        fits, trained = self._fits(~is_held_out)
        rows = np.random.default_rng(0).permutation(np.flatnonzero(is_held_out))[:_PROBED]

        @cache
        def cost(setting: Setting) -> float:
            judged = self._judged(fits, setting, rows, trained)
            return -self._mixture(*self._evidence([judged], len(rows))).likelihood

        is_spherical = self.features.similarity.spherical
        has_classes = isinstance(self.model, ClassModel)
        return best_start(cost, len(self._scales), is_spherical, not has_classes)

    def _round(self, setting: Setting, folds: Indices, is_suspect: np.ndarray) -> Verdicts:
        model, judged = self.model, []
        for fold in range(folds.max() + 1):
            fits, trained = self._fits((folds != fold) & ~is_suspect)
            judged.append(self._judged(fits, setting, np.flatnonzero(folds == fold), trained))
        most = max(_FITTED_ENTRIES // model.width, _PROBED) // len(judged)
        evidence, fitted = self._evidence(judged, most)
        mixture = self._mixture(evidence, fitted)
        if model.doubtful_ways:
            terms = partial(model.terms, evidence, fitted)
            mixture = mixture.with_needed_ways(terms, len(fitted), model.doubtful_ways)
        chances, (guesses, others) = np.full(len(folds), np.nan), np.array([model.given] * 2)
        for evidence, rows in self._in_blocks(judged):
            chances[rows] = mixture.chances(model.terms(evidence, rows, mixture.parameters))
            guesses[rows] = model.guesses(evidence, rows, mixture.parameters)
            others[rows] = model.others(evidence, rows, mixture)
        is_informative = mixture.beats(float(model.blind(fitted).mean()), len(fitted))
        return Verdicts(chances, guesses, others, is_informative)

    @cached_property
    def _scales(self) -> list[Floats]:
        return column_scales(self.features.towers[0])

    def _fits(self, is_trained: np.ndarray) -> tuple[OneTowerFits, Indices]:
        rows, whole = np.flatnonzero(is_trained), self.features
        training = replace(whole, weights=whole.weights[rows], towers=(whole.towers[0][rows],))
        return OneTowerFits(training, 1.0, None, self.budget, self._scales, False), rows

    def _judged(
        self, fits: OneTowerFits, setting: Setting, rows: Indices, trained: Indices
    ) -> _Judged:
        (affine,) = fits.head(setting).maps
        towers = self.features.towers[0][rows], fits.training.towers[0]
        points, known = (np.asarray(affine(own), np.float64) for own in towers)
        if self.features.similarity.spherical:
            points, known = directions(points), directions(known)
        mean, spread = known.mean(axis=0), np.sqrt(known.var(axis=0).sum()) or 1
        points, known = (((own - mean) / spread).astype(np.float32) for own in (points, known))
        return _Judged(rows, points, *self.model.reference(known, trained))

    def _evidence(self, judged: list[_Judged], most: int) -> tuple[Array, Indices]:
        """Return the evidence of some samples of each fold, and those samples."""
        places = [np.random.default_rng(0).permutation(len(one.rows))[:most] for one in judged]
        pairs = [
            (self.model.evidence(one.points[own], *one[2:]), one.rows[own])
            for one, own in zip(judged, places, strict=True)
        ]
        evidence, rows = map(np.concatenate, zip(*pairs, strict=True))
        return evidence, rows

    def _in_blocks(self, judged: list[_Judged]) -> Iterator[tuple[Array, Indices]]:
        for rows, points, known, labels in judged:
            for block in row_blocks(len(rows), self.model.width, least=1_024):
                yield self.model.evidence(points[block], known, labels), rows[block]

    def _mixture(self, evidence: Array, rows: Indices) -> Mixture:
        return Mixture.fitted(partial(self.model.terms, evidence, rows), self.model.first)
