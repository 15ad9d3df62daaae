"""Continuation for negentropy projections onto flows, which scale y by one factor per node.

The projection has log x_e = theta_e + p[head e] - p[tail e], for the node potentials p that
conserve flow. Paths and matchings each supply a locally convergent method for p. This module
extends it to any theta, by tracking the solution from a small multiple of theta up to theta itself.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from combband._jit.decorators import jit_internal
from combband._utils.typing import FloatArray, IndexArray
from combband.solvers.primitives.double_double import add_compensated, add_with_error

FINAL_TOLERANCE = 2e-13  # a final step this short leaves an error far below the guarantee
_MAX_WARM_IMBALANCE = 4.0  # the largest log-ratio at which to try without continuation
_SCALE_GROWTH = 3.0
_MAX_STAGES = 200


class ScalingState(NamedTuple):
    """log x and the node potentials p as double-double arrays, so that long steps stay accurate."""

    log_x: FloatArray
    p: FloatArray
    rounding_error: FloatArray  # one element: a bound on the equivalent perturbation of any theta_e


@jit_internal
def apply_potential_step(
    point: ScalingState, tails: IndexArray, heads: IndexArray, step: FloatArray
) -> float:
    """Add `step` to p, and return the largest change in any log x_e."""
    log_x = point.log_x
    change = rounding_error = step_norm = 0.0
    for v in range(len(step)):
        add_compensated(point.p, v, step[v])
        step_norm += abs(step[v])
    for e in range(len(tails) if step_norm else 0):
        difference, difference_error = add_with_error(
            step[np.uint64(heads[e])], -step[np.uint64(tails[e])]
        )
        high, carry = add_with_error(log_x[0, e], difference)
        low, first_error = add_with_error(log_x[1, e], difference_error)
        low, second_error = add_with_error(low, carry)
        log_x[0, e], log_x[1, e] = add_with_error(high, low)
        change = max(change, abs(difference))
        rounding_error = max(rounding_error, abs(first_error) + abs(second_error))
    point.rounding_error[0] += rounding_error
    return change if math.isfinite(step_norm) else math.inf


@jit_internal
def _reset_state(
    point: ScalingState, theta: FloatArray, scale: float, rounding_error: float
) -> None:
    for e in range(theta.shape[1]):
        point.log_x[0, e], point.log_x[1, e] = scale * theta[0, e], scale * theta[1, e]
    for v in range(point.p.shape[1]):
        point.p[0, v] = point.p[1, v] = 0.0
    point.rounding_error[0] = rounding_error


def build_continuation_solver(
    compute_initial_potentials: Callable[[Any, FloatArray, FloatArray], float],
    solve_stage: Callable[[Any, ScalingState, FloatArray, float, float], float],
    initial_spread: float = 8.0,
    stage_tolerance: float = 0.3,
) -> Callable[[Any, FloatArray, FloatArray], tuple[ScalingState, float]]:
    """Build a solver for a network type that has arrays `tails` and `heads`.

    `compute_initial_potentials(network, theta, step)` writes potentials that cancel any large shift
    to which the projection is invariant, and returns the remaining spread of theta.

    `solve_stage(network, point, guess, max_imbalance, tolerance)` applies the step `guess` and
    iterates until its step is within `tolerance`. It returns the error, or inf if it fails or its
    initial imbalance exceeds `max_imbalance`.

    The first stage has spread `initial_spread`, and all but the last use `stage_tolerance`.
    """

    @jit_internal
    def solve_by_continuation(
        network: Any, theta: FloatArray, p: FloatArray
    ) -> tuple[ScalingState, float]:
        """Return the solution and its error. `p` holds initial potentials, and is updated."""
        d, n = len(theta), len(p)
        point = ScalingState(np.empty((2, d)), np.empty((2, n)), np.empty(1))
        reduced_theta, guess = np.zeros((2, d)), np.zeros(n)
        for e in range(d):
            reduced_theta[0, e] = theta[e]
        # Warm starts: an OSMD step is nearly feasible with p = 0, and an FTRL step with the last p.
        for _ in range(2):
            _reset_state(point, reduced_theta, 1.0, 0.0)
            error = (
                solve_stage(network, point, guess, _MAX_WARM_IMBALANCE, FINAL_TOLERANCE)
                + point.rounding_error[0]
            )
            has_guess = False
            for v in range(n):
                guess[v], p[v] = p[v], point.p[0, v]
                has_guess |= guess[v] != 0
            if error < 10 * FINAL_TOLERANCE:
                return point, error
            if not has_guess:
                break

        _reset_state(point, reduced_theta, 1.0, 0.0)
        spread = 0.0
        for _ in range(20):  # each pass cancels 16 digits of a shift
            spread = compute_initial_potentials(network, point.log_x[0], guess)
            if not apply_potential_step(point, network.tails, network.heads, guess) > 1e9:
                break
        rounding_error, solved_p, secant = point.rounding_error[0], np.zeros(n), np.zeros(n)
        for e in range(d):
            reduced_theta[0, e], reduced_theta[1, e] = point.log_x[0, e], point.log_x[1, e]
        for v in range(n):
            p[v] = point.p[0, v]

        # Secant predictor: p is nearly linear in `scale` when that is large.
        solved_scale, scale, growth = 0.0, min(1.0, initial_spread / spread), _SCALE_GROWTH
        for _ in range(_MAX_STAGES):
            for v in range(n):
                guess[v] = solved_p[v] + (scale - solved_scale) * secant[v]
            _reset_state(point, reduced_theta, scale, rounding_error)
            error = solve_stage(
                network, point, guess, math.inf, FINAL_TOLERANCE if scale == 1 else stage_tolerance
            )
            if error < math.inf:
                for v in range(n):
                    secant[v] = (point.p[0, v] - solved_p[v]) / (scale - solved_scale)
                    solved_p[v] = point.p[0, v]
                if scale == 1:
                    break
                solved_scale, growth = scale, growth**1.5
            else:
                growth = math.sqrt(scale / solved_scale) if solved_scale else growth
            scale = min(1.0, solved_scale * growth) if solved_scale else scale / 4
            error = math.inf
        for v in range(n):
            p[v] += solved_p[v]
        return point, error + point.rounding_error[0]

    return solve_by_continuation
