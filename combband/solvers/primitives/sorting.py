"""Sorting and selection that compile in a fraction of the time of numba's own."""

import math

import numpy as np

from combband._jit.decorators import jit_cached, jit_internal
from combband._utils.typing import FloatArray, IndexArray


@jit_internal
def argsort_stable(keys: FloatArray) -> IndexArray:
    """Return the indices that sort `keys` in ascending order, by a stable bottom-up merge sort."""
    n = len(keys)
    order, merged = np.empty(n, np.int64), np.empty(n, np.int64)
    for i in range(n):
        order[i] = i
    width = 1
    while width < n:
        for start in range(0, n, 2 * width):
            middle, end = min(start + width, n), min(start + 2 * width, n)
            a, b = start, middle
            for i in range(start, end):
                take_left = b == end or (a < middle and keys[order[a]] <= keys[order[b]])
                merged[i] = order[a if take_left else b]
                a, b = a + take_left, b + 1 - take_left
        order, merged, width = merged, order, 2 * width
    return order


@jit_cached
def select_kth_smallest(values: FloatArray, k: int) -> float:
    """Return the value at index k of the sorted `values`, by Hoare's quickselect.

    The loops are branchless: near the median, a branch would be mispredicted half the time.
    """
    a, n, pivot = values.copy(), len(values), math.nan
    for attempt in range(len(a)):
        # A pseudorandom pivot avoids quadratic time on sorted input.
        pivot, less_count, greater_count = a[(attempt + 1) * 2654435761 % n], 0, 0
        for i in range(np.uint64(n)):
            less_count, greater_count = less_count + (a[i] < pivot), greater_count + (a[i] > pivot)
        if less_count <= k < n - greater_count:
            break
        sign, kept_count = 1.0 if k < less_count else -1.0, 0
        for i in range(np.uint64(n)):
            value = a[np.uint64(kept_count)] = a[i]
            kept_count += sign * value < sign * pivot
        n, k = kept_count, k if k < less_count else k - (n - greater_count)
    return float(pivot)
