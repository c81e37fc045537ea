"""``WeightedInfoNCELoss``: the module for any weights, and how ranks join their weights."""

import functools
import operator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from cl_geometry.base.arguments import as_choice
from cl_geometry.base.arrays import Labels
from cl_geometry.core.problem.similarity import METRICS
from cl_geometry.core.weights.lazy import Factor, Weights
from cl_geometry.core.weights.one_tower import OneTowerWeights, as_one_tower
from cl_geometry.core.weights.schemes.classes import SameClass
from cl_geometry.core.weights.towers.two_towers import TwoTowerWeights
from cl_geometry.training.losses import ranks
from cl_geometry.training.losses.base_module import KernelLoss
from cl_geometry.training.losses.batch import Batch, Rivalry
from cl_geometry.training.losses.functional import GROUPS, as_parts, loss_of_towers, loss_of_weights
from cl_geometry.training.losses.labels import Classes
from cl_geometry.training.losses.step import step_of


class WeightedInfoNCELoss(KernelLoss):
    """The loss of any weights, such as products, Jaccard weights or those of two towers.

        L = mean over anchors i of  -Σ_j p_ij log q_ij
        p_ij = w_ij / Σ_k w_ik,   q_ij = exp(s_ij / τ) / Σ_k exp(s_ik / τ)

    Call it as ``loss(z, W)``. It is ``weighted_infonce`` as a module, so it has ``last_batch``,
    and can learn its temperature and gather a batch.

    Args:
        temperature: The temperature τ that divides the similarities. It may be a tensor or an
            ``nn.Parameter`` of one number.
        metric: The similarity: ``"cosine"``, or ``"euclidean"`` for minus the squared distance.
        gather_distributed: Whether the batch is that of all ``torch.distributed`` ranks together.
            Each rank then passes the weights of that whole batch, in rank order. One tower's
            weights that come from labels may instead be those of the rank's own samples.
        learn_temperature: Whether log τ is a parameter of the module, starting at ``temperature``.

    Examples:
        >>> import torch
        >>> from cl_geometry.training import WeightedInfoNCELoss
        >>> loss = WeightedInfoNCELoss(temperature=1)
        >>> loss(torch.eye(2)[[0, 0, 1]], clg.weights.jaccard([[1, 0], [1, 1], [0, 1]]))
        tensor(0.6066)
        >>> judged = clg.weights.two_tower([[2, 1, 0], [0, 0, 1]], direction="rows")
        >>> loss((torch.eye(2), torch.eye(2)[[0, 0, 1]]), judged)
        tensor(0.7067)
    """

    def __init__(
        self,
        temperature: float | Tensor = 0.1,
        metric: str = "cosine",
        gather_distributed: bool = False,
        *,
        learn_temperature: bool = False,
    ) -> None:
        super().__init__(temperature, gather_distributed, learn_temperature)
        self.metric = as_choice(metric, "metric", METRICS)
        """The similarity, which is ``"cosine"`` or ``"euclidean"``."""

    def forward(self, z: Tensor | tuple[Tensor, Tensor], W: Any, *, within: Any = None) -> Tensor:
        """Compute the loss of a batch.

        Args:
            z: The embeddings, of shape (n, d) or (batch, views, d). For the weights of two towers,
                they are a pair (u, v) of shapes (m, d) and (n, d).
            W: The batch's ``Weights``, or a square matrix, as ``weighted_infonce`` takes them.
            within: For one tower, the group of each sample. An anchor's candidates are then those
                of its own group.

        Returns:
            The mean loss of the anchors, as a scalar tensor.
        """
        if self._gathers():
            return self._gathered_loss(z, W, within)  # type: ignore[no-any-return]
        parts = list(as_parts(z, W, self.metric, within).values())
        return loss_of_weights(
            parts, W, self.metric, self._temperature_for_a_step(), self._monitor, within
        )

    def _settings(self) -> dict[str, object]:
        return super()._settings() | {"metric": self.metric}

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def _gathered_loss(self, z: Any, W: Any, within: Any) -> Tensor:
        def read() -> ranks.LocalBatch:
            nonlocal W
            parts = as_parts(z, W, self.metric, within)
            W = W if isinstance(W, Weights) else as_one_tower(W)
            groups = GROUPS.offered(within, len(next(iter(parts.values()))))
            note = _RankWeights.of(W, [*parts.values()])._replace(groups=groups)
            return ranks.LocalBatch(parts, note=note)

        temperature = self.temperature
        gathered = ranks.gather(read, [temperature])
        parts, needs_gradient = gathered.parts, gathered.needs_gradient
        if isinstance(W, TwoTowerWeights):
            _require_shape(gathered.notes, [(len(parts[0]), len(parts[1]))])
            batch = Batch(parts, self.metric, temperature, W.direction, W.bias)
            step = step_of(batch, self._monitor, gathered.share(), needs_gradient)
            return loss_of_towers(step, W)  # type: ignore[no-any-return]

        samples, views = parts[0].shape[:2]
        whole = [(samples, samples), (samples * views, samples * views)]
        if all(note.factors for note in gathered.notes):
            of_views = any(factor.name == "ntxent" for factor in W.factors)
            could_be_whole = all(note.shape in whole for note in gathered.notes)
            if could_be_whole and not of_views and len(gathered.notes) > 1:
                raise ValueError(
                    f"W's {len(W)} rows may be the samples of all ranks, or the views of one "
                    "rank's; pass z as (batch * views, d), with a row of W for each of its rows"
                )
            W = _joined(W, gathered.notes)
        else:
            _require_shape(gathered.notes, whole)
            W = W[_by_sample(len(W), samples, views)]
        groups = GROUPS.gathered([note.groups for note in gathered.notes])
        rivalry = Rivalry(within=None if groups is None else groups.repeat_interleave(views, dim=0))
        batch = Batch([parts[0].flatten(0, 1)], self.metric, temperature, rivalry=rivalry)
        step = step_of(batch, self._monitor, gathered.share(views), needs_gradient)
        return step.loss_of(W)


class _RankWeights(NamedTuple):
    """What a rank tells the others of its weights."""

    shape: tuple[int, int]
    factors: list[Classes | Labels]
    """Each factor's labels for the rank's own rows, or nothing if the weights are not of those."""
    groups: Classes | None = None

    @classmethod
    def of(cls, W: Weights, parts: list[Tensor]) -> "_RankWeights":
        samples, views = parts[0].shape[:2]
        from_labels = len(parts) == 1 and all(factor.labels is not None for factor in W.factors)
        if not from_labels or len(W) not in (samples, samples * views):
            return cls(W.shape, [])
        index = W.class_index[_by_sample(len(W), samples, views)]
        return cls(W.shape, [_labels_of(factor, index) for factor in W.factors])


def _by_sample(length: int, samples: int, views: int) -> Labels:
    """Return W's row for each view of sample 1, then for each of sample 2, and so on."""
    return np.arange(samples * views).reshape(views, samples).T.ravel() % length


def _labels_of(factor: Factor, index: Labels) -> Classes | Labels:
    if not isinstance(factor.scheme, SameClass) or factor.labels is None:
        return factor.features[index]
    names = factor.labels.tolist()
    if factor.name == "ntxent":  # Every rank numbers its own samples from 0.
        names = [(torch.distributed.get_rank(), name) for name in names]
    return Classes(names, index)


def _joined(W: Weights, notes: list[_RankWeights]) -> Weights:
    """Apply W's schemes to the labels of all ranks."""
    if len({tuple(map(type, note.factors)) for note in notes}) > 1:
        raise ValueError("W must be a product of the same schemes on all ranks")
    factors = []
    for factor, *labels in zip(W.factors, *(note.factors for note in notes), strict=True):
        if isinstance(labels[0], Classes):
            names, index = Classes.joined(labels)
            features = np.arange(len(names), dtype=np.float64)[:, None]
        else:
            features = np.concatenate(labels)
            index = np.arange(len(features))
        factors.append(
            OneTowerWeights((Factor(factor.name, factor.scheme, features, None),), index)
        )
    return functools.reduce(operator.mul, factors)


def _require_shape(notes: list[_RankWeights], allowed: list[tuple[int, int]]) -> None:
    for rank, note in enumerate(notes):
        if note.shape not in allowed:
            raise ValueError(
                f"the gathered batch needs weights of shape {allowed[0]}, but rank {rank}'s W has "
                f"shape {note.shape}; only one tower's weights that come from labels may be those "
                "of a rank's own samples"
            )
