"""What ``compare`` finds in embeddings with planted faults, and what all of it costs."""

from collections.abc import Iterator

import numpy as np
import torch

import cl_geometry as clg
from benchmarks.measure import Row, duration, long_tail, timed

TEMPERATURE, NOISE, TRIALS = 0.1, 0.3, 10


def noisy(points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each row moved by a Gaussian vector whose length is about ``NOISE``."""
    noise = rng.standard_normal(points.shape, np.float32)
    return points.astype(np.float32) + np.float32(NOISE / np.sqrt(points.shape[1])) * noise


def planted_faults(largest: int) -> Iterator[Row]:
    labels = long_tail(100, largest, 5)
    geometry = clg.realize(clg.weights.supcon(labels), temperature=TEMPERATURE, dim=128)
    first, rivals, swaps = [], [], []
    for rng in map(np.random.default_rng, range(TRIALS)):
        points, pairs = geometry.prototypes.copy(), rng.permutation(100)[:6].reshape(3, 2)
        points[pairs[:, 0]] = points[pairs[:, 1]] = points[pairs].sum(axis=1) / np.sqrt(2)
        rows = clg.compare(noisy(points[labels], rng), geometry).by_class
        merged = {*map(tuple, pairs), *map(tuple, pairs[:, ::-1])}
        first.append(len(merged & {(row.label, row.rival) for row in rows[:6]}))
        rivals.append(len(merged & {(row.label, row.rival) for row in rows}))

        truth, swapped = labels.copy(), rng.permutation(len(labels))[: len(labels) // 100]
        truth[swapped] = (truth[swapped] + rng.integers(1, 100, len(swapped))) % 100
        worst = clg.compare(noisy(geometry.prototypes[truth], rng), geometry).worst_samples
        swaps.append(np.isin([sample.row for sample in worst], swapped).mean())
    yield (
        f"100 classes of {largest} down to 5, three pairs merged",
        f"the six come first in {first.count(6)} of {TRIALS} trials, and at least {min(first)} do; "
        f"{sum(rivals)} of {6 * TRIALS} have the other as their rival",
    )
    yield "the same with 1% of the labels swapped", f"{np.mean(swaps):.0%} of the 20 worst are"


def temperatures() -> Row:
    W, errors = clg.weights.soft_supcon(long_tail(100, 100, 5)), []
    for own, other in ((0.05, 0.2), (0.2, 0.02), (0.1, 1.0)):
        Z = clg.realize(W, temperature=own).embedding
        found = clg.compare(Z, clg.realize(W, temperature=other)).best_temperature
        errors.append(abs(found / own - 1))
    return "Soft SupCon's optimum, at three other τ", f"`best_temperature` within {max(errors):.0e}"


def one_pass(Z: np.ndarray) -> float:
    """The log-normaliser of every anchor, in float32, which is the least that a loss needs."""
    unit = torch.nn.functional.normalize(torch.from_numpy(Z))
    table, total = torch.empty(500, len(Z)), 0.0
    for rows in (unit / TEMPERATURE).split(len(table)):
        torch.mm(rows, unit.T, out=table)
        total += table.exp_().sum(dim=1).log().sum().item()
    return total


def speed() -> Row:
    labels, rng = np.random.default_rng(0).permutation(50_000) % 1_000, np.random.default_rng(1)
    geometry = clg.realize(clg.weights.supcon(labels), dim=512, progress=False)
    Z = noisy(geometry.embedding, rng)
    str(geometry)
    before, own, after = (
        timed(work)[0]
        for work in (
            lambda: one_pass(Z),
            lambda: str(clg.compare(Z, geometry)),
            lambda: one_pass(Z),
        )
    )
    peer = min(before, after)
    times = f"{duration(own)} against {duration(peer)}"
    return "`compare`, 50,000 × 512 in 1,000 classes", f"{own / peer:.2f}× one pass ({times})"


def run() -> Iterator[Row]:
    for largest in (100, 200):
        yield from planted_faults(largest)
    yield temperatures()
    yield speed()
