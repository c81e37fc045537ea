"""``ListwiseLoss``: each query has candidates of its own, so there is no table of pairs."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cl_geometry.base.arguments import as_choice, as_rows
from cl_geometry.base.wording import name_rows
from cl_geometry.training.losses import ranks
from cl_geometry.training.losses.base_module import KernelLoss
from cl_geometry.training.losses.embeddings import as_floats, as_mask
from cl_geometry.training.losses.layout import Layout
from cl_geometry.training.losses.log_weights import moved
from cl_geometry.training.losses.precision import without_autocast
from cl_geometry.training.losses.softmax import left_out


class ListwiseLoss(KernelLoss):
    """The loss of queries that each rank a list of their own, as in distillation from a teacher.

        L = mean over anchors i of  -Σ_j p_ij log softmax_j(s(u_i, c_ij) / τ),   p_ij ∝ w_ij

    Call it as ``loss(u, candidates, weights)``. Its weights are those of ``weights.two_tower``
    with ``candidates``. If they are a teacher's softmax, ``last_batch.gap`` is the KL divergence
    from the teacher, which has the same gradient as L.

    Args:
        temperature: The temperature τ that divides the similarities. It may be a tensor or an
            ``nn.Parameter`` of one number.
        metric: The similarity s: ``"cosine"``, ``"dot"``, or ``"euclidean"`` for minus the
            squared distance.
        gather_distributed: Whether the batch is that of all ``torch.distributed`` ranks together.
            Their lists must then be of one length.
        learn_temperature: Whether log τ is a parameter of the module, starting at ``temperature``.

    Examples:
        >>> import torch
        >>> from cl_geometry.training import ListwiseLoss
        >>> e = torch.eye(6)
        >>> ListwiseLoss(temperature=1)(e[:3], torch.stack([e[:3], e[3:]], 1), [[1, 0]] * 3)
        tensor(0.3133)
    """

    def __init__(
        self,
        temperature: float | Tensor = 0.05,
        metric: str = "cosine",
        *,
        gather_distributed: bool = False,
        learn_temperature: bool = False,
    ) -> None:
        super().__init__(temperature, gather_distributed, learn_temperature)
        self.metric = as_choice(metric, "metric", ("cosine", "dot", "euclidean"))
        """The similarity, which is ``"cosine"``, ``"dot"`` or ``"euclidean"``."""

    def forward(
        self, u: Tensor, candidates: Tensor, weights: Any, *, exclude: Any = None
    ) -> Tensor:
        """Compute the loss of a batch of lists.

        Args:
            u: The queries, of shape (batch, d).
            candidates: Each query's list, of shape (batch, k, d).
            weights: The non-negative weight of each candidate, of shape (batch, k). A query whose
                weights are all zero is no anchor. No gradient flows into them.
            exclude: A boolean matrix of shape (batch, k), which is True for the candidates that
                are left out, such as the padding of a short list.

        Returns:
            The mean loss of the anchors, as a scalar tensor.
        """
        temperature = self._temperature_for_a_step()
        if self._gathers():
            gathered = ranks.gather(lambda: self._read(u, candidates, weights, exclude), [])
            (similarities,), (weights, exclude) = gathered.parts, gathered.constants
        else:
            parts, constants, _ = self._read(u, candidates, weights, exclude)
            similarities, weights, exclude = parts["u"], constants["weights"], constants["exclude"]
        if not len(similarities):
            raise ValueError("u must have at least one sample, got none")
        if isinstance(temperature, Tensor):
            temperature = temperature.reshape(()).to(similarities.dtype)
        with without_autocast(similarities.device):
            loss, summary = _loss_and_summary(similarities / temperature, weights, exclude)
        self._monitor.last = summary, Layout(len(weights), weights.shape[1], "rows"), False
        if not torch.compiler.is_compiling():
            self._monitor.checks.run()
            self._monitor.watch(summary, lambda: _check(weights))
        return loss

    def _read(self, u: Any, candidates: Any, weights: Any, exclude: Any) -> ranks.LocalBatch:
        u, candidates = as_floats(u, "u"), as_floats(candidates, "candidates", "(batch, k, d)")
        if candidates.ndim != 3 or (len(candidates), candidates.shape[2]) != tuple(u.shape):
            raise ValueError(
                f"candidates must have shape ({len(u)}, k, {u.shape[1]}), a list for each row of "
                f"u, got {tuple(candidates.shape)}"
            )
        if candidates.device != u.device:
            raise ValueError(f"u is on {u.device}, but candidates is on {candidates.device}")
        shape, meaning = tuple(candidates.shape[:2]), "an entry for each candidate of each list"
        weights = weights if isinstance(weights, Tensor) else torch.tensor(np.array(weights, float))
        if tuple(weights.shape) != shape:
            raise ValueError(
                f"weights must have shape {shape}, {meaning}, got {tuple(weights.shape)}"
            )
        if exclude is None:
            exclude = u.new_zeros(shape, dtype=torch.bool)
        else:  # Padding may hold anything, and must not reach the gradient of its query.
            exclude = as_mask(exclude, shape, meaning, u)
            candidates = candidates.masked_fill(exclude[..., None], 0)
        similarities = _similarities(u[:, None], candidates, self.metric)
        weights = moved(weights.detach(), u, similarities.dtype).masked_fill(exclude, 0)
        return ranks.LocalBatch({"u": similarities}, {"weights": weights, "exclude": exclude})

    def _settings(self) -> dict[str, object]:
        return super()._settings() | {"metric": self.metric}


def _similarities(u: Tensor, candidates: Tensor, metric: str) -> Tensor:
    """No matrix product is used, so neither autocast nor TF32 takes any digits."""
    if metric == "euclidean":
        return -(u - candidates).square().sum(dim=2)
    if metric == "cosine":
        u, candidates = _directions(u), _directions(candidates)
    return (u * candidates).sum(dim=2)


def _directions(rows: Tensor) -> Tensor:
    """Scale rows of any magnitude to length 1. A zero row stays as it is."""
    largest = rows.detach().abs().amax(dim=-1, keepdim=True)
    rows = rows / largest.masked_fill(largest == 0, 1)
    return rows * (rows.square().sum(dim=-1, keepdim=True) + (largest == 0)).rsqrt()


def _loss_and_summary(logits: Tensor, weights: Tensor, exclude: Tensor) -> tuple[Tensor, Tensor]:
    """The summary is as the kernel's. A bad weight makes its floor NaN, so that nothing waits."""
    weights = weights.masked_fill(weights < 0, math.nan)
    peaks = weights.amax(dim=1, keepdim=True)
    scaled = weights / peaks.masked_fill(peaks == 0, 1)
    targets = scaled / scaled.sum(dim=1, keepdim=True).clamp(min=1)
    logs = logits.masked_fill(exclude, left_out(logits.dtype)).log_softmax(dim=1)
    is_anchor = (peaks[:, 0] != 0).to(logits.dtype)
    anchors, kept = is_anchor.sum(), (~exclude).sum(dim=1).clamp(min=1).to(logits.dtype)
    loss = (targets * -logs).sum() / anchors.clamp(min=1)
    further = torch.special.entr(targets).sum(), (is_anchor * (logits.shape[1] / kept).log()).sum()
    floor, narrowing = [total / anchors.clamp(min=1) for total in further]
    return loss, torch.stack([loss.detach(), floor, narrowing, anchors])


def _check(weights: Tensor) -> None:
    if (negative := (as_rows(weights, "weights") < 0).any(axis=1)).any():
        raise ValueError(
            f"weights must be non-negative, but is not in {name_rows(negative)}; for a teacher's "
            "scores, pass their softmax"
        )
