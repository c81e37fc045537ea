"""Cosine optima that Clarabel found on the full Gram matrix.

Losses hold to 1e-6 and cosines to 2e-3. Exact cosines solve the optimality conditions, to 1e-6.
"""

import json
from pathlib import Path

import numpy as np
import pytest

import cl_geometry as clg
from tests import oracle

CASES = json.loads(Path(__file__).with_name("checked_optima.json").read_text())


def weights_of(case):
    if case["scheme"] == "matrix":
        return np.array(case["W"])
    if case["scheme"] == "y_aware":
        return clg.weights.y_aware(case["y"], case["sigma"])
    labels = oracle.labels_of(case["class_sizes"])
    if case["scheme"] == "supcon":
        return clg.weights.supcon(labels)
    return clg.weights.soft_supcon(labels, case["epsilon"])


@pytest.mark.parametrize("dense", [False, True], ids=["lazy", "dense"])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_realize_finds_the_checked_optimum(case, dense):
    W, tau = weights_of(case), case["temperature"]
    geometry = clg.realize(np.asarray(W) if dense else W, temperature=tau)
    assert geometry.verdict == case["verdict"]
    assert geometry.certified
    assert geometry.converged
    assert geometry.loss == pytest.approx(case["loss"], abs=1e-6)
    assert geometry.entropic_bound == pytest.approx(case["entropic_bound"], abs=1e-8)
    assert oracle.loss(geometry.embedding, W, "cosine", tau) == pytest.approx(geometry.loss)

    between = oracle.upper(geometry.prototypes @ geometry.prototypes.T)
    if "exact_prototype_cosines_upper_triangle" in case:
        assert between == pytest.approx(case["exact_prototype_cosines_upper_triangle"], abs=1e-6)
    elif geometry.verdict == "realizable":
        # The cone solver's is another optimum, in n dimensions, whose classes do not collapse.
        assert between == pytest.approx(1 + tau * np.log(case["epsilon"]))
    elif "prototype_cosines_upper_triangle" in case:
        assert between == pytest.approx(case["prototype_cosines_upper_triangle"], abs=2e-3)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_the_reference_solver_finds_it_too(case):
    geometry = clg.realize(weights_of(case), temperature=case["temperature"], method="cvxpy")
    assert (geometry.method, geometry.verdict) == ("cvxpy", case["verdict"])
    assert geometry.loss == pytest.approx(case["loss"], abs=1e-6)


def test_an_asymmetric_matrix_can_have_an_interval_of_optima():
    case = next(case for case in CASES if case["name"] == "asymmetric matrix")
    geometry = clg.realize(case["W"], temperature=0.5)
    assert geometry.unique is False
    looser = geometry.embedding @ geometry.embedding.T - 0.01 * (1 - np.eye(6))
    other = np.linalg.cholesky(looser)
    assert oracle.loss(other, case["W"], "cosine", 0.5) == pytest.approx(geometry.loss, abs=1e-12)


def test_classes_that_repel_themselves_spread():
    case = CASES[-1]
    geometry = clg.realize(case["W"], temperature=case["temperature"])
    assert geometry.weights.class_sizes.tolist() == [3, 3, 2]
    assert (geometry.within_cosine < 0).all()
