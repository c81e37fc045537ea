"""A geometry's suggestion as the command line would write it."""

import shlex
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from cl_geometry.cli.inputs.other_samples import READ_AS
from cl_geometry.cli.notes import as_flag
from cl_geometry.cli.options import TABLE
from cl_geometry.core.compare.diagnosis import AUDIT, SUGGESTION
from cl_geometry.core.distance.suggestion import scheme_to_soften, settings_under
from cl_geometry.core.geometry.result import Geometry
from cl_geometry.core.weights.other_labels import label_kind
from cl_geometry.io.notes import Keyword
from cl_geometry.io.tables.table import parts

_HELD_OUT = {"retrieval": "QUERIES JUDGEMENTS", "views": "VIEWS none"}
_READING = {
    "columns",
    "bytes",
    "id",
    "ids",
    "texts",
    "label",
    "drop_missing",
    "verbatim",
    "ignore_label",
    "layout",
    "scores",
    *TABLE,
}
# A trial should not replace the user's files.
_OUTPUTS = {"out", "prototypes", "report", "overwrite"}


def suggested_command(geometry: Geometry, file: Path, given: Mapping[str, Any]) -> str | None:
    """The ``realize`` command with these options, changed to follow the first piece of advice."""
    if not geometry.advice:
        return None
    options = {name: value for name, value in given.items() if name not in _OUTPUTS}
    words = ["cl-geometry", "realize", str(file), *_words(options | _changes(geometry))]
    return shlex.join(words)


def audit_command(
    geometry: Geometry,
    embeddings: Sequence[Path],
    file: Path,
    given: Mapping[str, Any],
    is_held_out: bool,
) -> str:
    """The ``audit`` command for one of the sets that ``compare`` was ``given``."""
    options = {name: value for name, value in given.items() if name in _READING}
    weights, labels = geometry.weights, given.get("labels")
    if is_held_out:
        first, labels = given["held_out"]
        embeddings = [first, *(given.get("held_out_documents", own) for own in embeddings[1:])]
        options |= {"ids": None, "where": None}
    if labels is None:
        options |= dict.fromkeys(
            ("label", "drop_missing", "verbatim", "ignore_label", "layout", "scores")
        )
    elif weights.tower_count > 1:
        options["scheme"] = weights.factors[0].name.replace("_", "-")
    else:
        options["scheme"] = READ_AS[label_kind(weights.factors[0])]
        options["kernel"] = "cauchy" if options["scheme"] == "y-aware" else None
        columns = list(weights.source.columns) if weights.source else []
        options.setdefault("label", columns)
        if weights.groups is not None:  # Their column comes last, and is no label to audit.
            options["label"] = [one for names in options["label"] for one in parts(names)][:-1]
    options |= {
        "metric": None if geometry.metric == "cosine" else geometry.metric,
        "out": "audit.csv",
    }
    return shlex.join(
        ["cl-geometry", "audit", *map(str, [*embeddings, labels or file]), *_words(options)]
    )


def speller(
    geometry: Geometry, audit: Callable[[bool], str] | None = None
) -> Callable[[Keyword], str]:
    """Spell a diagnosis. A geometry does not know its file of labels, so it gives options alone."""

    def spell(keyword: Keyword) -> str:
        if keyword.name == SUGGESTION:
            return shlex.join(_words(_changes(geometry)))
        if keyword.name == AUDIT and audit:
            return audit(bool(keyword.value))
        if keyword.name == "held_out":  # Its value is the name of the task.
            return f"--held-out {_HELD_OUT.get(keyword.value, 'EMBEDDINGS LABELS')}"
        return as_flag(keyword)

    return spell


def _changes(geometry: Geometry) -> dict[str, Any]:
    settings = settings_under(geometry.advice[0], geometry.problem)
    epsilon, scheme = settings.pop("epsilon"), scheme_to_soften(geometry.problem)
    if settings["metric"] == geometry.metric == "cosine":
        del settings["metric"]
    if epsilon is None:
        return settings
    if scheme is None:
        return {"soften": epsilon} | settings
    return {"scheme": [scheme.replace("_", "-")], "epsilon": epsilon, "soften": None} | settings


def _words(options: Mapping[str, Any]) -> list[str]:
    words = []
    for name, value in options.items():
        flag = name.replace("_", "-")
        if isinstance(value, bool):
            words.append(f"--{flag}" if value else f"--no-{flag}")
        elif isinstance(value, list) and not all(isinstance(one, str) for one in value):
            words += [f"--{flag}", ",".join(map(str, value))]
        elif value is not None:
            for one in map(str, value if isinstance(value, list) else [value]):
                words += [f"--{flag}={one}"] if one.startswith("-") else [f"--{flag}", one]
    return words
