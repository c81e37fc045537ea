"""From examples to the final head, with its cross-validated scores."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cl_geometry.base import tolerances
from cl_geometry.core.head.fits import Setting
from cl_geometry.core.head.linear_head import LinearHead
from cl_geometry.core.head.search import Search
from cl_geometry.core.head.summary import (
    HeadSummary,
    PenaltyScore,
    ScoreChange,
    SizeChange,
    WidthScore,
)
from cl_geometry.core.head.trial import Trial
from cl_geometry.core.scoring.evaluation.pooled import Fold, pooled
from cl_geometry.core.scoring.evaluation.result import Evaluation

_LONG_TAIL = 2  # The largest class has at least this many times the samples of the smallest.


class Fitted(NamedTuple):
    head: LinearHead
    evaluation: Evaluation
    baseline: Evaluation
    summary: HeadSummary


def fitted(search: Search) -> Fitted:
    examples, nested = search.examples, search.nested_choices()
    folds = [(one, own) for one, own in zip(search.trials, nested, strict=True) if one.is_usable]
    if not (trials := [trial for trial, _ in folds]):
        raise ValueError(
            "no fold holds out a sample that has a positive, so no head can be judged; give more "
            "samples with each label, or a smaller cv"
        )
    choice = search.choose(trials)
    fits = search.fits(np.arange(examples.subject.sample_count), is_final=True)
    head = fits.head(choice.setting)
    is_untouched = head is fits.untouched
    baseline = _pooled([(trial, None) for trial in trials])
    evaluation = baseline if is_untouched else _pooled(folds)
    has_start = not is_untouched and examples.weights.tower_count == 1
    has_descent = not is_untouched and choice.best.penalty < math.inf
    if has_start and search.temperature and not examples.is_spherical:
        head = _at_temperature(head, search.temperature, _width(head, trials[0]))
    is_proved = head.shortfall is not None and head.shortfall <= tolerances.CERTIFIED
    summary = HeadSummary(
        changes=tuple(_changes(baseline, evaluation)),
        is_untouched=is_untouched,
        certainty="proved" if is_proved else "found",
        dim=_width(head, trials[0]),
        moves_documents=len(head.maps) > 1 and head.maps[1].matrix is not None,
        temperature=head.temperature if has_descent else None,
        penalty=choice.best.penalty if has_descent else None,
        shrinkage=choice.best.shrinkage if has_start else None,
        is_standardised=has_start and choice.best.scaling > 0,
        task=baseline.task,
        folds=examples.cv,
        has_groups=examples.groups is not None,
        holds_out_classes=examples.holds_out_classes,
        samples=baseline.samples,
        left_out=baseline.left_out,
        by_size=tuple(_by_size(baseline, evaluation)),
        by_penalty=tuple(
            PenaltyScore(own.penalty, float(np.mean([trial.score(own) for trial in trials])))
            for own in choice.path
        ),
        by_width=_by_width(trials, choice.best),
    )
    return Fitted(head, evaluation, baseline, summary)


def _pooled(folds: list[tuple[Trial, Setting | None]]) -> Evaluation:
    examples = folds[0][0].examples
    found = [
        Fold(trial.evaluation(setting), trial.held_out, examples.columns_of(trial.held_out))
        for trial, setting in folds
    ]
    return pooled(found, examples.subject)


def _width(head: LinearHead, trial: Trial) -> int:
    return int(head.maps[0](trial.examples.features[0][:1]).shape[1])


def _at_temperature(head: LinearHead, temperature: float, width: int) -> LinearHead:
    """A Euclidean head suits any τ once it is scaled, so it was fitted at its own."""
    scaled = head.narrowed(np.eye(width) * math.sqrt(temperature / (head.temperature or 1)))
    return LinearHead(scaled.maps, temperature)


def _changes(before: Evaluation, after: Evaluation) -> Iterator[ScoreChange]:
    for name, old in before.details.items():
        new = after.details[name]
        is_known = not math.isnan(old.value + new.value)
        if name == before.main or (is_known and name != "effective_rank"):
            yield ScoreChange(name, old.value, new.value, new.less(old)[1])


def _by_size(before: Evaluation, after: Evaluation) -> Iterator[SizeChange]:
    pairs = zip(before.by_class or (), after.by_class or (), strict=True)
    rows = [(old.samples, old.score, new.score) for old, new in pairs if not math.isnan(old.score)]
    rows.sort(key=lambda row: row[0])
    if len(rows) >= 3 and rows[-1][0] >= _LONG_TAIL * rows[0][0]:
        for third in np.array_split(np.array(rows), 3):
            ends, means = map(int, third[[0, -1], 0]), third[:, 1:].mean(axis=0).tolist()
            yield SizeChange(next(ends), next(ends), len(third), *means)


def _by_width(trials: list[Trial], best: Setting) -> tuple[WidthScore, ...]:
    widest = max(_width(trial.fits.head(best), trial) for trial in trials)
    widths = [*(2**power for power in range(1, (widest - 1).bit_length())), widest]
    before, after = (
        np.mean([trial.scores_by_width(own, widths) for trial in trials], axis=0).tolist()
        for own in (None, best)
    )
    return tuple(map(WidthScore, widths, before, after))
