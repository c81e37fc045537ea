"""Contrastive losses for PyTorch, with the analysis's definitions, and runs that test it."""

try:
    import torch  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        f'training needs {error.name}: in a clone of cl_geometry, run pip install ".[train]"',
        name=error.name,
    ) from error

from cl_geometry.training.experiment import train_encoder
from cl_geometry.training.features import frozen_features
from cl_geometry.training.gradient_cache import cached_backward
from cl_geometry.training.losses.functional import weighted_infonce
from cl_geometry.training.losses.listwise import ListwiseLoss
from cl_geometry.training.losses.modules import (
    ContrastiveLoss,
    NTXentLoss,
    SoftSupConLoss,
    SupConLoss,
    XCLRLoss,
    YAwareLoss,
)
from cl_geometry.training.losses.pair_modules import (
    DeltaINCELoss,
    DeltaNCELoss,
    DeltaNWJLoss,
    DeltaSCLLoss,
    SpectralLoss,
)
from cl_geometry.training.losses.report import BatchReport
from cl_geometry.training.losses.tower_modules import CLIPLoss, SigLIPLoss
from cl_geometry.training.losses.weighted_module import WeightedInfoNCELoss
from cl_geometry.training.objective import Objective
from cl_geometry.training.run import Run, load_run
from cl_geometry.training.summary import Summary, summarise

__all__ = [
    "BatchReport",
    "CLIPLoss",
    "ContrastiveLoss",
    "DeltaINCELoss",
    "DeltaNCELoss",
    "DeltaNWJLoss",
    "DeltaSCLLoss",
    "ListwiseLoss",
    "NTXentLoss",
    "Objective",
    "Run",
    "SigLIPLoss",
    "SoftSupConLoss",
    "SpectralLoss",
    "Summary",
    "SupConLoss",
    "WeightedInfoNCELoss",
    "XCLRLoss",
    "YAwareLoss",
    "cached_backward",
    "frozen_features",
    "load_run",
    "summarise",
    "train_encoder",
    "weighted_infonce",
]
