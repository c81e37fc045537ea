"""Load interactions from a data set's name, from a file, or from a table in memory."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cl_geometry.base.arguments import as_choice
from cl_geometry.datasets.files import Folder
from cl_geometry.datasets.interactions import named, readers
from cl_geometry.datasets.interactions.pairs import Events, Interactions
from cl_geometry.datasets.interactions.readers import Column
from cl_geometry.io.notes import logging_notes
from cl_geometry.io.tables.formats import open_cells
from cl_geometry.io.tables.numerals import MARKS
from cl_geometry.io.tables.table import ReadOptions


def load_interactions(
    data: Any,
    test: Any = None,
    *,
    user: Column = None,
    item: Column = None,
    rating: Column = None,
    time: Column = None,
    layout: str = "auto",
    data_dir: Folder = None,
    sheet: str | None = None,
    decimal: str | None = None,
) -> Interactions:
    """Load distinct user-item pairs, and keep their original ids.

    A pair that repeats keeps its first time and its last rating. Notes on what was skipped or
    assumed in a file go to the logger ``cl_geometry``.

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
        time: The times' column, if there is one. It holds numbers or ISO 8601 dates.
        layout: ``"table"`` for a pair in each row, ``"adjacency"`` for a user and then their
            items in each row, or ``"auto"`` to tell which from the file.
        data_dir: The folder that holds the named data sets. The default is
            ``$CL_GEOMETRY_DATA``, and then the user's cache.
        sheet: The sheet to read in a workbook. The default is the first that has the columns.
        decimal: The file's decimal mark, ``"."`` or ``","``. It is needed only for a number such
            as 1,234, in which the mark could also group thousands.

    Returns:
        The ``Interactions``, with ``pairs``, ``user_ids``, ``item_ids``, ``ratings`` and ``times``.

    Examples:
        >>> from cl_geometry.datasets import load_interactions
        >>> load_interactions([(10, 500), (10, 7), (42, 500), (10, 7)])
        a table: 2 users, 2 items, 3 pairs (repeats merged: 1)
    """
    asked = {"user": user, "item": item, "rating": rating, "time": time}
    layout = as_choice(layout, "layout", readers.LAYOUTS)
    if isinstance(data, str) and data in named.NAMES:
        if test is not None or layout != "auto" or any(c is not None for c in asked.values()):
            raise ValueError(f"{data} has its own layout: test= and columns are for your own data")
        return named.load_named(data, data_dir)
    description = Path(data).absolute().name if _is_path(data) else "a table"
    if _is_path(data) and Path(data).is_dir():
        data, test = Path(data, "train.txt"), Path(data, "test.txt") if test is None else test
    decimal = None if decimal is None else as_choice(decimal, "decimal", MARKS)
    given = asked, readers.read_options(asked, sheet=sheet, decimal=decimal), layout
    events = _events(data, *given)
    return events.merged(description, None if test is None else _events(test, *given))


def _is_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


def _events(source: Any, asked: Mapping[str, Column], options: ReadOptions, layout: str) -> Events:
    if not _is_path(source):
        return readers.from_memory(source, asked)
    path = Path(source).expanduser()
    if not path.exists():
        raise FileNotFoundError(f"{path} is neither a file nor one of {', '.join(named.NAMES)}")
    with logging_notes(open_cells(path, options)) as cells:
        return readers.from_cells(cells, asked, options, layout)
