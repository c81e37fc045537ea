"""A loss module for each weighting scheme.

A module that was pickled whole names its class's path and its attributes, so neither may change.
"""

import math
from collections.abc import Callable
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from cl_geometry.base.arguments import as_choice, as_positive
from cl_geometry.core.problem.similarity import METRICS
from cl_geometry.core.weights.scheme import LabelKind, Scheme
from cl_geometry.core.weights.schemes import XCLR, SameClass, YAware
from cl_geometry.training.losses import ranks
from cl_geometry.training.losses.batch import Batch, as_temperature
from cl_geometry.training.losses.labels import as_classes, as_labels
from cl_geometry.training.losses.points import as_views
from cl_geometry.training.losses.report import BatchReport, Monitor

_NO_LABELS = object()  # It stands in for labels where a sample's views are its only positives.


class ContrastiveLoss(nn.Module):
    """The weighted InfoNCE loss of any scheme, and the base class of the named losses.

    Call it as ``loss(z, labels)``. ``Objective.loss`` returns one.
    """

    scheme_name: ClassVar[str | None] = None  # Objective returns this class for that name.

    def __init__(
        self,
        scheme: Scheme,
        temperature: float | Tensor,
        metric: str,
        gather_distributed: bool,
        learn_temperature: bool,
    ) -> None:
        super().__init__()
        self.metric = as_choice(metric, "metric", METRICS)
        """The similarity, which is ``"cosine"`` or ``"euclidean"``."""
        self.gather_distributed = gather_distributed
        self._scheme, self._monitor = scheme, Monitor()
        self.log_temperature: nn.Parameter | None = None
        if learn_temperature:
            start = math.log(as_positive(temperature, "temperature"))
            self.log_temperature = nn.Parameter(torch.tensor(start))
        else:
            self._temperature = as_temperature(temperature)

    @property
    def temperature(self) -> float | Tensor:
        """The current temperature τ. Assign a number to it to follow a schedule."""
        return self._temperature if self.log_temperature is None else self.log_temperature.exp()

    @temperature.setter
    def temperature(self, value: float | Tensor) -> None:
        if self.log_temperature is not None:
            self.log_temperature.detach().fill_(math.log(as_positive(value, "temperature")))
        elif isinstance(self._temperature, nn.Parameter):  # an optimiser may hold it
            self._temperature.detach().fill_(as_positive(value, "temperature"))
        else:
            self._temperature = as_temperature(value)

    @property
    def last_batch(self) -> BatchReport | None:
        """The last call's loss with its floor and gap, or None before the first call.

        Reading it waits for the device.
        """
        return self._monitor.report()

    def forward(self, z: Tensor, labels: Any) -> Tensor:
        """Compute the loss of a batch.

        Args:
            z: The embeddings, of shape (batch, d) or (batch, views, d).
            labels: A label for each sample. Classes are any hashable values, of shape (batch,) or
                (batch, 1).

        Returns:
            The mean loss of the anchors, as a scalar tensor.
        """
        return self._loss((z,), labels)

    def extra_repr(self) -> str:
        own = {name: value for name, value in vars(self._scheme).items() if value}
        settings = own | {"temperature": self.temperature, "metric": self.metric}
        return ", ".join(f"{name}={value!r}" for name, value in settings.items())

    def _loss(self, views: tuple[Tensor, ...], labels: Any) -> Tensor:
        gathered = None
        if self.gather_distributed and ranks.is_distributed():
            gathered = self._gather(views, labels)
            z, rows = gathered.z, gathered.labels
        else:
            z = as_views(*views)
            rows = None if labels is _NO_LABELS else as_labels(labels, self._scheme, len(z))
        if rows is None:
            rows = torch.arange(len(z), device=z.device)[:, None]
        batch = Batch.of(z.flatten(0, 1), self.metric, self.temperature, self._monitor)
        return batch.loss(rows, self._scheme, gathered)

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def _gather(self, views: tuple[Tensor, ...], labels: Any) -> ranks.GatheredBatch:
        def read() -> ranks.LocalBatch:
            z = as_views(*views)
            if labels is _NO_LABELS:
                return ranks.LocalBatch(z)
            if self._scheme.label_kind is LabelKind.CLASS:
                return ranks.LocalBatch(z, classes=as_classes(labels, len(z)))
            return ranks.LocalBatch(z, values=as_labels(labels, self._scheme, len(z)))

        return ranks.gather(read, getattr(self.temperature, "requires_grad", False))


class SupConLoss(ContrastiveLoss):
    """The supervised contrastive loss (SupCon), with the weights of ``weights.supcon``.

        w_ij = 1 if samples i and j have the same label, and 0 otherwise

    Call it as ``loss(z, labels)``. It is ``weighted_infonce`` with these weights.

    Args:
        temperature: The temperature τ that divides the similarities. It may be a tensor or an
            ``nn.Parameter`` of one number.
        metric: The similarity: ``"cosine"``, or ``"euclidean"`` for minus the squared distance.
        gather_distributed: Whether the batch is that of all ``torch.distributed`` ranks together.
        learn_temperature: Whether log τ is a parameter of the module, starting at ``temperature``.

    Examples:
        >>> import torch
        >>> from cl_geometry.training import SupConLoss
        >>> loss = SupConLoss(temperature=1)
        >>> loss(torch.eye(2)[[0, 0, 1, 1]], ["cat", "cat", "dog", "dog"])
        tensor(0.5514)
        >>> round(loss.last_batch.collapsed, 4)
        1.0986
    """

    scheme_name = "supcon"

    def __init__(
        self,
        temperature: float | Tensor = 0.1,
        metric: str = "cosine",
        gather_distributed: bool = False,
        *,
        learn_temperature: bool = False,
    ) -> None:
        super().__init__(SameClass(0.0), temperature, metric, gather_distributed, learn_temperature)


class SoftSupConLoss(ContrastiveLoss):
    """SupCon with a little attraction between classes, as in ``weights.soft_supcon``.

        w_ij = 1 if samples i and j have the same label, and ε otherwise

    Call it as ``loss(z, labels)``. It is ``weighted_infonce`` with these weights.

    Args:
        epsilon: The weight ε between classes, strictly between 0 and 1.
        temperature: The temperature τ that divides the similarities. It may be a tensor or an
            ``nn.Parameter`` of one number.
        metric: The similarity: ``"cosine"``, or ``"euclidean"`` for minus the squared distance.
        gather_distributed: Whether the batch is that of all ``torch.distributed`` ranks together.
        learn_temperature: Whether log τ is a parameter of the module, starting at ``temperature``.

    Examples:
        >>> import torch
        >>> from cl_geometry.training import SoftSupConLoss
        >>> SoftSupConLoss(0.1, temperature=1)(torch.eye(2)[[0, 0, 1, 1]], [0, 0, 1, 1])
        tensor(0.7181)
    """

    scheme_name = "soft-supcon"

    def __init__(
        self,
        epsilon: float = 0.01,
        temperature: float | Tensor = 0.1,
        metric: str = "cosine",
        gather_distributed: bool = False,
        *,
        learn_temperature: bool = False,
    ) -> None:
        scheme = SameClass.checked(epsilon=epsilon)
        super().__init__(scheme, temperature, metric, gather_distributed, learn_temperature)


class NTXentLoss(ContrastiveLoss):
    """NT-Xent, the loss of SimCLR, with the weights of ``weights.ntxent``.

        w_ij = 1 if rows i and j are views of the same sample, and 0 otherwise

    Call it as ``loss(z1, z2, *more)``. It is ``weighted_infonce`` with these weights.

    Args:
        temperature: The temperature τ that divides the similarities. It may be a tensor or an
            ``nn.Parameter`` of one number.
        metric: The similarity: ``"cosine"``, or ``"euclidean"`` for minus the squared distance.
        gather_distributed: Whether the batch is that of all ``torch.distributed`` ranks together.
        learn_temperature: Whether log τ is a parameter of the module, starting at ``temperature``.

    Examples:
        >>> import torch
        >>> from cl_geometry.training import NTXentLoss
        >>> NTXentLoss(temperature=1)(torch.eye(2), torch.eye(2))
        tensor(0.5514)
    """

    def __init__(
        self,
        temperature: float | Tensor = 0.1,
        metric: str = "cosine",
        gather_distributed: bool = False,
        *,
        learn_temperature: bool = False,
    ) -> None:
        super().__init__(SameClass(0.0), temperature, metric, gather_distributed, learn_temperature)

    def forward(self, z1: Tensor, z2: Tensor | None = None, *more: Tensor) -> Tensor:
        """Compute the loss of two or more views of a batch.

        Args:
            z1: The first view, of shape (batch, d), or all views, of shape (batch, views, d).
            z2: The second view, of shape (batch, d), unless ``z1`` holds them all.
            *more: Any further views, each of shape (batch, d).

        Returns:
            The mean loss of the anchors, as a scalar tensor.
        """
        if z2 is None and isinstance(z1, Tensor) and (z1.ndim != 3 or z1.shape[1] < 2):
            raise ValueError(
                "NT-Xent needs two views or more: pass z1 and z2, or one (batch, views, d) "
                f"tensor, got one of shape {tuple(z1.shape)}"
            )
        return self._loss((z1,) if z2 is None else (z1, z2, *more), _NO_LABELS)


class YAwareLoss(ContrastiveLoss):
    """The y-Aware loss for continuous labels, with the weights of ``weights.y_aware``.

        w_ij = kernel(u),   where u = ‖(y_i - y_j) / σ‖

    Call it as ``loss(z, y)``. It is ``weighted_infonce`` with these weights.

    Args:
        sigma: The kernel's width σ: one number, or one for each column of ``y``.
        kernel: ``"gaussian"``, ``"exponential"``, ``"cauchy"``, ``"epanechnikov"``, or a function
            from a tensor of distances u to a tensor of weights.
        temperature: The temperature τ that divides the similarities. It may be a tensor or an
            ``nn.Parameter`` of one number.
        metric: The similarity: ``"cosine"``, or ``"euclidean"`` for minus the squared distance.
        gather_distributed: Whether the batch is that of all ``torch.distributed`` ranks together.
        learn_temperature: Whether log τ is a parameter of the module, starting at ``temperature``.

    Examples:
        >>> import torch
        >>> from cl_geometry.training import YAwareLoss
        >>> YAwareLoss(sigma=5, temperature=1)(torch.eye(2)[[0, 0, 1, 1]], [20, 22, 60, 61])
        tensor(0.5514)
    """

    scheme_name = "y-aware"

    def __init__(
        self,
        sigma: Any = 1.0,
        kernel: str | Callable[[Tensor], Tensor] = "gaussian",
        temperature: float | Tensor = 0.1,
        metric: str = "cosine",
        gather_distributed: bool = False,
        *,
        learn_temperature: bool = False,
    ) -> None:
        scheme = YAware.checked(sigma=sigma, kernel=kernel)
        super().__init__(scheme, temperature, metric, gather_distributed, learn_temperature)

    def forward(self, z: Tensor, y: Any) -> Tensor:
        """Compute the loss of a batch.

        Args:
            z: The embeddings, of shape (batch, d) or (batch, views, d).
            y: The labels, of shape (batch,) or (batch, m).

        Returns:
            The mean loss of the anchors, as a scalar tensor.
        """
        return self._loss((z,), y)


class XCLRLoss(ContrastiveLoss):
    """The X-CLR loss for an embedding y of each label or caption, as in ``weights.xclr``.

        w_ij = exp(cos(y_i, y_j) / τ′)

    Call it as ``loss(z, label_embeddings)``. It is ``weighted_infonce`` with these weights.

    Args:
        label_temperature: The temperature τ′ that divides the labels' cosines.
        temperature: The temperature τ that divides the similarities. It may be a tensor or an
            ``nn.Parameter`` of one number.
        metric: The similarity: ``"cosine"``, or ``"euclidean"`` for minus the squared distance.
        gather_distributed: Whether the batch is that of all ``torch.distributed`` ranks together.
        learn_temperature: Whether log τ is a parameter of the module, starting at ``temperature``.

    Examples:
        >>> import torch
        >>> from cl_geometry.training import XCLRLoss
        >>> z = torch.eye(2)[[0, 0, 1, 1]]
        >>> loss = XCLRLoss(label_temperature=1, temperature=1)
        >>> loss(z, z)
        tensor(0.9753)
        >>> round(loss.last_batch.gap, 4)
        0.0
    """

    scheme_name = "xclr"

    def __init__(
        self,
        label_temperature: float = 0.1,
        temperature: float | Tensor = 0.1,
        metric: str = "cosine",
        gather_distributed: bool = False,
        *,
        learn_temperature: bool = False,
    ) -> None:
        scheme = XCLR.checked(label_temperature=label_temperature)
        super().__init__(scheme, temperature, metric, gather_distributed, learn_temperature)

    def forward(self, z: Tensor, label_embeddings: Any) -> Tensor:
        """Compute the loss of a batch.

        Args:
            z: The embeddings, of shape (batch, d) or (batch, views, d).
            label_embeddings: A non-zero row for each sample, of shape (batch, m). If you have a
                row for each class, pass ``table[labels]``.

        Returns:
            The mean loss of the anchors, as a scalar tensor.
        """
        return self._loss((z,), label_embeddings)
