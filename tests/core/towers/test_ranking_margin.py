"""What docs/theory-two-towers.md says of the documents that a width can rank."""

import itertools

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from cl_geometry.base.arrays import unit_rows
from tests.core.towers.oracle import fewer, solved
from tests.strategies import generators


def margin(query, documents, relevant):
    cosines = unit_rows(documents) @ query / np.linalg.norm(query)
    return cosines[relevant].min() - np.delete(cosines, relevant).max()


def margin_of_waves(count, relevant):
    angles = 2 * np.pi * np.arange(count) / count
    waves = np.outer(angles, np.arange(1, len(relevant) + 1))
    documents = np.hstack([np.cos(waves), np.sin(waves)])
    query = -np.prod(1 - np.cos(angles[:, None] - angles[relevant]), axis=1) @ documents
    return margin(query, documents, relevant)


def largest_cosine(documents):
    return np.abs(np.triu(documents @ documents.T, 1)).max()


def assured_margin(mu, most):
    return (1 - (2 * most - 1) * mu) / np.sqrt(most + most * (most - 1) * mu)


@given(st.integers(1, 3), st.integers(7, 40), generators)
def test_two_dimensions_for_each_relevant_document_rank_any_corpus(most, count, rng):
    assert margin_of_waves(count, rng.choice(count, most, replace=False)) > 0


def test_the_margin_of_that_ranking_vanishes_as_the_corpus_grows():
    few, many = (
        min(margin_of_waves(count, [*pair]) for pair in itertools.combinations(range(count), 2))
        for count in (23, 46)
    )
    assert many == pytest.approx(3e-5, abs=5e-6)
    assert many < few / 10


@fewer
@given(st.integers(1, 4), st.integers(0, 3), st.floats(0, 0.04), generators)
def test_nearly_orthogonal_documents_leave_a_margin(most, spare, noise, rng):
    documents = unit_rows(np.eye(10) + noise * rng.normal(size=(10, 10)))
    relevant = rng.choice(10, most, replace=False)
    assume((bound := assured_margin(largest_cosine(documents), most + spare)) > 0)
    query = cp.Variable(10)
    others = np.delete(documents, relevant, axis=0)
    best = -solved(
        cp.max(others @ query) - cp.min(documents[relevant] @ query), [cp.norm(query) <= 1]
    )
    assert (
        bound - 1e-12 <= margin(documents[relevant].sum(axis=0), documents, relevant) <= best + 1e-6
    )


@fewer
@given(st.integers(300, 1_000), st.integers(256, 768), generators)
def test_random_documents_are_nearly_orthogonal(count, dim, rng):
    mu = largest_cosine(unit_rows(rng.normal(size=(count, dim))))
    assert 0.75 * 2 * np.sqrt(np.log(count) / dim) < mu
    assert mu <= np.sqrt((4 * np.log(count) + 2 * np.log(1e6)) / dim)


def test_the_manuals_corpus_of_a_million():
    mu = 2 * np.sqrt(np.log(10**6) / 768)
    assert (mu, assured_margin(mu, 2)) == pytest.approx((0.27, 0.12), abs=0.005)
    assert assured_margin(mu, 3) < 0
