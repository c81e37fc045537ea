"""Array types, and the row blocks in which all-pairs work is done."""

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from array_api_compat import array_namespace
from numpy.typing import NDArray

Array: TypeAlias = Any  # of any library that follows the array API standard
Floats: TypeAlias = NDArray[np.float64]
Singles: TypeAlias = NDArray[np.float32]
Indices: TypeAlias = NDArray[np.intp]
Labels: TypeAlias = NDArray[Any]
Selection: TypeAlias = slice | Indices

EVERY = slice(None)

_BLOCK_ENTRIES = 2**17  # a megabyte of float64, so that passes over a block stay in cache


def row_blocks(rows: int, width: int, least: int = 1) -> Iterator[slice]:
    """Cover ``rows`` rows with blocks that fit in cache but hold at least ``least`` rows."""
    step = max(least, 1, _BLOCK_ENTRIES // max(width, 1))
    for start in range(0, rows, step):
        yield slice(start, min(start + step, rows))


def cut(start: int, stop: int, size: int) -> list[slice]:
    """Cover a range with slices of this size."""
    return [slice(first, min(first + size, stop)) for first in range(start, stop, size)]


def diagonal_of(block: slice) -> tuple[Indices, Indices]:
    """Where a block of rows crosses the diagonal of its matrix."""
    columns = np.arange(block.start, block.stop)
    return columns - block.start, columns


def squared_norms(rows: Floats) -> Floats:
    norms: Floats = np.einsum("ij,ij->i", rows, rows)
    return norms


def unit_rows(rows: Floats) -> Floats:
    return rows / np.sqrt(squared_norms(rows))[:, None]


def padded(rows: Floats, width: int) -> Floats:
    """A copy of ``rows`` with columns of zeros up to ``width``."""
    wide = np.zeros((len(rows), width))
    wide[:, : rows.shape[1]] = rows
    return wide


def indexes(values: Labels, count: int) -> bool:
    """Say whether these are valid indices among ``count`` things, before anything counts them."""
    is_vector = values.ndim == 1 and values.dtype.kind in "iu"
    return is_vector and bool(((values >= 0) & (values < count)).all())


def members(codes: Indices) -> Indices:
    """The first sample of each code, for codes that use all of 0, 1, ..., K - 1."""
    first = np.full(codes.max() + 1, len(codes))
    for rows in row_blocks(len(codes), 1):
        np.minimum.at(first, codes[rows], np.arange(rows.start, rows.stop))
    return first


def counts_of(codes: Indices) -> Indices:
    """Count each code as ``np.bincount`` does, which would copy codes that are read-only."""
    counts = np.zeros(codes.max(initial=-1) + 1, np.intp)
    np.add.at(counts, codes, 1)
    return counts


def ranks_within(codes: Indices) -> Indices:
    """For each entry, how many earlier entries have the same code."""
    order = np.argsort(codes, kind="stable")
    sizes = counts_of(codes)
    starts, ranks = np.cumsum(sizes) - sizes, np.empty_like(order)
    for rows in row_blocks(len(codes), 1):
        ranks[order[rows]] = np.arange(rows.start, rows.stop) - starts[codes[order[rows]]]
    return ranks


def sums_by(codes: Indices, values: Floats | Indices) -> Floats:
    return np.asarray(np.bincount(codes, values), dtype=np.float64)


def means_by(codes: Indices, rows: Floats, weights: Indices | None = None) -> Floats:
    """The mean of the rows that have each code."""
    from scipy.sparse import csr_array

    shares = (1 if weights is None else weights) / np.bincount(codes, weights)[codes]
    means: Floats = csr_array((shares, (codes, np.arange(len(codes))))) @ rows
    return means


def log_or_minus_infinity(values: NDArray[Any]) -> Floats:
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(values), dtype=np.float64)


def namespace_of(array: Array) -> Any:
    """The library of an array. NumPy needs no wrapper, whose import would take 0.15 s."""
    return np if type(array) is np.ndarray else array_namespace(array)


def log_of(weights: Array) -> Array:
    """The logarithm of an array or a tensor, in which a zero becomes -inf without a warning."""
    with np.errstate(divide="ignore"):
        return namespace_of(weights).log(weights)
