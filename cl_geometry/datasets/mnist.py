"""MNIST, by Yann LeCun, Corinna Cortes and Christopher Burges, from its IDX files."""

import gzip
import hashlib
import math
import struct
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cl_geometry.base.arguments import as_choice
from cl_geometry.datasets.files import Folder, Source, download, find
from cl_geometry.datasets.images import SPLITS, Images
from cl_geometry.io.refusal import reading

MIRRORS = (
    "https://storage.googleapis.com/cvdf-datasets/mnist/",
    "https://ossci-datasets.s3.amazonaws.com/mnist/",
)
PREFIXES, SIZES = {"train": "train", "test": "t10k"}, {"train": 60_000, "test": 10_000}
_SHA256 = {  # Each file has the hash of the official .gz, and then that of its unpacked content.
    "train-images-idx3-ubyte": (
        "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609",
        "ba891046e6505d7aadcbbe25680a0738ad16aec93bde7f9b65e87a2fc25776db",
    ),
    "train-labels-idx1-ubyte": (
        "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c",
        "65a50cbbf4e906d70832878ad85ccda5333a97f0f4c3dd2ef09a8a9eef7101c5",
    ),
    "t10k-images-idx3-ubyte": (
        "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6",
        "0fa7898d509279e482958e8ce81c8e77db3f2f8254e26661ceb7762c4d494ce7",
    ),
    "t10k-labels-idx1-ubyte": (
        "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6",
        "ff7bcfd416de33731a308c3f266cc351222c34898ecbeaf847f06e48f7ec33f2",
    ),
}
_GZIP_MAGIC, _UNSIGNED_BYTES = b"\x1f\x8b", 0x08


def load_mnist(split: str = "train", data_dir: Folder = None) -> Images:
    """Read MNIST, and download it if it is missing.

    Args:
        split: ``"train"`` for 60,000 digits, or ``"test"`` for 10,000.
        data_dir: The data folder, or None for ``$CL_GEOMETRY_DATA`` and then the user's cache.

    Returns:
        ``Images`` of shape (n, 1, 28, 28), with the digits as labels.

    Examples:
        >>> from cl_geometry.datasets import load_mnist
        >>> load_mnist("test").images.shape  # doctest: +SKIP
        (10000, 1, 28, 28)
    """
    prefix, size = PREFIXES[as_choice(split, "split", SPLITS)], SIZES[split]
    images = _load(f"{prefix}-images-idx3-ubyte", (size, 28, 28), data_dir)
    labels = _load(f"{prefix}-labels-idx1-ubyte", (size,), data_dir)
    return Images(images[:, None], labels.astype(np.intp), tuple("0123456789"), "MNIST")


def _load(name: str, shape: tuple[int, ...], data_dir: Folder) -> NDArray[np.uint8]:
    packed, unpacked = _SHA256[name]
    source = Source(f"mnist/{name}.gz", tuple(f"{url}{name}.gz" for url in MIRRORS), packed)
    path = find(data_dir, source.path, f"mnist/{name}") or download(source, data_dir)
    with reading(path, source.urls[0]):
        return _read_idx(path, shape, unpacked)


def _read_idx(path: Path, shape: tuple[int, ...], sha256: str) -> NDArray[np.uint8]:
    header = struct.pack(f">2x2B{len(shape)}I", _UNSIGNED_BYTES, len(shape), *shape)
    size = len(header) + math.prod(shape)
    with path.open("rb") as file:
        packed = file.read(2) == _GZIP_MAGIC  # a browser may unpack it and keep the name
        file.seek(0)
        content = (gzip.GzipFile(fileobj=file) if packed else file).read(size + 1)
    if not header.startswith(content[: len(header)]):
        raise ValueError(f"it is no IDX file of {' × '.join(f'{n:,}' for n in shape)} bytes")
    if len(content) < size:
        raise ValueError(f"it is truncated, with {len(content):,} of {size:,} bytes")
    if hashlib.sha256(content).hexdigest() != sha256:
        raise ValueError("its checksum is not MNIST's, so it is damaged or of another data set")
    return np.frombuffer(content, np.uint8, offset=len(header)).reshape(shape).copy()
