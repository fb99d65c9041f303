"""Names for the NumPy array types in use, and a helper for them."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]


def finite_or_zero(values: Floats) -> Floats:
    """Several times quicker than `nan_to_num`."""
    return np.where(np.isfinite(values), values, 0.0)
