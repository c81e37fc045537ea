"""The expected loss of CLIP and SigLIP, from the copies in a batch and with no table of pairs."""

import math

import numpy as np

from cl_geometry.base.sigmoid import binary_entropies, constant_sigmoid_loss
from cl_geometry.core.design.batches.arrangement import spread_cosines
from cl_geometry.core.design.batches.copies import Copies
from cl_geometry.core.design.batches.drawn import Expectation, ScoredBatches
from cl_geometry.core.design.batches.pair_list import PairList
from cl_geometry.core.problem.lifted_pairs import Anchors, Cosines, LiftedPairs
from cl_geometry.core.solvers.options import SolveOptions
from cl_geometry.core.weights.towers.two_towers import ROWS


def of_matched_pairs(
    pairs: PairList, scored: ScoredBatches, arrange: SolveOptions | None
) -> Expectation:
    """Count the copies exactly if batches are uniform, and otherwise in the drawn batches.

    Without options to ``arrange`` the documents by, those that fit no simplex lie at random.
    """
    batching, problem, documents = scored.batching, scored.problem, pairs.weights.towers[ROWS]
    if batching.is_uniform:
        copies = Copies.of_uniform_batches(documents.class_sizes, batching.rows)
    else:
        copies = Copies.of_batches(scored.batches, documents.class_index)
    settings = pairs, copies, batching.sampler.batch_size, problem.similarity.temperature
    found, bias = _on_the_sphere(*settings, problem.dim, arrange), pairs.weights.bias
    if bias is not None and batching.is_uniform and not np.ptp(documents.class_sizes):
        # By symmetry and convexity, the simplex is the optimum with no limit on the width.
        found = found._replace(least_gap=_on_the_sphere(*settings, None, None).gap)
    elif bias is None and (batching.is_uniform or not batching.queue):
        found = found._replace(least_gap=copies.least_gap(problem.similarity.temperature))
    if batching.is_uniform or scored.are_all:
        return found
    each = [Copies.of_batches([batch], documents.class_index) for batch in scored.batches]
    floors = [one.chances @ np.log(one.positives) for one in each]
    return found._replace(standard_error=float(np.std(floors, ddof=1)) / math.sqrt(len(each)))


def _on_the_sphere(
    pairs: PairList,
    copies: Copies,
    batch_size: int,
    temperature: float,
    dim: int | None,
    arrange: SolveOptions | None,
) -> Expectation:
    """Place the documents on a simplex if they fit, and otherwise spread them on the sphere."""
    weights, (_, chances, positives, candidates, _) = pairs.weights, copies
    towers, negatives = weights.anchor_towers, pairs.hard_negatives
    seen = [candidates + (tower == ROWS) * negatives * batch_size for tower in towers]
    anchors = [
        Anchors(tower, chances / len(seen), positives, columns - positives)
        for tower, columns in zip(towers, seen, strict=True)
    ]
    lifted = LiftedPairs(anchors, temperature, weights.bias, math.exp(weights.log_scale))
    documents = weights.pair_count + (ROWS in towers) * negatives * len(weights)
    gap, assumed, is_estimate = evenly_spread(lifted, documents, dim, arrange)
    if documents > weights.pair_count:
        is_estimate = True
        assumed += "; hard negatives are taken for random documents"

    log_positives = float(chances @ np.log(positives))
    floor, collapsed = log_positives, float(np.mean(np.log(seen) @ chances))
    if weights.bias is not None:
        matches, columns = float(chances @ positives), float(chances @ candidates)
        floor = matches * float(binary_entropies(np.array(lifted.target)))
        mean_target = lifted.target * matches / columns
        collapsed = columns * constant_sigmoid_loss(mean_target, weights.bias, temperature)
    return Expectation(floor, gap, 0.0, collapsed, log_positives, dim, assumed, is_estimate)


def evenly_spread(
    lifted: LiftedPairs, documents: int, dim: int | None, arrange: SolveOptions | None
) -> tuple[float, str, bool]:
    """Return the gap of well-spread documents, where they lie, and whether that is an estimate."""
    lift = lifted.best_lift(simplex := Cosines.of_simplex(documents))
    if dim is None or dim >= documents - 1 + any(lift):
        return lifted.gap(simplex, lift), "the documents on a regular simplex", False
    gap, lift = lifted.best_at_random(dim)
    if arrange:
        cosines = spread_cosines(documents, dim - any(lift), lifted.temperature, arrange)
        gap = min(gap, lifted.gap(cosines, lifted.best_lift(cosines) if any(lift) else lift))
    return gap, "documents that are spread evenly", True
