"""Check a user's embedding, and line it up with the samples of the weights."""

from typing import Any

import numpy as np

from cl_geometry.base.arguments import as_array, as_rows, is_pandas
from cl_geometry.base.arrays import Array
from cl_geometry.base.matching import has_same_index, in_order_of, with_same_columns
from cl_geometry.base.source import Source
from cl_geometry.core.weights.lazy import Weights
from cl_geometry.io.notes import Keyword, Message

BYTE_MEANINGS = ("bits", "centred", "values")
_SAMPLED_ROWS = 1_000
# Packed bits take all 256 values about as often, so half lie this far from 0. Of quantised
# coordinates, which are bell-shaped, far fewer do.
_FAR_BYTE, _FAR_SHARE = 64, 1 / 3


def as_points(Z: Any, name: str, nonzero: bool) -> Array:
    """Return Z as checked rows, in the type that it came in and without a copy."""
    points = as_rows(Z, name, nonzero=nonzero)
    if points.dtype in (np.uint8, np.int8):
        some = points[:: len(points) // _SAMPLED_ROWS + 1].astype(np.int16)
        if points.dtype == np.uint8 and points.max() > 1:
            raise _doubtful_bytes(name, "uint8", "Z")
        if np.mean(abs(some) > _FAR_BYTE) > _FAR_SHARE:
            raise _doubtful_bytes(
                name, "int8 that spread as packed bits do", '(Z.view("u1") ^ 128)'
            )
    return points


def _doubtful_bytes(name: str, kind: str, unsigned: str) -> ValueError:
    in_python = f"np.unpackbits({unsigned}, axis=1) * 2.0 - 1", "Z - 128.0", "Z * 1.0"
    bits, centred, values = map(Keyword, ["bytes"] * 3, BYTE_MEANINGS, in_python)
    offset = [centred, " if they are coordinates around 128, "] * (kind == "uint8")
    what = f"{name} holds bytes ({kind}), which could mean several things; pass "
    ways = bits, " if each packs eight signs, ", *offset, "or ", values, " to take them as they are"
    return ValueError(Message(what, *ways))


def as_towers(
    Z: Any, weights: Weights, spherical: bool, hint: str = "", name: str = "Z"
) -> tuple[Array, ...]:
    """Return an array for each tower of the weights, with a checked row for each of its samples."""
    if weights.tower_count > 1:
        return _as_pair(Z, weights, spherical, "" if name == "Z" else f" of {name}")
    Z = in_order_of(require_one_tower(Z), weights.source, name, "the labels")
    rows, views = as_views(Z, name, spherical)
    return (require_rows(rows, views, weights, name, hint),)


def require_rows(rows: Array, views: int, weights: Weights, name: str, hint: str = "") -> Array:
    if len(rows) != len(weights):
        size = (
            f"{len(rows) // views:,} samples in {views} views"
            if views > 1
            else f"{len(rows):,} rows"
        )
        raise ValueError(f"{name} has {size}, but W has {len(weights):,} samples{hint}")
    return rows


def as_views(Z: Any, name: str, nonzero: bool) -> tuple[Array, int]:
    """Return checked rows and the number of views. View 1 of all samples comes before view 2."""
    if is_pandas(Z) or (array := as_array(Z, name)).ndim != 3 or not array.size:
        return as_points(Z, name, nonzero), 1
    views = [
        as_points(view, f"view {k} of {name}", nonzero)
        for k, view in enumerate(array.swapaxes(0, 1))
    ]
    return np.concatenate(views), len(views)


def for_each_view(weights: Weights, rows: int, views: int) -> Weights:
    """Give each view of a sample that sample's row of W, unless W has a row for each already."""
    is_by_sample = views > 1 and len(weights) * views == rows
    return weights[np.tile(np.arange(len(weights)), views)] if is_by_sample else weights


def in_order_of_towers(U: Any, V: Any, weights: Weights) -> tuple[Any, Any]:
    """The partner in a pair may be indexed as its pair is, or by an id that W does not know."""
    rows, columns = (tower.samples for tower in weights.towers)
    is_of_pairs = weights.factors[0].name != "two_tower"
    U = in_order_of(U, weights.source, "U", "the rows of W", rows)
    if is_of_pairs and has_same_index(U, V):
        V = in_order_of(V, Source.of(U), "V", "U")
    elif not is_of_pairs or _has_ids_of(V, weights.source, columns):
        V = in_order_of(V, weights.source, "V", "the columns of W", columns)
    return U, V


def _has_ids_of(value: Any, source: Source | None, samples: slice) -> bool:
    ids = source.sample_ids if source and is_pandas(value) else None
    return ids is not None and set(ids[samples]) == set(map(str, value.index.tolist()))


def require_one_tower(Z: Any) -> Any:
    """Return Z, unless it is the pair of arrays that two towers take."""
    if isinstance(Z, tuple) and is_pair(Z):
        raise TypeError(
            "Z is a pair of arrays, but W has one tower; for two encoders, build W with "
            "weights.clip, weights.siglip or weights.two_tower"
        )
    return Z


def _as_pair(Z: Any, weights: Weights, nonzero: bool, whose: str) -> tuple[Array, Array]:
    """Check that Z is the pair (U, V) for these weights, and return it without a copy."""
    rows, columns = weights.shape
    if not is_pair(Z):
        raise TypeError(
            f"W has two towers, so Z must be a pair (U, V) of arrays with {rows:,} and {columns:,} "
            "rows, and not one array"
        )
    U, V = with_same_columns(*in_order_of_towers(Z[0], Z[1], weights))
    U, V = as_points(U, f"U{whose}", nonzero), as_points(V, f"V{whose}", nonzero)
    if (len(U), len(V)) != (rows, columns):
        hint = "; they may be swapped" if (len(V), len(U)) == (rows, columns) else ""
        if len(U) == len(V) == rows and columns % rows == 0:
            hint = "; stack the hard negatives under the documents in V"
        raise ValueError(
            f"U{whose} has {len(U):,} rows and V has {len(V):,}, but W is {rows:,} × {columns:,}"
            + hint
        )
    if U.shape[1] != V.shape[1]:
        raise ValueError(
            f"U{whose} has width {U.shape[1]:,} and V has width {V.shape[1]:,}, but the towers "
            "must share one space"
        )
    return U, V


def is_pair(Z: Any) -> bool:
    is_of_two = isinstance(Z, tuple | list) and len(Z) == 2
    return is_of_two and all(as_array(part, "Z").ndim == 2 for part in Z)
