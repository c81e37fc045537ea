"""The expected loss of CLIP and SigLIP, from the copies in a batch and with no table of pairs."""

import math

import numpy as np

from cl_geometry.base.sigmoid import binary_entropies, constant_sigmoid_loss
from cl_geometry.core.design.batches.expectation import Expectation
from cl_geometry.core.design.batches.pair_list import PairList
from cl_geometry.core.design.batches.towers.copies import Copies
from cl_geometry.core.problem.lifted_pairs import Anchors, Cosines, LiftedPairs
from cl_geometry.core.weights.towers.two_towers import ROWS


def of_matched_pairs(
    pairs: PairList, copies: Copies, batch_size: int, temperature: float, dim: int | None
) -> Expectation:
    """Place the documents on a simplex if they fit, and otherwise uniformly on the sphere."""
    weights, (_, chances, positives, candidates, _) = pairs.weights, copies
    seen = [
        candidates + (tower == ROWS) * pairs.hard_negatives * batch_size
        for tower in weights.anchor_towers
    ]
    anchors = [
        Anchors(tower, chances / len(seen), positives, columns - positives)
        for tower, columns in zip(weights.anchor_towers, seen, strict=True)
    ]
    lifted = LiftedPairs(anchors, temperature, weights.bias, math.exp(weights.log_scale))
    documents = weights.pair_count + (ROWS in weights.anchor_towers) * pairs.hard_negatives * len(
        weights
    )
    lift = lifted.best_lift(simplex := Cosines.of_simplex(documents))
    gap, assumed = lifted.gap(simplex, lift), "the documents on a regular simplex"
    if dim is not None and dim < documents - 1 + any(lift):
        gap = lifted.best_at_random(dim)[0]
        assumed = "uniformly random directions, so an estimate; a lower loss may exist"
    if documents > weights.pair_count:
        assumed += "; hard negatives are taken for random documents"

    log_positives = float(chances @ np.log(positives))
    if weights.bias is None:
        collapsed = float(np.mean(np.log(seen) @ chances))
        return Expectation(log_positives, gap, 0.0, collapsed, log_positives, dim, assumed=assumed)
    matches, columns = float(chances @ positives), float(chances @ candidates)
    entropy = matches * float(binary_entropies(np.array(lifted.target)))
    of_a_pair = constant_sigmoid_loss(lifted.target * matches / columns, weights.bias, temperature)
    return Expectation(entropy, gap, 0.0, columns * of_a_pair, log_positives, dim, assumed=assumed)
