"""CLIP, SigLIP, and any matrix between two towers."""

import numbers
from dataclasses import replace
from typing import Any

import numpy as np

from cl_geometry.base import limits
from cl_geometry.base.arguments import as_choice, as_integer, as_real, is_pandas
from cl_geometry.base.labels import encode_labels
from cl_geometry.base.source import Source, ids_of
from cl_geometry.core.weights.lazy import Weights
from cl_geometry.core.weights.placeholders import refuse_missing_id, unlabelled_class
from cl_geometry.core.weights.towers.from_matrix import of_matrix
from cl_geometry.core.weights.towers.two_towers import (
    DIRECTIONS,
    NO_PARTNER,
    TwoTowerWeights,
    of_matched_ids,
)

_LARGEST_BIAS = 1e6  # past this, adding the bias would round away the last digits of a logit


def clip(pairs: Any, direction: str = "both", hard_negatives: int = 0) -> Weights:
    """Build the weights of CLIP, or of a retriever that is trained with in-batch negatives.

        w_ij = 1 if row i and column j come from pairs with the same id, and 0 otherwise

    Args:
        pairs: The number m of pairs, or an id for each pair, of shape (m,). Pairs with the same
            id, such as those that share a document, are positives of each other.
        direction: ``"rows"`` gives each row a softmax over the columns, ``"columns"`` does the
            reverse, and ``"both"`` is the mean of the two losses.
        hard_negatives: The number h of further columns for each pair, which are nobody's positive.

    Returns:
        Weights of shape (m, m × (1 + h)). The columns are the pairs' own, then the first hard
        negative of every pair, then the second, and so on.

    Examples:
        >>> np.asarray(clg.weights.clip(["a", "a", "b"], "rows", hard_negatives=1))
        array([[1., 1., 0., 0., 0., 0.],
               [1., 1., 0., 0., 0., 0.],
               [0., 0., 1., 0., 0., 0.]])
    """
    direction = as_choice(direction, "direction", DIRECTIONS)
    weights = _of_pairs("clip", pairs, as_integer(hard_negatives, "hard_negatives", least=0))
    return replace(weights, direction=direction)


def siglip(pairs: Any, bias: float = -10.0) -> Weights:
    """Build the targets of SigLIP, which asks of every row and column whether they match.

        L = Σ_ij binary cross-entropy of sigmoid(s_ij + bias) against w_ij, divided by m

    Args:
        pairs: The number m of pairs, or an id for each pair, of shape (m,). The target w_ij is 1
            if pairs i and j have the same id, and 0 otherwise.
        bias: The number that is added to every logit.

    Returns:
        Weights of shape (m, m).

    Examples:
        >>> clg.weights.siglip(1_000)
        Weights(siglip, 1,000 rows × 1,000 columns, bias=-10)
    """
    return replace(_of_pairs("siglip", pairs, 0), direction="rows", bias=_as_bias(bias))


def two_tower(matrix: Any, direction: str = "both", bias: float | None = None) -> Weights:
    """Build the weights between two towers from a matrix, such as relevance judgements.

        L = mean over rows i of -Σ_j p_ij log softmax_j(s_ij),   where p_ij = w_ij / Σ_k w_ik

    That is the loss for ``"rows"``. Every entry counts, including those on the diagonal. A row or
    column of zeros is no anchor, but is still a negative for the other tower.

    Args:
        matrix: The weights, of shape (m, n), dense or sparse.
        direction: ``"rows"`` gives each row a softmax over the columns, ``"columns"`` does the
            reverse, and ``"both"`` is the mean of the two losses.
        bias: A number selects the sigmoid loss of ``siglip`` with that bias. That loss has no
            direction, and its targets must lie between 0 and 1.

    Returns:
        Weights of shape (m, n). ``W[rows, columns]`` takes a part of them.

    Examples:
        >>> clg.weights.two_tower([[2, 1, 0], [0, 0, 1]], direction="rows")
        Weights(two_tower, 2 rows × 3 columns, direction='rows')
    """
    direction = as_choice(direction, "direction", DIRECTIONS)
    if bias is not None:
        direction, bias = "rows", _as_bias(bias)
    weights = of_matrix(matrix, bias is not None)
    return replace(weights, direction=direction, bias=bias, source=_source_of(matrix))


def _source_of(matrix: Any) -> Source | None:
    """A DataFrame's index names the rows, and its header names the columns."""
    if not is_pandas(matrix):
        return None
    ids = [str(one) for axis in matrix.axes for one in axis.tolist()]
    return Source(len(ids), ids=ids if any(map(ids_of, matrix.axes)) else None)


def _of_pairs(name: str, pairs: Any, hard_negatives: int) -> TwoTowerWeights:
    is_count = isinstance(pairs, numbers.Number) or getattr(pairs, "shape", None) == ()
    labels, ids = (None, None) if is_count else encode_labels(pairs, "pairs")
    count = as_integer(pairs, "pairs") if ids is None else len(ids)
    limits.require_samples(count * (2 + hard_negatives), "use fewer pairs or hard negatives")
    if labels is not None:
        refuse_missing_id(unlabelled_class(labels), "pairs")
    ids = np.arange(count) if ids is None else ids
    columns = np.append(ids, np.full(count * hard_negatives, NO_PARTNER))
    weights, source = of_matched_ids(name, ids, columns, labels=labels), Source.of(pairs)
    if source is not None:  # Every row and column goes by the index of its pair.
        own = source.ids and source.ids * (2 + hard_negatives)
        source = Source(weights.sample_count, ids=own, id_column=source.id_column)
    return replace(weights, source=source)


def _as_bias(bias: Any) -> float:
    if not abs(number := as_real(bias, "bias")) <= _LARGEST_BIAS:
        raise ValueError(f"bias must be a finite number within ±{_LARGEST_BIAS:g}, got {number}")
    return number
