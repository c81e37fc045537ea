"""A pretrained image model from the Hugging Face hub or a folder, as a function of pixels."""

import inspect
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import interpolate

from cl_geometry.training.loop import seeded
from cl_geometry.training.split import as_batch, digest_of, embedded

_IMAGES_AT_ONCE = 32


class FrozenModel:
    """The model, with the resizing and the normalisation that it expects."""

    def __init__(self, name: str, size: int, device: torch.device) -> None:
        self.name, self.size = name, size
        network, preprocessing = _loaded(name)
        self.network = network.to(device, torch.float32).eval().requires_grad_(False)
        self.mean, self.spread = (
            torch.tensor(preprocessing.get(key, usual), device=device).view(-1, 1, 1)
            for key, usual in (("image_mean", 0.0), ("image_std", 1.0))
        )
        self.has_class_token = any("cls_token" in name for name in network.state_dict())
        # Some transformers take a size other than their own only when they are told to.
        resizes = "interpolate_pos_encoding" in inspect.signature(network.forward).parameters
        self.options = {"interpolate_pos_encoding": True} if resizes else {}

    def digest(self) -> str:
        return digest_of(*(value.cpu().numpy().ravel() for value in self.network.parameters()))

    def features(self, images: NDArray[Any]) -> NDArray[np.float32]:
        return embedded(self._pooled, images, _IMAGES_AT_ONCE)

    def _pooled(self, images: NDArray[Any]) -> Tensor:
        pixels = as_batch(images.copy(), self.mean).to(self.mean)
        pixels = interpolate(pixels, self.size, mode="bicubic", antialias=True)
        pixels = (pixels.clamp(0, 1).expand(-1, 3, -1, -1) - self.mean) / self.spread
        try:
            states: Tensor = self.network(pixel_values=pixels, **self.options).last_hidden_state
        except (RuntimeError, ValueError) as error:
            message = f"the model {self.name!r} fails on images of {self.size} pixels: {error}"
            raise ValueError(message) from error
        if states.ndim == 4:
            return states.mean(dim=(2, 3))
        return states[:, 0] if self.has_class_token else states.mean(dim=1)


def _loaded(name: str) -> tuple[Any, dict[str, Any]]:
    try:
        from transformers import AutoModel
        from transformers.image_processing_base import ImageProcessingMixin
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            'features need transformers: in a clone of cl_geometry, run pip install ".[features]"',
            name="transformers",
        ) from error
    try:
        # A layer that the checkpoint lacks starts at random, and must not change the digest.
        with seeded(torch.device("cpu"), 0):
            network = AutoModel.from_pretrained(name, use_safetensors=True, trust_remote_code=False)
        if network.main_input_name == "pixel_values":
            return network, ImageProcessingMixin.get_image_processor_dict(name)[0]
    except Exception as error:  # the hub's client and the weights' reader have errors of their own
        message = f"cannot load the model {name!r} from a folder or the hub: {error}"
        raise OSError(message) from error
    raise ValueError(f"the model {name!r} is no image model: it takes {network.main_input_name}")
