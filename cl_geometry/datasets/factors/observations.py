"""The two maps g from factors to what an encoder sees: a mixing network, and pictures of discs."""

import functools

import numpy as np

from cl_geometry.base.arrays import Floats

DISC_FACTORS, DISC_SIDE = 3, 16

_LAYERS, _SLOPE = 3, 0.2
_DRAWS, _DRAWS_AT_ONCE = 25_000, 1_000  # for each layer, of which the best conditioned is kept
_SHARPNESS = 32  # of a disc's edge


@functools.lru_cache(maxsize=32)
def mixing_layers(factors: int, seed: int) -> Floats:
    """(layers, n, n), with unit columns, as in Zimmermann et al. (2021)."""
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
    """Invertible, as every layer is and so is the leaky ReLU between two."""
    x: Floats = s @ layers[0].T
    for layer in layers[1:]:
        x = np.maximum(x, _SLOPE * x) @ layer.T
    return x


def render_discs(s: Floats) -> Floats:
    """(n, 16, 16) pictures of a disc, whose three factors set its x, its y and its radius."""
    from scipy.special import expit

    pixels = (np.arange(DISC_SIDE) + 0.5) / DISC_SIDE
    across, down = (np.square(pixels - (0.3 + 0.4 * s[:, axis, None])) for axis in (0, 1))
    distances = np.sqrt(across[:, None, :] + down[:, :, None])
    pictures: Floats = expit(_SHARPNESS * (0.1 + 0.15 * s[:, 2, None, None] - distances))
    return pictures
