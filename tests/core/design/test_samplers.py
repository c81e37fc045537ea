"""``loss_range`` for each way of drawing batches."""

import itertools
import pickle

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize
from torch.utils import data

import cl_geometry as clg
from cl_geometry.base import limits
from cl_geometry.core.design.batches import batching, drawn, expectation, optimum
from cl_geometry.core.design.batches.bound import least_gaps
from cl_geometry.core.design.batches.stacked_loss import StackedLoss
from cl_geometry.core.problem.block_embedding import BlockEmbedding
from cl_geometry.core.problem.problem import Problem
from cl_geometry.core.problem.similarity import Similarity
from tests import oracle
from tests.strategies import class_sizes, generators, log_uniform

TAIL = oracle.labels_of(oracle.long_tail(10, 500, 5))
SMALL = clg.weights.supcon(oracle.labels_of([4, 3, 2]))


@pytest.fixture
def quick(monkeypatch):
    monkeypatch.setattr(drawn, "_MOST_BATCHES", 300)
    monkeypatch.setattr(batching, "FITTED_BATCHES", 600)
    monkeypatch.setattr(expectation, "FITTED_BATCHES", 600)


def mean_loss(Z, W, batches, metric="cosine", tau=0.5):
    """A sample that is drawn twice has weight 1 with itself."""
    W = np.asarray(W) + np.eye(len(W))
    kept = [rows for rows in batches if oracle.normalised(W[np.ix_(rows, rows)]).any()]
    return np.mean([oracle.loss(Z[rows], W[np.ix_(rows, rows)], metric, tau) for rows in kept])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "expected"),
    [({}, 1.538), ({"sampler": "balanced"}, 1.166), ({"per_class": 4}, 1.459)],
)
def test_checked_batch_optima_are_found(options, expected):
    found = clg.loss_range(clg.weights.supcon(TAIL), 16, temperature=0.5, **options)
    assert found.optimum == pytest.approx(expected, abs=0.002 + 3 * found.standard_error)
    assert found.floor < found.lower_bound < found.optimum < found.collapsed


@pytest.mark.slow
@pytest.mark.parametrize(
    ("W", "metric"),
    [
        (SMALL, "cosine"),
        (clg.weights.soft_supcon(SMALL.class_index), "cosine"),
        (clg.weights.y_aware(np.eye(4)[np.arange(9) % 4] * [1, 2, 3, 2]), "euclidean"),
    ],
)
def test_listed_batches_have_the_optimum_that_a_generic_optimiser_finds(W, metric):
    batches = [[0, 1, 4, 7], [0, 0, 5, 6, 8], [2, 7, 8], [3, 4, 5, 7, 8, 1]]
    found = clg.loss_range(W, 4, metric=metric, temperature=0.5, dim=2, sampler=batches)

    def loss(points):
        return mean_loss(points.reshape(-1, 2), W, batches, metric)

    assert found.standard_error == 0
    assert found.prototypes is None  # Samples of one class part ways if their batches differ.
    starts = np.random.default_rng(0).normal(size=(3, 2 * len(W)))
    least = min(minimize(loss, start).fun for start in starts)
    assert found.optimum == pytest.approx(least, abs=1e-3)
    assert found.collapsed == pytest.approx(np.log([3, 4, 2, 5]).mean())


@settings(max_examples=12)
@given(
    class_sizes(largest=4), st.integers(2, 3), log_uniform(0.2, 2), st.integers(0, 3), generators
)
def test_no_embedding_of_a_batch_beats_its_bound(sizes, dim, tau, queue, rng):
    labels = oracle.labels_of(sizes)
    batch = [0, 0, *rng.integers(len(labels), size=4)]
    W = clg.weights.supcon(labels)
    problem, rows = Problem.checked(W, "cosine", tau, dim), batch + batch[::-1][:queue]
    bound = least_gaps(problem, [batching.Batch(np.array(rows), 6)], False)[0]
    same = (labels[rows, None] == labels[rows]) * (np.arange(len(rows)) < 6)[:, None]
    found = minimize(
        lambda z: oracle.loss(z.reshape(-1, dim), same, "cosine", tau),
        rng.normal(size=len(rows) * dim),
        options={"maxiter": 15},
    )
    assert oracle.bound(same) + bound <= found.fun + 1e-10


@pytest.mark.parametrize("samples", [50_000, 300_000])
def test_simclr_batches_lie_between_the_bound_and_uniform_directions(samples):
    found = clg.loss_range(clg.weights.ntxent(samples), 4_096, dim=128)
    assert (found.lower_bound, found.optimum) == pytest.approx((0.409, 0.438), abs=1e-3)
    assert "128 dimensions" in str(found)


def test_a_queue_adds_candidates_but_no_anchors(quick):
    found = clg.loss_range(clg.weights.ntxent(40), 4, temperature=0.5, queue=12)
    assert found.optimum == pytest.approx(np.log(1 + 18 * np.exp(-2 * 40 / 39)))
    assert found.lower_bound == pytest.approx(np.log(1 + 18 * np.exp(-2 * 10 / 9)))
    assert found.collapsed == pytest.approx(np.log(19))
    assert "queue of 12 rows" in str(found)
    listed = clg.loss_range(SMALL, 2, sampler=[[0, 4], [1, 2]], queue=2)
    assert listed.floor == pytest.approx(np.log(2))  # sample 4 has no positive, and is no anchor


@pytest.mark.slow
@pytest.mark.parametrize(
    "sampler",
    [
        lambda chances: chances,
        lambda chances: chances.tolist(),
        torch.tensor,
        lambda chances: data.WeightedRandomSampler(chances, len(chances)),
        lambda chances: data.BatchSampler(data.WeightedRandomSampler(chances, 160), 16, False),
        lambda chances: (
            torch.multinomial(torch.tensor(chances), 16, True) for _ in itertools.count()
        ),
    ],
)
def test_every_form_of_a_balancing_sampler_agrees(sampler, quick, monkeypatch):
    monkeypatch.setattr("cl_geometry.core.design.batches.samplers._READ_BATCHES", 0)
    torch.manual_seed(0)
    chances = 1 / np.bincount(TAIL)[TAIL]
    found = clg.loss_range(clg.weights.supcon(TAIL), 16, temperature=0.5, sampler=sampler(chances))
    assert found.optimum == pytest.approx(1.166, abs=4 * found.standard_error)


def test_the_indices_of_a_torch_sampler_are_never_taken_for_weights():
    found = clg.loss_range(SMALL, 4, sampler=data.SequentialSampler(range(9)))
    assert found.floor == pytest.approx((np.log(3) + np.log(2)) / 2)
    assert (found.standard_error, found.batches) == (0, "2 that the sampler gave, and no others")


def test_a_class_smaller_than_per_class_is_drawn_from_with_replacement():
    found = clg.loss_range(SMALL, 12, temperature=1, per_class=4)
    assert found.optimum == pytest.approx(np.log(3 + 8 * np.exp(-1.5)))
    assert found.lower_bound == pytest.approx(found.optimum)
    assert pickle.loads(pickle.dumps(found)).prototypes.shape == (3, 2)


@pytest.mark.slow
def test_many_classes_are_moved_by_streamed_batches(quick, monkeypatch):
    W = clg.weights.supcon(oracle.labels_of([200] * 2 + [4] * 38))
    options = {"temperature": 0.5, "dim": 3}
    counted = clg.loss_range(W, 12, **options)
    monkeypatch.setattr(limits, "CONVEX_CLASSES", 0)
    streamed = clg.loss_range(W, 12, **options)
    monkeypatch.setattr(optimum, "_STREAMED_BATCHES", 0)
    unmoved = clg.loss_range(W, 12, **options)
    assert streamed.optimum < unmoved.optimum
    assert streamed.optimum == pytest.approx(counted.optimum, abs=0.01)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sampler": [1] * 8 + [-1]}, "negative, NaN or infinite weight in row 8"),
        ({"sampler": np.zeros(9)}, "all zero"),
        ({"sampler": [1, 2]}, "has 2 numbers"),
        ({"sampler": itertools.count()}, "more than 9 numbers"),
        ({"sampler": [[0, 1, 9]]}, "batch 0 of sampler has the index 9"),
        ({"sampler": [[0, 1], [-1, 0]]}, "batch 1 of sampler has the index -1"),
        ({"sampler": [[0.5, 1]]}, "integers"),
        ({"sampler": itertools.repeat([])}, "between 1 and"),
        ({"sampler": [itertools.repeat(0)]}, "between 1 and"),
        ({"sampler": [[0, 1], 2]}, "must be a list of indices"),
        ({"sampler": []}, "empty"),
        ({"sampler": data.SequentialSampler(range(3))}, "too few indices"),
        ({"sampler": [[0, 4, 7]]}, "had a positive pair"),
        ({"sampler": "stratified"}, "unknown sampler"),
        ({"sampler": 3}, "got int"),
        ({"per_class": 3}, "does not divide batch_size 4; use batch_size=6"),
        ({"per_class": 1}, "needs 4 classes of 1, but W has 3"),
        ({"per_class": 2, "sampler": "balanced"}, "not both"),
        ({"queue": -1}, "queue must be at least 0"),
        ({"queue": 10**9}, "lower batch_size or queue"),
    ],
)
def test_a_bad_sampler_is_named(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        clg.loss_range(SMALL, 4, **options)


def test_a_lone_sample_that_is_drawn_twice_is_an_anchor():
    W, batches = clg.weights.supcon([0, 0, 0, 1]), [[0, 1, 2, 3, 3]]
    assert clg.loss_range(W, 5, sampler=batches).floor == pytest.approx(3 / 5 * np.log(2))


@pytest.mark.parametrize(
    ("W", "metric"),
    [
        (SMALL, "cosine"),
        (clg.weights.y_aware(np.arange(9) // 2), "euclidean"),
        (clg.weights.clip(SMALL.class_index), "cosine"),
        (clg.weights.siglip(9, -1), "cosine"),
    ],
)
def test_stacked_batches_have_the_loss_of_each_batch_and_its_slope(W, metric):
    sampler = [[0, 1, 4, 7], [0, 0, 5, 6, 8], [2, 7, 8], [3, 4, 5, 7, 8, 1]]
    weights, plan = batching.checked_batches(W, 4, 1, sampler, None, 2)
    problem = Problem(weights, Similarity(metric, 0.5), 3)
    scored, cells = drawn.ScoredBatches.drawn(problem, plan, 0, 4), np.arange(weights.sample_count)
    loss = StackedLoss.of(problem, cells, scored.batches)
    points, step = (
        loss.project(one) for one in np.random.default_rng(0).normal(size=(2, 3 * len(cells)))
    )
    here = loss.evaluate(points)
    gaps = scored.gaps(BlockEmbedding.of_points(points.reshape(-1, 3), cells))
    assert here.gap == pytest.approx(np.nanmean(gaps))
    ahead, behind = (loss.evaluate(loss.project(points + t * step)).gap for t in (1e-6, -1e-6))
    assert here.gradient @ step == pytest.approx((ahead - behind) / 2e-6, rel=1e-5)


def test_batches_that_share_no_sample_each_reach_their_own_optimum():
    labels, batches = np.arange(1_200) // 2 % 12, np.arange(1_200).reshape(-1, 6).tolist()
    found = clg.loss_range(clg.weights.supcon(labels), 6, temperature=0.5, dim=3, sampler=batches)
    triangle = np.log1p(4 * np.exp(-1.5 / 0.5))
    assert found.optimum == pytest.approx(triangle, abs=1e-4)
