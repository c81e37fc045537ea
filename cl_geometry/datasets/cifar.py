"""CIFAR-100, by Alex Krizhevsky, Vinod Nair and Geoffrey Hinton, in its binary version."""

import gzip
import tarfile
from pathlib import Path, PurePosixPath

import numpy as np
from numpy.typing import NDArray

from cl_geometry.base.arguments import as_choice
from cl_geometry.datasets.files import Folder, Source, data_folders, download, find
from cl_geometry.datasets.images import SPLITS, Images
from cl_geometry.io.refusal import reading

OFFICIAL = Source(
    "cifar-100/cifar-100-binary.tar.gz",
    ("https://www.cs.toronto.edu/~kriz/cifar-100-binary.tar.gz",),
    "58a81ae192c23a4be8b1804d68e518ed807d710a4eb253b1f2a199162a40d8ec",
)
_PARTS, _NAMES = "cifar-100/cifar-100-binary-part*.tar.gz", "fine_label_names.txt"
_RECORD = 2 + 3 * 32 * 32  # a coarse label, a fine label, and the pixels
_IMAGES, _CLASSES, _COARSE_CLASSES = 60_000, 100, 20

_Contents = dict[str, bytes]


def load_cifar100(split: str = "train", data_dir: Folder = None, full: bool = False) -> Images:
    """Read CIFAR-100 with its fine labels, and download it if it is missing.

    Without the official archive, any ``cifar-100-binary-part*.tar.gz`` in the same layout are
    joined instead, and ``description`` says that they are a subset.

    Args:
        split: ``"train"`` or ``"test"``.
        data_dir: The data folder, or None for ``$CL_GEOMETRY_DATA`` and then the user's cache.
        full: Whether to ignore such parts, and download the official archive.

    Returns:
        ``Images`` of shape (n, 3, 32, 32), in 100 classes.

    Examples:
        >>> from cl_geometry.datasets import load_cifar100
        >>> load_cifar100("test", full=True)  # doctest: +SKIP
        Images(10,000 of CIFAR-100)
    """
    import pooch

    as_choice(split, "split", SPLITS)
    records, names, total = [], None, 0
    for path in _archives(data_dir, full):
        with reading(path, OFFICIAL.urls[0]):
            contents = _read(path)
            if path.name == Path(OFFICIAL.path).name and pooch.file_hash(path) != OFFICIAL.sha256:
                raise ValueError("its checksum is not the official archive's")
            own = {name: _records(contents, f"{name}.bin") for name in SPLITS}
            own_names = tuple(contents[_NAMES].decode().split())
            if len(own_names) != _CLASSES or own_names != (names or own_names):
                raise ValueError(f"its {_NAMES} does not list CIFAR-100's {_CLASSES} classes")
        records.append(own[split])
        names, total = own_names, total + sum(map(len, own.values()))
    images = np.concatenate([part[:, 2:] for part in records]).reshape(-1, 3, 32, 32)
    labels = np.concatenate([part[:, 1] for part in records]).astype(np.intp)
    description = "CIFAR-100" if total == _IMAGES else f"a {total:,}-image subset of CIFAR-100"
    return Images(images, labels, names or (), description)


def _archives(data_dir: Folder, full: bool) -> list[Path]:
    if official := find(data_dir, OFFICIAL.path):
        return [official]
    for folder in [] if full else data_folders(data_dir):
        if parts := sorted(folder.glob(_PARTS)):
            return parts
    return [download(OFFICIAL, data_dir)]


class _BoundedGzip(gzip.GzipFile):
    """A stream that bounds each read, as tarfile reads a long name at whatever size it declares."""

    def read(self, size: int | None = -1) -> bytes:
        _require_size(size or 0)
        return super().read(size)


def _require_size(size: int) -> None:
    if not 0 <= size <= _IMAGES * _RECORD:
        raise ValueError("a member declares more bytes than all of CIFAR-100 has")


def _read(path: Path) -> _Contents:
    """Read the members that are needed into memory. Nothing is extracted to the disk."""
    wanted, contents = {"train.bin", "test.bin", _NAMES}, {}
    with _BoundedGzip(path) as stream, tarfile.open(fileobj=stream, mode="r:") as archive:
        for member in archive:
            name = PurePosixPath(member.name).name
            _require_size(member.size)
            if name in wanted and member.isfile() and (file := archive.extractfile(member)):
                contents[name] = file.read()
        while stream.read(2**20):  # gzip checks its CRC at the end
            pass
    if missing := sorted(wanted - contents.keys()):
        raise ValueError(f"it has no {missing[0]}, so it is not CIFAR-100's binary version")
    return contents


def _records(contents: _Contents, name: str) -> NDArray[np.uint8]:
    if not contents[name] or len(contents[name]) % _RECORD:
        raise ValueError(f"its {name} is not a whole number of {_RECORD:,}-byte records")
    records = np.frombuffer(contents[name], np.uint8).reshape(-1, _RECORD)
    if records[:, 0].max() >= _COARSE_CLASSES or records[:, 1].max() >= _CLASSES:
        raise ValueError(f"its {name} has labels that CIFAR-100 does not")
    return records
