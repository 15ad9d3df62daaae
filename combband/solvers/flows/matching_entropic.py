"""The negentropy projection onto matchings and rankings.

Sinkhorn's algorithm runs first. If it does not converge, Newton's method on cuts follows.
"""

import math
from typing import NamedTuple

import numpy as np

from combband._jit.decorators import jit_internal
from combband._jit.indirect_call import jit_indirect
from combband._utils.typing import FloatArray, IndexArray
from combband.solvers.flows.continuation import (
    FINAL_TOLERANCE,
    ScalingState,
    apply_potential_step,
    build_continuation_solver,
)
from combband.solvers.flows.matching_newton import compute_matching_newton_step
from combband.solvers.flows.sinkhorn import run_sinkhorn
from combband.solvers.primitives.double_double import add_with_error

_MAX_STEPS = 30
_SINKHORN_TOLERANCE_FACTOR = 9  # larger than 1, as Sinkhorn's error is a bound, not an estimate


class BipartiteGraph(NamedTuple):
    """A complete bipartite graph, with one arc from row to column per entry, in row-major order."""

    tails: IndexArray
    heads: IndexArray
    rows: int
    columns: int


def build_bipartite_graph(rows: int, columns: int) -> BipartiteGraph:
    """Return the complete bipartite graph on `rows` + `columns` nodes."""
    tails, heads = np.divmod(np.arange(rows * columns), columns)
    return BipartiteGraph(tails, heads + rows, rows, columns)


@jit_internal
def _compute_initial_potentials(
    graph: BipartiteGraph, theta: FloatArray, step: FloatArray
) -> float:
    """Shift each row's maximum to 0, and each column's if square. Return the remaining spread."""
    n, k, spread = graph.rows, graph.columns, 0.0
    for v in range(n + k):
        step[v] = -math.inf if v < n else math.inf if n == k else 0.0
    for e in range(n * k):
        step[graph.tails[e]] = max(step[graph.tails[e]], theta[e])
    for e in range(n * k if n == k else 0):
        step[graph.heads[e]] = min(step[graph.heads[e]], step[graph.tails[e]] - theta[e])
    for e in range(n * k):
        spread = max(spread, step[graph.tails[e]] - theta[e] - step[graph.heads[e]])
    return spread


@jit_internal
def apply_projected_step(graph: BipartiteGraph, point: ScalingState, step: FloatArray) -> float:
    """Apply `step`, shifted so that a ranking's largest column potential stays 0.

    Return the largest change in any log x. `step` is overwritten.
    """
    if graph.rows < graph.columns:
        shift = math.inf
        for v in range(graph.rows, len(step)):
            step[v] = min(step[v], -point.p[0, v])
            shift = min(shift, -point.p[0, v] - step[v])
        for v in range(len(step)):
            step[v] += shift
    change, needs_correction = apply_potential_step(point, graph.tails, graph.heads, step), False
    for v in range(len(step) if graph.rows < graph.columns else 0):
        # After rounding, a long step to 0 leaves a small nonzero potential.
        missed_zero = v >= graph.rows and abs(point.p[0, v]) < 1e-15 * abs(step[v])
        step[v] = -point.p[0, v] if missed_zero else 0.0
        needs_correction |= step[v] != 0
    if needs_correction:
        apply_potential_step(point, graph.tails, graph.heads, step)
    return change


@jit_internal
def _solve_stage(
    graph: BipartiteGraph,
    point: ScalingState,
    guess: FloatArray,
    max_imbalance: float,
    tolerance: float,
) -> float:
    step = np.empty(len(guess))
    if apply_projected_step(graph, point, guess) == math.inf:
        return math.inf
    error = run_sinkhorn(
        point.log_x, point.p[0], graph.rows, step, _SINKHORN_TOLERANCE_FACTOR * tolerance
    )
    apply_projected_step(graph, point, step)
    if error <= _SINKHORN_TOLERANCE_FACTOR * tolerance:
        return error
    for iteration in range(_MAX_STEPS):
        imbalance = compute_matching_newton_step(point.log_x, point.p, graph.rows, step)
        if not imbalance < max_imbalance:
            break
        max_imbalance = min(max_imbalance, 2 * imbalance + 1) if iteration == 0 else max_imbalance
        change = max(
            apply_projected_step(graph, point, step),
            imbalance if tolerance == FINAL_TOLERANCE else 0.0,
        )
        if change <= tolerance or change == math.inf:
            return change
    return math.inf


_solve_by_continuation = build_continuation_solver(_compute_initial_potentials, _solve_stage)


@jit_indirect
def project_onto_matchings(
    graph: BipartiteGraph, theta: FloatArray, p: FloatArray
) -> tuple[ScalingState, float]:
    """Return the projection and its error. `p` holds initial node potentials, and is updated."""
    n, k, d = graph.rows, graph.columns, len(theta)
    point = ScalingState(np.empty((2, d)), np.zeros((2, n + k)), np.zeros(1))
    step = point.p[0]
    error = run_sinkhorn(
        theta.reshape(1, d), point.p[1], n, step, _SINKHORN_TOLERANCE_FACTOR * FINAL_TOLERANCE
    )
    if not error <= _SINKHORN_TOLERANCE_FACTOR * FINAL_TOLERANCE:
        return _solve_by_continuation(graph, theta, p)
    # This loop vectorises, unlike `apply_potential_step`, which would cost as much as the sweeps.
    log_x = point.log_x
    for i in range(np.uint64(n)):
        for j in range(np.uint64(k)):
            e = i * np.uint64(k) + j
            difference, difference_error = add_with_error(step[np.uint64(n) + j], -step[i])
            high, carry = add_with_error(theta[e], difference)
            log_x[0, e], log_x[1, e] = high, carry + difference_error
    for v in range(n + k):
        p[v] = step[v]
    return point, error
