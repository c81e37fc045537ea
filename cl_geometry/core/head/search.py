"""Choose a head's settings by cross-validation, and estimate on other folds what that gains."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cl_geometry.base.arrays import Floats, Indices
from cl_geometry.base.budget import Budget
from cl_geometry.core.head.examples import Examples
from cl_geometry.core.head.fits import (
    PENALTIES,
    USUAL_TEMPERATURE,
    Fits,
    OneTowerFits,
    Setting,
    TwoTowerFits,
)
from cl_geometry.core.head.start import column_scales
from cl_geometry.core.head.trial import Trial

_SHRINKAGES = (0.003, 0.03, 0.15, 0.3, 0.5, 0.75, 0.95)
_SATURATIONS = (0.01, 0.3, 10.0)
_LIFT = 2.0
_TEMPERATURES = 0.02, 4.0  # the range in which τ is chosen, for points of a mean length of 1
_FEWEST_PENALTIES = 3


class Choice(NamedTuple):
    best: Setting  # of the fitted heads
    beats_features: bool
    path: list[Setting]  # the penalties that were tried, with the strongest first

    @property
    def setting(self) -> Setting | None:
        return self.best if self.beats_features else None


@dataclass(eq=False)
class Search:
    examples: Examples
    dim: int | None
    temperature: float | None  # None if it is to be chosen, and likewise the penalty
    penalty: float | None
    budget: Budget
    _fits: dict[frozenset[int], Fits] = field(default_factory=dict, init=False)

    def nested_choices(self) -> list[Setting | None]:
        """Choose for each fold among its training samples alone, so that it flatters no choice."""
        choices = []
        for trained, _ in self._folds:
            inner = [self._trial(trained - {part}, frozenset({part})) for part in sorted(trained)]
            choices.append(self.choose([one for one in inner if one.is_usable]).setting)
        self._fits.clear()
        return choices

    @cached_property
    def trials(self) -> list[Trial]:
        """A trial for each fold."""
        return [self._trial(*fold) for fold in self._folds]

    def choose(self, trials: list[Trial]) -> Choice:
        """Find the best start, then the best penalty, and then see whether the head helps."""

        def cost(setting: Setting | None) -> float:
            return sum(trial.cost(setting) for trial in trials)

        def badness(setting: Setting | None) -> float:
            return sum(trial.badness(setting) for trial in trials)

        has_start = self.examples.weights.tower_count == 1
        start = self._best_start(cost) if has_start else Setting()
        start = start._replace(temperature=self._temperature(trials, start))
        path = [start._replace(penalty=self.penalty)] if self.penalty is not None else [start]
        for penalty in PENALTIES if self.penalty is None else ():
            if len(path) > _FEWEST_PENALTIES and not cost(path[-1]) < cost(path[-2]):
                break
            path.append(start._replace(penalty=penalty))
        # The loss may go on falling at a penalty that already harms the main score.
        least = min(range(len(path)), key=lambda place: cost(path[place]))
        better = (one for one in path[least::-1] if badness(one) < badness(None))
        best = next(better, path[least])
        helps = badness(best) < badness(None) and cost(best) <= cost(None)
        # With one sample of each class to train on, no trial can tell, so the usual start is kept.
        is_blind = has_start and all(one.fits.head(best) is one.fits.untouched for one in trials)
        return Choice(best, helps or is_blind, path)

    def _best_start(self, cost: Callable[[Setting], float]) -> Setting:
        examples = self.examples
        is_ordered = not (examples.has_classes or examples.subject.has_views)
        may_lift = examples.is_spherical and self.dim != 1
        return best_start(cost, len(self._scales), may_lift, is_ordered)

    def _temperature(self, trials: list[Trial], start: Setting) -> float | None:
        if self.examples.weights.tower_count > 1 or (
            self.temperature and self.examples.is_spherical
        ):
            return self.temperature
        known = [one for trial in trials if (one := trial.temperature(start)) is not None]
        best = np.clip(np.median(known or [USUAL_TEMPERATURE]), *_TEMPERATURES)
        # Steps of a third of an octave are fine enough, and let the folds share their descents.
        return float(
            f"{USUAL_TEMPERATURE * 2 ** (round(3 * math.log2(best / USUAL_TEMPERATURE)) / 3):.2g}"
        )

    def fits(self, samples: Indices, is_final: bool = False) -> Fits:
        examples, training = self.examples, self.examples.taken(samples)
        common = training, len(samples) / examples.subject.sample_count, self.dim, self.budget
        if examples.weights.tower_count > 1:
            return TwoTowerFits(*common, is_final)
        return OneTowerFits(*common, self._scales, examples.has_classes)

    @cached_property
    def _scales(self) -> list[Floats]:
        return column_scales(self.examples.features[0])

    @cached_property
    def _folds(self) -> list[tuple[frozenset[int], frozenset[int]]]:
        """The parts that each fold trains on, and those that it holds out."""
        parts, cv = frozenset(range(self.examples.parts.max() + 1)), self.examples.cv
        held_out = [frozenset(part for part in parts if part % cv == k) for k in range(cv)]
        return [(parts - own, own) for own in held_out]

    def _trial(self, trained: frozenset[int], held_out: frozenset[int]) -> Trial:
        parts = self.examples.parts
        samples = np.flatnonzero(np.isin(parts, [-1, *trained]))
        if trained not in self._fits:
            self._fits[trained] = self.fits(samples)
        scored = np.flatnonzero(np.isin(parts, [*held_out]) & ~self.examples.is_too_rare)
        return Trial(self.examples, self._fits[trained], samples, scored)


def best_start(
    cost: Callable[[Setting], float], scalings: int, may_lift: bool, is_ordered: bool
) -> Setting:
    """Change one setting at a time, for as long as that helps. Ordered labels start lifted."""
    options: dict[str, tuple[float, ...]] = {
        "scaling": tuple(range(scalings)),
        "shrinkage": _SHRINKAGES,
        "saturation": _SATURATIONS,
        "lift": (0.0, _LIFT)[: 1 + may_lift],
    }
    best, before = Setting(lift=_LIFT * (may_lift and is_ordered)), None
    while best != before:
        before = best
        for name, values in options.items():
            best = _downhill(best, name, values, cost)
    return best


def _downhill(
    setting: Setting, name: str, values: tuple[float, ...], cost: Callable[[Setting], float]
) -> Setting:
    """Step along the values of one field while the cost falls."""
    line = [setting._replace(**{name: value}) for value in values]  # type: ignore[arg-type]
    place = line.index(setting)
    for step in 1, -1:
        while 0 <= place + step < len(line) and cost(line[place + step]) < cost(line[place]):
            place += step
    return line[place]
