import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import ndcg_score

from cl_geometry.base import arrays
from cl_geometry.core.scoring import ranking
from cl_geometry.training.recommend.graph import pair_matrix
from tests.training.recommend.cases import ranking_metrics

NONE = np.empty((0, 2), int)


def measured(scores, seen, held_out, k, as_table=np.asarray):
    table, seen = as_table(np.array(scores, float)), pair_matrix(seen, np.shape(scores))
    return ranking.means(ranking.ranking_scores(lambda u: table[u], seen, held_out, [k])[1])


@given(
    st.integers(0, 999),
    st.integers(1, 15),
    st.integers(1, 40),
    st.sampled_from([np.asarray, torch.tensor]),
)
def test_the_metrics_agree_with_plain_loops_in_blocks_of_any_size(seed, k, block, as_table):
    rng = np.random.default_rng(seed)
    scores, role = rng.normal(size=(9, 12)), rng.integers(4, size=(9, 12))
    role[0], role[1], role[2, 0] = 0, 3, 1  # one user has seen all, and one has nothing held out
    seen, held_out = np.argwhere(role == 0), np.argwhere(role == 1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ranking, "_BLOCK_SCORES", block)
        patch.setattr(arrays, "_BLOCK_ENTRIES", 1)
        found = measured(scores, seen, held_out, k, as_table)
    assert found == pytest.approx(ranking_metrics(scores, seen, held_out, k))


def test_ndcg_agrees_with_scikit_learn():
    rng = np.random.default_rng(0)
    scores, relevant = rng.normal(size=(20, 50)), rng.random((20, 50)) < 0.3
    found = measured(scores, NONE, np.argwhere(relevant), 10)
    assert found["ndcg@10"] == pytest.approx(ndcg_score(relevant, scores, k=10))


def test_recall_divides_by_all_held_out_items_and_leaves_out_users_with_none():
    held_out = np.array([[0, item] for item in range(5)])
    found = measured(-np.tile(np.arange(8), (2, 1)), NONE, held_out, 2)
    assert found == pytest.approx({"recall@2": 0.4, "ndcg@2": 1})


@given(st.integers(0, 999), st.integers(1, 200), st.integers(1, 12), st.sampled_from([1, 3, 10**6]))
def test_the_top_columns_are_those_of_a_stable_sort(seed, width, k, values):
    rng, k = np.random.default_rng(seed), min(k, width)
    table = rng.integers(values, size=(6, width)).astype(np.float32)
    table[rng.random(table.shape) < np.linspace(0, 1, 6)[:, None]] = -np.inf
    expected = np.argsort(-table, kind="stable")[:, :k]
    expected[np.take_along_axis(table, expected, 1) == -np.inf] = ranking.NO_CANDIDATE
    np.testing.assert_array_equal(ranking.top_columns(table, k), expected)
