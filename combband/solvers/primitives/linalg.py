"""Small dense linear algebra, on numbers that may lie far outside the range of float64."""

import math

import numpy as np

from combband._jit.decorators import cast_to_int64, jit_cached, jit_internal, jit_reassociate
from combband._utils.typing import BitArray, FloatArray

# Numbers within e^LOG_BAND_WIDTH of each other share a scale; a product of two fits in a float.
LOG_BAND_WIDTH = 200.0


@jit_reassociate
def add_scaled_row(
    target: FloatArray, j: int, factor: float, source: FloatArray, l: int, a: int, b: int
) -> None:
    """Add factor * source[l, a:b] to target[j, a:b]."""
    # Unsigned indices cannot wrap around, which lets the loop vectorise.
    for i in range(np.uint64(a), np.uint64(b)):
        target[j, i] += factor * source[l, i]


@jit_cached
def compute_action_costs(columns: BitArray, cost: FloatArray, totals: FloatArray) -> None:
    """Set totals[a] = <cost, action a>, where columns[i, a] is 1 if action a has item i."""
    for a in range(len(totals)):
        totals[a] = 0.0
    for i in range(len(cost)):
        c = cost[i]
        for a in range(len(totals)):
            totals[a] += c if columns[i, a] else 0.0


@jit_internal
def combine_rows(rows: FloatArray, n: int, width: int, terms: FloatArray, out: FloatArray) -> None:
    """Sum the first n rows with coefficients terms[0] * exp(terms[1]), never underflowing.

    Column i of the sum is out[0, i] * exp(out[1, i]); out[2] is scratch space.
    """
    for i in range(width):
        out[0, i] = out[1, i] = 0.0
    ceiling = math.inf
    for _ in range(n):
        max_log_coefficient = -math.inf
        for j in range(n):
            if max_log_coefficient < terms[1, j] < ceiling:
                max_log_coefficient = terms[1, j]
        if max_log_coefficient == -math.inf:
            break
        floor = max_log_coefficient - LOG_BAND_WIDTH
        for i in range(width):
            out[2, i] = 0.0
        for j in range(n):
            if floor <= terms[1, j] <= max_log_coefficient:
                factor = terms[0, j] * math.exp(terms[1, j] - max_log_coefficient)
                add_scaled_row(out, cast_to_int64(2), factor, rows, j, cast_to_int64(0), width)
        for i in range(width):
            if out[0, i] == 0:
                out[0, i], out[1, i] = out[2, i], max_log_coefficient
            elif out[2, i] != 0 and max_log_coefficient > out[1, i] - 2 * LOG_BAND_WIDTH:
                out[0, i] += out[2, i] * math.exp(max_log_coefficient - out[1, i])
        ceiling = floor


@jit_internal
def solve_in_place(system: FloatArray, k: int) -> None:
    """Solve k equations by Gaussian elimination; the solution replaces the right side, column k.

    The matrix must be positive definite up to column scaling, as there is no pivoting.
    """
    for j in range(k):
        inverse = 1 / system[j, j]
        for l in range(j + 1, k):
            if system[l, j] != 0:
                add_scaled_row(system, l, -system[l, j] * inverse, system, j, j + 1, k + 1)
    for j in range(k - 1, -1, -1):
        system[j, k] /= system[j, j]
        for l in range(j):
            system[l, k] -= system[l, j] * system[j, k]


@jit_reassociate
def compute_row_dot_product(matrix: FloatArray, i: int, vector: FloatArray, start: int) -> float:
    """Return <matrix[i], vector[start:]>."""
    total = 0.0
    for j in range(np.uint64(matrix.shape[1])):
        total += matrix[i, j] * vector[np.uint64(start) + j]
    return total


@jit_reassociate
def add_row_to_vector(
    vector: FloatArray, start: int, factor: float, matrix: FloatArray, i: int
) -> None:
    """Add factor * matrix[i] to vector[start:]."""
    for j in range(np.uint64(matrix.shape[1])):
        vector[np.uint64(start) + j] += factor * matrix[i, j]
