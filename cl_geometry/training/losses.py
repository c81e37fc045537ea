"""Loss modules for class labels."""

import warnings
from typing import Any

import torch
from torch import Tensor, nn

from cl_geometry.core.similarity import Similarity
from cl_geometry.core.weights.constructors import as_epsilon
from cl_geometry.core.weights.labels import encode_labels
from cl_geometry.core.weights.schemes import SameClass
from cl_geometry.training.infonce import batch_loss


class _ClassLoss(nn.Module):
    def __init__(self, epsilon: float, temperature: float, metric: str) -> None:
        super().__init__()
        self._scheme, self._similarity = SameClass(epsilon), Similarity.checked(metric, temperature)
        self._warned = False

    def forward(self, z: Tensor, labels: Any) -> Tensor:
        """``z`` is (batch, d) or (batch, views, d), with one hashable label for each sample."""
        if not isinstance(z, Tensor):
            raise TypeError(f"z must be a tensor, got {type(z).__name__}")
        if z.ndim not in (2, 3):
            raise ValueError(f"z must be (batch, d) or (batch, views, d), got {tuple(z.shape)}")
        _, class_index = encode_labels(labels)
        if len(class_index) != len(z):
            raise ValueError(f"z has {len(z)} samples, but labels has {len(class_index)}")
        views = z.shape[1] if z.ndim == 3 else 1
        ids = torch.as_tensor(class_index, device=z.device).repeat_interleave(views)
        loss, anchors = batch_loss(z.flatten(0, -2), ids[:, None], self._scheme, self._similarity)
        if not self._warned and not anchors:
            self._warned = True
            warnings.warn("the batch has no positive pair, so its loss is 0", stacklevel=1)
        return loss


class SupConLoss(_ClassLoss):
    """The supervised contrastive loss: ``weighted_infonce`` with ``weights.supcon``.

    >>> z = torch.tensor([[1.0, 0], [1, 0], [0, 1], [0, 1]])
    >>> SupConLoss(temperature=1)(z, [0, 0, 1, 1])
    tensor(0.5514)
    """

    def __init__(self, temperature: float = 0.1, metric: str = "cosine") -> None:
        super().__init__(0.0, temperature, metric)


class SoftSupConLoss(_ClassLoss):
    """SupCon with weight ``epsilon`` between classes: ``weights.soft_supcon``."""

    def __init__(
        self, epsilon: float = 0.01, temperature: float = 0.1, metric: str = "cosine"
    ) -> None:
        super().__init__(as_epsilon(epsilon), temperature, metric)
