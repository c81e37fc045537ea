"""Small drawn sets in the published layouts of KITTI Masks and 3DIdent, which stand in for them."""

import math
import pickle
from pathlib import Path

import numpy as np
from matplotlib.colors import hsv_to_rgb
from PIL import Image
from scipy.special import expit

from cl_geometry.datasets import FactorGenerator

_TEAPOT_SIDE, _DRAWN_AT_ONCE = 32, 1_000


def write_kitti_masks(data_dir: Path, pedestrians: int = 600, frames: int = 20) -> None:
    """Draw upright ellipses of 64 × 64 pixels, whose place and area take Laplace steps."""
    walk, rng = FactorGenerator("box-simple", factors=3, sigma=0.03), np.random.default_rng(0)
    steps = [walk.sample(pedestrians, rng)]
    for _ in range(frames - 1):
        steps.append(walk.partners(steps[-1], rng))
    tracks = np.stack(steps, axis=1) * [24, 36, 300] + [20, 14, 100]  # row, column and area
    pixels, masks = np.arange(64), []
    for track in tracks:
        row, column, area = track.T[:, :, None, None]
        inside = (pixels[:, None] - row) ** 2 / 2 + 2 * (pixels - column) ** 2 <= area / math.pi
        masks.append(inside)
    (data_dir / "kitti").mkdir(parents=True, exist_ok=True)
    content = {"pedestrians": masks, "pedestrians_latents": list(tracks)}
    (data_dir / "kitti" / "kitti_peds_v2.pickle").write_bytes(pickle.dumps(content))


def write_3dident(data_dir: Path, train: int = 100_000, test: int = 5_000) -> None:
    """Draw a lit ellipse of 32 × 32 pixels for each row of ten uniform factors in [-1, 1]."""
    for seed, (split, count) in enumerate({"train": train, "test": test}.items()):
        folder = data_dir / "3dident" / split
        (folder / "images").mkdir(parents=True, exist_ok=True)
        factors = np.random.default_rng(seed).uniform(-1, 1, (count, 10))
        digits = math.ceil(math.log10(count))
        for start in range(0, count, _DRAWN_AT_ONCE):
            for row, picture in enumerate(scenes(factors[start : start + _DRAWN_AT_ONCE]), start):
                Image.fromarray(picture).save(folder / "images" / f"{row:0{digits}}.png")
        np.save(folder / "raw_latents.npy", factors)


def scenes(factors: np.ndarray) -> np.ndarray:
    """Like 3DIdent, a scene has three factors of place, three of pose, a light, and three hues."""
    x, y, nearness, turn, stretch, mark, light, *hues = factors.T[:, :, None, None]
    pixels = np.linspace(-1, 1, _TEAPOT_SIDE)
    across, down = pixels - 0.25 * x, pixels[:, None] - 0.25 * y
    cos, sin, size = np.cos(0.7 * turn), np.sin(0.7 * turn), 0.4 + 0.1 * nearness
    aspect = 1.35 + 0.2 * stretch
    along = (cos * across + sin * down) / (size * aspect)
    aside = (cos * down - sin * across) / (size / aspect)
    body = expit(12 * (1 - np.hypot(along, aside)))[..., None]
    stripe = 1 - 0.7 * np.exp(-(((along - 0.5 * mark) / 0.25) ** 2))[..., None]
    beam = np.exp(-((pixels - 0.6 * light) ** 2 + (pixels[:, None] + 1) ** 2) / 0.2)[..., None]
    own, of_light, behind = (
        hsv_to_rgb(np.stack(np.broadcast_arrays(0.33 + 0.3 * hue, 0.8, 1.0), axis=-1))
        for hue in hues
    )
    lit = 0.35 * behind + 0.6 * beam * of_light
    return np.round(255 * (body * stripe * own + (1 - body) * lit)).astype(np.uint8)
