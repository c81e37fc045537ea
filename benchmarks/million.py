"""A million samples: ``realize``, the embedding, and both r² of a learned one against it."""

import multiprocessing
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import cl_geometry as clg
from benchmarks.measure import Row, duration, timed


def measure(kind: str, n: int) -> tuple[float, float]:
    """Seconds, and the peak GiB of the whole process, inputs included. Linux only."""
    rng = np.random.default_rng(0)
    if kind == "classes":
        labels, scheme, metric = rng.integers(100, size=n), clg.weights.supcon, "cosine"
    else:
        labels, scheme, metric = rng.normal(size=(n, 2)), clg.weights.y_aware, "euclidean"
    Z = rng.standard_normal((n, 128), dtype=np.float32)

    def work() -> tuple[float, float]:
        target = clg.realize(scheme(labels), metric).embedding
        return clg.similarity_r2(Z, target, metric), clg.procrustes_r2(Z, target)

    seconds, _ = timed(work, repeats=5)
    peak = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return seconds, int(peak[0]) / 2**20


def run() -> Iterator[Row]:
    works = {
        "classes": "10⁶ class labels (K = 100), Z of width 128",
        "continuous": "10⁶ 2-D labels under Euclidean–Euclidean, Z of width 128",
    }
    for kind, work in works.items():
        with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
            (small, _), (large, peak) = (pool.apply(measure, (kind, n)) for n in (10**5, 10**6))
        yield (
            work,
            f"{peak:.2f} GiB; {large / small:.1f}× the time of 10⁵ "
            f"({duration(large)} against {duration(small)})",
        )
