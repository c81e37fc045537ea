"""Numbers that usually mean "unlabelled" are refused, and ordinary negative labels are not."""

import numpy as np
import pandas as pd
import pytest

import cl_geometry as clg

w, AGES = clg.weights, np.linspace(20, 80, 30)


@pytest.mark.parametrize("build", [w.supcon, w.soft_supcon])
@pytest.mark.parametrize(
    "labels",
    [
        [0, 0, 1, -1, -1],
        [1, 1, 0, -100, -100],
        [0.0, 0.0, -1.0, -100.0, -100.0],
        ["a", "a", "1", "-1", "-1"],
        ["a", "a", "b", -1, -1],
        [("a", 0), ("a", 0), ("b", 0), ("b", -1), ("b", -1)],
        pd.Series([0, 0, 1, -1, -1], dtype="category"),
    ],
)
def test_a_code_among_classes_is_a_class_only_verbatim(build, labels):
    with pytest.raises(ValueError, match=r"often means unlabelled.*verbatim=True"):
        build(labels)
    assert np.array_equal(build(labels, verbatim=True), build([0, 0, 1, 2, 2]))


@pytest.mark.parametrize(
    "labels", [[-1, 1, 1], ["-1", "+1", "+1"], [-1.0, 1.0, 1.0], [-2, -1, -1], [-5, 3, 3]]
)
def test_other_negative_classes_are_classes(labels):
    assert w.supcon(labels).class_count == 2


@pytest.mark.parametrize(
    "y",
    [
        [*AGES, -999],
        [*AGES, -1],
        [*(AGES - 50), -999],
        [1, 2, -9999],
        np.c_[AGES, [-99, *AGES[1:]]],
    ],
)
def test_a_code_that_lies_apart_from_the_measures_is_one_only_verbatim(y):
    with pytest.raises(ValueError, match=r"y has -\d+, which often means unlabelled"):
        w.y_aware(y, 5)
    assert np.min(w.y_aware(y, 5, verbatim=True).classes) == np.min(y)


@pytest.mark.parametrize(
    "y", [np.linspace(-1, 1, 9), range(-1, 9), [-1, 1, 1], range(-999, 0, 9), [-9, -3, 20, 21, 22]]
)
def test_other_negative_measures_are_measures(y):
    assert len(w.y_aware(y)) == len(y)


def test_a_code_among_other_samples_is_refused_too():
    geometry = clg.realize(w.y_aware(AGES, 20), "euclidean")
    Z, y = np.c_[[0.1, 0.2, 0.3, 0.4]], [30, 40, 50, -999]
    with pytest.raises(ValueError, match="labels has -999"):
        clg.compare(Z, geometry, labels=y)
    assert clg.compare(Z, geometry, labels=y, verbatim=True).worst_samples[0].label == -999


def test_pairs_with_no_id_are_not_made_positives():
    with pytest.raises(ValueError, match=r"pairs has -1.*an id of its own"):
        w.clip([0, 1, -1, -1])


@pytest.mark.parametrize(
    "build", [lambda: w.ntxent(10**9), lambda: w.ntxent(9, 10**9), lambda: w.clip(10**8)]
)
def test_a_count_past_the_limit_is_refused_before_anything_is_built(build):
    with pytest.raises(ValueError, match="past the limit of 50,000,000"):
        build()
