import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.spatial.distance import pdist

import cl_geometry as clg
from cl_geometry.datasets import FactorGenerator
from cl_geometry.datasets.factors.observations import mixing_layers
from cl_geometry.metrics import affine_r2, mcc

DRAWS, CELLS, FINE = 40_000, 20, 60  # cells along a side, and quadrature points along a cell
LEAST_P = 1e-4  # so that the 25 tests together fail by chance once in 400 seeds


def in_ball(x, y):
    return (np.hypot(x, y) >= 0.5) & (np.hypot(x, y) <= 1)


def in_grid(x, y):
    return np.minimum(abs(x), abs(y)) >= 0.1


def flat(x, y):
    return np.ones_like(x)


def correlated(x, y):
    normal = stats.multivariate_normal([0.5, 0.5], 0.25**2 * np.array([[1, 0.8], [0.8, 1]]))
    return normal.pdf(np.dstack([x, y]))


def chequered(x, y):
    return np.where((np.floor(4 * x) + np.floor(4 * y)) % 2, 0.1, 1)


# The square's lower edge, p(s) and Q up to constants, and an s near a boundary.
SCENARIOS = {
    "box-simple": (0, flat, flat, (0.05, 0.7)),
    "box-complex": (0, correlated, chequered, (0.3, 0.95)),
    "hollow-ball": (-1, in_ball, in_ball, (0.45, -0.3)),
    "cube-grid": (-1, in_grid, in_grid, (0.15, -0.9)),
}


def p_value(draws, density, low):
    """χ² against the midpoint rule, with the rare cells taken as one."""
    points = low + (1 - low) * (np.arange(CELLS * FINE) + 0.5) / (CELLS * FINE)
    mass = density(*np.meshgrid(points, points, indexing="ij")).astype(float)
    expected = mass.reshape(CELLS, FINE, CELLS, FINE).sum(axis=(1, 3)) * len(draws) / mass.sum()
    counts = np.histogram2d(*draws.T, CELLS, [[low, 1]] * 2)[0]
    assert counts.sum() == len(draws)
    assert counts[expected == 0].sum() == 0
    rare = expected < 10
    rare.flat[np.where(rare, np.inf, expected).argmin()] = True  # so that their sum is not rare
    return stats.chisquare(*([*x[~rare], x[rare].sum()] for x in (counts, expected))).pvalue


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_the_marginal_agrees_with_quadrature(scenario):
    low, density, _, _ = SCENARIOS[scenario]
    assert p_value(FactorGenerator(scenario, 2).sample(DRAWS), density, low) > LEAST_P


@pytest.mark.parametrize("beta", [0.5, 1, 2, 3, 5])
@pytest.mark.parametrize("scenario", SCENARIOS)
def test_the_conditional_agrees_with_quadrature(scenario, beta):
    (low, _, q, s), sigma = SCENARIOS[scenario], (0.15, 0.3)

    def density(x, y):
        d = (abs(x - s[0]) / sigma[0]) ** beta + (abs(y - s[1]) / sigma[1]) ** beta
        return q(x, y) * np.exp(-d)

    draws = FactorGenerator(scenario, 2, beta, sigma).partners(np.tile(s, (DRAWS, 1)))
    assert p_value(draws, density, low) > LEAST_P


def test_a_redrawn_partner_stays_with_its_own_row():
    s, partners = FactorGenerator("box-complex", 5, beta=2, sigma=0.01).pairs(2_000)
    assert 0 < np.abs(s - partners).max() < 0.05


def test_a_large_beta_gives_uniform_steps():
    partners = FactorGenerator(factors=1, beta=1e4).partners(np.full((DRAWS, 1), 0.5))
    assert stats.kstest(partners[:, 0], stats.uniform(0.4, 0.2).cdf).pvalue > LEAST_P


def test_the_mixing_can_be_undone_layer_by_layer_and_hides_the_factors():
    generator = FactorGenerator()
    s = generator.sample(1_000)
    x = undone = generator.observe(s)
    first, *later = mixing_layers(4, 0)
    for layer in reversed(later):
        undone = np.linalg.solve(layer, undone.T).T
        undone = np.where(undone < 0, 5 * undone, undone)
    assert pytest.approx(s) == np.linalg.solve(first, undone.T).T
    assert max(affine_r2(x, s), mcc(x, s)) < 0.9


def test_a_disc_has_the_centre_and_the_area_of_its_factors():
    (picture,) = FactorGenerator("discs").observe([[0.25, 0.75, 0.6]])
    pixels = (np.arange(16) + 0.5) / 16
    centre = [picture.sum(axis) @ pixels / picture.sum() for axis in (0, 1)]
    assert centre == pytest.approx([0.4, 0.6], abs=1e-3)
    edge = np.pi**2 / (3 * 32**2)  # the variance of a logistic edge
    assert picture.mean() == pytest.approx(np.pi * (0.19**2 + edge), rel=2e-3)


@given(st.sampled_from(list(SCENARIOS)), st.integers(2, 4), st.floats(0.05, 2), st.integers(0, 99))
def test_at_beta_2_the_optimum_is_the_scaled_factors_up_to_a_rigid_motion(scenario, n, tau, seed):
    generator = FactorGenerator(scenario, n, beta=2, sigma=np.linspace(0.3, 0.6, n))
    s = generator.sample(12, seed)
    geometry = clg.realize(generator.weights(s), "euclidean", tau)
    assert (geometry.verdict, geometry.min_dim) == ("realizable", n)
    assert pdist(geometry.embedding) == pytest.approx(pdist(s * tau**0.5 / generator.sigma))


@pytest.mark.parametrize("beta", [0.5, 1, 2, 3, 5])
def test_only_at_beta_2_do_rotated_factors_have_the_same_weights(beta):
    generator = FactorGenerator("hollow-ball", 2, beta, sigma=1)
    s = generator.sample(20)
    turned = s @ np.array([[0.6, 0.8], [-0.8, 0.6]])
    W, of_turned = (np.asarray(generator.weights(rows)) for rows in (s, turned))
    assert W[0, 1] / W[0, 2] == pytest.approx(np.exp(np.diff((abs(s[1:3] - s[0]) ** beta).sum(1))))
    assert np.allclose(W, of_turned) == (beta == 2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: FactorGenerator(beta=0), "beta must be"),
        (lambda: FactorGenerator(beta=-1), "beta must be"),
        (lambda: FactorGenerator(sigma=[0.1, 0.2]), "1 or 4 values"),
        (lambda: FactorGenerator(sigma=0), "sigma must be"),
        (lambda: FactorGenerator("box"), "box-simple"),
        (lambda: FactorGenerator("discs", 4), "discs have 3"),
        (lambda: FactorGenerator(factors=33), "at most 32"),
        (lambda: FactorGenerator().observe(np.zeros((5, 3))), "4 columns"),
        (lambda: FactorGenerator().partners([[0, 0, 0, 0], [0, 0, 0, 2]]), "outside.*row 1"),
        (lambda: FactorGenerator(sigma=1e6).pairs(256), "accepted .* lower sigma"),
        (lambda: FactorGenerator(beta=0.01).pairs(256), "accepted 0 of"),
        (lambda: FactorGenerator("hollow-ball", 32, sigma=1).pairs(256), "accepted 0 of"),
    ],
)
def test_bad_input_is_named_and_no_sampler_hangs(call, message):
    with pytest.raises(ValueError, match=message):
        call()
