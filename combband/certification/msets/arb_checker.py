"""A certificate for m-sets whose cost is linear in d.

The projection is x_i(s) = the solution of f'(x) = theta_i + s, clipped to [0, 1], at a Lagrange
multiplier s where the total is m. Each x_i(s) increases with s. So if the total is at most m at one
multiplier and at least m at a higher one, each coordinate lies between its values at the two. For
AtMost, s <= 0 as well. Only `certify_msets_projection`, `_compute_excess` and
`_enclose_clipped_inverse` are trusted; the other functions supply approximations to them.
"""

import math
from collections.abc import Callable

import numpy as np
from flint import arb, ctx

from combband._jit.compiled_potential import compile_potential
from combband._utils.typing import BallArray
from combband.certification.ball_arrays import ONE, ZERO, compute_logarithms, get_midpoints
from combband.certification.enclosure import Enclosure
from combband.certification.gradient_inverse import evaluate_gradient, invert_gradient
from combband.certification.working_precision import set_working_precision
from combband.potentials import NEGENTROPY, Potential
from combband.solvers.msets.capped_simplex import project_msets_entropic, project_msets_separable

_clip_lower_bounds = np.frompyfunc(lambda ball: min(max(ball.lower(), ZERO), ONE), 1, 1)
_clip_upper_bounds = np.frompyfunc(lambda ball: min(max(ball.upper(), ZERO), ONE), 1, 1)


def certify_msets_projection(
    d: int, m: int, at_most: bool, potential: Potential, theta: Callable[[], BallArray], digits: int
) -> Enclosure | None:
    """Return rigorous bounds on the projection, or None if the search was too inaccurate."""
    theta_bits = float(max(abs(t).upper() for t in theta()).max(1).log()) / math.log(2)
    # Beside a barrier, 1 - x may be as small as the other coordinates, and must be resolved.
    barrier_bits = theta_bits / (potential.power or 1) if potential.barrier else 0.0
    set_working_precision(3.4 * digits + 192 + theta_bits + barrier_bits, digits)
    resolution, tolerance = arb(2) ** (int(theta_bits) + 48 - ctx.prec), arb(10) ** -digits
    theta_balls = theta()
    lower = upper = np.full(d, ONE)
    if at_most:
        lower, upper = _enclose_clipped_inverse(
            potential, theta_balls, _solve_in_float64(d, True, potential, theta_balls), resolution
        )
    if not _compute_excess(upper, m) <= 0:
        offset = theta_balls - sorted(get_midpoints(theta_balls))[-m]
        multiplier, width, x = _find_multiplier(
            m, potential, get_midpoints(offset), resolution, tolerance
        )
        low = _enclose_clipped_inverse(
            potential, offset + (multiplier - width).mid(), x, resolution
        )
        high = _enclose_clipped_inverse(
            potential, offset + (multiplier + width).mid(), x, resolution
        )
        if not _compute_excess(low[1], m) <= 0 <= _compute_excess(high[0], m):
            return None
        lower, upper = np.minimum(lower, low[0]), np.minimum(upper, high[1])
    if not all(
        upper - lower <= (tolerance * lower if potential.is_legendre_at_zero else tolerance)
    ):
        return None
    return Enclosure(lower, upper, ZERO)  # the projection itself lies between, and has no gap


def _compute_excess(x: BallArray, m: int) -> arb:
    """Return sum x - m, without rounding tiny entries away against the 1s."""
    is_one = x == 1
    return x[~is_one].sum() + (int(is_one.sum()) - m)


def _enclose_clipped_inverse(
    potential: Potential, target: BallArray, initial_x: BallArray, resolution: arb
) -> tuple[BallArray, BallArray]:
    """Return exact bounds on the solution of f'(x) = target, clipped to [0, 1]."""
    is_capped = np.zeros(len(target), bool)
    if not potential.barrier:
        is_capped = target >= evaluate_gradient(potential, np.array([ONE]))[0]
    if potential.inverse is not None:
        x = potential.inverse(target[~is_capped])
        lower, upper = np.full((2, len(target)), ONE)
        lower[~is_capped], upper[~is_capped] = _clip_lower_bounds(x), _clip_upper_bounds(x)
        return lower, upper
    x = _approximate_clipped_inverse(potential, get_midpoints(target), initial_x, resolution)
    radius = 4 * resolution * (x if potential.is_legendre_at_zero else 1)
    lower, upper = _clip_lower_bounds(x - radius), _clip_upper_bounds(x + radius)
    lower[~(evaluate_gradient(potential, lower) <= target)] = ZERO
    upper[~(evaluate_gradient(potential, upper) >= target)] = ONE
    lower[is_capped] = ONE
    return lower, upper


def _find_multiplier(
    m: int, potential: Potential, offset: BallArray, resolution: arb, tolerance: arb
) -> tuple[arb, arb, BallArray]:
    """Return the multiplier at which x sums to m, a radius around it, and x (Newton's method)."""
    pivot_index, x = int(np.argmax(offset == 0)), _solve_in_float64(m, False, potential, offset)
    multiplier, width = evaluate_gradient(potential, x[[pivot_index]])[0].mid(), tolerance
    for _ in range(64):
        x = _approximate_clipped_inverse(
            potential, get_midpoints(offset + multiplier), x, resolution
        )
        is_interior = ((x > 0) & (x < 1)) | (offset == 0)
        inverse_curvature = np.exp(
            -potential.log_curvature(x[is_interior], compute_logarithms(x[is_interior]))
        )
        max_sensitivity = get_midpoints(
            inverse_curvature / x[is_interior]
            if potential.is_legendre_at_zero
            else inverse_curvature
        ).max()
        width = (tolerance / (16 * max_sensitivity.max(1))).mid()
        step = (m - x.sum()) / inverse_curvature.sum()
        if potential.barrier and not abs(step) < 0.01 * min(potential.barrier, 1):
            # 1 - x is exponential in multiplier / gamma, so equate the logs of the two sides.
            is_large = x > 0.5
            surplus = int(is_large.sum()) - m
            small_total, large_deficit = (
                x[~is_large].sum() + max(surplus, 0),
                (1 - x[is_large]).sum() - min(surplus, 0),
            )
            step = (large_deficit / small_total).log() / (
                inverse_curvature[~is_large[is_interior]].sum() / small_total
                + inverse_curvature[is_large[is_interior]].sum() / large_deficit
            )
        multiplier = (multiplier + step).mid()
        if not abs(step).mid() > width / 4:
            break
    return multiplier, width, x


def _approximate_clipped_inverse(
    potential: Potential, target: BallArray, x: BallArray, resolution: arb
) -> BallArray:
    """Solve f'(x) = target approximately in [0, 1], starting from `x`."""
    if potential.inverse is not None:
        return _enclose_clipped_inverse(potential, target, x, resolution)[0]
    return invert_gradient(potential, target, x, resolution)


def _solve_in_float64(m: int, at_most: bool, potential: Potential, theta: BallArray) -> BallArray:
    """Return the compiled solver's projection as exact numbers."""
    log_x, float_theta = np.zeros(len(theta)), np.clip(theta.astype(float), -1e300, 1e300)
    if potential is NEGENTROPY:
        project_msets_entropic(float_theta, m, at_most, log_x)
    else:
        float_theta = np.maximum(float_theta, -1e150) if 0 < potential.power < 1 else float_theta
        project_msets_separable(
            float_theta,
            m,
            at_most,
            compile_potential(potential),
            potential.inverse is not None,
            log_x,
        )
    max_log_x = -(2.0**-60) if potential.barrier else 0.0
    return get_midpoints(np.exp(np.array([arb(min(t, max_log_x)) for t in log_x.tolist()])))
