"""Read a set of embeddings, with its own file of labels if it is not the geometry's samples."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from cl_geometry.base.arrays import Labels
from cl_geometry.base.labels import object_array
from cl_geometry.base.source import PANDAS_INDEX, Source
from cl_geometry.base.wording import label_text
from cl_geometry.cli.inputs.embeddings import GEOMETRY, EmbeddingReader, Wanted
from cl_geometry.cli.inputs.label_options import LabelOptions
from cl_geometry.cli.inputs.objective import read_objective
from cl_geometry.cli.inputs.towers import TowerOptions, read_towers
from cl_geometry.core.compare.samples import Samples
from cl_geometry.core.geometry.result import Geometry
from cl_geometry.core.weights.lazy import Factor, Weights
from cl_geometry.core.weights.other_labels import label_kind, require_labels
from cl_geometry.core.weights.scheme import LabelKind
from cl_geometry.core.weights.towers.two_towers import TwoTowerWeights
from cl_geometry.io.notes import Message
from cl_geometry.io.tables.formats import open_table
from cl_geometry.io.tables.table import name_matcher

# Only the labels are kept of these weights, so any scheme that takes the same kind will read them.
READ_AS = {
    LabelKind.CLASS: "supcon",
    LabelKind.MEASURES: "y-aware",
    LabelKind.DIRECTION: "xclr",
    LabelKind.TAGS: "jaccard",
}
_ANY_SCALE = {"kernel": "cauchy"}  # A Gaussian would refuse labels that span too many of its σ.


def read_samples(
    reader: EmbeddingReader,
    geometry: Geometry,
    labelling: LabelOptions,
    embeddings: Sequence[Path],
    labels: Path | None,
    ids: Sequence[Path] = (),
) -> Samples:
    """Read a set of samples from its files: of embeddings, and perhaps of labels and of ids."""
    Z, own_labels, wanted = read_labelled(
        reader, geometry.weights, labelling, embeddings, labels, ids
    )
    samples = Samples.checked(
        Z, own_labels, geometry, embeddings[0].name, wanted.owner, verbatim=True
    )
    # With dropped rows and no ids, a sample's place would not be its row in the user's file.
    copies, source = len(samples.towers[0]) // len(wanted.weights), wanted.source
    return replace(
        samples,
        ids=source.sample_ids and source.sample_ids * copies,
        rows=np.tile(source.kept, copies),
    )


def read_held_out(
    reader: EmbeddingReader,
    geometry: Geometry,
    labelling: LabelOptions,
    first: Samples,
    files: Sequence[Path],
    documents: Path,
) -> Samples:
    """Read a second set. That of two towers has queries and judgements, and of views no labels."""
    (embeddings, labels), weights = files, geometry.weights
    if isinstance(weights, TwoTowerWeights):
        scheme = weights.factors[0].name.replace("_", "-")
        options = TowerOptions(None if scheme == "siglip" else weights.direction, bias=weights.bias)
        if weights.pair_ids is not None and weights.pair_ids.masked:
            options = replace(options, duplicates="mask")
        if scheme == "clip" and weights.shape[0] == weights.shape[1] and not labelling.label:
            options = replace(options, hard_negatives=0)
        embedded = partial(reader.document_ids, documents, ())
        loaded = read_towers(labels, scheme, labelling, options, reader.reading, embedded)
        reader.notes += [Message(labels.name, ": ", note) for note in loaded.notes]
        Z = reader.read_all([embeddings, documents], (), Wanted.of(loaded.weights, labels.name))
        return Samples.held_out(Z, loaded.weights, first, geometry, verbatim=True)
    if str(labels) == "none":
        return Samples.held_out(reader.read_views(embeddings), None, first, geometry, verbatim=True)
    return read_samples(reader, geometry, labelling, [embeddings], labels)


def read_labelled(
    reader: EmbeddingReader,
    weights: Weights,
    labelling: LabelOptions,
    embeddings: Sequence[Path],
    labels: Path | None,
    ids: Sequence[Path] = (),
) -> tuple[Any, Any, Wanted]:
    """Read embeddings, and any file of their ``labels`` as these weights' scheme takes them."""
    owner, own_labels = GEOMETRY, None
    if labels is not None:
        require_labels(weights, str(labels))
        options = _options_for(labels, weights, reader, labelling)
        loaded = read_objective(labels, options, reader.reading, ids_too=True)
        reader.notes += [Message(labels.name, ": ", note) for note in loaded.notes]
        reader.reading = replace(reader.reading, where=())  # The labels' rows select the others.
        pairs = zip(loaded.weights.factors, weights.factors, strict=True)
        by_factor = [_spelled_like(*pair)[loaded.weights.class_index] for pair in pairs]
        own_labels = by_factor if len(by_factor) > 1 else by_factor[0]
        weights, owner = loaded.weights, labels.name
    wanted = Wanted.of(weights, owner)
    return reader.read_all(embeddings, ids, wanted), own_labels, wanted


def _options_for(
    path: Path, weights: Weights, reader: EmbeddingReader, labelling: LabelOptions
) -> LabelOptions:
    """Unless the user names them, look for the columns that the geometry was built from."""
    source, label, asked = weights.source or Source(0), labelling.label, reader.columns.id
    is_name = name_matcher([*source.columns, source.id_column])
    with open_table(path, replace(reader.reading, is_name=is_name)) as table:
        names = set(table.names or ())
    if not label and source.columns and names >= set(source.columns):
        label = _dealt(source.columns, weights.factors)
    own_id = source.id_column if source.id_column in names - {PANDAS_INDEX} else None
    schemes = [READ_AS[label_kind(factor)] for factor in weights.factors]
    asked = asked if asked in {False, *names} else own_id
    return replace(
        labelling, settings=_ANY_SCALE, label=label, scheme=schemes, id=asked, within=None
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
