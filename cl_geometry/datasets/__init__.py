"""Real data as arrays. Files are read from ``$CL_GEOMETRY_DATA`` or the user's cache."""

from cl_geometry.datasets.cifar import load_cifar100
from cl_geometry.datasets.cranfield import RetrievalSet, load_cranfield
from cl_geometry.datasets.factors.generator import FactorGenerator
from cl_geometry.datasets.factors.ident3d import Ident3D, load_3dident
from cl_geometry.datasets.factors.kitti import KittiMasks, load_kitti_masks
from cl_geometry.datasets.images import Images
from cl_geometry.datasets.imbalance import long_tail, step_imbalance
from cl_geometry.datasets.interactions.loading import load_interactions
from cl_geometry.datasets.interactions.pairs import Interactions
from cl_geometry.datasets.interactions.splits import InteractionSplit, split_interactions
from cl_geometry.datasets.mnist import load_mnist
from cl_geometry.datasets.morphometrics import Morphometrics, load_morphometrics, measure_strokes

__all__ = [
    "FactorGenerator",
    "Ident3D",
    "Images",
    "InteractionSplit",
    "Interactions",
    "KittiMasks",
    "Morphometrics",
    "RetrievalSet",
    "load_3dident",
    "load_cifar100",
    "load_cranfield",
    "load_interactions",
    "load_kitti_masks",
    "load_mnist",
    "load_morphometrics",
    "long_tail",
    "measure_strokes",
    "split_interactions",
    "step_imbalance",
]
