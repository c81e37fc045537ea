"""``labels=`` and ``held_out=``."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize

import cl_geometry as clg
from cl_geometry import weights as w
from tests import oracle

RNG = np.random.default_rng(0)
NAMES = np.repeat(["ant", "bee", "cat"], [8, 4, 2])
GEOMETRY = clg.realize(w.supcon(NAMES), temperature=0.5)
OTHERS = ["cat", "ant", "cat", "ant", "cat"]
Y, NEW_Y = RNG.normal(size=(12, 2)), 1.5 * RNG.normal(size=(5, 2))
SITES, NEW_SITES = list("ab" * 6), list("abbab")


def test_classes_are_scored_against_their_trained_prototypes():
    Z = RNG.normal(size=(5, 2))
    found, W = clg.compare(Z, GEOMETRY, labels=OTHERS), w.supcon(OTHERS)
    at_prototypes = oracle.loss(GEOMETRY.prototypes[[2, 0, 2, 0, 2]], W, "cosine", 0.5)
    assert found.loss == pytest.approx(oracle.loss(Z, W, "cosine", 0.5))
    assert found.entropic_bound == pytest.approx(oracle.bound(W))
    assert found.excess == pytest.approx(found.loss - at_prototypes)
    assert found.entropic_gap == pytest.approx(found.gap + found.dimension_cost + found.excess)
    assert found.optimum is GEOMETRY
    assert "due to the encoder" in str(found)


def test_the_geometrys_own_labels_in_any_order_change_nothing():
    geometry = clg.realize(w.soft_supcon(np.arange(20) % 5), temperature=0.5)
    Z, order = RNG.normal(size=(20, 2)), RNG.permutation(20)
    plain, given = clg.compare(Z, geometry), clg.compare(Z[order], geometry, labels=order % 5)
    for name in ("gap", "dimension_cost", "excess", "procrustes_r2", "accuracy", "class_mean_r2"):
        assert getattr(given, name) == pytest.approx(getattr(plain, name), abs=1e-6), name


def test_held_out_samples_are_classified_by_the_first_sets_means():
    Z, swapped = GEOMETRY.embedding, GEOMETRY.prototypes[[0, 2, 0, 2, 0]]
    found = clg.compare(Z, GEOMETRY, held_out=(swapped, OTHERS))
    assert (found.accuracy, found.held_out.accuracy) == (1, 0)
    assert clg.compare(swapped, GEOMETRY, labels=OTHERS).accuracy == 1
    assert found.generalisation == pytest.approx(found.held_out.excess - found.excess)
    first = clg.compare(Z[:12], GEOMETRY, labels=NAMES[:12], held_out=(Z, NAMES))
    assert first.held_out.accuracy == 12 / 14  # The first set has no cat.


@pytest.mark.parametrize("refined", [True, False])
@pytest.mark.parametrize(
    ("build", "labels", "metric", "closed_form"),
    [
        (lambda: w.y_aware(Y, 2), NEW_Y, "euclidean", NEW_Y * np.sqrt(0.05) / 2),
        (lambda: w.xclr(Y, 0.4), NEW_Y, "cosine", np.c_[oracle.unit(NEW_Y), np.full(5, 3**0.5)]),
        (lambda: w.from_target(Y), NEW_Y, "cosine", NEW_Y),
        (lambda: w.from_target(Y, "euclidean"), NEW_Y, "euclidean", NEW_Y),
        (
            lambda: w.soft_supcon(SITES, np.exp(-2)) * w.y_aware(Y),
            (NEW_SITES, NEW_Y),
            "euclidean",
            np.c_[2 * (np.array(NEW_SITES) == "a"), NEW_Y] * np.sqrt(0.05),
        ),
    ],
)
def test_new_labels_extend_a_realizable_shape_exactly(
    build, labels, metric, closed_form, refined, monkeypatch
):
    if not refined:
        monkeypatch.setattr("cl_geometry.core.compare.placing._WORK", 0)
    found = clg.compare(closed_form, clg.realize(build(), metric), labels=labels)
    assert (found.gap, found.excess) == pytest.approx((0, 0), abs=1e-8)
    assert found.procrustes_r2 == pytest.approx(1, abs=1e-8)


TAGS = np.array([[1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 0]] * 2)


@pytest.mark.parametrize(
    ("scheme", "old", "new", "metric"),
    [
        (w.y_aware, Y[:, 0], np.array([0.1, -0.9, 0.7]), "cosine"),
        (lambda y: w.y_aware(y, kernel="cauchy"), Y, NEW_Y[:3], "euclidean"),
        (w.jaccard, TAGS, np.array([[0, 1, 1], [1, 0, 1], [1, 1, 1]]), "cosine"),
    ],
)
def test_a_new_label_goes_where_one_more_sample_would_have_the_least_loss(scheme, old, new, metric):
    geometry = clg.realize(scheme(old), metric, 0.5, dim=2)
    assert geometry.within_cosine == pytest.approx(1)
    placed = clg.compare(np.ones((3, 2)), geometry, labels=new).placed.embedding
    for label, point in zip(new, placed, strict=True):
        W = np.asarray(scheme(np.concatenate([old, [label]])))

        def loss(z, W=W):
            return oracle.loss(np.vstack([geometry.embedding, z]), W, metric, 0.5)

        assert loss(point) <= minimize(loss, point + 0.05).fun + 1e-8


@pytest.mark.parametrize(
    "form",
    [
        lambda sites, ages: (sites, ages),
        lambda sites, ages: list(zip(sites, ages, strict=True)),
        lambda sites, ages: pd.DataFrame({"site": sites, "age": ages}),
    ],
)
def test_a_products_labels_come_in_any_form_and_survive_a_file(form, tmp_path):
    clg.realize(w.soft_supcon(SITES) * w.y_aware(Y[:, 0]), "euclidean").save(tmp_path / "g.npz")
    found = clg.compare(NEW_Y, clg.load(tmp_path / "g.npz"), labels=form(NEW_SITES, NEW_Y[:, 0]))
    W = w.soft_supcon(NEW_SITES) * w.y_aware(NEW_Y[:, 0])
    assert found.loss == pytest.approx(oracle.loss(NEW_Y, W, "euclidean"))


def test_classes_with_a_table_of_embeddings_are_looked_up():
    table = RNG.normal(size=(4, 3))
    geometry = clg.realize(w.xclr(table, labels=np.arange(12) % 4))
    found = clg.compare(table[[3, 1, 1, 0]], geometry, labels=[3, 1, 1, 0])
    assert found.excess == pytest.approx(0, abs=1e-9)
    assert {row.label for row in found.by_class} == {0, 1, 3}


Z5, CURVE = np.ones((5, 2)), clg.realize(w.y_aware(Y, 3, "epanechnikov"), dim=2, max_iterations=2)
PRODUCT = clg.realize(w.soft_supcon(SITES) * w.y_aware(Y), "euclidean")


@pytest.mark.parametrize(
    ("Z", "geometry", "more", "message"),
    [
        (Z5, GEOMETRY, {}, "Z has 5 rows, but W has 14 samples.*labels="),
        (Z5, GEOMETRY, {"labels": OTHERS[:4]}, "labels has 4 entries, but the embedding has 5"),
        (Z5, GEOMETRY, {"labels": [*"xxxy", "ant"]}, r"2 labels that .* 'x' \(3 samples\), 'y'"),
        (np.ones((999, 2)), GEOMETRY, {"labels": range(999)}, "999 labels .* and 994 more"),
        (Z5[:3], GEOMETRY, {"labels": ["ant", "bee", "cat"]}, "no positive pair"),
        (Z5, GEOMETRY, {"labels": OTHERS, "held_out": Z5}, r"a pair \(Z2, labels2\)"),
        (
            Z5,
            GEOMETRY,
            {"labels": OTHERS, "held_out": (np.ones((5, 3)), OTHERS)},
            "3 columns, but the first has 2",
        ),
        (Z5, GEOMETRY, {"labels": OTHERS, "held_out": (np.nan * Z5, OTHERS)}, r"held_out\[0\] has"),
        (Z5, CURVE, {"labels": NEW_Y[:, 0]}, "1 column, but the geometry's labels have 2"),
        (Z5, CURVE, {"labels": NEW_Y + 99}, "5 labels with no weight to any"),
        (Z5, PRODUCT, {"labels": NEW_SITES}, "a product of 2 schemes"),
        (Z5, PRODUCT, {"labels": (list("aabbc"), NEW_Y)}, r"'c' \(1 sample\)"),
        (Z5, clg.realize(np.ones((4, 4))), {"labels": range(5)}, "plain matrix"),
    ],
)
def test_bad_input_is_named_in_a_short_message(Z, geometry, more, message):
    with pytest.raises((ValueError, TypeError), match=message) as caught:
        clg.compare(Z, geometry, **more)
    assert len(str(caught.value)) < 300
