"""Deal samples out to folds, in such a way that linked samples stay together."""

import numpy as np

from cl_geometry.base.arrays import Array, Indices, members, row_blocks
from cl_geometry.base.labels import encode_labels

_DISTINCT_SHARE = 0.1  # Features with fewer distinct rows than this are coarse, and not copied.


def dealt(units: Indices, labels: Indices, is_dealt: np.ndarray, count: int) -> Indices:
    """Return each sample's fold. A unit with no sample that is to be dealt gets -1."""
    sizes, folds = np.bincount(units, is_dealt), np.full(units.max() + 1, -1)
    luck, loads = np.random.default_rng(0).random(len(sizes)), [0.0] * count
    # Going through the classes in turn gives each fold its share of every class.
    for unit in np.lexsort((luck, labels[members(units)], -sizes))[: np.count_nonzero(sizes)]:
        folds[unit] = lightest = loads.index(min(loads))
        loads[lightest] += sizes[unit]
    return folds[units]


def with_copies(units: Indices, features: Array, rows: Indices, least: int) -> Indices:
    """Join the units whose ``rows`` are equal, as a copy in training would flatter its twin."""
    direction = np.random.default_rng(0).normal(size=features.shape[1])
    blocks = row_blocks(len(rows), len(direction))
    marks = np.concatenate([(features[rows[own]] * direction).sum(axis=1) for own in blocks])
    return joined_if_fine(units, encode_labels(marks)[1], least)


def joined_if_fine(units: Indices, links: Indices, least: int) -> Indices:
    """Join the units by these links, unless only ``least`` or a small share would be left."""
    fewer = joined(units, links)
    return fewer if fewer.max() >= max(_DISTINCT_SHARE * units.max(), least) else units


def joined(first: Indices, second: Indices) -> Indices:
    """Number the sets of samples that are linked by an equal entry in either array."""
    size = first.max() + second.max() + 2
    return encode_labels(components(first, first.max() + 1 + second, size)[first])[1]


def components(first: Indices, second: Indices, size: int) -> Indices:
    """Number the connected parts of the graph that has an edge from each first to each second."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    edges = coo_array((np.ones(len(first)), (first, second)), (size, size))
    return np.asarray(connected_components(edges, directed=False)[1], np.intp)
