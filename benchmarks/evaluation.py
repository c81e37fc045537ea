"""``evaluate`` against one matrix product, and against pytorch-metric-learning."""

import tempfile
import tracemalloc
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import scipy.sparse

import cl_geometry as clg
from benchmarks.measure import Row, duration, race, timed

QUERIES, DOCUMENTS, DIM = 2_000, 200_000, 384


def retrieval_set(
    documents: int, path: Path | None = None
) -> tuple[tuple[np.ndarray, ...], clg.Weights]:
    """Each query lies near its three relevant documents, which have grades of 1 to 3."""
    rng, shape = np.random.default_rng(0), (documents, DIM)
    V = np.lib.format.open_memmap(path, "w+", np.float32, shape) if path else np.empty(shape, "f4")
    for start in range(0, documents, 20_000):
        V[start : start + 20_000] = rng.standard_normal((20_000, DIM), np.float32)
    relevant = rng.choice(documents, (QUERIES, 3), replace=False)
    U = V[relevant].sum(axis=1) + 4 * rng.standard_normal((QUERIES, DIM), np.float32)
    places = np.repeat(np.arange(QUERIES), 3), relevant.ravel()
    grades = scipy.sparse.csr_array((rng.integers(1, 4, 3 * QUERIES), places), (QUERIES, documents))
    return (U, np.load(path, "r") if path else V), clg.weights.two_tower(grades, "rows")


def printed(Z: object, W: clg.Weights) -> clg.Evaluation:
    str(found := clg.evaluate(Z, W, progress=False))
    return found


def against_a_product() -> Iterator[Row]:
    (U, V), W = retrieval_set(DOCUMENTS)
    table = np.zeros((QUERIES, DOCUMENTS), np.float32)
    ours, product = race(
        lambda: printed((U, V), W).loss, lambda: np.matmul(U, V.T, out=table)[0, 0], 3
    )
    yield (
        f"{QUERIES:,} queries × {DOCUMENTS:,} documents × {DIM}, printed",
        f"{ours / product:.2f}× one float32 product ({duration(ours)} against {duration(product)})",
    )
    with tempfile.TemporaryDirectory() as folder:
        Z, W = retrieval_set(10 * DOCUMENTS, Path(folder, "documents.npy"))
        seconds = timed(lambda: printed(Z, W))[0]
        tracemalloc.start()
        printed(Z, W)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    yield (
        "ten times the documents, from a memory map",
        f"{seconds / ours:.1f}× the time ({duration(seconds)}); {peak / 2**20:.0f} MiB more",
    )


def against_metric_learning() -> Row:
    import torch
    from pytorch_metric_learning.distances import CosineSimilarity
    from pytorch_metric_learning.utils.accuracy_calculator import AccuracyCalculator
    from pytorch_metric_learning.utils.inference import CustomKNN

    rng = np.random.default_rng(0)
    labels = rng.integers(100, size=20_000)
    Z = (rng.normal(size=(100, 128))[labels] + 2 * rng.normal(size=(20_000, 128))).astype("f4")
    names = {"precision_at_1": "precision@1", "mean_average_precision_at_r": "map@r"}
    peer = AccuracyCalculator(
        tuple(names), k="max_bin_count", knn_func=CustomKNN(CosineSimilarity())
    )

    def theirs() -> dict[str, float]:
        return peer.get_accuracy(torch.from_numpy(Z), torch.from_numpy(labels))

    def ours() -> dict[str, float]:
        return clg.evaluate(Z, clg.weights.supcon(labels), progress=False).scores

    scores = ours()
    error = max(abs(value - scores[names[name]]) for name, value in theirs().items())
    seconds, peer_seconds = race(lambda: len(ours()), lambda: len(theirs()), 3)
    return (
        "20,000 × 128 with 100 classes",
        f"all our scores {peer_seconds / seconds:.2f}× faster than the peer's two "
        f"({duration(seconds)} against {duration(peer_seconds)}), which agree to {error:.0e}",
    )


def run() -> Iterator[Row]:
    yield from against_a_product()
    yield against_metric_learning()
