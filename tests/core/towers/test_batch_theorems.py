"""What docs/theory-two-towers.md says of the documents that repeat in batches."""

import itertools

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import hyp0f1

import cl_geometry as clg
from cl_geometry.weights import clip, two_tower
from tests.core.towers.oracle import Case, directions, fewer
from tests.strategies import generators, log_uniform, temperatures


def centred(logits):
    return logits - logits.mean(axis=1, keepdims=True)


@given(st.lists(st.integers(0, 3), min_size=2, max_size=8), directions, temperatures, generators)
def test_exact_copies_cost_the_same_as_positives_and_as_negatives(ids, direction, temperature, rng):
    U, V = rng.normal(size=(len(ids), 3)), rng.normal(size=(4, 3))[ids]
    loss = clg.weighted_infonce((U, V), clip(ids, direction), temperature=temperature)
    assert loss == pytest.approx(Case(np.eye(len(ids)), direction).loss(U, V, temperature))


@settings(max_examples=settings().max_examples // 4)
@given(st.integers(2, 4), st.booleans(), generators)
def test_in_batch_negatives_discount_popular_documents_unless_logq_corrects_them(
    batch_size, corrected, rng
):
    joint = rng.dirichlet(np.full(6, 3)).reshape(2, 3)
    popularity, logits = joint.sum(axis=0), cp.Variable((2, 3))
    batches = np.array([*itertools.product(range(3), repeat=batch_size)])  # the positive is first
    loss = 0
    for query in range(2):
        seen = (logits[query] - corrected * np.log(popularity))[batches]
        chances = joint[query, batches[:, 0]] * popularity[batches[:, 1:]].prod(axis=1)
        loss += chances @ (cp.log_sum_exp(seen, axis=1) - seen[:, 0])
    cp.Problem(cp.Minimize(loss), [cp.sum(logits, axis=1) == 0]).solve(solver=cp.CLARABEL)
    expected = np.log(joint) - (not corrected) * np.log(popularity)
    np.testing.assert_allclose(logits.value, centred(expected), atol=2e-3)


@fewer
@given(generators)
def test_a_column_for_each_pair_gives_the_discounted_logits(rng):
    clicks = rng.integers(1, 6, size=(3, 4))
    popularity = clicks.sum(axis=0)
    W = two_tower((clicks / popularity).repeat(popularity, axis=1), "rows")
    U, V = clg.realize(W, temperature=0.1).towers
    logits = U @ V[np.cumsum(popularity) - 1].T / 0.1
    np.testing.assert_allclose(centred(logits), centred(np.log(clicks / popularity)), atol=1e-8)


@pytest.mark.slow
@fewer
@given(st.integers(2, 4_096), st.integers(2, 768), log_uniform(0.05, 1))
def test_the_estimate_lies_between_the_bound_and_jensens(batch_size, dim, temperature):
    found = clg.loss_range(clip(10**4), batch_size, temperature=temperature, dim=dim)
    others = (batch_size - 1) * np.exp(-1 / temperature)
    assert found.lower_bound == pytest.approx(np.log1p(others * np.exp(-1 / 9_999 / temperature)))
    jensen = np.log1p(others * hyp0f1(dim / 2, 1 / (2 * temperature) ** 2))
    assert found.lower_bound <= found.optimum <= jensen * (1 + 1e-6)
