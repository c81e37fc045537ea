"""The models that need no training loop: popularity, EASE and the graph's own optimum."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from cl_geometry.base import limits
from cl_geometry.core.geometry.result import Geometry
from cl_geometry.core.realize import realize
from cl_geometry.datasets.interactions.splits import InteractionSplit
from cl_geometry.training.recommend.graph import connected_graph, pair_matrix
from cl_geometry.training.recommend.settings import OptimumSettings

EASE_ITEMS = 20_000  # EASE inverts a dense matrix of items × items


def popularity(split: InteractionSplit) -> NDArray[np.float64]:
    """Count each item's training pairs, plus a fraction that puts the lower id first in a tie."""
    items = split.shape[1]
    return np.bincount(split.train[:, 1], minlength=items) + np.linspace(0.5, 0, items)


def ease(split: InteractionSplit, ridge: float) -> NDArray[np.float32]:
    """Find the B with a zero diagonal that minimises ‖X - XB‖² + ridge ‖B‖² (Steck, 2019)."""
    if (items := split.shape[1]) > EASE_ITEMS:
        raise ValueError(
            f"EASE takes up to {EASE_ITEMS:,} items, and {split.description} has {items:,}; "
            "raise min_per_item"
        )
    x = pair_matrix(split.train, split.shape)
    gram = (x.T @ x).toarray()
    gram[np.diag_indices(items)] += ridge
    weights = linalg.inv(gram, overwrite_a=True, check_finite=False)
    weights /= -weights.diagonal()
    np.fill_diagonal(weights, 0)
    return np.ascontiguousarray(weights, np.float32)


def optimum(
    split: InteractionSplit, settings: OptimumSettings, seed: int, progress: bool
) -> tuple[NDArray[Any], Geometry]:
    """Solve the graph with ``realize``. A node that has no pair gets a row of zeros."""
    nodes, weights = connected_graph(split.train, split.shape)
    if len(nodes) > limits.OPTIMUM_NODES:
        raise ValueError(
            f"the optimum is solved for up to {limits.OPTIMUM_NODES:,} users and items, and "
            f"{split.description} has {len(nodes):,}; raise min_per_user or min_per_item"
        )
    options: dict[str, Any] = {"max_iterations": settings.steps, "progress": progress}
    geometry = realize(weights, "cosine", settings.temperature, settings.dim, seed, **options)
    rows = np.zeros((sum(split.shape), settings.dim))
    rows[nodes] = geometry.embedding
    return rows, geometry
