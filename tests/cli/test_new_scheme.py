"""A scheme that is only defined and registered is on the command line, and in geometry files."""

from dataclasses import dataclass

import numpy as np
import pytest

import cl_geometry as clg
from cl_geometry.cli.main import main
from cl_geometry.core.weights import scheme
from cl_geometry.core.weights.lazy import Factor
from cl_geometry.core.weights.one_tower import OneTowerWeights
from tests import oracle


@pytest.fixture
def _fading():
    """Register the scheme w_ij = exp(-rate |y_i - y_j|) for one test."""

    @dataclass(frozen=True)
    class Fading(scheme.Scheme):
        kind = "fading"
        label_kind = scheme.LabelKind.MEASURES

        fade_rate: float

        def log_weights(self, anchors, others):
            return -self.fade_rate * abs(anchors - others.T)

    @scheme.register("fading", Fading, scheme.Setting("fade_rate", "λ", "The rate λ of fading"))
    def fading(y, fade_rate=0.5):
        values, index = np.unique(np.ravel(y), return_inverse=True)
        return OneTowerWeights(
            (Factor("fading", Fading(fade_rate), values[:, None], values),), index
        )

    yield
    del scheme._NAMED["fading"], scheme.KINDS["fading"]


pytestmark = pytest.mark.usefixtures("_fading")


@pytest.mark.parametrize("command", ["realize", "loss-range"])
def test_the_help_offers_it_and_its_setting(command, capsys):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    text = " ".join(capsys.readouterr().out.split())
    assert "fading, xclr" in text
    assert "--fade-rate FADE_RATE The rate λ of fading (default 0.5)." in text


@pytest.mark.parametrize(("option", "rate"), [("", 0.5), ("--fade-rate 0.1", 0.1)])
def test_realize_uses_it_and_its_geometry_loads(option, rate, program, people):
    line = f"realize people.csv --label age --scheme fading {option} --metric euclidean --out g.npz"
    found, loaded = program.json(line), clg.load("g.npz")
    ages = people.age.to_numpy()
    W = np.exp(-rate * abs(ages[:, None] - ages)) * (1 - np.eye(24))
    assert f"fading on age (λ = {rate})" in found["about"]
    assert found["entropic_bound"] == pytest.approx(oracle.bound(W))
    assert np.asarray(loaded.weights) == pytest.approx(W)
    assert loaded.loss == found["loss"]


def test_its_setting_gets_a_note_under_another_scheme(program, people):
    found = program.json("realize people.csv --label site --scheme supcon --fade-rate 2")
    assert found["notes"] == ["--fade-rate has no effect under this --scheme"]
