"""The losses of two encoders whose rows come in pairs: CLIP's and SigLIP's."""

from typing import Any

import torch
from torch import Tensor, nn

from cl_geometry.base.arguments import as_choice
from cl_geometry.core.weights.scheme import LabelKind
from cl_geometry.core.weights.towers.two_towers import DIRECTIONS
from cl_geometry.training.losses import ranks
from cl_geometry.training.losses.base_module import KernelLoss
from cl_geometry.training.losses.embeddings import as_pairs
from cl_geometry.training.losses.kernel import Batch
from cl_geometry.training.losses.labels import Classes, LabelReader
from cl_geometry.training.losses.log_weights import Rule
from cl_geometry.training.losses.step import as_bias, step_of


class TwoTowerLoss(KernelLoss):
    """A loss in which row i of u and row i of v are one pair."""

    def _loss(
        self,
        towers: tuple[Tensor, Tensor | None, Tensor | None],
        ids: Any,
        direction: str,
        rule: Rule,
        bias: float | Tensor | None,
    ) -> Tensor:
        temperature, share, others_need_gradient = self._temperature_for_a_step(), None, False
        reader = LabelReader(LabelKind.CLASS, "ids", monitor=self._monitor)
        if self._gathers():
            gathered = ranks.gather(lambda: _local_batch(towers, ids, reader), [temperature, bias])
            parts, rows = gathered.parts, _gathered_ids(gathered.notes)
            share, others_need_gradient = gathered.share(), gathered.needs_gradient
        else:
            parts = as_pairs(*towers)
            rows = None if ids is None else reader.rows(ids, len(parts[0])).rows
        batch = Batch(parts, "cosine", temperature, direction, bias)
        return step_of(batch, self._monitor, share, others_need_gradient).loss(rule, rows)


def _local_batch(towers: tuple[Any, ...], ids: Any, reader: LabelReader) -> ranks.LocalBatch:
    u, v, *negatives = as_pairs(*towers)
    parts = {"u": u, "v": v, "negatives": negatives[0] if negatives else v.detach()[:0]}
    return ranks.LocalBatch(
        parts, note=(len(u), None if ids is None else reader.classes(ids, len(u)))
    )


@torch.compiler.disable  # type: ignore[untyped-decorator]
def _gathered_ids(notes: list[tuple[int, Classes | None]]) -> Tensor | None:
    given = [ids for pairs, ids in notes if pairs and ids is not None]
    if not given:
        return None
    if missing := [rank for rank, (pairs, ids) in enumerate(notes) if pairs and ids is None]:
        raise ValueError(
            f"ids must be given on all ranks or on none, but rank {missing[0]} has none"
        )
    return torch.from_numpy(Classes.joined(given).codes)[:, None]


class CLIPLoss(TwoTowerLoss):
    """The loss of CLIP and of dense retrieval, with the weights of ``weights.clip``.

        L_rows = mean over i of  -log( exp(s_ii) / Σ_j exp(s_ij) ),   s_ij = cos(u_i, v_j) / τ

    Call it as ``loss(u, v)``, where row i of each is one pair. ``L_columns`` is the same with the
    towers swapped, and ``"both"`` is the mean of the two.

    Args:
        temperature: The temperature τ that divides the cosines. It may be a tensor or an
            ``nn.Parameter`` of one number.
        direction: ``"rows"`` gives each row of u a softmax over v, as in retrieval. ``"columns"``
            does the reverse, and ``"both"`` is CLIP's.
        duplicates: What pairs with the same id are to each other. With ``"positive"`` they share
            a row's weight equally, and with ``"mask"`` they are left out of its softmax.
        gather_distributed: Whether the batch is that of all ``torch.distributed`` ranks together.
        learn_temperature: Whether log τ is a parameter of the module, starting at ``temperature``.

    Examples:
        >>> import torch
        >>> from cl_geometry.training import CLIPLoss
        >>> CLIPLoss(temperature=1)(torch.eye(3), torch.eye(3))
        tensor(0.5514)
        >>> pairs = torch.eye(2)[[0, 0, 1]]
        >>> CLIPLoss(temperature=1, duplicates="mask")(pairs, pairs, ids=["a", "a", "b"])
        tensor(0.3927)
    """

    def __init__(
        self,
        temperature: float | Tensor = 0.07,
        direction: str = "both",
        duplicates: str = "positive",
        *,
        gather_distributed: bool = False,
        learn_temperature: bool = False,
    ) -> None:
        super().__init__(temperature, gather_distributed, learn_temperature)
        self._direction = as_choice(direction, "direction", DIRECTIONS)
        self._duplicates = as_choice(duplicates, "duplicates", ("positive", "mask"))

    def forward(
        self, u: Tensor, v: Tensor | None = None, ids: Any = None, negatives: Tensor | None = None
    ) -> Tensor:
        """Compute the loss of a batch of pairs.

        Args:
            u: The first tower's embeddings, such as images or queries, of shape (batch, d). They
                need not be normalised.
            v: The second tower's embeddings, such as captions or documents, of the same shape.
            ids: Any hashable value for each pair, which is equal where pairs are duplicates.
            negatives: Further rows of the second tower, of shape (k, d) or (batch, k, d). Each is
                a candidate for every row of u, and none is an anchor.

        Returns:
            The mean loss of the anchors, as a scalar tensor.
        """
        rule: Rule = "mask" if self._duplicates == "mask" else "positive"
        return self._loss((u, v, negatives), ids, self._direction, rule, None)

    def _settings(self) -> dict[str, object]:
        return super()._settings() | {"direction": self._direction, "duplicates": self._duplicates}


class SigLIPLoss(TwoTowerLoss):
    """The sigmoid loss of SigLIP, with the weights of ``weights.siglip``.

        L = (1/n) Σ_ij softplus(∓(cos(u_i, v_j) / τ + b)),   with - for a match and + otherwise

    Call it as ``loss(u, v)``, where row i of each is one of n pairs.

    Args:
        temperature: The temperature τ that divides the cosines. It may be a tensor or an
            ``nn.Parameter`` of one number.
        bias: The bias b that is added to every logit. It may be such a tensor too.
        gather_distributed: Whether the batch is that of all ``torch.distributed`` ranks together.
        learn_temperature: Whether log τ is a parameter of the module, starting at ``temperature``.
        learn_bias: Whether b is a parameter of the module, starting at ``bias``. By default a
            number is learned along with τ, as in SigLIP, and a tensor is kept as it is.

    Examples:
        >>> import torch
        >>> from cl_geometry.training import SigLIPLoss
        >>> SigLIPLoss(temperature=1, bias=0)(torch.eye(2), torch.eye(2))
        tensor(1.0064)
        >>> list(SigLIPLoss(learn_temperature=True).state_dict())
        ['log_temperature', 'bias']
    """

    def __init__(
        self,
        temperature: float | Tensor = 0.1,
        bias: float | Tensor = -10.0,
        *,
        gather_distributed: bool = False,
        learn_temperature: bool = False,
        learn_bias: bool | None = None,
    ) -> None:
        super().__init__(temperature, gather_distributed, learn_temperature)
        bias = as_bias(bias)
        if learn_bias is None:
            learn_bias = learn_temperature and not isinstance(bias, Tensor)
        if learn_bias:
            bias = nn.Parameter(torch.tensor(bias.item() if isinstance(bias, Tensor) else bias))
        self.bias = bias
        """The current bias b, which is an ``nn.Parameter`` if it is learned."""

    def forward(self, u: Tensor, v: Tensor | None = None, ids: Any = None) -> Tensor:
        """Compute the loss of a batch of pairs.

        Args:
            u: The first tower's embeddings, of shape (batch, d). They need not be normalised.
            v: The second tower's embeddings, of the same shape.
            ids: Any hashable value for each pair. Pairs with the same id match each other too.

        Returns:
            The loss, as a scalar tensor.
        """
        bias = self.bias if isinstance(self.bias, Tensor) else float(self.bias)
        return self._loss((u, v, None), ids, "rows", "positive", bias)

    def _settings(self) -> dict[str, object]:
        bias = self.bias.detach() if isinstance(self.bias, Tensor) else self.bias
        return super()._settings() | {"bias": bias}
