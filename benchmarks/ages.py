"""``realize(weights.y_aware(ages))`` with every default, printed, for ages from 18 to 90."""

from collections.abc import Iterator

import numpy as np

import cl_geometry as clg
from benchmarks.measure import Row, duration, timed


def answer(ages: np.ndarray) -> str:
    geometry = clg.realize(clg.weights.y_aware(ages), progress=False)
    str(geometry)  # printing sums the loss
    return "certified" if geometry.certified else geometry.method.split(":")[0]


def run() -> Iterator[Row]:
    few, many = (np.random.default_rng(0).uniform(18, 90, n) for n in (500, 60_000))
    # benchmarks/scale.py has 60,000 ages that all differ.
    cases = ("whole-year", np.floor(few)), ("all-different", few), ("whole-year", np.floor(many))
    for kind, ages in cases:
        seconds, outcome = timed(lambda ages=ages: answer(ages))
        yield f"y-Aware defaults, {len(ages):,} {kind} ages", f"{duration(seconds)}, {outcome}"
