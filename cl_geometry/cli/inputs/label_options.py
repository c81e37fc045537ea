"""Which scheme applies to which columns, with what settings."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from cl_geometry.base.arguments import as_choice
from cl_geometry.base.wording import counted
from cl_geometry.io.tables.ids import IdColumn
from cl_geometry.io.tables.table import parts

CLASS_SCHEMES = ("supcon", "soft-supcon")
MATRIX_SCHEMES = ("matrix", "log-matrix")
SCHEMES = (*CLASS_SCHEMES, "y-aware", "xclr", "jaccard", *MATRIX_SCHEMES)
_USED_BY = {
    "epsilon": "soft-supcon",
    "sigma": "y-aware",
    "kernel": "y-aware",
    "label_temperature": "xclr",
    "label_embeddings": "xclr",
}


class SchemeColumns(NamedTuple):
    """One factor of the weights."""

    scheme: str
    names: Sequence[str]


@dataclass(frozen=True)
class LabelOptions:
    label: Sequence[str] = ()
    scheme: Sequence[str] = ()
    epsilon: float = 0.01
    sigma: Sequence[float] = (1.0,)
    kernel: str = "gaussian"
    label_temperature: float = 0.1
    label_embeddings: Path | None = None
    id: IdColumn = None
    drop_missing: bool = False
    verbatim: bool = False

    def terms(self) -> list[SchemeColumns]:
        """One scheme takes all the labels. Several take one ``label`` each, or one column each."""
        schemes = [
            as_choice(part.lower().replace("_", "-"), "scheme", SCHEMES)
            for given in self.scheme
            for part in parts(given)
        ]
        if self.label and not schemes:
            raise ValueError(f"--label needs a --scheme: one of {', '.join(SCHEMES[:-2])}")
        if len(schemes) < 2:
            return [SchemeColumns(schemes[0] if schemes else "matrix", self.label)]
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
        return [
            SchemeColumns(scheme, [names]) for scheme, names in zip(schemes, labels, strict=True)
        ]

    def idle(self) -> list[str]:
        """The settings that were changed, but that none of the schemes reads."""
        schemes = {term.scheme for term in self.terms()}
        return [
            name
            for name, scheme in _USED_BY.items()
            if scheme not in schemes and getattr(self, name) != getattr(LabelOptions, name)
        ]
