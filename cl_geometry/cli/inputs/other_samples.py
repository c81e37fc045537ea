"""Read embeddings whose labels are in a file of their own, as those of a validation set are."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from cl_geometry.base.arrays import Labels
from cl_geometry.base.labels import object_array
from cl_geometry.base.wording import label_text
from cl_geometry.cli.inputs.embeddings import GEOMETRY, read_embeddings
from cl_geometry.cli.inputs.label_options import LabelOptions
from cl_geometry.cli.inputs.objective import read_objective
from cl_geometry.core.compare.scoring import Samples
from cl_geometry.core.geometry.result import Geometry
from cl_geometry.core.geometry.source import Source
from cl_geometry.core.weights.lazy import Factor
from cl_geometry.core.weights.other_labels import label_kind, require_labels
from cl_geometry.core.weights.scheme import LabelKind
from cl_geometry.io.notes import Message
from cl_geometry.io.tables.formats import open_table
from cl_geometry.io.tables.table import ReadOptions, name_matcher
from cl_geometry.io.tables.vectors import ColumnOptions

# Only the labels are kept of these weights, so any scheme that takes the same kind will read them.
_READ_AS = {
    LabelKind.CLASS: "supcon",
    LabelKind.MEASURES: "y-aware",
    LabelKind.DIRECTION: "xclr",
    LabelKind.TAGS: "jaccard",
}
_ANY_SCALE = {"kernel": "cauchy"}  # A Gaussian would refuse labels that span too many of its σ.


@dataclass(frozen=True)
class SampleReader:
    """Reads each set of samples that is compared with one geometry."""

    geometry: Geometry
    reading: ReadOptions
    columns: ColumnOptions
    labelling: LabelOptions

    def read(
        self, embeddings: Path, labels: Path | None, ids: Path | None
    ) -> tuple[Samples, str, list[str]]:
        """Return the samples, what their rows were matched by, and the notes."""
        geometry, chosen, reading, notes = self.geometry, self.columns, self.reading, list[str]()
        owner, own_labels = GEOMETRY, None
        if labels is not None:
            require_labels(geometry.weights, str(labels))
            loaded = read_objective(labels, self._options_for(labels), self.reading, ids_too=True)
            problem = replace(geometry.problem, weights=loaded.weights)
            geometry = replace(geometry, problem=problem, source=loaded.source)
            owner, notes = labels.name, [Message(labels.name, ": ", note) for note in loaded.notes]
            reading = replace(reading, where=())  # The labels' rows select those of the embeddings.
            pairs = zip(loaded.weights.factors, self.geometry.weights.factors, strict=True)
            by_factor = [_spelled_like(*pair)[loaded.weights.class_index] for pair in pairs]
            own_labels = by_factor if len(by_factor) > 1 else by_factor[0]
        Z, by, more = read_embeddings(embeddings, geometry, reading, chosen, ids, owner)
        samples = Samples.checked(Z, own_labels, self.geometry, embeddings.name, owner)
        # With dropped rows and no ids, a sample's place would not be its row in the user's file.
        rows = None if geometry.source is None else geometry.source.kept
        return replace(samples, ids=geometry.ids, rows=rows), by, notes + more

    def _options_for(self, path: Path) -> LabelOptions:
        """Unless the user names them, look for the columns that the geometry was built from."""
        source, factors = self.geometry.source or Source(0), self.geometry.weights.factors
        is_name = name_matcher([*source.columns, source.id_column])
        with open_table(path, replace(self.reading, is_name=is_name)) as table:
            names = set(table.names or ())
        label = self.labelling.label
        if not label and source.columns and names >= set(source.columns):
            label = _dealt(source.columns, factors)
        own_id = source.id_column if source.id_column in names else None
        return replace(
            self.labelling,
            settings=_ANY_SCALE,
            label=label,
            scheme=[_READ_AS[label_kind(factor)] for factor in factors],
            id=self.columns.id if self.columns.id in {False, *names} else own_id,
        )


def _dealt(columns: Sequence[str], factors: Sequence[Factor]) -> list[str]:
    """Give each factor of a product its own columns, as one list with commas."""
    if len(factors) == 1:
        return list(columns)
    dealt, left = [], list(columns)
    for place, factor in enumerate(factors):
        assert factor.labels is not None
        label = factor.labels[:1].tolist()[0]
        width = len(label) if isinstance(label, tuple | list) else 1
        if width > len(left) - (len(factors) - place - 1):  # One column held the whole vector.
            width = 1
        dealt.append(",".join(left[:width]))
        del left[:width]
    return dealt


def _spelled_like(factor: Factor, trained: Factor) -> Labels:
    """A class is text in one file and a number in another if the first has any word among them."""
    assert factor.labels is not None
    assert trained.labels is not None
    if label_kind(trained) is not LabelKind.CLASS or trained.labels.ndim > 1:
        return factor.labels
    by_text = {label_text(label): label for label in trained.labels.tolist()}
    return object_array([by_text.get(label_text(one), one) for one in factor.labels.tolist()])
