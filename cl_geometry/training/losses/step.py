"""The loss of one batch: run the kernel, and hand its gradients to autograd."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from cl_geometry.base.arguments import as_positive, as_real
from cl_geometry.core.weights.lazy import Weights
from cl_geometry.training.losses import autograd, compiled
from cl_geometry.training.losses.batch import Batch, Rivalry
from cl_geometry.training.losses.kernel import Result, evaluate
from cl_geometry.training.losses.layout import Share
from cl_geometry.training.losses.log_weights import (
    LogWeights,
    Pairing,
    Rule,
    class_labels,
    log_weights_of,
    moved,
    weights_by,
)
from cl_geometry.training.losses.report import Monitor


def as_temperature(value: Any) -> float | Tensor:
    """Check a temperature. A tensor is kept, to be learned, and is read only on the host."""
    if not isinstance(value, Tensor):
        traced = torch.compiler.is_compiling() and isinstance(value, (float, int)) and value > 0
        return float(value) if traced else as_positive(value, "temperature")
    if _can_read(value, "temperature"):
        as_positive(value.detach(), "temperature")
    return value


def as_bias(value: Any) -> float | Tensor:
    """Check the sigmoid loss's bias, as ``as_temperature`` checks τ."""
    if isinstance(value, Tensor) and not _can_read(value, "bias"):
        return value
    number = as_real(value.detach() if isinstance(value, Tensor) else value, "bias")
    if not math.isfinite(number):
        raise ValueError(f"bias must be finite, got {number}")
    return value if isinstance(value, Tensor) else number


def _can_read(value: Tensor, name: str) -> bool:
    if value.numel() != 1:
        raise ValueError(f"{name} must be one number, got shape {tuple(value.shape)}")
    return value.device.type == "cpu" and not torch.compiler.is_compiling()


class Step(NamedTuple):
    """One call of a loss. Its batch's tensors are those that autograd knows."""

    batch: Batch
    monitor: Monitor
    with_gradient: bool
    share: Share | None

    def loss(self, rule: Rule, labels: Tensor | None) -> Tensor:
        """Compute the loss of weights that a tensor holds, which the compiler can trace."""
        if self.share is None and torch.compiler.is_compiling() and compiled.can_describe(rule):
            result = compiled.evaluate_in_graph(self._detached(), rule, labels, self.with_gradient)
            return self._attached(result)
        return self._eager_loss(rule, labels)  # type: ignore[no-any-return]

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def _eager_loss(self, rule: Rule, labels: Tensor | None) -> Tensor:
        return self.loss_with(weights_by(rule, labels, self.like(), self.batch.layout().size))

    def like(self) -> Tensor:
        """Return an empty tensor of the embeddings' type, on their device."""
        return self.batch.parts[0].detach()[:0]

    def loss_of(self, weights: Weights) -> Tensor:
        """Compute the loss of the core's weights of one tower, which have a row for each row."""
        step, like = self, self.like()
        if weights.groups is not None:
            columns = [moved(torch.tensor(weights.groups[weights.class_index, None]), like)]
            if (given := self.batch.rivalry.within) is not None:
                columns.append(class_labels(given, like, "within"))
            rivalry = Rivalry(within=torch.cat(columns, dim=1))
            step = self._replace(batch=self.batch._replace(rivalry=rivalry))
        return step.loss_with(log_weights_of(weights.ungrouped, like))

    def loss_with(self, weights: LogWeights | Pairing) -> Tensor:
        self.monitor.checks.run()
        result = evaluate(self._detached(), weights, self.with_gradient, self.share)
        self.monitor.watch(result.summary, weights.check, self.batch.rivalry.check)
        return self._attached(result)

    def _detached(self) -> Batch:
        parts, metric, temperature, direction, bias, rivalry = self.batch
        temperature = temperature.detach() if isinstance(temperature, Tensor) else temperature
        bias = bias.detach() if isinstance(bias, Tensor) else bias
        return Batch(
            [part.detach() for part in parts], metric, temperature, direction, bias, rivalry
        )

    def _attached(self, result: Result) -> Tensor:
        batch, gradients = self.batch, result.gradients
        self.monitor.last = result.summary, batch.layout(), batch.bias is not None
        if gradients:
            rows = [part.shape[0] for part in batch.trained_parts()]
            gradients = [*torch.split(gradients[0], rows), *gradients[1:]]
        loss = autograd.with_gradients(result.summary[0], _inputs(batch), gradients)
        fault, self.monitor.label_fault = self.monitor.label_fault, None
        return loss if fault is None else loss + fault.to(loss)


def step_of(
    batch: Batch, monitor: Monitor, share: Share | None = None, others_need_gradient: bool = False
) -> Step:
    """Give all of a batch's tensors one type, and find whether anything needs its gradient."""
    parts, metric, temperature, direction, bias, rivalry = batch
    if not parts[0].shape[0]:
        raise ValueError(f"{'u' if direction else 'z'} must have at least one sample, got none")
    wide = any([part.dtype == torch.float64 for part in parts])  # noqa: C419
    dtype = torch.float64 if wide else torch.float32
    if isinstance(temperature, Tensor):
        temperature = temperature.reshape(()).to(dtype)
    if isinstance(bias, Tensor):
        bias = bias.reshape(()).to(dtype)
    present, within, exclude, log_q = rivalry
    if log_q is not None:
        rivalry = Rivalry(present, within, exclude, moved(log_q, parts[0], dtype))
    batch = Batch([part.to(dtype) for part in parts], metric, temperature, direction, bias, rivalry)
    learns = any([each.requires_grad for each in _inputs(batch)])  # noqa: C419
    return Step(batch, monitor, others_need_gradient or (learns and torch.is_grad_enabled()), share)


def _inputs(batch: Batch) -> Sequence[Tensor]:
    numbers = [value for value in (batch.temperature, batch.bias) if isinstance(value, Tensor)]
    return [*batch.trained_parts(), *numbers]
