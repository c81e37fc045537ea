"""Encoders and experiments on images."""

from cl_geometry.training.vision.augment import ShiftAndFlip
from cl_geometry.training.vision.cifar import train_cifar100
from cl_geometry.training.vision.class_names import class_name_embeddings
from cl_geometry.training.vision.encoders import cnn, measuring_cnn, mlp
from cl_geometry.training.vision.mnist import train_mnist

__all__ = [
    "ShiftAndFlip",
    "class_name_embeddings",
    "cnn",
    "measuring_cnn",
    "mlp",
    "train_cifar100",
    "train_mnist",
]
