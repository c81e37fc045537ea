"""``cl-geometry demo`` predicts two geometries, trains for them, and draws both."""

from pathlib import Path

from cl_geometry.base.arguments import as_choice, as_integer
from cl_geometry.io.atomic import FileKind, atomic_write, writable
from cl_geometry.plot.class_cosines import class_cosines, learned_beside_predicted
from cl_geometry.training.vision.digits import TEMPERATURE, Outcome, long_tail_digits

_FIGURE = FileKind("figure of Matplotlib's", lambda file: b"Matplotlib" in file.read(2**24))


def run_demo(seed: int = 0, out: Path = Path("demo.png"), overwrite: bool = False) -> None:
    kind = as_choice(out.suffix.lower(), "picture format", (".png", ".pdf", ".svg"))
    writable(out, None if overwrite else _FIGURE)
    with atomic_write(out) as file:
        runs = {}
        for outcome in long_tail_digits(as_integer(seed, "seed", least=0)):
            print(_report(outcome), flush=True)
            runs[outcome.objective] = outcome.embeddings, outcome.geometry
        title = f"Handwritten digits with a long tail, at τ = {TEMPERATURE}"
        learned_beside_predicted(runs, title).savefig(file, format=kind[1:], dpi=100)
    print(f"The picture is in {out}")


def _report(outcome: Outcome) -> str:
    predicted, learned = class_cosines(outcome.embeddings, outcome.geometry)
    sizes = ", ".join(map(str, outcome.geometry.weights.class_sizes))
    cosines = "\n".join(
        f"  cosine of the two {name} classes: learned {learned[pair]:+.3f}, "
        f"predicted {predicted[pair]:+.3f}"
        for name, pair in (("largest", (0, 1)), ("smallest", (-2, -1)))
    )
    return (
        f"== {outcome.objective} at τ = {TEMPERATURE}, on digits with class sizes {sizes}\n\n"
        f"Predicted from the labels alone:\n{outcome.geometry}\n\n"
        f"Learned by a small encoder, on its training samples:\n{outcome.comparison}\n{cosines}\n"
    )
