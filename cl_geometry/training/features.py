"""A frozen model's features of images, extracted once and then read from a cache."""

import functools
import logging
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from cl_geometry.base.arguments import as_integer, as_numbers
from cl_geometry.base.wording import brief
from cl_geometry.datasets.files import Folder
from cl_geometry.training import processes
from cl_geometry.training.feature_cache import FeatureCache
from cl_geometry.training.frozen_model import FrozenModel
from cl_geometry.training.split import as_batch, digest_of, in_mode

ModelName: TypeAlias = str | os.PathLike[str] | bool | None
"""A model's hub name or folder. True is the default model, and False or None is no model."""

DEFAULT_MODEL = "facebook/dinov2-small"
_SIZE = 84

logger = logging.getLogger(__name__)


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

    Each image is resized, and its colours are treated as the model's own processor treats them. A
    feature is the model's own pooled output. Failing that, it is the last layer's class token, or
    its mean over positions. An extraction that was stopped goes on from its last 512 images.

    Args:
        images: The images, of shape (n, 1 or 3, height, width), as ``uint8`` or within [0, 1].
        model: The Hugging Face hub name or the folder of an image model that transformers loads,
            or of a whole CLIP or SigLIP checkpoint.
        size: The height and width in pixels to which each image is resized.
        cache: The folder that keeps the features. By default each model, size and set of images
            has its own in the user's cache.
        device: A torch device, or ``"auto"`` for a GPU if there is one.
        progress: Whether to show a progress bar on stderr.

    Returns:
        A row for each image, as float32 of shape (n, the model's width).

    Raises:
        OSError: The model cannot be fetched or read.
        ValueError: ``cache`` holds the features of another model, size or set of images, or the
            model's own features cannot be reproduced.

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
    kept = FeatureCache.at(cache, source, len(images))
    kept.require_same(source)
    # A folder's files may have been replaced since, and a hub model's are taken to stay.
    is_done = not is_local and not kept.missing()
    if is_done and not (kept.is_unchecked() and _can_be_checked(name, load)):
        return kept.read()
    frozen = load()
    source |= frozen.digests
    kept = kept.checked(source, frozen, images)
    if cache is None and kept.differences(source):
        kept = FeatureCache.at(None, source, len(images))
    kept.require_same(source)
    if kept.missing():
        kept.fill(source, frozen, images, progress and processes.rank() == 0)
    return kept.read()


def _can_be_checked(name: str, load: Callable[[], FrozenModel]) -> bool:
    """Say whether to compare a finished cache at version 1 with its model before it is read."""
    if name == DEFAULT_MODEL:  # Both versions hold the same features of this model.
        return False
    try:
        load()
    except (ModuleNotFoundError, OSError) as error:
        logger.warning("the cached features were not compared with the model's own: %s", error)
        return False
    return True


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
