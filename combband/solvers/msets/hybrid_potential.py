"""Projection onto m-sets for the unregularised potential -sqrt(x) + gamma (1 - x) log(1 - x).

With r = 1 / (2 sqrt x) and w = -log(1 - x), f'(x) = gamma w - r - gamma. An item is stored as a
`parameter`: r if x <= 1/2, and otherwise -w. So both x and 1 - x have small relative error, and the
multiplier can equate the mass of the small items with the deficit of the large ones.
"""

import math
from typing import NamedTuple

from combband._jit.decorators import jit_internal
from combband._jit.indirect_call import jit_indirect
from combband._utils.typing import FloatArray
from combband.solvers.primitives.double_double import EPS, add_with_error
from combband.solvers.primitives.sorting import select_kth_smallest

_HALF_R, _HALF_W = math.sqrt(0.5), math.log(2)  # at x = 1/2
_MAX_LOG_ODDS = 700.0  # 1 - x underflows slightly above this
_MAX_STEPS = 1000  # a few suffice, unless gamma is hundreds of orders of magnitude from 1


@jit_internal
def invert_hybrid_gradient(target: float, gamma: float, guess: float) -> tuple[float, float, float]:
    """Solve gamma w - r = target. Return the parameter, min(x, 1 - x), and d(log x) / d(target).

    The equation is concave in both r and w, so Newton's iterates increase monotonically after the
    first step. A later decrease is rounding error, and ends the iteration.
    """
    if target <= gamma * _HALF_W - _HALF_R:
        lower_bound = max(-target, _HALF_R)
        # Gamma w is below the rounding error.
        if lower_bound * lower_bound * lower_bound > 1e16 * gamma + 1e16:
            return lower_bound, 0.25 / lower_bound / lower_bound, 2 / lower_bound
        r = max(guess, lower_bound)
        for iteration in range(_MAX_STEPS):
            lower_bound = r if iteration else lower_bound
            sqrt_x = 0.5 / r
            x = sqrt_x * sqrt_x
            cross_derivative = 4 * gamma * x * sqrt_x / (1 - x)
            previous = r
            r = max(
                (cross_derivative * r - gamma * math.log1p(-x) - target) / (1 + cross_derivative),
                lower_bound,
            )
            if abs(r - previous) <= 4e-9 * r:
                return r, 0.25 / r / r, 4 * sqrt_x / (1 + cross_derivative)
    else:
        lower_bound = max((target + 0.5) / gamma, _HALF_W)
        if lower_bound > _MAX_LOG_ODDS + 45:
            return -lower_bound, 0.0, 0.0
        w = max(-guess, lower_bound)
        for iteration in range(_MAX_STEPS):
            lower_bound = w if iteration else lower_bound
            complement = math.exp(-w)
            r = 0.5 / math.sqrt(1 - complement)
            cross_derivative = 2 * r * r * r * complement
            previous = w
            w = max((cross_derivative * w + r + target) / (gamma + cross_derivative), lower_bound)
            if abs(w - previous) <= 1e-8:
                return (
                    -w,
                    complement * (1 + previous - w),
                    4 * r * r * complement / (gamma + cross_derivative),
                )
    return guess, math.nan, math.nan


class _MassBalance(NamedTuple):
    """The constraint residual sum x - m = supply - demand, with no cancellation in either term."""

    supply: float
    demand: float
    supply_rate: float  # absolute derivatives in the multiplier
    demand_rate: float
    mass_error: float  # rounding error of supply - demand
    error: float  # largest rounding error of a log x
    max_rate: float  # largest d(log x) / d(multiplier)


@jit_internal
def _compute_mass_balance(
    theta: FloatArray,
    m: int,
    gamma: float,
    reference: float,
    multiplier: float,
    parameters: FloatArray,
) -> _MassBalance:
    """Solve each item for the target theta - reference + multiplier, and sum the masses."""
    small_mass = large_deficit = small_compensation = large_compensation = supply_rate = (
        demand_rate
    ) = mass_error = error = max_rate = 0.0
    surplus, shared_magnitude = -m, abs(reference) + abs(multiplier) + 1 + gamma
    for i in range(len(theta)):
        parameters[i], mass, rate = invert_hybrid_gradient(
            theta[i] - reference + multiplier, gamma, parameters[i]
        )
        if parameters[i] > 0:
            small_mass, carry = add_with_error(small_mass, mass)
            inverse_curvature = rate * mass
            small_compensation = small_compensation + carry
            supply_rate = supply_rate + inverse_curvature
        else:
            large_deficit, carry = add_with_error(large_deficit, mass)
            inverse_curvature = rate * (1 - mass)
            large_compensation = large_compensation + carry
            demand_rate = demand_rate + inverse_curvature
            surplus = surplus + 1
        target_error = 2 * EPS * (abs(theta[i]) + shared_magnitude)
        mass_error = mass_error + target_error * inverse_curvature
        error = max(error, target_error * rate)
        max_rate = max(max_rate, rate)
    supply = small_mass + small_compensation + max(surplus, 0)
    demand = large_deficit + large_compensation + max(-surplus, 0)
    return _MassBalance(
        supply, demand, supply_rate, demand_rate, mass_error + 4 * EPS * supply, error, max_rate
    )


@jit_internal
def _compute_initial_log_odds(
    theta: FloatArray, m: int, reference: float, parameters: FloatArray
) -> float:
    """Return the reference item's log odds from the previous call, or else those of m / d."""
    reference_parameter = 0.0
    for i in range(len(theta)):
        reference_parameter = parameters[i] if theta[i] == reference else reference_parameter
    if reference_parameter == 0:
        return math.log(m / max(len(theta) - m, 1))
    return (
        -math.log(4 * reference_parameter * reference_parameter - 1)
        if reference_parameter > 0
        else math.log(math.expm1(min(-reference_parameter, _MAX_LOG_ODDS)))
    )


@jit_indirect
def project_msets_hybrid(
    theta: FloatArray,
    m: int,
    at_most: bool,
    gamma: float,
    parameters: FloatArray,
    log_x: FloatArray,
) -> tuple[float, float]:
    """Project, starting from earlier `parameters` or zeros. Return the estimated (gap, error).

    The unknown is the log odds z of the m-th largest item, in which log(supply / demand) is nearly
    linear.
    """
    d = len(theta)
    reference, low, high = select_kth_smallest(theta, d - m), -math.log(d + 1), _MAX_LOG_ODDS + 1
    z = max(_compute_initial_log_odds(theta, m, reference, parameters), low)
    step, overflow_error, may_be_slack, is_slack = math.inf, 0.0, at_most, False
    for _ in range(200):
        x, w = 1 / (1 + math.exp(-z)), math.log1p(math.exp(z))
        r = 0.5 / math.sqrt(x)
        if may_be_slack and gamma * w - r - gamma >= reference:  # multiplier >= 0
            masses = _compute_mass_balance(theta, m, gamma, 0.0, gamma, parameters)
            may_be_slack = False
            is_slack = not masses.supply > masses.demand  # NaN counts as slack
            if is_slack:
                break
        masses = _compute_mass_balance(theta, m, gamma, reference, gamma * w - r, parameters)
        supply, demand = masses.supply, masses.demand
        if z == _MAX_LOG_ODDS and supply < demand:
            overflow_error = 2 * _MAX_LOG_ODDS * gamma  # bounds the multiplier, as x >= 1e-620
            break
        derivative = (masses.supply_rate / supply + masses.demand_rate / demand) * (
            gamma * x + r * (1 - x) / 2
        )
        previous, step = step, math.log(demand / supply) / derivative if supply else math.inf
        if abs(step) <= 8 * EPS * max(abs(z), 1.0) or abs(previous) <= 1e-9:
            break
        low, high = (z, high) if supply < demand else (low, z)
        guess = min(z + step, _MAX_LOG_ODDS)
        if not low < guess < high:
            guess = min(math.sinh((math.asinh(low) + math.asinh(high)) / 2), _MAX_LOG_ODDS)
        step, z = guess - z, guess

    for i in range(d):
        parameter = parameters[i]
        if parameter > 0:
            log_x[i] = -2 * math.log(2 * parameter)
        else:
            log_x[i] = math.log1p(-math.exp(parameter)) if parameter > -_MAX_LOG_ODDS - 45 else 0.0
    excess = masses.supply - masses.demand
    inverse_curvature = masses.supply_rate + masses.demand_rate
    if is_slack and excess < -masses.mass_error:
        return 0.0, masses.error + 4 * EPS
    multiplier_error = overflow_error or (abs(excess) + masses.mass_error) / inverse_curvature
    # The first-order estimate is invalid far from the root.
    if not (overflow_error or abs(excess) + masses.mass_error <= 0.01 * masses.supply):
        multiplier_error = math.inf
    return abs(
        excess
    ) * multiplier_error / 2, masses.error + masses.max_rate * multiplier_error + 4 * EPS
