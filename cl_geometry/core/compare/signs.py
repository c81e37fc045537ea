"""Signs of what an excess is due to: the order of the rows, wrong labels, or unused dimensions."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cl_geometry.base.arguments import directions
from cl_geometry.base.arrays import Floats, Indices, squared_norms, sums_by
from cl_geometry.base.budget import Budget
from cl_geometry.core.compare.comparison import Comparison
from cl_geometry.core.geometry.result import Geometry
from cl_geometry.core.scoring.embedding import Embedding
from cl_geometry.core.scoring.evaluation.evaluate import Findings
from cl_geometry.core.scoring.moments import Moments
from cl_geometry.core.scoring.pairs import Pairs
from cl_geometry.core.scoring.sweep import Sweep
from cl_geometry.core.scoring.temperature import LossCurve

_DOUBTFUL = 0.5  # Other orders are tried only if less than this share is explained,
_CLEARLY_MORE = 0.1  # and one is named if it explains this much more.
_TRIED_ANCHORS = 200
_LUCK_IN_NATS, _LEAST_SHARE = 5.0, 0.002  # what shuffled rows explain: in all, and as a share
_NEAR_ROWS, _OTHER_ROWS = 500, 4_000
_MOSTLY = 0.9
_LEFT = (
    0.35  # Labels are to blame if at most this share of the excess is left without the suspects.
)
_HELD_VARIANCE = 0.95


class Signs(NamedTuple):
    """What one set of samples shows. Each is empty or 0 if it was not seen."""

    disorder: str = ""  # the evidence that its rows do not line up with the weights, as a clause
    is_at_chance: bool = False
    wrong_labels: int = 0  # the samples that lie as if they had another label
    used_axes: tuple[int, int] | None = None  # few, and the number that the optimum uses
    temperature_gain: float = 0.0  # how much lower the loss is at the best temperature


def signs_of(found: Comparison, embedding: Embedding, moments: Moments, scored: Findings) -> Signs:
    evaluation, curve, gain = scored.evaluation, scored.curve, 0.0
    if curve is not None:
        gain = curve.loss(1 / embedding.similarity.temperature, curve.bias) - curve.best().loss
    used, wanted = (moments.used_axes(side, _HELD_VARIANCE) for side in (0, 1))
    # Where pairs are left out, an optimum that was found may use more axes than it needs.
    is_thin = not embedding.weights.leaves_pairs_out and 0 < 2 * used <= min(
        wanted, embedding.towers[0].shape[1]
    )
    signs = Signs(used_axes=(used, wanted) if is_thin else None, temperature_gain=gain)
    if found.excess <= found.negligible or curve is None:
        return signs
    learnable = evaluation.collapsed - evaluation.entropic_bound
    luck = _LEAST_SHARE + _LUCK_IN_NATS / (evaluation.samples * max(learnable, 1e-9))
    disorder = _better_order(embedding, learnable, luck) if evaluation.explained < _DOUBTFUL else ""
    if (is_at_chance := evaluation.explained < luck) and not disorder and _has_structure(embedding):
        disorder = "the embedding has a clear structure, but one that is unrelated to the weights"
    wrong = _wrong_labels(found, embedding, scored)
    return signs._replace(disorder=disorder, is_at_chance=is_at_chance, wrong_labels=wrong)


def _better_order(embedding: Embedding, learnable: float, luck: float) -> str:
    """Name a usual slip in the order of the rows, if undoing it explains far more of the loss."""
    weights, rng = embedding.weights, np.random.default_rng(0)
    anchors = [
        rng.permutation(len(side.anchors.class_index))[:_TRIED_ANCHORS] for side in weights.sides
    ]

    def least_loss(class_index: Indices) -> float:
        other = replace(embedding, weights=replace(weights, class_index=class_index))
        curve = LossCurve.of(other.weights, Sweep.of_sides(other), anchors, Budget())
        return curve.best(fit_bias=True).loss if curve else np.inf

    loss, slip = min((least_loss(index), slip) for slip, index in _slips(embedding))
    gain = (least_loss(weights.class_index) - loss) / learnable
    is_clear = _CLEARLY_MORE + luck < gain < np.inf
    return f"the loss is far lower if {slip}" if is_clear else ""


def _slips(embedding: Embedding) -> Iterator[tuple[str, Indices]]:
    """Yield each slip in words, with the class that each row would then really have."""
    weights, sizes = embedding.weights, embedding.weights.class_sizes
    for tower, name in zip(weights.towers, "UV" if weights.tower_count > 1 else "Z", strict=True):
        for step, where in (1, "late"), (-1, "early"):
            index = weights.class_index.copy()
            index[tower.samples] = np.roll(index[tower.samples], step)
            yield f"each row of {name} is taken to come one place too {where}", index
    if weights.tower_count == 1 and not np.ptp(sizes):
        slip = "the rows are taken to be interleaved, where W has view 1 of all samples first"
        yield slip, weights.class_index.reshape(sizes[0], -1).T.ravel()


def _has_structure(embedding: Embedding) -> bool:
    """Say whether points have nearer neighbours than they would with independent coordinates."""
    rng, (count, width) = np.random.default_rng(0), embedding.rows.shape
    points = embedding.rows.read(np.sort(rng.permutation(count)[:_OTHER_ROWS]))
    points = rng.permutation(points) @ np.linalg.qr(rng.normal(size=(width, width)))[0]
    noise = rng.permuted(points, axis=0)

    def nearest(rows: Floats) -> Floats:
        squares = squared_norms(rows)
        table = squares[:_NEAR_ROWS, None] - 2 * rows[:_NEAR_ROWS] @ rows.T + squares
        np.fill_diagonal(table, np.inf)
        return np.asarray(np.sqrt(np.maximum(table.min(axis=1), 0)))

    own = nearest(points)
    others = nearest(directions(noise) if embedding.similarity.spherical else noise)
    error = np.sqrt((own.var() + others.var()) / len(own))
    # One coordinate has no structure to lose, so there a shuffle cannot be told from noise.
    return width == 1 or bool(others.mean() - own.mean() > max(4 * error, 0.03 * others.mean()))


def _wrong_labels(found: Comparison, embedding: Embedding, scored: Findings) -> int:
    """Count the samples that fit no better than by chance, if the others fit well without them.

    Training that is unfinished leaves a smooth range of losses. Wrong labels leave two groups:
    most samples fit, a few do not at all, and hardly any lie between. A number can be a little
    wrong, so there more may lie between.
    """
    evaluation, weights = scored.evaluation, embedding.weights
    if found.by_sample is None or evaluation.estimated:
        return 0
    is_suspect = scored.losses >= evaluation.collapsed
    is_rest = scored.losses < evaluation.collapsed
    if evaluation.task == "classes":  # A class that is off as a whole has no wrong labels.
        is_off = (
            sums_by(weights.class_index, is_suspect.astype(float)) > _MOSTLY * weights.class_sizes
        )
        is_suspect &= ~is_off[weights.class_index]
        is_rest |= is_off[weights.class_index]
    if not 0 < is_suspect.sum() < is_rest.sum() / 2:
        return 0
    if weights.tower_count > 1:
        excesses = found.by_sample[weights.sides[0].anchors.samples][is_rest]
    else:  # A wrong label also raises the loss of its false positives, so those are scored again.
        excesses = _excesses_among(np.flatnonzero(is_rest), embedding, found.target)
    learnable = evaluation.collapsed - evaluation.entropic_bound
    between = np.mean(excesses > learnable / 3) * is_rest.sum()
    most_between = is_suspect.sum() / (1 if evaluation.task == "numbers" else 2)
    stand_apart = between < most_between and excesses.mean() < _LEFT * found.excess
    return (
        math.ceil(int(is_suspect.sum()) * evaluation.samples / len(is_suspect))
        if stand_apart
        else 0
    )


def _excesses_among(rows: Indices, embedding: Embedding, target: Geometry) -> Floats:
    """Return the excess of some of these rows, as if there were no others."""
    weights, similarity = embedding.weights[rows], embedding.similarity
    anchors = np.random.default_rng(0).permutation(len(rows))[:_TRIED_ANCHORS]
    ones = np.ones(len(rows), np.intp)
    pairs, optimum = Pairs(weights, weights.class_index, ones), target.solution.embedding
    own, is_anchor = pairs.at_rows(embedding.towers[0][rows], similarity).terms(anchors, Budget())
    best = pairs.at_points(optimum, optimum.point_of_sample[rows], similarity).terms(
        anchors, Budget()
    )[0]
    return np.append((own - best)[is_anchor], [] if is_anchor.any() else [np.inf])
