"""How often the 95% intervals of ``evaluate`` and ``leaderboard`` cover the truth."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import cl_geometry as clg
from benchmarks.measure import Row

DRAWS, SAMPLES, DIM = 1_000, 300, 8
FIXED = np.random.default_rng(2**32)
CENTRES, DOCUMENTS = FIXED.normal(size=(20, DIM)), FIXED.normal(size=(500, DIM))

Draw = tuple[Callable[[float], Any], Any, dict[str, Any]]
"""A function from a level of noise to an embedding, the weights, and further arguments."""


def noisy(points: np.ndarray, rng: np.random.Generator) -> Callable[[float], np.ndarray]:
    """Two models share most of their noise, as two checkpoints do."""
    shared = rng.normal(size=points.shape)
    return lambda level: points + level * (0.8 * shared + 0.6 * rng.normal(size=points.shape))


def classes(rng: np.random.Generator, count: int, gallery: bool = False) -> Draw:
    chances = np.geomspace(4, 1, count)
    labels = rng.choice(count, SAMPLES, p=chances / chances.sum())
    known = np.arange(400) % count
    options = {
        "gallery": (CENTRES[known] + np.random.default_rng(2**33).normal(size=(400, DIM)), known)
    }
    return noisy(CENTRES[labels], rng), clg.weights.supcon(labels), options if gallery else {}


def numbers(rng: np.random.Generator) -> Draw:
    ages = rng.uniform(20, 80, SAMPLES)
    points = CENTRES[0] + np.outer((ages - 50) / 20, CENTRES[1])
    return noisy(points, rng), clg.weights.y_aware(ages, 5), {}


def tags(rng: np.random.Generator) -> Draw:
    flags = rng.random((SAMPLES, 6)) < 0.3
    return noisy(flags @ CENTRES[:6], rng), clg.weights.jaccard(flags), {}


def views(rng: np.random.Generator) -> Draw:
    return noisy(2.5 * rng.normal(size=(SAMPLES // 2, 1, DIM)).repeat(2, axis=1), rng), None, {}


def queries(rng: np.random.Generator) -> Draw:
    relevant, matrix = rng.integers(500, size=(SAMPLES, 2)), np.zeros((SAMPLES, 500))
    np.put_along_axis(matrix, relevant, [2, 1], axis=1)
    embed = noisy(DOCUMENTS[relevant].sum(axis=1), rng)
    return lambda level: (embed(level), DOCUMENTS), clg.weights.two_tower(matrix, "rows"), {}


def pairs(rng: np.random.Generator) -> Draw:
    embed = noisy(1.3 * rng.normal(size=(SAMPLES, DIM))[None].repeat(2, axis=0), rng)
    return lambda level: tuple(embed(level)), clg.weights.clip(SAMPLES), {}


PROBLEMS: dict[str, Callable[[np.random.Generator], Draw]] = {
    "5 classes": partial(classes, count=5),
    "20 classes": partial(classes, count=20),
    "20 classes, with a gallery": partial(classes, count=20, gallery=True),
    "numbers": numbers,
    "tags": tags,
    "views": views,
    "queries": queries,
    "pairs of CLIP": pairs,
}


def coverage(problem: Callable[[np.random.Generator], Draw], draws: int) -> dict[str, float]:
    """The truth is the mean over all the draws. "difference" is that of two models' main scores."""
    found: dict[str, list[tuple[float, ...]]] = {}
    for seed in range(draws):
        embed, W, options = problem(np.random.default_rng(seed))
        options = {name: dict.fromkeys("ab", value) for name, value in options.items()}
        board = clg.leaderboard({"a": embed(1.0), "b": embed(1.1)}, W, **options, progress=False)
        for name, score in board["a"].details.items():
            if ends := score.interval():
                found.setdefault(name, []).append((score.value, *ends))
        row, sign = board.rows[1], 1 if board.names[0] == "a" else -1
        found.setdefault("difference", []).append(
            (sign * row.difference, *sorted(sign * np.array(row.interval)))
        )
    tables = {name: np.transpose(rows) for name, rows in found.items()}
    return {
        name: np.mean((low <= own.mean()) & (own.mean() <= high))
        for name, (own, low, high) in tables.items()
    }


def run() -> Iterator[Row]:
    for name, problem in PROBLEMS.items():
        yield (
            name,
            ", ".join(
                f"`{score}` {share:.1%}" for score, share in coverage(problem, DRAWS).items()
            ),
        )
