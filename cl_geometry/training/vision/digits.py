"""SupCon and Soft SupCon on a long tail of small digits: predict the geometry, then train."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from sklearn.datasets import load_digits

from cl_geometry.base.arrays import Floats, Indices
from cl_geometry.core.compare.compare import compare
from cl_geometry.core.compare.comparison import Comparison
from cl_geometry.core.geometry.result import Geometry
from cl_geometry.core.realize import realize
from cl_geometry.datasets.imbalance import long_tail
from cl_geometry.training.experiment import train_encoder
from cl_geometry.training.objective import Objective
from cl_geometry.training.vision.encoders import mlp
from cl_geometry.training.vision.selection import chosen_encoder

# At this temperature imbalance distorts SupCon, and at this ε Soft SupCon's simplex still fits.
TEMPERATURE, EPSILON = 0.5, 0.15
_IMBALANCE, _DIM, _HIDDEN, _LEARNING_RATE = 30, 16, 128, 0.01


@dataclass(frozen=True, eq=False)
class Outcome:
    objective: str
    geometry: Geometry
    embeddings: Floats
    """The learned embeddings of the training samples."""
    comparison: Comparison


def small_digits() -> tuple[Floats, Indices]:
    """Return the 8 × 8 pixels and the labels of Alpaydin and Kaynak's digits (1998)."""
    pixels, labels = load_digits(return_X_y=True)
    return pixels / 16, labels.astype(np.intp)


def long_tail_digits(seed: int = 0, steps: int = 1_000) -> Iterator[Outcome]:
    """Train one encoder with each objective. A batch is the whole set, as in the prediction."""
    pixels, labels = small_digits()
    chosen = long_tail(labels, _IMBALANCE, seed)
    pixels, labels = pixels[chosen] - pixels[chosen].mean(axis=0), labels[chosen]
    for title, name in (("SupCon", "supcon"), (f"Soft SupCon (ε = {EPSILON})", "soft-supcon")):
        objective = Objective(name, temperature=TEMPERATURE, epsilon=EPSILON)
        run = train_encoder(
            chosen_encoder("mlp", {"mlp": lambda: mlp(pixels.shape[1], _HIDDEN, _DIM)}, seed),
            objective,
            (pixels, labels),
            steps=steps,
            batch_size=len(labels),
            learning_rate=_LEARNING_RATE,
            seed=seed,
        )
        embeddings = run.arrays["train_embeddings"].astype(np.float64)
        geometry = realize(objective.weights(labels), temperature=TEMPERATURE)
        yield Outcome(title, geometry, embeddings, compare(embeddings, geometry))
