import numpy as np
import pytest

from cl_geometry import plot


def test_seed_curves_show_the_mean_and_the_deviation():
    ax = plot.seed_curves({"a": {100: [1, 3], 3_000: 5}, "b": {3_000: [2]}}, "K", "recall")
    (line, _, (bars,)), (other, *_) = ax.containers
    assert (line.get_xydata().tolist(), other.get_xydata().tolist()) == ([[0, 2], [1, 5]], [[1, 2]])
    assert bars.get_segments()[0][:, 1] == pytest.approx([2 - 2**0.5, 2 + 2**0.5])
    assert [tick.get_text() for tick in ax.get_xticklabels()] == ["100", "3000"]


def test_tsne_keeps_groups_apart_and_leaves_out_rows_of_zeros():
    users, items = np.eye(3)[:2, None] + np.random.default_rng(0).normal(0, 0.01, (2, 30, 3))
    items[10:] = 0
    ax = plot.tsne_map({"users": users, "items": items}, samples=20)
    first, second = (np.asarray(dots.get_offsets()) for dots in ax.collections)
    assert (len(first), len(second)) == (20, 10)
    assert np.linalg.norm(first.mean(axis=0) - second.mean(axis=0)) > 3 * first.std(axis=0).max()


def test_nothing_to_draw_is_an_error():
    with pytest.raises(ValueError, match="at least one"):
        plot.seed_curves({"a": {}}, "x", "y")
    with pytest.raises(ValueError, match="one width"):
        plot.tsne_map({"a": np.ones((5, 2)), "b": np.ones((5, 3))})
