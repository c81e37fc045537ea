"""A loss module for each weighting scheme."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from cl_geometry.base.arguments import as_choice, as_positive
from cl_geometry.core.problem.similarity import METRICS
from cl_geometry.core.weights.scheme import Scheme
from cl_geometry.core.weights.schemes.classes import SameClass
from cl_geometry.core.weights.schemes.xclr import XCLR
from cl_geometry.core.weights.schemes.y_aware import YAware
from cl_geometry.training.losses import ranks
from cl_geometry.training.losses.batch import Batch, as_temperature
from cl_geometry.training.losses.labels import as_classes, as_labels
from cl_geometry.training.losses.points import as_views
from cl_geometry.training.losses.report import BatchReport, Monitor

_EACH_ITS_OWN = object()  # in place of labels: a sample's views are its only positives


class ContrastiveLoss(nn.Module):
    """What the loss modules share.

    ``z`` is (batch, d) or (batch, views, d), and labels have one row for each sample. With
    ``gather_distributed``, the batch is that of all ranks together. With ``learn_temperature``,
    log τ is a parameter of the module, which starts at ``temperature``.
    """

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
        """τ as it stands. Assign a number to follow a schedule."""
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
        """The last loss with its floor, gap and collapsed value. Reading waits for the device."""
        return self._monitor.report()

    def extra_repr(self) -> str:
        own = {name: value for name, value in vars(self._scheme).items() if value}
        settings = own | {"temperature": self.temperature, "metric": self.metric}
        return ", ".join(f"{name}={value!r}" for name, value in settings.items())

    def _loss(self, views: tuple[Tensor, ...], labels: Any) -> Tensor:
        whole = None
        if self.gather_distributed and ranks.is_distributed():
            whole = self._gather(views, labels)
            z, rows = whole.z, whole.labels
        else:
            z = as_views(*views)
            rows = None if labels is _EACH_ITS_OWN else as_labels(labels, self._scheme, len(z))
        if rows is None:
            rows = torch.arange(len(z), device=z.device)[:, None]
        batch = Batch.of(z.flatten(0, 1), self.metric, self.temperature, self._monitor)
        return batch.loss(rows, self._scheme, whole)

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def _gather(self, views: tuple[Tensor, ...], labels: Any) -> ranks.GatheredBatch:
        def read() -> ranks.Part:
            z = as_views(*views)
            if labels is _EACH_ITS_OWN:
                return ranks.Part(z)
            if isinstance(self._scheme, SameClass):
                return ranks.Part(z, classes=as_classes(labels, len(z)))
            return ranks.Part(z, values=as_labels(labels, self._scheme, len(z)))

        return ranks.gather(read, getattr(self.temperature, "requires_grad", False))


class SupConLoss(ContrastiveLoss):
    """The supervised contrastive loss, with the weights of ``weights.supcon``.

    >>> loss = SupConLoss(temperature=1)
    >>> loss(torch.eye(2)[[0, 0, 1, 1]], ["cat", "cat", "dog", "dog"])
    tensor(0.5514)
    >>> round(loss.last_batch.collapsed, 4)
    1.0986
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

    def forward(self, z: Tensor, labels: Any) -> Tensor:
        return self._loss((z,), labels)


class SoftSupConLoss(ContrastiveLoss):
    """SupCon with weight ``epsilon`` between classes, as in ``weights.soft_supcon``."""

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

    def forward(self, z: Tensor, labels: Any) -> Tensor:
        return self._loss((z,), labels)


class NTXentLoss(ContrastiveLoss):
    """SimCLR's loss, in which the views of a sample are its positives, as in ``weights.ntxent``.

    Pass two (batch, d) views or more, or one tensor of shape (batch, views, d).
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
        if z2 is None and isinstance(z1, Tensor) and (z1.ndim != 3 or z1.shape[1] < 2):
            raise ValueError(
                "NT-Xent needs two views or more: pass z1 and z2, or one (batch, views, d) "
                f"tensor, got one of shape {tuple(z1.shape)}"
            )
        return self._loss((z1,) if z2 is None else (z1, z2, *more), _EACH_ITS_OWN)


class YAwareLoss(ContrastiveLoss):
    """For continuous labels ``y`` of shape (batch,) or (batch, m), as in ``weights.y_aware``.

    A ``kernel`` that is a function is given a tensor of distances, in units of σ.
    """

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
        return self._loss((z,), y)


class XCLRLoss(ContrastiveLoss):
    """For an embedding of each sample's label or caption, as in ``weights.xclr``."""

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
        return self._loss((z,), label_embeddings)
