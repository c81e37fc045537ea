"""``compare``: how close an embedding came to the optimum, and what is to blame for the rest."""

from dataclasses import replace
from typing import Any

from cl_geometry.base.matching import with_same_columns
from cl_geometry.core.compare import shape
from cl_geometry.core.compare.comparison import Comparison
from cl_geometry.core.compare.diagnosis import diagnosed
from cl_geometry.core.compare.samples import Samples
from cl_geometry.core.compare.scored_set import ScoredSet
from cl_geometry.core.compare.signs import Signs
from cl_geometry.core.compare.under_sampler import UnderSampler
from cl_geometry.core.geometry.result import Geometry, as_geometry
from cl_geometry.core.realize import at_any_width, at_width
from cl_geometry.core.scoring.evaluation.groups import Groups


def compare(
    Z: Any,
    geometry: Geometry,
    *,
    labels: Any = None,
    held_out: tuple[Any, Any] | None = None,
    groups: Any = None,
    sampler: Any = None,
    per_class: int | None = None,
    batch_size: int = 256,
    verbatim: bool = False,
) -> Comparison:
    """Compare an embedding with the optimum that ``realize`` found, and say what to change.

        L(Z) - H = gap + dimension_cost + excess

    The objective is to blame for the first term, the width of Z for the second, and the encoder
    for the third. If Z is narrower than the geometry, the optimum is solved again at Z's width.

    Args:
        Z: The embedding, of shape (n, d) or (n, views, d), in the order of the geometry's samples
            unless there are ``labels``. Under cosine its rows are normalised. For two towers it is
            the pair (U, V). A DataFrame is matched to labels from pandas by its index, and to
            another DataFrame by its columns' names.
        geometry: What ``realize`` or ``load`` returned.
        labels: The labels of Z's rows, if those are other samples than the geometry's, in the form
            that its scheme took. A product takes one array for each factor, or a table, and
            the groups of ``weights.within`` count as its last factor. Each class is then expected
            at its prototype, and a new continuous label where one more sample with it would have
            the least loss.
        held_out: A pair ``(Z2, labels2)`` of samples that the encoder was not trained on. They are
            scored beside Z, which tells generalisation from training. For two towers it is
            ``((U2, V2), W2)``, and for views it is ``(Z2, None)``. Those are solved by themselves.
        groups: The group of each sample of Z, such as its site, to see whether Z gives it away.
        sampler: How the batches of training were drawn, as in ``loss_range``. The losses of Z are
            then means over such batches, and the optimum is theirs.
        per_class: In place of a sampler, the number of samples of each class in a batch.
        batch_size: The number of samples in those batches.
        verbatim: Whether a value such as -999 among these labels is a measure. It is refused
            otherwise, as it often means unlabelled.

    Returns:
        The scores of ``evaluate``, the three terms, the classes and samples that carry the excess,
        how alike the two shapes are, and a diagnosis. Print it to read them.

    Examples:
        >>> geometry = clg.realize(clg.weights.supcon([0, 0, 1, 1]), temperature=1)
        >>> Z = [[1, 0], [1, 0], [0, 1], [0, 1]]
        >>> comparison = clg.compare(Z, geometry)
        >>> round(comparison.gap, 4), round(comparison.excess, 4)
        (0.2395, 0.3119)
        >>> held_out = [[1, 0], [0, 1], [0, 1], [0, 1]], [0, 0, 1, 1]
        >>> clg.compare(Z, geometry, held_out=held_out).held_out.accuracy
        0.75
    """
    geometry, second = as_geometry(geometry), None
    if held_out is not None:
        if not isinstance(held_out, tuple | list) or len(held_out) != 2:
            raise TypeError("held_out must be a pair (Z2, labels2): embeddings and their labels")
        Z, Z2 = with_same_columns(Z, held_out[0])
    first = Samples.checked(Z, labels, geometry, "Z", "labels", verbatim)
    if held_out is not None:
        second = Samples.held_out(Z2, held_out[1], first, geometry, verbatim)
    return compare_samples(geometry, first, second, groups, sampler, per_class, batch_size)


def compare_samples(
    geometry: Geometry,
    first: Samples,
    second: Samples | None,
    groups: Any = None,
    sampler: Any = None,
    per_class: int | None = None,
    batch_size: int = 256,
) -> Comparison:
    """``compare`` for checked samples."""
    batches, nearest = None, None
    if second is not None:
        second.require_held_out_from(first)
    if sampler is not None or per_class is not None:
        if first.weights is not None:
            raise ValueError("a sampler draws the geometry's own samples, so Z must be those")
        batches = UnderSampler.checked(geometry, batch_size, sampler, per_class)
    optimum = at_width(geometry, first.width)
    # A wider Z could do better than the geometry, so its narrowness is then no fault of Z's.
    wide = at_any_width(geometry) if first.width <= geometry.dim else geometry
    if batches:
        narrow = batches.optimum(optimum)
        wide, optimum = narrow if wide is optimum else batches.optimum(wide), narrow

    # Both sets are placed before either is scored, so that a bad label is refused at once.
    trained = ScoredSet.of(first, wide, optimum, batches)
    unseen = None if second is None else ScoredSet.of(second, wide, optimum)
    checked_groups = None if groups is None else Groups.checked(groups, trained.subject(trained))
    if first.weights is None and not batches:
        nearest = shape.NearestOptimum.of(trained.embedding, trained.moments, optimum)
    is_pinned = shape.is_pinned(optimum, first.width, nearest)
    held_out, held_out_signs = None, Signs()
    if unseen is not None:
        is_its_pinned = (
            shape.is_pinned(unseen.optimum, first.width, None)
            if unseen.samples.are_apart
            else is_pinned
        )
        held_out, held_out_signs = unseen.result(trained, is_its_pinned)
        held_out = diagnosed(
            held_out, geometry, unseen.wide, held_out_signs, Signs(), is_held_out=True
        )
    found, signs = trained.result(trained, is_pinned, checked_groups)
    found = replace(found, held_out=held_out, _nearest=nearest)
    return diagnosed(found, geometry, wide, signs, held_out_signs)
