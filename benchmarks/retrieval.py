"""The optimum of a retrieval set at a given width, against 300 steps of float32 Adam."""

import time
from collections.abc import Iterator

import numpy as np
import scipy.sparse
import scipy.special

import cl_geometry as clg
from benchmarks.measure import Row, duration, mebibytes, timed
from benchmarks.scale import in_new_process
from benchmarks.width import RATES, keep_freed_memory

QUERIES, TUNING_QUERIES, DIM, TEMPERATURE = 10_000, 1_000, 128, 0.05


def judgements(queries: int) -> scipy.sparse.csr_array:
    """There are twice as many documents as queries. Each query has two, with grades of 1 to 3."""
    rng, count = np.random.default_rng(0), 2 * queries
    places = np.arange(count) // 2, rng.integers(count, size=count)
    grades = rng.integers(1, 4, count).astype(float)
    return scipy.sparse.csr_array((grades, places), shape=(queries, count))


def adam(matrix: scipy.sparse.csr_array, rate: float) -> tuple[float, float]:
    """The gap after a cosine decay of the step from a random start, and the steps' seconds."""
    import torch
    from torch.nn.functional import normalize

    target = (matrix / matrix.sum(axis=1)[:, None]).tocoo()
    entropy = scipy.special.entr(target.data).sum() / matrix.shape[0]
    rows, columns, shares = map(torch.tensor, (target.row, target.col, target.data))

    def loss(U: torch.Tensor, V: torch.Tensor) -> torch.Tensor:
        u, v = normalize(U) / TEMPERATURE, normalize(V)
        pulled = (u[rows] * v[columns]).sum(dim=1) @ shares.to(u.dtype)
        return ((u @ v.T).logsumexp(dim=1).sum() - pulled) / len(U)

    torch.manual_seed(0)
    towers = [normalize(torch.randn(size, DIM)).requires_grad_() for size in matrix.shape]
    optimiser = torch.optim.Adam(towers, rate, eps=1e-12, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, 300)
    start = time.perf_counter()
    for _ in range(300):
        optimiser.zero_grad()
        loss(*towers).backward()
        optimiser.step()
        schedule.step()
    seconds = time.perf_counter() - start
    return loss(*(tower.detach().double() for tower in towers)).item() - entropy, seconds


def ours() -> tuple[float, float, float]:
    W = clg.weights.two_tower(judgements(QUERIES), "rows")

    def printed() -> float:
        str(geometry := clg.realize(W, temperature=TEMPERATURE, dim=DIM, progress=False))
        return geometry.gap

    return *timed(printed), mebibytes("VmHWM")


def run() -> Iterator[Row]:
    seconds, gap, memory = in_new_process(ours)
    keep_freed_memory()
    rate = min(RATES, key=lambda rate: adam(judgements(TUNING_QUERIES), rate)[0])
    theirs, peer_seconds = adam(judgements(QUERIES), rate)
    yield (
        f"{QUERIES:,} queries × {2 * QUERIES:,} documents in {DIM} dimensions",
        f"gap {gap:.3e} against {theirs:.3e}, in 1/{peer_seconds / seconds:.1f} of the time "
        f"({duration(seconds)} against {duration(peer_seconds)}); {memory:,.0f} MiB",
    )
