"""The optimum of two towers from cvxpy, over the whole Gram matrix of their classes."""

from typing import Any

import numpy as np

from cl_geometry.base.arrays import EVERY, Floats, unit_rows
from cl_geometry.core.problem.block_embedding import BlockEmbedding
from cl_geometry.core.solvers.block_points import BlockPoints
from cl_geometry.core.solvers.convex import factor_gram
from cl_geometry.core.solvers.reference import ROUGH, require_few_classes, run_clarabel
from cl_geometry.core.solvers.solution import Job, Solution
from cl_geometry.core.solvers.towers.certificate import TowerCertificate
from cl_geometry.core.solvers.towers.loss import TowerLoss
from cl_geometry.core.weights.towers.two_towers import COLUMNS, ROWS, TwoTowerWeights


def solve_towers_with_cvxpy(job: Job) -> Solution:
    weights, temperature = job.problem.tower_weights, job.problem.similarity.temperature
    require_few_classes(weights)
    points = unit_rows(factor_gram(_solve(weights, temperature))[0].centres)
    loss = TowerLoss.of_classes(weights)
    certificate = TowerCertificate.at(loss, BlockPoints.collapsed(points), temperature)
    embedding = BlockEmbedding.of_points(points, weights.class_index)
    caveat = "" if certificate.optimal else ROUGH
    return Solution(embedding, "cvxpy", certificate.gap_bound, certificate.optimal, caveat=caveat)


def _solve(weights: TwoTowerWeights, temperature: float) -> Floats:
    import cvxpy as cp

    gram = cp.Variable((weights.class_count,) * 2, PSD=True)
    cross = gram[weights.towers[ROWS].classes, weights.towers[COLUMNS].classes] / temperature
    losses: list[Any] = []
    for side in weights.sides:
        own, anchors = side.anchors, np.flatnonzero(weights.known_anchors[side.anchors.classes])
        logits, table = (
            (cross.T if own.number else cross)[anchors],
            side.log_weights(anchors, EVERY),
        )
        counts, terms = side.candidate_counts()[anchors], []
        for row, kept in enumerate(map(np.flatnonzero, counts)):
            s, logs, sizes = logits[row, kept], table[row, kept], counts[row, kept]
            if weights.bias is None:
                logs = logs + np.log(sizes)
                target = np.exp(logs - np.logaddexp.reduce(logs))
                terms.append(cp.log_sum_exp(s + np.log(sizes)) - target @ s)
            elif len(kept):
                s += weights.bias
                terms.append((cp.logistic(s) - cp.multiply(np.exp(logs), s)) @ sizes)
            else:
                terms.append(0.0)
        shares = own.class_sizes[anchors] / own.class_sizes[anchors].sum()
        losses.append(sum(share * term for share, term in zip(shares, terms, strict=True)))
    run_clarabel(cp.Problem(cp.Minimize(sum(losses) / len(losses)), [cp.diag(gram) == 1]))
    return np.asarray(gram.value)
