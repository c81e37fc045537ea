"""``ScoredSet``: one set of samples beside the optimum, and the fields that this gives."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from cl_geometry.base import limits
from cl_geometry.base.budget import Budget
from cl_geometry.core.compare.comparison import Comparison
from cl_geometry.core.compare.excess import Excesses, ranged_columns
from cl_geometry.core.compare.likeness import likeness, means_by_chance
from cl_geometry.core.compare.placing import at_labels
from cl_geometry.core.compare.samples import Samples
from cl_geometry.core.compare.signs import Signs, signs_of
from cl_geometry.core.compare.under_sampler import UnderSampler
from cl_geometry.core.geometry.result import Geometry
from cl_geometry.core.realize import at_any_width, realize
from cl_geometry.core.scoring.class_means import ClassMeans
from cl_geometry.core.scoring.embedding import Embedding
from cl_geometry.core.scoring.estimate import standard_error_of, total
from cl_geometry.core.scoring.evaluation.evaluate import Settings, findings
from cl_geometry.core.scoring.evaluation.groups import Groups
from cl_geometry.core.scoring.evaluation.result import Evaluation
from cl_geometry.core.scoring.evaluation.subject import Subject
from cl_geometry.core.scoring.moments import Moments
from cl_geometry.core.scoring.pairs import Pairs
from cl_geometry.core.scoring.rows import Rows
from cl_geometry.core.scoring.sample_gaps import SampleGaps, drawn_gaps, sample_gaps
from cl_geometry.core.weights.other_labels import has_classes, known_classes


class _Gaps(NamedTuple):
    """The entropic bound, and the entropic gaps of the wide optimum, the narrow one and Z."""

    bound: float
    wide: float
    optimum: float
    learned: float
    standard_error: float  # of the last less the one before


@dataclass(frozen=True, eq=False)
class ScoredSet:
    samples: Samples
    embedding: Embedding
    optimum: Geometry  # at the embedding's width
    wide: Geometry  # the points of these samples at the optimum of any width
    target: Geometry  # their points at ``optimum``
    batches: UnderSampler | None

    @classmethod
    def of(
        cls,
        samples: Samples,
        wide: Geometry,
        optimum: Geometry,
        batches: UnderSampler | None = None,
    ) -> Self:
        target = optimum
        if samples.are_apart:
            settings = optimum.metric, optimum.temperature, samples.width, optimum.seed
            target = optimum = realize(
                samples.weights, *settings, progress=optimum.options.progress
            )
            wide = at_any_width(optimum)
        elif samples.weights is not None:
            target = at_labels(optimum, samples.weights, samples.name)
            wide = target if wide is optimum else at_labels(wide, samples.weights, samples.name)
        embedding = Embedding(target.weights, samples.towers, target.problem.similarity)
        return cls(samples, embedding, optimum, wide, target, batches)

    @cached_property
    def moments(self) -> Moments:
        return Moments.of(self.embedding.rows, self.target.rows)

    def subject(self, trained: Self) -> Subject:
        """Held-out samples with labels are scored against the training samples."""
        subject = Subject(self.embedding, self.samples.views)
        if trained is self or self.samples.are_apart or subject.has_views:
            return subject
        return Subject(self.embedding, self.samples.views, trained.embedding)

    def result(
        self, trained: Self, is_pinned: bool, groups: Groups | None = None
    ) -> tuple[Comparison, Signs]:
        embedding, target, progress = self.embedding, self.target, self.target.options.progress
        settings = Settings(most_pairs=limits.QUICK_PAIRS, progress=progress)
        evaluated = findings(self.subject(trained), settings, groups)
        evaluation, curve, _ = evaluated
        with Budget(progress=progress) as budget:
            gaps = self._gaps(scored := sample_gaps(embedding, budget))
            fields = self._carriers(scored, gaps, trained, evaluation, budget)
        fields |= likeness(embedding, target, self.moments, is_pinned)
        if not is_pinned:
            fields |= {"class_mean_r2": None, "chance_class_mean_r2": None}
        found = Comparison(
            loss=total(gaps.bound, gaps.learned),
            entropic_bound=gaps.bound,
            entropic_gap=gaps.learned,
            gap=gaps.wide,
            dimension_cost=gaps.optimum - gaps.wide,
            excess=gaps.learned - gaps.optimum,
            standard_error=gaps.standard_error,
            optimum=self.optimum,
            evaluation=evaluation,
            shape_is_pinned=is_pinned,
            best_temperature=curve.best().temperature if curve else None,
            placed=None if target is self.optimum else target,
            batches=self.batches.scored.batching.description if self.batches else None,
            **fields,
        )
        return found, signs_of(found, embedding, self.moments, evaluated)

    def _gaps(self, scored: SampleGaps | None) -> _Gaps:
        embedding, target = self.embedding, self.target
        if batches := self.batches:
            learned = batches.gaps_at(
                embedding.rows.read(slice(None)), np.arange(len(target.weights))
            )
            wide, best = batches.gaps(self.wide), batches.gaps(target)
            means = min(wide.mean(), best.mean()), best.mean(), learned.mean()
            error = standard_error_of(batches.mean(learned - best))
            return _Gaps(batches.floor, float(means[0]), float(means[1]), float(means[2]), error)
        if scored and scored.are_all:
            own = float(embedding.pairs.shares(scored.rows, scored.counts) @ scored.gaps)
        else:
            own = embedding.pairs.mean(target.options.progress)
        error = standard_error_of(own, target.gap)
        return _Gaps(target.entropic_bound, self.wide.gap, target.gap, own, error)

    def _carriers(
        self,
        scored: SampleGaps | None,
        gaps: _Gaps,
        trained: Self,
        evaluation: Evaluation,
        budget: Budget,
    ) -> dict[str, Any]:
        """Return the fields that name the samples, classes and ranges that carry the excess."""
        embedding, samples, target = self.embedding, self.samples, self.target
        if scored is None and not ranged_columns(embedding.weights):
            return {}
        excesses = Excesses.of(embedding, scored or drawn_gaps(embedding, budget), target, budget)
        fields: dict[str, Any] = {"by_range": excesses.by_range()}
        if scored is None:  # Past the limits, a few random anchors can only fill in the ranges.
            return fields
        fields["by_sample"] = excesses.by_sample()
        if embedding.weights.tower_count > 1:
            return fields | {"worst_queries": excesses.worst_queries(samples.ids)}
        means = embedding.means if has_classes(self.optimum.weights) else None
        if means:
            fields |= self._classes(means, gaps, trained)
            fields["by_class"] = excesses.by_class(means, target.class_means, evaluation.by_class)
        return fields | {"worst_samples": excesses.worst_samples(means, samples.ids, samples.rows)}

    def _classes(self, means: ClassMeans, gaps: _Gaps, trained: Self) -> dict[str, Any]:
        """Return the fields that only classes have."""
        weights = self.target.weights
        if self.batches:
            on_means = float(self.batches.gaps_at(means.points, weights.class_index).mean())
        else:
            pairs = Pairs.of_weights(weights).at_rows(means.points, self.embedding.similarity)
            on_means = pairs.mean(self.target.options.progress)
        pair = Rows.of(means.means, False), Rows.of(self.target.class_means.means, False)
        return {
            "excess_from_spread": gaps.learned - on_means,
            "excess_from_placement": on_means - gaps.optimum,
            "class_mean_r2": Moments.of(*pair).procrustes_r2(),
            "chance_class_mean_r2": means_by_chance(self.embedding, pair[1]),
            "accuracy": self._accuracy(
                self.embedding if self.samples.are_apart else trained.embedding
            ),
            "class_means": means,
        }

    def _accuracy(self, trained: Embedding) -> float | None:
        """A class that the first set lacks has no mean there, so its samples count as wrong."""
        if trained.means is None:
            return None
        weights, truth = self.embedding.weights, self.embedding.weights.class_index
        if trained is not self.embedding:
            truth = known_classes(weights, trained.weights)[truth]
        return trained.means.accuracy(self.embedding.rows, truth)
