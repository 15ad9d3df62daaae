"""Turn a float64 projection onto flows into the start of the witness search. Nothing is trusted."""

import math
from collections.abc import Callable
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from combband._utils.typing import BallArray, FloatArray
from combband.certification.ball_arrays import compute_exp_midpoints
from combband.certification.enclosure import Enclosure
from combband.certification.flows.constraints import FlowConstraints
from combband.certification.flows.integer_newton import solve_integer_newton
from combband.certification.flows.spanning_forest import MaxSpanningForest
from combband.certification.flows.witness_search import (
    compute_equivalent_log_flows,
    search_flow_witness,
    set_flow_precision,
)
from combband.potentials import LOG_BARRIER, TSALLIS, Potential
from combband.solvers.flows.matching_newton import ZERO_POTENTIAL_THRESHOLD
from combband.solvers.flows.separable_newton import FlowIterate

_MAX_ABS_THETA = 1e305
_MAX_THETA_RATIO = 1e4
_MAX_REDUCTIONS = 24  # each cancels 16 digits of theta


class FlowSolver(FlowConstraints, Protocol):
    """A flow polytope with a float64 solver."""

    def solve_separable(self, potential: Potential, theta: FloatArray, point: FlowIterate) -> float:
        """Project, starting from `point` and updating it; return the solver's residual."""

    def find_competing_arcs(self, e: int) -> NDArray[np.bool_]:
        """Return a mask of arcs whose total flow is 1 - x[e]."""


def certify_flow_projection(
    flows: FlowSolver,
    potential: Potential,
    theta: Callable[[], BallArray],
    log_x: FloatArray,
    entropic_potentials: FloatArray | None,
    create_point: Callable[[], FlowIterate],
    digits: int,
) -> Enclosure | None:
    """Return rigorous bounds on the projection, or None if no witness is found.

    Under negentropy, `log_x` and `entropic_potentials` are the solver's converged result. If the
    latter is None, the problem is solved again from `create_point()`.
    """
    n = len(flows.supply)
    set_flow_precision(theta(), 0.0, digits)
    if entropic_potentials is not None:
        roots = [
            v
            for v in range(flows.first_capped_node, n)
            if entropic_potentials[v] >= ZERO_POTENTIAL_THRESHOLD
        ]
        u = derivatives = log_x
        forest = MaxSpanningForest(flows, log_x, roots or [n - 1])
    elif result := _solve_with_reduced_costs(flows, potential, theta(), create_point()):
        forest, point = result
        rows = point.log_x, point.u, point.arcs.slope
        log_x, u, derivatives = (row[: len(flows.tails)] for row in rows)
        # The solver stops short of a tiny 1 - x, which is the flow on the competing arcs.
        for e in np.flatnonzero(
            (u > 30) & (potential.barrier > 0) & potential.is_legendre_at_zero
        ).tolist():
            correction = -np.logaddexp.reduce(log_x[flows.find_competing_arcs(e)]) - u[e]
            u[e], derivatives[e] = (
                u[e] + correction,
                derivatives[e] + potential.barrier * correction,
            )
    elif potential in (TSALLIS, LOG_BARRIER):
        forest, p = solve_integer_newton(flows, potential.power, theta())
        set_flow_precision(theta(), forest.log_x.min(), digits)
        return search_flow_witness(
            potential, theta(), forest, p, compute_exp_midpoints(forest.log_x), digits
        )
    else:
        return None
    set_flow_precision(theta(), log_x.min(), digits)
    theta_balls, odds = theta(), compute_exp_midpoints(u)
    x = np.array([v.mid() for v in (odds / (1 + odds) if potential.barrier else odds)])
    p = forest.compute_potentials(derivatives - theta_balls)
    return search_flow_witness(potential, theta_balls, forest, p, x, digits)


def _solve_with_reduced_costs(
    flows: FlowSolver, potential: Potential, theta: BallArray, point: FlowIterate
) -> tuple[MaxSpanningForest, FlowIterate] | None:
    """Solve in floats, after cancelling exactly what potentials can of theta."""
    d, n = len(theta), len(flows.supply)
    p = np.zeros(n, object)
    for _ in range(_MAX_REDUCTIONS):
        reduced = np.append(theta + p[flows.heads] - p[flows.tails], p[flows.first_capped_node :])
        float_theta = reduced.astype(float)
        error = flows.solve_separable(
            potential, float_theta.clip(-_MAX_ABS_THETA, _MAX_ABS_THETA), point
        )
        if error == math.inf:
            break
        roots = (flows.first_capped_node + np.flatnonzero(point.arcs.in_tree[d:])).tolist()
        log_flows = compute_equivalent_log_flows(potential, -point.arcs.log_resistance[:d])
        forest = MaxSpanningForest(flows, log_flows, roots or [n - 1], max(potential.power, 0.0))
        # Where theta is far above the slopes of the tree, its rounding may have changed the flow.
        is_in_tree = point.arcs.in_tree > 0
        slope_scale = 1 + np.abs(point.arcs.slope[is_in_tree])
        if all(np.abs(float_theta[is_in_tree]) / _MAX_THETA_RATIO <= slope_scale):
            is_clipped = (
                potential.is_legendre_at_zero and np.abs(float_theta).max() > _MAX_ABS_THETA
            )
            return None if is_clipped else (forest, point)
        p = forest.compute_potentials(-theta)
    return None
