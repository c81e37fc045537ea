"""The left-out pairs and the ids of two towers as named arrays, and back."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from cl_geometry.base.arrays import Labels, indexes
from cl_geometry.base.labels import encode_labels
from cl_geometry.core.weights.towers.left_out import NO_PAIR, LeftOut
from cl_geometry.core.weights.towers.pair_ids import PairIds
from cl_geometry.core.weights.towers.two_towers import TwoTowerWeights
from cl_geometry.io.refusal import Refusal


def pack(weights: TwoTowerWeights) -> tuple[dict[str, Any], dict[str, Labels]]:
    """The keys here are part of the format of a geometry."""
    about: dict[str, Any] = {}
    arrays = {} if weights.non_anchors is None else {"non_anchors": weights.non_anchors}
    if (left_out := weights.left_out) is not None:
        rows, columns = (np.unique(keys, return_inverse=True) for keys in left_out.keys)
        marks = left_out.marks[rows[0]][:, columns[0]]
        about["lists_candidates"] = left_out.lists_candidates
        arrays |= {
            "marks_indices": marks.indices,
            "marks_indptr": marks.indptr,
            "marks_keys": np.append(rows[1], columns[1]),
            "marks_pairs": encode_labels(np.concatenate([[NO_PAIR], *left_out.pairs]))[1][1:] - 1,
        }
    if (ids := weights.pair_ids) is not None:
        about["masked"] = ids.masked
        arrays |= {"queries": ids.queries, "documents": ids.documents, "owners": ids.owners}
    return about, arrays


def unpack(
    weights: TwoTowerWeights, about: Mapping[str, Any], arrays: Mapping[str, Labels]
) -> TwoTowerWeights:
    if "non_anchors" in arrays:
        mask = arrays["non_anchors"]
        _require(mask.dtype == bool and mask.shape == weights.table_shape[1:])
        weights = replace(weights, non_anchors=mask)
    if "lists_candidates" in about:
        weights = replace(
            weights, left_out=_left_out(weights, bool(about["lists_candidates"]), arrays)
        )
    if "masked" in about:
        queries, documents, owners = (arrays[key] for key in ("queries", "documents", "owners"))
        height, width = weights.shape
        _require(indexes(queries, height) and indexes(documents, width) and indexes(owners, height))
        _require((len(queries), len(documents), len(owners)) == (height, width, width - height))
        weights = replace(
            weights, pair_ids=PairIds(queries, documents, owners, bool(about["masked"]))
        )
    _require(not weights.pair_count or (weights.left_out is None and weights.non_anchors is None))
    return weights


def _left_out(
    weights: TwoTowerWeights, lists_candidates: bool, arrays: Mapping[str, Labels]
) -> LeftOut:
    from scipy.sparse import csr_array

    keys, pairs, (split, _) = arrays["marks_keys"], arrays["marks_pairs"], weights.table_shape
    _require(keys.shape == pairs.shape == (weights.class_count,) and pairs.dtype.kind == "i")
    _require(indexes(keys, len(keys)) and indexes(pairs + 1, weights.sample_count + 1))
    indices, shape = arrays["marks_indices"], (keys[:split].max() + 1, keys[split:].max() + 1)
    marks = csr_array((np.ones(len(indices), bool), indices, arrays["marks_indptr"]), shape=shape)
    marks.check_format(full_check=True)
    return LeftOut(
        marks, (keys[:split], keys[split:]), (pairs[:split], pairs[split:]), lists_candidates
    )


def _require(holds: bool) -> None:
    if not holds:
        raise Refusal("its ids or its left-out pairs do not match its towers")
