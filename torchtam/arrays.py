"""Short names for the types of NumPy arrays."""

import numpy as np
from numpy.typing import NDArray

Flags = NDArray[np.bool_]
Bytes = NDArray[np.uint8]
Words = NDArray[np.uint64]
Int32 = NDArray[np.int32]
Int64 = NDArray[np.int64]
Singles = NDArray[np.float32]
Floats = NDArray[np.float64]
