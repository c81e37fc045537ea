"""The losses of two encoders whose rows come in pairs: CLIP's and SigLIP's."""

from typing import Any

import torch
from torch import Tensor, nn

from cl_geometry.base.arguments import as_choice
from cl_geometry.core.weights.towers.pair_ids import DUPLICATES
from cl_geometry.core.weights.towers.two_towers import DIRECTIONS
from cl_geometry.training.losses.base_module import QueueingLoss
from cl_geometry.training.losses.batch import Batch
from cl_geometry.training.losses.log_weights import Rule
from cl_geometry.training.losses.pair_batch import PairArguments, PairReader
from cl_geometry.training.losses.step import as_bias, step_of


class TwoTowerLoss(QueueingLoss):
    """A loss in which row i of u and row i of v are one pair."""

    def _loss(
        self,
        given: PairArguments,
        metric: str,
        direction: str,
        rule: Rule,
        bias: float | Tensor | None,
    ) -> Tensor:
        temperature, share, others_need_gradient = self._temperature_for_a_step(), None, False
        reader, own = PairReader(self._monitor, self._numbering()), None
        if self._gathers():
            pairs, gathered = reader.gather(given, [temperature, bias])
            share, others_need_gradient = gathered.share(), gathered.needs_gradient
        else:
            pairs = reader.read(given)
        if self._queue is not None:
            own = pairs.for_queue(direction)
            if (queued := self._queue.beside(own)) is not None:
                pairs = pairs.with_queue(queued, direction)
        batch = Batch(pairs.parts, metric, temperature, direction, bias, pairs.rivalry)
        loss = step_of(batch, self._monitor, share, others_need_gradient).loss(rule, pairs.ids())
        if self._queue is not None and own is not None and self.training:
            self._queue.push(own, loss)
        return loss


class CLIPLoss(TwoTowerLoss):
    """The loss of CLIP and of dense retrieval, with the weights of ``weights.clip``.

        L_rows = mean over i of  -log( exp(s_ii) / Σ_j exp(s_ij) ),   s_ij = cos(u_i, v_j) / τ

    Call it as ``loss(u, v)``, where row i of each is one pair. ``L_columns`` is the same with the
    towers swapped, and ``"both"`` is the mean of the two.

    Args:
        temperature: The temperature τ that divides the similarities. It may be a tensor or an
            ``nn.Parameter`` of one number.
        direction: ``"rows"`` gives each row of u a softmax over v, as in retrieval. ``"columns"``
            does the reverse, and ``"both"`` is CLIP's.
        duplicates: What becomes of a query's other relevant documents, which the ids show. With
            ``"positive"`` they share its weight equally, and with ``"mask"`` they are left out.
        gather_distributed: Whether the batch is that of all ``torch.distributed`` ranks together.
        learn_temperature: Whether log τ is a parameter of the module, starting at ``temperature``.
        metric: The similarity: ``"cosine"``, or ``"dot"`` for the plain inner product.
        queue: How many of the last pairs that the module saw in training mode are candidates too.
            They are detached, and are no anchors. Hard negatives do not enter the queue.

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
        metric: str = "cosine",
        queue: int = 0,
    ) -> None:
        super().__init__(temperature, gather_distributed, learn_temperature, queue)
        self.metric = as_choice(metric, "metric", ("cosine", "dot"))
        """The similarity, which is ``"cosine"`` or ``"dot"``."""
        self._direction = as_choice(direction, "direction", DIRECTIONS)
        self._duplicates = as_choice(duplicates, "duplicates", DUPLICATES)

    def forward(
        self,
        u: Tensor,
        v: Tensor | None = None,
        ids: Any = None,
        negatives: Tensor | None = None,
        *,
        query_ids: Any = None,
        negative_ids: Any = None,
        exclude: Any = None,
        log_q: Any = None,
    ) -> Tensor:
        """Compute the loss of a batch of pairs.

        A document is relevant to a query if any pair of the batch or of the queue has both of
        their ids. The columns are the rows of v, followed by the negatives.

        Args:
            u: The first tower's embeddings, such as images or queries, of shape (batch, d). They
                need not be normalised.
            v: The second tower's embeddings, such as captions or documents, of the same shape.
            ids: The id of each pair's document. An id is any hashable value.
            negatives: Further rows of the second tower, of shape (k, d) or (batch, k, d). Each is
                a candidate for every row of u, and none is an anchor.
            query_ids: The id of each pair's query.
            negative_ids: The id of each negative, in the terms of ``ids``, of shape (k,) or
                (batch, k).
            exclude: A boolean matrix of this call's rows × its columns, which is True for the
                pairs that are left out in either direction.
            log_q: For each column, the logarithm of its chance of being drawn. It is subtracted
                from that column's logits where the rows are the anchors.

        Returns:
            The mean loss of the anchors, as a scalar tensor.
        """
        given = PairArguments(u, v, ids, negatives, query_ids, negative_ids, exclude, log_q)
        rule: Rule = "mask" if self._duplicates == "mask" else "positive"
        return self._loss(given, self.metric, self._direction, rule, None)

    def _settings(self) -> dict[str, object]:
        own = {"direction": self._direction, "duplicates": self._duplicates}
        return super()._settings() | own | ({"metric": "dot"} if self.metric == "dot" else {})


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

    def forward(
        self,
        u: Tensor,
        v: Tensor | None = None,
        ids: Any = None,
        negatives: Tensor | None = None,
        *,
        query_ids: Any = None,
        negative_ids: Any = None,
    ) -> Tensor:
        """Compute the loss of a batch of pairs.

        Args:
            u: The first tower's embeddings, of shape (batch, d). They need not be normalised.
            v: The second tower's embeddings, of the same shape.
            ids: The id of each pair's document. An id is any hashable value. A query matches
                every document that any pair of the batch joins it with.
            negatives: Further rows of the second tower, of shape (k, d) or (batch, k, d). Each is
                scored against every row of u.
            query_ids: The id of each pair's query.
            negative_ids: The id of each negative, in the terms of ``ids``, of shape (k,) or
                (batch, k).

        Returns:
            The loss, as a scalar tensor.
        """
        bias = self.bias if isinstance(self.bias, Tensor) else float(self.bias)
        given = PairArguments(u, v, ids, negatives, query_ids, negative_ids)
        return self._loss(given, "cosine", "rows", "positive", bias)

    def _settings(self) -> dict[str, object]:
        bias = self.bias.detach() if isinstance(self.bias, Tensor) else self.bias
        return super()._settings() | {"bias": bias}
