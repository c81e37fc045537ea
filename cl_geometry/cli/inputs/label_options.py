"""The options that say which scheme applies to which columns, and with what settings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cl_geometry.base.arguments import as_choice
from cl_geometry.base.wording import counted
from cl_geometry.core.weights.scheme import LabelKind, Setting, named_schemes
from cl_geometry.io.tables.ids import IdColumn
from cl_geometry.io.tables.table import parts

MATRIX_SCHEMES = ("matrix", "log-matrix")
"""With these names the file holds the weights themselves, and no labels."""
TOWER_SCHEMES = ("clip", "siglip", "two-tower")
"""With these names the file holds the pairs of two towers."""
VIEWS_SCHEME = "ntxent"
"""With this name there is no file of labels, and the embeddings have views."""


def scheme_settings() -> dict[str, tuple[Setting, Any]]:
    """Map the name of every registered setting to that setting and its default.

    A scheme's quantities, which have a symbol, come before its other settings. A name that two
    schemes have is listed with the first.
    """
    found: dict[str, tuple[Setting, Any]] = {}
    for named in named_schemes().values():
        for setting in sorted(named.settings, key=lambda setting: not setting.symbol):
            found.setdefault(setting.name, (setting, named.defaults[setting.name]))
    return found


@dataclass(frozen=True)
class LabelOptions:
    settings: Mapping[str, Any]
    """The settings of schemes that the user gave, by name."""
    label: Sequence[str] = ()
    scheme: Sequence[str] = ()
    label_embeddings: Path | None = None
    id: IdColumn = None
    drop_missing: bool = False
    verbatim: bool = False
    ignore_label: Sequence[str] = ()
    """The values that mean that a row has no label, and so is to be left out."""
    within: str | None = None
    """The column of the groups within which one tower's samples compete."""
    layout: str | None = None
    scores: str | None = None
    """Whether the scores in a file of two towers are weights or logits, if the user said so."""

    def schemes(self) -> list[str]:
        """Check the names of the chosen schemes."""
        known = [*named_schemes(), *MATRIX_SCHEMES, *TOWER_SCHEMES]
        given = (part.lower().replace("_", "-") for text in self.scheme for part in parts(text))
        return [as_choice(name, "scheme", known) for name in given]

    def labels_by_scheme(self) -> list[tuple[str, Sequence[str]]]:
        """Pair each chosen scheme's name with the names of its label columns.

        One scheme takes all the labels. Several take one ``label`` each, or one column each.
        """
        schemes = self.schemes()
        if self.label and not schemes:
            raise ValueError(f"--label needs a --scheme: one of {', '.join(named_schemes())}")
        if len(schemes) < 2:
            return [(schemes[0] if schemes else "matrix", self.label)]
        if set(schemes) & set(MATRIX_SCHEMES):
            raise ValueError("a matrix of weights does not combine with other schemes")
        labels = self.label
        if len(labels) != len(schemes):
            labels = [part for names in labels for part in parts(names)]
        if len(labels) != len(schemes):
            raise ValueError(
                f"there are {len(schemes)} schemes for {counted(len(labels), 'label')}; give one "
                "--scheme, or one for each --label"
            )
        return [(scheme, [names]) for scheme, names in zip(schemes, labels, strict=True)]

    def unused(self) -> list[str]:
        """List the settings that were changed, but that none of the chosen schemes reads."""
        chosen = dict(self.labels_by_scheme())
        schemes = [named for name, named in named_schemes().items() if name in chosen]
        reads_file = any(named.scheme.label_kind is LabelKind.DIRECTION for named in schemes)
        return [
            name
            for name, (_, default) in scheme_settings().items()
            if self.settings.get(name, default) != default
            and not any(name in named.defaults for named in schemes)
        ] + ["label_embeddings"] * (self.label_embeddings is not None and not reads_file)
