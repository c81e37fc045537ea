"""An objective by name, as weights for the analysis and as a loss for training."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cl_geometry.base.arguments import as_choice, as_numbers, as_positive
from cl_geometry.core.problem.problem import as_objective
from cl_geometry.core.problem.similarity import Similarity
from cl_geometry.core.weights.lazy import Weights
from cl_geometry.core.weights.scheme import LabelKind, named_schemes
from cl_geometry.core.weights.schemes.classes import ntxent
from cl_geometry.training.losses.modules import ContrastiveLoss, NTXentLoss
from cl_geometry.training.losses.weighted_module import WeightedInfoNCELoss

VIEWS, ANY_WEIGHTS = "ntxent", "weights"


def objectives_for(*kinds: LabelKind) -> list[str]:
    """List the names of the schemes that take one of these kinds of label."""
    return [name for name, named in named_schemes().items() if named.scheme.label_kind in kinds]


@dataclass(frozen=True)
class Objective:
    """A weighting scheme by name, with its settings, a metric and a temperature.

    It gives the same objective in two forms: ``weights(labels)`` for the analysis, and ``loss()``
    for training. A scheme reads only the fields that are its own settings. Any setting that has
    no field here, such as y-Aware's kernel, keeps its default.

    Examples:
        >>> from cl_geometry.training import Objective
        >>> objective = Objective("soft-supcon", temperature=0.2)
        >>> objective.weights(["cat", "dog", "cat"])
        Weights(soft_supcon, 3 samples, 2 distinct labels)
        >>> objective.loss()
        SoftSupConLoss(epsilon=0.01, temperature=0.2, metric='cosine')
    """

    name: str = "supcon"
    """The scheme, such as ``"supcon"``, ``"soft-supcon"``, ``"y-aware"`` or ``"xclr"``.

    ``"ntxent"`` needs no labels, and ``"weights"`` takes any ``Weights`` in their place.
    """
    metric: str = "cosine"
    """The similarity: ``"cosine"``, or ``"euclidean"`` for minus the squared distance."""
    temperature: float = 0.1
    """The temperature τ that divides the similarities."""
    epsilon: float = 0.01
    """Soft SupCon's weight ε between classes, and Jaccard's with no tag in common."""
    sigma: Any = 1.0
    """y-Aware's kernel width σ: one number, or one for each column of the labels."""
    label_temperature: float = 0.1
    """X-CLR's temperature τ′, which divides the labels' cosines."""
    verbatim: bool = False
    """Whether a label such as -1 or -999 is a label. Otherwise it is refused as unlabelled."""

    def __post_init__(self) -> None:
        as_choice(self.name, "objective", [*named_schemes(), VIEWS, ANY_WEIGHTS])
        Similarity.checked(self.metric, self.temperature)
        self.loss()

    @property
    def label_kind(self) -> LabelKind | None:
        """It is None for the two objectives that take no labels."""
        named = named_schemes().get(self.name)
        return named.scheme.label_kind if named else None

    @property
    def for_classes(self) -> bool:
        """Whether the scheme's labels are classes."""
        return self.label_kind is LabelKind.CLASS

    def weights(self, labels: Any) -> Weights:
        """Build the objective's weights, for ``realize`` and the rest of the analysis.

        Args:
            labels: A label for each of n samples, as the scheme's function in
                ``cl_geometry.weights`` takes them. For ``"ntxent"`` only their number counts, and
                for ``"weights"`` they are the weights.

        Returns:
            The weights of those samples.
        """
        if self.label_kind is None:
            return ntxent(len(labels)) if self.name == VIEWS else as_objective(labels)
        named = named_schemes()[self.name]
        weights: Weights = named.weights(labels, self.verbatim, **self._own_settings())
        return weights

    def loss(self, gather_distributed: bool = False) -> Any:
        """Build a new loss module, which is called as ``loss(z, labels)``.

        Args:
            gather_distributed: Whether a batch is that of all ``torch.distributed`` ranks together.

        Returns:
            The scheme's own module, such as ``SupConLoss``, or a generic one if it has none.
        """
        shared: dict[str, Any] = {"metric": self.metric, "gather_distributed": gather_distributed}
        shared["temperature"] = as_positive(self.temperature, "temperature")
        if self.label_kind is None:
            return (NTXentLoss if self.name == VIEWS else WeightedInfoNCELoss)(**shared)
        named, own = named_schemes()[self.name], self._own_settings()
        if self.label_kind in (LabelKind.CLASS, LabelKind.MEASURES):
            shared["verbatim"] = self.verbatim
        for module in ContrastiveLoss.__subclasses__():
            if module.scheme_name == self.name:
                return module(**own, **shared)
        scheme = named.scheme.checked(**named.defaults | own)
        return ContrastiveLoss(scheme, **shared, learn_temperature=False)

    def settings(self) -> dict[str, Any]:
        """List the fields that this objective reads, as a run stores them.

        Returns:
            JSON values under ``"objective"``, ``"metric"``, ``"temperature"`` and the name of each
            field that is a setting of the scheme.
        """
        numbers = {"temperature": self.temperature} | self._own_settings()
        plain = {n: as_numbers(v, n).astype(np.float64).tolist() for n, v in numbers.items()}
        return {"objective": self.name, "metric": self.metric} | plain

    def _own_settings(self) -> dict[str, Any]:
        """Return the fields that are settings of the scheme."""
        named = named_schemes().get(self.name)
        names = [setting.name for setting in named.settings] if named else []
        return {name: value for name, value in vars(self).items() if name in names}
