"""Aliases for the array types that the package uses."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from scipy.sparse import csr_array

type FloatArray = NDArray[np.float64]
type IndexArray = NDArray[np.int64]
type Index32Array = NDArray[np.uint32]
type BitArray = NDArray[np.uint8]  # entries are 0 or 1
type BallArray = Any  # a NumPy object array of flint.arb
type BigIntegerArray = Any  # a NumPy object array of Python integers
type SparseArray = csr_array  # evaluated lazily: SciPy is not imported
