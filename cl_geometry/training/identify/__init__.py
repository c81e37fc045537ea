"""Recover hidden factors from pairs of observations alone."""

from cl_geometry.training.identify.experiment import train_identify

__all__ = ["train_identify"]
