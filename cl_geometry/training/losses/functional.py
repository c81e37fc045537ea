"""``weighted_infonce``: the loss for any weights."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from cl_geometry.core.weights.lazy import as_weights
from cl_geometry.core.weights.matrix import require_square
from cl_geometry.training.losses.batch import Batch, as_temperature
from cl_geometry.training.losses.log_weights import log_weights_of
from cl_geometry.training.losses.points import as_views
from cl_geometry.training.losses.report import Monitor


def weighted_infonce(
    z: Tensor, W: Any, metric: str = "cosine", temperature: float | Tensor = 0.1
) -> Tensor:
    """Compute the weighted InfoNCE loss of a tensor, for any weights.

        L = mean over anchors i of  -Σ_j p_ij log q_ij
        p_ij = w_ij / Σ_k w_ik,   q_ij = exp(s_ij / τ) / Σ_k exp(s_ik / τ)

    The sums leave out sample i itself, and an anchor is a row with a positive weight.

    Args:
        z: The embeddings, of shape (n, d) or (batch, views, d). They need not be normalised.
        W: ``Weights``, or a dense or sparse square matrix. With views, it has a row for each
            sample, or one for each view of each: view 1 of all samples, then view 2. No gradient
            flows into it.
        metric: The similarity s: ``"cosine"``, or ``"euclidean"`` for minus the squared distance.
        temperature: The temperature τ, which may be a tensor of one number.

    Returns:
        L, as a scalar tensor of at least float32 precision.

    Examples:
        >>> import torch
        >>> from cl_geometry.training import weighted_infonce
        >>> W = clg.weights.supcon(["a", "a", "b", "b"])
        >>> weighted_infonce(torch.eye(2)[[0, 0, 1, 1]], W, temperature=1)
        tensor(0.5514)
    """
    z = as_views(z)
    view_by_view = z.transpose(0, 1).flatten(0, 1)
    batch = Batch.of(view_by_view, metric, as_temperature(temperature), Monitor())
    if isinstance(W, Tensor) and W.layout == torch.strided and not W.is_complex():
        require_square(W.shape, "W")
        if len(W) == len(batch.x):
            return batch.loss(W.detach(), scheme=None)
    return _loss_through_the_core(batch, W, *z.shape[:2])  # type: ignore[no-any-return]


@torch.compiler.disable  # type: ignore[untyped-decorator]
def _loss_through_the_core(batch: Batch, W: Any, samples: int, views: int) -> Tensor:
    weights = as_weights(W)
    if len(weights) not in (samples, samples * views):
        rows = f" in {views} views, so W needs {samples} or {samples * views} rows" * (views > 1)
        raise ValueError(f"z has {samples} samples{rows}, but W has {len(weights)}")
    if len(weights) < samples * views:
        weights = weights[np.tile(np.arange(samples), views)]
    return batch.loss_with(log_weights_of(weights, batch.x.detach()))
