import numpy as np
import pytest

from cl_geometry import plot

S = np.random.default_rng(0).random((50, 3))


def test_each_factor_is_drawn_against_the_column_that_recovers_it():
    row = plot.factor_scatter(-2 * S[:, [2, 0, 1]], S, samples=20)
    assert [axes.get_ylabel() for axes in row] == [f"learned column {k}" for k in (1, 2, 0)]
    for factor, axes in enumerate(row):
        drawn = axes.collections[0].get_offsets()
        assert np.array_equal(drawn, np.outer(S[:20, factor], [1, -2]))


@pytest.mark.parametrize(
    ("names", "labels"),
    [(["mcc", "affine_r2"], ["R²", "MCC"]), (["ndcg@20", "recall@20"], ["Recall@20", "NDCG@20"])],
)
def test_the_curves_show_the_scores_that_a_history_has(names, labels):
    history = {"loss": [3, 2], "evaluated": [0, 2], names[0]: [0, 0.5], names[1]: [0, 0.7]}
    _, scores = plot.training_curves(history)
    drawn = [(line.get_label(), line.get_ydata()[-1]) for line in scores.lines]
    assert drawn == list(zip(labels, [0.7, 0.5], strict=True))


def test_a_history_with_scores_of_its_own_has_the_loss_alone():
    assert len(plot.training_curves({"loss": [3, 2], "evaluated": [0], "accuracy": [1]})) == 1
