"""The downloader, against a server on loopback."""

import errno
import hashlib
import os
from unittest import mock

import pytest

from cl_geometry.datasets import files, load_mnist
from cl_geometry.datasets import mnist as mnist_module
from tests.datasets.conftest import CONTENT


def source(server, *kinds):
    urls = tuple(f"{server.url}/{kind}/a.bin" for kind in kinds)
    return files.Source("set/a.bin", urls, hashlib.sha256(CONTENT).hexdigest())


@pytest.mark.parametrize(
    ("kind", "cause", "tries"),
    [
        ("cut", "Connection broken", 3),
        ("corrupt", "checksum", 3),
        ("absent", "404", 1),
        ("astray", "failed with", 3),
    ],
)
def test_a_failed_download_names_the_cause_and_leaves_nothing(kind, cause, tries, server, tmp_path):
    with pytest.raises(FileNotFoundError, match=cause) as failure:
        files.download(source(server, kind), tmp_path)
    assert str(tmp_path / "set/a.bin") in str(failure.value)
    assert f"Get it from {server.url}" in str(failure.value)
    assert ("wrong checksum" in str(failure.value), len(server.requests)) == (
        kind == "corrupt",
        tries,
    )
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == []


def test_a_download_is_tried_again_and_others_can_read_it(server, tmp_path):
    before = os.umask(0o022)
    try:
        path = files.download(source(server, "busy"), tmp_path)
    finally:
        os.umask(before)
    assert (path.read_bytes(), len(server.requests)) == (CONTENT, 3)
    assert (path.stat().st_mode & 0o777, path.parent.stat().st_mode & 0o777) == (0o644, 0o755)


def test_a_full_disk_is_named_with_its_path_and_not_as_the_network(server, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", mock.Mock(side_effect=OSError(errno.ENOSPC, "No space left")))
    with pytest.raises(OSError, match=r"^cannot write .*a\.bin: No space left$") as failure:
        files.download(source(server, "good"), tmp_path)
    assert (failure.value.errno, os.listdir(tmp_path / "set")) == (errno.ENOSPC, [])


def test_the_next_mirror_is_tried(server, tmp_path):
    path = files.download(source(server, "cut", "corrupt", "good", "absent"), tmp_path / "new")
    assert (path, path.read_bytes()) == (tmp_path / "new/set/a.bin", CONTENT)
    assert len(server.requests) == 3


def test_offline_makes_no_request(server, tmp_path, monkeypatch):
    monkeypatch.setenv("CL_GEOMETRY_OFFLINE", "1")
    with pytest.raises(FileNotFoundError, match="CL_GEOMETRY_OFFLINE"):
        files.download(source(server, "good"), tmp_path)
    assert server.requests == []


def test_a_data_folder_that_cannot_be_written_leaves_it_to_the_cache(server, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("CL_GEOMETRY_DATA", str(tmp_path / "file/data"))
    path = files.download(source(server, "good"), None)
    assert path == tmp_path / "cache/set/a.bin" == files.find(None, "set/a.bin")


def test_mnist_is_downloaded_once_and_has_the_official_checksums(
    mnist, server, tmp_path, monkeypatch
):
    server.files = {path.name: path.read_bytes() for path in mnist.glob("mnist/*.gz")}
    monkeypatch.setattr(mnist_module, "MIRRORS", [f"{server.url}/good/"])
    sizes = [len(load_mnist(split, tmp_path)) for split in ("train", "test", "test")]
    assert (sizes, len(server.requests)) == ([60_000, 10_000, 10_000], 4)
