import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import cl_geometry as clg
from tests import oracle
from tests.oracle import labels_of
from tests.strategies import (
    any_weights,
    class_sizes,
    epsilons,
    generators,
    log_uniform,
    metrics,
    temperatures,
)

fractions = st.floats(0.05, 0.98)


def soft_limit(sizes, epsilon):
    return len(sizes) / ((len(sizes) - 1) * np.log(1 / epsilon))


def distances(geometry):
    return oracle.squared_distances(geometry.embedding)


@given(any_weights(), metrics, temperatures, generators)
def test_the_loss_is_at_least_the_entropic_bound(W, metric, tau, rng):
    Z = rng.normal(size=(len(W), 3))
    loss = clg.weighted_infonce(Z, W, metric, tau)
    assert loss == pytest.approx(oracle.loss(Z, W, metric, tau), abs=1e-10)
    assert clg.entropic_bound(W) == pytest.approx(oracle.bound(W), abs=1e-12)
    assert loss > oracle.bound(W)


@given(st.integers(4, 12), metrics, temperatures, generators)
def test_equality_holds_exactly_when_logits_are_log_weights_plus_a_row_constant(
    n, metric, tau, rng
):
    Z = rng.normal(size=(n, 3)) * np.sqrt(tau) / 3
    log_w = oracle.logits(Z, metric, tau) + rng.normal(size=(n, 1))
    assert clg.entropic_gap(Z, clg.weights.from_log(log_w), metric, tau) < 1e-13
    log_w[0, 1 + log_w[0, 1:].argmax()] -= 0.5
    assume(
        np.sort(log_w[0, 1:])[-2] > log_w[0, 1:].max() - 10
    )  # the row has two entries that count
    assert clg.entropic_gap(Z, clg.weights.from_log(log_w), metric, tau) > 1e-8


@given(any_weights(), metrics, temperatures, generators)
def test_nothing_depends_on_scaling_row_normalisation_or_order(W, metric, tau, rng):
    dense, order = np.asarray(W), rng.permutation(len(W))
    geometry = clg.realize(W, metric, tau)
    for variant, samples in (
        (5 * dense, slice(None)),
        (oracle.normalised(dense), slice(None)),
        (dense * np.exp(5 * rng.normal(size=(len(W), 1))), slice(None)),
        (dense[np.ix_(order, order)], order),
    ):
        other = clg.realize(variant, metric, tau)
        assert (other.verdict, other.min_dim) == (geometry.verdict, geometry.min_dim)
        assert other.max_temperature == pytest.approx(geometry.max_temperature)
        assert other.entropic_bound == pytest.approx(geometry.entropic_bound, abs=1e-10)
        assert other.loss == pytest.approx(geometry.loss, abs=1e-8)
        if geometry.unique or geometry.min_dim:
            assert distances(other) == pytest.approx(
                distances(geometry)[samples][:, samples], abs=2e-3
            )


@given(class_sizes(2, 4, most=4), st.floats(0.1, 0.6), metrics, generators)
def test_below_n_minus_one_dimensions_the_optimum_is_unique_and_classes_collapse(
    sizes, epsilon, metric, rng
):
    from scipy.optimize import least_squares

    W, n = clg.weights.soft_supcon(labels_of(sizes), epsilon), sum(sizes)
    tau, dim = soft_limit(sizes, epsilon) / 2, n - 2
    geometry = clg.realize(W, metric, tau, dim=dim)
    assert (geometry.verdict, geometry.unique) == ("realizable", True)
    assert geometry.within_cosine == pytest.approx(1)

    # An optimiser that knows nothing of the theory ends at the same shape.
    P = oracle.normalised(W)

    def residuals(flat):
        Q = oracle.normalised(np.exp(oracle.logits(flat.reshape(n, dim), metric, tau)))
        return oracle.upper(np.log(Q / (P + np.eye(n)) + np.eye(n)))

    start = geometry.embedding + 0.1 * np.sqrt(tau) * rng.normal(size=(n, dim))
    found = least_squares(residuals, start.ravel(), gtol=1e-12).x.reshape(n, dim)
    assert clg.procrustes_r2(oracle.unit(found) if metric == "cosine" else found, geometry) > 0.999


@given(class_sizes(), epsilons, fractions, metrics)
def test_from_n_minus_one_dimensions_on_classes_need_not_collapse(sizes, epsilon, fraction, metric):
    W, n = clg.weights.soft_supcon(labels_of(sizes), epsilon), sum(sizes)
    tau = fraction * soft_limit(sizes, epsilon)
    geometry = clg.realize(W, metric, tau, dim=n - 1)
    assert (geometry.verdict, geometry.unique) == ("degenerate", False)

    gram = geometry.embedding @ geometry.embedding.T
    shift = 1e-4 * (np.eye(n) - (metric == "cosine"))
    values, vectors = np.linalg.eigh(gram + shift)
    spread = vectors * np.sqrt(np.maximum(values, 0))
    assert oracle.upper(oracle.squared_distances(spread)).min() > 1e-4
    assert oracle.loss(spread, W, metric, tau) == pytest.approx(oracle.bound(W), abs=1e-10)


@given(class_sizes(largest=500, most=12), epsilons, fractions)
def test_soft_supcon_is_a_regular_simplex_under_any_imbalance(sizes, epsilon, fraction):
    tau = fraction * soft_limit(sizes, epsilon)
    geometry = clg.realize(clg.weights.soft_supcon(labels_of(sizes), epsilon), temperature=tau)
    assert (geometry.verdict, geometry.min_dim) == ("realizable", len(sizes))
    assert geometry.max_temperature == pytest.approx(soft_limit(sizes, epsilon))
    assert oracle.cosines(geometry.prototypes) == pytest.approx(1 + tau * np.log(epsilon))
    assert geometry.within_cosine == pytest.approx(1)
    assert geometry.gap < 1e-13


@given(class_sizes(fewest=3), epsilons)
def test_soft_supcons_limit_is_sharp_on_both_sides(sizes, epsilon):
    W, limit = clg.weights.soft_supcon(labels_of(sizes), epsilon), soft_limit(sizes, epsilon)
    for weights in (W, np.asarray(W)):
        below, at, above = (clg.realize(weights, temperature=f * limit) for f in (0.999, 1, 1.001))
        assert (below.verdict, below.dim) == ("realizable", len(sizes))
        assert (at.verdict, at.dim) == ("realizable", len(sizes) - 1)
        assert (above.verdict, above.min_dim) == ("inconsistent", None)
        assert above.lower_bound > above.entropic_bound
    if len(set(sizes)) > 1:
        assert np.ptp(oracle.cosines(clg.realize(W, temperature=2 * limit).prototypes)) > 1e-3


@given(st.integers(2, 30), st.integers(2, 200), log_uniform(0.02, 5))
def test_balanced_supcon_is_the_centred_simplex(k, m, tau):
    geometry = clg.realize(clg.weights.supcon(labels_of([m] * k)), temperature=tau)
    assert (geometry.verdict, geometry.dim, geometry.method) == ("saturated", k - 1, "closed form")
    assert oracle.cosines(geometry.prototypes) == pytest.approx(-1 / (k - 1))
    assert geometry.loss == pytest.approx(
        np.log(m - 1 + (k - 1) * m * np.exp(-k / ((k - 1) * tau)))
    )


@given(
    st.integers(2, 6), st.integers(3, 10), st.integers(2, 4), st.integers(2, 4), log_uniform(0.2, 2)
)
def test_imbalance_draws_supcons_small_classes_together(small, ratio, majors, minors, tau):
    W = clg.weights.supcon(labels_of([small * ratio] * majors + [small] * minors))
    geometry, k = clg.realize(W, temperature=tau), majors + minors
    gram = geometry.prototypes @ geometry.prototypes.T
    assert gram[0, 1] < -1 / (k - 1) < gram[-1, -2]
    simplex = clg.regular_simplex(k)[W.class_index]
    assert clg.weighted_infonce(simplex, W, temperature=tau) > geometry.loss


def test_extreme_imbalance_merges_the_small_classes():
    geometry = clg.realize(clg.weights.supcon(labels_of([900, 5, 5, 5])), temperature=1)
    assert (geometry.dim, geometry.certified, geometry.converged) == (1, True, True)
    assert oracle.cosines(geometry.prototypes) == pytest.approx([-1, -1, -1, 1, 1, 1])


@pytest.mark.slow
@given(st.integers(8, 16), st.integers(1, 3), temperatures, generators)
def test_y_aware_off_a_sphere_is_inconsistent_below_n_minus_one_dimensions(n, m, tau, rng):
    W = clg.weights.y_aware(rng.normal(size=(n, m)))
    free = clg.realize(W, temperature=tau)
    assert free.max_temperature is None
    assert (free.verdict, free.min_dim) in [("inconsistent", None), ("degenerate", n - 1)]
    limited = clg.realize(W, temperature=tau, dim=m + 1, max_iterations=50)
    assert limited.verdict == "inconsistent"
    assert limited.gap > 1e-8


@given(
    st.integers(8, 40),
    st.integers(2, 4),
    log_uniform(0.5, 2),
    log_uniform(0.5, 2),
    fractions,
    generators,
)
def test_y_aware_on_a_sphere_is_realizable(n, m, radius, sigma, fraction, rng):
    directions = oracle.unit(rng.normal(size=(n, m)))
    W, limit = clg.weights.y_aware(radius * directions + 3, sigma), sigma**2 / radius**2
    expected = np.column_stack([np.sqrt(fraction) * directions, np.full(n, np.sqrt(1 - fraction))])
    for weights in (W, np.asarray(W)):
        geometry = clg.realize(weights, temperature=fraction * limit)
        assert (geometry.verdict, geometry.dim) == ("realizable", m + 1)
        assert geometry.max_temperature == pytest.approx(limit)
        assert oracle.cosines(geometry.embedding) == pytest.approx(oracle.cosines(expected))
        assert clg.realize(weights, temperature=limit).dim == m


@given(
    st.integers(7, 40), st.integers(1, 4), log_uniform(0.5, 5), log_uniform(0.01, 10), generators
)
def test_euclidean_euclidean_recovers_the_labels(n, m, sigma, tau, rng):
    y = rng.normal(size=(n, m))
    W = clg.weights.y_aware(y, sigma)
    for weights in (W, np.asarray(W)):
        geometry = clg.realize(weights, "euclidean", tau)
        assert (geometry.verdict, geometry.dim, geometry.min_dim) == ("realizable", m, m)
        assert geometry.max_temperature == np.inf
        assert distances(geometry) == pytest.approx(
            oracle.squared_distances(y * np.sqrt(tau / 2) / sigma)
        )


@given(st.integers(6, 10), st.integers(2, 4), log_uniform(0.05, 1), fractions, generators)
def test_xclr_recovers_the_label_embeddings_lifted(k, m, label_tau, fraction, rng):
    y, labels = oracle.unit(rng.normal(size=(k, m))), labels_of(rng.integers(2, 5, k))
    W = clg.weights.xclr(3 * y, label_tau, labels)
    expected = np.column_stack([np.sqrt(fraction) * y, np.full(k, np.sqrt(1 - fraction))])
    for weights in (W, np.asarray(W)):
        geometry = clg.realize(weights, temperature=fraction * label_tau)
        assert (geometry.verdict, geometry.dim) == ("realizable", m + 1)
        assert geometry.max_temperature == pytest.approx(label_tau)
        assert oracle.cosines(geometry.prototypes) == pytest.approx(oracle.cosines(expected))


@given(st.integers(4, 10), generators)
def test_independent_labels_without_repeats_have_a_smaller_shape(n, rng):
    y = oracle.unit(rng.normal(size=(n, 20)))
    with pytest.warns(UserWarning, match="affinely independent"):
        W = clg.weights.xclr(y, 0.5)
    geometry = clg.realize(W, "euclidean", 1.0)
    assert geometry.dim == n - 2
    assert (oracle.upper(distances(geometry)) < oracle.upper(oracle.squared_distances(y))).all()
    assert oracle.loss(geometry.embedding, W, "euclidean", 1.0) == pytest.approx(oracle.bound(W))


@given(any_weights(), metrics, temperatures, st.sampled_from([None, 2, 3]), generators)
def test_no_embedding_beats_the_lower_bound(W, metric, tau, dim, rng):
    geometry = clg.realize(W, metric, tau, dim, max_iterations=20 if dim else None)
    best = clg.realize(W, metric, tau).embedding
    wide = np.hstack([best, np.zeros((len(W), 2))])
    rivals = [best, *(wide + size * rng.normal(size=wide.shape) for size in (1e-4, 1e-2, 1))]
    assert oracle.bound(W) - 1e-12 <= geometry.lower_bound <= geometry.loss
    assert min(oracle.loss(Z, W, metric, tau) for Z in rivals) >= geometry.lower_bound - 1e-12


@given(any_weights(largest=16), temperatures)
def test_the_optimum_on_the_sphere_is_proved_for_any_weights(W, tau):
    geometry = clg.realize(W, temperature=tau)
    assert geometry.certified
    assert np.linalg.norm(geometry.embedding, axis=1) == pytest.approx(1, abs=1e-12)
    assert oracle.loss(geometry.embedding, W, "cosine", tau) == pytest.approx(
        geometry.loss, abs=1e-10
    )
    assert oracle.slack(geometry.embedding, W, tau) < 1.01e-6


@given(any_weights(largest=8), metrics, temperatures)
def test_the_optimum_agrees_with_cvxpy(W, metric, tau):
    expected = oracle.cone_optimum(W, metric, tau)
    assert clg.realize(W, metric, tau).loss == pytest.approx(expected, abs=1e-6)
    assert clg.realize(W, metric, tau, method="cvxpy").loss == pytest.approx(expected, abs=1e-6)


@given(any_weights(), metrics, log_uniform(0.02, 2))
def test_the_verdict_says_whether_the_bound_is_attained(W, metric, tau):
    geometry = clg.realize(W, metric, tau)
    has_zero = ((oracle.normalised(W) == 0).sum(axis=1) > 1)[oracle.normalised(W).any(axis=1)].any()
    assert (geometry.verdict == "saturated") == has_zero
    if geometry.verdict in ("realizable", "degenerate"):
        assert oracle.loss(geometry.embedding, W, metric, tau) == pytest.approx(
            oracle.bound(W), abs=1e-10
        )
    else:
        assert geometry.gap > 0
        assert geometry.min_dim is None


@given(class_sizes(2, 20), epsilons, fractions, generators)
def test_a_realizable_optimum_is_optimal_in_every_batch(sizes, epsilon, fraction, rng):
    W, tau = (
        clg.weights.soft_supcon(labels_of(sizes), epsilon),
        fraction * soft_limit(sizes, epsilon),
    )
    batch = rng.choice(len(W), rng.integers(3, len(W) + 1), replace=False)
    Z = clg.realize(W, temperature=tau).embedding
    assert clg.entropic_gap(Z[batch], W[batch], temperature=tau) < 1e-13
