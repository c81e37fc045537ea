"""The time and the memory of ``ContrastiveHead`` on many rows."""

import tracemalloc
from collections.abc import Iterator

import numpy as np

import cl_geometry as clg
from benchmarks.measure import Row, duration, timed

CLASSES, DIM = 1_000, 768


def fitted(rows: int) -> tuple[float, float, clg.HeadSummary]:
    """The classes differ along every axis, and the noise is larger along some than along others."""
    rng, labels = np.random.default_rng(0), np.arange(rows) % CLASSES
    X = rng.standard_normal((rows, DIM), np.float32) * np.geomspace(3, 9, DIM, dtype=np.float32)
    X += rng.standard_normal((CLASSES, DIM), np.float32)[labels]
    tracemalloc.start()
    seconds, head = timed(lambda: clg.ContrastiveHead(progress=False).fit(X, labels))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds, peak / 2**30, head.summary_


def run() -> Iterator[Row]:
    small, (seconds, peak, summary) = fitted(10_000)[0], fitted(100_000)
    _, before, after, _ = summary.changes[0]
    yield (
        f"100,000 × {DIM} with {CLASSES:,} classes",
        f"{seconds / small:.1f}× the time of 10,000 rows ({duration(seconds)} against "
        f"{duration(small)}), and {peak:.1f} GiB beside X; "
        f"accuracy from {before:.2f} to {after:.2f}",
    )
