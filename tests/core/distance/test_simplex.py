import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cl_geometry as clg


@given(st.integers(2, 40), st.none() | st.floats(0, 1), st.integers(0, 3))
def test_rows_are_unit_and_equiangular(k, cosine, extra):
    needed = k - 1 if cosine is None else k
    assert clg.regular_simplex(k, cosine=cosine).shape == (k, needed)
    rows = clg.regular_simplex(k, needed + extra, cosine)
    expected = np.where(np.eye(k), 1, -1 / (k - 1) if cosine is None else cosine)
    assert rows.shape == (k, needed + extra)
    assert rows @ rows.T == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((1,), "k must"),
        ((4, 2), "at least 3"),
        ((4, 3, 0.0), "at least 4"),
        ((4, None, -0.5), "between"),
        ((4, None, np.nan), "between"),
    ],
)
def test_an_impossible_simplex_is_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        clg.regular_simplex(*arguments)
