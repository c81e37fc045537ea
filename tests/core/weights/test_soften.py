import json

import numpy as np
import pytest
from hypothesis import given

import cl_geometry as clg
from tests.strategies import any_weights, epsilons

TAGS = np.array([[1, 0, 0], [1, 1, 0], [0, 0, 1], [0, 0, 0]] * 2)


@given(any_weights().filter(lambda W: "soft_supcon," not in repr(W)), epsilons)
def test_soften_follows_its_formula(W, epsilon):
    dense = np.array(W) * (1 - np.eye(len(W)))
    peaked = dense / np.maximum(dense.max(axis=1, keepdims=True), 1e-300)
    expected = (epsilon + (1 - epsilon) * (peaked + peaked.T) / 2) * (1 - np.eye(len(W)))
    np.testing.assert_allclose(clg.weights.soften(W, epsilon), expected, rtol=1e-9)


def test_softened_supcon_is_soft_supcon_with_its_labels():
    softened = clg.weights.soften(clg.weights.supcon(list("aabbc")), 0.2)
    np.testing.assert_allclose(softened, clg.weights.soft_supcon(list("aabbc"), 0.2))
    assert softened.classes.tolist() == ["a", "b", "c"]
    twice = clg.weights.soft_supcon(list("aabbc"), 0.2 + 0.8 * 0.2)
    np.testing.assert_allclose(clg.weights.soften(softened, 0.2), twice)


def test_soften_refuses_a_table_past_its_limit_and_a_bad_epsilon():
    with pytest.raises(ValueError, match="5,001 distinct labels"):
        clg.weights.soften(clg.weights.y_aware(np.arange(5_001)))
    with pytest.raises(ValueError, match="strictly between 0 and 1"):
        clg.weights.soften(np.ones((3, 3)), 1)


def test_jaccards_epsilon_lifts_every_weight_and_is_saved(tmp_path):
    plain, soft = clg.weights.jaccard(TAGS), clg.weights.jaccard(TAGS, epsilon=0.2)
    np.testing.assert_allclose(soft, (0.2 + 0.8 * np.asarray(plain)) * (1 - np.eye(8)))
    for W, stored in ((soft, {"epsilon": 0.2}), (plain, {"epsilon": 0})):
        clg.realize(W, "euclidean").save(tmp_path / "g.npz")
        np.testing.assert_allclose(clg.load(tmp_path / "g.npz").weights, W)
        with np.load(tmp_path / "g.npz") as file:
            assert (
                json.loads(file["header"].tobytes())["weights"]["factors"][0]["parameters"]
                == stored
            )
    with pytest.raises(ValueError, match="at least 0 and less than 1"):
        clg.weights.jaccard(TAGS, epsilon=-0.1)
