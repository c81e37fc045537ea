"""``ContrastiveHead`` with its defaults on retrieval, on a measure, and on random labels."""

from collections.abc import Iterator

import numpy as np
from sklearn.linear_model import RidgeCV
from sklearn.neighbors import KNeighborsRegressor

import cl_geometry as clg
from benchmarks.features import SEEDS, cifar, cranfield
from benchmarks.measure import Row
from cl_geometry.datasets import load_mnist, load_morphometrics


def retrieval(in_blocks: bool) -> Row:
    """Neighbouring queries share their topic. A block is 15 queries in a row."""
    Q, D, W = cranfield()
    blocks, found = np.arange(len(Q)) // 15, []
    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        folds = rng.permutation(15)[blocks] % 3 if in_blocks else rng.permutation(len(Q)) % 3
        for fold in range(3):
            train, test = folds != fold, folds == fold
            groups = blocks[train] if in_blocks else None
            head = clg.ContrastiveHead(progress=False).fit((Q[train], D), W[train, :], groups)
            both = (Q[test], D), head.transform((Q[test], D))
            _, before, after, _ = head.summary_.changes[0]
            found.append(
                [*(clg.evaluate(Z, W[test, :]).scores["ndcg@10"] for Z in both), after - before]
            )
    before, after, promised = np.mean(found, axis=0)
    return (
        f"Cranfield, {'blocks of queries as `groups`' if in_blocks else 'random folds'}",
        f"NDCG@10 from {before:.3f} to {after:.3f}; the head had estimated {promised:+.3f}",
    )


def thickness() -> Row:
    (X, y), (U, truth) = (
        (load_mnist(split).images.reshape(-1, 784) / 255, load_morphometrics(split).thickness)
        for split in ("train", "test")
    )
    errors = []
    for seed in SEEDS:
        rows = np.random.default_rng(seed).permutation(len(X))[:5_000]
        head = clg.ContrastiveHead(scheme="y-aware", progress=False).fit(X[rows], y[rows])
        models = [
            (KNeighborsRegressor(20, metric="cosine"), X[rows], U),
            (KNeighborsRegressor(20), X[rows], U),
            (KNeighborsRegressor(20, metric="cosine"), head.transform(X[rows]), head.transform(U)),
            (RidgeCV(np.geomspace(0.1, 1e4, 11)), X[rows], U),
        ]
        errors.append([np.abs(m.fit(a, y[rows]).predict(b) - truth).mean() for m, a, b in models])
    cosine, euclidean, ours, ridge = np.mean(errors, axis=0)
    return (
        "stroke thickness from the pixels of 5,000 digits",
        f"an error of {ours:.3f}; the pixels have {cosine:.3f} by cosine and {euclidean:.3f} by "
        f"distance, and ridge regression has {ridge:.3f}",
    )


def random_labels() -> Row:
    found = []
    for seed in SEEDS:
        X, y = cifar()[0].drawn(np.full(100, 20), seed)
        labels = np.random.default_rng(seed).permutation(y) % 10
        found.append(clg.ContrastiveHead(progress=False).fit(X, labels).summary_)
    return (
        "ten random labels on 2,000 features of CIFAR-100",
        f"estimates of {', '.join(f'{one.changes[0].after:.3f}' for one in found)}; "
        f"{sum(not one.within_noise for one in found)} beyond noise",
    )


def run() -> Iterator[Row]:
    yield from map(retrieval, (False, True))
    yield thickness()
    yield random_labels()
