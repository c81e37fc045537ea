import numpy as np
import pytest
from scipy.stats import chisquare

from cl_geometry.training.recommend.triples import Triples

PAIRS = np.array([[0, 0], [0, 2], [0, 3], [0, 6], *([1, item] for item in range(7)), [3, 1]])


@pytest.mark.parametrize(("user", "unseen"), [(0, [1, 4, 5]), (3, [0, 2, 3, 4, 5, 6])])
def test_negatives_are_uniform_over_the_unseen_items(user, unseen):
    drawn = Triples(PAIRS, (4, 7), 4, 0).unseen(np.full(6_000, user), np.random.default_rng(0))
    items, counts = np.unique(drawn, return_counts=True)
    assert items.tolist() == unseen
    assert chisquare(counts).pvalue > 0.001


def test_a_user_who_has_seen_every_item_is_in_no_triple():
    users, seen, _ = Triples(PAIRS, (4, 7), 100, 0).at(0)
    assert (users.tolist(), (seen - 4).tolist()) == ([0, 0, 0, 0, 3], [0, 2, 3, 6, 1])
    with pytest.raises(ValueError, match="every user has seen every item"):
        Triples(PAIRS[PAIRS[:, 0] == 1], (4, 7), 100, 0)
