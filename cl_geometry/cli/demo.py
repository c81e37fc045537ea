"""``cl-geometry demo`` shows an optimum, a model's scores and a better head, and then trains."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

import cl_geometry as clg
from cl_geometry.base.arguments import as_choice, as_integer
from cl_geometry.io.atomic import FileKind, atomic_write, writable
from cl_geometry.plot.class_cosines import class_cosines, learned_beside_predicted
from cl_geometry.training.vision.digits import TEMPERATURE, Outcome, long_tail_digits, small_digits

_FIGURE = FileKind("figure of Matplotlib's", lambda file: b"Matplotlib" in file.read(2**24))


def run_demo(seed: int = 0, out: Path = Path("demo.png"), overwrite: bool = False) -> None:
    kind = as_choice(out.suffix.lower(), "picture format", (".png", ".pdf", ".svg"))
    writable(out, None if overwrite else _FIGURE)
    with atomic_write(out) as file:
        runs, seed = {}, as_integer(seed, "seed", least=0)
        for answer in _answers(seed):
            print(answer, end="\n\n", flush=True)
        print("== 4. Does training reach the optimum?", end="\n\n", flush=True)
        for outcome in long_tail_digits(seed):
            print(_report(outcome), flush=True)
            runs[outcome.objective] = outcome.embeddings, outcome.geometry
        title = f"Handwritten digits with a long tail, at τ = {TEMPERATURE}"
        learned_beside_predicted(runs, title).savefig(file, format=kind[1:], dpi=100)
    print(f"The picture is in {out}")


def _answers(seed: int) -> Iterator[str]:
    """The pixels stand for a frozen model's features. A third of the digits are held out."""
    pixels, digits = small_digits()
    test = np.random.default_rng(seed).random(len(digits)) < 1 / 3
    X, labels, W = pixels[~test], digits[~test], clg.weights.supcon(digits[test])
    geometry = clg.realize(clg.weights.supcon(labels), temperature=0.2)
    yield f"== 1. What does SupCon ask for, on handwritten digits at τ = 0.2?\n\n{geometry}"
    found = clg.evaluate(pixels[test], W, gallery=(X, labels))
    yield f"== 2. How good are the raw pixels, on digits that were held out?\n\n{found}"
    head = clg.ContrastiveHead(progress=False).fit(X, labels)
    board = clg.leaderboard(
        {"pixels": pixels[test], "head": head.transform(pixels[test])},
        W,
        gallery={"pixels": (X, labels), "head": (head.transform(X), labels)},
    )
    yield f"== 3. Does a head on them do better?\n\n{head}\n\nOn the held-out digits, {board}"


def _report(outcome: Outcome) -> str:
    predicted, learned = class_cosines(outcome.embeddings, outcome.geometry)
    found = outcome.comparison
    sizes = ", ".join(map(str, outcome.geometry.weights.class_sizes))
    cosines = "\n".join(
        f"  cosine of the two {name} classes: learned {learned[pair]:+.3f}, "
        f"predicted {predicted[pair]:+.3f}"
        for name, pair in (("largest", (0, 1)), ("smallest", (-2, -1)))
    )
    return (
        f"-- {outcome.objective} at τ = {TEMPERATURE}, on digits with class sizes {sizes}\n\n"
        f"Predicted from the labels alone:\n{outcome.geometry}\n\n"
        f"Learned by a small encoder, on its training samples:\n"
        f"  excess {found.excess:.4f}, Procrustes r² {found.procrustes_r2:.4f}\n{cosines}\n"
    )
