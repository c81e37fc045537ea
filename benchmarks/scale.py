"""The optimum at a given width, its interval, batches and ``compare``, at the largest sizes."""

import multiprocessing
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import cl_geometry as clg
from benchmarks.measure import Row, duration, long_tail, mebibytes, timed
from benchmarks.width_problems import DIM, graph, xclr


def ages(samples: int) -> clg.Weights:
    return clg.weights.y_aware(np.random.default_rng(0).uniform(18, 90, samples))


def long_tailed(classes: int) -> clg.Weights:
    return clg.weights.supcon(long_tail(classes, 200, 2))


def _solve(build: Callable[[int], Any], size: int, dim: int | None) -> tuple[float, str]:
    W = build(size)

    def printed() -> clg.Geometry:
        str(geometry := clg.realize(W, dim=dim, progress=False))
        return geometry

    seconds, found = timed(printed)
    text = f"gap {found.gap:.4f}"
    if found.lower_bound_in_dim > found.lower_bound:
        proved, estimated = (
            end - found.lower_bound_in_dim for end in (found.upper_bound_in_dim, found.loss)
        )
        text += (
            f" ± {found.standard_error:.4f}, which is {estimated:.4f} "
            f"({estimated / found.gap:.2%}) above the lower bound; a proved interval of "
            f"{proved:.4f} ({proved / found.gap:.2%})"
        )
    return seconds, f"{text}; {duration(seconds)}, {mebibytes('VmHWM'):,.0f} MiB"


def _compare() -> str:
    labels = np.random.default_rng(0).integers(1_000, size=500_000)
    Z = np.random.default_rng(1).standard_normal((len(labels), 512), np.float32)
    geometry = clg.realize(clg.weights.supcon(labels), progress=False)
    before = mebibytes("VmRSS")
    seconds, _ = timed(lambda: clg.compare(Z, geometry))
    extra = mebibytes("VmHWM") - before
    return f"{extra:,.0f} MiB extra, or {extra * 2**20 / Z.nbytes:.0%} of Z's; {duration(seconds)}"


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    """So that the peak of memory is this work's own."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, arguments)


def run() -> Iterator[Row]:
    gaps = [clg.realize(xclr(labels), dim=DIM, progress=False).gap for labels in (2_500, 2_501)]
    yield "X-CLR, 2,500 and 2,501 labels", f"gaps {gaps[0]:.5f} and {gaps[1]:.5f}"
    yield "X-CLR, 20,000 labels", in_new_process(_solve, xclr, 20_000, DIM)[1]
    yield "a 10-neighbour graph of 20,000 points", in_new_process(_solve, graph, 20_000, DIM)[1]
    fewer, more = (in_new_process(_solve, clg.weights.ntxent, n, DIM) for n in (50_000, 500_000))
    yield "NT-Xent, 50,000 samples", fewer[1]
    yield "NT-Xent, 500,000 samples", f"{more[0] / fewer[0]:.1f}× the time; {more[1]}"
    yield (
        "SupCon, 100,000 classes of 200 down to 2, d = 512",
        in_new_process(_solve, long_tailed, 100_000, 512)[1],
    )
    yield (
        "y-Aware defaults, 60,000 all-different ages",
        in_new_process(_solve, ages, 60_000, None)[1],
    )
    few, many = (
        timed(partial(clg.loss_range, clg.weights.ntxent(n), 4_096, dim=DIM), repeats=3)[0]
        for n in (50_000, 1_280_000)
    )
    times = f"{many / few:.1f}× the time of 50,000 ({duration(many)} against {duration(few)})"
    yield "`loss_range`, NT-Xent, 1,280,000 samples in batches of 4,096", times
    yield "`compare`, 500,000 × 512 in float32, 1,000 classes", in_new_process(_compare)
