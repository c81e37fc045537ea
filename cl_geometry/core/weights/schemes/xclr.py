"""X-CLR, whose weight grows with the cosine between embeddings of the labels."""

import math
from dataclasses import dataclass
from typing import Any, Self

from cl_geometry.base.arguments import as_positive
from cl_geometry.base.arrays import Array, Floats
from cl_geometry.core.weights.label_vectors import weights_of_vectors
from cl_geometry.core.weights.lazy import Weights
from cl_geometry.core.weights.scheme import LARGEST_LOG_WEIGHT, LabelKind, Scheme, Setting, register


@dataclass(frozen=True)
class XCLR(Scheme):
    """The weight is exp(cosine / τ′) between label embeddings. The features are unit rows."""

    kind = "xclr"
    label_kind = LabelKind.DIRECTION

    label_temperature: float

    @classmethod
    def checked(cls, **settings: Any) -> Self:
        scheme = cls(as_positive(settings["label_temperature"], "label_temperature"))
        if scheme.label_temperature * LARGEST_LOG_WEIGHT < 1:
            raise ValueError(f"label_temperature must be at least {1 / LARGEST_LOG_WEIGHT:g}")
        return scheme

    @property
    def positive(self) -> bool:
        return True

    def log_weights(self, anchors: Array, others: Array) -> Array:
        return (anchors / self.label_temperature) @ others.T

    def coordinates(self, features: Floats) -> Floats:
        return features / math.sqrt(2 * self.label_temperature)


@register(
    "xclr",
    XCLR,
    Setting("label_temperature", "τ′", "X-CLR's temperature τ′, which divides the labels' cosines"),
)
def xclr(label_embeddings: Any, label_temperature: float = 0.1, labels: Any = None) -> Weights:
    """Build the weights of X-CLR, from an embedding y of each sample's label or caption.

        w_ij = exp(cos(y_i, y_j) / τ′)

    Args:
        label_embeddings: A non-zero row for each sample, of shape (n, m). With ``labels``, it has
            a row for each class instead.
        label_temperature: The temperature τ′ that divides the labels' cosines.
        labels: Each sample's row of ``label_embeddings``, as integers of shape (n,).

    Returns:
        The n × n weights.

    Examples:
        >>> W = clg.weights.xclr([[1, 0], [0, 1]], label_temperature=1, labels=[0, 0, 1])
        >>> np.asarray(W).round(2)
        array([[0.  , 2.72, 1.  ],
               [2.72, 0.  , 1.  ],
               [1.  , 1.  , 0.  ]])
    """
    scheme = XCLR.checked(label_temperature=label_temperature)
    return weights_of_vectors(
        "xclr", scheme, label_embeddings, "label_embeddings", labels, unit=True
    )
