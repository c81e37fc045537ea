"""A metric and a temperature: how an embedding becomes logits."""

import math
from dataclasses import dataclass

from cl_geometry.base.arguments import as_choice, as_positive

METRICS = ("cosine", "euclidean")


@dataclass(frozen=True)
class Similarity:
    """Logits are ``peak - sharpness * squared distance`` under both metrics.

    That is because cos = 1 - d²/2 on the unit sphere.
    """

    metric: str
    temperature: float

    @classmethod
    def checked(cls, metric: object, temperature: object) -> "Similarity":
        return cls(as_choice(metric, "metric", METRICS), as_positive(temperature, "temperature"))

    @property
    def spherical(self) -> bool:
        return self.metric == "cosine"

    @property
    def sharpness(self) -> float:
        return (0.5 if self.spherical else 1.0) / self.temperature

    @property
    def peak(self) -> float:
        """The logit between two equal points, which only the sigmoid loss depends on."""
        return 1 / self.temperature if self.spherical else 0.0

    @property
    def width(self) -> float:
        """The distance at which a logit has fallen by 1, or the sphere's radius if that is less."""
        return min(math.sqrt(1 / self.sharpness), 1.0 if self.spherical else math.inf)
