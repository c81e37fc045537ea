from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cl_geometry.datasets import InteractionSplit, load_interactions, split_interactions

SIZES = {0: 2, 1: 3, 2: 20, 3: 100}
TIMED = load_interactions([(u, i, 1 + i % 5, -i) for u, n in SIZES.items() for i in range(n)])


def as_set(pairs):
    return set(map(tuple, pairs.tolist()))


@given(st.sets(st.tuples(st.integers(0, 7), st.integers(0, 7)), min_size=1), st.integers(1, 3))
def test_equal_limits_give_the_k_core(pairs, k):
    core, before = pairs, None
    while core != before:
        users, items = Counter(u for u, _ in core), Counter(i for _, i in core)
        before, core = core, {(u, i) for u, i in core if users[u] >= k and items[i] >= k}
    data = load_interactions(sorted(pairs))
    if not core:
        with pytest.raises(ValueError, match="no pair"):
            data.filtered(None, k, k)
        return
    kept = data.filtered(None, k, k)
    assert {(kept.user_ids[u], kept.item_ids[i]) for u, i in kept.pairs} == core


def test_the_rating_threshold_is_inclusive_and_comes_before_the_counts():
    kept = TIMED.filtered(min_rating=4, min_per_user=9)
    assert (kept.user_ids.tolist(), len(kept), kept.ratings.min()) == ([3], 40, 4)


def test_each_user_is_split_80_10_10_by_the_seed():
    split = split_interactions(TIMED, seed=1)
    parts = split.train, split.validation, split.test
    counts = [np.bincount(part[:, 0]).tolist() for part in parts]
    assert counts == [[2, 1, 16, 80], [0, 1, 2, 10], [0, 1, 2, 10]]
    assert set.union(*map(as_set, parts)) == as_set(TIMED.pairs)
    same, other = (as_set(split_interactions(TIMED, seed=seed).test) for seed in (1, 2))
    assert same == as_set(split.test) != other


def test_a_split_by_time_tests_on_the_latest_pairs():
    split = split_interactions(TIMED, by="time")
    assert as_set(split.test) >= {(1, 0), (2, 0), (2, 1), (3, 9)}
    assert as_set(split.validation) >= {(1, 1), (2, 2), (2, 3), (3, 19)}


def test_a_given_test_set_is_kept():
    data = load_interactions([(0, item) for item in range(10)], test=[(0, 10), (0, 11), (0, 3)])
    split = split_interactions(data)
    assert (split.test.tolist(), len(split.validation)) == ([[0, 10], [0, 11]], 1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: split_interactions(load_interactions([(1, 2)])), "validation split .* is empty"),
        (lambda: split_interactions(load_interactions([(1, 2)]), "time"), "needs times"),
        (lambda: load_interactions([(1, 2)]).filtered(3), "needs ratings"),
        (lambda: InteractionSplit([[0, 0]], [[0, 1]], [[0, 0]], [5], [6, 7]), "two splits"),
        (lambda: InteractionSplit([[0, 0]], [[0, 1]], [[0, 2]], [5], [6, 7]), "test must hold"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
