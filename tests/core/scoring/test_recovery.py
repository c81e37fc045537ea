import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import ortho_group
from sklearn.linear_model import LinearRegression

from cl_geometry.metrics import affine_r2, mcc

RNG = np.random.default_rng(0)
S = RNG.random((400, 3))
Z = np.tanh(S @ RNG.normal(size=(3, 4))) + 0.2 * RNG.normal(size=(400, 4))


def test_r2_is_that_of_scikit_learn_on_the_held_out_half():
    fitted, scored = np.split(np.random.default_rng(5).permutation(400), 2)
    expected = LinearRegression().fit(Z[fitted], S[fitted]).score(Z[scored], S[scored])
    assert affine_r2(Z, S, seed=5) == pytest.approx(expected)


def test_mcc_is_the_best_of_all_matchings():
    table = np.abs(np.corrcoef(S.T, Z.T)[:3, 3:])
    best = max(table[range(3), order].mean() for order in itertools.permutations(range(4), 3))
    assert mcc(Z, S) == pytest.approx(best)


@given(st.permutations(range(3)), st.lists(st.integers(-40, 40), min_size=3, max_size=3))
def test_a_permutation_with_signs_scales_and_shifts_is_strongly_identified(order, powers):
    z = (S[:, order] + 5) * (-10.0) ** np.array(powers)
    assert (mcc(z, S), affine_r2(z, S)) == pytest.approx((1, 1))


@given(st.integers(0, 999))
def test_a_rotation_is_weakly_identified_and_its_mcc_is_its_best_diagonal(seed):
    white = np.linalg.qr(S - S.mean(axis=0))[0]
    turn = ortho_group.rvs(3, random_state=seed)
    best = max(abs(turn)[range(3), order].mean() for order in itertools.permutations(range(3)))
    assert (mcc(white @ turn, white), affine_r2(white @ turn, white)) == pytest.approx((best, 1))


def test_many_columns_of_noise_earn_no_r2():
    assert affine_r2(RNG.normal(size=(400, 150)), S) < 0


def test_constant_and_duplicate_columns_add_nothing():
    constant = np.full((400, 1), 0.1)
    assert affine_r2(np.hstack([Z, Z, constant]), S) == pytest.approx(affine_r2(Z, S))
    for metric in affine_r2, mcc:
        assert metric(Z, np.hstack([constant, S])) == pytest.approx(metric(Z, S))
    assert mcc(constant.repeat(3, axis=1), S) == 0
    assert affine_r2(constant, S) <= 0
    assert mcc(np.hstack([S[:, :2], constant]), S) == mcc(S[:, :2], S) == pytest.approx(2 / 3)
    assert mcc(S[:, [0, 0, 0]], S) == pytest.approx(np.abs(np.corrcoef(S.T)[0]).mean())


@pytest.mark.parametrize("metric", [affine_r2, mcc])
@pytest.mark.parametrize(
    ("z", "s", "message"),
    [
        (Z, S[:300], "400 rows and factors has 300"),
        (Z, np.ones((400, 2)), "nothing to recover"),
        (np.where(Z > 1, np.nan, Z), S, "NaN"),
    ],
)
def test_bad_input_is_named(metric, z, s, message):
    with pytest.raises(ValueError, match=message):
        metric(z, s)


def test_r2_needs_more_rows_than_columns_in_each_half():
    with pytest.raises(ValueError, match="needs 12"):
        affine_r2(Z[:11], S[:11])
