"""A pretrained image model from the Hugging Face hub or a folder, as a function of pixels."""

import hashlib
import inspect
import json
import os
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor, nn
from torch.nn.functional import interpolate

from cl_geometry.training.loop import seeded
from cl_geometry.training.split import as_batch, digest_of, embedded

_IMAGES_AT_ONCE = 32
_CPU = torch.device("cpu")


class FrozenModel:
    """The model, with its own treatment of colours and its own pooling.

    Attributes:
        digests: Digests of the ``weights`` and of the ``settings``, which are the model's buffers
            and the files that configure it and its processor.
    """

    def __init__(self, name: str, size: int, device: torch.device) -> None:
        self.name, self.size = name, size
        network, absent, processor, files = _loaded(name)
        self.network = network.to(device, torch.float32).eval().requires_grad_(False)
        self.digests = _digests(network, files)
        self.mixing, self.offset = (part.to(device) for part in _colour_map(processor, name))
        # A whole CLIP or SigLIP checkpoint has a method of its own for its image tower.
        self.forward = getattr(network, "get_image_features", network.forward)
        # Some transformers take a size other than their own only when they are told to.
        resizes = "interpolate_pos_encoding" in inspect.signature(self.forward).parameters
        self.options = {"interpolate_pos_encoding": True} if resizes else {}
        if hasattr(network.config, "mask_ratio"):
            network.config.mask_ratio = 0.0  # A masked autoencoder would hide patches at random.
        state = network.state_dict()
        self.has_class_token = any("cls_token" in key for key in state)
        # A weight that the checkpoint lacks is random. As NaN, it shows wherever it is used.
        for key in absent:
            if state[key].is_floating_point():
                state[key].fill_(torch.nan)
        self._require_repeatable(absent)

    def features(self, images: NDArray[Any]) -> NDArray[np.float32]:
        return self._seeded(images, 0)

    def _seeded(self, images: NDArray[Any], seed: int) -> NDArray[np.float32]:
        with seeded(self.offset.device, seed):  # ViT-MAE shuffles patches even if it hides none.
            return embedded(self._pooled, images, _IMAGES_AT_ONCE)

    def _pooled(self, images: NDArray[Any]) -> Tensor:
        pixels = as_batch(images.copy(), self.offset).to(self.offset)
        pixels = interpolate(pixels, self.size, mode="bicubic", antialias=True)
        pixels = pixels.clamp(0, 1).expand(-1, 3, -1, -1)
        pixels = (pixels[:, :, None] * self.mixing).sum(dim=1) + self.offset
        try:
            output = self.forward(pixel_values=pixels, **self.options)
        except (RuntimeError, TypeError, ValueError) as error:
            message = f"the model {self.name!r} fails on images of {self.size} pixels: {error}"
            raise ValueError(message) from error
        pooled: Tensor | None = getattr(output, "pooler_output", None)
        if pooled is not None and not pooled.isnan().all() and not _has_tanh_pooler(self.network):
            return pooled.flatten(1)
        states: Tensor = output.last_hidden_state
        if states.ndim == 4:
            return states.mean(dim=(2, 3))
        return states[:, 0] if self.has_class_token else states.mean(dim=1)

    def _require_repeatable(self, absent: list[str]) -> None:
        image = np.random.default_rng(0).random((1, 3, 8, 8))
        features = self._seeded(image, 0)
        if not np.isfinite(features).all():
            cause = f": its checkpoint lacks weights, such as {absent[0]}" if absent else ""
            raise ValueError(f"the model {self.name!r} gives no finite features{cause}")
        if not agree(features, self._seeded(image, 1)):
            raise ValueError(f"the model {self.name!r} gives one image other features each time")


def agree(features: NDArray[Any], others: NDArray[Any]) -> bool:
    """Say whether two extractions differ by no more than a GPU's rounding."""
    if features.shape != others.shape:
        return False
    return bool(np.linalg.norm(features - others) <= 5e-3 * np.linalg.norm(others))


def _has_tanh_pooler(network: nn.Module) -> bool:
    """Recognise ViT's pooler, a head for its pretraining that its own classifiers leave out."""
    return isinstance(getattr(getattr(network, "pooler", None), "activation", None), nn.Tanh)


def _colour_map(processor: Any, name: str) -> tuple[Tensor, Tensor]:
    """Measure what the processor does to a pixel, as a matrix that mixes channels and an offset.

    Images of one colour pass through resizing and cropping unchanged. Black and the three
    primaries then give the rescaling, the normalisation and the order of the channels, whatever
    the processor calls them. A fifth colour checks that it does nothing else.
    """
    colours = (0, 0, 0), (255, 0, 0), (0, 255, 0), (0, 0, 255), (51, 102, 204)
    images = [Image.new("RGB", (64, 64), colour) for colour in colours]
    pixels = processor(images=images, return_tensors="pt").get("pixel_values", torch.empty(0))
    if pixels.ndim == 4 and len(pixels) == len(colours):
        centres = pixels[:, :, pixels.shape[2] // 2, pixels.shape[3] // 2].float()
        offset, mixing = centres[0], centres[1:4] - centres[0]
        if agree((torch.tensor(colours[4]) / 255 @ mixing + offset).numpy(), centres[4].numpy()):
            return mixing[..., None, None], offset[:, None, None]
    raise ValueError(
        f"the model {name!r} has a processor, {type(processor).__name__}, that does more than "
        "resize an image and scale its colours; compute its features yourself, and pass them as "
        "the inputs"
    )


def _digests(network: nn.Module, files: list[dict[str, Any]]) -> dict[str, str]:
    def digest(tensors: Any) -> str:
        return digest_of(*(value.cpu().numpy().ravel() for value in tensors if value.numel()))

    # The buffers that are saved are statistics. The others are tables that follow from the files.
    saved = network.state_dict()
    buffers = digest(value for key, value in network.named_buffers() if key in saved)
    unrelated = "_commit_hash", "_name_or_path", "transformers_version"
    settings = [{key: file[key] for key in file if key not in unrelated} for file in files]
    text = json.dumps([buffers, settings], sort_keys=True)
    return {
        "weights": digest(network.parameters()),
        "settings": hashlib.sha256(text.encode()).hexdigest()[:12],
    }


def _loaded(name: str) -> tuple[Any, list[str], Any, list[dict[str, Any]]]:
    """Load the network, the names of the weights that it lacks, its processor and their files."""
    try:
        from transformers import AutoImageProcessor, AutoModel
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            'features need transformers: in a clone of cl_geometry, run pip install ".[features]"',
            name="transformers",
        ) from error
    # Before torch 2.10, a .bin file could run code even with weights_only (CVE-2026-24747).
    only_safetensors = torch.__version__ < "2.10"
    try:
        # A layer that the checkpoint lacks starts at random, and must not change the digest. For a
        # model with only .bin weights, transformers would ask the hub to publish a conversion.
        with seeded(_CPU, 0), patch.dict(os.environ, DISABLE_SAFETENSORS_CONVERSION="1"):
            network, loading = AutoModel.from_pretrained(
                name,
                use_safetensors=only_safetensors or None,
                weights_only=True,
                trust_remote_code=False,
                output_loading_info=True,
            )
        if network.main_input_name == "pixel_values" or _has_image_tower(network):
            processor = AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
            files = network.config.get_config_dict(name), processor.get_image_processor_dict(name)
            return network, sorted(loading["missing_keys"]), processor, [file[0] for file in files]
    except Exception as error:  # the hub's client and the weights' reader have errors of their own
        message = f"cannot load the model {name!r} from a folder or the hub: {error}"
        raise OSError(message + " (.bin weights need torch 2.10)" * only_safetensors) from error
    raise ValueError(f"the model {name!r} is no image model: it takes {network.main_input_name}")


def _has_image_tower(network: nn.Module) -> bool:
    return hasattr(network, "get_image_features") and hasattr(network, "get_text_features")
