import enum

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis.extra.numpy import array_shapes, arrays
from hypothesis.strategies import integers

import cl_geometry as clg
from cl_geometry.base.arrays import members, ranks_within
from cl_geometry.base.coded_labels import CodedLabels
from cl_geometry.base.labels import encode_labels, encode_rows

Animal = enum.Enum("Animal", "CAT DOG")
PAIRS = [[1, 0], [1, 0], [0, 1], [0, 1]]


@pytest.mark.parametrize(
    "labels",
    [
        np.array([[0], [0], [1], [1]]),
        [[0], [0], [1], [1]],
        ["cat", "cat", "dog", "dog"],
        np.array(["cat", "cat", "dog", "dog"], dtype=np.dtypes.StringDType()),
        [2**60, 2**60, 2**60 + 1, 2**60 + 1],
        [2**70, 2**70, 2**70 + 1, 2**70 + 1],
        [-2, -2, 2**63 + 1, 2**63 + 1],
        np.array([1, 1, 3, 3], np.uint64),
        [1, 1, "1", "1"],
        ["a", "a", "a\0", "a\0"],
        [("a", 1), ("a", 1), ("a", 2), ("a", 2)],
        [Animal.CAT, Animal.CAT, Animal.DOG, Animal.DOG],
        [True, True, False, False],
        [0.5, 0.5, -0.0, 0.0],
        (label for label in "aabb"),
        pd.Series(["x", "x", "y", "y"], index=[9, 3, 1, 0]),
        pd.Series(["x", "x", "y", "y"], dtype=pd.CategoricalDtype(["unused", "y", "x"])),
        pd.Series([2**60, 2**60, 2**60 + 1, 2**60 + 1], dtype="Int64"),
        pd.DataFrame({"site": ["x", "x", "y", "y"]}),
        pd.to_datetime(["2020", "2020", "2021", "2021"]),
        torch.tensor([[5], [5], [2], [2]]),
        list(torch.tensor([5, 5, 2, 2])),
    ],
    ids=lambda labels: type(labels).__name__,
)
def test_labels_as_people_hold_them(labels):
    loss = clg.weighted_infonce(PAIRS, clg.weights.supcon(labels), temperature=1)
    assert loss == pytest.approx(0.551445, abs=1e-6)


def test_classes_are_sorted_where_they_can_be_and_never_retyped():
    assert clg.weights.supcon([10, 9, 10, -3]).classes.tolist() == [-3, 9, 10]
    assert clg.weights.supcon(["b", 1, "b", 2.5]).classes.tolist() == ["b", 1, 2.5]
    assert clg.weights.supcon([2**63 + 1, -2]).classes.tolist() == [-2, 2**63 + 1]


@pytest.mark.parametrize(
    "labels",
    [
        [0, None, 1],
        [0, np.nan, 1],
        np.array([0, np.nan, 1]),
        [("a", 1), ("a", None), ("b", 1)],
        pd.Series(["a", None, "b"]),
        pd.Series(["a", None, "b"], dtype="category"),
        pd.Series([1, pd.NA, 2], dtype="Int64"),
        pd.Series([True, pd.NA, False], dtype="boolean"),
        pd.to_datetime(["2020", None, "2021"]),
        np.ma.masked_equal([0, -1, 1], -1),
        torch.tensor([0, torch.nan, 1]),
    ],
    ids=lambda labels: type(labels).__name__,
)
def test_missing_labels_are_named(labels):
    with pytest.raises(ValueError, match=r"labels has missing .* row 1\b"):
        clg.weights.supcon(labels)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (None, "one label per sample"),
        ("aabb", "one label per sample"),
        ({0, 1}, "one label per sample"),
        ([], "empty"),
        (np.eye(3), "one-hot"),
        ([{1}, {2}], "hashable"),
    ],
)
def test_what_is_not_a_list_of_labels_is_refused(labels, message):
    with pytest.raises((TypeError, ValueError), match=message):
        clg.weights.supcon(labels)


@given(arrays(np.int8, array_shapes(min_dims=2, max_dims=2, max_side=9), elements=integers(-2, 2)))
def test_distinct_rows_agree_with_numpy(rows):
    distinct, codes = encode_rows(rows)
    assert np.array_equal(distinct, np.unique(rows, axis=0))
    assert np.array_equal(distinct[codes], rows)


def test_one_long_label_does_not_pad_all_the_others():
    labels = [*map(str, range(20_000)), "x" * 100_000]
    assert clg.weights.supcon(labels).classes.nbytes < 10**6


@given(arrays(np.int16, integers(2, 600), elements=integers(-200, 200)), integers(1, 300))
def test_coded_labels_are_the_labels_that_they_stand_for(numbers, cut):
    labels = numbers.astype(str).astype(object)
    coded = CodedLabels.joined((part, slice(None)) for part in np.split(labels, [cut]))
    for rows in slice(None), slice(1, None), numbers >= numbers[0]:
        assert coded[rows].tolist() == list(coded[rows]) == labels[rows].tolist()
        assert sorted(coded[rows].distinct) == sorted(set(labels[rows]))
        for ours, plain in zip(
            encode_labels(coded[rows]), encode_labels(labels[rows]), strict=True
        ):
            np.testing.assert_array_equal(ours, plain, strict=True)


@pytest.mark.parametrize("count", [255, 256, 70_000])
def test_rows_and_ranks_are_right_across_blocks(count):
    rows = np.random.default_rng(0).permutation(300_000)[:, None] % count
    (distinct, codes), expected = encode_rows(rows), rows[:, 0]
    assert np.array_equal(distinct[:, 0], np.arange(count))
    assert np.array_equal(codes, expected)
    assert np.array_equal(ranks_within(codes), pd.Series(codes).groupby(codes).cumcount())
    assert np.array_equal(members(codes), np.unique(codes, return_index=True)[1])
