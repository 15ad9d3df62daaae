"""The inverse of any potential's f' in float64, by a safeguarded Newton method in log x."""

import math

from combband._jit.compiled_potential import BARRIER_EPSILON, CompiledPotential, evaluate_formula
from combband._jit.decorators import jit_internal
from combband.solvers.primitives.curvilinear_step import compute_log_growth
from combband.solvers.primitives.double_double import EPS

STEP_TOLERANCE = 1e-8  # the next Newton step would be about the square of this
MAX_LOG_X = -1e-40  # a larger solution is returned as log x = 0
MIN_LOG_X = -708.0
LOG_HALF = -math.log(2)


@jit_internal
def _compute_inverse_step(
    potential: CompiledPotential, barrier: float, target: float, t: float
) -> tuple[float, float, float]:
    """Take a Newton step from log x = t for f'(x) = target. Return (next t, residual, rate).

    The rate is dx / d target, divided by x if the potential is essentially smooth. The step is
    curvilinear, and exact where f' is a power of x or the logarithm of 1 - x.
    """
    gradient, log_curvature, power = potential
    x = math.exp(t)
    residual = target - evaluate_formula(gradient, x, t)
    rate = math.exp(-evaluate_formula(log_curvature, x, t) - (t if power >= 0 else 0.0))
    if abs(residual) <= 2 * EPS * abs(target):
        residual = 0.0
    if barrier and t > LOG_HALF:
        z, scale = -math.expm1(t), x if power >= 0 else 1.0
        residual -= barrier * math.log1p(BARRIER_EPSILON / z)  # undo the regularisation
        rate /= 1 + rate * scale * barrier * BARRIER_EPSILON / (z * (z + BARRIER_EPSILON))
        next_t = math.log1p(-min(z * math.exp(-residual * rate * scale / z), 0.6))
        return min(next_t, MAX_LOG_X), residual, rate
    if power < 0:
        next_t = math.log(max(x + residual * rate, 0.0))
    elif power * residual * rate < 0.999:
        next_t = max(
            t + compute_log_growth(residual * rate, power), MIN_LOG_X if power else -math.inf
        )
    else:  # the local model is invalid for a step this long
        next_t = t / 8
    return min(next_t, -0.5 if barrier else MAX_LOG_X), residual, rate


@jit_internal
def invert_gradient(
    potential: CompiledPotential, barrier: float, target: float, t: float, max_steps: int
) -> tuple[float, float, bool]:
    """Solve f'(x) = target from log x = t. Return log x, the rate, and whether it converged.

    With a positive `barrier`, the regularisation of that term of the potential is undone.
    """
    low, high, rate = -math.inf, 0.0, 0.0
    for _ in range(max_steps):
        next_t, residual, rate = _compute_inverse_step(potential, barrier, target, t)
        if next_t == t or abs(next_t - t) <= STEP_TOLERANCE * min(1.0, -t):
            return next_t, rate, True
        low, high = (t, high) if residual > 0 else (low, t)
        if low > -math.inf and high < 0 and not low < next_t < high:
            next_t = -math.sqrt(low * high)
        t = next_t
    return t, rate, False
