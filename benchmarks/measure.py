"""Timing and inputs that the benchmarks share."""

import re
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

Row: TypeAlias = tuple[str, str]  # the work, and what was measured


def timed(function: Callable[[], Any], repeats: int = 1) -> tuple[float, Any]:
    """The median wall time in seconds, and the last result."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
    return statistics.median(times), result


def race(ours: Callable[[], float], peer: Callable[[], float], rounds: int) -> tuple[float, float]:
    """Median seconds of each, taking turns so that both meet the same load."""
    for _ in range(2):
        ours(), peer()
    times = [(timed(ours)[0], timed(peer)[0]) for _ in range(rounds)]
    first, second = map(statistics.median, zip(*times, strict=True))
    return first, second


def mebibytes(field: str) -> float:
    """This process's memory: "VmRSS" now, or "VmHWM" at its peak. Linux only."""
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 2**10


def eigendecomposition_seconds(size: int, repeats: int) -> float:
    """Of ``numpy.linalg.eigh`` on a random symmetric matrix."""
    matrix = np.random.default_rng(0).normal(size=(size, size))
    matrix += matrix.T
    return timed(lambda: np.linalg.eigh(matrix), repeats)[0]


def long_tail(classes: int, largest: int, smallest: int) -> np.ndarray:
    """Shuffled labels whose class sizes fall geometrically."""
    sizes = np.round(np.geomspace(largest, smallest, classes)).astype(int)
    return np.random.default_rng(0).permutation(np.repeat(np.arange(classes), sizes))


def duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 1 else f"{1000 * seconds:.3g} ms"


def spread(values: Any, digits: int = 3) -> str:
    """The mean and the standard deviation over the seeds."""
    return f"{np.mean(values):.{digits}f} ± {np.std(values, ddof=1):.{digits}f}"
