"""Which predicts a trained network's held-out accuracy: the head's, or the gap of ``realize``?"""

import itertools
from collections.abc import Iterator

import numpy as np
from scipy.stats import spearmanr

import cl_geometry as clg
from benchmarks.features import Labelled, cifar
from benchmarks.measure import Row
from cl_geometry.datasets import load_mnist

OBJECTIVES, TEMPERATURES = ("supcon", "soft-supcon"), (0.05, 0.1, 0.3, 1.0)
STEPS, HIDDEN = 300, 256


def data_sets() -> Iterator[tuple[str, Labelled, Labelled, tuple[int, ...]]]:
    """Each has a long tail to train on, a test set, and the widths to try."""
    pool, test = (
        Labelled(one.images.reshape(-1, 784) / np.float32(255), one.labels)
        for one in map(load_mnist, ("train", "test"))
    )
    sizes = np.geomspace(400, 20, 10).round().astype(int)
    yield "MNIST", pool.drawn(sizes, 0), test.taken(slice(3_000)), (2, 4, 16)
    pool, test = cifar()
    sizes = np.geomspace(50, 5, 100).round().astype(int)
    yield "the CIFAR-100 features", pool.drawn(sizes, 0), test, (8, 24, 64)


def one_setting(train: Labelled, test: Labelled, name: str, tau: float, dim: int) -> list[float]:
    """Return the network's test score, the head's own estimate, and minus the relative gap."""
    import torch

    from cl_geometry.training import Objective, train_encoder

    torch.manual_seed(0)
    mean, spread = train.features.mean(axis=0), train.features.std()
    network = torch.nn.Sequential(
        torch.nn.Linear(len(mean), HIDDEN), torch.nn.GELU(), torch.nn.Linear(HIDDEN, dim)
    )
    splits = (((own.features - mean) / spread, own.labels) for own in (train, test))
    objective = Objective(name, temperature=tau)
    run = train_encoder(network, objective, *splits, steps=STEPS, progress=False)
    head = clg.ContrastiveHead(dim, scheme=name, temperature=tau, progress=False).fit(*train)
    geometry = clg.realize(
        objective.weights(train.labels), temperature=tau, dim=dim, progress=False
    )
    scores = run.metrics["test"], head.evaluation_.scores
    return [*(own["balanced_accuracy"] for own in scores), -geometry.relative_gap]


def correlations(table: np.ndarray) -> np.ndarray:
    """A score that is the same for every setting says nothing, and so counts as 0."""
    return np.array(
        [spearmanr(table[:, 0], own).statistic if np.ptp(own) else 0 for own in table.T[1:]]
    )


def run() -> Iterator[Row]:
    for name, train, test, dims in data_sets():
        settings = [*itertools.product(dims, OBJECTIVES, TEMPERATURES)]
        table = np.array([one_setting(train, test, o, tau, dim) for dim, o, tau in settings])
        within = np.mean([correlations(own) for own in np.split(table, len(dims))], axis=0)
        lost = 100 * (table[:, 0].max() - table[table[:, 1:].argmax(axis=0), 0])
        cells = zip(("the head", "the gap"), correlations(table), within, lost, strict=True)
        yield (
            f"{name}, {len(settings)} settings, with accuracies from {table[:, 0].min():.2f} to "
            f"{table[:, 0].max():.2f}",
            "; ".join(
                f"{who} {a:.2f}, within a width {b:.2f}, loses {c:.1f}" for who, a, b, c in cells
            ),
        )
