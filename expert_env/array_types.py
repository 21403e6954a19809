"""Array aliases for type annotations."""

import numpy as np
from numpy.typing import NDArray

# These are assignments, not `type` statements: `PerExpert` is built from one and is inspected at run time.
FloatArray = NDArray[np.float64]
IntArray = NDArray[np.int64]
BoolArray = NDArray[np.bool_]
RealArray = NDArray[np.floating | np.integer | np.bool_]
