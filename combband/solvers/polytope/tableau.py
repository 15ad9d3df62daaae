"""A simplex of actions, with a basis of its directions that is pivoted by curvature.

With n affinely independent vertices V, the tableau is [T | M] with T = M V. Row 0 is a point of
their affine hull. Each row j >= 1 is a direction in it that changes the item basic[j] by 1, and no
other basic item; M gives the corresponding change in the weights.

Basic items have the largest curvature h = f''(x): T[j, i]^2 h[i] <= PIVOT_THRESHOLD h[basic[j]]. So
the direction of a large coordinate is exactly 0 on much smaller ones, rounding error at one scale
never dominates another, and the Newton system is well conditioned for any range of x.
"""

import math

import numpy as np

from combband._jit.decorators import cast_to_int64, jit_internal, jit_reassociate
from combband._utils.typing import FloatArray, IndexArray
from combband.solvers.primitives.linalg import LOG_BAND_WIDTH, add_scaled_row

# Entries are ratios of minors of a 0/1 matrix; one this small is a zero plus rounding error.
ZERO_TOLERANCE = 1e-9
PIVOT_THRESHOLD = 4.0
_BAND_RATIO = math.exp(LOG_BAND_WIDTH)


@jit_reassociate
def _pivot_tableau(tableau: FloatArray, n: int, width: int, j: int, column: int) -> None:
    pivot = tableau[j, column]
    for i in range(width):
        tableau[j, i] /= pivot
    for l in range(n):
        factor = tableau[l, column]
        if l != j and factor != 0:
            for i in range(width):
                value = tableau[l, i] - factor * tableau[j, i]
                tableau[l, i] = value if abs(value) > ZERO_TOLERANCE else 0.0


@jit_internal
def _pivot_on_max_curvature(
    tableau: FloatArray, basic: IndexArray, n: int, j: int, log_h: FloatArray
) -> bool:
    """Pivot on the item of row j with the largest curvature. Return whether the row has one."""
    best = -math.inf
    for i in range(len(log_h)):
        # The bound 2 log t <= 0.75 t saves most of the logarithms.
        if tableau[j, i] != 0 and 0.75 * abs(tableau[j, i]) + log_h[i] > best:
            log_curvature = 2 * math.log(abs(tableau[j, i])) + log_h[i]
            if log_curvature > best:
                best, basic[j] = log_curvature, i
    if best > -math.inf:
        _pivot_tableau(tableau, n, len(log_h) + n, j, basic[j])
    return best > -math.inf


@jit_internal
def reduce_vertex(tableau: FloatArray, basic: IndexArray, vertices: FloatArray, n: int) -> None:
    """Write to row n the component of vertices[n] outside the affine hull of vertices[:n]."""
    d = vertices.shape[1]
    for i in range(d):
        tableau[n, i] = vertices[n, i]
    for v in range(n):
        tableau[n, d + v] = tableau[v, d + n] = 0.0
    tableau[n, d + n] = 1.0
    for j in range(n):
        if j == 0 or vertices[n, basic[j]] != 0:
            add_scaled_row(tableau, n, -1.0, tableau, j, cast_to_int64(0), d + n)
    for i in range(d + n):
        if abs(tableau[n, i]) <= ZERO_TOLERANCE:
            tableau[n, i] = 0.0


@jit_internal
def has_near_zero_entries(tableau: FloatArray, j: int, d: int) -> bool:
    """Return whether row j has entries so small that a true nonzero may have been rounded to 0."""
    found = False
    for i in range(d):
        found |= 0 < abs(tableau[j, i]) < 100 * ZERO_TOLERANCE
    return found


@jit_internal
def add_vertex(
    tableau: FloatArray, basic: IndexArray, vertices: FloatArray, n: int, log_h: FloatArray
) -> int:
    """Add vertices[n] to the simplex unless it is affinely dependent. Return the new size."""
    reduce_vertex(tableau, basic, vertices, n)
    return n + 1 if n == 0 or _pivot_on_max_curvature(tableau, basic, n + 1, n, log_h) else n


@jit_internal
def remove_vertex(
    tableau: FloatArray,
    basic: IndexArray,
    vertices: FloatArray,
    log_w: FloatArray,
    n: int,
    v: int,
    log_h: FloatArray,
) -> int:
    """Remove vertex v, and move the last vertex to index v. Return the new size."""
    d, last = len(log_h), n - 1
    best, leaving = -math.inf, last
    for j in range(1, n):
        if tableau[j, d + v] != 0:
            log_inverse_curvature = 2 * math.log(abs(tableau[j, d + v])) - log_h[basic[j]]
            if log_inverse_curvature > best:
                best, leaving = log_inverse_curvature, j
    _pivot_tableau(tableau, n, d + n, leaving, d + v)
    for i in range(d + n):
        tableau[leaving, i] = tableau[last, i]
    for j in range(last):
        tableau[j, d + v] = tableau[j, d + last]
    for i in range(d):
        vertices[v, i] = vertices[last, i]
    basic[leaving], log_w[v] = basic[last], log_w[last]
    return last


@jit_internal
def rebuild_tableau(
    tableau: FloatArray,
    basic: IndexArray,
    vertices: FloatArray,
    log_w: FloatArray,
    n: int,
    log_h: FloatArray,
) -> int:
    """Recompute the tableau, discarding the rounding error of earlier pivots. Return the size."""
    size = cast_to_int64(0)
    for v in range(n):
        for i in range(len(log_h)):
            vertices[size, i] = vertices[v, i]
        log_w[size] = log_w[v]
        size = add_vertex(tableau, basic, vertices, size, log_h)
    return size


@jit_internal
def update_basis(
    tableau: FloatArray,
    basic: IndexArray,
    n: int,
    log_h: FloatArray,
    weighted: FloatArray,
    scratch: FloatArray,
) -> int:
    """Pivot until the items of largest curvature are basic. Return the number of pivots.

    Also set weighted[j, i] = T[j, i] h[i] / h[basic[j]].
    """
    d, pivot_count = len(log_h), 0
    for i in range(d):  # h = scratch[0] * exp(LOG_BAND_WIDTH * scratch[1])
        scratch[1, i] = np.rint(log_h[i] / LOG_BAND_WIDTH)
        scratch[0, i] = math.exp(
            min(max(log_h[i] - LOG_BAND_WIDTH * scratch[1, i], -LOG_BAND_WIDTH), LOG_BAND_WIDTH)
        )
    for _ in range(d + 1):
        previous_count = pivot_count
        for j in range(1, n):
            unit, band = 1 / scratch[0, basic[j]], scratch[1, basic[j]]
            violation_count = 0
            for i in range(d):
                band_difference = scratch[1, i] - band
                ratio = (
                    1.0
                    if band_difference == 0
                    else _BAND_RATIO
                    if band_difference > 0
                    else 1 / _BAND_RATIO
                )
                ratio = (
                    ratio * _BAND_RATIO
                    if band_difference > 1
                    else 0.0
                    if band_difference < -1
                    else ratio
                )
                weighted[j, i] = tableau[j, i] * (scratch[0, i] * unit * ratio)
                violation_count += tableau[j, i] * weighted[j, i] > PIVOT_THRESHOLD
            if violation_count:
                pivot_count += 1
                _pivot_on_max_curvature(tableau, basic, n, j, log_h)
        if pivot_count == previous_count:
            break
    return pivot_count
