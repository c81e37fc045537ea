"""y-Aware on MNIST's thickness, with and without ``within``, under a simulated scanner.

In training, thick strokes tend to come from the second scanner. At test time it is random.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.features import SEEDS
from benchmarks.measure import Row, spread
from cl_geometry.datasets import load_mnist, load_morphometrics
from cl_geometry.training import YAwareLoss
from cl_geometry.training.vision import measuring_cnn

TRAINING, STEPS, BATCH, RATE = 20_000, 600, 128, 3e-3
CORRELATION = 0.9  # between the thickness and the hidden score whose median parts the scanners
EFFECTS = {
    "a bright edge": lambda pixels: pixels + 0.5 * (np.arange(28) < 2)[:, None],
    "less contrast": lambda pixels: 0.1 + 0.8 * pixels,
}
NOISES = 0.5, 0.1


class Scans(NamedTuple):
    images: torch.Tensor
    thickness: np.ndarray
    scanner: np.ndarray


def scanned(
    split: str, rows: slice, correlation: float, seed: int, effect: str, noise: float
) -> Scans:
    """The second scanner has the effect, and both add the same noise."""
    rng = np.random.default_rng([seed, int(correlation > 0)])
    thickness = load_morphometrics(split).thickness[rows]
    standard = (thickness - thickness.mean()) / thickness.std()
    score = correlation * standard + (1 - correlation**2) ** 0.5 * rng.normal(size=len(standard))
    scanner = score > np.median(score)
    pixels = load_mnist(split).images[rows].reshape(-1, 1, 28, 28) / 255
    pixels[scanner] = EFFECTS[effect](pixels[scanner])
    pixels += noise * rng.normal(size=pixels.shape)
    return Scans(torch.tensor(pixels, dtype=torch.float32), thickness, scanner)


def trained(scans: Scans, within: bool, seed: int) -> torch.nn.Module:
    torch.manual_seed(seed)
    model, loss = measuring_cnn(1, 24, 8), YAwareLoss(sigma=0.5, temperature=1, metric="euclidean")
    optimiser = torch.optim.Adam(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, RATE, total_steps=STEPS)
    y, scanner = torch.tensor(scans.thickness), torch.tensor(scans.scanner)
    for _ in range(STEPS):
        rows = torch.randperm(len(y))[:BATCH]
        optimiser.zero_grad()
        loss(
            model(scans.images[rows]), y[rows], within=scanner[rows] if within else None
        ).backward()
        optimiser.step()
        schedule.step()
    return model.eval()


@torch.no_grad()
def embedded(model: torch.nn.Module, scans: Scans) -> np.ndarray:
    return torch.cat([model(part) for part in scans.images.split(500)]).double().numpy()


def error_and_bias(predicted: np.ndarray, scans: Scans) -> list[float]:
    errors = predicted - scans.thickness
    return [
        np.abs(errors).mean(),
        abs(errors[scans.scanner].mean() - errors[~scans.scanner].mean()),
    ]


def scores(model: torch.nn.Module, train: Scans, test: Scans) -> list[float]:
    """Return the error and the bias of each readout, and how well the scanner is decoded."""
    known, new = embedded(model, train), embedded(model, test)
    linear = LinearRegression().fit(known, train.thickness).predict(new)
    nearest = KNeighborsRegressor(20).fit(known, train.thickness).predict(new)
    decoder = make_pipeline(StandardScaler(), LogisticRegression(C=1e4, max_iter=2_000))
    half = len(new) // 2  # The scanner is random here, so the thickness cannot give it away.
    decoded = decoder.fit(new[:half], test.scanner[:half]).score(new[half:], test.scanner[half:])
    return [*error_and_bias(linear, test), *error_and_bias(nearest, test), decoded]


def run() -> Iterator[Row]:
    for noise, effect in itertools.product(NOISES, EFFECTS):
        found: dict[str, list[list[float]]] = {"plain": [], "within": []}
        for seed in SEEDS:
            train = scanned("train", slice(TRAINING), CORRELATION, seed, effect, noise)
            test = scanned("test", slice(None), 0, seed, effect, noise)
            for name, own in found.items():
                own.append(scores(trained(train, name == "within", seed), train, test))
        for name, own in found.items():
            error, bias, near_error, near_bias, decoded = map(spread, zip(*own, strict=True))
            yield (
                f"{effect}, noise {noise}, {name}",
                f"error {error}, bias {bias}; by neighbours {near_error} and {near_bias}; "
                f"the scanner is decoded at {decoded}",
            )
    correlation = np.corrcoef(train.thickness, train.scanner)[0, 1]
    yield "the scanner's correlation with the thickness in training", f"{correlation:.2f}"
