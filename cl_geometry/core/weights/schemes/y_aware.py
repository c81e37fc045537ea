"""y-Aware, whose weight is a kernel of the distance between continuous labels."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from array_api_compat import array_namespace, device

from cl_geometry.base.arguments import as_choice, as_numbers, as_positive, as_rows, precision_of
from cl_geometry.base.arrays import Array, Floats, log_of
from cl_geometry.base.distances import squared_distances
from cl_geometry.base.labels import encode_rows
from cl_geometry.base.source import Source
from cl_geometry.core.weights.lazy import Factor, Weights
from cl_geometry.core.weights.one_tower import OneTowerWeights
from cl_geometry.core.weights.placeholders import refuse_code, unlabelled_measure
from cl_geometry.core.weights.scheme import LARGEST_LOG_WEIGHT, LabelKind, Scheme, Setting, register

KERNELS: dict[str, Callable[[Array], Array]] = {  # log w from the squared distance in units of σ
    "gaussian": lambda squared: -0.5 * squared,
    "exponential": lambda squared: -(squared**0.5),
    "cauchy": lambda squared: -array_namespace(squared).log1p(squared),
    "epanechnikov": lambda squared: log_of((squared < 1) * (1 - squared)),
}


@dataclass(frozen=True)
class YAware(Scheme):
    """A kernel of the distance between continuous labels, with one σ or one for each column."""

    kind = "y_aware"
    label_kind = LabelKind.MEASURES

    sigma: tuple[float, ...]
    kernel: str | Callable[[Array], Array]

    @classmethod
    def checked(cls, **settings: Any) -> Self:
        sigma, kernel = settings["sigma"], settings["kernel"]
        sigmas = tuple(as_positive(value, "sigma") for value in as_numbers(sigma, "sigma").ravel())
        return cls(sigmas, kernel if callable(kernel) else as_choice(kernel, "kernel", [*KERNELS]))

    @property
    def positive(self) -> bool:
        return self.kernel in ("gaussian", "exponential", "cauchy")

    def require_columns(self, columns: int) -> None:
        if len(self.sigma) not in (1, columns):
            raise ValueError(f"sigma has {len(self.sigma)} values, but y has {columns} column(s)")

    def log_weights(self, anchors: Array, others: Array) -> Array:
        xp = array_namespace(anchors)
        squared = squared_distances(anchors, others, self.sigma)
        if isinstance(self.kernel, str):
            return KERNELS[self.kernel](squared)
        weights = xp.asarray(self.kernel(squared**0.5), dtype=squared.dtype)
        if weights.shape != squared.shape:
            raise ValueError(
                f"kernel must return one weight per distance: it was given shape "
                f"{tuple(squared.shape)} and returned {tuple(weights.shape)}"
            )
        on_host = str(device(weights)) == "cpu"  # elsewhere a bad weight shows as a NaN
        if on_host and not xp.all(xp.isfinite(weights) & (weights >= 0)):
            raise ValueError(
                "kernel returned a negative, NaN or infinite weight; it must be finite and "
                "non-negative at every distance, 0 included"
            )
        return log_of(weights)

    def coordinates(self, features: Floats) -> Floats | None:
        units = math.sqrt(2) * np.array(self.sigma)
        return features / units if self.kernel == "gaussian" else None


@register(
    "y-aware",
    YAware,
    Setting("kernel", "", f"y-Aware's kernel, which is one of {', '.join(KERNELS)}"),
    Setting("sigma", "σ", "y-Aware's kernel width σ, in the units of the label", per_column=True),
)
def y_aware(
    y: Any,
    sigma: Any = 1.0,
    kernel: str | Callable[[Any], Any] = "gaussian",
    *,
    verbatim: bool = False,
) -> Weights:
    """Build the weights of the y-Aware loss, for continuous labels such as age.

        w_ij = kernel(u),   where u = ‖(y_i - y_j) / σ‖

    Args:
        y: The labels, of shape (n,) or (n, m).
        sigma: The kernel's width σ: one number, or one for each of the m columns.
        kernel: ``"gaussian"`` for exp(-u²/2), ``"exponential"`` for exp(-u), ``"cauchy"`` for
            1/(1 + u²), ``"epanechnikov"`` for max(1 - u², 0), or a function from an array of
            distances u to an array of weights.
        verbatim: Whether a value such as -999 is a measure. It is refused otherwise if it lies
            apart from the others, as it often means unlabelled.

    Returns:
        The n × n weights.

    Examples:
        >>> np.asarray(clg.weights.y_aware([20, 25, 40], sigma=5, kernel="cauchy")).round(2)
        array([[0.  , 0.5 , 0.06],
               [0.5 , 0.  , 0.1 ],
               [0.06, 0.1 , 0.  ]])
    """
    rows = as_rows(y, "y")
    scheme = YAware.checked(sigma=sigma, kernel=kernel)
    scheme.require_columns(rows.shape[1])
    distinct, class_index = encode_rows(rows)
    if not verbatim:
        refuse_code(unlabelled_measure(distinct), "y")
    features = distinct.astype(np.float64, copy=False)
    if kernel == "gaussian":
        require_resolvable(features, scheme.sigma, "sigma")
    classes = distinct[:, 0] if rows.shape[1] == 1 else distinct
    factor = Factor("y_aware", scheme, features, classes, precision_of(y))
    return OneTowerWeights((factor,), class_index, source=Source.of(y))


def require_resolvable(features: Floats, sigma: tuple[float, ...], name: str) -> None:
    span = (np.array([np.ptp(column) for column in features.T]) / sigma).max()
    if not span < math.sqrt(LARGEST_LOG_WEIGHT):
        raise ValueError(
            f"{name} is too small for these labels: they span {span:.3g} kernel widths, and "
            f"float64 resolves {math.sqrt(LARGEST_LOG_WEIGHT):g}; raise it or rescale the labels"
        )
