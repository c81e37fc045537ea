"""What limits a model most, and what to change, in a few sentences."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from cl_geometry.base import tolerances
from cl_geometry.base.wording import counted, short_label
from cl_geometry.core.compare.comparison import Comparison
from cl_geometry.core.compare.excess import ClassExcess
from cl_geometry.core.compare.signs import Signs
from cl_geometry.core.distance.verdict import dimensions
from cl_geometry.core.geometry.result import Geometry
from cl_geometry.core.scoring.evaluation.description import LOWER_IS_BETTER, leakage_text
from cl_geometry.core.weights.other_labels import label_namer, takes_other_labels
from cl_geometry.io.notes import Keyword, Message

SUGGESTION = "suggestion"
"""The name of the keyword that stands for the geometry's suggested call."""
AUDIT = "audit"
"""That of the call that audits the labels. It has a value if they are the held-out ones."""

_HELD_OUT = {"retrieval": "held_out=((U2, V2), W2)", "views": "held_out=(Z2, None)"}
_OVERFITTING = 0.5  # Generalisation that costs this share of the training excess is overfitting.
_STANDS_OUT = 2  # A class is named if it has this many times the mean excess.
_EXPLAINED = 0.9  # Another temperature explains the entropic gap if it removes this share of it.
_WORTH_SAYING = 0.2  # If it removes this share of the excess, the text says so.

Verdict = tuple[str, str]
"""The word for ``limited_by``, and the text."""


def diagnosed(
    found: Comparison,
    geometry: Geometry,
    wide: Geometry,
    signs: Signs,
    held_out_signs: Signs,
    is_held_out: bool = False,
) -> Comparison:
    """``geometry`` is the one that the user passed, and ``wide`` is its optimum at any width."""
    case = _Case(
        found, geometry, wide.dim, signs, held_out_signs, is_held_out or bool(found.placed)
    )
    limited_by, text = case.verdict()
    # Any suggested call stands on the last line, so the further sentences come before it.
    parts = text.parts if isinstance(text, Message) else (text,)
    end = parts.index("\n") if "\n" in parts else len(parts)
    further = [f" {sentence}" for sentence in case.further(limited_by)]
    return replace(
        found, limited_by=limited_by, diagnosis=Message(*parts[:end], *further, *parts[end:])
    )


@dataclass(frozen=True)
class _Case:
    found: Comparison
    geometry: Geometry
    wide_dim: int
    signs: Signs
    held_out_signs: Signs
    has_other_samples: bool  # whether Z is of other samples than the geometry's

    def verdict(self) -> Verdict:
        found, small = self.found, self.found.negligible
        parts = {
            "objective": found.gap,
            "dimension": found.dimension_cost,
            "training": found.excess,
        }
        parts["generalisation"] = generalisation = found.generalisation or 0.0
        largest = max(parts, key=parts.__getitem__)
        if found.collapsed and found.excess > small:
            return "collapse", self._collapse()
        if self.signs.disorder or (self.held_out_signs.disorder and generalisation > small):
            return "order", self._order()
        if parts[largest] <= small:
            return self._nearly_done()
        if largest == "generalisation" and self.held_out_signs.wrong_labels:
            return "labels", self._labels(self.held_out_signs.wrong_labels, "held-out ")
        if largest == "generalisation":
            return largest, self._generalisation()

        share = f"{parts[largest]:.3g} of the entropic gap of {found.entropic_gap:.3g} nats"
        also = f", and generalisation adds {generalisation:.3g}" * (generalisation > small)
        if largest == "objective":
            return largest, self._objective(share + also)
        if largest == "dimension":
            return largest, (
                f"The width limits this model most: having {dimensions(found.optimum.dim)} costs "
                f"{share}{also}. Widen the embedding; the optimum uses {dimensions(self.wide_dim)}."
            )
        if self._is_at_another_temperature():
            return "temperature", self._temperature()
        if self.signs.wrong_labels:
            return "labels", self._labels(self.signs.wrong_labels, "")
        if self.signs.used_axes:
            return "collapse", (
                f"{self._thin()} That is a dimensional collapse, and the encoder leaves {share}"
                f"{also}. Look for a narrow layer, and try less weight decay or a larger batch."
            )
        return self._training(share, also)

    def further(self, limited_by: str) -> Iterator[str]:
        """Yield what else is worth knowing, unless the rows cannot be trusted at all."""
        found, gain, best = self.found, self.signs.temperature_gain, self.found.best_temperature
        if limited_by == "order" or found.collapsed:
            return
        if self.signs.used_axes and limited_by != "collapse":
            yield f"{self._thin()} That is a dimensional collapse."
        is_large = gain > max(found.negligible, _WORTH_SAYING * found.excess)
        if limited_by in ("training", "encoder", "collapse") and is_large and best != math.inf:
            which = f"Another τ alone, {best:.3g}," if best else "A lower τ alone"
            yield f"{which} removes {gain:.3g} nats, and changes no ranking."
        if limited_by != "groups" and self._leaks():
            yield leakage_text(found.evaluation)

    @property
    def _task(self) -> str:
        return self.found.evaluation.task

    @property
    def _score(self) -> str:
        return self.found.evaluation.main.replace("explained", "explained share")

    @property
    def _held_out(self) -> Keyword | None:
        """The argument that takes held-out samples, or None if these weights have no such."""
        if self._task not in _HELD_OUT and not takes_other_labels(self.found.optimum.weights):
            return None
        return Keyword("held_out", self._task, _HELD_OUT.get(self._task, "held_out=(Z2, labels2)"))

    def _leaks(self) -> bool:
        return (self.found.evaluation.group_leakage or 0) >= tolerances.LEAKED

    def _collapse(self) -> str:
        return (
            "The embedding has collapsed to a point for each encoder, which scores "
            f"{self.found.target.problem.collapsed_loss:.4f}. Lower the learning rate, and check "
            "that the labels, or the two sides of each pair, reach the loss in the order of the "
            "samples."
        )

    def _thin(self) -> str:
        assert self.signs.used_axes is not None
        used, wanted = self.signs.used_axes
        return (
            f"The embedding has 95% of its variance in only {dimensions(used)}, where the optimum "
            f"has it in {wanted:,}."
        )

    def _order(self) -> str:
        which, clause = "", self.signs.disorder
        if not clause:
            which, clause = "held-out ", self.held_out_signs.disorder
        otherwise = "has memorised its samples" if which else "has learned something else"
        return (
            f"The {which}rows seem not to line up with the weights: {clause}. Check that both are "
            f"in the same order, with no shuffle between. If they are, the encoder {otherwise}."
        )

    def _labels(self, count: int, which: str) -> str:
        noun = {"retrieval": "judgements", "views": "pairs of views"}.get(self._task, "labels")
        text = (
            f"Wrong {which}{noun} seem to limit this model most: about {counted(count, 'sample')} "
            "lie far from their positives and account for the excess, while the others fit. More "
            "training would only memorise them. "
        )
        names = [factor.name for factor in self.geometry.weights.label_factors]
        if self._task not in ("classes", "numbers", "retrieval") and names != ["jaccard"]:
            return f"{text}Check the samples with the largest excess."
        arguments = "Z2, W2" if which else "Z, W"
        arguments += ', "euclidean"' * (self.geometry.metric == "euclidean")
        call = Keyword(AUDIT, which, in_python=f"clg.audit({arguments})")
        return Message(text, "This lists them, each with a probability:", "\n", call)

    def _nearly_done(self) -> Verdict:
        found = self.found
        last, small = found.held_out or found, found.negligible
        strays = [row for row in last.by_class or () if (row.excess or 0) > small]
        if self._leaks():
            return "groups", f"The loss is near its optimum. {leakage_text(found.evaluation)}"
        if strays and self._task != "views":
            which = "held-out " * bool(found.held_out)
            return "classes", (
                "The model is near the optimum except in "
                f"{counted(len(strays), 'class', 'classes')}, with up to "
                f"{strays[0].excess:.3g} nats of {which}excess (the worst is "
                f"{self._named(strays[0])}). Check the labels of those classes, and give them more "
                "samples or draw them more often."
            )
        which = "training samples and held-out ones" if found.held_out else "these samples"
        text = (
            f"Little limits this model on {which}: no part of the entropic gap is over "
            f"{tolerances.SMALL_GAP:.0%} of a collapsed embedding's."
        )
        if found.held_out or self.has_other_samples or not self._held_out:
            return "nothing", text
        return "nothing", Message(text, " Pass ", self._held_out, " to see whether it generalises.")

    def _named(self, row: ClassExcess) -> str:
        name = label_namer(self.geometry.weights)
        text = repr(short_label(name(row.label)))
        if row.rival_cosine is None:
            return text
        return (
            f"{text}, at a cosine of {row.rival_cosine:z.2f} with {short_label(name(row.rival))!r}"
        )

    def _generalisation(self) -> str:
        found, main = self.found, self.found.evaluation.main
        assert found.held_out is not None
        seen, unseen = found.scores[main], found.held_out.scores[main]
        cause = (
            f"Generalisation limits this model most: the excess is {found.held_out.excess:.3g} "
            f"nats on held-out samples, against {found.excess:.3g} on those it was trained on. "
        )
        if (unseen <= seen) if main in LOWER_IS_BETTER else (unseen >= seen):
            return (
                f"{cause}But their {self._score} of {unseen:.3g} is no worse, and that is what to "
                "judge the model by, so there may be nothing to mend."
            )
        return (
            f"{cause}Their {self._score} is {unseen:.3g}, against {seen:.3g}. Stop earlier, or add "
            f"data, augmentation or weight decay, and judge each change by that {self._score}."
        )

    def _is_at_another_temperature(self) -> bool:
        """Weights with zeros gain from any lower temperature, so their gain shows no mistake."""
        found = self.found
        is_finite = 0 < (found.best_temperature or 0) < math.inf
        explains = self.signs.temperature_gain >= _EXPLAINED * found.entropic_gap
        return is_finite and explains and found.optimum.verdict != "saturated"

    def _temperature(self) -> Message:
        found, tau = self.found, f"{self.found.best_temperature:.3g}"
        return Message(
            f"The embedding has the right shape for another temperature: at τ = {tau}, not "
            f"{found.optimum.temperature:g}, its entropic gap of {found.entropic_gap:.3g} nats "
            "all but vanishes. If it was trained at that τ, realize again with ",
            Keyword("temperature", tau, in_python=f"temperature={tau}"),
            ".",
        )

    def _objective(self, share: str) -> str:
        geometry, width = self.geometry, self.found.optimum.dim
        cause = f"The objective limits this model most: even its optimum leaves {share}. "
        if self._task == "views":
            return (
                f"{cause}With this many samples that is usual, and no width removes it. A lower "
                "temperature would, but choose it by a held-out score, and not by the loss."
            )
        needed = (geometry.advice[0].dim or 0) if geometry.advice else 0
        if geometry.weights.log_epsilon is not None and self.found.optimum is not geometry:
            needed = geometry.weights.class_count  # Only a simplex attains their entropic bound.
        if geometry.suggestion and needed <= width:
            call = Keyword(SUGGESTION, in_python=geometry.suggestion)
            return Message(cause, "Train with one that is realizable, such as this:", "\n", call)
        remedy = "Lower the temperature" if geometry.metric == "cosine" else "Change the weights"
        # Where no wider optimum could be solved, the gap has the width's part in it too.
        is_mixed = geometry.solution.limited and self.wide_dim == geometry.dim
        return f"{cause}{remedy}{', or widen the embedding' * is_mixed}."

    def _training(self, share: str, also: str) -> Verdict:
        found, held_out = self.found, self._held_out
        spread, placement = found.excess_from_spread, found.excess_from_placement
        if spread is not None and placement is not None:
            ways = "classes are loose", "classes are misplaced"
            if self._task == "views":
                ways = "a sample's views lie apart", "the samples are spread unevenly"
            share += f", mostly as {ways[spread < placement]}"
        stands_out = found.by_class and (found.by_class[0].excess or 0) > _STANDS_OUT * found.excess
        if found.by_class and stands_out and self._task != "views":
            share += f" (the worst is {self._named(found.by_class[0])})"
        score = f"Its {self._score} is {found.scores[found.evaluation.main]:.3g}"
        if self.signs.is_at_chance:
            score += ", and luck alone could give its loss, so also check the order of the rows"
        if self.has_other_samples and held_out and not found.held_out:
            return "encoder", Message(
                f"The encoder limits these samples most: it leaves {share}. {score}. To tell "
                "training from generalisation, compare its training samples and pass these as ",
                held_out,
                ".",
            )
        if found.held_out is None:
            cause = (
                f"The encoder is far from the optimum of free points: it leaves {share}. {score}. "
                "Only fitting these very samples would remove that excess, so "
            )
            if not held_out:
                return "training", f"{cause}train on only while held-out scores rise."
            return "training", Message(cause, "pass ", held_out, " before training longer.")
        unseen = found.held_out.scores[found.evaluation.main]
        advice = "Train longer or with a larger encoder, for as long as that score improves."
        if (found.generalisation or 0) > _OVERFITTING * found.excess:
            advice = "Those lag far behind, so add data, augmentation or better features."
        return "training", (
            f"Training limits this model most: it leaves {share}{also}. {score}, and {unseen:.3g} "
            f"on held-out samples. {advice}"
        )
