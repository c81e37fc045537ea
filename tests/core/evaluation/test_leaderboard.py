"""``leaderboard``, and the intervals that it rests on."""

import numpy as np
import pytest
from scipy.stats import ttest_rel

import cl_geometry as clg
from benchmarks import intervals
from cl_geometry import weights as w

RNG = np.random.default_rng(0)
V = RNG.normal(size=(200, 16))
U, W = V + RNG.normal(size=V.shape), w.clip(200, "rows")
NEAR, FAR = (U + size * RNG.normal(size=U.shape) for size in (0.05, 1))


def test_a_difference_has_the_interval_of_a_paired_t_test():
    board = clg.leaderboard({"far": (FAR, V), "base": (U, V), "near": (NEAR, V)}, W)
    assert (board.names[-1], [row.within_noise for row in board.rows]) == (
        "far",
        [True, True, False],
    )
    for row in board.rows[1:]:
        test = ttest_rel(board[row.name].by_sample.score, board[board.names[0]].by_sample.score)
        assert row.interval == pytest.approx(tuple(test.confidence_interval()))
    assert "within noise of it" in repr(board)
    assert board["far"].scores == clg.evaluate((FAR, V), W).scores


def test_the_lowest_error_is_the_best_and_a_rank_has_no_verdict():
    ages = np.linspace(0, 4, 200)
    models = {"noise": V, "line": V / 9 + ages[:, None]}
    for by in None, "loss":
        assert clg.leaderboard(models, w.y_aware(ages), "euclidean", by=by).names == [
            "line",
            "noise",
        ]
    board = clg.leaderboard(models, w.y_aware(ages), by="effective_rank")
    assert (board.names[0], board.rows[1].within_noise) == ("noise", None)
    assert "its lead may be noise" in board.headline()


def test_leading_columns_and_fewer_bits_score_as_copies_made_by_hand():
    board = clg.leaderboard(
        {"m": (U, V), "thin": (U[:, :4], V[:, :4])}, W, dims=[8], precisions=["int8", "binary"]
    )
    largest = max(abs(U).max(), abs(V).max())
    by_hand = {
        "m (first 8)": lambda Z: Z[:, :8],
        "m (int8)": lambda Z: np.round(127 * Z / largest),
        "m (first 8, binary)": lambda Z: np.sign(Z[:, :8]),
    }
    assert len(board) == 9
    for name, change in by_hand.items():
        assert board[name].scores == pytest.approx(clg.evaluate((change(U), change(V)), W).scores)


def test_each_model_has_its_own_gallery():
    labels = np.arange(100) % 5
    models = {"wide": V[:100], "narrow": V[:100, :3]}
    gallery = {name: (V[100:, : Z.shape[1]], labels) for name, Z in models.items()}
    board = clg.leaderboard(models, w.supcon(labels), gallery=gallery, dims=3)
    assert board["wide (first 3)"].scores == board["narrow"].scores
    assert (
        board["wide"].scores
        == clg.evaluate(V[:100], w.supcon(labels), gallery=gallery["wide"]).scores
    )


BROKEN = np.where(np.arange(200)[:, None] == 7, np.nan, V)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: clg.leaderboard([(U, V)], W), "must be a dict"),
        (lambda: clg.leaderboard({"a": (U, V), "b": (U, BROKEN)}, W), "V of model 'b'.*NaN.*row 7"),
        (lambda: clg.leaderboard({"a": (U[:9], V)}, W), "model 'a' has 9 rows.*200 × 200"),
        (lambda: clg.leaderboard({"a": (U, V)}, W, by="f1"), "unknown score 'f1'.*ndcg@10"),
        (lambda: clg.leaderboard({"a": (U, V)}, W, dims=[32]), "widest model has 16"),
        (lambda: clg.leaderboard({"a": (U, V)}, W, precisions="int4"), "unknown precision"),
        (lambda: clg.leaderboard({"a": (U, V)}, W, gallery={}), "for each of 'a'"),
        (
            lambda: clg.leaderboard({"a": V.reshape(-1, 2, 16), "b": V.reshape(-1, 4, 8)}),
            "only on the same views",
        ),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


@pytest.mark.slow
@pytest.mark.parametrize("name", intervals.PROBLEMS)
def test_intervals_cover_the_truth(name, monkeypatch):
    """A hundred draws show only a gross fault. benchmarks/intervals.py measures the coverage."""
    monkeypatch.setattr(intervals, "SAMPLES", 200)
    shares = intervals.coverage(intervals.PROBLEMS[name], 100)
    assert min(shares.values()) >= 0.85
    assert np.mean([*shares.values()]) <= 0.99
