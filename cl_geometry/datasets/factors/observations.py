"""The two maps g from factors to what an encoder sees: a mixing network, and pictures of discs."""

import functools

import numpy as np

from cl_geometry.base.arrays import Floats

DISC_FACTORS, DISC_SIDE = 3, 16

_LAYERS, _SLOPE = 3, 0.2
_DRAWS, _DRAWS_AT_ONCE = 25_000, 1_000  # A layer is the best conditioned of its draws.
_EDGE_SHARPNESS = 32


@functools.lru_cache(maxsize=32)
def mixing_layers(factors: int, seed: int) -> Floats:
    """Draw matrices with unit columns, as (layers, n, n), following Zimmermann et al. (2021)."""
    rng = np.random.default_rng(seed)

    def best_of(matrices: Floats) -> Floats:
        best: Floats = matrices[np.linalg.cond(matrices).argmin()]
        return best

    def layer() -> Floats:
        shortlist = []
        for _ in range(_DRAWS // _DRAWS_AT_ONCE):
            matrices = rng.uniform(-1, 1, (_DRAWS_AT_ONCE, factors, factors))
            shortlist.append(best_of(matrices / np.linalg.norm(matrices, axis=1, keepdims=True)))
        return best_of(np.array(shortlist))

    layers = np.array([layer() for _ in range(_LAYERS)])
    layers.flags.writeable = False
    return layers


def mix(s: Floats, layers: Floats) -> Floats:
    """Apply the mixing network, which is invertible, as its layers and its leaky ReLU are."""
    x: Floats = s @ layers[0].T
    for layer in layers[1:]:
        x = np.maximum(x, _SLOPE * x) @ layer.T
    return x


def render_discs(s: Floats) -> Floats:
    """Draw (n, 16, 16) pictures of a disc, whose three factors set its x, its y and its radius."""
    from scipy.special import expit

    pixels = (np.arange(DISC_SIDE) + 0.5) / DISC_SIDE
    across, down = (np.square(pixels - (0.3 + 0.4 * s[:, axis, None])) for axis in (0, 1))
    distances = np.sqrt(across[:, None, :] + down[:, :, None])
    pictures: Floats = expit(_EDGE_SHARPNESS * (0.1 + 0.15 * s[:, 2, None, None] - distances))
    return pictures
