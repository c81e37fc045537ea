"""Follow the advice as a reader would: from the printed text."""

import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cl_geometry as clg
from tests import oracle
from tests.strategies import any_weights, class_sizes, epsilons, log_uniform, metrics

dims = st.sampled_from([None, 2, 3, 6, 50])


def printed_options(geometry):
    line = re.search(r"to make it realizable: (.*)", str(geometry))
    text = line[1].replace("weights, such as W + W.T + 0.001,", "weights") if line else ""
    return re.split(r", (?:or )?", text) if text else []


def follow(option, W, settings):
    settings = dict(settings)
    for name, value in re.findall(r"(\w+) [≤≥] ([\d.e+-]+)", option):
        settings[name] = int(value) if name == "dim" else float(value)
    if 'metric="euclidean"' in option:
        settings["metric"] = "euclidean"
    if "dim=None" in option:
        settings["dim"] = None
    if "epsilon" in option:
        W = clg.weights.soft_supcon(
            clg.realize(W).weights.class_index, settings.pop("epsilon", 0.3)
        )
    if "positive symmetric" in option:
        W = np.asarray(W) + np.asarray(W).T + 0.001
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
