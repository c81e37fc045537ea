"""The kernel as one operator, so that ``torch.compile`` neither breaks its graph nor unrolls it.

An operator takes only tensors and plain values, so a loss's settings travel in two parts. One is
the text of a tuple of them, with None in place of each float. The floats travel in a list, because
the compiler may make them symbolic, and it cannot write a symbol into text.
"""

import ast
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from cl_geometry.core.weights.scheme import KINDS, Scheme
from cl_geometry.training.losses.batch import Batch, Rivalry
from cl_geometry.training.losses.kernel import Result, evaluate
from cl_geometry.training.losses.log_weights import Rule, weights_by
from cl_geometry.training.losses.report import Monitor


def can_describe(rule: Rule) -> bool:
    """Return whether a rule holds only plain values, and nothing such as a kernel function."""
    return all([isinstance(value, (str, int, float, tuple)) for value in _fields(rule)])  # noqa: C419


def evaluate_in_graph(
    batch: Batch, rule: Rule, labels: Tensor | None, with_gradient: bool
) -> Result:
    numbers = [batch.temperature, batch.bias]
    tensors = [value if isinstance(value, Tensor) else None for value in numbers]
    plain = [value if isinstance(value, float) else "" for value in numbers]
    floats: list[float] = []
    settings = batch.metric, batch.direction or "", tuple(plain), _fields(rule)
    text = repr(_without_floats(settings, floats))
    summary, *gradients = _operator(
        list(batch.parts), labels, *batch.rivalry, *tensors, text, floats, with_gradient
    )
    return Result(summary, gradients)


def _fields(rule: Rule) -> tuple[Any, ...]:
    if not isinstance(rule, Scheme):
        return (rule,)
    # These are the dataclass's fields, as a plain tuple that the compiler can trace.
    return rule.kind, *[getattr(rule, name) for name in rule.__match_args__]  # type: ignore[attr-defined]


def _without_floats(value: Any, floats: list[float]) -> Any:
    """Put None in place of each float, and append that float to ``floats``."""
    if isinstance(value, tuple):
        return tuple([_without_floats(entry, floats) for entry in value])
    if not isinstance(value, float):
        return value
    floats.append(value)
    return None


def _with_floats(value: Any, floats: Iterator[float]) -> Any:
    if isinstance(value, tuple):
        return tuple(_with_floats(entry, floats) for entry in value)
    return next(floats) if value is None else value


_SUMMARY = 4
_SCHEMA = (  # Older releases of torch cannot infer a schema from list[float].
    "(Tensor[] parts, Tensor? labels, Tensor? present, Tensor? within, Tensor? exclude, "
    "Tensor? log_q, Tensor? temperature, Tensor? bias, str text, float[] floats, "
    "bool with_gradient) -> Tensor[]"
)


@torch.library.custom_op("cl_geometry::contrastive_loss", mutates_args=(), schema=_SCHEMA)
def _operator(
    parts: list[Tensor],
    labels: Tensor | None,
    present: Tensor | None,
    within: Tensor | None,
    exclude: Tensor | None,
    log_q: Tensor | None,
    temperature: Tensor | None,
    bias: Tensor | None,
    text: str,
    floats: list[float],
    with_gradient: bool,
) -> list[Tensor]:
    metric, direction, plain, (kind, *fields) = _with_floats(ast.literal_eval(text), iter(floats))
    tau = plain[0] if temperature is None else temperature
    shift = bias if plain[1] == "" else plain[1]
    rivalry = Rivalry(present, within, exclude, log_q)
    batch = Batch(parts, metric, tau, direction or None, shift, rivalry)
    rule = KINDS[kind](*fields) if kind in KINDS else kind
    weights = weights_by(rule, labels, parts[0], batch.layout().size)
    summary, gradients = evaluate(batch, weights, with_gradient)
    if summary.device.type == "cpu":
        Monitor().watch(summary, weights.check, rivalry.check)
    if len(summary) < _SUMMARY:  # The compiler needs one length, so a missing entry becomes 0.
        summary = torch.cat([summary[:-1], summary.new_zeros(1), summary[-1:]])
    return [summary, *[gradient.contiguous() for gradient in gradients]]


@_operator.register_fake
def _(
    parts: list[Tensor],
    labels: Tensor | None,
    present: Tensor | None,
    within: Tensor | None,
    exclude: Tensor | None,
    log_q: Tensor | None,
    temperature: Tensor | None,
    bias: Tensor | None,
    text: str,
    floats: list[float],
    with_gradient: bool,
) -> list[Tensor]:
    like, direction = parts[0], ast.literal_eval(text)[1] or None
    rows = sum(part.shape[0] for part in Batch(parts, "", 1.0, direction).trained_parts())
    numbers = [like.new_empty(()) for value in (temperature, bias) if value is not None]
    gradients = [like.new_empty(rows, like.shape[1]), *numbers] if with_gradient else []
    return [like.new_empty(_SUMMARY), *gradients]
