"""``Comparison``: what ``compare`` found."""

from collections.abc import Iterable
from dataclasses import dataclass

from cl_geometry.base import tolerances
from cl_geometry.base.arrays import Floats
from cl_geometry.base.display import Block, Result
from cl_geometry.core.compare.description import describe_comparison
from cl_geometry.core.compare.excess import ClassExcess, QueryExcess, RangeExcess, SampleExcess
from cl_geometry.core.compare.shape import NearestOptimum
from cl_geometry.core.geometry.result import Geometry
from cl_geometry.core.scoring.class_means import ClassMeans
from cl_geometry.core.scoring.evaluation.result import Evaluation


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Result):
    """A learned embedding beside the optimum: ``entropic_gap = gap + dimension_cost + excess``.

    An r² against the optimum is None where that has no variance to explain, or where its shape is
    not pinned. A field about classes is None for continuous labels, and past the sizes in the
    manual's page of limits.
    """

    loss: float
    """The loss of the embedding, in nats."""
    entropic_bound: float
    """The loss if every weight were met. No embedding goes below it."""
    entropic_gap: float
    """The loss less the entropic bound."""
    gap: float
    """The optimum of any width less the entropic bound, which is due to the objective.

    It is the geometry's own gap if Z is wider, or if the labels are too many to find that.
    """
    dimension_cost: float
    """What the optimum loses by being no wider than the embedding."""
    excess: float
    """The loss less that of ``optimum``'s points, which is what the encoder is to blame for.

    It can be negative if ``optimum`` is not certified, is narrower, or is that of other samples.
    """
    standard_error: float
    """The standard error of ``excess``, which is 0 unless the losses were estimated."""
    similarity_r2: float | None
    """The r² of the pairwise similarities against those of ``optimum``.

    For two towers it is that of the cosines between them, less any shift that the loss ignores.
    Those cosines may be fixed even where the shape is not pinned, and then it is given.
    """
    procrustes_r2: float | None
    """The r² against ``optimum`` after the best rigid motion.

    Two towers take one rotation and no shift. It is None for them unless ``optimum`` is unique.
    """
    within_class_spread: float
    """The share of the variance that lies among samples with equal labels."""
    predicted_within_class_spread: float
    """That share at the optimum."""
    effective_rank: float
    """The effective rank of the embedding."""
    predicted_effective_rank: float
    """The effective rank of the optimum."""
    collapsed: bool
    """Whether the embedding has less than 1% of the optimum's variance."""
    optimum: Geometry
    """What the r² and ``excess`` are against: the geometry, or the one at the embedding's width."""
    evaluation: Evaluation
    """What ``evaluate`` finds. Held-out labels have Z as their gallery."""
    diagnosis: str = ""
    """What limits this model most and what to change, in a few sentences."""
    limited_by: str = ""
    """The subject of ``diagnosis``, for programs.

    It is ``"objective"``, ``"dimension"``, ``"training"``, ``"generalisation"``, ``"temperature"``,
    ``"classes"``, ``"collapse"``, ``"order"``, ``"labels"``, ``"groups"`` or ``"nothing"``. For
    other samples than the geometry's, with no second set to tell training from generalisation,
    ``"encoder"`` stands for the two.
    """
    excess_from_spread: float | None = None
    """The loss that goes when each class is moved onto its mean."""
    excess_from_placement: float | None = None
    """The rest of ``excess``, which is due to where the class means lie."""
    by_class: tuple[ClassExcess, ...] | None = None
    """A named tuple for each class, with the largest excess first."""
    by_range: tuple[RangeExcess, ...] | None = None
    """For y-Aware labels of up to eight columns, the excess in each tenth of each column."""
    by_sample: Floats | None = None
    """Each row's loss less its loss at the optimum, or NaN if it is no anchor.

    A DataFrame that was matched to the geometry by its index has its rows in the geometry's order.
    It is None past 65,536 samples, where ``by_class`` and ``by_range`` are estimates. For two
    towers it has the rows of U and then those of V, and is None past 400 million pairs.
    """
    worst_samples: tuple[SampleExcess, ...] | None = None
    """The 20 samples with the largest excess. They are often mislabelled."""
    accuracy: float | None = None
    """The share of the samples that lie nearest to their own class's mean in Z.

    Unlike the accuracy in ``scores``, it leaves no sample out of the mean of its own class.
    """
    class_mean_r2: float | None = None
    """The Procrustes r² of the class means, in which every class counts the same."""
    chance_similarity_r2: float | None = None
    """The similarity r² that Z scores with its rows shuffled."""
    chance_procrustes_r2: float | None = None
    """The Procrustes r² that Z scores with its rows shuffled. It is often far below 0."""
    chance_class_mean_r2: float | None = None
    """What the class means score when the rows of Z are shuffled."""
    shape_is_pinned: bool = True
    """False if an unlike shape was found to be as good, so that neither r² is given."""
    best_temperature: float | None = None
    """The τ at which Z has its least loss, estimated from up to 1,000 anchors.

    It is 0 or inf if the loss keeps falling towards that end, and None if Z is one point.
    """
    held_out: "Comparison | None" = None
    """The comparison of the second set. Its ``accuracy`` is by the class means of Z."""
    placed: Geometry | None = None
    """The points of ``optimum`` for the rows of Z, if those are other samples than its own."""
    class_means: ClassMeans | None = None
    modality_gap: float | None = None
    """The distance between the means of two towers' unit vectors; None for one tower."""
    predicted_modality_gap: float | None = None
    """That distance at the optimum, or None unless the optimum is known to be unique."""
    worst_queries: tuple[QueryExcess, ...] | None = None
    """For two towers, the 20 queries with the largest excess, in place of ``worst_samples``."""
    batches: str | None = None
    """How batches were drawn, if there is a sampler. ``entropic_bound`` is then their floor."""
    _nearest: NearestOptimum | None = None

    @property
    def scores(self) -> dict[str, float]:
        """The scores of ``evaluation``. Their ``loss`` is at the best τ, not the geometry's."""
        return self.evaluation.scores

    @property
    def nearest_similarity_r2(self) -> float | None:
        """The similarity r² against the optimum that descent reaches from Z.

        Unless the shape is pinned, that descent runs when this is first read. It is None if the
        optimum is unique, if Z has other samples than the geometry, or if there are more than
        10,000 distinct labels.
        """
        return self._nearest.against_start.similarity_r2() if self._nearest else None

    @property
    def nearest_procrustes_r2(self) -> float | None:
        """The Procrustes r² against that nearest optimum."""
        return self._nearest.against_start.procrustes_r2() if self._nearest else None

    @property
    def generalisation(self) -> float | None:
        """The held-out excess less the excess of Z, or None if there is no second set."""
        return None if self.held_out is None else self.held_out.excess - self.excess

    @property
    def target(self) -> Geometry:
        """The geometry that has a point for each row of Z."""
        return self.placed or self.optimum

    @property
    def sets(self) -> dict[str, "Comparison"]:
        """This comparison and any held-out one, by the names that tables and figures give them."""
        return {"training": self} | ({"held out": self.held_out} if self.held_out else {})

    @property
    def negligible(self) -> float:
        """The nats up to which a part of this loss is too small to act on."""
        return tolerances.SMALL_GAP * self.target.collapsed_gap + tolerances.CERTIFIED

    def _blocks(self) -> Iterable[Block]:
        return describe_comparison(self, self.diagnosis)
