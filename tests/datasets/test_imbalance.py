import numpy as np
import pytest

from cl_geometry.datasets.imbalance import long_tail, step_imbalance

LABELS = np.tile([7, 3, 5], 100)


def test_class_sizes_fall_geometrically():
    chosen = long_tail(LABELS, 25, seed=0)
    assert np.unique(LABELS[chosen], return_counts=True)[1].tolist() == [100, 20, 4]
    assert len(set(chosen)) == 124
    assert np.array_equal(chosen, long_tail(LABELS, 25, seed=0))
    assert not np.array_equal(chosen, long_tail(LABELS, 25, seed=1))


@pytest.mark.parametrize("ratio", [0.5, 101])
def test_a_ratio_that_the_data_cannot_give_is_refused(ratio):
    with pytest.raises(ValueError, match="between 1 and 100"):
        long_tail(LABELS, ratio, seed=0)


def test_a_step_has_two_sizes_and_follows_its_seed():
    labels = np.repeat(list("abcde"), [60, 50, 70, 50, 55])
    chosen = step_imbalance(labels, 10, seed=1, minority=0.4)
    assert np.unique(labels[chosen], return_counts=True)[1].tolist() == [50, 50, 50, 5, 5]
    assert np.array_equal(chosen, step_imbalance(labels, 10, seed=1, minority=0.4))
    assert not np.array_equal(chosen, step_imbalance(labels, 10, seed=2, minority=0.4))
    with pytest.raises(ValueError, match="minority"):
        step_imbalance(labels, 10, minority=1)
