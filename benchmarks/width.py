"""``realize`` in 128 dimensions against 300 steps of float32 Adam on free unit vectors."""

import ctypes
from collections.abc import Iterator
from functools import partial
from typing import Any

import cl_geometry as clg
from benchmarks.measure import Row, duration, timed
from benchmarks.width_problems import DIM, PROBLEMS, TEMPERATURE, adam

RATES, TUNING_SIZE, MORE_ITERATIONS = (0.003, 0.01, 0.03, 0.1), 700, 200


def gap(W: Any, max_iterations: int | None = None) -> float:
    options = {"max_iterations": max_iterations, "progress": False}
    return clg.realize(W, temperature=TEMPERATURE, dim=DIM, **options).gap


def keep_freed_memory() -> None:
    """Otherwise glibc maps each large table afresh, which would double the peer's time."""
    libc, most_mappings, trim_threshold = ctypes.CDLL("libc.so.6"), -4, -1
    libc.mallopt(most_mappings, 0)
    libc.mallopt(trim_threshold, 2**31 - 1)


def run() -> Iterator[Row]:
    keep_freed_memory()
    for name, (build, size) in PROBLEMS.items():
        rate = min(RATES, key=lambda rate, small=build(TUNING_SIZE): adam(small, rate)[0])  # noqa: B008
        W = build(size)
        theirs, peer_seconds = adam(W, rate)
        seconds, ours = timed(partial(gap, W), repeats=5 if size <= 1_000 else 1)
        longer_seconds, further = timed(partial(gap, W, MORE_ITERATIONS))
        yield (
            name,
            f"gap {ours:.4f} against {theirs:.4f}, in 1/{peer_seconds / seconds:.1f} of the time "
            f"({duration(seconds)} against {duration(peer_seconds)}); with {MORE_ITERATIONS} "
            f"steps, {further:.6f} against {theirs:.6f} "
            f"in {longer_seconds / peer_seconds:.0%} of it",
        )
