"""What a weighting scheme is, and the one list of schemes.

A scheme enters the list by being defined. The stored files and the compiled loss find it by its
``kind``; the command line and ``Objective`` find it by the name that ``register`` gives it.
"""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

from cl_geometry.base.arrays import Array, Floats

LARGEST_LOG_WEIGHT = 1e12  # past this, float64 no longer resolves the other entries of a row

Constructor = TypeVar("Constructor", bound=Callable[..., Any])


class LabelKind(Enum):
    """What a scheme takes as the label of one sample."""

    CLASS = auto()  # any hashable value
    MEASURES = auto()  # one real number or several
    DIRECTION = auto()  # a non-zero vector, which the scheme is given at unit length
    TAGS = auto()  # a vector of zeros and ones


KINDS: dict[str, type["Scheme"]] = {}


class Scheme(ABC):
    """A rule that gives the log-weight of a pair from the features of its two labels.

    A scheme is symmetric, w_ij = w_ji, because the training kernel assumes it: it computes each
    pair once. Asymmetric weights are given as a matrix, whose tables the kernel reads both ways.

    A subclass is a frozen dataclass of numbers, tuples of numbers and strings. Its ``kind`` and
    the names of its fields are written to geometry files, so neither may be renamed.
    """

    kind: ClassVar[str]
    label_kind: ClassVar[LabelKind]

    def __init_subclass__(cls) -> None:
        KINDS[cls.kind] = cls

    @classmethod
    def checked(cls, **settings: Any) -> Self:
        """Build the scheme from its settings as a user gave them. Override this to check them."""
        return cls(**settings)

    @abstractmethod
    def log_weights(self, anchors: Array, others: Array) -> Array:
        """Return a new table whose rows are ``anchors`` and whose columns are ``others``.

        It is written against the array API, so that it serves NumPy and torch alike.
        """

    @property
    def positive(self) -> bool:
        """Whether it is known without looking that no weight is zero."""
        return False

    @property
    def log_epsilon(self) -> float | None:
        """log ε if the weight is 1 for equal labels and ε for all others, and otherwise None."""
        return None

    def coordinates(self, features: Floats) -> Floats | None:
        """Return points whose squared distances are -log w plus a constant, if there are any."""
        return None


class Setting(NamedTuple):
    """A keyword of a scheme's constructor, which the command line offers as an option."""

    name: str
    symbol: str  # such as "ε"; empty if the value speaks for itself
    meaning: str  # a sentence for the user, without its full stop
    per_column: bool = False  # whether it may have one value for each column of the labels


@dataclass(frozen=True)
class NamedScheme:
    """A scheme as users name it. Its constructor takes the labels, and the settings by keyword."""

    name: str
    constructor: Callable[..., Any]
    scheme: type[Scheme]
    settings: tuple[Setting, ...]

    @property
    def defaults(self) -> dict[str, Any]:
        parameters = inspect.signature(self.constructor).parameters
        return {setting.name: parameters[setting.name].default for setting in self.settings}

    def weights(self, labels: Any, verbatim: bool, /, **settings: Any) -> Any:
        """Call the constructor. One that takes no ``verbatim`` refuses no label as unlabelled."""
        if "verbatim" in inspect.signature(self.constructor).parameters:
            settings["verbatim"] = verbatim
        return self.constructor(labels, **settings)


_NAMED: dict[str, NamedScheme] = {}


def register(
    name: str, scheme: type[Scheme], *settings: Setting
) -> Callable[[Constructor], Constructor]:
    """Decorate a constructor of ``Weights`` to offer it under this name."""

    def add(constructor: Constructor) -> Constructor:
        _NAMED[name] = NamedScheme(name, constructor, scheme, settings)
        return constructor

    return add


def named_schemes() -> dict[str, NamedScheme]:
    """Map each registered name to its scheme, with those for the plainest labels first."""
    return dict(sorted(_NAMED.items(), key=lambda item: item[1].scheme.label_kind.value))
