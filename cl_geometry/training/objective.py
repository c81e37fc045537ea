"""An objective by name, as weights for the analysis and as a loss for training."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cl_geometry import weights as constructors
from cl_geometry.base.arguments import as_choice, as_numbers, as_positive
from cl_geometry.core.problem.similarity import Similarity
from cl_geometry.core.weights.lazy import Weights
from cl_geometry.training.losses import modules

_SCHEMES: dict[str, tuple[Any, Any, tuple[str, ...]]] = {
    "supcon": (constructors.supcon, modules.SupConLoss, ()),
    "soft-supcon": (constructors.soft_supcon, modules.SoftSupConLoss, ("epsilon",)),
    "y-aware": (constructors.y_aware, modules.YAwareLoss, ("sigma",)),
    "xclr": (constructors.xclr, modules.XCLRLoss, ("label_temperature",)),
}


@dataclass(frozen=True)
class Objective:
    """One of "supcon", "soft-supcon", "y-aware" or "xclr", with a metric and a temperature.

    ``epsilon`` is Soft SupCon's, ``sigma`` y-Aware's, and ``label_temperature`` X-CLR's.
    """

    name: str = "supcon"
    metric: str = "cosine"
    temperature: float = 0.1
    epsilon: float = 0.01
    sigma: Any = 1.0
    label_temperature: float = 0.1

    def __post_init__(self) -> None:
        as_choice(self.name, "objective", list(_SCHEMES))
        Similarity.checked(self.metric, self.temperature)
        self.loss()

    @property
    def for_classes(self) -> bool:
        return self.name in ("supcon", "soft-supcon")

    def weights(self, labels: Any) -> Weights:
        weights: Weights = _SCHEMES[self.name][0](labels, **self._own())
        return weights

    def loss(self, gather_distributed: bool = False) -> modules.ContrastiveLoss:
        shared = {
            "temperature": as_positive(self.temperature, "temperature"),
            "metric": self.metric,
        }
        module: modules.ContrastiveLoss = _SCHEMES[self.name][1](
            **self._own(), **shared, gather_distributed=gather_distributed
        )
        return module

    def settings(self) -> dict[str, Any]:
        """Those that count for this objective, as JSON values."""
        numbers = {"temperature": self.temperature} | self._own()
        plain = {n: as_numbers(v, n).astype(np.float64).tolist() for n, v in numbers.items()}
        return {"objective": self.name, "metric": self.metric} | plain

    def _own(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _SCHEMES[self.name][2]}
