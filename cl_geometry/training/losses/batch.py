"""The loss of one batch: scale the points, run the kernel, and hand its gradient to autograd."""

import math
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor

from cl_geometry.base.arguments import as_choice, as_positive
from cl_geometry.core.problem.similarity import METRICS
from cl_geometry.core.weights.scheme import Scheme
from cl_geometry.training.losses import autograd, compiled, points
from cl_geometry.training.losses.kernel import Logits, Sums, sum_over_anchors
from cl_geometry.training.losses.log_weights import Formula, LogWeights, Matrix
from cl_geometry.training.losses.ranks import GatheredBatch, add_across_ranks
from cl_geometry.training.losses.report import Monitor


def as_temperature(value: Any) -> float | Tensor:
    """Check a temperature. A tensor is kept, to be learned, and is read only on the host."""
    if not isinstance(value, Tensor):
        traced = torch.compiler.is_compiling() and isinstance(value, (float, int)) and value > 0
        return value if traced else as_positive(value, "temperature")
    if value.numel() != 1:
        raise ValueError(f"temperature must be one number, got shape {tuple(value.shape)}")
    if value.device.type == "cpu" and not torch.compiler.is_compiling():
        as_positive(value.detach(), "temperature")
    return value


@dataclass(frozen=True)
class Batch:
    """A batch's scaled points x, from which the logits follow, and the monitor of its loss."""

    x: Tensor
    logits: Logits
    monitor: Monitor

    @classmethod
    def of(cls, rows: Tensor, metric: str, temperature: float | Tensor, monitor: Monitor) -> Self:
        if not len(rows):
            raise ValueError("z must have at least one sample, got none")
        euclidean = as_choice(metric, "metric", METRICS) == "euclidean"
        bound = math.inf if euclidean or isinstance(temperature, Tensor) else 1 / temperature
        x = points.scaled_points(rows, metric, temperature)
        return cls(x, Logits(euclidean, bound), monitor)

    def loss(
        self, labels: Tensor, scheme: Scheme | None, gathered: GatheredBatch | None = None
    ) -> Tensor:
        """Compute the loss of a scheme's labels. With no scheme, ``labels`` is a weight matrix."""
        traced = gathered is None and torch.compiler.is_compiling()
        description = compiled.described(scheme) if traced else None
        if description is None:
            return self._eager_loss(labels, scheme, gathered)  # type: ignore[no-any-return]
        options = *description, *self.logits, self.x.requires_grad
        return self._result(*compiled.operator(self.x.detach(), labels, *options))

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def _eager_loss(
        self, labels: Tensor, scheme: Scheme | None, gathered: GatheredBatch | None
    ) -> Tensor:
        x, views = self.x.detach(), len(self.x) // len(labels)
        weights = Matrix(labels, x) if scheme is None else Formula(scheme, labels, x, views)
        if gathered is None:
            return self.loss_with(weights)
        rows = slice(gathered.own.start * views, gathered.own.stop * views)
        sums = sum_over_anchors(x, weights, self.logits, rows, gathered.needs_gradient)
        return self._mean(add_across_ranks(sums), weights)

    def loss_with(self, weights: LogWeights) -> Tensor:
        x, rows = self.x.detach(), slice(0, len(self.x))
        sums = sum_over_anchors(x, weights, self.logits, rows, self.x.requires_grad)
        return self._mean(sums, weights)

    def _mean(self, sums: Sums, weights: LogWeights) -> Tensor:
        summary, gradient = sums.means()
        self.monitor.watch(summary, weights.check)
        return self._result(summary, gradient)

    def _result(self, summary: Tensor, gradient: Tensor) -> Tensor:
        self.monitor.last = summary, len(self.x)
        return autograd.with_gradient(summary[0], self.x, gradient)
