"""Projection onto the capped simplex: 0 <= x <= 1 with sum x = m, or sum x <= m.

The minimiser of F(x) - <theta, x> has f'(x_i) = theta_i + multiplier, clipped to [0, 1]. The
Lagrange multiplier is computed relative to the m-th largest theta. That item has x >= 1/d, so the
search interval is moderate for any spread of theta, and a common shift of theta cancels before
anything is rounded.
"""

import math

import numpy as np

from combband._jit.compiled_potential import CompiledPotential, evaluate_formula
from combband._jit.decorators import cast_to_int64, jit_cached, jit_internal, jit_reassociate
from combband._jit.indirect_call import jit_indirect
from combband._utils.typing import BitArray, FloatArray
from combband.solvers.primitives.double_double import EPS
from combband.solvers.primitives.gradient_inverse import invert_gradient
from combband.solvers.primitives.sorting import select_kth_smallest

_BLOCK_SIZE = 512  # summing in blocks keeps the rounding of a million terms under 1e-13


@jit_cached
def select_cheapest_items(cost: FloatArray, m: int, at_most: bool, action: BitArray) -> None:
    """Mark the m smallest costs, only negative ones if `at_most`. Ties go to the lower index."""
    threshold, tie_quota = select_kth_smallest(cost, m - 1), m
    for i in range(len(cost)):
        tie_quota -= cost[i] < threshold
    for i in range(len(cost)):
        tied = cost[i] == threshold and tie_quota > 0
        tie_quota -= tied
        action[i] = (cost[i] < threshold or tied) and not (at_most and cost[i] >= 0)


@jit_reassociate
def _sum_below_limit(y: FloatArray, limit: float) -> tuple[int, float]:
    """Return the number of entries at or above `limit`, and the sum of the others."""
    count, total = 0, 0.0
    for block_start in range(0, len(y), _BLOCK_SIZE):
        block_sum = 0.0
        for i in range(np.uint64(block_start), np.uint64(min(block_start + _BLOCK_SIZE, len(y)))):
            count += y[i] >= limit
            block_sum += y[i] if y[i] < limit else 0.0
        total += block_sum
    return count, total


@jit_cached
def project_msets_entropic(
    theta: FloatArray, m: int, at_most: bool, log_x: FloatArray
) -> tuple[float, float]:
    """Project under negentropy, where x = min(1, y / limit). Return (estimated gap, error)."""
    d, max_theta, min_theta = len(theta), -math.inf, math.inf
    for i in range(d):
        max_theta, min_theta = max(max_theta, theta[i]), min(min_theta, theta[i])
    reference = max_theta if max_theta - min_theta < 100 else select_kth_smallest(theta, d - m)
    y = log_x
    for i in range(d):
        y[i] = math.exp(min(theta[i] - reference, 100.0))
    # The total is concave in 1 / limit, so Newton's method is monotone and terminates at the root.
    capped_count, limit = -1, math.inf
    for _ in range(m + 1):
        count, total = _sum_below_limit(y, limit)
        if count <= capped_count or count >= m:
            break
        capped_count, limit = count, total / (m - count)
    multiplier = -math.log(limit)
    if at_most and multiplier > reference:  # the constraint is inactive
        multiplier = reference = 0.0
    for i in range(d):
        log_x[i] = min(theta[i] - reference + multiplier, 0.0)
    # log y is exact if it was given, and under 745 if it was computed.
    error = EPS * (2 * min(max(max_theta, -min_theta), 745.0) + 200)
    return m * error**2 / 2, error


@jit_internal
def _safeguard_guess(guess: float, low: float, high: float) -> float:
    """Return `guess` if inside (low, high), else a bisection point. The ends may be -inf and 0."""
    if low < guess < high:
        return guess
    if low == -math.inf:
        return 2 * high - 1
    return low / 8 if high == 0 else -math.sqrt(low * high)


@jit_internal
def _solve_coordinate(
    potential: CompiledPotential, has_inverse: bool, target: float, t: float
) -> tuple[float, float, float]:
    """Solve f'(x) = target. Return x, its derivative in `target`, and log x.

    The derivative is relative for an essentially smooth potential. With `has_inverse`, log x is not
    computed, and t is returned unchanged.
    """
    power = potential[2]
    if not has_inverse:
        t, rate, _ = invert_gradient(
            potential, 0.0, target, t if -math.inf < t < 0 else -1.0, cast_to_int64(200)
        )
        return math.exp(t), rate, t
    if power < 0:
        return target, 1.0, t
    r = -1 / target
    return (r, r, t) if power == 1 else (r * r, 2 * r, t)


@jit_internal
def _compute_total_mass(
    theta: FloatArray,
    reference: float,
    multiplier: float,
    potential: CompiledPotential,
    has_inverse: bool,
    log_x: FloatArray,
) -> tuple[int, float, float]:
    """Return the count of items at 1, the sum of the rest, and its derivative in `multiplier`."""
    floor = -math.inf if potential[2] >= 0 else evaluate_formula(potential[0], 0.0, -math.inf)
    ceiling = evaluate_formula(potential[0], 1.0, 0.0)
    capped_count, total, compensation, inverse_curvature = 0, 0.0, 0.0, 0.0
    for i in range(len(theta)):
        target = theta[i] - reference + multiplier
        if target > ceiling:
            capped_count, log_x[i] = capped_count + 1, 0.0
        elif target <= floor:
            log_x[i] = -math.inf
        else:
            x, rate, log_x[i] = _solve_coordinate(
                potential, has_inverse, target, min(max(log_x[i], -700.0), 0.0)
            )
            summed = total + x
            total, compensation = summed, compensation + (x - (summed - total))
            inverse_curvature += rate * x if potential[2] >= 0 else rate
    return capped_count, total + compensation, inverse_curvature


@jit_indirect
def project_msets_separable(
    theta: FloatArray,
    m: int,
    at_most: bool,
    potential: CompiledPotential,
    has_inverse: bool,
    log_x: FloatArray,
) -> tuple[float, float]:
    """Project under any potential, starting from `log_x`. Return the estimated (gap, error).

    `has_inverse` requires the Euclidean, Tsallis or log-barrier potential, for which f' has a
    closed-form inverse.
    """
    gradient, log_curvature, power = potential
    d, reference, multiplier = len(theta), 0.0, 0.0
    capped_count, total, inverse_curvature = m, 1.0, 0.0
    if at_most:
        capped_count, total, inverse_curvature = _compute_total_mass(
            theta, reference, multiplier, potential, has_inverse, log_x
        )
    is_active, reference_index = total > m - capped_count, -1
    if is_active:
        reference = select_kth_smallest(theta, d - m)
        for i in range(d):
            reference_index = i if theta[i] == reference else reference_index
        low, high = -math.log(d + 1), 0.0
        t = _safeguard_guess(log_x[reference_index], low, high)  # log x of the reference item
        for _ in range(200):
            multiplier = evaluate_formula(gradient, math.exp(t), t)
            capped_count, total, inverse_curvature = _compute_total_mass(
                theta, reference, multiplier, potential, has_inverse, log_x
            )
            excess = total - (m - capped_count)
            if abs(excess) <= 4 * EPS * total or high - low <= 2 * EPS * max(-t, 0.01):
                break
            low, high = (low, t) if excess > 0 else (t, high)
            rate = inverse_curvature * math.exp(evaluate_formula(log_curvature, math.exp(t), t) + t)
            guess = t - math.log(total / (m - capped_count)) * total / rate
            t = (
                -EPS / 8
                if high == 0 and guess >= 0 and low < -EPS
                else _safeguard_guess(guess, low, high)
            )

    # Each target has the rounding error of theta. The multiplier's error is a mean of those.
    floor = -math.inf if power >= 0 else evaluate_formula(gradient, 0.0, -math.inf)
    ceiling = evaluate_formula(gradient, 1.0, 0.0)
    error = mass_error = max_rate = 0.0
    for i in range(d):
        target = theta[i] - reference + multiplier
        target_error = (
            0.0
            if i == reference_index
            else EPS * (2 * abs(theta[i]) + abs(reference) + abs(multiplier))
        )
        if floor - target_error <= target <= ceiling + target_error:
            x, rate, _ = _solve_coordinate(
                potential, has_inverse, min(max(target, floor), ceiling), log_x[i]
            )
            if has_inverse:
                log_x[i] = math.log(x)
            mass_error += target_error * rate * (x if power >= 0 else 1.0)
            error, max_rate = max(error, target_error * rate), max(max_rate, rate)
    excess = abs(total - (m - capped_count)) if is_active else 0.0
    # Mass error of a regularised barrier.
    regularisation_error = 0.0 if has_inverse else 4 * EPS * m
    if is_active or m - capped_count - total < regularisation_error:
        multiplier_error = (
            mass_error + excess + 4 * EPS * total + regularisation_error
        ) / inverse_curvature
        # If the multiplier depends on that mass, its error may be as large as log(1 - x).
        error += max_rate * (
            multiplier_error if has_inverse or multiplier_error < 0.01 else 1e3 * multiplier_error
        )
    return excess * excess / (2 * inverse_curvature) if excess else 0.0, error + 4 * EPS
