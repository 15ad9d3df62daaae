"""A cold start for `separable_newton`, by Newton's method on the node potentials in plain floats.

A step costs a fifth of that solver's. It needs f'(0) = -inf, no slack arcs, and a moderate range.
"""

import math

import numpy as np

from combband._jit.compiled_potential import CompiledPotential, evaluate_formula
from combband._jit.decorators import jit_cached
from combband._utils.typing import FloatArray
from combband.solvers.flows.newton_direction import FlowNetwork
from combband.solvers.flows.node_laplacian import cancel_excess, factorise_laplacian
from combband.solvers.primitives.curvilinear_step import compute_log_growth

_MAX_STEPS = 60
_TOLERANCE = 1e-4  # on the relative step, so that about its square remains


@jit_cached
def find_initial_flow(
    network: FlowNetwork,
    theta: FloatArray,
    potential: CompiledPotential,
    gamma: float,
    u: FloatArray,
) -> None:
    """Write to `u` a nearly optimal `FlowIterate.u`, or leave it unchanged on failure."""
    tails, heads, d, n = network.tails, network.heads, len(theta), len(network.supply)
    x, slopes, conductance, dx = np.empty(d), theta.copy(), np.empty(d), np.empty(d)
    links, pivots, step = np.empty(len(network.pattern.neighbours)), np.empty(n), np.empty(n)
    for e in range(d):
        x[e] = min(n / (2 * d), 0.5)
    for _ in range(_MAX_STEPS):
        for v in range(n):
            step[v] = network.supply[v]
        for e in range(d):
            log_x = math.log(x[e])
            conductance[e] = math.exp(-evaluate_formula(potential[1], x[e], log_x))
            dx[e] = conductance[e] * (slopes[e] - evaluate_formula(potential[0], x[e], log_x))
            step[heads[e]] += x[e] + dx[e]
            step[tails[e]] -= x[e] + dx[e]
        factorise_laplacian(network.pattern, conductance, links, pivots)
        cancel_excess(network.pattern, links, pivots, step)
        max_change = 0.0
        for e in range(d):
            difference = step[heads[e]] - step[tails[e]]
            slopes[e] += difference
            increase = dx[e] + conductance[e] * difference
            if not math.isfinite(increase):
                return
            # An increase is linear in x and a decrease in f'(x), which is the shorter step in both.
            max_change = max(max_change, abs(increase) / (min(x[e], 1 - x[e]) if gamma else x[e]))
            if increase < 0:
                x[e] *= math.exp(compute_log_growth(increase / x[e], potential[2]))
            else:
                x[e] += increase / (1 + increase / (1 - x[e])) if gamma else min(increase, 1.0)
        if max_change < _TOLERANCE:
            for e in range(d):
                u[e] = math.log(x[e] / (1 - x[e]) if gamma else x[e])
            return
