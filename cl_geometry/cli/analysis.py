"""``cl-geometry realize``, ``compare`` and ``loss-range``: read the files, call, and print."""

import re
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import cl_geometry as clg
from cl_geometry.base.display import as_text
from cl_geometry.base.source import Source
from cl_geometry.base.wording import counted
from cl_geometry.cli import results, steps
from cl_geometry.cli.inputs.annotations import read_texts
from cl_geometry.cli.inputs.embeddings import EmbeddingReader
from cl_geometry.cli.inputs.label_options import LabelOptions, scheme_settings
from cl_geometry.cli.inputs.objective import LoadedWeights
from cl_geometry.cli.inputs.other_samples import read_held_out, read_samples
from cl_geometry.cli.inputs.sampler import read_chances
from cl_geometry.cli.notes import as_flag, recording_warnings, texts
from cl_geometry.cli.suggestions import audit_command, speller, suggested_command
from cl_geometry.core.compare.compare import compare_samples
from cl_geometry.core.compare.description import describe_comparison
from cl_geometry.core.compare.diagnosis import SUGGESTION
from cl_geometry.core.compare.samples import Samples
from cl_geometry.core.design.sweep import setting_text
from cl_geometry.core.geometry.description import describe_geometry
from cl_geometry.core.geometry.file import KIND as GEOMETRY_FILE
from cl_geometry.core.weights.blocks import with_blocks
from cl_geometry.io.notes import Keyword, worded
from cl_geometry.io.tables.table import ReadOptions
from cl_geometry.io.tables.vectors import ColumnOptions

_DRAWN_BY = "sampler", "per_class", "batch_size"


def realize(file: Path, json: bool = False, **options: Any) -> None:
    given = dict(options)
    out, prototypes, report = (options.pop(name, None) for name in ("out", "prototypes", "report"))
    outputs = {GEOMETRY_FILE: out, results.PROTOTYPES_FILE: prototypes, results.REPORT_FILE: report}
    steps.check_outputs([file], outputs, options)
    with recording_warnings() as notes:
        loaded = steps.read_weights(file, options, notes, ids_too=out is not None)
        geometry = clg.realize(loaded.weights, **options)
        about = f"{steps.described(loaded)}; {_similarity(geometry)}"
        if out:
            geometry.save(out, overwrite=True)  # It was checked before the work.
        if prototypes:
            steps.write(prototypes, results.prototypes_csv(geometry))
        command = suggested_command(geometry, file, given)
        _report(report, geometry, file.name, about, notes, speller(geometry), command)
        found = results.geometry_fields(geometry) | {"suggestion": command} if json else None
        steps.show(
            "realize",
            f"{file.name}: {about}",
            as_text(describe_geometry(geometry, command)),
            found,
            notes,
        )


def compare(embeddings: list[Path], geometry: Path, json: bool = False, **options: Any) -> None:
    given, report = dict(options), options.pop("report", None)
    inputs = [*options.get("ids", ()), options.get("labels"), *options.get("held_out", ())]
    inputs += [options.get("held_out_documents"), *options.get("texts", ())]
    steps.check_outputs([*embeddings, geometry, *inputs], {results.REPORT_FILE: report}, options)
    with recording_warnings() as notes:
        optimum = clg.load(geometry)
        reading, columns = steps.take(ReadOptions, options), steps.take(ColumnOptions, options)
        spherical = optimum.metric == "cosine"
        reader = EmbeddingReader(reading, columns, options.pop("bytes", None), spherical, notes)
        drawn = {name: options.pop(name) for name in _DRAWN_BY if name in options}
        if (sampler := drawn.get("sampler", "balanced")) != "balanced":
            drawn["sampler"] = read_chances(sampler, _drawn_from(optimum.weights), reading, notes)
        known = read_texts(options.pop("texts", ()), None, reading)
        first, second, matched_by, about = _read_sets(embeddings, optimum, options, reader)
        comparison = compare_samples(optimum, first, second, **drawn)
        title = f"{' and '.join(path.name for path in embeddings)} against {geometry.name}"
        about = f"{about}; {_similarity(optimum)}"
        spell = speller(optimum, partial(audit_command, optimum, embeddings, geometry, given))
        suggestion = spell(Keyword(SUGGESTION)) if optimum.advice else None
        _report(
            report,
            optimum,
            title,
            about,
            notes,
            spell,
            suggestion,
            (first.towers, comparison, known),
        )
        text = as_text(describe_comparison(comparison, worded(comparison.diagnosis, spell)))
        found = results.comparison_fields(comparison, spell) | {"matched_by": matched_by}
        steps.show("compare", f"{title}: {about}", text, found if json else None, notes)


def _read_sets(
    paths: list[Path], optimum: clg.Geometry, options: dict[str, Any], reader: EmbeddingReader
) -> tuple[Samples, Samples | None, str, str]:
    """Read the first set and any held-out one. Also say how rows were matched, and what it is."""
    ids, labels = options.pop("ids", ()), options.pop("labels", None)
    held_out, second = options.pop("held_out", ()), None
    documents = options.pop("held_out_documents", paths[-1])
    labelling = steps.take(LabelOptions, options | {"settings": {}})
    first = read_samples(reader, optimum, labelling, paths, labels, ids)
    matched_by = " and ".join(dict.fromkeys(reader.matched_by))
    about = f"{steps.size(first.weights or optimum.weights)} in {counted(first.width, 'dimension')}"
    about += f", matched by {matched_by}"
    if held_out:
        reader.reading = replace(reader.reading, where=())
        second = read_held_out(reader, optimum, labelling, first, held_out, documents)
        about += f"; {len(second.towers[0]):,} held out"
        about += f", matched by {reader.matched_by[-1]}" * (str(held_out[1]) != "none")
    return first, second, matched_by, about


def loss_range(file: Path, json: bool = False, **options: Any) -> None:
    with recording_warnings() as notes:
        reading = steps.take(ReadOptions, dict(options))
        loaded = steps.read_weights(file, options, notes)
        if (sampler := options.get("sampler", "balanced")) != "balanced":
            options["sampler"] = read_chances(sampler, _drawn_from(loaded.weights), reading, notes)
        loaded, chosen = _calibrated(loaded, options, notes)
        found = clg.loss_range(loaded.weights, **options)
        about = f"{file.name}: {steps.described(loaded)}"
        classes = with_blocks(loaded.weights).classes if loaded.weights.tower_count == 1 else None
        shown = results.loss_range_fields(found, classes) | chosen if json else None
        steps.show("loss_range", about, found, shown, notes)


def _drawn_from(weights: clg.Weights) -> Source:
    """Return the rows of the file that a sampler draws."""
    if weights.tower_count == 1:
        return weights.source or Source(len(weights))
    if weights.factors[0].name not in ("clip", "siglip"):
        raise ValueError(
            "a file of weights for --sampler needs a table of pairs, with --scheme clip"
        )
    return Source(len(weights))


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


def _similarity(geometry: clg.Geometry) -> str:
    return f"{geometry.metric}, τ = {geometry.temperature:g}"


def _report(
    path: Path | None, geometry: clg.Geometry, title: str, about: str, notes: list[Any], *more: Any
) -> None:
    if path:
        from cl_geometry.report.contents import html_report  # Matplotlib is slow to load

        steps.write(path, html_report(geometry, title, about, texts(notes), *more))
