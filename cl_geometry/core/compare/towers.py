"""``compare`` for two towers: the excess of each query, the modality gap, and the two r²."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cl_geometry.base import limits
from cl_geometry.base.arrays import Floats, Indices
from cl_geometry.base.budget import Budget
from cl_geometry.base.softmax import log_softmax
from cl_geometry.core.compare.comparison import Comparison
from cl_geometry.core.compare.diagnosis import diagnose
from cl_geometry.core.compare.excess import LISTED_SAMPLES, QueryExcess
from cl_geometry.core.compare.temperature import BestTemperature
from cl_geometry.core.compare.tower_shape import shape_fields
from cl_geometry.core.geometry.result import Geometry
from cl_geometry.core.problem.pairwise import standard_error_of, total
from cl_geometry.core.problem.tower_pairs import TowerPairs, Towers, anchor_terms
from cl_geometry.core.realize import at_width

_PAIRS, _FEWEST_ANCHORS, _MOST_ANCHORS = 2**21, 16, 1_000  # of one tower, for the temperature
_LOG_REACH = 7.0  # The best temperature is sought within this many e-folds of the given one.


def compare_towers(geometry: Geometry, towers: Towers) -> Comparison:
    """``compare`` for a checked pair (U, V)."""
    weights, optimum = geometry.problem.tower_weights, at_width(geometry, towers[0].shape[1])
    pairs = TowerPairs.of_towers(weights, towers, geometry.temperature)
    fields: dict[str, Any] = {}
    if weights.sample_count * pairs.width > limits.EXACT_PAIRS:
        entropic_gap, ranked = (
            pairs.mean(geometry.options.progress),
            np.argsort(weights.class_index),
        )
    else:
        with Budget(progress=geometry.options.progress) as budget:
            gaps, is_anchor = pairs.unscaled_terms(np.arange(weights.sample_count), budget)
            excesses = np.where(is_anchor, gaps - _gaps_at(optimum, budget), np.nan)
        own = (weights.towers[tower].samples for tower in weights.anchor_towers)
        entropic_gap = float(np.mean([gaps[tower][is_anchor[tower]].mean() for tower in own]))
        fields = {"by_sample": excesses, "worst_queries": _worst(pairs, excesses, geometry.ids)}
        ranked = np.argsort(gaps)
    shape = shape_fields(towers, optimum)
    best = (
        None
        if shape["effective_rank"] == 0
        else _best_temperature(pairs, ranked, geometry.temperature)
    )
    found = Comparison(
        loss=total(geometry.entropic_bound, entropic_gap),
        entropic_bound=geometry.entropic_bound,
        entropic_gap=entropic_gap,
        gap=geometry.gap,
        dimension_cost=optimum.gap - geometry.gap,
        excess=entropic_gap - optimum.gap,
        standard_error=standard_error_of(entropic_gap, optimum.gap),
        optimum=optimum,
        best_temperature=best.temperature if best else None,
        **fields,
        **shape,
    )
    limited_by, text = diagnose(found, geometry, best)
    return replace(found, limited_by=limited_by, diagnosis=text)


def _gaps_at(optimum: Geometry, budget: Budget) -> Floats:
    """Return each sample's gap at the optimum."""
    pairs = optimum.pairs
    assert isinstance(pairs, TowerPairs)
    groups, kind_of_group = pairs.representatives()
    return pairs.unscaled_terms(groups, budget)[0][kind_of_group[optimum.groups.of_sample]]


def _tables(pairs: TowerPairs, tower: int, samples: Indices) -> tuple[Floats, Floats]:
    """Return the log-weights and the logits from these samples of a tower to the other tower."""
    weights = pairs.weights
    own, other = weights.towers[tower], weights.towers[1 - tower]
    assert pairs.logits is not None
    log_weights = weights.cross_table(own.class_index[samples], other.class_index, tower)
    return log_weights, pairs.logits(own.samples.start + samples)


def _worst(
    pairs: TowerPairs, excesses: Floats, ids: Sequence[str] | None
) -> tuple[QueryExcess, ...]:
    """List the rows with the largest excess, or the columns if only they are anchors."""
    weights, tower = pairs.weights, pairs.weights.anchor_towers[0]
    own, other = (weights.towers[side].samples for side in (tower, 1 - tower))
    order = np.argsort(-excesses[own], kind="stable")[:LISTED_SAMPLES]  # NaN comes last.
    found = []
    for sample in order[~np.isnan(excesses[own][order])].tolist():
        log_weights, logits = _tables(pairs, tower, np.array([sample]))
        if weights.bias is None:
            surplus = log_softmax(logits)[0] - log_softmax(log_weights)[0]
        else:
            surplus = (1 + np.tanh((logits + weights.bias) / 2)) / 2 - np.exp(log_weights)
        rival = int(surplus.argmax())
        names = (None, None) if ids is None else (ids[own.start + sample], ids[other.start + rival])
        found.append(QueryExcess(sample, names[0], float(excesses[own][sample]), rival, names[1]))
    return tuple(found)


def _best_temperature(pairs: TowerPairs, ranked: Indices, temperature: float) -> BestTemperature:
    """Minimise the loss of an even spread of the ``ranked`` samples over a factor of the logits."""
    from scipy.optimize import minimize_scalar

    weights, tables = pairs.weights, []
    ranked = ranked[weights.known_anchors[weights.class_index[ranked]]]
    for tower in weights.anchor_towers:
        own, width = weights.towers[tower].samples, weights.shape[1 - tower]
        anchors = ranked[(ranked >= own.start) & (ranked < own.stop)] - own.start
        count = min(len(anchors), max(_PAIRS // width, _FEWEST_ANCHORS), _MOST_ANCHORS)
        spread = ((np.arange(count) + 0.5) * len(anchors) / count).astype(np.intp)
        tables.append((*_tables(pairs, tower, anchors[spread]), np.ones(width, np.intp)))

    def gap(log_factor: float) -> float:
        terms = (
            anchor_terms(log_weights, math.exp(log_factor) * logits, counts, weights.bias).mean()
            for log_weights, logits, counts in tables
        )
        return float(sum(terms)) / len(tables)

    found = minimize_scalar(gap, bounds=(-_LOG_REACH, _LOG_REACH), options={"xatol": 1e-3})
    ends = (gap(_LOG_REACH), 0.0), (gap(-_LOG_REACH), math.inf)
    least, best = min(*ends, (found.fun + 1e-12, temperature / math.exp(found.x)))
    return BestTemperature(best, gap(0) - least)
