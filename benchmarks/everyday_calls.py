"""Time one everyday call in this process, with whichever ``cl_geometry`` is in its folder."""

import json
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.optimize
import scipy.sparse.linalg  # noqa: F401  Importing these is no part of any call's time.

import cl_geometry as clg
from cl_geometry.datasets import load_cranfield


def ages(count: int, sigma: float, dim: int) -> Callable[[], Any]:
    labels = np.floor(np.random.default_rng(0).uniform(18, 90, count))
    return lambda: clg.realize(clg.weights.y_aware(labels, sigma), dim=dim)


def views(count: int, dim: int) -> np.ndarray:
    rng = np.random.default_rng(0)
    return np.tile(rng.normal(size=(count, dim)), (2, 1)) + rng.normal(0, 0.3, (2 * count, dim))


def ntxent_and_compare(count: int, dim: int) -> Callable[[], Any]:
    def call() -> clg.Geometry:
        geometry = clg.realize(clg.weights.ntxent(count), temperature=0.2, dim=dim)
        str(clg.compare(views(count, dim), geometry))
        return geometry

    return call


def clip(pairs: int, temperature: float, dim: int) -> Callable[[], Any]:
    return lambda: clg.realize(clg.weights.clip(pairs), temperature=temperature, dim=dim)


def cranfield(queries: int) -> Callable[[], Any]:
    relevance = load_cranfield().relevance[:queries]
    return lambda: clg.realize(clg.weights.two_tower(relevance, "rows"))


def batches(pairs: int, size: int, dim: int) -> Callable[[], Any]:
    return lambda: clg.loss_range(clg.weights.clip(pairs), size, temperature=0.05, dim=dim)


if __name__ == "__main__":
    name, *arguments = json.loads(sys.argv[1])
    call, start = globals()[name](*arguments), time.process_time()
    str(found := call())
    seconds, gap = time.process_time() - start, getattr(found, "gap", None)
    gap = found.optimum - found.floor if gap is None else gap
    print(json.dumps([seconds, gap, bool(getattr(found, "certified_in_dim", False))]))
