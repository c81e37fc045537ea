"""Line up a pandas object with other samples: its rows by their index, its columns by name.

An array, a list or a tensor has neither, and stays in its order.
"""

import re
from collections.abc import Sequence
from typing import Any

from cl_geometry.base.arguments import is_pandas
from cl_geometry.base.source import Source, are_integers, ids_of, is_count, is_shuffled_count
from cl_geometry.base.wording import listed

_LAST_NUMBER = re.compile(r"(.*?)([0-9]{1,18})([^0-9]*)", re.DOTALL)


def row_order(
    ids: list[str] | None, wanted: list[str] | None, name: str, whose: str
) -> list[int] | None:
    """Find the row that has each wanted id, or return None if the rows are to keep their order.

    None in place of ids stands for an index that only counts, which says nothing of the samples.
    Against it, a shuffled index may be one to sort by, or one that was shuffled before the count.
    """
    if ids == wanted:
        return None
    by_position = "or pass .to_numpy() to match the rows by position"
    if ids is None or wanted is None:
        if is_shuffled_count(ids or wanted or []):
            shuffled, counted = (whose, name) if ids is None else (name, whose)
            raise ValueError(
                f"the index of {shuffled} is shuffled, and that of {counted} only counts the rows; "
                "call .sort_index() on the shuffled one if both number the same samples, "
                f"{by_position}"
            )
        return None
    row_of = dict(zip(ids, range(len(ids)), strict=True))
    if len(row_of) == len(ids) and row_of.keys() == set(wanted):
        return [row_of[one] for one in wanted]
    if is_count(ids) or is_count(wanted) or are_integers(ids) != are_integers(wanted):
        return None  # These are row numbers beside ids, so neither can name the other's rows.
    absent = [one for one in wanted if one not in row_of]
    fault = f"lacks {listed(absent)} of" if absent else "has repeats, in another order than"
    raise ValueError(
        f"the index of {name} {fault} the ids of {whose}; give both the same index, {by_position}"
    )


def in_order_of(
    value: Any, source: Source | None, name: str, whose: str, samples: slice = slice(None)
) -> Any:
    """Put the rows of ``value`` in the order of these samples of the source.

    A value of another length is returned as it is, for the caller to refuse in its own words.
    """
    if source is None or not is_pandas(value) or len(value) != len(source.kept[samples]):
        return value
    wanted = source.sample_ids
    order = row_order(ids_of(value.index), wanted and wanted[samples], name, whose)
    return value if order is None else value.iloc[order]


def has_same_index(first: Any, second: Any) -> bool:
    """Say whether two pandas objects are indexed by the same ids, in whatever order."""
    if not (is_pandas(first) and is_pandas(second)) or first.index.name != second.index.name:
        return False
    return first.index.is_unique and set(first.index) == set(second.index)


def as_square(matrix: Any) -> Any:
    """Put a DataFrame's columns in the order of its rows, if they have the same names."""
    if not is_pandas(matrix) or matrix.ndim != 2:
        return matrix
    rows, columns = ([*map(str, axis.tolist())] for axis in matrix.axes)
    if sorted(rows) != sorted(columns) or len(set(rows)) < len(rows):
        return matrix
    order = row_order(ids_of(matrix.columns), ids_of(matrix.index), "its columns", "its rows")
    return matrix if order is None else matrix.iloc[:, order]


def series_of(name: str) -> tuple[str, str] | None:
    """Return what stands around the last number of a name, as for z0 or emb[0], if it has one."""
    found = _LAST_NUMBER.fullmatch(name.casefold())
    return found and (found[1], found[3])


def column_order(names: Sequence[str], like: Sequence[str] = ()) -> list[int]:
    """Order coordinates as those named ``like`` if they are the same, or else by their numbers.

    By their numbers, z0, z1, z10, z2 line up with an array too, which has no names.
    """
    places = list(range(len(names)))
    if sorted(names) == sorted(like) and len(set(names)) == len(names):
        return [*map(dict(zip(names, places, strict=True)).__getitem__, like)]
    if len(series := {*map(series_of, names)}) == 1 and None not in series:
        return sorted(places, key=lambda place: int(re.findall("[0-9]{1,18}", names[place])[-1]))
    return places


def with_columns_of(value: Any, model: Any) -> Any:
    """Put a DataFrame's columns in the order of another's, if they have the same names."""
    are_frames = all(is_pandas(frame) and frame.ndim == 2 for frame in (value, model))
    if are_frames and value.columns.is_unique and set(value.columns) == set(model.columns):
        return value[model.columns]
    return value


def with_same_columns(first: Any, second: Any) -> tuple[Any, Any]:
    """Put the coordinates of two embeddings in one order, where they are DataFrames."""
    ordered, like = [], list[str]()
    for value in first, second:
        if is_pandas(value) and value.ndim == 2:
            order = column_order(names := [*map(str, value.columns)], like)
            value = value if order == sorted(order) else value.iloc[:, order]
            like = [names[place] for place in order]
        ordered.append(value)
    return ordered[0], ordered[1]
