"""``cl-geometry head``: fit a head from files, or apply a saved one to other embeddings."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from cl_geometry.base.wording import counted, listed
from cl_geometry.cli import results, steps
from cl_geometry.cli.inputs.annotations import read_groups
from cl_geometry.cli.inputs.embeddings import EmbeddingReader, Wanted
from cl_geometry.cli.inputs.label_options import LabelOptions
from cl_geometry.cli.notes import recording_warnings, texts
from cl_geometry.core.head.arguments import refuse_measures
from cl_geometry.core.head.estimator import ContrastiveHead, mapped
from cl_geometry.core.head.file import KIND as HEAD_FILE
from cl_geometry.io.atomic import FileKind, atomic_write
from cl_geometry.io.tables.table import ReadOptions

_SETTINGS = "dim", "metric", "temperature", "penalty", "cv"
# Nothing tells our own embeddings from the user's, so no file counts as one that may be replaced.
_EMBEDDINGS_FILE = FileKind("file that may be replaced", lambda file: False)


def head(files: list[Path], json: bool = False, **options: Any) -> None:
    with recording_warnings() as notes:
        reader = steps.embedding_reader(options, False, notes)
        (_apply if "apply" in options else _fit)(files, reader, json, options)


def _fit(files: list[Path], reader: EmbeddingReader, json: bool, options: dict[str, Any]) -> None:
    out, report, ids = options.pop("out", None), options.pop("report", None), options.pop("ids", [])
    steps.check_outputs([*files, *ids], {HEAD_FILE: out, results.REPORT_FILE: report}, options)
    model = ContrastiveHead(**{name: options.pop(name) for name in _SETTINGS if name in options})
    if len(files) == 1:
        if "groups" in options:
            raise ValueError("--groups needs a file of labels")
        about = "views with no labels"
        model.fit(reader.read_views(files[0]))
    else:
        about = _fit_with_labels(model, files, ids, reader, options)
    if len(names := reader.columns.like) == model.n_features_in_ > 1:
        model.feature_names_in_ = np.array(names, object)
    title, about = files[0].name, f"{about}; {model.metric}"
    if out:
        model.save(out, overwrite=True)  # It was checked before the work.
    if report:
        from cl_geometry.report.scores import head_report  # Matplotlib is slow to load.

        steps.write(report, head_report(model.summary_, title, about, texts(reader.notes)))
    fields = vars(model.summary_) | {"within_noise": model.summary_.within_noise}
    steps.show("head", f"{title}: {about}", model, fields if json else None, reader.notes)


def _fit_with_labels(
    model: ContrastiveHead,
    files: list[Path],
    ids: list[Path],
    reader: EmbeddingReader,
    options: dict[str, Any],
) -> str:
    """Fit the model, and return a line about the weights."""
    *features, labels = files
    if len(features) == 2:
        options.setdefault("scheme", ["two-tower"])
    reading, group = steps.take(ReadOptions, dict(options)), options.pop("groups", None)
    labelling = steps.take(LabelOptions, options | {"settings": {}})
    loaded = steps.read_weights_for(reader, files, ids, options)
    weights = loaded.weights
    if weights.log_epsilon is not None:
        refuse_measures(
            weights, labels.name, "--scheme y-aware", float if labelling.verbatim else str
        )
    X = reader.read_all(features, ids, Wanted.of(weights, labels.name))
    groups = read_groups(labels, group, weights, reading, labelling.verbatim) if group else None
    model.fit(tuple(X) if weights.tower_count > 1 else X, weights, groups)
    return steps.described(loaded)


def _apply(files: list[Path], reader: EmbeddingReader, json: bool, options: dict[str, Any]) -> None:
    saved, out, tower = options["apply"], options.get("out"), options.get("tower", "rows")
    if len(files) != 1 or out is None or out.suffix != ".npy" or "where" in options:
        raise ValueError("--apply maps all the rows of one file of embeddings to --out FILE.npy")
    steps.check_outputs([*files, saved], {_EMBEDDINGS_FILE: out}, options)
    model = ContrastiveHead.load(saved)
    names = list(getattr(model, "feature_names_in_", ()))
    reader.columns = replace(reader.columns, like=names)
    features, found = reader.read_whole(files[0])
    if tower == "rows" and len(found) == len(names) > 1 and list(found) != names:
        other = listed([name for name in found if name not in names])
        raise ValueError(f"{files[0].name} has the columns {other}, which the head did not have")
    points = mapped(model, features, tower, files[0].name)
    with atomic_write(out) as file:
        np.save(file, points)
    text = f"Wrote {counted(len(points), 'row')} of width {points.shape[-1]:,} to {out}, in order."
    fields = {"out": str(out), "shape": points.shape} if json else None
    steps.show("head", f"{saved.name} on {files[0].name}", text, fields, reader.notes)
