"""The steps that the commands share: read the weights, check the outputs, and print."""

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import cl_geometry as clg
from cl_geometry.base.wording import counted
from cl_geometry.cli import results
from cl_geometry.cli.inputs.embeddings import EmbeddingReader
from cl_geometry.cli.inputs.label_options import LabelOptions, scheme_settings
from cl_geometry.cli.inputs.objective import LoadedWeights, read_objective
from cl_geometry.cli.inputs.towers import TowerOptions, read_towers, tower_scheme
from cl_geometry.cli.notes import as_flag, texts
from cl_geometry.io.atomic import FileKind, atomic_write, writable
from cl_geometry.io.notes import Keyword
from cl_geometry.io.tables.column import Column
from cl_geometry.io.tables.table import ReadOptions
from cl_geometry.io.tables.vectors import ColumnOptions

Settings = TypeVar("Settings", LabelOptions, ReadOptions, ColumnOptions, TowerOptions)
_FILES_OF_WEIGHTS = "label_embeddings", "documents", "exclude", "candidates"


def read_weights(
    file: Path,
    options: dict[str, Any],
    notes: list[Any],
    ids_too: bool = False,
    embedded: Callable[[], Column | None] = lambda: None,
) -> LoadedWeights:
    """Read the file, take the options for that out of ``options``, and add to ``notes``."""
    options["settings"] = {name: options.pop(name) for name in scheme_settings() if name in options}
    labels, epsilon = take(LabelOptions, options), options.pop("soften", None)
    towers, reading = take(TowerOptions, options), take(ReadOptions, options)
    scheme = tower_scheme(labels, towers)
    chosen = labels if scheme is None else replace(labels, scheme=[scheme])
    notes += [f"{as_flag(Keyword(n))} has no effect under this --scheme" for n in chosen.unused()]
    if scheme:
        loaded = read_towers(file, scheme, labels, towers, reading, embedded)
    else:
        loaded = read_objective(file, labels, reading, ids_too)
    notes += loaded.notes
    if epsilon is None:
        return loaded
    about = f"{loaded.description}, softened with ε = {epsilon:g}"
    return loaded._replace(weights=clg.weights.soften(loaded.weights, epsilon), description=about)


def embedding_reader(options: dict[str, Any], spherical: bool, notes: list[Any]) -> EmbeddingReader:
    """Make the reader of embeddings that come with a file of labels, whose rows --where selects."""
    reading = replace(take(ReadOptions, dict(options)), where=())
    columns = ColumnOptions(options.pop("columns", ()), options.get("id"))
    return EmbeddingReader(reading, columns, options.pop("bytes", None), spherical, notes)


def read_weights_for(
    reader: EmbeddingReader, files: Sequence[Path], ids: Sequence[Path], options: dict[str, Any]
) -> LoadedWeights:
    """Read the last of the ``files``. If it has judgements, the one before has the documents."""
    embedded = partial(reader.document_ids, files[-2], ids)
    return read_weights(files[-1], options, reader.notes, True, embedded)


def take(kind: type[Settings], options: dict[str, Any]) -> Settings:
    """Build this dataclass from the options that are its fields, and remove those options."""
    return kind(**{f.name: options.pop(f.name) for f in fields(kind) if f.name in options})


def described(loaded: LoadedWeights) -> str:
    return f"{size(loaded.weights)}; {loaded.description}"


def size(weights: clg.Weights) -> str:
    if weights.tower_count == 1:
        return counted(len(weights), "sample")
    return (
        f"{counted(weights.shape[0], 'query', 'queries')} × {counted(weights.shape[1], 'document')}"
    )


def check_outputs(
    inputs: Sequence[Path | None], outputs: Mapping[FileKind, Path | None], options: dict[str, Any]
) -> None:
    """Check before the work that each output can be written, and would replace nothing else."""
    inputs = [*inputs, *map(options.get, _FILES_OF_WEIGHTS)]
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


def write(path: Path, content: bytes) -> None:
    with atomic_write(path) as file:
        file.write(content)


def show(
    command: str, about: str, result: object, found: Mapping[str, Any] | None, notes: list[Any]
) -> None:
    """Print the notes, and then the result: as JSON if its fields are ``found``, else as text."""
    content = {"about": about, **(found or {}), "notes": texts(notes)}
    text = f"{about}\n{result}" if found is None else results.as_json(command, content)
    sys.stderr.writelines(f"note: {note}\n" for note in texts(notes))
    print(text)
