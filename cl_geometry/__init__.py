"""The geometry that a contrastive loss asks for: whether it exists, and the true optimum."""

from typing import TYPE_CHECKING, Any

from cl_geometry import metrics, weights
from cl_geometry.core.audit.audit import audit
from cl_geometry.core.audit.result import Audit, Confusion
from cl_geometry.core.compare.compare import compare
from cl_geometry.core.compare.comparison import Comparison
from cl_geometry.core.compare.excess import ClassExcess, QueryExcess, RangeExcess, SampleExcess
from cl_geometry.core.compare.r2 import procrustes_r2, similarity_r2
from cl_geometry.core.design.breakdown import GapBreakdown, gap_breakdown
from cl_geometry.core.design.loss_range import LossRange, loss_range
from cl_geometry.core.design.positives import Calibration, calibrate, effective_positives
from cl_geometry.core.design.sweep import Sweep, SweepRow, sweep
from cl_geometry.core.distance.advice import Remedy
from cl_geometry.core.distance.edm import EDMCheck, check_edm
from cl_geometry.core.distance.simplex import regular_simplex
from cl_geometry.core.distance.verdict import Verdict
from cl_geometry.core.geometry.result import Geometry, load
from cl_geometry.core.head.summary import (
    HeadSummary,
    PenaltyScore,
    ScoreChange,
    SizeChange,
    WidthScore,
)
from cl_geometry.core.realize import realize
from cl_geometry.core.scoring.estimate import Estimate
from cl_geometry.core.scoring.evaluation.evaluate import evaluate
from cl_geometry.core.scoring.evaluation.leaderboard import Leaderboard, LeaderboardRow, leaderboard
from cl_geometry.core.scoring.evaluation.parts import ClassScore, GroupScore, QueryScore
from cl_geometry.core.scoring.evaluation.result import Evaluation
from cl_geometry.core.scoring.loss import entropic_bound, entropic_gap, weighted_infonce
from cl_geometry.weights import Weights

if TYPE_CHECKING:
    from cl_geometry.core.head.estimator import ContrastiveHead

__version__ = "0.2.0"

__all__ = [
    "Audit",
    "Calibration",
    "ClassExcess",
    "ClassScore",
    "Comparison",
    "Confusion",
    "ContrastiveHead",
    "EDMCheck",
    "Estimate",
    "Evaluation",
    "GapBreakdown",
    "Geometry",
    "GroupScore",
    "HeadSummary",
    "Leaderboard",
    "LeaderboardRow",
    "LossRange",
    "PenaltyScore",
    "QueryExcess",
    "QueryScore",
    "RangeExcess",
    "Remedy",
    "SampleExcess",
    "ScoreChange",
    "SizeChange",
    "Sweep",
    "SweepRow",
    "Verdict",
    "Weights",
    "WidthScore",
    "audit",
    "calibrate",
    "check_edm",
    "compare",
    "effective_positives",
    "entropic_bound",
    "entropic_gap",
    "evaluate",
    "gap_breakdown",
    "leaderboard",
    "load",
    "loss_range",
    "metrics",
    "procrustes_r2",
    "realize",
    "regular_simplex",
    "similarity_r2",
    "sweep",
    "weighted_infonce",
    "weights",
]


def __getattr__(name: str) -> Any:
    """The head is loaded on first use, since scikit-learn takes a second to import."""
    if name != "ContrastiveHead":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from cl_geometry.core.head.estimator import ContrastiveHead

    return ContrastiveHead


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
