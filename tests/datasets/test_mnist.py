import gzip
import shutil

import numpy as np
import pytest

from cl_geometry.datasets import load_mnist

IMAGES, LABELS = "mnist/t10k-images-idx3-ubyte.gz", "mnist/t10k-labels-idx1-ubyte.gz"


@pytest.fixture
def folder(mnist, tmp_path):
    (tmp_path / "mnist").mkdir()
    for name in IMAGES, LABELS:
        shutil.copyfile(mnist / name, tmp_path / name)
    return tmp_path


def test_the_published_counts_and_mean(mnist):
    train, test = load_mnist("train"), load_mnist("test")
    assert train.images.shape == (60_000, 1, 28, 28)
    assert train.images.mean() / 255 == pytest.approx(0.1307, abs=1e-4)
    assert np.bincount(train.labels)[[0, 1, 5]].tolist() == [5_923, 6_742, 5_421]
    assert test.labels[:5].tolist() == [7, 2, 1, 0, 4]


@pytest.mark.parametrize("name", [LABELS, LABELS.removesuffix(".gz")])
def test_an_unpacked_file_reads_the_same(name, folder):
    expected, content = load_mnist("test", folder), gzip.decompress((folder / LABELS).read_bytes())
    (folder / LABELS).unlink()
    (folder / name).write_bytes(content)
    assert np.array_equal(load_mnist("test", folder).labels, expected.labels)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda packed: packed[:2_000], "truncated"),
        (lambda packed: b"", "truncated"),
        (lambda packed: gzip.decompress(packed)[:-1], "truncated, with 10,007 of 10,008"),
        (lambda packed: b"<html>Forbidden</html>", "no IDX file"),
        (lambda packed: gzip.decompress(packed)[:-1] + b"\0", "checksum"),
        (lambda packed: gzip.decompress(packed) + b"\0", "checksum"),
        (lambda packed: packed[:100] + bytes(50) + packed[150:], "cannot read"),
    ],
)
def test_a_bad_file_is_named_with_its_cause_and_source_and_kept(damage, cause, folder):
    path = folder / LABELS
    path.write_bytes(damaged := damage(path.read_bytes()))
    with pytest.raises(ValueError, match=f"{cause}.*https://") as failure:
        load_mnist("test", folder)
    assert str(path) in str(failure.value)
    assert path.read_bytes() == damaged


def test_a_missing_file_and_an_unknown_split(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"t10k-images.*is missing.*Get it from https://"):
        load_mnist("test", tmp_path)
    with pytest.raises(ValueError, match="unknown split"):
        load_mnist("valid", tmp_path)
