"""Numbers that can be read, and the sentences that sum them up."""

import copy
import itertools
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from scipy.optimize import minimize_scalar

import cl_geometry as clg
from tests import oracle
from tests.strategies import generators, log_uniform, metrics

LABELS = oracle.labels_of([12, 8, 6, 4])
SOFT = clg.weights.soft_supcon(LABELS)
GEOMETRY = clg.realize(SOFT, temperature=0.2)


def noisy(size, seed=0):
    return GEOMETRY.embedding + size * np.random.default_rng(seed).normal(size=(30, 4))


@settings(max_examples=15)
@given(metrics, log_uniform(0.02, 0.25), log_uniform(0.01, 10), generators)
def test_an_embedding_that_attains_the_bound_has_its_own_temperature(metric, tau, other, rng):
    W = SOFT if metric == "cosine" else clg.weights.y_aware(rng.uniform(0, 70, 30))
    found = clg.compare(clg.realize(W, metric, tau).embedding, clg.realize(W, metric, other))
    assert found.best_temperature == pytest.approx(tau, rel=0.01)


@pytest.mark.parametrize("metric", ["cosine", "euclidean"])
@pytest.mark.parametrize("W", [SOFT, clg.weights.supcon([*LABELS[:-1], 9])])
def test_the_best_temperature_has_the_least_loss(metric, W):
    Z = noisy(0.3)
    best = minimize_scalar(lambda t: oracle.loss(Z, W, metric, t), bounds=(0.01, 5)).x
    found = clg.compare(Z, clg.realize(W, metric))
    assert found.best_temperature == pytest.approx(best, rel=1e-3)


def test_a_loss_that_falls_for_ever_has_a_best_temperature_of_0_or_inf():
    geometry = clg.realize(clg.weights.supcon([0, 0, 1, 1]))
    Zs = geometry.embedding, [[1], [-1], [1], [-1]], np.ones((4, 2))
    assert [clg.compare(Z, geometry).best_temperature for Z in Zs] == [0, np.inf, None]


def test_chance_is_the_mean_score_of_shuffled_rows():
    Z, rng = oracle.unit(noisy(0.1)), np.random.default_rng(1)
    found, orders = clg.compare(Z, GEOMETRY), [rng.permutation(30) for _ in range(100)]
    for measure in (clg.procrustes_r2, clg.similarity_r2):
        scores = [measure(Z[order], GEOMETRY) for order in orders]
        chance = getattr(found, f"chance_{measure.__name__}")
        assert chance == pytest.approx(np.mean(scores), abs=np.std(scores))
        assert f"{getattr(found, measure.__name__):.4f}  chance {chance:.4f}" in str(found)
    dealt = [[Z[order][k == LABELS].mean(axis=0) for k in range(4)] for order in orders]
    scores = [clg.procrustes_r2(means, GEOMETRY.prototypes) for means in dealt]
    assert min(scores) <= found.chance_class_mean_r2 <= max(scores) < found.class_mean_r2


def test_the_r2_of_many_equal_classes_in_few_dimensions_gives_way_to_the_reason():
    labels, rng = np.arange(300) % 150, np.random.default_rng(0)
    geometry = clg.realize(clg.weights.supcon(labels), dim=16, max_iterations=20)
    renamed = geometry.prototypes[rng.permutation(150)][labels]
    found = clg.compare(renamed, geometry, labels=labels)
    assert found.excess == pytest.approx(0, abs=1e-6)
    assert not found.shape_is_pinned
    assert (found.similarity_r2, clg.similarity_r2(renamed, geometry) < 0.1) == (None, True)
    assert "not pinned" in str(found)
    assert "similarity r²" not in str(found)


def test_a_shape_is_pinned_if_it_is_unique_and_not_if_it_is_degenerate():
    assert clg.compare(noisy(1), GEOMETRY).shape_is_pinned
    loose = clg.realize(SOFT, temperature=0.2, dim=29)
    assert loose.verdict == "degenerate"
    assert not clg.compare(loose.embedding, loose).shape_is_pinned


WARM = clg.realize(clg.weights.supcon(LABELS), temperature=1)
CASES = {
    "nothing": lambda: clg.compare(noisy(0.01), GEOMETRY),
    "collapse": lambda: clg.compare(np.ones((30, 4)), GEOMETRY),
    "objective": lambda: clg.compare(WARM.embedding, WARM),
    "dimension": lambda: clg.compare(clg.realize(SOFT, "cosine", 0.2, 1).embedding, GEOMETRY),
    "training": lambda: clg.compare(noisy(0.4), GEOMETRY),
    "encoder": lambda: clg.compare(noisy(0.4), GEOMETRY, labels=LABELS),
    "generalisation": lambda: clg.compare(noisy(0.1), GEOMETRY, held_out=(noisy(0.5), LABELS)),
    "temperature": lambda: clg.compare(clg.realize(SOFT, temperature=0.05).embedding, GEOMETRY),
}


@pytest.mark.parametrize("cause", CASES)
def test_the_text_opens_with_what_limits_the_model(cause):
    found = CASES[cause]()
    assert found.limited_by == cause
    assert str(found).split()[: len(found.diagnosis.split())] == found.diagnosis.split()
    assert max(map(len, str(found).splitlines())) <= 120
    assert str(copy.deepcopy(found)) == str(pickle.loads(pickle.dumps(found))) == str(found)


def test_the_call_in_a_diagnosis_runs_as_printed():
    call = next(line for line in str(CASES["objective"]()).splitlines() if "clg." in line)
    assert eval(call, {"clg": clg, "labels": LABELS}).verdict == "realizable"


def test_an_objective_is_not_suggested_if_it_needs_more_columns_than_the_encoder_has():
    W = clg.weights.supcon(np.arange(24) % 12)
    narrow = clg.realize(W, temperature=1, dim=6, max_iterations=20)
    for geometry in (narrow, clg.realize(W, temperature=1)):
        found = clg.compare(narrow.embedding, geometry)
        assert found.diagnosis.endswith(" nats. Lower the temperature.")


def test_more_training_is_advised_only_while_held_out_samples_keep_up():
    sizes = [0.1, 0.3, 0.45, 0.8]
    advised = set()
    for trained, unseen in itertools.combinations_with_replacement(sizes, 2):
        found = clg.compare(noisy(trained), GEOMETRY, held_out=(noisy(unseen + 1e-3), LABELS))
        if "Train longer" in found.diagnosis:
            advised.add((trained, unseen))
            assert found.generalisation <= found.excess / 2
    assert {(0.3, 0.3), (0.8, 0.8)} <= advised
    assert "held_out=" in CASES["training"]().diagnosis


@pytest.mark.slow
def test_an_overfitted_head_on_real_digits_is_told_so():
    import torch
    from sklearn.datasets import load_digits

    from cl_geometry.training import train_encoder

    pixels, digits = load_digits(return_X_y=True)
    train, test = (pixels[:100] / 16, digits[:100]), (pixels[100:] / 16, digits[100:])
    torch.manual_seed(0)
    head = torch.nn.Sequential(torch.nn.Linear(64, 256), torch.nn.ReLU(), torch.nn.Linear(256, 16))
    run = train_encoder(head, "supcon", train, test, steps=200, batch_size=100, progress=False)
    geometry = clg.realize(clg.weights.supcon(train[1]), dim=16)
    held_out = run.arrays["test_embeddings"], test[1]
    found = clg.compare(run.arrays["train_embeddings"], geometry, held_out=held_out)
    assert found.limited_by == "generalisation"
    assert "Train longer" not in str(found)
    assert "judge each change by that balanced_accuracy" in found.diagnosis
    assert run.metrics["test"]["excess"] == pytest.approx(found.held_out.excess, abs=1e-4)
    assert run.metrics["test"]["class_mean_r2"] == pytest.approx(found.held_out.class_mean_r2)
