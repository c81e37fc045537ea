"""``cl-geometry audit``: read the files, audit, and write the whole table by id."""

from pathlib import Path
from typing import Any

import cl_geometry as clg
from cl_geometry.base.arguments import as_choice
from cl_geometry.cli import audit_table, results, steps
from cl_geometry.cli.inputs.annotations import read_groups, read_texts
from cl_geometry.cli.inputs.embeddings import Wanted
from cl_geometry.cli.inputs.label_options import LabelOptions
from cl_geometry.cli.notes import recording_warnings, texts
from cl_geometry.core.audit.audit import audited
from cl_geometry.core.geometry.file import KIND as GEOMETRY_FILE
from cl_geometry.core.scoring.evaluation.description import namer
from cl_geometry.core.scoring.evaluation.subject import Subject
from cl_geometry.io.tables.table import ReadOptions


def audit(files: list[Path], json: bool = False, **options: Any) -> None:
    *features, labels = files
    if not features:
        raise ValueError("give the features, and then the file of labels")
    out, report, group = (options.pop(name, None) for name in ("out", "report", "groups"))
    ids = options.pop("ids", [])
    text_files = options.pop("texts", [])
    documents, duplicates = options.get("documents"), options.pop("duplicates", True)
    inputs = [*files, *ids, *text_files]
    steps.check_outputs(inputs, {audit_table.KIND: out, results.REPORT_FILE: report}, options)
    metric = as_choice(options.pop("metric", "cosine"), "metric", ("cosine", "euclidean"))
    with recording_warnings() as notes:
        reading = steps.take(ReadOptions, dict(options))
        verbatim = steps.take(LabelOptions, options | {"settings": {}}).verbatim
        reader = steps.embedding_reader(options, metric == "cosine", notes)
        if "scheme" not in options and _is_geometry(labels):
            if group:
                raise ValueError("--groups needs the file of labels, in place of the geometry")
            weights, reader.reading = clg.load(labels).weights, reading
            about = f"{steps.size(weights)} of {labels.name}"
        else:
            options.setdefault("scheme", ["two-tower"] * (len(features) == 2))
            loaded = steps.read_weights_for(reader, files, ids, options)
            weights, about = loaded.weights, steps.described(loaded)
        X = reader.read_all(features, ids, Wanted.of(weights, labels.name))
        groups = read_groups(labels, group, weights, reading, verbatim) if group else None
        known = read_texts(text_files, documents if out or report else None, reading)
        subject = Subject.checked(X, weights, metric, None, features[0].name)
        found = audited(subject, groups, duplicates, progress=True)
        if out:
            steps.write(out, audit_table.as_csv(found, known))
        if report:
            from cl_geometry.report.audit import audit_report  # Matplotlib is slow to load.

            name = namer(found.weights, known)
            steps.write(report, audit_report(found, features[0].name, about, texts(notes), name))
        fields = audit_table.json_fields(found) if json else None
        steps.show("audit", f"{features[0].name}: {about}", found, fields, notes)


def _is_geometry(path: Path) -> bool:
    if not path.is_file():  # A pipe can be read only once.
        return False
    with path.open("rb") as file:
        return bool(GEOMETRY_FILE.is_one(file))
