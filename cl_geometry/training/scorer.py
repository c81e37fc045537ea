"""The scores of ``evaluate`` for the splits of a run, while it trains and when it has ended."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from cl_geometry.base import limits
from cl_geometry.base.arrays import Floats, Indices
from cl_geometry.core.problem.similarity import Similarity
from cl_geometry.core.scoring.embedding import Embedding
from cl_geometry.core.scoring.evaluation.evaluate import Settings, findings
from cl_geometry.core.scoring.evaluation.subject import Subject
from cl_geometry.core.weights.other_labels import known_classes
from cl_geometry.core.weights.schemes.classes import ntxent
from cl_geometry.training.evaluation import LOSS_SAMPLES, Metrics
from cl_geometry.training.loop import seeded
from cl_geometry.training.objective import VIEWS, Objective
from cl_geometry.training.split import Split, digest_of

_VIEWS_SEED = 0  # It is no run's own seed, so that all runs are scored on the same views.
_DIGESTED_VIEWS = 64
_SETTINGS = Settings(most_pairs=limits.QUICK_PAIRS, progress=False)


@dataclass(frozen=True)
class Scorer:
    objective: Objective
    embed: Callable[..., Floats]  # from a split, some of its rows and perhaps an augmentation
    augment: Callable[[Tensor], Tensor] | None  # which makes the views that are scored
    like: Tensor

    def main_score(self, split: Split, most: int) -> tuple[str, float]:
        """Score a fixed part of a split, with each sample against the others."""
        subject = self._subject(split, self._drawn(split, most), None)
        towers = subject.embedding.towers
        is_finite = all(np.isfinite(tower).all() for tower in towers)
        for tower in towers:  # The loop reports a divergence itself, with its cause.
            tower[:] = tower if is_finite else 1
        found = findings(subject, _SETTINGS).evaluation
        return found.main, found.scores[found.main] if is_finite else math.nan

    def scores(
        self, split: Split, embeddings: Floats, trained: tuple[Split, Floats] | None
    ) -> Metrics:
        """Labelled samples have the ``trained`` split as their gallery."""
        most = LOSS_SAMPLES if self.objective.name == VIEWS else len(split)
        subject = self._subject(split, self._drawn(split, most), embeddings)
        if trained and split.labels is not None:
            gallery = Embedding(trained[0].weights, (trained[1],), subject.embedding.similarity)
            shares_a_class = (
                not self.objective.for_classes
                or known_classes(split.weights, gallery.weights).max() >= 0
            )
            subject = Subject(subject.embedding, 1, gallery if shares_a_class else None)
        scores = findings(subject, _SETTINGS).evaluation.scores
        return {name: None if math.isnan(value) else value for name, value in scores.items()}

    def views_digest(self, split: Split) -> str:
        assert self.augment is not None
        with seeded(self.like.device, _VIEWS_SEED):
            views = self.augment(
                split.inputs_at(np.arange(len(split))[:_DIGESTED_VIEWS], self.like)
            )
        return digest_of(split.inputs, views.detach().float().cpu().numpy())

    def _drawn(self, split: Split, most: int) -> Indices:
        most = most if split.weights.tower_count == 1 else len(split)
        return np.sort(np.random.default_rng(0).permutation(len(split))[:most])

    def _subject(self, split: Split, rows: Indices, embeddings: Floats | None) -> Subject:
        weights, similarity = split.weights, Similarity(self.objective.metric, 1.0)
        if self.objective.name == VIEWS:
            with seeded(self.like.device, _VIEWS_SEED):
                views = self.embed(split, np.tile(rows, 2), self.augment)
            return Subject(Embedding(ntxent(len(rows)), (views,), similarity), 2)
        z = self.embed(split, rows) if embeddings is None else embeddings
        weights = weights if len(rows) == len(split) else weights[rows]
        return Subject(
            Embedding(weights, tuple(z[one.samples] for one in weights.towers), similarity)
        )
