import itertools

import numpy as np
import pytest

import cl_geometry as clg
from tests import oracle

LABELS = oracle.labels_of([4, 3, 1])


@pytest.mark.slow
@pytest.mark.parametrize("dense", [False, True])
@pytest.mark.parametrize("views", [1, 2])
@pytest.mark.parametrize("scheme", [clg.weights.supcon, clg.weights.soft_supcon])
def test_the_range_is_the_mean_over_every_possible_batch(scheme, views, dense):
    if dense and views > 1 and scheme is clg.weights.soft_supcon:
        labels = oracle.labels_of([4, 2, 2])  # a matrix does not say how a singleton weighs itself
    else:
        labels = LABELS
    viewed = scheme(np.tile(labels, views))
    Z, W = clg.realize(viewed, temperature=0.5).embedding, np.asarray(viewed)
    batches = [
        np.add.outer(8 * np.arange(views), rows).ravel()
        for rows in itertools.combinations(range(8), 3)
    ]
    batches = [(rows, W[np.ix_(rows, rows)]) for rows in batches if W[np.ix_(rows, rows)].any()]

    weights = np.asarray(scheme(labels)) if dense else scheme(labels)
    result = clg.loss_range(weights, 3, views, temperature=0.5)
    tolerance = 4 * result.standard_error
    assert 0 < tolerance < 0.05
    assert result.floor == pytest.approx(
        np.mean([oracle.bound(w) for _, w in batches]), abs=tolerance
    )
    whole_set = np.mean([oracle.loss(Z[rows], w, "cosine", 0.5) for rows, w in batches])
    own = result.prototypes[viewed.class_index]
    expected = np.mean([oracle.loss(own[rows], w, "cosine", 0.5) for rows, w in batches])
    assert expected <= whole_set + 1e-3
    assert result.optimum == pytest.approx(expected, abs=tolerance)
    assert result.collapsed == pytest.approx(np.log(3 * views - 1))


def test_a_batch_of_everything_is_the_full_loss():
    W = clg.weights.y_aware(np.repeat(np.arange(6.0), 2))
    result, geometry = clg.loss_range(W, 12, temperature=0.3), clg.realize(W, temperature=0.3)
    assert (result.floor, result.optimum) == pytest.approx((geometry.entropic_bound, geometry.loss))
    assert result.standard_error == 0


@pytest.mark.parametrize("W", [clg.weights.ntxent(5000), clg.weights.supcon(range(5000))])
def test_why_simclr_is_stuck_at_five_and_a_half(W):
    result = clg.loss_range(W, 128, views=2)
    assert (result.floor, result.collapsed) == pytest.approx((0, np.log(255)))
    assert result.optimum == pytest.approx(np.log(1 + 254 * np.exp(-10 * 5000 / 4999)))
    assert "5.5413" in str(result)


@pytest.mark.slow
def test_a_realizable_objective_reaches_its_floor_and_a_narrow_one_does_not():
    W = clg.weights.soft_supcon(oracle.labels_of([400, 100, 20, 5]))
    result = clg.loss_range(W, 200)
    assert result.optimum == pytest.approx(result.floor)
    assert result.floor < clg.entropic_bound(W) - 0.5
    assert clg.loss_range(W, 200, dim=2).optimum > result.floor + 1e-4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"batch_size": 9}, "only 8 samples"),
        ({"batch_size": 2}, "at least 3"),
        ({"batch_size": 4, "views": 0}, "views"),
    ],
)
def test_impossible_batches_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        clg.loss_range(clg.weights.supcon(LABELS), **options)
