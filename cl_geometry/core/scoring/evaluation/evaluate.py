"""``evaluate``: how good an embedding is at its task, from one pass and with no optimum."""

import math
from typing import Any, NamedTuple

import numpy as np

from cl_geometry.base import limits, tolerances
from cl_geometry.base.arguments import as_choice, as_integer, as_positive
from cl_geometry.base.arrays import Floats, Indices, row_blocks
from cl_geometry.base.budget import Budget
from cl_geometry.core.problem.problem import collapsed_loss, pairs_of_a_row
from cl_geometry.core.scoring.anchor_losses import AnchorLosses
from cl_geometry.core.scoring.embedding import Embedding
from cl_geometry.core.scoring.evaluation import parts
from cl_geometry.core.scoring.evaluation.classes import Classes
from cl_geometry.core.scoring.evaluation.groups import Groups
from cl_geometry.core.scoring.evaluation.losses import LossScores, loss_scores
from cl_geometry.core.scoring.evaluation.measures import Measures
from cl_geometry.core.scoring.evaluation.rankings import Gains, Retrieval
from cl_geometry.core.scoring.evaluation.result import Evaluation
from cl_geometry.core.scoring.evaluation.score import Score
from cl_geometry.core.scoring.evaluation.subject import METRICS, Subject
from cl_geometry.core.scoring.evaluation.task import Task
from cl_geometry.core.scoring.evaluation.views import Views
from cl_geometry.core.scoring.logits import place
from cl_geometry.core.scoring.moments import rank_of_scatter
from cl_geometry.core.scoring.sweep import Sweep
from cl_geometry.core.scoring.temperature import LossCurve
from cl_geometry.core.weights.other_labels import label_kind
from cl_geometry.core.weights.scheme import LabelKind

_RANKED_ROWS = 20_000


class Settings(NamedTuple):
    """How to evaluate, whatever the embedding is."""

    temperature: float | None = None
    k: int = 10
    most_pairs: int = limits.EVALUATED_PAIRS
    progress: bool = True

    @classmethod
    def checked(cls, temperature: Any, k: Any, progress: Any) -> "Settings":
        given = None if temperature is None else as_positive(temperature, "temperature")
        return cls(given, as_integer(k, "k"), limits.EVALUATED_PAIRS, bool(progress))


class Findings(NamedTuple):
    """An evaluation, with what ``compare`` needs beside it."""

    evaluation: Evaluation
    curve: LossCurve | None
    losses: Floats  # of each row that can be an anchor of the first side, or NaN


def evaluate(
    Z: Any,
    W: Any = None,
    metric: str = "cosine",
    *,
    temperature: float | None = None,
    gallery: tuple[Any, Any] | None = None,
    groups: Any = None,
    k: int = 10,
    progress: bool = True,
) -> Evaluation:
    """Score an embedding by what its task is judged by. Give it samples that were held out.

    The weights say what the task is. Classes get a balanced accuracy, numbers the error of a
    prediction, two towers and any other weights an NDCG, and views the share of the loss that is
    explained. Among tied candidates the wrong ones come first, so no tie flatters a model.
    A pair that the weights leave out is in no loss and in no ranking, except with a gallery.

    Args:
        Z: The embedding, of shape (n, d) or (n, views, d), or a pair (U, V) for two towers. A
            memory map of shape (n, d) is read in blocks.
        W: The ``Weights`` of those samples, or a matrix. With views it has a row for each sample,
            or one for each view of each: view 1 of all samples, then view 2. It may be None for
            views with no labels.
        metric: ``"cosine"``, ``"euclidean"`` or ``"dot"``.
        temperature: The τ of ``loss`` and ``explained``. None takes the best one for Z, which
            makes models comparable whatever the range of their similarities.
        gallery: A pair ``(Z_train, labels)`` that supplies the neighbours and the class means.
            With None, each sample is scored against the others. The loss is always that of Z.
        groups: The group of each sample or query, such as its site.
        k: The length of the lists for NDCG, recall and MRR.
        progress: Whether to show a progress bar on stderr once the work has taken two seconds.

    Returns:
        The scores with their intervals, and those of each class, group and sample.

    Examples:
        >>> W = clg.weights.two_tower([[1, 0, 0], [0, 1, 2]], "rows")
        >>> found = clg.evaluate(([[1, 0], [0, 1]], [[1, 0], [0, 1], [1, 1]]), W, k=2)
        >>> round(found.scores["ndcg@2"], 3), found.scores["recall@2"]
        (0.93, 1.0)
    """
    settings = Settings.checked(temperature, k, progress)
    subject = Subject.checked(Z, W, as_choice(metric, "metric", METRICS), gallery, "Z")
    return findings(
        subject, settings, None if groups is None else Groups.checked(groups, subject)
    ).evaluation


def findings(subject: Subject, settings: Settings, groups: Groups | None = None) -> Findings:
    weights, anchors = subject.weights, subject.anchors(settings.most_pairs)
    task = task_of(subject)(subject.for_its_task(), anchors, settings.k)
    sweeps = Sweep.of_sides(subject.embedding)
    with Budget(progress=settings.progress) as budget:
        curve = LossCurve.of(weights, sweeps, anchors, budget)
        best = curve.best(fit_bias=True) if curve else None
        if settings.temperature is not None:
            scale, bias = 1 / settings.temperature, weights.bias
            collapsed = collapsed_loss(weights, settings.temperature)
        else:  # With a free bias, one point for each tower can have any logit, as at a tiny τ.
            scale, bias = (
                (best.scale, best.bias)
                if best
                else (_vanishing_scale(sweeps), _prior_bias(subject))
            )
            collapsed = collapsed_loss(weights, 1e-100)
        losses = loss_scores(subject, anchors, _run(task, sweeps, scale, bias, budget), collapsed)
    details = _in_order(task, losses) | {
        "effective_rank": Score(_effective_rank(subject.embedding))
    }
    if (leakage := groups.leakage(subject) if groups else None) is not None:
        details["group_leakage"] = Score(leakage)
    main = next(iter(details.values())).by_anchor
    assert main is not None
    assert losses.loss.by_anchor is not None
    by_anchor, all_anchors = (task, main, losses.loss.by_anchor), subject.anchors(2**63)[0]
    known = np.unique(task.owners[~np.isnan(main)]), np.unique(task.owners)
    evaluation = Evaluation(
        task=task.name,
        scores={name: score.value for name, score in details.items()},
        best_temperature=best.temperature if best else None,
        temperature=settings.temperature,
        bias=bias,
        entropic_bound=losses.entropic_bound,
        collapsed=collapsed,
        samples=subject.sample_count,
        left_out=subject.sample_count
        - len(np.unique(subject.owners[all_anchors]))
        + len(known[1])
        - len(known[0]),
        estimated=len(task.anchors) < len(all_anchors),
        gallery=len(task.candidates) if subject.gallery else None,
        by_sample=parts.by_sample(*by_anchor),
        by_class=parts.by_class(*by_anchor),
        by_group=tuple(parts.by_group(*by_anchor, groups)) if groups else None,
        group_leakage=leakage,
        worst_queries=parts.worst_queries(*by_anchor),
        details=details,
    )
    by_row = np.full(len(subject.owners), np.nan)
    by_row[task.anchors] = losses.loss.by_anchor
    return Findings(evaluation, curve, by_row)


def main_score(subject: Subject) -> tuple[str, float]:
    """Return the name and the value of the main score, at a fraction of the cost of them all."""
    settings = Settings(most_pairs=limits.QUICK_PAIRS, progress=False)
    task = task_of(subject)(
        subject.for_its_task(), subject.anchors(settings.most_pairs), settings.k
    )
    if isinstance(task, Views):
        scores = findings(subject, settings).evaluation.details
    elif isinstance(task, Classes):
        scores = task.accuracies()
    else:
        sweeps = [_gallery_sweep(task)] if subject.gallery else Sweep.of_sides(subject.embedding)
        for number, sweep in enumerate(sweeps):
            _rank(task, number, sweep, Budget())
        scores = task.scores()
    return next((name, score.value) for name, score in scores.items())


def task_of(subject: Subject) -> type[Task]:
    factors = subject.weights.label_factors
    if subject.weights.tower_count > 1:
        return Retrieval
    if subject.has_views:
        return Views
    if all(factor.name == "y_aware" for factor in factors):
        return Measures
    has_classes = all(
        f.labels is not None and label_kind(f) is LabelKind.CLASS and f.name != "y_aware"
        for f in factors
    )
    return Classes if has_classes else Gains


def _run(
    task: Task, sweeps: list[Sweep], scale: float, bias: float | None, budget: Budget
) -> list[AnchorLosses]:
    """Read the loss and the ranking in one sweep, or with a gallery the ranking in another."""
    summed, subject, gallery = [], task.subject, task.subject.gallery
    owners = subject.owners if subject.sample_count < len(subject.owners) else None
    for number, (sweep, anchors) in enumerate(zip(sweeps, task.sides, strict=True)):
        summed.append(AnchorLosses(len(anchors), sweep.width, bias, sweep.reach(scale), owners))
        sweep.run(anchors, scale, [summed[-1], *([] if gallery else task.readers(number))], budget)
    if gallery:
        _rank(task, 0, _gallery_sweep(task), budget)
    return summed


def _gallery_sweep(task: Task) -> Sweep:
    held_out, gallery = task.subject.embedding, task.subject.gallery
    assert gallery is not None
    towers = place([held_out.towers[0], gallery.towers[0]], gallery.similarity.metric)
    return Sweep(towers[0], towers[1], task.gallery_targets())


def _rank(task: Task, side: int, sweep: Sweep, budget: Budget) -> None:
    sweep.run(task.sides[side], 1 / (sweep.reach(1.0) or 1), task.readers(side), budget)


def _vanishing_scale(sweeps: list[Sweep]) -> float:
    """Where all similarities are equal, any factor is best, and a tiny one hides their rounding."""
    return 1e-12 / (sweeps[0].reach(1.0) or 1)


def _prior_bias(subject: Subject) -> float | None:
    """Return the sigmoid's bias that is best if the similarities say nothing."""
    weights = subject.weights
    if weights.bias is None:
        return None
    share = min(pairs_of_a_row(weights)[1], 1 - 1e-15)
    return math.log(share / (1 - share))


def _in_order(task: Task, losses: LossScores) -> dict[str, Score]:
    own, shared = task.scores(), {"explained": losses.explained, "loss": losses.loss}
    return (
        {"explained": losses.explained} | own | shared if isinstance(task, Views) else own | shared
    )


def _effective_rank(embedding: Embedding) -> float:
    """It is that of the rows of all towers as the loss sees them, or of a random part of those."""
    towers, rng = place(embedding.towers, embedding.similarity.metric), np.random.default_rng(0)
    share, width = min(_RANKED_ROWS / embedding.weights.sample_count, 1), towers[0].points.shape[1]
    first = towers[0].rows(slice(1))  # Any row is near the mean, so little is lost to rounding.
    count, total, scatter = 0, np.zeros(width), np.zeros((width, width))
    for tower in towers:
        drawn: Indices = np.sort(
            rng.permutation(len(tower.points))[: math.ceil(share * len(tower.points))]
        )
        for block in row_blocks(len(drawn), width, least=1_024):
            rows = tower.rows(drawn[block]) - first
            count = count + len(rows)
            total = total + rows.sum(axis=0)
            scatter = scatter + rows.T @ rows
    scatter -= np.outer(total, total) / count
    is_flat = scatter.trace() / count <= tolerances.CONSTANT**2 * np.vdot(first, first)
    return 0.0 if is_flat else rank_of_scatter(scatter)
