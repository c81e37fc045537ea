"""``compare`` names a cause that was planted, and carries the scores of the task."""

import functools

import numpy as np
import pandas as pd
import pytest

import cl_geometry as clg
from benchmarks import causes
from cl_geometry import weights as w
from tests import oracle

PLANTED = [(cause, kind) for cause, (_, kinds, _) in causes.CAUSES.items() for kind in kinds]


@functools.cache
def solved(kind):
    return causes.Problem(kind, 3).geometry


@pytest.mark.slow
@pytest.mark.parametrize(("cause", "kind"), PLANTED)
def test_a_planted_cause_is_named(cause, kind):
    (word, _, plant), problem = causes.CAUSES[cause], causes.Problem(kind, 3)
    problem.geometry = solved(kind)
    found = plant(problem)
    assert found.limited_by == word
    assert found.entropic_gap == pytest.approx(found.gap + found.dimension_cost + found.excess)
    assert kind != "views" or not {"class", "classes", "labels"} & set(repr(found).split())


LABELS = np.arange(200) % 10
GEOMETRY = clg.realize(w.supcon(LABELS), dim=16)


def noisy(Z, size=0.02):
    return Z + size * np.random.default_rng(0).normal(size=Z.shape)


def test_a_width_that_was_given_to_realize_is_not_blamed_on_the_objective():
    narrow = clg.realize(w.supcon(LABELS), dim=2)
    found = clg.compare(narrow.embedding, narrow)
    assert (found.limited_by, found.gap) == ("dimension", pytest.approx(GEOMETRY.gap))
    assert found.dimension_cost == pytest.approx(narrow.gap - GEOMETRY.gap)


def test_a_cheap_width_is_cheap_only_for_free_points():
    narrow = clg.realize(w.supcon(LABELS), dim=5)
    for text in repr(narrow), repr(clg.compare(narrow.embedding, narrow)):
        assert "a real encoder may need more" in " ".join(text.split())
        assert "small enough to ignore" not in text


def test_shuffled_rows_and_wrong_labels_are_told_from_noise():
    Z, rng = noisy(GEOMETRY.embedding), np.random.default_rng(0)
    wrong = np.vstack([Z[1:21], Z[20:]])
    found = [
        clg.compare(one, GEOMETRY) for one in (rng.permutation(Z), wrong, rng.normal(size=Z.shape))
    ]
    assert [one.limited_by for one in found] == ["order", "labels", "training"]
    assert "about 20 samples" in found[1].diagnosis


def test_the_text_says_what_another_temperature_alone_removes():
    geometry = clg.realize(w.clip(40), dim=40)
    Z = tuple(noisy(own, size) + 1 for own, size in zip(geometry.towers, (0.4, 0), strict=True))
    found = clg.compare(Z, geometry)
    assert f"removes {found.loss - found.scores['loss']:.3g} nats" in found.diagnosis


def test_a_site_that_can_be_read_off_is_not_called_nothing():
    site = np.arange(200) // 100
    Z = np.column_stack([noisy(GEOMETRY.embedding)[:, :-1], 0.05 * site])
    assert [clg.compare(Z, GEOMETRY, groups=g).limited_by for g in (None, site)] == [
        "nothing",
        "groups",
    ]


def test_a_model_that_converged_under_a_sampler_has_no_excess_under_it():
    labels = oracle.labels_of([300, 20, 4, 4])
    geometry, Z = clg.realize(w.supcon(labels), temperature=1), clg.regular_simplex(4)[labels]
    found = clg.compare(Z, geometry, sampler="balanced", batch_size=32)
    expected = clg.loss_range(geometry.weights, 32, temperature=1, sampler="balanced")
    assert clg.compare(Z, geometry).excess > 0.02 > 1e-3 > abs(found.excess)
    assert found.loss == pytest.approx(expected.optimum, abs=0.01)
    assert found.procrustes_r2 == pytest.approx(1, abs=1e-3)


def test_held_out_scores_are_those_of_evaluate_with_the_training_set_as_gallery():
    Z, unseen = noisy(GEOMETRY.embedding), noisy(GEOMETRY.embedding, 0.4)
    found = clg.compare(Z, GEOMETRY, held_out=(unseen, LABELS))
    expected = clg.evaluate(unseen, GEOMETRY.weights, gallery=(Z, LABELS))
    assert (found.scores, found.held_out.scores) == (
        clg.evaluate(Z, GEOMETRY.weights).scores,
        expected.scores,
    )
    assert {row.label: row.accuracy for row in found.held_out.by_class} == {
        row.label: row.score for row in expected.by_class
    }
    assert "judge each change by that balanced_accuracy" in found.diagnosis


def test_held_out_queries_and_views_get_an_optimum_of_their_own():
    rng = np.random.default_rng(0)
    for W, other in (w.clip(12), w.clip(9)), (w.ntxent(12), w.ntxent(9)):
        geometry, Z2 = clg.realize(W, dim=12), rng.normal(size=(9, 2, 12))
        Z = geometry.towers if W.tower_count > 1 else np.stack(np.split(geometry.embedding, 2), 1)
        held_out = (tuple(Z2.swapaxes(0, 1)), other) if W.tower_count > 1 else (Z2, None)
        found = clg.compare(Z, geometry, held_out=held_out)
        alone = clg.compare(held_out[0], clg.realize(other, dim=12))
        assert (found.limited_by, found.held_out.scores) == ("generalisation", alone.scores)
        assert found.generalisation == pytest.approx(alone.excess)


def test_views_may_have_the_labels_of_their_samples():
    Z = np.stack([noisy(GEOMETRY.embedding), noisy(GEOMETRY.embedding, 0.1)], axis=1)
    expected = oracle.loss(np.vstack([Z[:, 0], Z[:, 1]]), w.supcon(np.tile(LABELS, 2)))
    for found in clg.compare(Z, GEOMETRY), clg.compare(Z, GEOMETRY, labels=LABELS):
        assert found.loss == pytest.approx(expected)


def test_tags_are_printed_by_their_names():
    tags = pd.Series(["water|large", "water", "garden", "garden|large"] * 5).str.get_dummies()
    geometry = clg.realize(w.jaccard(tags))
    text = repr(clg.compare(noisy(geometry.embedding, 0.3), geometry))
    assert ("large, water" in text, "[0" in text) == (True, False)
