import itertools

import numpy as np
import pytest

import cl_geometry as clg
from tests import oracle

RNG = np.random.default_rng(0)
AGES, VECTORS, CLASSES = RNG.uniform(18, 88, 400), RNG.normal(size=(400, 8)), np.arange(400) % 50


def positives_by_loops(W, batch_size, batches=150):
    dense, rng = np.asarray(W), np.random.default_rng(1)
    rows = (rng.choice(len(dense), batch_size, replace=False) for _ in range(batches))
    return np.exp(np.mean([oracle.bound(dense[np.ix_(batch, batch)]) for batch in rows]))


def test_positives_are_the_exponential_of_the_mean_floor_of_every_batch():
    W = clg.weights.y_aware([0, 1, 2, 4, 7, 8], sigma=2)
    batches = [list(batch) for batch in itertools.combinations(range(6), 4)]
    exact = np.exp(np.mean([oracle.bound(np.asarray(W[batch])) for batch in batches]))
    assert clg.effective_positives(W, 4, sampler=batches) == pytest.approx(exact)
    assert clg.effective_positives(W, 4) == pytest.approx(exact, rel=0.02)
    found = clg.loss_range(W, 4, metric="euclidean", sampler=batches)
    assert found.positives == pytest.approx(exact)
    assert f"positives {exact:.1f}" in " ".join(str(found).split())


@pytest.mark.parametrize(
    ("build", "setting", "start"),
    [
        (lambda value: clg.weights.y_aware(AGES, value, "cauchy"), "sigma", 1e4),
        (lambda value: clg.weights.y_aware(AGES, value, "epanechnikov"), "sigma", 1e-6),
        (lambda value: clg.weights.y_aware(VECTORS[:, :2], value, "cauchy"), "sigma", (1, 2)),
        (lambda value: clg.weights.xclr(VECTORS, value), "label_temperature", 0.1),
        (lambda value: clg.weights.soft_supcon(CLASSES, value), "epsilon", 0.5),
    ],
)
def test_the_chosen_setting_gives_the_wanted_positives(build, setting, start):
    found = clg.calibrate(build(start), positives=20, batch_size=64)
    assert (found.setting, found.positives) == (setting, pytest.approx(20, rel=0.01))
    assert positives_by_loops(build(found.value), 64, 40) == pytest.approx(20, rel=0.05)
    np.testing.assert_allclose(found.weights, build(found.value))
    assert np.shape(found.value) == np.shape(start)


def test_a_number_out_of_reach_is_refused_with_the_nearest():
    with pytest.raises(ValueError, match=r"no sigma gives 100 positives.* at most 63; .*larger"):
        clg.calibrate(clg.weights.y_aware(AGES), 100, 64)
    with pytest.raises(ValueError, match=r"at least 7; .*smaller batch_size"):
        clg.calibrate(clg.weights.supcon(CLASSES), 2, 64, per_class=8)
    with pytest.raises(ValueError, match="W has no sigma to choose"):
        clg.calibrate(clg.weights.supcon(CLASSES), 2, 64, setting="sigma")
    with pytest.raises(ValueError, match="batch_size is 500"):
        clg.calibrate(clg.weights.y_aware(AGES), 8, 500)
