"""A scheme that is defined and registered here trains and compiles with no edit to the package."""

from dataclasses import dataclass

import numpy as np
import pytest
import torch
from array_api_compat import array_namespace
from torch.testing import assert_close

import cl_geometry as clg
from cl_geometry import training
from cl_geometry.core.weights import scheme as registry
from cl_geometry.core.weights.lazy import Factor
from cl_geometry.core.weights.one_tower import OneTowerWeights
from cl_geometry.core.weights.scheme import LabelKind, Scheme, Setting, register
from cl_geometry.training import Objective, train_encoder
from cl_geometry.training.losses.modules import ContrastiveLoss
from cl_geometry.training.vision import train_cifar100, train_mnist
from tests.training.losses.cases import dense_loss, value_and_gradient

Y = np.linspace(0, 3, 12)
Z = torch.tensor(np.random.default_rng(0).normal(size=(12, 3)))

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")  # torch's compiler has some


@pytest.fixture
def toy():
    """Registers "toy", whose fields are of every type that a scheme may have."""

    @dataclass(frozen=True)
    class Toy(Scheme):
        kind = "toy"
        label_kind = LabelKind.MEASURES

        sigma: float
        power: int
        mix: tuple[float, ...]
        link: str

        def log_weights(self, anchors, others):
            assert isinstance(self.power, int)
            xp = array_namespace(anchors)
            u = xp.abs(anchors - others.T) / self.sigma
            return -getattr(xp, self.link)(self.mix[0] * u + self.mix[1] * u**self.power)

    settings = (Setting(name, "", name) for name in ("sigma", "power", "mix", "link"))

    @register("toy", Toy, *settings)
    def toy(y, sigma=9.0, power=2, mix=(1.0, 0.5), link="log1p"):
        values, index = np.unique(y, return_inverse=True)
        scheme = Toy(sigma, power, mix, link)
        return OneTowerWeights((Factor("toy", scheme, values[:, None], values),), index)

    yield Toy
    del registry._NAMED["toy"], registry.KINDS["toy"]


def test_an_objective_passes_its_fields_and_leaves_other_settings_at_their_defaults(toy):
    objective = Objective("toy", temperature=0.5, sigma=2.0)
    W, loss = objective.weights(Y), objective.loss()
    assert W.factors[0].scheme == toy(2.0, 2, (1.0, 0.5), "log1p")
    assert type(loss) is ContrastiveLoss
    assert_close(loss(Z, Y), dense_loss(Z, W, "cosine", 0.5))
    expected = {"objective": "toy", "metric": "cosine", "temperature": 0.5, "sigma": 2.0}
    assert objective.settings() == expected


def test_a_new_scheme_trains_to_its_predicted_optimum(toy):
    torch.manual_seed(0)
    objective, data = Objective("toy", temperature=0.5), (np.eye(12), Y)
    run = train_encoder(torch.nn.Linear(12, 3), objective, data, steps=200, learning_rate=0.1)
    assert run.history["gap"][0] > 0.1
    assert run.metrics["train"]["excess"] < 0.005


def test_a_new_scheme_compiles_to_one_graph_that_tells_settings_apart(toy):
    torch.compiler.reset()
    changes = [
        (2.0, 2, (1.0, 0.5), "log1p"),
        (3.0, 2, (1.0, 0.5), "log1p"),
        (2.0, 3, (1.0, 0.5), "log1p"),
        (2.0, 2, (1.0, 0.25), "log1p"),
        (2.0, 2, (1.0, 0.5), "sqrt"),
    ]
    modules = [ContrastiveLoss(toy(*fields), 0.1, "cosine", False, False) for fields in changes]
    y, values = torch.tensor(Y), set()
    for module in [Objective("toy").loss(), *modules]:
        compiled = torch.compile(module, fullgraph=True, backend="eager")
        value, gradient = value_and_gradient(lambda z, loss=compiled: loss(z, y), Z)
        assert_close((value, gradient), value_and_gradient(lambda z, loss=module: loss(z, y), Z))
        values.add(value.item())
    assert len(values) == 1 + len(changes)


@pytest.mark.parametrize(
    ("name", "module", "own"),
    [
        ("supcon", training.SupConLoss, {}),
        ("soft-supcon", training.SoftSupConLoss, {"epsilon": 0.01}),
        ("y-aware", training.YAwareLoss, {"sigma": 1.0}),
        ("xclr", training.XCLRLoss, {"label_temperature": 0.1}),
    ],
)
def test_a_scheme_with_a_module_of_its_own_gets_it_and_its_stored_settings(name, module, own):
    objective = Objective(name)
    assert type(objective.loss()) is module
    assert objective.settings() == {"objective": name, "metric": "cosine", "temperature": 0.1} | own


def test_jaccard_is_an_objective_but_not_of_images_that_have_no_tags():
    tags = np.random.default_rng(0).integers(2, size=(12, 4))
    expected = dense_loss(Z, clg.weights.jaccard(tags, epsilon=0.01), "cosine", 0.1)
    assert_close(Objective("jaccard").loss()(Z, torch.tensor(tags)), expected)
    run = train_encoder(torch.nn.Linear(12, 3), "jaccard", (np.eye(12), tags), steps=2)
    assert np.isfinite(run.metrics["train"]["loss"])
    for experiment in (train_mnist, train_cifar100):
        with pytest.raises(ValueError, match="unknown objective"):
            experiment("jaccard")
