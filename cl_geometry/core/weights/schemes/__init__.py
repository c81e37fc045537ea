"""One file for each weighting scheme: its formula, its constructor and its name."""

# A loss module that was pickled whole, as torch.save(model) does, names its scheme here.
from cl_geometry.core.weights.schemes.classes import SameClass as SameClass
from cl_geometry.core.weights.schemes.xclr import XCLR as XCLR
from cl_geometry.core.weights.schemes.y_aware import YAware as YAware
