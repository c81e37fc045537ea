"""Join the pieces in which a loop saves its vectors: batch by batch, or each under its id."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cl_geometry.base.wording import listed
from cl_geometry.io.refusal import require_shape
from cl_geometry.io.tables.column import Column
from cl_geometry.io.tables.table import Table

_NUMBERED = re.compile(r"(|\D*\.|(?:arr|batch|chunk|part|shard)_?)([0-9]{1,9})(\..*|)")


def joined(table: Table, expected: Collection[int]) -> Table:
    """Return the table of the joined arrays, or the same table if they are no such pieces."""
    if not table.of_arrays or table.width < 2:
        return table
    return _one_for_each_row(table, expected) or _in_batches(table) or table


def numbered_files(folder: Path) -> list[Path]:
    """List a folder's shards, whose names differ only in their numbers, in the order of those."""
    paths = [path for path in folder.glob("[!._]*") if re.search("[0-9]", path.stem)]
    if len(series := sorted({re.sub("[0-9]+", "*", path.name) for path in paths})) != 1:
        has = f"has {listed(series)}; give each series a folder" if series else "has none"
        raise ValueError(f"a folder must hold numbered shards, but it {has}")
    return sorted(paths, key=lambda path: [*map(int, re.findall("[0-9]+", path.name))])


def joined_column(columns: Sequence[Column | None], rows: int) -> Column | None:
    """Join one column of all shards, unless some shard lacks it."""
    own = [*filter(None, columns)]
    if sum(map(len, own)) != rows or len({column.name for column in own}) > 1:
        return None
    return Column.of_array(own[0].name, np.concatenate([column.values for column in own]))


def _one_for_each_row(table: Table, expected: Collection[int]) -> Table | None:
    """Take vectors of one length as rows, unless their length and count show them to be columns."""
    names, rows = list(table.names or ()), list[NDArray[Any]]()
    for place in range(table.width):
        if (column := table.readable(place)) is None or column.values.dtype.kind != "f":
            return None
        rows.append(row := column.values[0] if len(column) == 1 else column.values)
        if row.ndim != 1 or row.shape != rows[0].shape:
            return None
        require_shape((table.width, len(row)), row.itemsize)
    if len(rows[0]) in expected and len(rows) not in expected:
        return None
    if set(names) == set(numbers := [*map(str, range(len(names)))]):  # as text, 10 comes before 2
        row_of = dict(zip(names, rows, strict=True))
        names, rows = numbers, [row_of[name] for name in numbers]
    table.notes.append(f"took each of its {len(rows):,} arrays as a row: {listed(names)}")
    ids = {} if table.is_list else {"id": np.array(names, object)}
    return _of(table, ids | {"embeddings": np.stack(rows)})


def _in_batches(table: Table) -> Table | None:
    """Join the arrays whose names differ only in a number, such as ``0.z`` and ``1.z``."""
    series: dict[str, dict[int, int]] = defaultdict(dict)
    others = {}
    for place, name in enumerate(table.names or ()):
        if found := _NUMBERED.fullmatch(name):
            own = found[1].rstrip("._") + found[3]
            series[own.lstrip(".") or "embeddings"][int(found[2])] = place
        else:
            others[name] = place
    arrays, batches = {}, 0
    for name, places in series.items():
        if (whole := _end_to_end(table, [places[number] for number in sorted(places)])) is not None:
            arrays[name], batches = whole, len(places) if whole.ndim > 1 else batches
    if not batches:
        return None
    table.notes.append(f"joined its {batches:,} batches in their order")
    columns = {name: table.readable(place) for name, place in others.items()}
    return _of(table, arrays | {name: own.values for name, own in columns.items() if own})


def _end_to_end(table: Table, places: list[int]) -> NDArray[Any] | None:
    pieces, rows = list[NDArray[Any]](), 0
    for place in places:
        if (column := table.readable(place)) is None:
            return None
        pieces.append(piece := column.values)
        if piece.shape[1:] != pieces[0].shape[1:]:
            return None
        require_shape((rows := rows + len(piece), *piece.shape[1:]), piece.itemsize)
    return np.concatenate(pieces) if len(pieces) > 1 else None


def _of(table: Table, arrays: dict[str, NDArray[Any]]) -> Table:
    columns = [Column.of_array(name, array) for name, array in arrays.items()]
    return replace(table, names=tuple(arrays), width=len(arrays), read=columns.__getitem__)
