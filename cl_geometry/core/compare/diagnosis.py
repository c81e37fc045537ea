"""What limits a model most, and what to change, in one or two sentences."""

import math
from typing import NamedTuple

from cl_geometry.base import tolerances
from cl_geometry.base.wording import counted, short_label
from cl_geometry.core.compare.comparison import Comparison
from cl_geometry.core.compare.excess import ClassExcess
from cl_geometry.core.distance.verdict import dimensions
from cl_geometry.core.geometry.result import Geometry
from cl_geometry.core.scoring.temperature import BestTemperature
from cl_geometry.core.weights.other_labels import takes_other_labels
from cl_geometry.io.notes import Keyword, Message

SUGGESTION = "suggestion"
"""The name of the keyword that stands for the geometry's suggested call."""

_HELD_OUT = Keyword("held_out", in_python="held_out=(Z2, labels2)")
_OVERFITTING = 0.5  # Generalisation that costs this share of the training excess is overfitting.
_STANDS_OUT = 2  # A class is named if it has this many times the mean excess.
_EXPLAINED = 0.9  # Another temperature explains the entropic gap if it removes this share of it.


class Diagnosis(NamedTuple):
    limited_by: str
    text: Message


def diagnose(found: Comparison, geometry: Geometry, best: BestTemperature | None) -> Diagnosis:
    """``geometry`` is the one that the user passed, which may be wider than the embedding."""
    small = found.negligible
    parts = {"objective": found.gap, "dimension": found.dimension_cost, "training": found.excess}
    parts["generalisation"] = generalisation = found.generalisation or 0.0
    largest = max(parts, key=parts.__getitem__)
    if found.collapsed and found.excess > small:
        return _diagnosis("collapse", _collapse(found))
    if parts[largest] <= small:
        return _nearly_done(found, small)
    if largest == "generalisation":
        return _diagnosis(largest, _generalisation(found))
    if largest == "training" and best and _explains(best, found):
        return _diagnosis("temperature", _temperature(found, best.temperature))

    share = f"{parts[largest]:.3g} of the entropic gap of {found.entropic_gap:.3g} nats"
    also = f", and generalisation adds {generalisation:.3g}" * (generalisation > small)
    if largest == "objective":
        return _diagnosis(largest, _objective(found, geometry, share + also))
    if largest == "dimension":
        return _diagnosis(
            largest,
            f"The width limits this model most: having {dimensions(found.optimum.dim)} costs "
            f"{share}{also}. Widen the embedding; the optimum uses {dimensions(geometry.dim)}.",
        )
    return _training(found, share, also)


def _diagnosis(limited_by: str, text: str) -> Diagnosis:
    return Diagnosis(limited_by, text if isinstance(text, Message) else Message(text))


def _explains(best: BestTemperature, found: Comparison) -> bool:
    """Weights with zeros gain from any lower temperature, so for them a gain shows no mistake."""
    is_finite = 0 < best.temperature < math.inf and found.optimum.verdict != "saturated"
    return is_finite and best.gain >= _EXPLAINED * found.entropic_gap


def _collapse(found: Comparison) -> str:
    return (
        "The embedding has collapsed to a point for each encoder, which scores "
        f"{found.target.problem.collapsed_loss:.4f}. Lower the learning rate, and check that the "
        "labels, or the two sides of each pair, reach the loss in the order of the samples."
    )


def _nearly_done(found: Comparison, small: float) -> Diagnosis:
    last = found.held_out or found
    strays = [row for row in last.by_class or () if (row.excess or 0) > small]
    if not strays:
        which = "training samples and held-out ones" if found.held_out else "these samples"
        text = (
            f"Little limits this model on {which}: no part of the entropic gap is over "
            f"{tolerances.SMALL_GAP:.0%} of a collapsed embedding's."
        )
        if found.held_out or found.placed or not takes_other_labels(found.optimum.weights):
            return _diagnosis("nothing", text)
        return _diagnosis(
            "nothing", Message(text, " Pass ", _HELD_OUT, " to see whether it generalises.")
        )
    which = "held-out " * bool(found.held_out)
    return _diagnosis(
        "classes",
        f"The model is near the optimum except in {counted(len(strays), 'class', 'classes')}, with "
        f"up to {strays[0].excess:.3g} nats of {which}excess (the worst is {_named(strays[0])}). "
        "Check the labels of those classes, and give them more samples or draw them more often.",
    )


def _named(row: ClassExcess) -> str:
    name = repr(short_label(row.label))
    if row.rival_cosine is None:
        return name
    return f"{name}, at a cosine of {row.rival_cosine:z.2f} with {short_label(row.rival)!r}"


def _generalisation(found: Comparison) -> str:
    assert found.held_out is not None
    return (
        f"Generalisation limits this model most: the excess is {found.held_out.excess:.3g} nats on "
        f"held-out samples, against {found.excess:.3g} on those it was trained on. Stop earlier, "
        "or add data, augmentation or weight decay, and judge each change by the held-out excess."
    )


def _temperature(found: Comparison, temperature: float) -> Message:
    tau = f"{temperature:.3g}"
    return Message(
        f"The embedding has the right shape for another temperature: at τ = {tau}, not "
        f"{found.optimum.temperature:g}, its entropic gap of {found.entropic_gap:.3g} nats "
        "all but vanishes. If it was trained at that τ, realize again with ",
        Keyword("temperature", tau, in_python=f"temperature={tau}"),
        ".",
    )


def _objective(found: Comparison, geometry: Geometry, share: str) -> Message:
    cause = f"The objective limits this model most: even its optimum leaves {share}. "
    width, weights = found.optimum.dim, geometry.weights
    needed = (geometry.advice[0].dim or 0) if geometry.advice else 0
    if weights.log_epsilon is not None and found.optimum is not geometry:
        needed = weights.class_count  # Class weights attain their entropic bound only on a simplex.
    if geometry.suggestion and needed <= width:
        call = Keyword(SUGGESTION, in_python=geometry.suggestion)
        return Message(cause, "Train with one that is realizable, such as this:\n", call)
    remedy = "Widen the embedding"
    if needed > width:
        remedy += f" from {dimensions(width)} towards {needed:,}"
    return Message(cause, remedy, ", or lower the temperature" * (geometry.metric == "cosine"), ".")


def _training(found: Comparison, share: str, also: str) -> Diagnosis:
    spread, placement = found.excess_from_spread, found.excess_from_placement
    if spread is not None and placement is not None:
        share += ", mostly as classes are " + ("loose" if spread >= placement else "misplaced")
    if found.by_class and (found.by_class[0].excess or 0) > _STANDS_OUT * found.excess:
        share += f" (the worst is {_named(found.by_class[0])})"
    if found.placed and not found.held_out:
        return _diagnosis(
            "encoder",
            Message(
                f"The encoder limits these samples most: it leaves {share}. To tell training from "
                "generalisation, compare its training samples and pass these as ",
                _HELD_OUT,
                ".",
            ),
        )
    cause = f"Training limits this model most: it leaves {share}{also}. "
    if not takes_other_labels(found.optimum.weights):
        advice = "Overfitting lowers that number too, so train on only while held-out scores rise."
        return _diagnosis("training", cause + advice)
    if found.generalisation is None:
        warning = "Overfitting lowers that number too, so pass "
        return _diagnosis(
            "training", Message(cause, warning, _HELD_OUT, " before training longer.")
        )
    if found.generalisation > _OVERFITTING * found.excess:
        advice = "Held-out samples lag far behind, so add data, augmentation or better features."
    else:
        advice = "Train longer or with a larger encoder, for as long as the held-out excess falls."
    return _diagnosis("training", cause + advice)
