"""``Trial``: heads that were fitted on some samples, scored on others."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from cl_geometry.base import limits
from cl_geometry.base.arguments import directions
from cl_geometry.base.arrays import Indices, means_by, ranks_within
from cl_geometry.core.head.blocks import sample_shares, similarities
from cl_geometry.core.head.examples import Examples, embedded
from cl_geometry.core.head.fits import Fits, Setting, best_temperature
from cl_geometry.core.head.linear_head import LinearHead
from cl_geometry.core.problem.problem import as_objective
from cl_geometry.core.scoring.embedding import Embedding
from cl_geometry.core.scoring.evaluation.description import LOWER_IS_BETTER
from cl_geometry.core.scoring.evaluation.evaluate import Settings, findings, main_score, task_of
from cl_geometry.core.scoring.evaluation.measures import Measures
from cl_geometry.core.scoring.evaluation.result import Evaluation
from cl_geometry.core.scoring.evaluation.subject import Subject
from cl_geometry.core.weights.other_labels import known_classes

_ESTIMATE = Settings(most_pairs=limits.QUICK_PAIRS // 4, progress=False)


@dataclass(eq=False)
class Trial:
    examples: Examples
    fits: Fits
    trained: Indices  # the samples of ``fits``
    held_out: Indices
    _losses: dict[Setting | None, tuple[float, float | None]] = field(
        default_factory=dict, init=False
    )
    _scores: dict[Setting | None, tuple[str, float]] = field(default_factory=dict, init=False)

    @cached_property
    def is_usable(self) -> bool:
        """Whether some held-out sample has a positive to find."""
        examples = self.examples
        if min(len(self.held_out), len(self.trained)) < 2:
            return False
        if examples.has_gallery:
            seen = examples.labels[self.trained]
            return not examples.has_classes or bool(
                np.isin(examples.labels[self.held_out], seen).any()
            )
        try:
            as_objective(self._features[0].weights)
        except ValueError:
            return False
        return True

    def cost(self, setting: Setting | None) -> float:
        """Return what settings are compared by, of which less is better.

        An accuracy or an NDCG moves in jumps, so a loss stands in for those.
        """
        is_smooth = task_of(self.examples.subject) is Measures
        return self.badness(setting) if is_smooth else self._least_loss(setting)[0]

    def temperature(self, setting: Setting) -> float | None:
        """Return the τ at which this head has its least held-out loss."""
        return self._least_loss(setting)[1]

    def _least_loss(self, setting: Setting | None) -> tuple[float, float | None]:
        """Return the least held-out loss over all temperatures, and the τ that has it."""
        if setting not in self._losses:
            head = self.fits.head(setting)
            if self.examples.has_class_means:
                self._losses[setting] = self._by_class_means(head)
            else:
                best = best_temperature(self._subject(head).embedding, self.fits.budget)
                self._losses[setting] = (best.loss, best.temperature) if best else (math.inf, None)
        return self._losses[setting]

    def score(self, setting: Setting | None) -> float:
        """Return the main score."""
        if setting not in self._scores:
            self._scores[setting] = main_score(self._subject(self.fits.head(setting)))
        return self._scores[setting][1]

    def badness(self, setting: Setting | None) -> float:
        """Return the main score, with the sign for which less is better."""
        return self.score(setting) * (1 if self._scores[setting][0] in LOWER_IS_BETTER else -1)

    def scores_by_width(self, setting: Setting | None, widths: list[int]) -> list[float]:
        head = self.fits.narrowed(self.fits.head(setting), max(widths))
        first = (head.narrowed(np.eye(max(widths), width)) for width in widths)
        return [main_score(self._subject(own))[1] for own in first]

    def evaluation(self, setting: Setting | None) -> Evaluation:
        """Score all the held-out samples, with all the training samples as their gallery."""
        gallery = self.fits.training if self.examples.has_gallery else None
        whole = self.examples.taken(self.held_out), gallery
        return findings(self._subject(self.fits.head(setting), whole), _ESTIMATE).evaluation

    def _subject(
        self, head: LinearHead, features: tuple[Embedding, Embedding | None] | None = None
    ) -> Subject:
        held_out, gallery = features or self._features
        views = self.examples.subject.views
        return Subject(embedded(head, held_out), views, gallery and embedded(head, gallery))

    @cached_property
    def _features(self) -> tuple[Embedding, Embedding | None]:
        """Enough of the held-out samples and of their gallery to compare settings by."""
        examples, gallery = self.examples, None
        if examples.has_gallery:
            gallery = examples.taken(self._some(self.trained, limits.HEAD_GALLERY))
        return examples.taken(self._some(self.held_out, limits.HEAD_SCORED)), gallery

    def _some(self, samples: Indices, most: int) -> Indices:
        """Keep some of every class, or else whole classes if those are held out."""
        samples, examples = np.random.default_rng(0).permutation(samples), self.examples
        if examples.has_classes:
            labels = examples.labels[samples]
            keys = labels if examples.holds_out_classes else ranks_within(labels)
            samples = samples[np.argsort(keys, kind="stable")]
        return samples[:most]

    @cached_property
    def _truth(self) -> Indices:
        """The class of each held-out row among those of the gallery, or -1."""
        held_out, gallery = self._features
        assert gallery is not None
        return known_classes(held_out.weights, gallery.weights)[held_out.weights.class_index]

    def _by_class_means(self, head: LinearHead) -> tuple[float, float | None]:
        """Return the least balanced loss of a softmax over the class means, and its τ."""
        from scipy.optimize import minimize_scalar

        subject = self._subject(head)
        is_spherical = self.examples.is_spherical
        known = self._truth >= 0
        assert subject.gallery is not None
        means = means_by(
            subject.gallery.weights.class_index, subject.gallery.rows.read(slice(None))
        )
        points, truth = subject.embedding.rows.read(np.flatnonzero(known)), self._truth[known]
        origin = 0 if is_spherical else means.mean(axis=0)
        table = similarities(
            points - origin, directions(means) if is_spherical else means - origin, not is_spherical
        )
        table -= table.max(axis=1, keepdims=True)
        shares, spread = sample_shares(truth, True), -float(table.mean())
        if not spread > 0:
            return math.log(len(means)), None
        table /= spread
        attraction = shares @ table[np.arange(len(truth)), truth]

        def loss(log_scale: float) -> float:
            terms = np.exp(np.maximum(math.exp(log_scale) * table, -60), dtype=np.float32)
            return float(shares @ np.log(terms.sum(axis=1)) - math.exp(log_scale) * attraction)

        best = minimize_scalar(loss, bounds=(-3, 5), options={"xatol": 0.02})
        return float(best.fun), spread / math.exp(best.x)
