"""The kernel as one operator, so that ``torch.compile`` neither breaks its graph nor unrolls it.

An operator takes only tensors and plain values, so a scheme travels as a name and its numbers.
"""

import torch
from torch import Tensor

from cl_geometry.core.weights.scheme import Scheme
from cl_geometry.core.weights.schemes.classes import SameClass
from cl_geometry.core.weights.schemes.xclr import XCLR
from cl_geometry.core.weights.schemes.y_aware import YAware
from cl_geometry.training.losses.kernel import Logits, sum_over_anchors
from cl_geometry.training.losses.log_weights import Formula, LogWeights, Matrix
from cl_geometry.training.losses.report import Monitor


def described(scheme: Scheme | None) -> tuple[str, list[float]] | None:
    """The operator's arguments for a scheme, or for a matrix (None). A function has none."""
    if scheme is None:
        return "matrix", []
    if isinstance(scheme, SameClass):
        return "classes", [scheme.epsilon]
    if isinstance(scheme, XCLR):
        return "xclr", [scheme.label_temperature]
    if isinstance(scheme, YAware) and isinstance(scheme.kernel, str):
        return scheme.kernel, list(scheme.sigma)
    return None


def _weights(name: str, numbers: list[float], labels: Tensor, x: Tensor) -> LogWeights:
    if name == "matrix":
        return Matrix(labels, x)
    plain = {"classes": SameClass, "xclr": XCLR}
    scheme = plain[name](*numbers) if name in plain else YAware(tuple(numbers), name)
    return Formula(scheme, labels, x, views=len(x) // len(labels))


_SCHEMA = (  # written out, as older releases of torch infer none from list[float]
    "(Tensor x, Tensor labels, str name, float[] numbers, bool euclidean, float bound, "
    "bool with_gradient) -> (Tensor, Tensor)"
)


@torch.library.custom_op("cl_geometry::weighted_infonce", mutates_args=(), schema=_SCHEMA)
def operator(
    x: Tensor,
    labels: Tensor,
    name: str,
    numbers: list[float],
    euclidean: bool,
    bound: float,
    with_gradient: bool,
) -> tuple[Tensor, Tensor]:
    weights, logits = _weights(name, numbers, labels, x), Logits(euclidean, bound)
    summary, gradient = sum_over_anchors(
        x, weights, logits, slice(0, len(x)), with_gradient
    ).means()
    if summary.device.type == "cpu":
        Monitor().watch(summary, weights.check)
    return summary, gradient


@operator.register_fake
def _(x: Tensor, *arguments: object) -> tuple[Tensor, Tensor]:
    with_gradient = arguments[-1]
    return x.new_empty(3), x.new_empty(x.shape[0] if with_gradient else 0, x.shape[1])
