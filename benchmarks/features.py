"""The frozen features that the benchmarks of heads share."""

from functools import cache
from typing import NamedTuple

import numpy as np

import cl_geometry as clg
from cl_geometry.datasets import load_cifar100, load_cranfield
from cl_geometry.datasets.files import find

SEEDS = 0, 1, 2


class Labelled(NamedTuple):
    features: np.ndarray
    labels: np.ndarray

    def taken(self, rows: np.ndarray | slice) -> "Labelled":
        return Labelled(self.features[rows], self.labels[rows])

    def drawn(self, sizes: np.ndarray, seed: int) -> "Labelled":
        """Deal these sizes out to the classes at random, and draw so many samples of each."""
        rng = np.random.default_rng(seed)
        rows = [
            rng.permutation(np.flatnonzero(self.labels == k))[:size]
            for k, size in enumerate(rng.permutation(sizes))
        ]
        return self.taken(np.concatenate(rows))


@cache
def cifar() -> tuple[Labelled, Labelled]:
    """Return DINOv2-small's features of 100 images a class, and of 2,800 held-out images."""
    if path := find(None, "cifar100_dinov2.npz"):
        with np.load(path) as stored:
            first, second = (
                Labelled(stored[name].astype(np.float32), stored[f"{name}_labels"])
                for name in ("train", "held_out")
            )
        return first, second
    from cl_geometry.training import frozen_features

    images = load_cifar100("train")
    first, second = (
        Labelled(images.images, images.labels).taken(own).drawn(np.full(100, size), 0)
        for own, size in ((slice(0, -5_000), 100), (slice(-5_000, None), 28))
    )
    return Labelled(frozen_features(first.features), first.labels), Labelled(
        frozen_features(second.features), second.labels
    )


@cache
def cranfield() -> tuple[np.ndarray, np.ndarray, clg.Weights]:
    """Return all-MiniLM-L6-v2's embeddings of the queries and of the documents, and the weights."""
    data = load_cranfield()
    if (towers := data.embeddings) is None:
        from sentence_transformers import SentenceTransformer

        model = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2")
        towers = model.encode(data.queries), model.encode(data.documents)
    return *towers, clg.weights.two_tower(data.relevance, "rows")
