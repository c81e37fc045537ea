"""``audit`` against cleanlab and the lowest cosine, on errors that were planted in real data."""

import warnings
from collections.abc import Iterator

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_predict
from sklearn.preprocessing import StandardScaler, normalize

import cl_geometry as clg
from benchmarks.features import SEEDS, cifar, cranfield
from benchmarks.measure import Row, duration, timed

DEFAULT_C, BEST_C = 1.0, 0.01  # The second had the best AUC of a coarse grid.
NOISE = [(0.0, False), (0.05, False), (0.1, False), (0.2, False), (0.3, False), (0.1, True)]


def planted(rate: float, to_alike: bool, seed: int) -> tuple[np.ndarray, ...]:
    """Move some of 5,000 labels to any other class, or to one of the four most alike."""
    (X, truth), rng = cifar()[0].drawn(np.full(100, 50), seed), np.random.default_rng(seed)
    is_moved, labels = rng.permutation(len(X)) < rate * len(X), truth.copy()
    means = normalize([X[truth == k].mean(axis=0) - X.mean(axis=0) for k in range(100)])
    others = np.argsort(-means @ means.T, axis=1)[:, 1 : 5 if to_alike else None]
    labels[is_moved] = others[truth[is_moved], rng.integers(others.shape[1], size=is_moved.sum())]
    return X, labels, is_moved


def by_cleanlab(X: np.ndarray, labels: np.ndarray, C: float) -> tuple[np.ndarray, np.ndarray]:
    """Return each label's doubt, and which labels it flags."""
    from cleanlab.filter import find_label_issues
    from cleanlab.rank import get_label_quality_scores

    model, rows = LogisticRegression(C=C), StandardScaler().fit_transform(X)
    chances = cross_val_predict(model, rows, labels, cv=5, method="predict_proba")
    return -get_label_quality_scores(labels, chances), find_label_issues(labels, chances, n_jobs=1)


def precision(doubts: np.ndarray, is_wrong: np.ndarray) -> float:
    """It is among as many of the most doubtful as were planted."""
    return is_wrong[np.argsort(-doubts)[: is_wrong.sum()]].mean()


def of_labels(rate: float, to_alike: bool, seeds: tuple[int, ...]) -> tuple[Row, np.ndarray]:
    figures, times = [], []
    for seed in seeds:
        X, labels, is_moved = planted(rate, to_alike, seed)
        seconds, found = timed(
            lambda X=X, y=labels: clg.audit(X, clg.weights.supcon(y), progress=False)
        )
        peer_seconds, peer = timed(lambda X=X, y=labels: by_cleanlab(X, y, DEFAULT_C))
        times.append((seconds, peer_seconds))
        figures.append([found.noise_rate])
        tuned = by_cleanlab(X, labels, BEST_C)
        for doubts, flagged in (found.probability, found.probability > 0.5), peer, tuned:
            ranked = (
                (roc_auc_score(is_moved, doubts), precision(doubts, is_moved)) if rate else (0, 0)
            )
            figures[-1] += [
                *ranked,
                flagged.mean(),
                is_moved[flagged].sum() / max(flagged.sum(), 1),
            ]
    estimate, *others = np.mean(figures, axis=0)
    names = "AUC", "precision", "flagged", "planted among those"
    cells = [
        f"{name} {' / '.join(f'{value:.3f}' for value in others[k::4])}"
        for k, name in enumerate(names)
        if rate or name == "flagged"
    ]
    title = f"{rate:.0%} moved {'to alike classes' if to_alike else 'anywhere'}"
    return (title, "; ".join([f"a rate of {estimate:.3f}", *cells])), np.array(times)


def of_pairs(seeds: tuple[int, ...]) -> Row:
    (Q, D, W), figures = cranfield(), []
    for seed in seeds:
        rng, matrix = np.random.default_rng(seed), np.asarray(W)
        is_wrong = np.zeros(matrix.shape, bool)
        for row, column in rng.permutation(np.argwhere(matrix))[:80]:
            other = rng.choice(np.flatnonzero(np.asarray(W[[row], :])[0] + matrix[row] == 0))
            matrix[row, [column, other]], is_wrong[row, other] = (0, 1), True
        found = clg.audit((Q, D), clg.weights.two_tower(matrix, "rows"), progress=False)
        pairs = tuple(found.pairs.T)
        cosines = (normalize(Q) @ normalize(D).T)[pairs]
        figures.append(
            [
                *(precision(own, is_wrong[pairs]) for own in (found.probability, -cosines)),
                found.noise_rate,
            ]
        )
    ours, peer, rate = np.mean(figures, axis=0)
    return (
        "5% of Cranfield's positives moved",
        f"precision {ours:.2f} against {peer:.2f} for the lowest cosine; a rate of {rate:.3f}",
    )


def with_copies_and_hubs(rows: np.ndarray, anchors: np.ndarray, seed: int) -> np.ndarray:
    """Rows 30 to 59 copy the first 30, with noise of a tenth of their length. Then come 5 hubs."""
    rng, rows = np.random.default_rng(seed), normalize(rows)
    rows[30:60] = rows[:30] + 0.1 * normalize(rng.normal(size=rows[:30].shape))
    rows[60:65] = [
        normalize(rng.permutation(anchors)[: len(anchors) // 5]).mean(axis=0) for _ in range(5)
    ]
    return rows


def of_neighbours(seeds: tuple[int, ...]) -> Iterator[Row]:
    Q, D, W = cranfield()
    for name in "CIFAR-100", "Cranfield":
        counts = []
        for seed in seeds:
            X, labels, _ = planted(0, False, seed)
            order = np.random.default_rng(seed).permutation(len(X))
            problem = with_copies_and_hubs(X[order], X, seed), clg.weights.supcon(labels[order])
            if name == "Cranfield":
                problem = (Q, with_copies_and_hubs(D, Q, seed)), W
            found = clg.audit(*problem, progress=False)
            others = found.duplicates[~np.isin(found.duplicates, range(60, 65)).all(axis=1)]
            copies = sum(a < 30 and b == a + 30 for a, b in others)
            hubs = np.isin(found.hubs, range(60, 65)).sum()
            counts.append([copies, len(others) - copies, hubs, len(found.hubs) - hubs])
        yield (
            f"30 near copies and 5 hubs in {name}",
            "{:.3g} copies with {:.2g} others; {:.2g} hubs with {:.2g} others".format(
                *np.mean(counts, axis=0)
            ),
        )


def of_size() -> Row:
    (X, labels), rng = cifar()[0].drawn(np.full(100, 50), 0), np.random.default_rng(0)
    more = np.tile(X, (10, 1)) + rng.standard_normal((10 * len(X), X.shape[1]), np.float32)
    small, large = (
        timed(
            lambda rows=rows: clg.audit(
                rows,
                clg.weights.supcon(np.resize(labels, len(rows))),
                duplicates=False,
                progress=False,
            )
        )[0]
        for rows in (more[: len(X)], more)
    )
    return (
        "ten times the rows, with no search for duplicates",
        f"{large / small:.1f}× the time ({duration(large)})",
    )


def run(seeds: tuple[int, ...] = SEEDS) -> Iterator[Row]:
    warnings.simplefilter("ignore")
    times = []
    for rate, to_alike in NOISE:
        row, own = of_labels(rate, to_alike, seeds)
        times += [*own]
        yield row
    ours, peer = np.median(times, axis=0)
    yield (
        "the time of 5,000 labels",
        f"{ours / peer:.2f}× the peer's ({duration(ours)} against {duration(peer)})",
    )
    yield of_size()
    yield of_pairs(seeds)
    yield from of_neighbours(seeds)
