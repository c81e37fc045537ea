"""Short runs on real images. The notebooks have the full ones."""

import numpy as np
import pytest
import torch

import cl_geometry as clg
from cl_geometry.datasets import load_mnist, load_morphometrics
from cl_geometry.training.vision import train_cifar100, train_mnist
from cl_geometry.training.vision.cifar import flat_labels
from cl_geometry.training.vision.selection import Selection
from tests import oracle


@pytest.mark.slow
def test_soft_supcon_learns_the_simplex_under_imbalance(mnist):
    run = train_mnist("soft-supcon", imbalance=10, samples=1_000, steps=250)
    assert np.bincount(run.arrays["train_labels"])[[0, 9]].tolist() == [100, 10]
    assert set(np.bincount(run.arrays["test_labels"])) == {100}
    assert run.metrics["train"]["class_mean_r2"] > 0.99


def test_measures_belong_to_their_images_and_are_standardised_on_the_training_set(mnist):
    encoder = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(784, 2))
    options = {"metric": "euclidean", "samples": 200, "steps": 1, "seed": 3, "device": "cpu"}
    run = train_mnist("y-aware", "slant, thickness", encoder=encoder, **options)
    seen, rows = {}, {}
    for split in "train", "test":
        table = load_morphometrics(split)
        rows[split] = Selection.checked(200, None, "step", 3).test_rows(load_mnist(split).labels)
        seen[split] = np.c_[table.slant, table.thickness][rows[split]]
    expected = (seen["test"] - seen["train"].mean(axis=0)) / seen["train"].std(axis=0)
    assert run.arrays["test_labels"] == pytest.approx(expected)
    images = torch.tensor(load_mnist("test").images[rows["test"]]) / 255
    assert run.arrays["test_embeddings"] == pytest.approx(
        encoder(images).detach().numpy(), abs=1e-5
    )


@pytest.mark.parametrize(
    ("objective", "label", "message"),
    [
        ("supcon", "thickness", "continuous; use y-aware"),
        ("y-aware", "width", "unknown label"),
        ("y-aware", "digit,slant", "digit alone"),
        ("xclr", None, "unknown objective"),
    ],
)
def test_labels_that_do_not_suit_are_refused_before_any_data_is_read(
    objective, label, message, tmp_path
):
    with pytest.raises(ValueError, match=message):
        train_mnist(objective, label, data_dir=tmp_path)


def test_xclr_on_cifar_is_given_each_class_names_embedding(cifar):
    run = train_cifar100("xclr", samples=200, steps=2, batch_size=32)
    table = np.load(cifar / "cifar100_minilm.npy")
    assert run.arrays["test_labels"] == pytest.approx(table[run.arrays["test_classes"]], abs=1e-6)
    assert clg.procrustes_r2(run.arrays["test_optimum"], run.arrays["test_labels"]) > 1 - 1e-6
    assert run.settings["data"] in repr(run)


def test_flat_labels_keep_the_variance_and_with_every_axis_the_distances():
    embeddings = oracle.unit(np.random.default_rng(0).normal(size=(12, 5)))
    assert flat_labels(embeddings, 2).var(axis=0).sum() == pytest.approx(embeddings.var(0).sum())
    distances = map(oracle.squared_distances, (flat_labels(embeddings, 5), embeddings))
    assert next(distances) == pytest.approx(next(distances), abs=1e-6)
