"""Views with no labels are judged by whether they find each other, and by how they are spread."""

from functools import partial

import numpy as np

from cl_geometry.base import tolerances
from cl_geometry.base.arguments import directions
from cl_geometry.base.arrays import Floats, Indices, ranks_within, row_blocks, squared_norms
from cl_geometry.core.scoring.class_means import ClassMeans
from cl_geometry.core.scoring.evaluation.classes import first_hit
from cl_geometry.core.scoring.evaluation.score import Score, depth_for_halving, mean_of
from cl_geometry.core.scoring.evaluation.subject import Subject
from cl_geometry.core.scoring.evaluation.task import Task
from cl_geometry.core.scoring.moments import perplexity, rank_of_scatter
from cl_geometry.core.scoring.neighbours import JudgedNeighbours
from cl_geometry.core.scoring.rows import Rows
from cl_geometry.core.scoring.spread import log_potential
from cl_geometry.core.scoring.sweep import Reader

_UNIFORMITY_SAMPLES = 5_000
_RIDGE = 1e-6  # LiDAR adds this share of the mean variance to that among a sample's views.


class Views(Task):
    name = "views"

    def __init__(self, subject: Subject, anchors: list[Indices], k: int) -> None:
        super().__init__(subject, anchors, k)
        depth = min(depth_for_halving(1), len(subject.weights))
        self.ranked = JudgedNeighbours(len(self.anchors), depth)

    def readers(self, side: int) -> list[Reader]:
        return [self.ranked]

    def scores(self) -> dict[str, Score]:
        points, owners, ranked = self.subject.embedding.towers[0], self.subject.owners, self.ranked
        hits = np.where(ranked.positives[:, None] > 0, ranked.gains > 0, np.nan)
        rescore = partial(first_hit, hits, ranked.nearest, self.anchors)
        sizes = np.bincount(owners)
        spreads = ClassMeans.of(Rows.of(points, unit=True), owners, spherical=False).spreads
        distances = 2 * spreads * sizes / np.where(sizes > 1, sizes - 1, np.nan)
        alignment = Score.of_independent(distances, np.arange(len(sizes)), is_share=False)
        return {
            "precision@1": Score.of_neighbours(hits[:, 0], owners, self.anchors, rescore),
            "alignment": alignment,
            "uniformity": Score(_uniformity(points, owners)),
        } | _ranks(Rows.of(points, unit=False), owners)


def _uniformity(points: Floats, owners: Indices) -> float:
    """Average over the views, so that no sample is paired with itself."""
    is_drawn = (np.random.default_rng(0).permutation(owners.max() + 1) < _UNIFORMITY_SAMPLES)[
        owners
    ]
    view = ranks_within(owners)
    parts = (points[is_drawn & (view == number)] for number in range(view.max() + 1))
    return mean_of(np.array([log_potential(directions(own)) for own in parts if len(own) > 1]))


def _ranks(rows: Rows, owners: Indices) -> dict[str, Score]:
    """RankMe is by Garrido and others (2023), and LiDAR by Thilak and others (2024)."""
    from scipy.linalg import eigh

    means = np.concatenate([block for _, block in rows.class_means(owners)])
    scatter, within = np.zeros((2, rows.shape[1], rows.shape[1]))
    for block in row_blocks(len(owners), rows.shape[1], least=256):
        offsets = (z := rows.read(block)) - means[owners[block]]
        scatter += z.T @ z
        within += offsets.T @ offsets
    within /= max(len(owners) - len(means), 1)
    size, centred = squared_norms(means).mean(), means - means.mean(axis=0)
    between, lidar = centred.T @ centred / len(means), 0.0
    if between.trace() > tolerances.CONSTANT**2 * size:
        ridge = _RIDGE * (between + within).diagonal().mean() * np.eye(len(within))
        ratios = eigh(between, within + ridge, eigvals_only=True)
        lidar = perplexity(ratios[ratios > tolerances.CONSTANT * ratios[-1]])
    return {"rankme": Score(rank_of_scatter(scatter)), "lidar": Score(lidar)}
