"""Refuse held-out samples that are really training ones, as they would flatter every score."""

from collections.abc import Sequence

import numpy as np

from cl_geometry.base.arrays import Array, row_blocks
from cl_geometry.base.source import is_count
from cl_geometry.base.wording import listed

_SAME_VECTOR = 2e-3  # Two saved copies of a vector may differ by float16's rounding.
_REMEDY = "give samples that the encoder was not trained on"


def refuse_overlap(
    trained: Array, held_out: Array, ids: Sequence[str] | None, held_out_ids: Sequence[str] | None
) -> None:
    """Raise if a sample is in both sets, which takes the same id and the same vector.

    An id alone shows nothing, as each split may number its own rows. Nor does one vector, as real
    data has duplicates and a class may collapse to a point. So most of the ids that both sets
    have must come with the same vector. With no ids, most of the held-out vectors must each be
    those of a single training sample.
    """
    if ids and held_out_ids and not (is_count([*ids]) and is_count([*held_out_ids])):
        row_of = dict(zip(ids, range(len(ids)), strict=True))
        shared = [(row_of[one], row) for row, one in enumerate(held_out_ids) if one in row_of]
        same = []
        for block in row_blocks(len(shared), trained.shape[1]):
            old, new = np.transpose(shared[block])
            first, second = trained[old].astype(np.float64), held_out[new]
            errors, sizes = (np.linalg.norm(rows, axis=1) for rows in (first - second, first))
            same += [held_out_ids[row] for row in new[errors <= _SAME_VECTOR * sizes]]
        if 2 * len(same) > len(shared):
            raise ValueError(
                f"{len(same):,} of the {len(held_out):,} held-out samples are training ones, with "
                f"the same ids and the same vectors: {listed(same)}; {_REMEDY}"
            )
    keys, counts = np.unique(_keys(trained), return_counts=True)
    if 2 * (copies := np.isin(_keys(held_out), keys[counts == 1]).sum()) > len(held_out):
        raise ValueError(
            f"{copies:,} of the {len(held_out):,} held-out vectors are exactly those of training "
            f"samples; {_REMEDY}"
        )


def _keys(points: Array) -> Array:
    """Hash each row's bits in float32, with integer sums that no order of addition can change."""
    salts = np.random.default_rng(0).integers(2**63, size=points.shape[1], dtype=np.uint64)
    with np.errstate(over="ignore"):
        blocks = (points[rows].astype(np.float32, "C") for rows in row_blocks(*points.shape))
        return np.concatenate([block.view(np.uint32) @ (2 * salts + 1) for block in blocks])
