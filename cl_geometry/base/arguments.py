"""Convert and check what users pass in, once, at the public boundary."""

import math
import numbers
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cl_geometry.base.arrays import Floats, row_blocks, squared_norms
from cl_geometry.base.wording import brief, name_rows

FLOAT64_PRECISION = float(np.finfo(np.float64).eps)
_LARGEST = 1e50


def is_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")  # whoever holds a tensor has imported torch already
    return torch is not None and isinstance(value, torch.Tensor)


def is_sparse(value: object) -> bool:
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and sparse.issparse(value)


def is_pandas(value: object) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(value, pandas.Series | pandas.DataFrame)


def as_array(value: Any, name: str) -> NDArray[Any]:
    """View a list, array, pandas object or tensor as a NumPy array, without a needless copy."""
    if value is None:
        raise TypeError(f"{name} is missing: expected an array, got None")
    if is_tensor(value):
        tensor = value.detach().cpu().to_dense()
        if tensor.is_floating_point() and tensor.element_size() < 4:
            tensor = tensor.float()  # NumPy has no bfloat16
        return np.asarray(tensor.numpy())
    if is_sparse(value):
        return np.asarray(value.toarray())
    if type(value) is not np.ndarray and np.ma.is_masked(value):  # np.ma is slow to load
        rows = np.ma.getmaskarray(value).reshape(len(value), -1).any(axis=1)
        raise ValueError(f"{name} has missing (masked) values in {name_rows(rows)}")
    if isinstance(value, list | tuple) and value and is_tensor(value[0]):
        value = [as_array(row, name) for row in value]
    try:
        return np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} must have rows of equal length") from error


def as_numbers(value: Any, name: str) -> NDArray[Any]:
    """An array of real numbers, in the type that it came in."""
    array = as_array(value, name)
    if array.dtype.kind == "O":
        missing = np.array([is_missing(entry) for entry in array.flat]).reshape(array.shape)
        if not any(isinstance(entry, str | bytes) for entry in array.flat):
            try:
                return np.where(missing, np.nan, array).astype(np.float64)
            except (TypeError, ValueError):
                pass
    elif array.dtype.kind in "biuf":
        return array
    example = f", such as {brief(array.flat[0])}" if array.size else ""
    raise TypeError(f"{name} must hold real numbers, but holds {array.dtype} values{example}")


def is_missing(value: Any) -> bool:
    """Whether ``value`` is None, NaN, NaT or pandas' NA, or a tuple that holds one."""
    if isinstance(value, tuple):
        return any(is_missing(part) for part in value)
    try:
        return value is None or bool(value != value)
    except (TypeError, ValueError):  # NA has no truth value
        return np.ndim(value) == 0


def precision_of(value: Any) -> float:
    """The relative rounding error of the type in which ``value`` came."""
    if is_tensor(value):
        floating = value.is_floating_point()
        return sys.modules["torch"].finfo(value.dtype).eps if floating else FLOAT64_PRECISION
    dtypes: Any = value.dtypes if hasattr(value, "columns") else [getattr(value, "dtype", None)]
    floats = [f"f{dtype.itemsize}" for dtype in dtypes if getattr(dtype, "kind", "") == "f"]
    return max([FLOAT64_PRECISION] + [float(np.finfo(code).eps) for code in floats])


def as_rows(value: Any, name: str, *, nonzero: bool = False) -> NDArray[Any]:
    """A finite (n, d) array in the type that it came in. A vector is one column."""
    array = as_numbers(value, name)
    if array.ndim == 1:
        array = array[:, None]
    if array.ndim != 2 or array.size == 0:
        raise ValueError(
            f"{name} must be a non-empty array of shape (n, d) or (n,), got shape {array.shape}"
        )
    blocks = list(row_blocks(*array.shape))
    largest = math.inf if nonzero else _LARGEST  # only the direction of a non-zero row counts
    if not all(float(np.abs(array[block]).max()) < largest for block in blocks):
        broken = ~np.isfinite(array).all(axis=1)
        if broken.any():
            raise ValueError(f"{name} has missing (NaN) or infinite values in {name_rows(broken)}")
        raise ValueError(f"{name} has values beyond ±{_LARGEST:g}, whose squares would overflow")
    if nonzero and not all(array[block].any(axis=1).all() for block in blocks):
        rows = name_rows(~array.any(axis=1))
        raise ValueError(f"{name} is zero in {rows}, and a zero row has no cosine")
    return array


def is_moderate(values: NDArray[Any]) -> bool:
    """Whether all values are finite, and so far from overflow that their fourth powers are too."""
    return bool(values.min(initial=0) > -1e75 and values.max(initial=0) < 1e75)


def directions(rows: NDArray[Any]) -> Floats:
    """Return rows of any type and magnitude as float64 unit vectors. A zero row stays zero."""
    wide = rows.astype(np.float64)
    peaks = np.abs(wide).max(axis=1, keepdims=True)
    wide /= np.where(peaks > 0, peaks, 1)
    wide /= np.maximum(np.sqrt(squared_norms(wide)), 1)[:, None]
    return wide


def as_scalar(value: Any) -> Any:
    single = (is_tensor(value) or isinstance(value, np.ndarray)) and math.prod(value.shape) == 1
    return value.item() if single else value


def as_real(value: Any, name: str) -> float:
    value = as_scalar(value)
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, got {brief(value)}")
    return float(value)


def as_non_negative(value: Any, name: str) -> float:
    if not 0 <= (number := as_real(value, name)) < math.inf:
        raise ValueError(f"{name} must be finite and at least 0, got {number}")
    return number


def as_positive(value: Any, name: str) -> float:
    number = as_real(value, name)
    if not 0 < number < math.inf:
        raise ValueError(f"{name} must be positive and finite, got {number}")
    if not 1e-100 < number < 1e100:
        raise ValueError(f"{name} must lie between 1e-100 and 1e100, got {number}")
    return number


def as_integer(value: Any, name: str, least: int = 1) -> int:
    value = as_scalar(value)
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be an integer, got {brief(value)}")
    if int(value) < least:
        raise ValueError(f"{name} must be at least {least}, got {value}")
    return int(value)


def as_choice(value: object, name: str, choices: Sequence[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(
            f"unknown {name} {brief(value)}: choose from {', '.join(map(repr, choices))}"
        )
    return value
