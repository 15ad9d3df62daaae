"""Water-filling: minimise F(x) - <theta, x> on a set of edges, subject to x(edges) = rank.

The solution has f'(x_e) = theta_e + multiplier. Each solver returns a residual, which is
inf if it did not converge, and is not an error bound.
"""

import math

import numpy as np
from numpy.typing import NDArray

from combband._jit.compiled_potential import BARRIER_EPSILON, CompiledPotential, evaluate_formula
from combband._jit.decorators import cast_to_int64, jit_cached, jit_internal
from combband._utils.typing import FloatArray, IndexArray
from combband.solvers.msets.hybrid_potential import invert_hybrid_gradient
from combband.solvers.primitives.double_double import EPS, add_compensated
from combband.solvers.primitives.gradient_inverse import (
    LOG_HALF,
    MAX_LOG_X,
    MIN_LOG_X,
    STEP_TOLERANCE,
    invert_gradient,
)
from combband.solvers.primitives.sorting import select_kth_smallest

# Each number is real + imag: a multiple of `quantum`, whose sums are exact, and a remainder.
type SplitArray = NDArray[np.complex128]

_MAX_STEPS = 200
_INEXACT_STEPS = 12  # outer iterations that take only one inner Newton step per edge


@jit_internal
def solve_water_filling_power(
    theta: FloatArray, edges: IndexArray, rank: int, power: float, x: FloatArray, log_x: FloatArray
) -> float:
    """Solve with no upper bound on x_e. Return the relative residual of the total.

    `power` selects negentropy (0), the Euclidean potential (-1), or f'(x) = -x^-power.
    """
    max_edge, total = edges[0], np.empty((2, 1))
    for e in edges:
        max_edge = e if theta[e] > theta[max_edge] else max_edge
    # Newton's method on `multiplier`, which determines x[max_edge]; monotone from x = rank.
    multiplier, derivative = math.pow(rank, -power), 0.0
    for _ in range(_MAX_STEPS):
        total[0, 0] = total[1, 0] = derivative = 0.0
        for e in edges:
            gap = theta[max_edge] - theta[e]
            if power < 0:
                x[e] = max(multiplier - gap, 0.0)
                derivative += x[e] > 0
            else:
                log_x[e] = -math.log(multiplier + gap) / power if power else -gap
                x[e] = math.exp(log_x[e])
                derivative += x[e] / (multiplier + gap)
            add_compensated(total, cast_to_int64(0), x[e])
        mass_ratio = total[0, 0] / rank
        if power == 0 or mass_ratio < 1 + 1e-14:
            break
        multiplier += (
            rank - total[0, 0] if power < 0 else total[0, 0] * (mass_ratio**power - 1)
        ) / derivative
    mass_ratio = total[0, 0] / rank
    shift = math.log(mass_ratio)
    for e in edges:
        x[e] /= mass_ratio
        log_x[e] = min(math.log(x[e]) if power < 0 else log_x[e] - shift, 0.0)
    return float(abs(power * (mass_ratio - 1))) if math.isfinite(shift) else math.inf


@jit_cached
def solve_water_filling(
    theta: FloatArray,
    edges: IndexArray,
    rank: int,
    potential: CompiledPotential,
    barrier: float,
    is_hybrid: bool,
    quantum: float,
    x: SplitArray,
    log_x: FloatArray,
) -> float:
    """Solve for any potential, with x <= 1, starting from `log_x`. Return the residual.

    With a barrier at 1, tiny x_e may depend on the sum of tiny 1 - x_e. So x is written as a
    `SplitArray`, whose total equals `rank` to about 2^-52 * quantum. `is_hybrid` requires the
    hybrid potential, whose dedicated inverse is several times faster than the generic one.
    """
    gradient, is_essentially_smooth, k = potential[0], potential[2] >= 0, len(edges)
    has_breakpoints, work = not (barrier and is_essentially_smooth), np.zeros((5, k))
    offset = work[0]
    rates = work[1]
    inverse_curvatures = work[2]
    parameters = work[3]
    masses = work[4]
    for i in range(k):
        offset[i] = theta[edges[i]]
    reference, reference_index = (
        select_kth_smallest(offset, k - rank),
        0,
    )  # this edge has x >= 1 / k
    for i in range(k):
        reference_index = i if offset[i] == reference else reference_index
        offset[i] -= reference
    min_log_x = MIN_LOG_X if potential[2] > 0 else -math.inf
    min_reference_log_x = -math.log(k + 1)
    low = evaluate_formula(gradient, 1 / (k + 1), min_reference_log_x)
    high = ceiling = evaluate_formula(gradient, 1.0, MAX_LOG_X) + barrier * math.log1p(
        BARRIER_EPSILON / -MAX_LOG_X
    )
    t = log_x[edges[reference_index]]
    t = t if min_reference_log_x < t < -1e-9 else math.log(rank / (k + 1))
    multiplier = evaluate_formula(gradient, math.exp(t), t)
    step = 0.0
    mass_resolution = 2 * EPS * quantum * rank
    converged = False
    for e in edges:
        log_x[e] = log_x[e] if MIN_LOG_X < log_x[e] < 0 else t
    for iteration in range(_MAX_STEPS):
        # The constraint holds when the sum of the small x equals the sum of 1 - x of the large.
        small_mass = large_deficit = small_derivative = large_derivative = max_rate = 0.0
        max_steps = 1 if iteration < _INEXACT_STEPS else _MAX_STEPS
        surplus = -rank
        all_inverted = True
        for i in range(k):
            target, e = offset[i] + multiplier, edges[i]
            if target > ceiling:
                mass, rate, is_large = 0.0, 0.0, True
            elif is_hybrid:
                parameters[i], mass, rate = invert_hybrid_gradient(
                    target + barrier, barrier, parameters[i]
                )
                is_large = parameters[i] < 0
            else:
                t, rate, is_inverted = invert_gradient(
                    potential, barrier, target, min(log_x[e], MAX_LOG_X), max_steps
                )
                log_x[e], all_inverted, is_large = t, all_inverted and is_inverted, t > LOG_HALF
                mass = -math.expm1(t) if is_large else math.exp(t)
                rate = rate if t > -math.inf else 0.0
            rates[i], masses[i] = rate, -mass if is_large else mass  # x - round(x)
            inverse_curvatures[i] = inverse_curvature = rate * (
                1.0 if not is_essentially_smooth else 1 - mass if is_large else mass
            )
            if is_large:
                surplus = surplus + 1
                large_deficit = large_deficit + mass
                large_derivative = large_derivative + inverse_curvature
                max_rate = max(
                    max_rate,
                    inverse_curvature / max(mass, -MAX_LOG_X) if barrier else inverse_curvature,
                )
            else:
                small_mass = small_mass + mass
                small_derivative = small_derivative + inverse_curvature
                max_rate = max(max_rate, rate)
        small_mass, large_deficit = small_mass + max(surplus, 0), large_deficit - min(surplus, 0)
        step = (large_deficit - small_mass) / (small_derivative + large_derivative)
        # 1 - x is exponential in the multiplier.
        if barrier and (is_essentially_smooth or small_derivative < large_derivative):
            small_mass = max(small_mass, mass_resolution / 2)
            step = math.log(large_deficit / small_mass) / (
                small_derivative / small_mass + large_derivative / large_deficit
            )
        step = 0.0 if abs(large_deficit - small_mass) <= mass_resolution else step
        # The last step is first-order, which is inaccurate across a breakpoint at 0 or 1.
        converged = all_inverted and abs(step) * max_rate <= (
            1e-13 if has_breakpoints and max_steps == 1 else STEP_TOLERANCE
        )
        if converged:
            break
        if all_inverted:
            low, high = (multiplier, high) if large_deficit > small_mass else (low, multiplier)
        multiplier = min(multiplier + step, ceiling)
        if not (low < multiplier < high or multiplier == high == ceiling):
            multiplier = (low + high) / 2

    excess = complex(-rank)
    for i in range(k):
        e = edges[i]
        is_large, mass = math.copysign(1.0, masses[i]) < 0, masses[i] + inverse_curvatures[i] * step
        if is_large:
            t = min(math.log1p(mass), MAX_LOG_X) if rates[i] else 0.0
        elif is_hybrid or not is_essentially_smooth:
            t = math.log(max(mass, 0.0))
        else:  # x may underflow
            t = log_x[e] + rates[i] * step
        coarse = quantum * np.rint(mass / quantum)
        x[e], log_x[e] = complex(is_large + coarse, mass - coarse), t
        excess += x[e]
        converged &= t > min_log_x or not is_essentially_smooth
    correction = (excess.real + excess.imag) / (small_derivative + large_derivative)
    for i in range(k):
        x[edges[i]] -= 1j * correction * inverse_curvatures[i]
    # Without a breakpoint, the last Newton step leaves about its square.
    residual = abs(step) * max_rate
    if not (converged and math.isfinite(correction + residual)):
        return math.inf
    return residual if has_breakpoints else residual * residual
