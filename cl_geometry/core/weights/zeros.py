"""Look for positive pairs and true zeros, without building the matrix."""

from collections.abc import Iterator

import numpy as np

from cl_geometry.base import limits
from cl_geometry.base.arrays import Indices, row_blocks
from cl_geometry.core.weights.lazy import Weights

_SAMPLED_ROWS = 1_024


def checked_classes(weights: Weights) -> Indices:
    """Choose the rows to look in, which are all of them or, past the limit, an even spread."""
    if weights.class_count <= limits.SCANNED_CLASSES:
        return np.arange(weights.class_count)
    return np.unique(np.linspace(0, weights.class_count - 1, _SAMPLED_ROWS).astype(np.intp))


def _support(
    weights: Weights, classes: Indices
) -> Iterator[tuple[Indices, np.ndarray, np.ndarray]]:
    """Yield blocks of these rows, with masks of the pairs that have a weight and that have none."""
    for block in row_blocks(len(classes), weights.class_count, least=4):
        rows = classes[block]
        present = weights.log_table(rows) > -np.inf
        absent, unpaired = ~present, weights.sides[0].unpaired(rows)
        present[unpaired] = absent[unpaired] = False
        yield rows, present, absent


def has_positive_pair(weights: Weights) -> bool:
    if weights.known_anchors is not None:
        return bool(weights.known_anchors.any())
    return any(present.any() for _, present, _ in _support(weights, checked_classes(weights)))


def anchor_count(weights: Weights) -> float:
    """Count the samples that have a positive weight. Past the limit, a spread of them is read."""
    sizes = weights.class_sizes
    if len(weights) == 1:
        return 0.0
    if weights.known_anchors is not None:
        return float(sizes @ weights.known_anchors)
    checked = checked_classes(weights)
    found = sum(
        sizes[rows] @ present.any(axis=1) for rows, present, _ in _support(weights, checked)
    )
    return float(found * len(weights) / sizes[checked].sum())


def find_zero(weights: Weights, classes: Indices) -> tuple[tuple[int, int] | None, Indices]:
    """Find an anchor in these classes and a sample to which it gives no weight, if there is one.

    If not, also returns every class but those that were found to have an empty row.
    """
    is_anchor = np.ones(weights.class_count, dtype=bool)
    for rows, present, absent in () if weights.positive else _support(weights, classes):
        is_anchor[rows] = present.any(axis=1)
        absent &= is_anchor[rows, None]
        if absent.any():
            row, column = np.unravel_index(absent.argmax(), absent.shape)
            anchor = np.flatnonzero(weights.class_index == rows[row])[0]
            others = np.flatnonzero(weights.class_index == column)
            return (int(anchor), int(others[others != anchor][0])), classes
    return None, np.flatnonzero(is_anchor)


def is_connected(weights: Weights) -> bool:
    """Say whether weights, in either direction, tie every class to every other."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    if (logs := weights.sparse_logs()) is not None:  # a stored 0 counts as an edge here
        return bool(connected_components(logs, directed=False)[0] == 1)
    component = np.arange(weights.class_count)
    for rows, present, _ in _support(weights, component):
        anchors, others = np.nonzero(present)
        ends = component[rows[anchors]], component[others]
        graph = coo_array((np.ones(len(others)), ends), shape=(len(component),) * 2)
        component = connected_components(graph, directed=False)[1][component]
    return bool((component == component[0]).all())
