"""Every tolerance that decides a field of a result, with its reason."""

import numpy as np

CERTIFIED = 1e-6
"""A loss this close to a proved lower bound is certified, in nats."""

CONVERGED = 1e-6
"""A shape has converged when the net force on each sample is below this, in units of gap / τ."""

NEGLIGIBLE_PROGRESS = 1e-2
"""A large solve stops when the last third of its steps gained less than this share of the gap."""

NEGLIGIBLE_GAIN = 1e-3, 1e-5
"""A small solve at a given width stops when they gained less than this share, or so many nats."""

ROUGH_BOUND = 5e-3, 1e-5
"""A lower bound that can certify nothing need only come within this share or these nats."""

NEGLIGIBLE_INTERVAL = 2e-2
"""A large solve takes no step if random directions are proved this near to the least gap."""

FLOAT32_GAP = 1e-6
"""Nor does it go below this gap, in nats, where float32 no longer shows what a step gains."""

SETTLED = 1e-5
"""Where those forces are lost in rounding, a Newton step that moves no cosine further will do."""

INFIMUM = 1e-9
"""How close to the infimum a configuration gets when no minimiser exists, in nats."""

NEGLIGIBLE_VARIANCE = 1e-11
"""A solver's axis with less variance than this is rounding error: cosines move by no more."""

COSINE_RESOLUTION = 1e-10
"""How exactly a solver can place a cosine, once it has dropped such axes."""

UNIT_LENGTH = 1e-7
"""A factor of the logits is a unit vector if its squared length is this close to 1."""

ATTAINED = 1e-12
"""Descent has attained the entropic bound of two towers if it ends with a smaller gap, in nats."""

CONSTANT = 1e-12
"""Values whose variance is below this share of their mean square are constant up to rounding."""

COLLAPSED = 1e-2
"""An embedding with less than this share of the optimum's variance is called collapsed."""

SMALL_GAP = 0.05
"""A part of the loss below this share of a collapsed embedding's gap is too small to act on.

In docs/experiments.md, removing a gap of under 2% changed accuracy by half a point at most, and
removing one of 9% or more gained 2 to 21 points.
"""

LEAKED = 0.25
"""An embedding gives its groups away if their ``group_leakage`` is at least this."""

AS_GOOD = 0.1, 0.005
"""A shape is as good as the optimum within these shares of its gap and of a collapsed one's."""

ALIKE = 0.9
"""Two shapes are unlike if the Procrustes r² between them is below this."""

TIGHT_BOUND = 0.9
"""A certificate says something of the shape only if it proves this share of the gap."""

ENTRYWISE = 8.0
"""The worst of millions of entries may stray by this many typical rounding errors."""

_FLOAT32 = float(np.finfo(np.float32).eps)


def log_weight_noise(precision: float, magnitude: float) -> float:
    """The rounding error of log-weights up to ``magnitude`` that came with this precision.

    Storing a weight costs one rounding. Computing its exponent costs more the larger it is; we
    assume float32 or better for that, and leave float64 room for a long chain of operations.
    The cap stops one huge entry from excusing real errors in the small ones.
    """
    computing = max(2 * min(precision, _FLOAT32), 1e-12)
    return precision + min(computing * (1 + magnitude), 1e-4)
