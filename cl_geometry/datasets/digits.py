"""The 8 × 8 handwritten digits that ship with scikit-learn (Alpaydin and Kaynak, 1998)."""

import numpy as np
from sklearn.datasets import load_digits

from cl_geometry.base.arrays import Floats, Indices


def digits() -> tuple[Floats, Indices]:
    """Return 1,797 rows of 64 pixels in [0, 1], and their labels."""
    pixels, labels = load_digits(return_X_y=True)
    return pixels / 16, labels.astype(np.intp)
