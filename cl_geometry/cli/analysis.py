"""``cl-geometry realize``, ``compare`` and ``loss-range``: read the files, call, and print."""

import re
import sys
from collections.abc import Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, TypeVar

import cl_geometry as clg
from cl_geometry.base.display import as_text
from cl_geometry.base.source import Source
from cl_geometry.base.wording import counted
from cl_geometry.cli import results
from cl_geometry.cli.inputs.embeddings import EmbeddingReader
from cl_geometry.cli.inputs.label_options import LabelOptions, scheme_settings
from cl_geometry.cli.inputs.objective import LoadedWeights, read_objective
from cl_geometry.cli.inputs.other_samples import read_samples
from cl_geometry.cli.inputs.sampler import read_chances
from cl_geometry.cli.inputs.towers import TowerOptions, read_towers, tower_scheme
from cl_geometry.cli.notes import as_flag, recording_warnings, texts
from cl_geometry.cli.suggestions import speller, suggested_command
from cl_geometry.core.compare.compare import compare_samples
from cl_geometry.core.compare.description import describe_comparison
from cl_geometry.core.compare.diagnosis import SUGGESTION
from cl_geometry.core.compare.samples import Samples
from cl_geometry.core.design.sweep import setting_text
from cl_geometry.core.geometry.description import describe_geometry
from cl_geometry.core.geometry.file import KIND as GEOMETRY_FILE
from cl_geometry.core.weights.blocks import with_blocks
from cl_geometry.io.atomic import FileKind, atomic_write, writable
from cl_geometry.io.notes import Keyword, worded
from cl_geometry.io.tables.table import ReadOptions
from cl_geometry.io.tables.vectors import ColumnOptions

Settings = TypeVar("Settings", LabelOptions, ReadOptions, ColumnOptions, TowerOptions)


def realize(file: Path, json: bool = False, **options: Any) -> None:
    given = dict(options)
    out, prototypes, report = (options.pop(name, None) for name in ("out", "prototypes", "report"))
    outputs = {GEOMETRY_FILE: out, results.PROTOTYPES_FILE: prototypes, results.REPORT_FILE: report}
    _check_outputs([file, *map(options.get, ("label_embeddings", "documents"))], outputs, options)
    with recording_warnings() as notes:
        loaded = _read_weights(file, options, notes, ids_too=out is not None)
        geometry = clg.realize(loaded.weights, **options)
        about = f"{_described(loaded)}; {_similarity(geometry)}"
        if out:
            geometry.save(out, overwrite=True)  # It was checked before the work.
        if prototypes:
            _write(prototypes, results.prototypes_csv(geometry))
        command = suggested_command(geometry, file, given)
        _report(report, geometry, file.name, about, notes, command)
        found = results.geometry_fields(geometry) | {"suggestion": command} if json else None
        _show(
            "realize",
            f"{file.name}: {about}",
            as_text(describe_geometry(geometry, command)),
            found,
            notes,
        )


def compare(embeddings: list[Path], geometry: Path, json: bool = False, **options: Any) -> None:
    report = options.pop("report", None)
    inputs = [*options.get("ids", ()), options.get("labels"), *options.get("held_out", ())]
    _check_outputs([*embeddings, geometry, *inputs], {results.REPORT_FILE: report}, options)
    with recording_warnings() as notes:
        optimum = clg.load(geometry)
        reading, columns = _take(ReadOptions, options), _take(ColumnOptions, options)
        spherical = optimum.metric == "cosine"
        reader = EmbeddingReader(reading, columns, options.pop("bytes", None), spherical, notes)
        first, second, matched_by, about = _read_sets(embeddings, optimum, options, reader)
        comparison = compare_samples(optimum, first, second)
        title = f"{' and '.join(path.name for path in embeddings)} against {geometry.name}"
        about, spell = f"{about}; {_similarity(optimum)}", speller(optimum)
        suggestion = spell(Keyword(SUGGESTION)) if optimum.advice else None
        _report(report, optimum, title, about, notes, suggestion, (first.towers, comparison))
        text = as_text(describe_comparison(comparison, worded(comparison.diagnosis, spell)))
        found = results.comparison_fields(comparison, spell) | {"matched_by": matched_by}
        _show("compare", f"{title}: {about}", text, found if json else None, notes)


def _read_sets(
    paths: list[Path], optimum: clg.Geometry, options: dict[str, Any], reader: EmbeddingReader
) -> tuple[Samples, Samples | None, str, str]:
    """Read the first set and any held-out one. Also say how rows were matched, and what it is."""
    ids, labels = options.pop("ids", ()), options.pop("labels", None)
    held_out, second = options.pop("held_out", ()), None
    labelling = _take(LabelOptions, options | {"settings": {}})
    first = read_samples(reader, optimum, labelling, paths, labels, ids)
    matched_by = " and ".join(dict.fromkeys(reader.matched_by))
    about = f"{_size(first.weights or optimum.weights)} in {counted(first.width, 'dimension')}"
    about += f", matched by {matched_by}"
    if held_out:
        reader.reading = replace(reader.reading, where=())
        second = read_samples(reader, optimum, labelling, held_out[:1], held_out[1])
        about += f"; {len(second.towers[0]):,} held out, matched by {reader.matched_by[-1]}"
    return first, second, matched_by, about


def loss_range(file: Path, json: bool = False, **options: Any) -> None:
    with recording_warnings() as notes:
        reading = _take(ReadOptions, dict(options))
        loaded = _read_weights(file, options, notes)
        if (sampler := options.get("sampler", "balanced")) != "balanced":
            options["sampler"] = read_chances(sampler, _drawn_from(loaded), reading, notes)
        loaded, chosen = _calibrated(loaded, options, notes)
        found = clg.loss_range(loaded.weights, **options)
        about = f"{file.name}: {_described(loaded)}"
        classes = with_blocks(loaded.weights).classes if loaded.weights.tower_count == 1 else None
        shown = results.loss_range_fields(found, classes) | chosen if json else None
        _show("loss_range", about, found, shown, notes)


def _drawn_from(loaded: LoadedWeights) -> Source:
    """Return the rows of the file that a sampler draws."""
    if loaded.weights.tower_count == 1:
        return loaded.weights.source or Source(len(loaded.weights))
    if loaded.weights.factors[0].name not in ("clip", "siglip"):
        raise ValueError(
            "a file of weights for --sampler needs a table of pairs, with --scheme clip"
        )
    return Source(len(loaded.weights))


def _calibrated(
    loaded: LoadedWeights, options: dict[str, Any], notes: list[Any]
) -> tuple[LoadedWeights, dict[str, Any]]:
    """Choose the setting that --positives asks for. Returns the weights, and it by its name."""
    positives, setting = options.pop("positives", None), options.pop("setting", None)
    if positives is None:
        notes += ["--setting has no effect without --positives"] * (setting is not None)
        return loaded, {}
    batches = {k: v for k, v in options.items() if k not in ("metric", "temperature", "dim")}
    setting = setting and setting.replace("-", "_")
    found = clg.calibrate(loaded.weights, positives, setting=setting, **batches)
    flag = as_flag(Keyword(found.setting, setting_text(found.value)))
    symbol = scheme_settings()[found.setting][0].symbol
    about = re.sub(
        rf"{symbol} = [^)]*", f"{symbol} = {setting_text(found.value)}", loaded.description
    )
    about += f"; {flag} gives {positives:g} positives"
    return loaded._replace(weights=found.weights, description=about), {found.setting: found.value}


def _read_weights(
    file: Path, options: dict[str, Any], notes: list[Any], ids_too: bool = False
) -> LoadedWeights:
    """Read the file, take the options for that out of ``options``, and add to ``notes``."""
    options["settings"] = {name: options.pop(name) for name in scheme_settings() if name in options}
    labels, epsilon = _take(LabelOptions, options), options.pop("soften", None)
    towers, reading = _take(TowerOptions, options), _take(ReadOptions, options)
    scheme = tower_scheme(labels, towers)
    chosen = labels if scheme is None else replace(labels, scheme=[scheme])
    notes += [f"{as_flag(Keyword(n))} has no effect under this --scheme" for n in chosen.unused()]
    if scheme:
        loaded = read_towers(file, scheme, labels, towers, reading)
    else:
        loaded = read_objective(file, labels, reading, ids_too)
    notes += loaded.notes
    if epsilon is None:
        return loaded
    about = f"{loaded.description}, softened with ε = {epsilon:g}"
    return loaded._replace(weights=clg.weights.soften(loaded.weights, epsilon), description=about)


def _take(kind: type[Settings], options: dict[str, Any]) -> Settings:
    """Build this dataclass from the options that are its fields, and remove those options."""
    return kind(**{f.name: options.pop(f.name) for f in fields(kind) if f.name in options})


def _described(loaded: LoadedWeights) -> str:
    return f"{_size(loaded.weights)}; {loaded.description}"


def _size(weights: clg.Weights) -> str:
    if weights.tower_count == 1:
        return counted(len(weights), "sample")
    return (
        f"{counted(weights.shape[0], 'query', 'queries')} × {counted(weights.shape[1], 'document')}"
    )


def _similarity(geometry: clg.Geometry) -> str:
    return f"{geometry.metric}, τ = {geometry.temperature:g}"


def _check_outputs(
    inputs: list[Path | None], outputs: Mapping[FileKind, Path | None], options: dict[str, Any]
) -> None:
    """Check before the work that each output can be written, and would replace nothing else."""
    taken, overwrite = [path.resolve() for path in inputs if path], options.pop("overwrite", False)
    for kind, path in outputs.items():
        if path is None:
            continue
        target = path.resolve()
        if any(target == other or _is_same_file(target, other) for other in taken):
            raise ValueError(f"cannot write {path}: this command already reads or writes it")
        taken.append(writable(path, None if overwrite else kind))


def _is_same_file(first: Path, second: Path) -> bool:
    return first.exists() and second.exists() and first.samefile(second)


def _write(path: Path, content: bytes) -> None:
    with atomic_write(path) as file:
        file.write(content)


def _report(
    path: Path | None, geometry: clg.Geometry, title: str, about: str, notes: list[Any], *more: Any
) -> None:
    if path:
        from cl_geometry.report.contents import html_report  # Matplotlib is slow to load

        _write(path, html_report(geometry, title, about, texts(notes), speller(geometry), *more))


def _show(
    command: str, about: str, result: object, found: Mapping[str, Any] | None, notes: list[Any]
) -> None:
    """Print the notes, and then the result: as JSON if its fields are ``found``, else as text."""
    content = {"about": about, **(found or {}), "notes": texts(notes)}
    text = f"{about}\n{result}" if found is None else results.as_json(command, content)
    sys.stderr.writelines(f"note: {note}\n" for note in texts(notes))
    print(text)
