"""``cl-geometry realize``, ``compare`` and ``loss-range``: read the files, call, and print."""

from collections.abc import Mapping
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any, TypeVar

import cl_geometry as clg
from cl_geometry.base.wording import counted
from cl_geometry.cli import results
from cl_geometry.cli.inputs.embeddings import read_embeddings
from cl_geometry.cli.inputs.label_options import LabelOptions
from cl_geometry.cli.inputs.objective import LoadedWeights, read_objective
from cl_geometry.cli.notes import collecting, print_notes
from cl_geometry.io.atomic import atomic_write, writable
from cl_geometry.io.tables.table import ReadOptions
from cl_geometry.io.tables.vectors import ColumnOptions

Settings = TypeVar("Settings", LabelOptions, ReadOptions, ColumnOptions)


def realize(
    file: Path,
    json: bool = False,
    out: Path | None = None,
    prototypes: Path | None = None,
    report: Path | None = None,
    **options: Any,
) -> None:
    _check_outputs([file, options.get("label_embeddings")], [out, prototypes, report])
    with collecting() as notes:
        how = _take(LabelOptions, options), _take(ReadOptions, options)
        labelled = read_objective(file, *how, ids_too=out is not None)
        geometry = replace(clg.realize(labelled.weights, **options), source=labelled.source)
        about = f"{_described(labelled)}; {_similarity(geometry)}"
        if out:
            geometry.save(out)
        if prototypes:
            _write(prototypes, results.prototypes_csv(geometry))
        if report:
            from cl_geometry.report.contents import geometry_report  # Matplotlib is slow to load

            _write(report, geometry_report(geometry, file.name, about, notes))
        found = results.geometry_fields(geometry) if json else None
        _show("realize", f"{file.name}: {about}", geometry, found, notes)


def compare(
    embeddings: Path,
    geometry: Path,
    json: bool = False,
    ids: Path | None = None,
    report: Path | None = None,
    **options: Any,
) -> None:
    _check_outputs([embeddings, geometry, ids], [report])
    with collecting() as notes:
        optimum = clg.load(geometry)
        how = _take(ReadOptions, options), _take(ColumnOptions, options)
        Z, matched_by = read_embeddings(embeddings, optimum, *how, ids)
        comparison = clg.compare(Z, optimum)
        title = f"{embeddings.name} against {geometry.name}"
        about = (
            f"{counted(len(Z), 'sample')} in {counted(Z.shape[1], 'dimension')}, matched by "
            f"{matched_by}; {_similarity(optimum)}"
        )
        if report:
            from cl_geometry.report.contents import comparison_report

            _write(report, comparison_report(Z, optimum, comparison, title, about, notes))
        found = results.comparison_fields(comparison) | {"matched_by": matched_by}
        _show("compare", f"{title}: {about}", comparison, found if json else None, notes)


def loss_range(file: Path, json: bool = False, **options: Any) -> None:
    with collecting() as notes:
        labelled = read_objective(file, _take(LabelOptions, options), _take(ReadOptions, options))
        found = clg.loss_range(labelled.weights, **options)
        about = f"{file.name}: {_described(labelled)}"
        _show("loss_range", about, found, asdict(found) if json else None, notes)


def _take(kind: type[Settings], options: dict[str, Any]) -> Settings:
    return kind(**{f.name: options.pop(f.name) for f in fields(kind) if f.name in options})


def _described(labelled: LoadedWeights) -> str:
    return f"{counted(len(labelled.weights), 'sample')}; {labelled.description}"


def _similarity(geometry: clg.Geometry) -> str:
    return f"{geometry.metric}, τ = {geometry.temperature:g}"


def _check_outputs(inputs: list[Path | None], outputs: list[Path | None]) -> None:
    """Before the work, and so that no result takes the place of the data."""
    taken = [path.resolve() for path in inputs if path]
    for path in filter(None, outputs):
        target = writable(path)
        if any(target == other or _is_same_file(target, other) for other in taken):
            raise ValueError(f"cannot write {path}: this command already reads or writes it")
        taken.append(target)


def _is_same_file(first: Path, second: Path) -> bool:
    return first.exists() and second.exists() and first.samefile(second)


def _write(path: Path, content: bytes) -> None:
    with atomic_write(path) as file:
        file.write(content)


def _show(
    command: str, about: str, result: object, found: Mapping[str, Any] | None, notes: list[str]
) -> None:
    if found is None:
        text = f"{about}\n{result}"
    else:
        text = results.as_json(command, {"about": about, **found, "notes": notes})
    print_notes(notes)
    print(text)
