import numpy as np
import pytest
from hypothesis import given

import cl_geometry as clg
from tests import oracle
from tests.strategies import any_weights, temperatures


@given(any_weights(), temperatures)
def test_each_anchor_carries_its_own_divergence(W, tau):
    geometry = clg.realize(W, temperature=tau)
    losses = oracle.cross_entropies(oracle.logits(geometry.embedding, "cosine", tau), W)
    entropies = oracle.entropies(W)
    expected = [(losses.get(i, 0) - entropies.get(i, 0)) / len(losses) for i in range(len(W))]
    breakdown = clg.gap_breakdown(geometry)
    assert breakdown.by_sample == pytest.approx(expected, abs=1e-12)
    assert breakdown.by_class.sum() == pytest.approx(geometry.gap, abs=1e-12)
    assert 0 <= breakdown.relative_gap <= 1


def test_a_corrupted_sample_stands_out():
    rng = np.random.default_rng(0)
    points = oracle.unit(rng.normal(size=(40, 3)))
    W = np.exp(points @ points.T / 0.5)
    W[17] = rng.permutation(W[17])
    geometry = clg.realize(W, temperature=0.5, dim=3)
    breakdown = clg.gap_breakdown(geometry)
    assert breakdown.by_sample.argmax() == 17
    assert str(breakdown).splitlines()[2].startswith("  17 ")
    assert breakdown.relative_gap == pytest.approx(geometry.gap / (np.log(39) - oracle.bound(W)))
