"""Sinkhorn's algorithm with Anderson acceleration, and an a posteriori error bound.

The scaled matrix is X[i, j] = scale[i] x[i, j] scale[n + j]. A sweep normalises each row, and then
each column, except the columns of a ranking whose scale has reached its cap. Near the solution it
multiplies the error in the columns' log scales by P = X'X, the transition matrix of a Markov chain.
"""

import math

import numpy as np

from combband._jit.decorators import cast_to_int64, jit_internal, jit_reassociate
from combband._jit.indirect_call import jit_indirect
from combband._utils.typing import FloatArray
from combband.solvers.flows.matching_newton import SAFE_RANGE, exponentiate_matrix
from combband.solvers.primitives.linalg import (
    add_row_to_vector,
    compute_row_dot_product,
    solve_in_place,
)
from combband.solvers.primitives.vectorised_exp import compute_vectorised_exp

_SUM_ROUNDING = 4e-16  # rounding error of a column sum
_BLOCK_SIZE = 32  # blockwise summation keeps that error independent of the row count
_CACHE_LINE_FLOATS = 8  # float64 values per cache line
_ANDERSON_DEPTH = 5  # sweeps that Anderson's method extrapolates from
_MIN_SWEEPS = 8
_EXTRAPOLATION_THRESHOLD = 0.5  # extrapolate once no scale changes by more than this
_MIXING_THRESHOLD = 0.2  # accept a column of P^t at this fraction of its limit
_VECTOR, _SUMS, _BLOCK_SUMS = range(3)  # the rows of the work space


@jit_internal
def _allocate_aligned_matrix(row_count: int, column_count: int) -> FloatArray:
    """Return an uninitialised matrix, zero-padded so that each row starts on a cache line."""
    width = -(-column_count // _CACHE_LINE_FLOATS) * _CACHE_LINE_FLOATS
    buffer = np.empty(row_count * width + _CACHE_LINE_FLOATS)
    offset = -(np.int64(buffer.ctypes.data) // 8) % _CACHE_LINE_FLOATS
    matrix = buffer[offset : offset + row_count * width].reshape(row_count, width)
    for i in range(row_count):
        for j in range(column_count, width):
            matrix[i, j] = 0.0
    return matrix


@jit_reassociate
def _run_sweep(x: FloatArray, scale: FloatArray, work: FloatArray, rescale: int) -> None:
    """Sum x[i] <x[i], vector> scale[i]^2 over the rows, normalising them first if `rescale`."""
    n, width = x.shape
    for j in range(width):
        work[_SUMS, j] = work[_BLOCK_SUMS, j] = 0.0
    for i in range(n):
        total = 0.0
        for j in range(width):
            total += x[i, j] * work[_VECTOR, j]
        if rescale:
            scale[i] = 1 / total
        weight = scale[i] if rescale else scale[i] * total * scale[i]
        for j in range(width):
            work[_BLOCK_SUMS, j] += weight * x[i, j]
        for j in range(width if (n - 1 - i) % _BLOCK_SIZE == 0 else 0):
            work[_SUMS, j], work[_BLOCK_SUMS, j] = work[_SUMS, j] + work[_BLOCK_SUMS, j], 0.0


@jit_internal
def _compute_anderson_step(
    residual: FloatArray,
    residual_changes: FloatArray,
    iterate_changes: FloatArray,
    count: int,
    system: FloatArray,
    step: FloatArray,
) -> None:
    """Write the step that minimises the residual in a linear model of the last `count` steps.

    Step a changed the residual by residual_changes[a], and the sweep's output by
    iterate_changes[a].
    """
    for a in range(count):
        for b in range(a + 1):
            system[a, b] = system[b, a] = compute_row_dot_product(
                residual_changes, a, residual_changes[b], cast_to_int64(0)
            )
        system[a, a] = system[a, a] * (1 + 1e-8) + 1e-300
        system[a, count] = compute_row_dot_product(residual_changes, a, residual, cast_to_int64(0))
    solve_in_place(system, count)
    for j in range(len(step)):
        step[j] = residual[j]
    for a in range(count):
        add_row_to_vector(step, cast_to_int64(0), -system[a, count], iterate_changes, a)


@jit_internal
def _run_sweeps(
    x: FloatArray, scale: FloatArray, cap: FloatArray, work: FloatArray, tolerance: float
) -> float:
    """Sweep while that is cheaper than Newton's method. Return the last change in a scale."""
    n, k = len(x), len(cap)
    residual_changes = np.empty((_ANDERSON_DEPTH, k))
    iterate_changes = np.empty((_ANDERSON_DEPTH, k))
    system = np.empty((_ANDERSON_DEPTH, _ANDERSON_DEPTH + 1))
    residual = np.zeros(k)
    step = np.zeros(k)
    next_scale = np.empty(k)
    budget = 30 + 2 * n  # a step of Newton's method costs about as many sweeps
    change, required_change, history_size = math.inf, 1.0, 0
    for sweep in range(2 * _MIN_SWEEPS + budget):
        for j in range(k):
            work[_VECTOR, j] = scale[n + j]
        _run_sweep(x, scale, work, cast_to_int64(True))
        previous_change, change, slot = change, 0.0, (history_size - 1) % _ANDERSON_DEPTH
        for j in range(k):
            new = next_scale[j] = min(1 / work[_SUMS, j], cap[j])
            approximate_log_ratio = 2 * (new - scale[n + j]) / (new + scale[n + j])
            residual_changes[slot, j] = approximate_log_ratio - residual[j]
            residual[j] = approximate_log_ratio
            iterate_changes[slot, j] = step[j] + residual_changes[slot, j]
        for j in range(k):
            change = change if abs(residual[j]) <= change else abs(residual[j])
        required_change *= tolerance ** (1 / budget) if sweep >= _MIN_SWEEPS else 1.0
        stalled = sweep >= _MIN_SWEEPS and change > 2 * required_change
        done = not change > tolerance or stalled or 0.8 * previous_change < change < 3e-15
        if done or change > _EXTRAPOLATION_THRESHOLD:
            history_size = 0
            for j in range(k):
                scale[n + j] = next_scale[j]
            if done:
                return change
            continue
        _compute_anderson_step(
            residual,
            residual_changes,
            iterate_changes,
            min(history_size, _ANDERSON_DEPTH),
            system,
            step,
        )
        history_size += 1
        for j in range(k):
            # Apply the sweep's step unmodified, so that a capped scale equals its cap exactly.
            extrapolation = min(max(step[j] - residual[j], -1.0), 1.0)
            new = min(next_scale[j] * compute_vectorised_exp(extrapolation), cap[j])
            step[j], scale[n + j] = 2 * (new - scale[n + j]) / (new + scale[n + j]), new
    return math.inf


@jit_internal
def _bound_contraction(
    x: FloatArray, scale: FloatArray, has_slack: FloatArray, work: FloatArray, required_rate: float
) -> float:
    """Bound from below the mean fraction of the error removed per sweep, up to `required_rate`.

    Over t sweeps the fraction is the mass common to all rows of P^t (Doeblin's condition), of which
    a few columns are computed. In a ranking it is the minimum probability that the chain reaches a
    column with slack.
    """
    n, k = len(x), len(has_slack)
    common_mass, max_power, sweep_count = 0.0, 1, 0
    for target in range(k if n == k else 1):
        for j in range(k):
            work[_VECTOR, j] = scale[n + j] * (j == target if n == k else has_slack[j])
        min_probability = 0.0
        for t in range(1, 5 + n - sweep_count):
            _run_sweep(x, scale, work, cast_to_int64(False))
            min_probability, max_power, sweep_count = 1.0, max(max_power, t), sweep_count + 1
            for j in range(k):
                probability = 1.0 if has_slack[j] else work[_SUMS, j] * scale[n + j]
                min_probability = min(min_probability, probability)
                work[_VECTOR, j] = probability * scale[n + j]
            if common_mass + min_probability >= required_rate * max_power or (
                n == k and min_probability * n > _MIXING_THRESHOLD
            ):
                break
        common_mass += min_probability
        # Also stop if the remaining sweeps cannot reach `required_rate`, even at the limit of P^t.
        if (
            not 0
            < required_rate * max_power - common_mass
            < (4 + n - sweep_count) / (n * max_power)
        ):
            break
    return common_mass / max_power


@jit_indirect
def run_sinkhorn(
    log_x: FloatArray, p: FloatArray, n: int, step: FloatArray, tolerance: float
) -> float:
    """Write a step from the potentials `p` of an n-row matrix. Return a bound on its error.

    The bound is only as sharp as `tolerance` requires. If it is inf, `step` is still a warm start.
    """
    k = len(p) - n
    x, work = _allocate_aligned_matrix(n, k), _allocate_aligned_matrix(cast_to_int64(3), k)
    scale, cap, has_slack = np.empty(n + k), np.empty(k), np.empty(k)
    exponentiate_matrix(log_x, 0.0, x)
    for v in range(n + k):
        scale[v], step[v] = 1.0, 0.0
    for j in range(k):
        cap[j] = math.exp(-p[n + j]) if n < k else math.inf
    change = _run_sweeps(x, scale, cap, work, tolerance / 2000)
    for v in range(n + k):
        if not SAFE_RANGE**-0.5 < scale[v] < SAFE_RANGE**0.5:
            return math.inf
    max_step = 0.0
    for v in range(n + k):
        step[v] = math.log(scale[v]) * (-1 if v < n else 1)
        max_step = max(max_step, abs(step[v]))
    residual = 2 * (change + _SUM_ROUNDING)
    if not residual < tolerance / 10:
        return math.inf
    for j in range(k):
        has_slack[j] = work[_SUMS, j] * cap[j] < 1 - 1e-9
    rounding = 4e-16 * max_step  # of two logarithms and their difference
    return (
        residual / _bound_contraction(x, scale, has_slack, work, residual / (tolerance - rounding))
        + rounding
    )
