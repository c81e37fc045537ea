"""Follow the advice as a reader would: from the printed text."""

import re

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import cl_geometry as clg
from tests import oracle
from tests.strategies import any_weights, class_sizes, epsilons, log_uniform, metrics

dims = st.sampled_from([None, 2, 3, 6, 50])


def printed_options(geometry):
    line = re.search(
        r"To make it realizable, use (.*)\. For example", " ".join(str(geometry).split())
    )
    return re.split(r", (?:or )?", line[1]) if line else []


def follow(option, W, settings):
    settings = dict(settings)
    for name, value in re.findall(r"(\w+) [≤≥] ([\d.e+-]+)", option):
        settings[name] = int(value) if name == "dim" else float(value)
    if 'metric="euclidean"' in option:
        settings["metric"] = "euclidean"
    if "dim=None" in option:
        settings["dim"] = None
    if given := re.match(r"epsilon=([\d.]+)", option):
        W = clg.weights.jaccard(W.classes[W.class_index], epsilon=float(given[1]))
    elif "epsilon" in option:
        W = clg.weights.soft_supcon(
            clg.realize(W).weights.class_index, settings.pop("epsilon", 0.3)
        )
    if "weights.soften(W)" in option:
        W = clg.weights.soften(W)
    return W, clg.realize(W, **settings)


def check(W, **settings):
    geometry = clg.realize(W, max_iterations=5, **settings)
    options = printed_options(geometry)
    assert len(options) == len(geometry.advice)
    assert geometry.verdict != "realizable" or not options
    for option in options:
        changed, result = follow(option, W, settings)
        assert result.verdict == "realizable", option
        loss = oracle.loss(result.embedding, changed, result.metric, result.temperature)
        assert loss == pytest.approx(oracle.bound(changed), abs=1e-9)
    if options:
        call = re.search(r"example:\n  (.*)", str(geometry))[1]
        labels = W.classes[W.class_index] if isinstance(W, clg.Weights) else None
        assert call == geometry.suggestion
        assert eval(call, {"clg": clg, "W": W, "labels": labels}).verdict == "realizable", call
    return geometry, options


@given(class_sizes(), st.none() | epsilons, metrics, log_uniform(0.02, 50), dims)
def test_advice_for_classes_is_given_and_works(sizes, epsilon, metric, tau, dim):
    labels = oracle.labels_of(sizes)
    W = clg.weights.supcon(labels) if epsilon is None else clg.weights.soft_supcon(labels, epsilon)
    geometry, options = check(W, metric=metric, temperature=tau, dim=dim)
    assert options or geometry.verdict == "realizable"


@given(any_weights(), metrics, log_uniform(0.02, 5), dims)
def test_advice_for_any_weights_works(W, metric, tau, dim):
    check(W, metric=metric, temperature=tau, dim=dim)


def test_advice_is_rounded_to_the_side_that_works():
    W = clg.weights.soft_supcon(oracle.labels_of([10, 5, 3, 2]))
    geometry, options = check(W, temperature=0.5)
    assert options == ["temperature ≤ 0.289", "epsilon ≥ 0.07", 'metric="euclidean"']
    assert [remedy.temperature for remedy in geometry.advice] == [0.289, None, None]
    assert check(W, temperature=0.2, dim=3)[1] == ["dim ≥ 4", 'metric="euclidean"']
    assert check(W, temperature=0.5, dim=2)[1][0] == "temperature ≤ 0.289 with dim ≥ 4"


RING = np.roll(np.eye(6), 1, axis=1)
TAGS = np.array([[1, 0, 0], [1, 1, 0], [0, 0, 1]] * 3)


@pytest.mark.parametrize(
    "W",
    [
        RING.tolist(),
        scipy.sparse.csr_array(RING),
        clg.weights.from_log(np.where(RING, 900, -np.inf)),
        clg.weights.ntxent(4),
        np.kron(np.eye(3), np.ones((3, 3))) * np.arange(1, 10)[:, None],
        clg.weights.y_aware([0, 1, 2, 3, 5, 6], sigma=2, kernel="epanechnikov"),
        clg.weights.supcon(list("aaabbb")) * clg.weights.y_aware([0, 1, 2, 3, 5, 6]),
        clg.weights.jaccard(TAGS),
    ],
)
@pytest.mark.parametrize("dim", [None, 2])
def test_advice_runs_on_weights_in_the_form_that_they_came_in(W, dim):
    geometry = clg.realize(W, temperature=0.5, dim=dim, max_iterations=5)
    assert eval(geometry.suggestion, {"clg": clg, "W": W, "labels": TAGS}).verdict == "realizable"


def test_jaccard_is_advised_an_epsilon_and_keeps_its_metric_where_it_can():
    geometry, options = check(clg.weights.jaccard(TAGS), temperature=0.1)
    assert options == ["epsilon=0.01", 'epsilon=0.01 with metric="euclidean"']
    assert "clg.weights.jaccard(labels, epsilon=0.01)" in geometry.suggestion


def test_the_text_says_whether_the_gap_matters():
    W = clg.weights.supcon(oracle.labels_of(oracle.long_tail(100, 200, 4)))
    cold, warm = (clg.realize(W, temperature=tau) for tau in (0.1, 0.5))
    for geometry in (cold, warm):
        collapsed = clg.entropic_gap(np.ones((len(W), 1)), W)
        assert geometry.relative_gap == pytest.approx(geometry.gap / collapsed)
    assert "0.1%, small enough to ignore" in str(cold)
    assert f"relative gap of {warm.relative_gap:.1%}, large enough" in str(warm)
    soft = clg.realize(clg.weights.soft_supcon(list("aabbcc")), temperature=2)
    assert ["a lower τ gained" in str(one) for one in (cold, warm, soft)] == [False, True, False]
    assert "gap" not in str(clg.realize(clg.weights.soft_supcon(list("aabbcc"))))
