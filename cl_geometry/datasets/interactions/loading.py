"""``load_interactions``: from a name, a file or a table in memory."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cl_geometry.core.inputs import as_choice
from cl_geometry.datasets.files import Folder, reading
from cl_geometry.datasets.interactions.columns import Column
from cl_geometry.datasets.interactions.named import NAMES, load_named
from cl_geometry.datasets.interactions.pairs import Events, Interactions
from cl_geometry.datasets.interactions.readers import LAYOUTS, from_memory, from_table
from cl_geometry.datasets.tables import Table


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
) -> Interactions:
    """Distinct user-item pairs, with their original ids.

    Args:
        data: "ml-100k", "ml-1m", "lastfm", "gowalla" or "yelp2018"; a text file, or a folder
            with train.txt and test.txt; a DataFrame, a mapping of columns, or rows.
        test: a file or table of pairs that ``split_interactions`` is to keep as the test set.
        user, item, rating, time: a column's name, or its position from 0. By default a header
            is searched for the usual names; without a header, the columns come in this order.
        layout: "table", with a pair in each row; "adjacency", with a user and then their items.

    >>> load_interactions([(10, 500), (10, 7), (42, 500), (10, 7)])
    a table: 2 users, 2 items, 3 pairs (repeats merged: 1)
    """
    asked = {"user": user, "item": item, "rating": rating, "time": time}
    layout = as_choice(layout, "layout", LAYOUTS)
    if isinstance(data, str) and data in NAMES:
        if test is not None or layout != "auto" or any(c is not None for c in asked.values()):
            raise ValueError(f"{data} has its own layout: test= and columns are for your own data")
        return load_named(data, data_dir)
    description = Path(data).absolute().name if _is_path(data) else "a table"
    if _is_path(data) and Path(data).is_dir():
        data, test = Path(data, "train.txt"), Path(data, "test.txt") if test is None else test
    events = _events(data, asked, layout)
    return events.merged(description, None if test is None else _events(test, asked, layout))


def _is_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


def _events(source: Any, asked: Mapping[str, Column], layout: str) -> Events:
    if not _is_path(source):
        return from_memory(source, asked)
    path = Path(source).expanduser()
    if not path.exists():
        raise FileNotFoundError(f"{path} is neither a file nor one of {', '.join(NAMES)}")
    with reading(path):
        return from_table(Table.read(path), asked, layout)
