"""``weighted_infonce``: the loss for any weights."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from cl_geometry.base.arguments import as_choice
from cl_geometry.core.problem.similarity import METRICS
from cl_geometry.core.weights.matrix import require_square
from cl_geometry.core.weights.one_tower import as_one_tower
from cl_geometry.core.weights.scheme import LabelKind
from cl_geometry.core.weights.towers.two_towers import TwoTowerWeights
from cl_geometry.training.losses.batch import Batch, Rivalry
from cl_geometry.training.losses.embeddings import as_towers, as_views
from cl_geometry.training.losses.labels import LabelReader
from cl_geometry.training.losses.late_checks import LateChecks
from cl_geometry.training.losses.log_weights import between_towers
from cl_geometry.training.losses.report import Monitor
from cl_geometry.training.losses.step import Step, as_temperature, step_of

GROUPS = LabelReader(LabelKind.CLASS, "within")
_CHECKS = LateChecks()  # A function has no state, so its calls share the checks that are late.


def weighted_infonce(
    z: Tensor | tuple[Tensor, Tensor],
    W: Any,
    metric: str = "cosine",
    temperature: float | Tensor = 0.1,
    *,
    within: Any = None,
) -> Tensor:
    """Compute the weighted InfoNCE loss of a tensor, for any weights.

        L = mean over anchors i of  -Σ_j p_ij log q_ij
        p_ij = w_ij / Σ_k w_ik,   q_ij = exp(s_ij / τ) / Σ_k exp(s_ik / τ)

    The sums leave out sample i itself, and an anchor is a row with a positive weight. The
    weights of two towers bring their own loss, as ``weights.two_tower`` describes it.

    Args:
        z: The embeddings, of shape (n, d) or (batch, views, d). They need not be normalised.
            For the weights of two towers, they are a pair (u, v) of shapes (m, d) and (n, d).
        W: ``Weights``, or a dense or sparse square matrix. With views, it has a row for each
            sample, or one for each view of each: view 1 of all samples, then view 2. No gradient
            flows into it.
        metric: The similarity s: ``"cosine"``, or ``"euclidean"`` for minus the squared distance.
        temperature: The temperature τ, which may be a tensor of one number.
        within: For one tower, the group of each sample. An anchor's candidates are then those of
            its own group.

    Returns:
        L, as a scalar tensor of at least float32 precision.

    Examples:
        >>> import torch
        >>> from cl_geometry.training import weighted_infonce
        >>> W = clg.weights.supcon(["a", "a", "b", "b"])
        >>> weighted_infonce(torch.eye(2)[[0, 0, 1, 1]], W, temperature=1)
        tensor(0.5514)
    """
    parts, metric = as_parts(z, W, metric, within), as_choice(metric, "metric", METRICS)
    return loss_of_weights(
        list(parts.values()), W, metric, as_temperature(temperature), Monitor(_CHECKS), within
    )


def as_parts(z: Any, W: Any, metric: str, within: Any) -> dict[str, Tensor]:
    """Check that z suits W, and return it by name: as (batch, views, d), or as two towers."""
    is_pair = isinstance(z, (tuple, list)) and len(z) == 2 and isinstance(z[0], Tensor)
    if not isinstance(W, TwoTowerWeights):
        if is_pair:
            raise TypeError(
                "z is a pair (u, v), but W is not the weights of two towers; pass "
                "weights.two_tower(matrix), or for two views of one tower torch.stack(z, dim=1)"
            )
        return {"z": as_views(z)}
    if not isinstance(z, (tuple, list)) or len(z) != 2:
        raise TypeError(
            f"W has two towers, so z must be a pair of tensors (u, v), got {type(z).__name__}"
        )
    if within is not None:
        raise ValueError("within groups one tower; for two, pass candidates= to weights.two_tower")
    if metric == "euclidean":
        raise ValueError("two towers take only metric='cosine', got 'euclidean'")
    return dict(zip("uv", as_towers(*z), strict=True))


def loss_of_weights(
    parts: list[Tensor],
    W: Any,
    metric: str,
    temperature: float | Tensor,
    monitor: Monitor,
    within: Any,
) -> Tensor:
    """Compute the loss of one process's checked embeddings."""
    if isinstance(W, TwoTowerWeights):
        step = step_of(Batch(parts, metric, temperature, W.direction, W.bias), monitor)
        return loss_of_towers(step, W)  # type: ignore[no-any-return]
    samples, views = parts[0].shape[:2]
    groups = None if within is None else GROUPS.rows(within, samples).rows.repeat(views, 1)
    rows = parts[0].transpose(0, 1).flatten(0, 1)
    step = step_of(Batch([rows], metric, temperature, rivalry=Rivalry(within=groups)), monitor)
    if isinstance(W, Tensor) and W.layout == torch.strided and not W.is_complex():
        require_square(W.shape, "W")
        if len(W) == samples * views:
            return step.loss("matrix", W.detach())
    return _loss_through_the_core(step, W, samples, views)  # type: ignore[no-any-return]


@torch.compiler.disable  # type: ignore[untyped-decorator]
def loss_of_towers(step: Step, W: TwoTowerWeights) -> Tensor:
    rows, columns = map(len, step.batch.parts)
    if W.shape != (rows, columns):
        raise ValueError(f"u has {rows} rows and v has {columns}, but W has shape {W.shape}")
    return step.loss_with(between_towers(W, step.like()))


@torch.compiler.disable  # type: ignore[untyped-decorator]
def _loss_through_the_core(step: Step, W: Any, samples: int, views: int) -> Tensor:
    weights = as_one_tower(W)
    if len(weights) not in (samples, samples * views):
        rows = f" in {views} views, so W needs {samples} or {samples * views} rows" * (views > 1)
        raise ValueError(f"z has {samples} samples{rows}, but W has {len(weights)}")
    if len(weights) < samples * views:
        weights = weights[np.tile(np.arange(samples), views)]
    return step.loss_of(weights)
