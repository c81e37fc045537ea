"""Plant one cause of a high loss in an optimal embedding, and see whether ``compare`` names it."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

import cl_geometry as clg
from benchmarks.measure import Row

SEEDS = range(200, 212)  # The rules were written on other seeds, and so on other sizes.
KINDS = "classes", "numbers", "pairs", "views"


@dataclass
class Problem:
    kind: str
    seed: int

    def __post_init__(self) -> None:
        self.rng = rng = np.random.default_rng([self.seed, KINDS.index(self.kind)])
        self.samples, self.classes = int(rng.integers(60, 400)), int(rng.integers(8, 30))
        self.dim, self.temperature = int(rng.integers(32, 65)), rng.choice([0.05, 0.07, 0.1])
        self.labels = None
        if self.kind == "classes":
            sizes = np.geomspace(rng.integers(20, 80), rng.integers(8, 20), self.classes)
            self.labels = rng.permutation(np.repeat(np.arange(self.classes), sizes.astype(int)))
        if self.kind == "numbers":
            self.labels, self.sigma = rng.integers(18, 90, self.samples), rng.uniform(3, 8)

    def weights(self, labels: Any = None) -> clg.Weights:
        labels = self.labels if labels is None else labels
        if self.kind == "numbers":
            return clg.weights.y_aware(labels, self.sigma)
        if self.kind == "classes":
            return clg.weights.supcon(labels)
        return (
            clg.weights.clip(self.samples)
            if self.kind == "pairs"
            else clg.weights.ntxent(self.samples)
        )

    def solved(self, **changes: Any) -> clg.Geometry:
        options = {"W": self.weights(), "temperature": self.temperature, "dim": self.dim}
        return clg.realize(**options | changes, progress=False)

    @cached_property
    def geometry(self) -> clg.Geometry:
        return self.solved()

    def noisy(self, level: float = 0.03, points: np.ndarray | None = None) -> np.ndarray:
        points = self.geometry.embedding if points is None else points
        return points + level * self.rng.normal(size=points.shape) / points.shape[1] ** 0.5

    def as_given(self, Z: np.ndarray) -> Any:
        return tuple(np.split(Z, 2)) if self.kind == "pairs" else Z

    def compare(self, Z: np.ndarray, geometry: Any = None, held_out: Any = None) -> clg.Comparison:
        second = self.weights() if self.kind == "pairs" else self.labels
        held_out = None if held_out is None else (self.as_given(held_out), second)
        return clg.compare(self.as_given(Z), geometry or self.geometry, held_out=held_out)


def wrong_labels(p: Problem) -> clg.Comparison:
    """A tenth of the samples get the label, or the partner, of another."""
    Z, count = p.noisy(), len(p.geometry.embedding) // (1 + (p.labels is None))
    moved = p.rng.permutation(count)[: count // 10]
    Z[moved] = Z[np.roll(moved, 1)]
    return p.compare(Z)


def off_by_one(p: Problem) -> clg.Comparison:
    U, V = np.split(p.noisy(), 2)
    return p.compare(np.vstack([U, np.roll(V, 1, axis=0)]))


def interleaved(p: Problem) -> clg.Comparison:
    return p.compare(np.stack(np.split(p.noisy(), 2), axis=1).reshape(-1, p.dim))


def narrow(p: Problem) -> clg.Comparison:
    return p.compare(p.noisy(0.003, (geometry := p.solved(dim=2)).embedding), geometry)


def warm(p: Problem) -> clg.Comparison:
    return p.compare(p.noisy(0.03, (geometry := p.solved(temperature=1)).embedding), geometry)


def thin(p: Problem) -> clg.Comparison:
    axes = np.linalg.qr(p.rng.normal(size=(p.dim, 2)))[0].T
    return p.compare(p.noisy(0.03, p.solved(dim=2).embedding @ axes))


def other_temperature(p: Problem) -> clg.Comparison:
    points = p.solved(metric="euclidean", temperature=10 * p.temperature).embedding
    return p.compare(points, p.solved(metric="euclidean"))


def one_point(p: Problem) -> clg.Comparison:
    return p.compare(p.noisy(0.003, np.ones_like(p.geometry.embedding) / p.dim**0.5))


UNLABELLED, SHARP = ("pairs", "views"), ("classes", "pairs", "views")
CAUSES: dict[str, tuple[str, tuple[str, ...], Callable[[Problem], clg.Comparison]]] = {
    "none": ("nothing", KINDS, lambda p: p.compare(p.noisy())),
    "noise": ("training", KINDS, lambda p: p.compare(p.noisy(p.rng.uniform(1, 2)))),
    "held-out noise": (
        "generalisation",
        KINDS,
        lambda p: p.compare(p.noisy(), None, p.noisy(p.rng.uniform(1, 2))),
    ),
    "shuffled rows": ("order", KINDS, lambda p: p.compare(p.rng.permutation(p.noisy()))),
    "shuffled held-out rows": (
        "order",
        KINDS,
        lambda p: p.compare(p.noisy(), None, p.rng.permutation(p.noisy())),
    ),
    "off by one row": ("order", UNLABELLED, off_by_one),
    "interleaved views": ("order", ("views",), interleaved),
    "10% wrong labels": ("labels", KINDS, wrong_labels),
    "a width of 2": ("dimension", UNLABELLED, narrow),
    "τ = 1": ("objective", SHARP, warm),
    "2 of its dimensions": ("collapse", UNLABELLED, thin),
    "another τ": ("temperature", ("numbers",), other_temperature),
    "one point": ("collapse", KINDS, one_point),
}


def verdicts(seeds: range) -> Iterator[tuple[str, str, clg.Comparison]]:
    for problem in (Problem(kind, seed) for seed in seeds for kind in KINDS):
        for cause, (_, kinds, plant) in CAUSES.items():
            if problem.kind in kinds:
                yield cause, problem.kind, plant(problem)


def run() -> Iterator[Row]:
    found = [(cause, kind, one.limited_by) for cause, kind, one in verdicts(SEEDS)]
    wrong = Counter(case for case in found if case[2] != CAUSES[case[0]][0])
    yield (
        f"{len(found)} planted causes",
        f"{1 - wrong.total() / len(found):.1%} right"
        + "".join(
            f"; {cause} in {kind} was called {word} {n}×"
            for (cause, kind, word), n in wrong.items()
        ),
    )
