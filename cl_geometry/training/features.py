"""A frozen model's features of images, extracted once and kept in parts."""

import functools
import hashlib
import json
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import filelock
import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from cl_geometry.base.arguments import as_integer, as_numbers
from cl_geometry.base.budget import progress_bar
from cl_geometry.base.wording import brief
from cl_geometry.datasets.files import Folder, user_cache
from cl_geometry.io.atomic import atomic_write
from cl_geometry.io.numpy_files import read_npy, size_of
from cl_geometry.io.refusal import parsing, reading
from cl_geometry.training import processes
from cl_geometry.training.frozen_model import FrozenModel
from cl_geometry.training.headers import differences, version_of
from cl_geometry.training.split import as_batch, digest_of, in_mode

ModelName: TypeAlias = str | os.PathLike[str] | bool | None
"""A model's hub name or folder. True is the default model, and False or None is no model."""

DEFAULT_MODEL = "facebook/dinov2-small"
FORMAT, VERSION = "cl_geometry.features", 1
_SIZE = 84
_HEADER = "features.json"
_PART_IMAGES = 512  # A killed extraction loses at most this many. The format fixes it.


def frozen_features(
    images: Any,
    model: str | os.PathLike[str] = DEFAULT_MODEL,
    *,
    size: int = _SIZE,
    cache: Folder = None,
    device: str | torch.device = "auto",
    progress: bool = True,
) -> NDArray[np.float32]:
    """Compute a pretrained model's features of images, or read them from its cache.

    A feature is the last layer's class token, or its mean over positions if the model has no such
    token. An extraction that was stopped goes on from its last 512 images.

    Args:
        images: The images, of shape (n, 1 or 3, height, width), as ``uint8`` or within [0, 1].
        model: The Hugging Face hub name or the folder of an image model that transformers loads,
            with safetensors weights.
        size: The height and width in pixels to which each image is resized.
        cache: The folder that keeps the features. By default each model, size and set of images
            has its own in the user's cache.
        device: A torch device, or ``"auto"`` for a GPU if there is one.
        progress: Whether to show a progress bar on stderr.

    Returns:
        A row for each image, as float32 of shape (n, the model's width).

    Raises:
        OSError: The model cannot be fetched or read.
        ValueError: ``cache`` holds the features of another model, size or set of images.

    Examples:
        >>> from cl_geometry.datasets import load_cifar100
        >>> from cl_geometry.training import frozen_features
        >>> frozen_features(load_cifar100("test").images[:10]).shape  # doctest: +SKIP
        (10, 384)
    """
    size, name = as_integer(size, "size"), os.fspath(model)
    return _features(images, name, size, _loader(name, size, device), cache, progress)


def _loader(name: str, size: int, device: str | torch.device) -> Callable[[], FrozenModel]:
    """Return a function that loads the model once, as a full cache may need none."""
    return functools.cache(lambda: FrozenModel(name, size, processes.start(device)))


def _features(
    images: Any,
    name: str,
    size: int,
    load: Callable[[], FrozenModel],
    cache: Folder,
    progress: bool,
) -> NDArray[np.float32]:
    images, is_local = _as_images(images), os.path.isdir(name)
    source = {
        "model": str(Path(name).resolve()) if is_local else name,
        "size": size,
        "images": f"{images.shape}, {digest_of(images)}",
    }
    own_name = hashlib.sha256(json.dumps(source).encode()).hexdigest()[:16]
    folder = user_cache() / "features" / own_name if cache is None else Path(cache).expanduser()
    kept = _Cache(folder, len(images))
    kept.require_same(source)
    if kept.missing() or is_local:  # a folder's weights may have been replaced since
        frozen = load()
        kept.require_same(source := source | {"weights": frozen.digest()})
        if kept.missing():
            kept.fill(source, frozen, images, progress and processes.rank() == 0)
    return kept.read()


def features_of_splits(
    images: dict[str, Any], model: str, cache: Folder, device: str | torch.device, progress: bool
) -> dict[str, NDArray[np.float32]]:
    """Compute each split's features, and keep them in a folder of its name under ``cache``."""
    folders = {name: None if cache is None else Path(cache, name) for name in images}
    load = _loader(model, _SIZE, device)
    return {
        name: _features(own, model, _SIZE, load, folders[name], progress)
        for name, own in images.items()
    }


def require_head(encoder: nn.Module, features: NDArray[np.float32], model: str) -> None:
    try:
        with in_mode(encoder, training=False):
            encoder(as_batch(features[:2].copy(), next(encoder.parameters(), torch.empty(0))))
    except RuntimeError as error:
        wanted = f"(batch, {features.shape[1]})"
        raise ValueError(f"encoder must take {model}'s features, as {wanted}: {error}") from error


def chosen_model(features: ModelName, cache: Folder) -> str | None:
    """Return the name of the model that a run's ``features`` asks for, if any."""
    if features is None or features is False:
        if cache is not None:
            raise ValueError("a feature cache is given, but no model for features: give both")
        return None
    if features is not True and not isinstance(features, str | os.PathLike):
        raise TypeError(
            f"features must be a model's name or folder, or True; got {brief(features)}"
        )
    return DEFAULT_MODEL if features is True else os.fspath(features)


def _as_images(images: Any) -> NDArray[Any]:
    array = as_numbers(images, "images")
    if array.ndim != 4 or array.shape[1] not in (1, 3) or not array.size:
        raise ValueError(f"features need images of shape (n, 1 or 3, h, w), got {array.shape}")
    if array.dtype != np.uint8 and not 0 <= array.min() <= array.max() <= 1:
        raise ValueError(
            "features need images as uint8 or within [0, 1], not yet normalised; these are "
            f"{array.dtype} from {array.min():g} to {array.max():g}"
        )
    return array


@dataclass(frozen=True)
class _Cache:
    """A header that names the features' source, and a file for each part that is done."""

    folder: Path
    count: int

    def parts(self) -> dict[Path, slice]:
        return {
            self.folder / f"{start:09}.npy": slice(start, min(start + _PART_IMAGES, self.count))
            for start in range(0, self.count, _PART_IMAGES)
        }

    def missing(self) -> dict[Path, slice]:
        """List the parts to extract. A file with no header beside it is of unknown origin."""
        known = (self.folder / _HEADER).exists()
        return {path: rows for path, rows in self.parts().items() if not (known and path.exists())}

    def require_same(self, source: dict[str, Any]) -> None:
        if not (path := self.folder / _HEADER).exists():
            return
        with reading(path, remedy=f"; delete {self.folder}"), parsing("header of features"):
            version_of(stored := json.loads(path.read_bytes()), FORMAT, VERSION)
        if changes := differences(stored, source):
            raise ValueError(
                f"{self.folder} holds other features ({changes}); choose another cache, or "
                "delete that one"
            )

    def fill(
        self, source: dict[str, Any], model: FrozenModel, images: NDArray[Any], progress: bool
    ) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        # Another process that wants the same features waits here, and then finds them done.
        with filelock.FileLock(self.folder / ".lock"):
            self.require_same(source)
            if not (header := self.folder / _HEADER).exists():
                if strays := [path for path in self.parts() if path.exists()]:
                    raise ValueError(
                        f"{strays[0]} has no {_HEADER} beside it; choose another cache"
                    )
                with atomic_write(header) as file:
                    file.write(json.dumps({"format": FORMAT, "version": VERSION} | source).encode())
            parts = self.missing().items()
            for path, rows in progress_bar(parts, "features", disable=not progress, delay=1):
                features = model.features(images[rows])
                with atomic_write(path) as file:
                    np.save(file, features, allow_pickle=False)

    def read(self) -> NDArray[np.float32]:
        blocks: list[NDArray[np.float32]] = []
        for path, rows in self.parts().items():
            with reading(path, remedy="; delete it to extract it again"), path.open("rb") as file:
                blocks.append(read_npy(file, size_of(file)))
                expected = rows.stop - rows.start, *blocks[0].shape[-1:]
                if blocks[-1].shape != expected or blocks[-1].dtype != np.float32:
                    raise ValueError(
                        f"it does not hold the float32 features of {expected[0]} images"
                    )
        return np.concatenate(blocks)
