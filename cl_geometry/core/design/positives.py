"""How many positives an anchor has in a batch, and the setting that gives a wanted number."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import numpy as np

from cl_geometry.base.arguments import as_choice, as_integer, as_positive
from cl_geometry.base.display import Block, Result
from cl_geometry.core.design.batches.batching import checked_batches
from cl_geometry.core.design.batches.drawn import ScoredBatches
from cl_geometry.core.problem.problem import Problem
from cl_geometry.core.problem.similarity import Similarity
from cl_geometry.core.weights.lazy import Weights
from cl_geometry.core.weights.one_tower import as_one_tower
from cl_geometry.core.weights.settings import SETTINGS, setting_of, with_settings

_ROWS = 6_400  # The mean entropy of so many anchors is steady to about 1%.
_DECADES = 12  # The search goes this far to each side of the setting that W has.
_DIGITS = 3


@dataclass(frozen=True, repr=False)
class Calibration(Result):
    """The setting under which an anchor has the wanted number of positives."""

    setting: str
    """The setting that was chosen: ``"sigma"``, ``"label_temperature"`` or ``"epsilon"``."""
    value: Any
    """Its value, to three digits. It is a tuple if W has a σ for each column."""
    positives: float
    """The effective number of positives at that value, as estimated from sampled batches."""
    weights: Weights = field(compare=False)
    """W with that value."""

    def _blocks(self) -> Iterator[Block]:
        yield f"{self.setting}={self.value!r} gives an anchor {self.positives:.3g} positives"


def effective_positives(
    W: Any,
    batch_size: int,
    views: int = 1,
    *,
    sampler: Any = None,
    per_class: int | None = None,
    queue: int = 0,
    seed: int = 0,
) -> float:
    """Estimate how many positives an anchor effectively has in a batch.

        positives = exp(the floor of a batch, which is its entropic bound)

    An anchor with m equal positives counts m. Near 1, each anchor is drawn to its nearest label
    alone, whichever that happens to be. Near the size of the batch, the labels hardly matter.

    Args:
        W: ``Weights``, or a matrix of shape (n, n), for the whole data set.
        batch_size: The number of samples in a batch.
        views: The number of rows for each sample.
        sampler: How batches are drawn, as in ``loss_range``.
        per_class: In place of a sampler, the number of samples of each class in a batch.
        queue: The number of further rows that are candidates but not anchors.
        seed: The seed of the batches.

    Returns:
        A number from 1 to the number of other rows in a batch.

    Examples:
        >>> W = clg.weights.supcon(np.arange(1_000) % 10)
        >>> round(clg.effective_positives(W, batch_size=32, per_class=8), 6)
        7.0
    """
    count = positives_counter(W, batch_size, views, sampler, per_class, queue, seed)
    return count({})


def calibrate(
    W: Any,
    positives: float,
    batch_size: int,
    views: int = 1,
    *,
    setting: str | None = None,
    sampler: Any = None,
    per_class: int | None = None,
    queue: int = 0,
    seed: int = 0,
) -> Calibration:
    """Find the σ, label temperature or ε that gives an anchor so many positives in a batch.

    It solves ``effective_positives`` = ``positives``, on the same batches for every value tried.

    Args:
        W: ``Weights`` of a scheme that has such a setting, at any value. If it has a σ for each
            column, they keep their ratios.
        positives: The effective number of positives that an anchor should have.
        batch_size: The number of samples in a batch.
        views: The number of rows for each sample.
        setting: ``"sigma"``, ``"label_temperature"`` or ``"epsilon"``. None takes the first of
            these that W has.
        sampler: How batches are drawn, as in ``loss_range``.
        per_class: In place of a sampler, the number of samples of each class in a batch.
        queue: The number of further rows that are candidates but not anchors.
        seed: The seed of the batches.

    Returns:
        The value, and the weights that have it.

    Raises:
        ValueError: If no value gives that number. The message says how near any comes.

    Examples:
        >>> ages = np.random.default_rng(0).uniform(18, 88, 1_000)
        >>> clg.calibrate(clg.weights.y_aware(ages), positives=8, batch_size=64)
        sigma=2.32 gives an anchor 7.99 positives
    """
    weights, wanted = as_one_tower(W), as_positive(positives, "positives")
    names = [as_choice(setting, "setting", SETTINGS)] if setting is not None else SETTINGS
    name = next((name for name in names if setting_of(weights, name) is not None), None)
    if name is None:
        raise ValueError(f"W has no {' or '.join(names)} to choose: it is {weights!r}")
    count = positives_counter(weights, batch_size, views, sampler, per_class, queue, seed)
    start = np.array(setting_of(weights, name))

    def value_at(decades: float) -> Any:
        """ε is searched by its odds, so that it stays between 0 and 1."""
        return 1 / (1 + 10**-decades) if name == "epsilon" else start * 10**decades

    decades = _root(lambda at: count({name: value_at(at)}), wanted, name)
    values = [_rounded(one, name) for one in np.ravel(value_at(decades))]
    value = tuple(values) if len(values) > 1 else values[0]
    return Calibration(name, value, count({name: value}), with_settings(weights, {name: value}))


def positives_counter(
    W: Any,
    batch_size: Any,
    views: Any = 1,
    sampler: Any = None,
    per_class: Any = None,
    queue: Any = 0,
    seed: Any = 0,
) -> Callable[[dict[str, Any]], float]:
    """Draw batches once, and return a function from changed settings to their positives."""
    weights, batching = checked_batches(
        as_one_tower(W), batch_size, views, sampler, per_class, queue
    )
    count_of_batches, seed = max(_ROWS // batching.rows, 8), as_integer(seed, "seed", least=0)
    problem = Problem(weights, Similarity("cosine", 1.0))  # A floor depends on no similarity.
    scored = ScoredBatches.drawn(problem, batching, seed, count_of_batches)
    if not scored.is_exact:
        scored = replace(scored, batches=scored.batches[:count_of_batches])

    def count(settings: dict[str, Any]) -> float:
        changed = with_settings(weights, settings)
        floors = replace(scored, rng=np.random.default_rng(0)).floors(changed)
        if np.isnan(floors).all():
            raise ValueError(
                f"none of {len(floors):,} sampled batches had a positive pair; raise batch_size, "
                "add views, or use per_class=2"
            )
        return math.exp(np.nanmean(floors))

    return count


def _root(positives_at: Callable[[float], float], wanted: float, name: str) -> float:
    """Step by decades until the wanted number is passed, and then close in on it."""
    from scipy.optimize import brentq

    @cache
    def surplus(decades: float) -> float:
        try:
            return math.log(positives_at(decades) / wanted)
        except ValueError:  # A kernel this narrow leaves no pair, or cannot be resolved.
            return math.nan

    def short(decades: float) -> bool:
        return not surplus(decades) >= 0

    near, step = 0, 1 if short(0) else -1
    while abs(near) < _DECADES and short(near + step) == short(0):
        near += step
    low, high = map(float, sorted((near, near + step)))
    for _ in range(20):  # The lower end may lie where a kernel that is cut off leaves no pair.
        if not math.isnan(surplus(low)):
            break
        middle = (low + high) / 2
        low, high = (middle, high) if short(middle) else (low, middle)
    if surplus(low) <= 0 <= surplus(high):
        return float(brentq(surplus, low, high, xtol=1e-4))
    nearest = positives_at(high)
    hint = "a larger batch_size" if step > 0 else "a smaller batch_size, or fewer equal labels"
    raise ValueError(
        f"no {name} gives {wanted:g} positives: in these batches an anchor has at "
        f"{'most' if step > 0 else 'least'} {nearest:.3g}; that takes {hint}"
    )


def _rounded(value: float, name: str) -> float:
    short = float(f"{value:.{_DIGITS}g}")
    return float(value) if name == "epsilon" and short >= 1 else short
