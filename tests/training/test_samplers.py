"""The batch optimum against embeddings that were really trained with other libraries' samplers."""

import itertools

import numpy as np
import pytest
import torch
from pytorch_metric_learning.samplers import MPerClassSampler
from torch.utils.data import WeightedRandomSampler

import cl_geometry as clg
from cl_geometry.training import Objective, evaluation, train_encoder
from tests import oracle
from tests.training.losses.cases import dense_loss
from tests.training.test_experiment import assert_same, blobs, encoder, train

LABELS = oracle.labels_of(oracle.long_tail(8, 100, 5))
SAMPLERS = {
    "weighted": lambda: WeightedRandomSampler(np.bincount(LABELS)[LABELS] ** -0.7, 1_600),
    "m per class": lambda: MPerClassSampler(LABELS, 4, 16, length_before_new_iter=1_600),
}


@pytest.mark.slow
@pytest.mark.parametrize("dim", [3, 8])
@pytest.mark.parametrize("name", SAMPLERS)
def test_training_ends_at_the_batch_optimum(name, dim):
    """Every sample has a free vector, and the loss is the dense formula."""
    torch.manual_seed(0)
    np.random.seed(0)  # noqa: NPY002
    sampler, z = SAMPLERS[name](), torch.randn(len(LABELS), dim, requires_grad=True)
    found = clg.loss_range(
        clg.weights.supcon(LABELS), 16, temperature=0.5, dim=dim, sampler=sampler
    )
    batches = itertools.chain.from_iterable(
        np.reshape([*sampler], (-1, 16)) for _ in itertools.count()
    )

    def loss(z, rows):
        return dense_loss(z[rows], LABELS[rows, None] == LABELS[rows], "cosine", 0.5)

    optimiser, steps = torch.optim.Adam([z], 0.1), 6_000
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    for rows in itertools.islice(batches, steps):
        optimiser.zero_grad()
        loss(z, rows).backward()
        optimiser.step()
        schedule.step()
    # In three dimensions the classes can take the same places in another order, with the same
    # expected loss. Over 2,000 batches, chance alone would set two such orders 0.002 apart.
    fresh = list(itertools.islice(batches, 20_000 if (name, dim) == ("m per class", 3) else 2_000))
    trained, predicted = (
        np.array([loss(points, rows).item() for rows in fresh])
        for points in (z.detach(), torch.tensor(found.prototypes[LABELS]))
    )
    error = 4 * np.hypot(found.standard_error, trained.std() / len(fresh) ** 0.5) + 1e-4
    assert predicted.mean() == pytest.approx(found.optimum, abs=error)
    assert -0.002 < trained.mean() - predicted.mean() < 0.01
    assert trained.mean() > found.lower_bound


@pytest.mark.slow
@pytest.mark.parametrize("options", [{"sampler": "balanced"}, {"per_class": 4}])
def test_balanced_batches_teach_a_simplex_and_are_judged_by_it(options):
    run = train(objective=Objective("supcon", temperature=0.5), batch_size=12, steps=200, **options)
    assert run.metrics["train"]["class_mean_simplex_r2"] > 0.98
    assert run.metrics["test"]["class_mean_r2"] > 0.98
    assert np.unique(oracle.cosines(run.arrays["train_optimum"]).round(6)) == pytest.approx(
        [-1 / 3, 1], abs=1e-6
    )
    assert run.history["loss"][-50:].mean() == pytest.approx(
        run.history["optimum"][-50:].mean(), abs=0.02
    )


def test_a_run_with_a_random_sampler_resumes_and_leaves_the_global_generators_alone(
    tmp_path, monkeypatch
):
    monkeypatch.setattr("cl_geometry.core.design.batches.drawn._MOST_BATCHES", 20)

    def run(out, last=None):
        calls = itertools.count()

        def augment(inputs):
            if next(calls) == last:
                raise KeyboardInterrupt
            return inputs

        sampler = MPerClassSampler(oracle.labels_of([16, 8, 4, 2]), 2, 6, 60)
        return train(out, sampler=sampler, batch_size=6, steps=30, augment=augment)

    before = np.random.get_state()[1]  # noqa: NPY002
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path, last=13)
    assert_same(run(tmp_path), run(None))
    assert np.array_equal(np.random.get_state()[1], before)  # noqa: NPY002
    with pytest.raises(ValueError, match="sampler 'MPerClassSampler'"):
        train(tmp_path, batch_size=6, steps=30, sampler="balanced")


def test_with_very_many_classes_the_probe_is_the_nearest_mean(monkeypatch):
    monkeypatch.setattr(evaluation, "_PROBE_ENTRIES", 0)
    inputs, labels = blobs([5] * 4)
    wrong = np.where(labels == "a", "b", labels)
    run = train_encoder(encoder(), "supcon", (inputs, labels), (inputs, wrong), steps=1)
    assert [run.metrics[split]["probe_accuracy"] for split in ("train", "test")] == [1, 0.75]


@pytest.mark.slow
def test_thirty_thousand_classes_train():
    labels = np.repeat(np.arange(30_000), 2)
    inputs = np.random.default_rng(0).normal(size=(30_000, 8))[labels]
    run = train_encoder(torch.nn.Linear(8, 8), "supcon", (inputs, labels), steps=5, per_class=2)
    assert run.metrics["train"]["probe_accuracy"] == 1
    assert run.history["floor"].tolist() == [0] * 5
