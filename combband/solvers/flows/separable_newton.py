"""Projection onto flows under any separable potential, by Newton's method with continuation.

The unknown of an arc is u = log x, or log(x / (1 - x)) if the potential has a barrier at 1. An arc
whose flow may be 0 gets a log barrier -mu log x with negligible mu: those are the slack arcs of a
ranking, and all arcs if the potential is not essentially smooth. A potential that is smooth at 1 is
extended quadratically beyond it, since the constraints already imply x <= 1.

No single step length suits every scale, so each arc limits its own step. A tree arc is determined
by its fundamental cut, and its step is linear in x. A non-tree arc is determined by its fundamental
cycle, and its step is linear in f'(x).
"""

import math
from typing import NamedTuple

import numpy as np

from combband._jit.compiled_potential import BARRIER_EPSILON, CompiledPotential, evaluate_formula
from combband._jit.decorators import cast_to_int64, jit_internal
from combband._jit.indirect_call import jit_indirect
from combband._utils.typing import FloatArray
from combband.solvers.flows.laplacian_elimination import get_power_of_two
from combband.solvers.flows.newton_direction import ArcState, FlowNetwork, compute_newton_direction
from combband.solvers.primitives.curvilinear_step import compute_log_growth

_LOG_MU = -62.0  # an arc at a degenerate zero has flow sqrt(mu) = 3e-14
_LOG_MIN_RESISTANCE = math.log(1e-14)  # times 1 / x; slows Newton, same solution
_LOG_BARRIER_CUTOFF = 42.0  # 1 - x affects other arcs as gamma (1 - x)^power, down to e^-42
_GRADIENT_TOLERANCE = 1e-12  # rounding error of a slack arc's gradient, relative to its cycle's
_LOG_RANGE = 706.0
_MAX_LOG_DECREASE = 15.0  # in one step of log x
_FINAL_TOLERANCE, _STAGE_TOLERANCE = 1e-14, 0.25  # bounds on the squared step
_WARM_STEPS, _MAX_STEPS = 20, 120
_MAX_NONUNIFORM_STAGES, _MAX_STAGES = 12, 100
_INITIAL_SPREAD, _SCALE_GROWTH = 4.0, 3.0


class FlowIterate(NamedTuple):
    """The solver's state. u[0] is NaN until it holds a warm start."""

    u: FloatArray
    log_x: FloatArray
    local_power: FloatArray  # f'(x) behaves locally like x^-local_power
    arcs: ArcState


def allocate_flow_iterate(network: FlowNetwork) -> FlowIterate:
    """Return a state for `network` with no warm start."""
    d = len(network.tails)
    u, log_x, local_power, log_mass, gradient, log_resistance, *outputs = np.full((9, d), math.nan)
    full, in_tree = np.zeros((2, d), np.uint8)
    arcs = ArcState(log_mass, full, gradient, log_resistance, in_tree, *outputs)
    return FlowIterate(u, log_x, local_power, arcs)


@jit_internal
def _add_logarithms(a: float, b: float) -> float:
    return max(a, b) + (math.log1p(math.exp(-abs(a - b))) if abs(a - b) < 40 else 0.0)


@jit_internal
def _linearise_objective(
    item_count: int, potential: CompiledPotential, gamma: float, log_mu: float, point: FlowIterate
) -> None:
    u, arcs, power = point.u, point.arcs, potential[2]
    max_logit = (_LOG_BARRIER_CUTOFF + math.log(max(gamma, 1.0))) / abs(power)
    for e in range(len(u)):
        may_vanish = e >= item_count or power < 0
        # Keep the gradient finite. If the solution is below this bound, the stage fails to
        # converge.
        if may_vanish or power > 0:
            u[e] = max(u[e], log_mu - _LOG_RANGE if may_vanish else -_LOG_RANGE / max(power, 1.0))
        t = log_mass = u[e] = min(u[e], max_logit if gamma and e < item_count else 0.5)
        gradient, log_h, is_complement, local_power = 0.0, _LOG_MIN_RESISTANCE - t, False, power
        if e < item_count:
            if gamma:
                t, is_complement = -_add_logarithms(0.0, -u[e]), u[e] > 0
                log_mass = t - u[e] if is_complement else t
            x = math.exp(min(t, 0.0))
            gradient, log_h = (
                evaluate_formula(potential[0], x, min(t, 0.0)),
                evaluate_formula(potential[1], x, min(t, 0.0)),
            )
            if t > 0:
                gradient += math.exp(log_h) * math.expm1(t)
            if is_complement:  # undo the regularisation of the barrier
                log_regularised = math.log(BARRIER_EPSILON - math.expm1(t))
                gradient += gamma * (log_regularised - log_mass)
                log_h = _add_logarithms(
                    log_h, math.log(gamma * BARRIER_EPSILON) - log_mass - log_regularised
                )
        if may_vanish:
            gradient -= math.exp(log_mu - t)
            local_power = 1.0 if log_mu - 2 * t > log_h else 0.0
            log_h = _add_logarithms(log_h, log_mu - 2 * t)
        point.log_x[e], point.local_power[e], arcs.is_complement[e] = t, local_power, is_complement
        arcs.log_mass[e], arcs.slope[e], arcs.log_resistance[e] = log_mass, gradient, log_h


@jit_internal
def _compute_log_step(change: float, local_power: float, is_linear: bool) -> float:
    """Return the step in log x whose first-order value is `change`."""
    if is_linear and change > -0.9:
        return math.log1p(change)
    if is_linear:
        return math.log(0.1) + max(compute_log_growth(change + 0.9, max(local_power, 0.5)), -10.0)
    threshold = 0.8 / max(local_power, 0.5)  # just short of f'(x) = 0, where x diverges
    if change < threshold:
        return max(compute_log_growth(change, local_power), -_MAX_LOG_DECREASE)
    return compute_log_growth(threshold, local_power) + math.log1p(change - threshold)


@jit_internal
def _update_slack_arc(
    e: int, unit: float, log_mu: float, squared_step: float, point: FlowIterate
) -> float:
    """Update a non-tree slack arc, whose gradient is measured relative to `unit`.

    Its flow may need to change by hundreds of orders of magnitude, so it is set directly: to match
    its new gradient, or to the value at which it enters the tree. Return the squared step, or 0 if
    its flow is zero to within rounding.
    """
    gradient = point.arcs.slope[e] + point.arcs.gradient_step[e]
    bottleneck = point.arcs.bottleneck[e]
    log_entry_flow = max(_LOG_MIN_RESISTANCE - bottleneck, (log_mu - bottleneck) / 2)
    log_closed_flow = min(
        log_mu - math.log(max(-gradient, _GRADIENT_TOLERANCE * unit)), log_entry_flow
    )
    if squared_step > 1 or abs(gradient) < _GRADIENT_TOLERANCE * unit:
        point.u[e] = (
            log_closed_flow
            if gradient < _GRADIENT_TOLERANCE * unit
            else max(point.u[e], log_entry_flow)
        )
    # The effect on the tree of its flow in the Newton system, or of its new flow.
    residual_flow = (
        math.exp(max(point.log_x[e] + math.log1p(squared_step) / 2, log_closed_flow) + bottleneck)
        / unit
    )
    if (
        gradient < _GRADIENT_TOLERANCE * unit
        and log_closed_flow < log_entry_flow
        and residual_flow < _GRADIENT_TOLERANCE / 10
    ):
        return 0.0
    return squared_step


@jit_internal
def _apply_newton_step(
    item_count: int, power: float, gamma: float, log_mu: float, point: FlowIterate
) -> tuple[float, float]:
    """Update `point`. Return the largest squared step, and the residual of the stopping rule."""
    u, arcs = point.u, point.arcs
    max_squared_step = residual = 0.0
    for e in range(len(u)):
        t, gradient_step, is_linear = point.log_x[e], arcs.gradient_step[e], arcs.in_tree[e] != 0
        if math.isnan(gradient_step):
            return math.inf, math.inf
        rate = math.exp(min(-arcs.log_resistance[e] - t, 700.0))
        change = min(max(gradient_step * rate, -1e150), 1e150)
        u[e] += _compute_log_step(change, point.local_power[e], is_linear)
        squared_step = change * change
        unit = 1.0
        if e >= item_count and not is_linear:
            unit = max(arcs.max_gradient[e], 1.0) if power > 0 else 1.0
            squared_step = _update_slack_arc(e, unit, log_mu, squared_step, point)
        if gamma and e < item_count:
            log_z = arcs.log_mass[e] if arcs.is_complement[e] else math.log1p(-math.exp(t))
            complement_change = min(
                max(-gradient_step * math.exp(-arcs.log_resistance[e] - log_z), -1e150), 1e150
            )
            u[e] -= _compute_log_step(
                complement_change, 0.0, is_linear or not arcs.is_complement[e]
            )
            influence = max(gamma, 1.0) * math.exp(-abs(power) * max(min(u[e], -log_z), 0))
            squared_step = max(
                squared_step, complement_change * complement_change * min(influence, 1.0)
            )

        # Measure an arc that may vanish by its effect, unless it is entering or leaving the
        # support.
        error = squared_step
        if e >= item_count:
            error = min(error, abs(gradient_step) / unit) if squared_step < 0.1 else error
        elif power < 0:
            x = math.exp(t)
            error = (
                error * x
                if squared_step < 0.1
                else min(error, abs(change) * x + max(gradient_step, 0.0))
            )
        max_squared_step = max(max_squared_step, squared_step)
        residual = max(residual, error)
    return max_squared_step, residual


@jit_indirect
def _solve_stage(
    network: FlowNetwork,
    theta: FloatArray,
    potential: CompiledPotential,
    gamma: float,
    scale: float,
    max_steps: int,
    point: FlowIterate,
) -> float:
    """Solve one continuation stage by Newton's method. Return its residual, or inf."""
    item_count, power, initial_min_u = network.item_count, potential[2], 0.0
    for e in range(item_count if 0 <= power < 1 else 0):
        initial_min_u = min(initial_min_u, point.u[e])
    log_mu = scale * _LOG_MU + (1 - power) * initial_min_u  # far below x^2 f''(x) on every item
    for _ in range(max_steps):
        _linearise_objective(item_count, potential, gamma, log_mu, point)
        compute_newton_direction(network, theta, point.arcs)
        max_squared_step, residual = _apply_newton_step(item_count, power, gamma, log_mu, point)
        if max_squared_step == math.inf:
            break
        if scale < 1 and max_squared_step < _STAGE_TOLERANCE:
            return 0.0
        if residual <= _FINAL_TOLERANCE:
            min_u = 0.0
            for e in range(len(theta)):
                u = point.u[e]
                point.log_x[e] = (
                    -_add_logarithms(0.0, -u) if gamma and e < item_count else min(u, 0.0)
                )
                min_u = min(min_u, u if e < item_count and power >= 0 else 0.0)
            if log_mu - (1 - min(power, 1.0)) * min_u < scale * _LOG_MU / 1.5:
                return residual
            log_mu = scale * _LOG_MU + (1 - power) * min_u
    return math.inf


@jit_internal
def _solve_by_continuation(
    network: FlowNetwork,
    theta: FloatArray,
    potential: CompiledPotential,
    gamma: float,
    is_uniform: bool,
    point: FlowIterate,
) -> float:
    """Solve for theta scaled down to about 1, and then for larger scales up to theta itself.

    Solving for y^scale makes u nearly linear in `scale`, so each stage predicts the next. With
    `is_uniform`, theta is scaled by one power of 2, which takes more steps but preserves ties.
    """
    u, d, item_count, power = point.u, len(theta), network.item_count, potential[2]
    magnitude, stage_theta, solved_u, secant = np.empty(d), np.empty(d), np.empty(d), np.empty(d)
    max_magnitude = 0.0
    for e in range(d):
        magnitude[e] = math.log1p(abs(theta[e])) if power else abs(theta[e])
        max_magnitude = max(max_magnitude, magnitude[e])
        solved_u[e], secant[e] = math.log(len(network.supply) / (2 * d)), 0.0
    spread = max(
        max_magnitude / (abs(power) if power else 1.0), -_LOG_MU / 4 * (item_count < d or power < 0)
    )
    solved_scale, scale, growth = 0.0, min(1.0, _INITIAL_SPREAD / spread), _SCALE_GROWTH
    for _ in range(_MAX_STAGES if is_uniform else _MAX_NONUNIFORM_STAGES):
        factor = (
            get_power_of_two(int((scale - 1) * max_magnitude / math.log(2))) if power else scale
        )
        for e in range(d):
            u[e] = solved_u[e] + (scale - solved_scale) * secant[e]
            stage_theta[e] = factor * theta[e]
            if power and scale < 1 and not is_uniform:
                stage_theta[e] = math.copysign(math.expm1(scale * magnitude[e]), theta[e])
        error = _solve_stage(
            network, stage_theta, potential, gamma, scale, cast_to_int64(_MAX_STEPS), point
        )
        if error < math.inf and scale == 1:
            return error
        if error < math.inf:
            for e in range(d):
                secant[e] = (u[e] - solved_u[e]) / (scale - solved_scale) if solved_scale else 0.0
                solved_u[e] = u[e]
            solved_scale, growth = scale, min(growth**1.5, _SCALE_GROWTH)
        elif solved_scale and scale < 1.001 * solved_scale:
            break
        else:
            growth = math.sqrt(scale / solved_scale) if solved_scale else growth
        scale = min(1.0, solved_scale * growth) if solved_scale else scale / 4
    return math.inf


@jit_indirect
def project_onto_flows(
    network: FlowNetwork,
    theta: FloatArray,
    potential: CompiledPotential,
    gamma: float,
    point: FlowIterate,
) -> float:
    """Minimise F(x) - <theta, x>, with one theta per arc. Return the residual, or inf.

    `gamma` is the weight of the potential's barrier. The solution is written to `point.log_x`.
    """
    error = math.inf
    if not math.isnan(point.u[0]):
        error = _solve_stage(
            network, theta, potential, gamma, 1.0, cast_to_int64(_WARM_STEPS), point
        )
    for attempt in range(2):
        if error == math.inf:
            error = _solve_by_continuation(network, theta, potential, gamma, attempt > 0, point)
    return error
