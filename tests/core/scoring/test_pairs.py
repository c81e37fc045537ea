import copy
import dataclasses

import numpy as np
import pytest

import cl_geometry as clg
from cl_geometry.base import limits
from cl_geometry.core.problem.similarity import Similarity
from cl_geometry.core.scoring import pairs
from cl_geometry.core.scoring.embedding import Embedding
from tests import oracle


@pytest.fixture
def sampled(monkeypatch):
    """Call it to make the losses that follow estimates, from 400 anchors."""

    def start():
        monkeypatch.setattr(limits, "EXACT_PAIRS", 1000**2)
        monkeypatch.setattr(pairs, "_SAMPLED_PAIRS", 400 * 3000)

    return start


@pytest.mark.parametrize("scheme", ["y_aware", "supcon"])
def test_past_the_limit_the_loss_is_estimated_with_its_standard_error(sampled, scheme):
    rng = np.random.default_rng(0)
    y = rng.normal(size=3000)
    Z = np.column_stack([y, rng.normal(size=3000)])
    W = clg.weights.y_aware(y, 0.3) if scheme == "y_aware" else clg.weights.supcon(y.round(3))
    exact = clg.weighted_infonce(Z, W)
    assert type(exact) is float
    sampled()
    estimate = clg.weighted_infonce(Z, W)
    assert 0 < estimate.standard_error < 0.03 * exact
    assert abs(estimate - exact) < 4 * estimate.standard_error
    assert copy.deepcopy(estimate).standard_error == estimate.standard_error


def test_a_geometry_sums_its_pairs_on_first_use_and_shows_the_error(sampled, tmp_path):
    W = clg.weights.y_aware(np.random.default_rng(0).normal(size=3000))
    exact = clg.realize(W, "euclidean").loss
    geometry = clg.realize(W, "euclidean")
    sampled()
    assert abs(geometry.loss - exact) < 4 * geometry.standard_error
    assert geometry.certified
    assert "±" in str(geometry)
    geometry.save(tmp_path / "g.npz")
    assert clg.load(tmp_path / "g.npz").standard_error == geometry.standard_error


def test_a_gap_far_below_the_rounding_of_the_loss_keeps_its_digits():
    Z = clg.regular_simplex(3)[[0, 0, 1, 1, 2, 2]]
    gap = clg.entropic_gap(Z, clg.weights.supcon([0, 0, 1, 1, 2, 2]), temperature=0.01)
    assert gap == pytest.approx(4 * np.exp(-150), rel=1e-9, abs=0)


def with_pairs_left_out(W, mask):
    """The same weights, whose sides leave out the pairs of these classes of rows and columns."""

    class Masked(type(W)):
        @property
        def sides(self):
            tables = [mask.T if side.anchors.number else mask for side in W.sides]
            return tuple(
                side._replace(left_out=lambda rows, columns, own=own: own[rows][:, columns])
                for side, own in zip(W.sides, tables, strict=True)
            )

    return Masked(**{field.name: getattr(W, field.name) for field in dataclasses.fields(W)})


def loss_by_loops(logits, W, counts, bias):
    losses = []
    for s, w, kept in zip(logits, W, counts, strict=True):
        s, w = s[kept], w[kept]
        if bias is not None:
            losses.append(np.sum(np.logaddexp(0, s + bias) - w * (s + bias)))
        elif w.any():
            losses.append(np.log(np.exp(s).sum()) - w @ s / w.sum())
    return np.mean(losses)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("kind", ["one tower", "rows", "columns", "both", "sigmoid"])
def test_any_pair_can_be_left_out_of_any_side(kind, seed):
    rng, bias = np.random.default_rng(seed), -1.0 if kind == "sigmoid" else None
    if kind == "one tower":
        W = clg.weights.y_aware(rng.integers(6, size=12), 3)
    else:
        matrix = (rng.random((5, 6)) * (rng.random((5, 6)) < 0.7))[[0, 0, 1, 2, 3, 4]]
        W = clg.weights.two_tower(matrix, "rows" if bias else kind, bias)
    mask = rng.random(W.table_shape) < 0.3
    towers = tuple(oracle.unit(rng.normal(size=(len(own.class_index), 3))) for own in W.towers)
    kept = ~mask[W.towers[0].class_index][:, W.towers[-1].class_index]
    kept &= ~np.eye(*W.shape, dtype=bool) | (kind != "one tower")
    tables = towers[0] @ towers[-1].T / 0.5, np.asarray(W), kept
    by_rows = loss_by_loops(*tables, bias)
    by_columns = loss_by_loops(*(table.T for table in tables), bias)
    expected = {"columns": by_columns, "both": (by_rows + by_columns) / 2}.get(kind, by_rows)

    masked = with_pairs_left_out(W, mask)
    gap = Embedding(masked, towers, Similarity("cosine", 0.5)).pairs.mean()
    assert pairs.Pairs.of_weights(masked).mean() + gap == pytest.approx(expected)
    counts = masked.sides[0].candidate_counts().sum(axis=1)[masked.sides[0].anchors.class_index]
    np.testing.assert_array_equal(counts, kept.sum(axis=int(kind != "columns")))
