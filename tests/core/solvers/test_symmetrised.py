import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cl_geometry as clg
from tests import oracle
from tests.strategies import generators, log_uniform


@given(st.integers(4, 30), log_uniform(0.1, 30), generators)
def test_in_flat_space_the_softmax_matches_the_symmetrised_weights(n, spread, rng):
    W = np.exp(spread * rng.normal(size=(n, n)))
    geometry = clg.realize(W, "euclidean")
    assert (geometry.verdict, geometry.converged) == ("inconsistent", True)
    assert geometry.lower_bound == geometry.entropic_bound
    logits = oracle.logits(geometry.embedding, "euclidean", 0.1) - 1e9 * np.eye(n)
    P, Q = oracle.normalised(W), oracle.normalised(np.exp(logits - logits.max(axis=1)[:, None]))
    assert np.abs(Q + Q.T - P - P.T).max() == pytest.approx(0, abs=1e-6)


def test_a_compromise_that_stops_early_says_so():
    W = np.exp(5 * np.random.default_rng(0).normal(size=(20, 20)))
    geometry = clg.realize(W, "euclidean", max_iterations=1)
    assert not geometry.converged
    assert "stopped early" in geometry.reason
