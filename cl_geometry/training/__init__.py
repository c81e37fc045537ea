"""Contrastive losses for PyTorch, with the same definitions as the analysis."""

try:
    import torch  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        'training needs PyTorch: in a clone of cl_geometry, run pip install ".[train]"',
        name="torch",
    ) from error

from cl_geometry.training.losses import SoftSupConLoss, SupConLoss

__all__ = ["SoftSupConLoss", "SupConLoss"]
