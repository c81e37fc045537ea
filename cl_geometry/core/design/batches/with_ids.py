"""The expected loss of CLIP if each batch's own ids say which of its documents are relevant.

Rows with one query id are one point here, and so are columns with one document id, as they are
for any encoder.
"""

import itertools
import math
from dataclasses import replace

import numpy as np

from cl_geometry.base import limits
from cl_geometry.base.arguments import FLOAT64_PRECISION
from cl_geometry.base.arrays import Floats, log_or_minus_infinity, sums_by
from cl_geometry.base.budget import Budget
from cl_geometry.base.softmax import NEVER
from cl_geometry.core.design.batches.batching import Batch
from cl_geometry.core.design.batches.drawn import Expectation, ScoredBatches
from cl_geometry.core.design.batches.matched import evenly_spread
from cl_geometry.core.design.batches.stacked_loss import StackedLoss, Table
from cl_geometry.core.distance.analysis import analyse
from cl_geometry.core.problem.lifted_pairs import Anchors, LiftedPairs
from cl_geometry.core.realize import solve
from cl_geometry.core.scoring.tile import Tile
from cl_geometry.core.solvers.large.descents import descend_on_samples
from cl_geometry.core.solvers.options import SolveOptions
from cl_geometry.core.weights.towers.from_matrix import of_entries
from cl_geometry.core.weights.towers.pair_ids import PairIds
from cl_geometry.core.weights.towers.two_towers import ROWS

_START_STEPS = 30  # The optimum of all the pairs is only a start, so it need not converge.
_STEPS, _RATE = 200, 0.3  # of Adam; the rate is in kernel widths
_WORK, _MOST_BATCHES = 3e10, 8  # the pairs × (dim + 40) of all steps, and the batches of one


def of_pairs_with_ids(ids: PairIds, scored: ScoredBatches, options: SolveOptions) -> Expectation:
    """Count the floor and the collapsed loss. Search for the optimum, or else estimate it."""
    problem, towers = scored.problem, scored.problem.tower_weights.anchor_towers
    counts = np.hstack([_counts(ids, batch, towers) for batch in scored.batches])
    shares = np.concatenate(
        [np.full(n := one.anchors * len(towers), 1 / n) for one in scored.batches]
    )
    batches = np.repeat(
        np.arange(len(scored.batches)), [one.anchors * len(towers) for one in scored.batches]
    )
    floors, collapsed = (sums_by(batches, shares * np.log(own)) for own in counts)

    (positives, candidates), kinds = np.unique(counts, axis=1, return_inverse=True)
    anchors = Anchors(
        ROWS, sums_by(kinds.ravel(), shares) / len(floors), positives, candidates - positives
    )
    lifted = LiftedPairs([anchors], problem.similarity.temperature, None)
    queries, documents = ids.relevance.shape
    gap, assumed, is_estimate = evenly_spread(lifted, documents, problem.dim, None)
    if len(ids.owners) or np.diff(ids.relevance.indptr).max() > 1:
        is_estimate = True
        assumed += "; each query is taken to lie on its positives, and apart from all the others"

    losses = floors
    table = max(batch.anchors for batch in scored.batches) * candidates.max()
    if queries * documents <= limits.TOWER_CONVEX_PAIRS and table <= limits.SEARCHED_BATCH_PAIRS:
        gaps = _gaps(ids, scored, _searched(ids, scored, options))
        if is_estimate or gaps.mean() < gap:
            gap, is_estimate, losses = float(gaps.mean()), False, floors + gaps
            assumed = "one point for each query and each document, after descent on batches"
    spread = 0.0 if scored.are_all else max(floors.std(ddof=1), losses.std(ddof=1))
    floor, error = float(floors.mean()), float(spread) / math.sqrt(len(floors))
    return Expectation(
        floor, gap, 0.0, float(collapsed.mean()), floor, problem.dim, assumed, is_estimate, error
    )


def _counts(ids: PairIds, batch: Batch, towers: tuple[int, ...]) -> Floats:
    """Return a row with each anchor's number of positives, and one with that of its candidates."""
    own, columns = ids.taken(batch.rows, batch.anchors)
    by_tower, widths = own.relevant_counts(), (len(columns), len(batch.rows))
    relevant = np.concatenate([by_tower[tower][: batch.anchors] for tower in towers])
    candidates = np.repeat([widths[tower] for tower in towers], batch.anchors)
    if ids.masked:
        return np.array([np.ones_like(relevant), candidates - relevant + 1])
    return np.array([relevant, candidates])


def _tables(ids: PairIds, batch: Batch, towers: tuple[int, ...]) -> list[Table]:
    """Return the table of each side. The cells are the queries, and then the documents."""
    own, columns = ids.taken(batch.rows, batch.anchors)
    relevant = own.relevance.toarray()[own.queries][:, own.documents]
    positives = np.eye(*relevant.shape) if ids.masked else relevant
    cells = ids.queries[batch.rows], ids.relevance.shape[0] + ids.documents[columns]
    tables, first, ones = [], slice(batch.anchors), np.ones(batch.anchors, np.intp)
    for tower in towers:
        weights, kept = (one.T if tower else one for one in (positives, 1 - relevant + positives))
        logs = log_or_minus_infinity(weights[first])
        tables.append(Table(cells[tower][first], cells[1 - tower], ones, logs, kept[first]))
    return tables


def _gaps(ids: PairIds, scored: ScoredBatches, points: Floats) -> Floats:
    problem = scored.problem

    def gap(table: Table) -> float:
        logits = points[table.anchors] @ points[table.candidates].T / problem.similarity.temperature
        tile = Tile(table.anchors, table.log_weights, logits, NEVER * (1 - table.counts), None)
        return max(float(tile.terms()[0].mean()), 0.0)

    towers = problem.tower_weights.anchor_towers
    return np.array([np.mean([*map(gap, _tables(ids, one, towers))]) for one in scored.batches])


def _searched(ids: PairIds, scored: ScoredBatches, options: SolveOptions) -> Floats:
    """Start from the optimum of all the queries and documents."""
    problem, batching = scored.problem, scored.batching
    towers, direction = problem.tower_weights.anchor_towers, problem.tower_weights.direction
    whole = replace(of_entries(ids.relevance, FLOAT64_PRECISION), direction=direction)
    rough = replace(options, max_iterations=_START_STEPS)
    start = solve(replace(problem, weights=whole), analyse(whole), rough)
    points = start.rows.read(slice(None))
    if start.dim == 1:  # The sphere is two points, and has no gradient.
        return points
    pairs = batching.rows**2 * (len(ids.documents) / len(ids.queries)) * len(towers)
    count = int(np.clip(_WORK / (_STEPS * pairs * (start.dim + 40)), 1, _MOST_BATCHES))
    batches = batching.batches(np.resize(scored.fitted, _STEPS * count), scored.rng)

    def gradient_at(points: Floats) -> Floats:
        drawn = (_tables(ids, batch, towers) for batch in itertools.islice(batches, count))
        loss = StackedLoss.of_tables(problem, list(zip(*drawn, strict=True)), len(points))
        return loss.evaluate(points.ravel()).gradient.reshape(points.shape)

    with Budget(progress=options.progress) as budget:
        return descend_on_samples(points, gradient_at, problem.similarity, _STEPS, _RATE, budget)
