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
    for own, other, _, log_weights, _ in weights.sides:
        anchors = np.flatnonzero(weights.known_anchors[own.classes])
        logits, table = (cross.T if own.number else cross)[anchors], log_weights(anchors, EVERY)
        if weights.bias is None:
            log_counts = np.broadcast_to(np.log(other.class_sizes), table.shape)
            table += log_counts
            target = np.exp(table - np.logaddexp.reduce(table, axis=1, keepdims=True))
            terms = cp.log_sum_exp(logits + log_counts, axis=1) - cp.sum(
                cp.multiply(target, logits), axis=1
            )
        else:
            logits += weights.bias
            terms = (cp.logistic(logits) - cp.multiply(np.exp(table), logits)) @ other.class_sizes
        sizes = own.class_sizes[anchors]
        losses.append(terms @ (sizes / sizes.sum()))
    run_clarabel(cp.Problem(cp.Minimize(sum(losses) / len(losses)), [cp.diag(gram) == 1]))
    return np.asarray(gram.value)
