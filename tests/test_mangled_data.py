"""A data set or a run that is damaged at random is read, or named in one clear error."""

import gzip
import hashlib
import shutil
import struct
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from cl_geometry import datasets
from cl_geometry.datasets import mnist
from cl_geometry.datasets.interactions.named import ARCHIVED
from cl_geometry.training import load_run
from cl_geometry.training.checkpoint import Checkpoint, Record
from tests.datasets.test_cifar import archive
from tests.io.tables.cases import packed, written
from tests.mangling import mangled


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("mangled")


def assert_read_or_named(path, sound, damaged, read):
    """The sound file must be read, or the damaged one would be refused whatever the damage."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(sound)
    read()
    path.write_bytes(damaged)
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
    assert_read_or_named(
        path, packed(tar), content, lambda: datasets.load_cifar100("train", folder)
    )


MNIST = {
    "t10k-images-idx3-ubyte": struct.pack(">4I", 0x803, 1, 28, 28) + bytes(range(196)) * 4,
    "t10k-labels-idx1-ubyte": struct.pack(">2I", 0x801, 1) + bytes([7]),
}


@pytest.mark.parametrize("name", MNIST)
@given(data=st.data())
def test_mnist(folder, name, data):
    """A test set of one digit stands in for the real one, with its own size and checksums."""
    content = MNIST[name]
    (folder / "mnist").mkdir(exist_ok=True)
    damaged = data.draw(mangled(packed(content)) | mangled(content).map(packed) | mangled(content))
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(mnist.SIZES, "test", 1)
        for own, sound in MNIST.items():
            patch.setitem(mnist._SHA256, own, ("", hashlib.sha256(sound).hexdigest()))
            (folder / f"mnist/{own}.gz").write_bytes(packed(sound))
        path = folder / f"mnist/{name}.gz"
        assert_read_or_named(
            path, packed(content), damaged, lambda: datasets.load_mnist("test", folder)
        )


def movielens(file):
    with zipfile.ZipFile(file, "w") as zipped:
        zipped.writestr(zipfile.ZipInfo("ml-100k/u.data"), "1\t2\t3\t4\n")


MOVIELENS = written(movielens)
FACTORS = written(lambda file: np.save(file, np.eye(2)))
PICTURE = written(lambda file: Image.new("RGB", (2, 2)).save(file, "PNG"))


@given(mangled(MOVIELENS))
def test_movielens(folder, content):
    path = folder / "interactions/ml-100k.zip"
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(ARCHIVED, "ml-100k", ARCHIVED["ml-100k"]._replace(rows=1))
        assert_read_or_named(
            path, MOVIELENS, content, lambda: datasets.load_interactions("ml-100k", data_dir=folder)
        )


@given(mangled(FACTORS), mangled(PICTURE))
def test_3dident(folder, factors, picture):
    path = folder / "3dident/test/raw_latents.npy"
    assert_read_or_named(path, FACTORS, factors, lambda: datasets.load_3dident("test", folder))
    pictures = datasets.Ident3D(np.eye(2), folder)
    assert_read_or_named(folder / "0.png", PICTURE, picture, lambda: pictures.images([0]))


@given(st.sampled_from(["result.json", "arrays.npz"]), st.data())
def test_a_run(folder, name, data):
    stored = shutil.copytree(
        Path(__file__).parent / "training/format_1", folder, dirs_exist_ok=True
    )
    sound = (stored / name).read_bytes()
    assert_read_or_named(stored / name, sound, data.draw(mangled(sound)), lambda: load_run(stored))


@given(st.data())
def test_a_checkpoint(folder, data):
    model = torch.nn.Linear(1, 1)
    optimiser, checkpoint = (
        torch.optim.AdamW(model.parameters()),
        Checkpoint(folder / "state", {"a": 1}),
    )
    model(torch.ones(1)).backward()
    optimiser.step()
    sound = checkpoint.snapshot(1, model, optimiser, Record({"loss": [1]}))
    assert_read_or_named(
        checkpoint.path,
        sound,
        data.draw(mangled(sound)),
        lambda: checkpoint.restore(model, optimiser),
    )
