"""A data set or a run that is damaged at random is read, or named in one clear error."""

import gzip
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from cl_geometry import datasets
from cl_geometry.training import load_run
from cl_geometry.training.checkpoint import Checkpoint, Record
from tests.datasets.test_cifar import archive
from tests.io.tables.cases import packed, written
from tests.mangling import mangled


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("mangled")


def assert_read_or_named(path, content, read):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    try:
        read()
    except ValueError as error:
        message = str(error)
    else:
        message = path.name
    assert path.name in message


@given(st.data())
def test_cifar(folder, data):
    tar = gzip.decompress((path := archive(folder)).read_bytes())
    content = packed(data.draw(mangled(tar[:1024])) + tar[1024:])  # the headers, not the pixels
    assert_read_or_named(path, content, lambda: datasets.load_cifar100("train", folder))


@given(mangled(packed(bytes([0, 0, 8, 3, 0, 0, 39, 16, 0, 0, 0, 28, 0, 0, 0, 28]))))
def test_mnist(folder, content):
    path = folder / "mnist/t10k-images-idx3-ubyte.gz"
    assert_read_or_named(path, content, lambda: datasets.load_mnist("test", folder))


def movielens(file):
    with zipfile.ZipFile(file, "w") as zipped:
        zipped.writestr(zipfile.ZipInfo("ml-100k/u.data"), "1\t2\t3\t4\n")


@given(mangled(written(movielens)))
def test_movielens(folder, content):
    path = folder / "interactions/ml-100k.zip"
    assert_read_or_named(
        path, content, lambda: datasets.load_interactions("ml-100k", data_dir=folder)
    )


@given(
    mangled(written(lambda file: np.save(file, np.eye(2)))),
    mangled(written(lambda file: Image.new("RGB", (2, 2)).save(file, "PNG"))),
)
def test_3dident(folder, factors, picture):
    path = folder / "3dident/test/raw_latents.npy"
    assert_read_or_named(path, factors, lambda: datasets.load_3dident("test", folder))
    pictures = datasets.Ident3D(np.eye(2), folder)
    assert_read_or_named(folder / "0.png", picture, lambda: pictures.images([0]))


@given(st.sampled_from(["result.json", "arrays.npz"]), st.data())
def test_a_run(folder, name, data):
    stored = shutil.copytree(
        Path(__file__).parent / "training/format_1", folder, dirs_exist_ok=True
    )
    content = data.draw(mangled((stored / name).read_bytes()))
    assert_read_or_named(stored / name, content, lambda: load_run(stored))


@given(st.data())
def test_a_checkpoint(folder, data):
    model = torch.nn.Linear(1, 1)
    optimiser, checkpoint = (
        torch.optim.AdamW(model.parameters()),
        Checkpoint(folder / "state", {"a": 1}),
    )
    model(torch.ones(1)).backward()
    optimiser.step()
    content = data.draw(mangled(checkpoint.snapshot(1, model, optimiser, Record({"loss": [1]}))))
    assert_read_or_named(checkpoint.path, content, lambda: checkpoint.restore(model, optimiser))
