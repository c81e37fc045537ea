"""``ContrastiveHead`` with its defaults against scikit-learn's best, on features of CIFAR-100."""

import warnings
from collections.abc import Iterator

import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import NeighborhoodComponentsAnalysis
from sklearn.preprocessing import normalize

import cl_geometry as clg
from benchmarks.features import SEEDS, Labelled, cifar
from benchmarks.measure import Row, duration, timed

SIZES = {
    "20 samples of each class": np.full(100, 20),
    "a tail from 100 to 3": np.geomspace(100, 3, 100).round().astype(int),
}


def by_nearest_mean(train: Labelled, Z: np.ndarray, U: np.ndarray) -> np.ndarray:
    means = normalize([normalize(Z[train.labels == k]).mean(axis=0) for k in range(100)])
    return (U @ means.T).argmax(axis=1)


def predictions(train: Labelled, test: Labelled) -> tuple[dict[tuple, np.ndarray], float, float]:
    """Predict by each method at each setting. Also time our fit, and NCA's at its default steps."""
    (X, y), mean = train, train.features.mean(axis=0)
    seconds, head = timed(lambda: clg.ContrastiveHead(progress=False).fit(X, y))
    both = X - mean, test.features - mean
    embeddings = {
        ("features",): (X, test.features),
        ("head",): (head.transform(X), head.transform(test.features)),
    }
    found, peer_seconds = {}, []
    for shrinkage in 0.1, 0.2, 0.3, 0.5, 0.7:
        lda = LinearDiscriminantAnalysis(solver="eigen", shrinkage=shrinkage).fit(X, y)
        embeddings["shrunk LDA", shrinkage] = [lda.transform(own) for own in both]
    for C in 0.0003, 0.001, 0.003, 0.01, 0.1:
        model = LogisticRegression(C=C, class_weight="balanced").fit(both[0], y)
        found["logistic regression", C] = model.predict(both[1])
    for length in 8, 16:
        rows = [length * normalize(own) for own in both]

        def keep(matrix: np.ndarray, step: int, rows: list = rows, length: int = length) -> None:
            if step in (1, 3, 5, 10, 20, 50):
                embeddings["NCA", length, step] = [own @ matrix.reshape(99, -1).T for own in rows]

        nca = NeighborhoodComponentsAnalysis(99, callback=keep, random_state=0)
        peer_seconds.append(timed(lambda nca=nca, rows=rows: nca.fit(rows[0], y))[0])
    found |= {key: by_nearest_mean(train, *own) for key, own in embeddings.items()}
    return found, seconds, float(np.mean(peer_seconds))


def run() -> Iterator[Row]:
    warnings.simplefilter("ignore")
    pool, test = cifar()
    for name, sizes in SIZES.items():
        accuracies: dict[tuple, list] = {}
        times = []
        for seed in SEEDS:
            train = pool.drawn(sizes, seed)
            found, *seconds = predictions(train, test)
            times.append(seconds)
            rarest = np.argsort(np.bincount(train.labels), kind="stable")[:33]
            for key, predicted in found.items():
                rates = np.bincount(test.labels, predicted == test.labels) / np.bincount(
                    test.labels
                )
                accuracies.setdefault(key, []).append((rates.mean(), rates[rarest].mean()))
        best: dict[str, tuple] = {}  # A peer gets the setting that is best on the test set itself.
        for (method, *_), own in accuracies.items():
            best[method] = max(best.get(method, ()), tuple(100 * np.mean(own, axis=0)))
        rare = " / {:.1f}" * bool(np.ptp(sizes))
        yield (
            name,
            ", ".join(f"{method} {a:.1f}{rare.format(b)}" for method, (a, b) in best.items()),
        )
        ours, peer = np.mean(times, axis=0)
        yield (
            "its time",
            f"{ours / peer:.1f}× one fit of NCA ({duration(ours)} against {duration(peer)})",
        )
