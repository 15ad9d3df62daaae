"""The inverse of a potential's derivative f', in ball arithmetic.

A potential with an inverse is defined for every x > 0. Any other that is smooth at 1 is extended
past it as a parabola. Only `evaluate_gradient` and `enclose_inverse_gradient` are trusted.
"""

import numpy as np
from flint import arb, ctx

from combband._utils.typing import BallArray
from combband.certification.ball_arrays import (
    ONE,
    ZERO,
    compute_logarithms,
    get_lower_bounds,
    get_midpoints,
    get_upper_bounds,
)
from combband.potentials import Potential
from combband.prover.kernel.precision import use_precision


def evaluate_gradient(potential: Potential, x: BallArray) -> BallArray:
    """Return f' at exact points. It is NaN where f has none, so that no comparison holds."""
    clipped_x = x if potential.inverse or potential.barrier else np.minimum(x, ONE)
    derivatives = potential.slope(clipped_x, compute_logarithms(clipped_x))
    if clipped_x is not x and not all(x <= 1):
        with use_precision(53):  # so that every call has the same parabola
            curvature_at_one = np.exp(potential.log_curvature(np.array([ONE]), np.array([ZERO])))[
                0
            ].upper()
        derivatives = derivatives + curvature_at_one * (x - clipped_x)
    return np.where((x < 0) | ((x >= 1) & bool(potential.barrier)), arb("nan"), derivatives)


def compute_log_conductance(potential: Potential, x: BallArray) -> BallArray:
    """Return -log f''."""
    clipped_x = x if potential.inverse else np.minimum(x, ONE)
    return -potential.log_curvature(clipped_x, compute_logarithms(clipped_x))


def invert_gradient(
    potential: Potential, target: BallArray, x: BallArray, resolution: arb | None = None
) -> BallArray:
    """Return exact points at which f' is nearly `target`, or 0 if f'(0) is above it.

    A potential with no inverse takes Newton steps from `x`, until each is under 1e-9 of the error
    scale. Given a `resolution`, the iterates are clipped to [0, 1] and converge to that tolerance,
    which is relative if f'(0) = -inf.
    """
    if potential.inverse is not None:
        return np.maximum(get_midpoints(potential.inverse(target)), ZERO)
    for _ in range(64):
        dx = get_midpoints(
            (target - evaluate_gradient(potential, x))
            * np.exp(compute_log_conductance(potential, x))
        )
        steps, previous_x = zip(x, dx, strict=True), x
        x = np.array([take_curvilinear_step(potential, *step, resolution) for step in steps])
        if resolution is None:
            tolerance = 1e-9 * compute_error_scale(potential, x)
        else:
            x = np.minimum(x, (1 - resolution).mid() if potential.barrier else ONE)
            tolerance = resolution * (x if potential.is_legendre_at_zero else 1)
        if not any(np.abs(x - previous_x) > tolerance):
            break
    return x


def compute_error_scale(potential: Potential, x: BallArray) -> BallArray:
    """Return the scale of errors: x if f'(0) = -inf, else 1; at most 1 - x with a barrier."""
    scale = x if potential.is_legendre_at_zero else np.full(len(x), ONE)
    return np.minimum(scale, get_midpoints(1 - x)) if potential.barrier else scale


def take_curvilinear_step(
    potential: Potential, x: arb, dx: arb, resolution: arb | None = None
) -> arb:
    """Return x after a Newton step dx, along a curve that is exact for a power or a logarithm."""
    power = potential.power
    if potential.barrier and x > 0.5:
        exponent = min((-dx / (1 - x)).mid(), arb(ctx.prec))
        return max((1 - (1 - x) * exponent.exp()).mid(), arb(0.4))
    if power < 0 or x > 0.5:
        new_x = max((x + dx).mid(), x / 2 if potential.is_legendre_at_zero else ZERO)
    elif power == 0:
        new_x = x * min((dx / x).mid(), arb(2**62)).exp()
    else:
        min_base = arb(1e-9) if resolution is None else resolution
        new_x = x * max((1 - power * dx / x).mid(), min_base) ** (-1 / arb(power))
    return new_x.mid() if x > 0.5 else min(new_x.mid(), arb(0.6))


def enclose_inverse_gradient(potential: Potential, target: BallArray, x: BallArray) -> BallArray:
    """Return balls around the solutions of f' = `target`, or NaN where `x` is too inaccurate."""
    if potential.inverse is not None:
        is_valid = (target < 0) | (potential.power <= 0)
        balls = np.array([ball.max(0) for ball in potential.inverse(target)])
        return np.where(is_valid, balls, arb("nan"))
    residual = target - evaluate_gradient(potential, x)
    residual = np.where((x == 0) & (residual < 0), ZERO, np.abs(residual))
    radius = get_upper_bounds(
        4 * residual * np.exp(compute_log_conductance(potential, x)) + x * arb(2) ** (8 - ctx.prec)
    )
    low, high = np.maximum(get_lower_bounds(x - radius), ZERO), get_upper_bounds(x + radius)
    is_valid = ((low == 0) | (evaluate_gradient(potential, low) <= target)) & (
        evaluate_gradient(potential, high) >= target
    )
    return np.where(is_valid, [a.union(b) for a, b in zip(low, high, strict=True)], arb("nan"))
