import numpy as np
import pandas as pd
import pytest

import cl_geometry as clg
from cl_geometry.base.budget import Budget
from tests import oracle

SOFT = clg.weights.soft_supcon(oracle.labels_of([10, 5, 3, 2]))
CURVED = clg.weights.y_aware(np.random.default_rng(0).normal(size=(40, 2)), 0.7)


def test_the_gap_opens_above_max_temperature_and_closes_at_min_dim():
    by_temperature = clg.sweep(SOFT, temperature=np.array([0.1, 0.28, 0.3, 1.0]))
    assert [row.verdict for row in by_temperature] == ["realizable"] * 2 + ["inconsistent"] * 2
    assert by_temperature[1].distortion == pytest.approx(0, abs=1e-12)
    assert 0 < by_temperature[2].distortion < by_temperature[3].distortion
    by_dim = clg.sweep(SOFT, dim=range(2, 6))
    assert [row.gap > 1e-12 for row in by_dim] == [True, True, False, False]


def test_a_grid_agrees_with_separate_solves_and_fills_a_frame():
    result = clg.sweep(CURVED, temperature=[0.3, 0.6], dim=[3, None])
    separate = [
        clg.realize(CURVED, temperature=tau, dim=dim) for tau in (0.3, 0.6) for dim in (3, None)
    ]
    frame = pd.DataFrame(result.rows)
    assert frame["loss"].tolist() == pytest.approx(
        [geometry.loss for geometry in separate], abs=1e-7
    )
    assert frame["dim"].tolist() == [geometry.dim for geometry in separate]
    r = np.corrcoef(oracle.cosines(result.geometries[1].embedding), np.log(oracle.upper(CURVED)))[
        0, 1
    ]
    assert result[1].distortion == pytest.approx(1 - r**2)


def test_warm_starts_save_steps(monkeypatch):
    steps, step, temperatures = [], Budget.step, np.linspace(0.4, 0.45, 8)
    monkeypatch.setattr(Budget, "step", lambda *arguments: steps.append(step(*arguments)))
    clg.sweep(CURVED, temperature=temperatures)
    warm = len(steps)
    for tau in temperatures:
        clg.realize(CURVED, temperature=tau).loss  # noqa: B018
    assert warm < len(steps) - warm


@pytest.mark.parametrize(
    "options", [{"temperature": []}, {"temperature": [0.1, -1]}, {"dim": [2, 0]}]
)
def test_every_setting_is_checked(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        clg.sweep(SOFT, **options)


def test_a_sweep_over_settings_equals_realize_on_each_weighting():
    y = np.random.default_rng(0).normal(size=(12, 2))
    sigmas, metrics = [0.7, (1, 2)], ["euclidean", "cosine"]
    table = clg.sweep(clg.weights.y_aware(y, 9), metrics, 0.5, sigma=sigmas, batch_size=6)
    assert [(row.sigma, row.metric) for row in table] == [(s, m) for s in sigmas for m in metrics]
    for row in table:
        W = clg.weights.y_aware(y, row.sigma)
        assert row.loss == pytest.approx(clg.realize(W, row.metric, 0.5).loss, abs=1e-6)
        assert row.positives == pytest.approx(clg.effective_positives(W, 6))
    assert str(table).split()[:4] == ["sigma", "metric", "positives", "temperature"]


def test_epsilon_softens_supcon_and_every_sweep_has_the_same_row():
    W = clg.weights.supcon(list("aaabbb"))
    hard, soft = clg.sweep(W, epsilon=[0, 0.1])
    assert (hard.verdict, hard.positives) == ("saturated", pytest.approx(2))
    assert soft.loss == pytest.approx(clg.entropic_bound(clg.weights.soft_supcon([*"aaabbb"], 0.1)))
    (plain,) = clg.sweep(W, "euclidean", dim=2)
    assert (type(plain), plain.metric, plain.epsilon, plain.sigma) == (
        type(hard),
        "euclidean",
        0,
        None,
    )
    assert plain.positives == pytest.approx(2)
    with pytest.raises(ValueError, match="sigma is a setting of y_aware, but W is"):
        clg.sweep(W, sigma=[1, 2])
