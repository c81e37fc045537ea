"""Contrastive losses for PyTorch, with the same definitions as the analysis."""

try:
    import torch  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        'training needs PyTorch: in a clone of cl_geometry, run pip install ".[train]"',
        name="torch",
    ) from error

from cl_geometry.training.losses.functional import weighted_infonce
from cl_geometry.training.losses.modules import (
    NTXentLoss,
    SoftSupConLoss,
    SupConLoss,
    XCLRLoss,
    YAwareLoss,
)
from cl_geometry.training.losses.report import BatchReport

__all__ = [
    "BatchReport",
    "NTXentLoss",
    "SoftSupConLoss",
    "SupConLoss",
    "XCLRLoss",
    "YAwareLoss",
    "weighted_infonce",
]
