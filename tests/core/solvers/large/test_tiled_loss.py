"""The float32 kernel, with each form of target, against the definition."""

from unittest import mock

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import cl_geometry as clg
from cl_geometry.core.problem.similarity import Similarity
from cl_geometry.core.solvers.large import targets, tiled_loss
from cl_geometry.core.weights.one_tower import as_one_tower
from tests import oracle
from tests.strategies import any_weights, generators, log_uniform, metrics

FORMS = ["dense", "thinned", "cheap"]


@given(any_weights(), st.sampled_from(FORMS), metrics, log_uniform(0.2, 2), generators)
def test_the_gap_and_its_gradient_follow_the_definition(W, form, metric, tau, rng):
    """Tiles of three points, of which two are kept, reach every branch."""
    is_matrix = isinstance(W, np.ndarray)
    weights = as_one_tower(scipy.sparse.csr_array(W) if is_matrix and form == "cheap" else W)
    sizes, index, W = weights.class_sizes, weights.class_index, np.asarray(W)
    crowd = targets.Crowd.of_counts(np.arange(len(sizes)), sizes, sizes)
    points = oracle.unit(rng.normal(size=(len(sizes), 3)))
    with (
        mock.patch.multiple(targets, TILE_EDGE=3, KEPT_TILES=2, _SPARSE_ROW=2),
        mock.patch.object(tiled_loss, "KEPT_TILES", 2),
    ):
        build = getattr(targets, f"{form}_target")
        target = build(weights.in_float32(), crowd) or targets.dense_target(weights, crowd)
        gap, gradient, _ = tiled_loss.tiled_loss(
            points.astype("f4"), target, Similarity(metric, tau)
        )

    def expected(points):
        logits = -Similarity(metric, tau).sharpness * oracle.squared_distances(points[index])
        return sum(oracle.cross_entropies(logits, W).values()) / len(W)

    assert gap == pytest.approx(
        expected(points) - sum(oracle.entropies(W).values()) / len(W), abs=1e-5
    )
    step = 1e-5 * rng.normal(size=points.shape)
    change = (expected(points + step) - expected(points - step)) / 2
    assert np.vdot(gradient, step) / len(sizes) == pytest.approx(change, abs=1e-9)


def test_labels_that_float32_would_blur_keep_their_digits():
    times = clg.weights.y_aware(3e6 + np.arange(50) / 10)
    assert times.in_float32() is times
    assert clg.weights.y_aware(np.arange(50) / 10).in_float32().log_table().dtype == np.float32
