"""Can a SimCLR run be chosen with no labels? Rank runs on MNIST by each score and by a probe."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.stats import spearmanr

import cl_geometry as clg
from benchmarks.measure import Row
from cl_geometry.datasets import load_mnist

RUNS, TRAINING, HELD_OUT = 24, 10_000, 2_000
SCORES = "explained", "rankme", "lidar"


@dataclass(frozen=True)
class Augment:
    """A random affine map of each image, with noise. ``strength`` scales the map."""

    strength: float
    noise: float

    def __call__(self, images: Any) -> Any:
        import torch
        from torch.nn.functional import affine_grid, grid_sample

        spans = self.strength * torch.tensor([[0.3, 0.35, 0.25], [0.35, 0.3, 0.25]])
        maps = torch.eye(2, 3) + spans * (2 * torch.rand(len(images), 2, 3) - 1)
        grid = affine_grid(maps, list(images.shape), align_corners=False)
        return grid_sample(images, grid, align_corners=False) + self.noise * torch.randn_like(
            images
        )


AUGMENTS = {
    "noise": Augment(0, 0.3),
    "weak": Augment(0.3, 0.05),
    "middle": Augment(0.7, 0.1),
    "strong": Augment(1.3, 0.1),
}
COMMON_VIEWS = AUGMENTS | {"none of the runs'": Augment(1.0, 0.25)}


def settings() -> list[tuple[str, float, int, int]]:
    """Give each augmentation as many runs, with τ, the width and the steps drawn at random."""
    rng = np.random.default_rng(0)
    grid = [*itertools.product((0.05, 0.2, 0.5), (8, 32, 128), (100, 400, 1_200))]
    return [
        (name, *grid[k])
        for name in AUGMENTS
        for k in rng.permutation(len(grid))[: RUNS // len(AUGMENTS)]
    ]


def one_run(
    digits: Any, augment: str, temperature: float, dim: int, steps: int
) -> dict[Any, float]:
    import torch

    from cl_geometry.training import Objective, train_encoder

    torch.manual_seed(0)
    layers = torch.nn.Linear(784, 256), torch.nn.GELU(), torch.nn.Linear(256, 256), torch.nn.GELU()
    encoder = torch.nn.Sequential(torch.nn.Flatten(), *layers, torch.nn.Linear(256, dim))
    train, test = (
        (one.images[:count], one.labels[:count])
        for one, count in zip(digits, (TRAINING, HELD_OUT), strict=True)
    )
    objective = Objective("ntxent", temperature=temperature)
    run = train_encoder(
        encoder, objective, train, test, augment=AUGMENTS[augment], steps=steps, progress=False
    )
    found = {"probe": run.metrics["test"]["probe_accuracy"]}
    found |= {("each run's own", name): run.metrics["test"][name] for name in SCORES}
    images = torch.from_numpy(test[0]) / 255
    for views, common in COMMON_VIEWS.items():
        torch.manual_seed(1)
        with torch.no_grad():
            Z = torch.stack([encoder(common(images)) for _ in range(4)], dim=1)
        scores = clg.evaluate(Z, progress=False).scores
        found |= {(views, name): scores[name] for name in SCORES}
    return found


def run() -> Iterator[Row]:
    digits = load_mnist("train"), load_mnist("test")
    found = [one_run(digits, *one) for one in settings()]
    probes = np.array([one["probe"] for one in found])
    best = settings()[probes.argmax()]
    yield (
        f"the probes of {RUNS} runs",
        f"{probes.min():.3f} to {probes.max():.3f}; the best is {best}",
    )
    for views in [*COMMON_VIEWS, "each run's own"]:
        cells = []
        for name in SCORES:
            values = [one[views, name] for one in found]
            lost = 100 * (probes.max() - probes[np.argmax(values)])
            cells.append(f"`{name}` {spearmanr(values, probes).statistic:.2f} (loses {lost:.1f})")
        yield f"views: {views}", ", ".join(cells)
