"""Load interactions from a data set's name, from a file, or from a table in memory."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from cl_geometry.base.arguments import as_choice
from cl_geometry.datasets.files import Folder
from cl_geometry.datasets.interactions import named
from cl_geometry.datasets.interactions.pairs import Events, Interactions, without_declined
from cl_geometry.datasets.interactions.readers import LAYOUTS, EventReader
from cl_geometry.datasets.interactions.roles import ColumnName, read_options
from cl_geometry.io.notes import Message, log, logging_notes
from cl_geometry.io.tables.formats import open_cells
from cl_geometry.io.tables.numerals import MARKS
from cl_geometry.io.tables.table import Condition


def load_interactions(
    data: Any,
    test: Any = None,
    *,
    user: ColumnName = None,
    item: ColumnName = None,
    rating: ColumnName = None,
    time: ColumnName = None,
    layout: str = "auto",
    data_dir: Folder = None,
    sheet: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    header: bool | None = None,
    day_first: bool | None = None,
    where: Any = None,
) -> Interactions:
    """Load distinct user-item pairs, and keep their original ids.

    A pair that repeats keeps its first time and its last rating. A row whose 0/1 ``label`` or
    ``click`` is 0 is no pair. Nor is one rated 0 or less, unless a later ``min_rating`` asks for
    it. Ratings or times that cannot be read are an error only if their column is named, or once
    they are used. Notes on what was skipped or assumed go to the logger ``cl_geometry``.

    Args:
        data: One of ``"ml-100k"``, ``"ml-1m"``, ``"lastfm"``, ``"gowalla"`` or ``"yelp2018"``;
            a file, or a folder with train.txt and test.txt; or a DataFrame, a mapping of columns,
            or rows of shape (m, 2) or wider.
        test: A file or table of pairs that ``split_interactions`` is to keep as the test set.
        user: The users' column, by its name or its position from 0. By default a header is
            searched for the usual names. Without a header, the columns are taken as user, item,
            rating and time, in that order.
        item: The items' column, given in the same way.
        rating: The ratings' column, if there is one.
        time: The times' column, if there is one. It holds numbers or dates.
        layout: ``"table"`` for a pair in each row, ``"adjacency"`` for a user and then their
            items in each row, or ``"auto"`` to tell which from the file.
        data_dir: The folder that holds the named data sets. The default is
            ``$CL_GEOMETRY_DATA``, and then the user's cache.
        sheet: The sheet to read in a workbook. The default is the first that has the columns.
        decimal: The file's decimal mark, ``"."`` or ``","``. It is needed only for a number such
            as 1,234, in which the mark could also group thousands.
        encoding: The text's encoding, if it is none of UTF-8, UTF-16 and Windows-1252.
        header: Whether the file's first row is a header. By default its cells show that.
        day_first: Whether 01/02/2024 is in February. It is needed only if no date shows the order.
        where: The rows of ``data`` to keep, as in ``{"split": "train"}`` or ``{"fold": [1, 2]}``,
            or as text such as ``"split!=test"``, or as a list of such conditions.

    Returns:
        The ``Interactions``, with ``pairs``, ``user_ids``, ``item_ids``, ``ratings`` and ``times``.

    Examples:
        >>> from cl_geometry.datasets import load_interactions
        >>> load_interactions([(10, 500), (10, 7), (42, 500), (10, 7)])
        a table: 2 users, 2 items, 3 pairs (repeats merged: 1)
    """
    asked = {"user": user, "item": item, "rating": rating, "time": time}
    layout, conditions = as_choice(layout, "layout", LAYOUTS), _conditions(where)
    if isinstance(data, str) and data in named.NAMES:
        if conditions or layout != "auto" or any(c is not None for c in (test, *asked.values())):
            raise ValueError(f"{data} has its own layout: test= and columns are for your own data")
        return named.load_named(data, data_dir)
    description = Path(data).absolute().name if _is_path(data) else "a table"
    description = ", ".join([description, *conditions])
    if _is_path(data) and Path(data).is_dir():
        data, test = Path(data, "train.txt"), Path(data, "test.txt") if test is None else test
    decimal = None if decimal is None else as_choice(decimal, "decimal", MARKS)
    header, day_first = (None if own is None else bool(own) for own in (header, day_first))
    options = read_options(asked, sheet=sheet, decimal=decimal, encoding=encoding, header=header)
    reader = EventReader(asked, options, layout, day_first)
    events = _events(data, replace(reader, options=replace(options, where=conditions)))
    tested = None if test is None else _events(test, reader)
    return without_declined(events.merged(description, tested))


def _conditions(where: Any) -> list[Condition]:
    if isinstance(where, str):
        return [Condition(where)]
    if isinstance(where, Mapping):
        return [Condition(f"{name}={_as_values(own)}") for name, own in where.items()]
    if not isinstance(where, list | tuple | None):
        raise TypeError(f'where must be as in {{"split": "train"}}, got {type(where).__name__}')
    return [condition for part in where or () for condition in _conditions(part)]


def _as_values(values: Any) -> str:
    texts = map(str, values if isinstance(values, list | tuple | np.ndarray | range) else [values])
    return ",".join(f'"{text}"' if "," in text else text for text in texts)


def _is_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


def _events(source: Any, reader: EventReader) -> Events:
    if not _is_path(source):
        events = reader.from_memory(source, notes := list[str]())
        log(notes)
        return events
    path = Path(source).expanduser()
    if not path.exists():
        raise FileNotFoundError(f"{path} is neither a file nor one of {', '.join(named.NAMES)}")
    with logging_notes(open_cells(path, reader.options)) as cells:
        events = reader.from_cells(cells)
    faults = {role: Message(f"in {path}, ", fault) for role, fault in events.faults.items()}
    return replace(events, faults=faults)
