"""The optima of two towers that need no descent."""

import numpy as np

from cl_geometry.core.problem.block_embedding import BlockEmbedding, SharedAxesEmbedding
from cl_geometry.core.problem.lifted_pairs import Cosines, LiftedPairs
from cl_geometry.core.solvers.block_points import BlockPoints
from cl_geometry.core.solvers.solution import Job, Solution
from cl_geometry.core.solvers.towers.certificate import TowerCertificate
from cl_geometry.core.solvers.towers.loss import TowerLoss


def factored_logits(job: Job) -> Solution | None:
    """Return the unit vectors that attain the entropic bound, if some are found at this τ."""
    logits, temperature = job.analysis.logits, job.problem.similarity.temperature
    if logits is None or (points := logits.points(temperature)) is None:
        return None
    embedding = BlockEmbedding.of_points(points, job.problem.weights.class_index)
    has_room = temperature < logits.max_temperature * (1 - 1e-6)
    return Solution(embedding, "closed form", unique=False if has_room else None)


def equal_pairs(job: Job) -> Solution:
    """Place matched classes of one kind on a simplex. The sigmoid loss may part the towers."""
    weights, temperature = job.problem.tower_weights, job.problem.similarity.temperature
    angle = (
        LiftedPairs.of(weights, temperature).best_lift(Cosines.of_simplex(weights.pair_count)).rows
    )
    heights = np.sin(angle) * np.array([[1.0], [-1.0]])
    radius = 0.0 if angle == np.pi / 2 else np.cos(angle)
    points = BlockPoints(heights[:, : int(angle > 0)], np.full(2, radius))
    certificate = TowerCertificate.at(TowerLoss.of_kinds(weights), points, temperature)
    embedding = SharedAxesEmbedding.of_kinds(*points, weights)
    return Solution(embedding, "closed form", certificate.gap_bound, unique=True)
