"""Embeddings of class names, as X-CLR's labels."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cl_geometry.base.arguments import as_rows, directions
from cl_geometry.base.source import are_integers, is_count
from cl_geometry.io.notes import logging_notes
from cl_geometry.io.tables.ids import id_texts, rows_of
from cl_geometry.io.tables.table import ReadOptions
from cl_geometry.io.tables.vectors import ColumnOptions, open_vectors

DEFAULT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
_FILES = (".npy", ".npz", ".csv", ".tsv", ".txt", ".xlsx", ".parquet", ".safetensors", ".pt")


def class_name_embeddings(
    names: Sequence[str], source: Any = DEFAULT_MODEL, template: str = "a photo of a {}"
) -> NDArray[np.float32]:
    """Embed the name of each class as a unit vector, which serves as X-CLR's label.

    Args:
        names: The names of the K classes.
        source: The hub name or folder of a sentence-transformers model, which embeds each name
            in ``template``; or an array of shape (K, m), or a file that holds one.
        template: The sentence that the model embeds, with ``{}`` in the place of the name.

    Returns:
        A unit row for each class, as float32 of shape (K, m).

    Examples:
        >>> class_name_embeddings(["cat", "dog"], [[3, 4], [0, 2]])
        array([[0.6, 0.8],
               [0. , 1. ]], dtype=float32)
    """
    if isinstance(names, str) or not len(names):
        raise ValueError("names must be a sequence with the name of each class")
    described = "the class embeddings"
    if isinstance(source, str | os.PathLike):
        path, described = Path(source), str(source)
        if path.suffix.lower() in _FILES or os.path.isfile(path):
            source = _read(path, [*map(str, names)])
        else:
            source = _embed([template.format(str(n).replace("_", " ")) for n in names], described)
    rows = as_rows(source, described, nonzero=True)
    if len(rows) != len(names):
        raise ValueError(f"{described} has {len(rows)} rows, but there are {len(names)} classes")
    return directions(rows).astype(np.float32)


def _read(path: Path, names: list[str]) -> Any:
    """A file that names its rows is matched to the classes by those names."""
    if not path.is_file():
        raise FileNotFoundError(f"{path} is missing; it should hold a row for each class")
    opened = open_vectors(path, ReadOptions(), ColumnOptions(of_classes=True), (len(names),))
    with logging_notes(opened) as vectors:
        if vectors.ids is None or is_count(own := id_texts(vectors.ids)):
            return vectors.taken(np.arange(len(vectors.rows)), nonzero=True)
        spaced = vectors.ids.respelled(lambda cell: cell.replace("_", " "))
        wanted = range(len(names)) if are_integers(own) and not are_integers(names) else names
        rows = rows_of([str(name).replace("_", " ") for name in wanted], spaced, "the classes")
        return vectors.taken(rows, nonzero=True)


def _embed(sentences: list[str], model: str) -> Any:
    try:
        from sentence_transformers import SentenceTransformer
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            "embedding class names needs sentence-transformers: in a clone of cl_geometry, run "
            'pip install ".[text]", or pass a file of embeddings',
            name="sentence_transformers",
        ) from error
    try:
        encoder = SentenceTransformer(model, device="cpu")
    except OSError as error:
        message = f"cannot load the model {model!r} from a folder or the hub: {error}"
        raise OSError(message) from error
    return encoder.encode(sentences, show_progress_bar=False)
