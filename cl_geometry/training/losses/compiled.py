"""The kernel as one operator, so that ``torch.compile`` neither breaks its graph nor unrolls it.

An operator takes only tensors and plain values, so a scheme travels in two parts. Its layout is the
text of a tuple of its kind and its fields, with None in place of each float. The floats travel in a
list, because the compiler may make them symbolic, and it cannot write a symbol into text.
"""

import ast
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from cl_geometry.core.weights.scheme import KINDS, Scheme
from cl_geometry.training.losses.kernel import Logits, sum_over_anchors
from cl_geometry.training.losses.log_weights import Formula, LogWeights, Matrix
from cl_geometry.training.losses.report import Monitor


def described(scheme: Scheme | None) -> tuple[str, list[float]] | None:
    """Return a scheme's layout and floats, or None if it holds something else, such as a function.

    A ``scheme`` of None stands for a matrix of weights.
    """
    if scheme is None:
        return "matrix", []
    # These are the dataclass's fields, as a plain tuple that the compiler can trace.
    fields = [getattr(scheme, name) for name in scheme.__match_args__]  # type: ignore[attr-defined]
    if not all(isinstance(value, (str, int, float, tuple)) for value in fields):
        return None
    floats: list[float] = []
    return repr(_without_floats((scheme.kind, *fields), floats)), floats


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


def _weights(layout: str, floats: list[float], labels: Tensor, x: Tensor) -> LogWeights:
    if layout == "matrix":
        return Matrix(labels, x)
    kind, *fields = _with_floats(ast.literal_eval(layout), iter(floats))
    return Formula(KINDS[kind](*fields), labels, x, views=len(x) // len(labels))


_SCHEMA = (  # Older releases of torch cannot infer a schema from list[float].
    "(Tensor x, Tensor labels, str layout, float[] floats, bool euclidean, float bound, "
    "bool with_gradient) -> (Tensor, Tensor)"
)


@torch.library.custom_op("cl_geometry::weighted_infonce", mutates_args=(), schema=_SCHEMA)
def operator(
    x: Tensor,
    labels: Tensor,
    layout: str,
    floats: list[float],
    euclidean: bool,
    bound: float,
    with_gradient: bool,
) -> tuple[Tensor, Tensor]:
    weights, logits = _weights(layout, floats, labels, x), Logits(euclidean, bound)
    sums = sum_over_anchors(x, weights, logits, slice(0, len(x)), with_gradient)
    summary, gradient = sums.means()
    if summary.device.type == "cpu":
        Monitor().watch(summary, weights.check)
    return summary, gradient


@operator.register_fake
def _(x: Tensor, *arguments: object) -> tuple[Tensor, Tensor]:
    with_gradient = arguments[-1]
    return x.new_empty(3), x.new_empty(x.shape[0] if with_gradient else 0, x.shape[1])
