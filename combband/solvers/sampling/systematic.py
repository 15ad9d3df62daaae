"""Systematic sampling, vectorised over eight items at a time."""

import numpy as np

from combband._jit.decorators import jit_internal
from combband._jit.simd import FIXED_POINT_ONE, VECTOR_WIDTH, copy_vector, find_crossings
from combband._utils.typing import FloatArray, Index32Array

# For each byte, the indices of its set bits followed by those of the others; and its popcount.
_BYTE_BITS = np.arange(2**VECTOR_WIDTH)[:, None] >> np.arange(VECTOR_WIDTH) & 1
_BIT_INDICES = np.argsort(-_BYTE_BITS, kind="stable").astype(np.uint8).ravel()
_POPCOUNTS = _BYTE_BITS.sum(axis=1, dtype=np.uint8)


@jit_internal
def sample_systematic(x: FloatArray, u: float, chosen: Index32Array) -> int:
    """Write to `chosen` each i at which u + x_0 + ... + x_i crosses an integer; return the count.

    The length of `x` must be a multiple of VECTOR_WIDTH, and `chosen` must be as long.
    """
    total, count = int(u * FIXED_POINT_ONE), 0
    for first in range(0, len(x), VECTOR_WIDTH):
        total, bits = find_crossings(x, first, total)
        copy_vector(
            chosen, count, _BIT_INDICES, VECTOR_WIDTH * bits, first
        )  # the next step overwrites the surplus
        count += _POPCOUNTS[bits]
    return count
