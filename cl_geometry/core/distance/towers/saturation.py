"""Look for a pair whose weight would need an infinite logit."""

import numpy as np

from cl_geometry.base.arrays import EVERY
from cl_geometry.core.weights.towers.two_towers import ROWS, TwoTowerWeights


def infinite_logit(weights: TwoTowerWeights) -> tuple[int, int] | None:
    """Find an anchor's zero weight, or a sigmoid target of 1, and return its row and column."""
    for own, other, _, log_weights, left_out in weights.sides:
        ones = np.ones(len(other.class_sizes))
        candidates = weights.left_out.kept(own.number, ones) if weights.left_out else len(ones)
        is_incomplete = weights.degrees[own.number] < candidates
        if (lacks := weights.known_anchors[own.classes] & is_incomplete).any():
            anchor = int(lacks[own.class_index].argmax())
            zeros = log_weights(own.class_index[[anchor]], EVERY)[0] == -np.inf
            if left_out is not None:
                zeros &= ~left_out(own.class_index[[anchor]], EVERY)[0]
            candidate = int(zeros[other.class_index].argmax())
            return (anchor, candidate) if own.number == ROWS else (candidate, anchor)
    if weights.bias is not None and (table := weights.sparse_table().tocoo()).data.max() >= 0:
        classes = table.row[table.data.argmax()], table.col[table.data.argmax()]
        row, column = (
            int((t.class_index == k).argmax()) for t, k in zip(weights.towers, classes, strict=True)
        )
        return row, column
    return None
