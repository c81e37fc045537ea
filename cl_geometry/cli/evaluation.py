"""``cl-geometry evaluate`` and ``leaderboard``: read the files, score, and print."""

import itertools
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from cl_geometry.base.arguments import as_choice
from cl_geometry.base.display import as_text
from cl_geometry.base.wording import counted
from cl_geometry.cli import results, steps
from cl_geometry.cli.inputs.annotations import read_groups, read_texts
from cl_geometry.cli.inputs.embeddings import EmbeddingReader, Wanted
from cl_geometry.cli.inputs.label_options import TOWER_SCHEMES, VIEWS_SCHEME, LabelOptions
from cl_geometry.cli.inputs.other_samples import read_labelled
from cl_geometry.cli.notes import recording_warnings, texts
from cl_geometry.core.scoring.evaluation.description import Namer, describe_evaluation, namer
from cl_geometry.core.scoring.evaluation.evaluate import Settings, findings
from cl_geometry.core.scoring.evaluation.groups import Groups
from cl_geometry.core.scoring.evaluation.leaderboard import ranked
from cl_geometry.core.scoring.evaluation.subject import METRICS, Subject
from cl_geometry.core.weights.lazy import Weights
from cl_geometry.io.tables.table import ReadOptions


def evaluate(files: list[Path], json: bool = False, **options: Any) -> None:
    if "scheme" not in options and len(files) in (1, 3):  # Nothing else takes so many files.
        options["scheme"] = [VIEWS_SCHEME if len(files) == 1 else "two-tower"]
    options["gallery"] = [options["gallery"]] if "gallery" in options else []
    with recording_warnings() as notes:
        given = _Input.read(files, options, notes, most=1)
        ((title, subject),) = given.subjects.items()
        groups = None if given.groups is None else Groups.checked(given.groups, subject)
        found = findings(subject, given.settings, groups).evaluation
        if given.report:
            from cl_geometry.report.scores import evaluation_report  # Matplotlib is slow to load.

            page = evaluation_report(
                found, title, given.about, texts(notes), given.namer(subject, True)
            )
            steps.write(given.report, page)
        text = as_text(describe_evaluation(found, given.namer(subject, False)))
        fields = results.evaluation_fields(found, subject.weights) if json else None
        steps.show("evaluate", f"{title}: {given.about}", text, fields, notes)


def leaderboard(files: list[Path], json: bool = False, **options: Any) -> None:
    by, dims, precisions = (options.pop(name, None) for name in ("by", "dims", "precisions"))
    with recording_warnings() as notes:
        given = _Input.read(files, options, notes, most=len(files))
        board = ranked(given.subjects, given.settings, given.groups, by, dims, precisions)
        first = next(iter(given.subjects.values()))
        if given.report:
            from cl_geometry.report.scores import leaderboard_report  # Matplotlib is slow to load.

            steps.write(
                given.report,
                leaderboard_report(board, given.about, texts(notes), given.namer(first, True)),
            )
        fields = results.leaderboard_fields(board, first.weights) if json else None
        steps.show("leaderboard", given.about, board, fields, notes)


@dataclass(frozen=True)
class _Input:
    """Everything that the two commands read."""

    subjects: dict[str, Subject]
    settings: Settings
    groups: Any
    texts: list[dict[str, str]]
    about: str
    report: Path | None

    @classmethod
    def read(cls, files: list[Path], options: dict[str, Any], notes: list[Any], most: int) -> Self:
        ids, galleries, text_files = (options.pop(name, []) for name in ("ids", "gallery", "texts"))
        report = options.pop("report", None)
        documents = options.get("documents")
        group = options.pop("groups", None)
        inputs = [*files, *ids, *text_files, *itertools.chain(*galleries)]
        steps.check_outputs(inputs, {results.REPORT_FILE: report}, options)
        metric = as_choice(options.pop("metric", "cosine"), "metric", METRICS)
        settings = Settings.checked(options.pop("temperature", None), options.pop("k", 10), True)
        reading = steps.take(ReadOptions, dict(options))
        labelling = steps.take(LabelOptions, options | {"settings": {}})
        reader = steps.embedding_reader(options, metric == "cosine", notes)

        has_labels = list(labelling.scheme) != [VIEWS_SCHEME]
        towers = 1 + (has_labels and not {*labelling.schemes()}.isdisjoint(TOWER_SCHEMES))
        models = _by_name(
            files[: len(files) - has_labels], towers, most, options.pop("names", None)
        )
        if len(galleries) not in (0, len(models)):
            raise ValueError(f"give --gallery once for each of the {counted(len(models), 'model')}")
        weights, about = None, "views with no labels"
        if has_labels:
            first = next(iter(models.values()))
            loaded = steps.read_weights_for(reader, [*first, files[-1]], ids, options)
            weights, about = loaded.weights, steps.described(loaded)
        elif group or galleries:
            raise ValueError("--groups and --gallery need a file of labels")

        subjects = {}
        for (name, paths), gallery in zip(
            models.items(), galleries or [None] * len(models), strict=True
        ):
            own = replace(reader)  # Each model has its own columns.
            Z = (
                own.read_all(paths, ids, Wanted.of(weights, files[-1].name))
                if weights
                else own.read_views(paths[0])
            )
            known = _read_gallery(own, weights, labelling, gallery) if gallery and weights else None
            subjects[name] = Subject.checked(Z, weights, metric, known, name)
        groups = (
            read_groups(files[-1], group, weights, reading, labelling.verbatim)
            if group and weights
            else None
        )
        known_texts = read_texts(text_files, documents if report else None, reading)
        return cls(subjects, settings, groups, known_texts, f"{about}; {metric}", report)

    def namer(self, subject: Subject, with_texts: bool) -> Namer:
        return namer(subject.weights, self.texts if with_texts else None)


def _read_gallery(
    reader: EmbeddingReader, weights: Weights, labelling: LabelOptions, files: Sequence[Path]
) -> tuple[Any, Any]:
    if weights.tower_count > 1:
        raise ValueError("two towers rank their own documents, so they take no --gallery")
    if weights.groups is not None and (source := weights.source):  # A gallery needs no groups.
        weights = replace(weights.ungrouped, source=replace(source, columns=source.columns[:-1]))
    return read_labelled(reader, weights, labelling, files[:1], files[1])[:2]


def _by_name(
    paths: list[Path], towers: int, most: int, names: list[str] | None
) -> dict[str, list[Path]]:
    """Deal the files out to the models. With no ``names``, each goes by its first file."""
    if not paths or len(paths) % towers or len(paths) > most * towers:
        each = "a file of queries and one of documents" if towers > 1 else "one file of embeddings"
        raise ValueError(
            f"give {each}{' for each model' * (most > 1)}, and then the file of labels; views with "
            f"no labels take --scheme {VIEWS_SCHEME} in its place"
        )
    models = [paths[start : start + towers] for start in range(0, len(paths), towers)]
    if names is None:
        firsts = [own[0].absolute() for own in models]
        names = [path.name for path in firsts]
        if len({*names}) < len(names):
            names = [
                str(path.relative_to(os.path.commonpath([p.parent for p in firsts])))
                for path in firsts
            ]
    if len(names) != len(models) or len({*names}) < len(names):
        raise ValueError(
            f"give --names with a different name for each of the {counted(len(models), 'model')}"
        )
    return dict(zip(names, models, strict=True))
