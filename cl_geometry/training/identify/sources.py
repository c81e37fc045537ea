"""Where the pairs come from: a generator of factors, or a published set of pictures."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from cl_geometry.base.arguments import as_choice, as_integer, as_positive
from cl_geometry.base.arrays import Floats, Indices
from cl_geometry.core.scoring.recovery import fewest_rows
from cl_geometry.datasets.factors.generator import FactorGenerator
from cl_geometry.datasets.factors.ident3d import Ident3D, load_3dident
from cl_geometry.datasets.factors.kitti import KittiMasks, load_kitti_masks
from cl_geometry.datasets.factors.scenarios import SCENARIOS
from cl_geometry.datasets.files import Folder
from cl_geometry.training.identify.encoder import PictureUnmixer, Unmixer
from cl_geometry.training.split import as_batch, digest_of

KITTI, IDENT3D = "kitti-masks", "3dident"
BATCHES, _WHITENING, _WATCHED, _TEST = range(1, 5)  # each has a random stream of its own
_TEST_SAMPLES, _WATCHED_SAMPLES, _CENTRED_SAMPLES = 8_192, 1_024, 64
_USUAL_SIGMA, _USUAL_MAX_GAP = 0.1, 5
_HELD_OUT_EVERY = 10  # KITTI Masks has no test split, so every tenth pedestrian makes one.


class Samples(NamedTuple):
    """Samples to score. ``observe`` turns some of the keys into what the encoder sees."""

    keys: NDArray[Any]
    factors: Floats
    observe: Callable[[Any], NDArray[Any]]


@dataclass(frozen=True)
class Source:
    """A scenario's pairs, as keys that become observations only when a batch needs them."""

    pairs: Callable[[int, Any], tuple[NDArray[Any], NDArray[Any]]]
    """A function from a count and a seed to the keys of that many training pairs."""
    watched: Samples
    """Training samples, which are scored during the run. ``pairs`` gives keys of their kind."""
    test: Samples
    new_encoder: Callable[[int], nn.Module]
    """A function from a width to an untrained encoder."""
    settings: dict[str, Any]
    """What a run stores of the source, among it ``data``, ``factors`` and ``beta``."""


def source_of(
    scenario: str,
    factors: int | None,
    beta: float,
    sigma: Any,
    max_gap: int | None,
    seed: int,
    data_dir: Folder,
) -> Source:
    as_choice(scenario, "scenario", [*SCENARIOS, KITTI, IDENT3D])
    if max_gap is not None and scenario != KITTI:
        raise ValueError(f"max_gap belongs to {KITTI!r}, and the scenario is {scenario!r}")
    if scenario in SCENARIOS:
        return _generated(FactorGenerator(scenario, factors, beta, sigma, seed))
    beta, sigma = as_positive(beta, "beta"), as_positive(sigma, "sigma")
    if scenario == IDENT3D:
        train, test = (load_3dident(split, data_dir) for split in ("train", "test"))
        source = _teapots(train, test, beta, sigma, seed)
    elif sigma == _USUAL_SIGMA:
        max_gap = as_integer(_USUAL_MAX_GAP if max_gap is None else max_gap, "max_gap")
        source = _pedestrians(load_kitti_masks(data_dir), beta, max_gap, seed)
    else:
        raise ValueError(f"{KITTI} pairs frames by time, so it takes max_gap and not sigma")
    if factors not in (None, own := source.settings["factors"]):
        raise ValueError(f"{scenario} has {own} factors, got factors={factors}")
    return source


def _generated(generator: FactorGenerator) -> Source:
    def samples(count: int, stream: int) -> Samples:
        s = generator.sample(count, [generator.seed, stream])
        return Samples(s, s, generator.observe)

    def new_encoder(width: int) -> nn.Module:
        return Unmixer(generator.observe(samples(_TEST_SAMPLES, _WHITENING).keys), n, width)

    n = generator.factors
    settings = {"data": f"{generator.scenario} with {n} factors", "factors": n}
    settings |= {"beta": generator.beta, "sigma": generator.sigma.tolist()}
    watched, test = samples(_WATCHED_SAMPLES, _WATCHED), samples(_TEST_SAMPLES, _TEST)
    return Source(generator.pairs, watched, test, new_encoder, settings)


def _pedestrians(masks: KittiMasks, beta: float, max_gap: int, seed: int) -> Source:
    held_out = masks.tracks % _HELD_OUT_EVERY == _HELD_OUT_EVERY - 1
    train, test = (
        KittiMasks(masks.images[rows], masks.factors[rows], masks.tracks[rows])
        for rows in (~held_out, held_out)
    )
    if not held_out.any() or np.diff(train.tracks).all():
        raise ValueError(
            f"{KITTI} holds out every tenth pedestrian, which must leave one to test and a pair "
            f"of frames to train on; this file has {masks.tracks[-1] + 1} pedestrians"
        )

    def frames(part: KittiMasks) -> Callable[[Indices], NDArray[Any]]:
        return lambda rows: part.images[rows, None] * np.uint8(255)

    settings = {"beta": beta, "max_gap": max_gap, "masks": digest_of(masks.images)}
    return _pictured(
        "the files of KITTI Masks",
        lambda count, stream: train.pairs(count, stream, max_gap),
        [(part.factors, frames(part)) for part in (train, test)],
        settings,
        seed,
    )


def _teapots(train: Ident3D, test: Ident3D, beta: float, sigma: float, seed: int) -> Source:
    def pictures(part: Ident3D) -> Callable[[Indices], NDArray[Any]]:
        return lambda rows: part.images(rows).transpose(0, 3, 1, 2)

    # Reading the ends of both splits now keeps a broken set from failing only after the training.
    shapes = {
        (part.images([row]).shape[1:], part.factors.shape[1])
        for part in (train, test)
        for row in (0, len(part.factors) - 1)
    }
    if len(shapes) > 1:
        raise ValueError(f"{IDENT3D} must have one picture size and count of factors, got {shapes}")
    return _pictured(
        "the files of 3DIdent",
        lambda count, stream: train.pairs(count, stream, beta, sigma),
        [(part.factors, pictures(part)) for part in (train, test)],
        {"beta": beta, "sigma": sigma},
        seed,
    )


def _pictured(
    name: str,
    pairs: Callable[[int, Any], tuple[Indices, Indices]],
    splits: list[tuple[Floats, Callable[[Indices], NDArray[Any]]]],
    settings: dict[str, Any],
    seed: int,
) -> Source:
    """Build a source from the factors and the picture reader of the training and test splits."""

    def samples(split: int, count: int, stream: int) -> Samples:
        factors, observe = splits[split]
        rows = np.sort(np.random.default_rng([seed, stream]).permutation(len(factors))[:count])
        return Samples(rows, factors[rows], observe)

    watched, test = samples(0, _WATCHED_SAMPLES, _WATCHED), samples(1, _TEST_SAMPLES, _TEST)
    spread = watched.keys[:: -(-len(watched.keys) // _CENTRED_SAMPLES)]
    some, n = as_batch(watched.observe(spread), torch.empty(0)), watched.factors.shape[1]
    if (count := min(len(watched.keys), len(test.keys))) < (least := fewest_rows(n)):
        raise ValueError(f"{name} have a split of {count} pictures, and a score needs {least}")
    data = {"data": f"{name}, {len(splits[0][0]):,} training pictures", "factors": n}
    data["pictures"] = f"{tuple(some.shape[1:])}, {digest_of(*(factors for factors, _ in splits))}"
    return Source(
        pairs, watched, test, lambda width: PictureUnmixer(some, n, width), data | settings
    )
