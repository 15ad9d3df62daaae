"""Refine the node potentials of a flow in high precision, until the checker accepts them.

Nothing here is trusted. Each Newton step is computed in floats, and gains about 40 bits.
"""

import math
from typing import Any

import numpy as np
from flint import arb, ctx

from combband._utils.typing import BallArray, FloatArray
from combband.certification.ball_arrays import ZERO, get_midpoints
from combband.certification.enclosure import Enclosure
from combband.certification.flows import checker
from combband.certification.flows.spanning_forest import MaxSpanningForest
from combband.certification.gradient_inverse import (
    compute_error_scale,
    compute_log_conductance,
    evaluate_gradient,
    invert_gradient,
)
from combband.certification.working_precision import set_working_precision
from combband.potentials import Potential
from combband.prover.kernel.precision import use_precision

_EMPTY_ARC_LOG_CONDUCTANCE = (
    -100.0
)  # the log conductance of an empty arc: it only keeps the equations regular
_REFACTOR_THRESHOLD = 1e-9  # a change in conductance that would slow Newton's method


def set_flow_precision(theta: BallArray, min_log_x: float, digits: int) -> None:
    """Set a precision that covers cancellation in theta, and between 1 and the smallest flow."""
    log_max_theta = float(np.abs(theta).max().upper().max(1).log())
    set_working_precision(4 * digits + 192 + (log_max_theta - min_log_x) / math.log(2), digits)


def compute_equivalent_log_flows(potential: Potential, log_conductances: FloatArray) -> FloatArray:
    """Return the log x at which a pure power has these conductances, for `MaxSpanningForest`."""
    power = max(potential.power, 0.0)
    return (log_conductances + math.log(power or 1.0)) / (1 + power)


def search_flow_witness(
    potential: Potential,
    theta: BallArray,
    forest: MaxSpanningForest,
    p: BallArray,
    x: BallArray,
    digits: int,
) -> Enclosure | None:
    """Return rigorous bounds, or None if Newton's method from p and its flow x finds no witness."""
    flows, power = forest.flows, max(potential.power, 0.0)
    capped_nodes, tolerance = (
        list(range(flows.first_capped_node, len(p))),
        arb(10) ** -digits / (8 * len(p)),
    )
    activation_margin, is_first_iteration = arb(1e-9), True
    for _ in range(60 + 4 * len(capped_nodes) + ctx.prec // 20):
        forest, p = _clamp_column_potentials(forest, get_midpoints(p))
        s = get_midpoints(theta + p[flows.heads] - p[flows.tails])
        if potential.inverse and power and not all(s < 0):
            break
        x, previous_x = invert_gradient(potential, s, x), x
        if not all(value.is_finite() for value in x):
            break
        error_scale = compute_error_scale(potential, x)
        flow, log_flows = x, forest.log_x
        if (
            is_first_iteration
            or not potential.is_legendre_at_zero
            or any(np.abs(x - previous_x) > _REFACTOR_THRESHOLD * error_scale)
        ):
            flow, log_flows = _linearise_flow(potential, s, x, activation_margin)
            is_first_iteration = False
        if np.abs(log_flows - forest.log_x).max() > _REFACTOR_THRESHOLD:
            forest = MaxSpanningForest(flows, log_flows, forest.roots, power)
        forest, excess = _release_overflowing_roots(forest, flow, error_scale)

        max_imbalance = _compute_max_imbalance(forest, excess, error_scale)
        if max_imbalance < tolerance and (
            bounds := checker.verify_flow_witness(potential, theta, forest, p, x, digits)
        ):
            return bounds
        if not potential.barrier and not max_imbalance < 1e6:
            break
        activation_margin = min(activation_margin, (1e3 * max_imbalance).mid())
        # Correcting the rounding error of a small cut would perturb the large cuts by far more.
        excess[np.abs(excess) < get_midpoints(error_scale).min() * tolerance / 2**64] = ZERO
        p = p + _correct_step_near_barrier(potential, forest, x, forest.compute_newton_step(excess))
    return None


def _clamp_column_potentials(
    forest: MaxSpanningForest, p: BallArray
) -> tuple[MaxSpanningForest, BallArray]:
    """Make a root of each column whose potential exceeds 0, shifting its subtree with it."""
    flows = forest.flows
    differences, capped_nodes = (
        p[flows.heads] - p[flows.tails],
        range(flows.first_capped_node, len(p)),
    )
    while capped_nodes and p[highest := max(capped_nodes, key=p.__getitem__)] > 0:
        forest = forest.replace_roots(sorted([*forest.roots, highest]))
        p = get_midpoints(forest.compute_potentials(differences))
    return forest, p


def _linearise_flow(
    potential: Potential, s: BallArray, x: BallArray, activation_margin: Any
) -> tuple[BallArray, FloatArray]:
    """Return the flow and its equivalent logs. A nearly active arc gets a negative flow."""
    with use_precision(ctx.prec if potential.barrier else 64):
        log_g = compute_log_conductance(potential, x).astype(float)
    if potential.is_legendre_at_zero:
        return x, compute_equivalent_log_flows(potential, log_g)
    deficit = get_midpoints(
        np.minimum(get_midpoints(s - evaluate_gradient(potential, np.array([ZERO]))), ZERO)
    )
    is_empty = deficit < -activation_margin
    return np.where(is_empty, x, x + deficit * np.exp(log_g)), np.where(
        is_empty, _EMPTY_ARC_LOG_CONDUCTANCE, log_g
    )


def _compute_max_imbalance(
    forest: MaxSpanningForest, excess: BallArray, error_scale: BallArray
) -> Any:
    return max(
        (abs(excess[v] / error_scale[e]).upper() for v, e in forest.parent_arc.items()),
        default=ZERO,
    )


def _release_overflowing_roots(
    forest: MaxSpanningForest, x: BallArray, error_scale: BallArray
) -> tuple[MaxSpanningForest, BallArray]:
    """Remove each root whose overflow exceeds what the other imbalances can explain.

    Those change each arc between two trees by a fraction of its error scale, and all such arcs by
    at most their sum.
    """
    flows, excess = forest.flows, forest.compute_subtree_excess(x)
    while len(forest.roots) > 1 and any(excess[forest.roots] > 0):
        root, relative_error = (
            forest.find_node_roots(),
            len(excess) * _compute_max_imbalance(forest, excess, error_scale),
        )
        joins_trees, boundary_scale = (
            root[flows.tails] != root[flows.heads],
            np.full(len(excess), ZERO),
        )
        for ends in flows.tails, flows.heads:
            np.add.at(boundary_scale, root[ends[joins_trees]], error_scale[joins_trees])
        error_bound = 4 * np.minimum(
            get_midpoints(relative_error * boundary_scale),
            get_midpoints(np.abs(excess[forest.non_root_nodes]).sum()),
        )
        if not (overflowing_roots := [v for v in forest.roots if excess[v] > error_bound[v]]):
            break
        forest = forest.replace_roots([v for v in forest.roots if v != overflowing_roots[0]])
        excess = forest.compute_subtree_excess(x)
    return forest, excess


def _correct_step_near_barrier(
    potential: Potential, forest: MaxSpanningForest, x: BallArray, step: BallArray
) -> BallArray:
    """Make 1 - x, rather than its logarithm, linear on the tree arcs close to a barrier."""
    if not potential.barrier:
        return step
    gamma, flows = arb(potential.barrier), forest.flows
    differences = get_midpoints(step[flows.heads] - step[flows.tails])
    for e in forest.parent_arc.values():
        if x[e] > 1 - 1e-6:
            differences[e] = -gamma * max((1 - differences[e] / gamma).mid(), arb(1e-11)).log()
    return forest.compute_potentials(differences)
