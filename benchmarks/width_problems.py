"""Large problems for a 128-wide encoder, and the peer: float32 Adam on free unit vectors."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse
import scipy.special
from scipy.spatial import KDTree

import cl_geometry as clg
from benchmarks.measure import long_tail

DIM, TEMPERATURE = 128, 0.1


def xclr(labels: int) -> clg.Weights:
    """Label embeddings of width 384 whose variances fall as 1/j, as those of text models do."""
    rows = np.random.default_rng(0).normal(size=(labels, 384)) / np.sqrt(np.arange(1, 385))
    return clg.weights.xclr(rows)


def jaccard(rows: int) -> clg.Weights:
    """80 tags, whose frequencies fall from 0.5 as 1/j^0.7."""
    chances = 0.5 / np.arange(1, 81) ** 0.7
    return clg.weights.jaccard(np.random.default_rng(0).random((rows, 80)) < chances)


def graph(points: int) -> scipy.sparse.csr_array:
    """Each of some Gaussian points in five dimensions gives weight 1 to its ten nearest."""
    cloud = np.random.default_rng(0).normal(size=(points, 5))
    nearest = KDTree(cloud).query(cloud, 11)[1][:, 1:]
    places = np.repeat(np.arange(points), 10), nearest.ravel()
    return scipy.sparse.csr_array((np.ones(10 * points), places), shape=(points, points))


def y_aware(labels: int) -> clg.Weights:
    return clg.weights.y_aware(np.random.default_rng(0).normal(size=(labels, 8)))


PROBLEMS: dict[str, tuple[Callable[[int], Any], int]] = {
    "SupCon, 1,000 classes of 500 down to 5": (
        lambda k: clg.weights.supcon(long_tail(k, 500, 5)),
        1_000,
    ),
    "SupCon, 8,142 classes of 1,000 down to 2": (
        lambda k: clg.weights.supcon(long_tail(k, 1_000, 2)),
        8_142,
    ),
    "X-CLR, 3,000 labels": (xclr, 3_000),
    "Jaccard, 5,000 rows": (jaccard, 5_000),
    "y-Aware, 3,000 labels of 8 columns": (y_aware, 3_000),
    "a 10-neighbour graph of 4,000 points": (graph, 4_000),
}


def adam(W: Any, rate: float, steps: int = 300) -> tuple[float, float]:
    """The gap after a cosine decay of the step from a random start, and the steps' seconds.

    There is one point for each distinct label. Building the target is not timed.
    """
    import torch
    from torch.nn.functional import normalize

    is_matrix = scipy.sparse.issparse(W)
    sizes = np.ones(W.shape[0]) if is_matrix else W.class_sizes
    counts = sizes - np.eye(len(sizes))
    target = (W.toarray() if is_matrix else np.exp(W.log_table())) * counts
    totals = target.sum(axis=1)
    shares = sizes * (totals > 0) / sizes[totals > 0].sum()
    target /= np.maximum(totals, 1e-300)[:, None]
    entropy = shares @ scipy.special.entr(target).sum(axis=1)
    target = torch.tensor(target * shares[:, None], dtype=torch.float32)
    target[target < 1e-30] = 0  # subnormal numbers would slow the peer down
    log_counts = torch.tensor(np.log(np.maximum(counts, 1e-9)), dtype=torch.float32)
    del counts

    def log_softmax(z: torch.Tensor) -> torch.Tensor:
        unit = normalize(z)
        return torch.addmm(log_counts, unit / TEMPERATURE, unit.T).log_softmax(dim=1)

    torch.manual_seed(0)
    z = normalize(torch.randn(len(sizes), DIM)).requires_grad_()
    optimiser = torch.optim.Adam([z], rate, eps=1e-12, fused=True, maximize=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    start = time.perf_counter()
    for _ in range(steps):
        optimiser.zero_grad()
        log_softmax(z).backward(target)
        optimiser.step()
        schedule.step()
    seconds = time.perf_counter() - start
    return -(target * log_softmax(z.detach())).sum(dtype=torch.float64).item() - entropy, seconds
