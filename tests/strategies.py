"""Hypothesis strategies. Arrays come from a drawn seed, so that they are in general position."""

import numpy as np
from hypothesis import strategies as st

import cl_geometry as clg

metrics = st.sampled_from(["cosine", "euclidean"])
generators = st.integers(0, 2**32 - 1).map(np.random.default_rng)


def log_uniform(low, high):
    return st.floats(np.log(low), np.log(high)).map(lambda value: float(np.exp(value)))


temperatures = log_uniform(0.1, 2)
epsilons = log_uniform(1e-4, 0.8)


def class_sizes(smallest=1, largest=8, fewest=2, most=5):
    """With enough repeats that the simplex fits in fewer than n - 1 dimensions."""
    sizes = st.lists(st.integers(smallest, largest), min_size=fewest, max_size=most)
    return sizes.filter(lambda drawn: sum(drawn) >= len(drawn) + 2)


def _any_weights(kind, n, rng):
    labels = np.append([0, 0], rng.integers(4, size=n - 2))
    y = rng.normal(size=(n, 2))[labels if rng.random() < 0.3 else np.arange(n)]
    dense, ring = rng.uniform(0.05, 1, (n, n)), np.roll(np.eye(n), 1, axis=1)
    return {
        "supcon": lambda: clg.weights.supcon(labels),
        "soft_supcon": lambda: clg.weights.soft_supcon(labels, rng.uniform(0.01, 0.5)),
        "gaussian": lambda: clg.weights.y_aware(y, rng.uniform(0.7, 2)),
        "cauchy": lambda: clg.weights.y_aware(y, kernel="cauchy"),
        "xclr": lambda: clg.weights.xclr(rng.normal(size=(4, 3)), 0.5, labels),
        "jaccard": lambda: clg.weights.jaccard((rng.random((4, 5)) < 0.5)[labels]),
        "product": lambda: clg.weights.soft_supcon(labels, 0.2) * clg.weights.y_aware(y),
        "symmetric": lambda: dense + dense.T,
        "asymmetric": lambda: dense,
        "blocks": lambda: dense[np.ix_(labels, labels)],
        "sparse": lambda: ring + dense * (rng.random((n, n)) < 0.3),
        "empty rows": lambda: dense * (np.arange(n) < n - 2)[:, None],
    }[kind]()


KINDS = ["supcon", "soft_supcon", "gaussian", "cauchy", "xclr", "jaccard", "product"]
KINDS += ["symmetric", "asymmetric", "blocks", "sparse", "empty rows"]


def any_weights(largest=10):
    return st.builds(_any_weights, st.sampled_from(KINDS), st.integers(4, largest), generators)
