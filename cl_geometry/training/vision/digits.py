"""SupCon and Soft SupCon on a long tail of small digits: predict the geometry, then train."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import torch

from cl_geometry.core.arrays import Floats
from cl_geometry.core.geometry import Geometry
from cl_geometry.core.metrics.compare import Comparison, compare
from cl_geometry.core.realize import realize
from cl_geometry.core.weights.constructors import soft_supcon, supcon
from cl_geometry.datasets.digits import digits
from cl_geometry.datasets.imbalance import long_tail
from cl_geometry.training.loop import fit
from cl_geometry.training.losses.modules import SoftSupConLoss, SupConLoss
from cl_geometry.training.vision.encoders import mlp

# Warm enough for imbalance to distort SupCon, with an ε at which Soft SupCon's simplex still fits.
TEMPERATURE, EPSILON = 0.5, 0.15
_IMBALANCE, _DIM, _HIDDEN, _LEARNING_RATE = 30, 16, 128, 0.01


@dataclass(frozen=True, eq=False)
class Outcome:
    objective: str
    geometry: Geometry
    embeddings: Floats  # of the training samples
    comparison: Comparison


def long_tail_digits(seed: int = 0, steps: int = 1_000) -> Iterator[Outcome]:
    """Train one encoder with each objective. A batch is the whole set, as in the prediction."""
    pixels, labels = digits()
    chosen = long_tail(labels, _IMBALANCE, seed)
    pixels, labels = pixels[chosen], labels[chosen]
    images = torch.as_tensor(pixels - pixels.mean(axis=0), dtype=torch.float32)

    def run(objective: str, geometry: Geometry, loss: torch.nn.Module) -> Outcome:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            encoder = mlp(images.shape[1], _HIDDEN, _DIM)
        batches = itertools.repeat(images)
        fit(encoder, batches, lambda x: loss(encoder(x), labels), steps, _LEARNING_RATE, objective)
        embeddings = encoder(images).detach().double().numpy()
        return Outcome(objective, geometry, embeddings, compare(embeddings, geometry))

    yield run("SupCon", realize(supcon(labels), temperature=TEMPERATURE), SupConLoss(TEMPERATURE))
    yield run(
        f"Soft SupCon (ε = {EPSILON})",
        realize(soft_supcon(labels, EPSILON), temperature=TEMPERATURE),
        SoftSupConLoss(EPSILON, TEMPERATURE),
    )
