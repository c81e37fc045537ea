"""How well an embedding recovers hidden factors: up to an affine map, or up to a permutation."""

from typing import Any

import numpy as np

from cl_geometry.base.arguments import as_integer, as_rows, precision_of
from cl_geometry.base.arrays import Floats, Indices
from cl_geometry.base.matching import in_order_of
from cl_geometry.base.source import Source

_ROUNDING = 4  # units in the last place by which a constant column may vary


def affine_r2(Z: Any, factors: Any, seed: int = 0) -> float:
    """Measure whether Z recovers hidden factors up to an affine map (weak identifiability).

        R² = mean over the factors of 1 - mean squared error / variance

    An affine regression from Z to each factor is fitted on a random half of the rows, and scored
    on the other half. A constant factor is left out, as there is nothing in it to recover.

    Args:
        Z: The embedding, of shape (n, d) with n ≥ 2(d + 2).
        factors: The true factors, of shape (n, m).
        seed: The seed that splits the rows.

    Returns:
        The held-out R², which is 1 under weak identifiability.

    Examples:
        >>> s = np.random.default_rng(0).random((100, 2))
        >>> round(clg.metrics.affine_r2(s @ [[1, 1], [1, -1]] + 3, s), 6)
        1.0
    """
    from scipy import linalg

    z, s, _ = _standardised_pair(Z, factors)
    if len(z) < (least := fewest_rows(z.shape[1])):
        raise ValueError(
            f"Z has {len(z)} rows, and a held-out R² of {z.shape[1]} columns needs {least}"
        )
    order = np.random.default_rng(as_integer(seed, "seed", least=0)).permutation(len(z))
    fitted, scored = np.array_split(order, 2)
    design = np.column_stack([z, np.ones(len(z))])
    rank_cut = np.finfo(np.float64).eps * len(z)  # duplicate columns add nothing
    predicted = design[scored] @ linalg.lstsq(design[fitted], s[fitted], rank_cut)[0]
    if not (varies := np.ptp(s[scored], axis=0) > 0).any():
        raise ValueError("factors is constant on the held-out half of the rows: use more rows")
    truth, errors = s[scored][:, varies], (predicted - s[scored])[:, varies]
    return float(1 - np.mean(np.square(errors).mean(axis=0) / truth.var(axis=0)))


def fewest_rows(columns: int) -> int:
    """Count the rows that ``affine_r2`` needs: each half must overdetermine the affine map."""
    return 2 * (columns + 2)


def mcc(Z: Any, factors: Any) -> float:
    """Measure whether each hidden factor has a column of Z to itself (strong identifiability).

        MCC = max over matchings π of the mean over factors k of |correlation(s_k, z_π(k))|

    A constant factor is left out. A constant column of Z correlates with nothing, and a factor for
    which no column is left counts as 0.

    Args:
        Z: The embedding, of shape (n, d).
        factors: The true factors s, of shape (n, m).

    Returns:
        The mean correlation coefficient, which is 1 under strong identifiability.

    Examples:
        >>> s = np.random.default_rng(0).random((1000, 2))
        >>> round(clg.metrics.mcc(s[:, ::-1] * [2, -5], s), 6)
        1.0
        >>> round(clg.metrics.mcc(s @ [[1, 1], [1, -1]], s), 1)
        0.7
    """
    z, s, _ = _standardised_pair(Z, factors)
    return float(_matching(z, s)[2].sum() / s.shape[1])


def matched_columns(Z: Any, factors: Any) -> tuple[Indices, Indices, Floats]:
    """The columns of ``factors`` and of Z that ``mcc`` pairs, and their absolute correlations."""
    z, s, varying = _standardised_pair(Z, factors)
    own, learned, correlations = _matching(z, s)
    return varying[own], learned, correlations


def _matching(z: Floats, s: Floats) -> tuple[Indices, Indices, Floats]:
    from scipy.optimize import linear_sum_assignment  # slow to import

    correlations = np.minimum(np.abs(s.T @ z) / len(z), 1)
    own, learned = linear_sum_assignment(correlations, maximize=True)
    return own, learned, correlations[own, learned]


def _standardised_pair(Z: Any, factors: Any) -> tuple[Floats, Floats, Indices]:
    """Z, the factors that vary, and which those are."""
    Z = in_order_of(Z, Source.of(factors), "Z", "factors")
    z, s = _standardised(Z, "Z"), _standardised(factors, "factors")
    if len(z) != len(s):
        raise ValueError(f"Z has {len(z):,} rows and factors has {len(s):,}: they must be equal")
    if not len(varying := np.flatnonzero(s.any(axis=0))):
        raise ValueError("every column of factors is constant, so there is nothing to recover")
    return z, s[:, varying], varying


def _standardised(value: Any, name: str) -> Floats:
    """Columns of mean 0 and variance 1. A constant one becomes 0."""
    rows = as_rows(value, name).astype(np.float64)
    spans = np.ptp(rows, axis=0)
    varies = spans > _ROUNDING * precision_of(value) * np.abs(rows).max(axis=0)
    centred = (rows - rows.mean(axis=0)) / np.where(varies, spans, np.inf)
    standard: Floats = centred / np.where(varies, centred.std(axis=0), 1)
    return standard
