import gzip
import hashlib
import io
import tarfile

import numpy as np
import pytest

from cl_geometry.datasets import cifar as cifar_module
from cl_geometry.datasets import load_cifar100

PART, OFFICIAL = "cifar-100-binary-part1.tar.gz", "cifar-100-binary.tar.gz"
PIXELS = np.random.default_rng(0).integers(256, size=3_072, dtype=np.uint8)
MEMBERS = {
    "train.bin": bytes([3, 42]) + PIXELS.tobytes(),
    "test.bin": bytes([19, 99]) + PIXELS.tobytes(),
    "fine_label_names.txt": "".join(f"name_{k}\n" for k in range(100)).encode(),
}


def archive(folder, name=PART, **changes):
    path = folder / "cifar-100" / name
    path.parent.mkdir(exist_ok=True)
    with tarfile.open(path, "w:gz") as tar:
        for member, content in MEMBERS.items():
            if (content := changes.get(member.split(".")[0], content)) is not None:
                info = tarfile.TarInfo(f"cifar-100-binary/{member}")
                info.size = len(content)
                tar.addfile(info, io.BytesIO(content))
    return path


def test_the_parts_are_joined_and_called_a_subset(cifar):
    if (cifar / "cifar-100" / OFFICIAL).exists():
        pytest.skip("the official archive takes the place of the parts")
    train, test = load_cifar100("train"), load_cifar100("test")
    assert train.description == test.description == "a 25,000-image subset of CIFAR-100"
    assert (set(np.bincount(train.labels)), set(np.bincount(test.labels))) == ({200}, {50})
    assert (train.class_names[0], train.class_names[99]) == ("apple", "worm")
    published_means = [0.5071, 0.4865, 0.4409]
    assert train.images.mean(axis=(0, 2, 3)) / 255 == pytest.approx(published_means, abs=0.003)


def test_a_record_is_a_fine_label_and_three_planes(tmp_path):
    archive(tmp_path)
    train = load_cifar100("train", tmp_path)
    assert train.labels.tolist() == [42]
    assert train.images[0, 2, 1, 5] == PIXELS[2 * 1_024 + 32 + 5]


def test_the_official_archive_comes_first_and_must_have_its_checksum(tmp_path, monkeypatch):
    archive(tmp_path)
    with pytest.raises(FileNotFoundError, match=r"binary\.tar\.gz is missing.*toronto"):
        load_cifar100("test", tmp_path, full=True)
    path = archive(tmp_path, OFFICIAL, test=MEMBERS["test.bin"] * 2)
    with pytest.raises(ValueError, match="checksum"):
        load_cifar100("test", tmp_path)
    stand_in = cifar_module.OFFICIAL._replace(sha256=hashlib.sha256(path.read_bytes()).hexdigest())
    monkeypatch.setattr(cifar_module, "OFFICIAL", stand_in)
    assert load_cifar100("test", tmp_path).labels.tolist() == [99, 99]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"train": None}, "no train.bin"),
        ({"test": MEMBERS["test.bin"][:-1]}, "whole number"),
        ({"train": bytes([0, 100]) + PIXELS.tobytes()}, "labels"),
        ({"fine_label_names": b"cat\ndog\n"}, "100 classes"),
    ],
)
def test_a_wrong_archive_is_named_with_its_cause_and_source(changes, cause, tmp_path):
    archive(tmp_path, **changes)
    with pytest.raises(ValueError, match=f"{PART}.*{cause}.*toronto"):
        load_cifar100("train", tmp_path)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda packed: packed[:1_500], "truncated"),
        (lambda packed: packed[:-4], "truncated"),
        (lambda packed: packed[:-8] + bytes(4) + packed[-4:], "CRC"),
        (lambda packed: b"<html>", "Not a gzipped file"),
    ],
)
def test_a_damaged_archive_is_refused(damage, cause, tmp_path):
    path = archive(tmp_path)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(ValueError, match=f"{PART}.*{cause}"):
        load_cifar100("train", tmp_path)


@pytest.mark.parametrize("kind", [tarfile.REGTYPE, tarfile.GNUTYPE_LONGNAME, tarfile.XHDTYPE])
def test_a_member_that_declares_a_huge_size_is_refused_unread(kind, tmp_path):
    member = tarfile.TarInfo("train.bin")
    member.type, member.size = kind, 2**50
    archive(tmp_path).write_bytes(gzip.compress(member.tobuf(tarfile.GNU_FORMAT)))
    with pytest.raises(ValueError, match="declares more bytes"):
        load_cifar100("train", tmp_path)


def test_members_that_point_outside_the_folder_are_never_written(tmp_path):
    (folder := tmp_path / "data").mkdir()
    with tarfile.open(path := archive(folder), "w:gz") as tar:
        for name, content in MEMBERS.items():
            member = tarfile.TarInfo(f"../../{name}")
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    assert load_cifar100("train", folder).labels.tolist() == [42]
    assert [found for found in tmp_path.rglob("*") if found.is_file()] == [path]
