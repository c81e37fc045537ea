"""Squared distances between rows, for NumPy arrays and torch tensors alike."""

from cl_geometry.base.arrays import Array, namespace_of

_FEW_COLUMNS = 8  # up to here, differences are exact and no slower than a matrix product


def squared_distances(a: Array, b: Array, units: tuple[float, ...] = (1.0,)) -> Array:
    """The squared distance from each row of ``a`` to each row of ``b``, measured in ``units``.

    There is one unit, or one for each column. Equal rows are at exactly zero.
    Differences come first, as a far origin would cost digits.
    """
    xp, columns = namespace_of(a), a.shape[1]
    if 0 < columns <= _FEW_COLUMNS:
        total = None
        for column in range(columns):
            steps = a[:, column, None] - b[:, column]
            if (unit := units[column % len(units)]) != 1:
                steps /= unit
            steps *= steps
            total = steps if total is None else total + steps
        return total
    a, b = _in_units(a - a[:1], units), _in_units(b - a[:1], units)
    norms = xp.vecdot(a, a)[:, None] + xp.vecdot(b, b)
    total = norms - 2 * (a @ b.T)
    return total * (total > 16 * xp.finfo(a.dtype).eps * norms)


def _in_units(rows: Array, units: tuple[float, ...]) -> Array:
    """Divide by plain numbers, which a device takes without waiting for a copy."""
    if len(units) == 1:
        return rows / units[0]
    return namespace_of(rows).stack([rows[:, k] / unit for k, unit in enumerate(units)], axis=1)
