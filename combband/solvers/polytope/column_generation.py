"""Minimise F(x) - <theta, x> by column generation, over a hull given by its linear oracle.

The active-set method solves the problem restricted to a pool of actions. The oracle then adds
actions that are descent directions to the pool, until there are none.
"""

import math
from collections.abc import Callable
from itertools import pairwise

import numpy as np

from combband._jit.compiled_potential import BARRIER_EPSILON, compile_potential
from combband._jit.decorators import jit_cached
from combband._utils.typing import BitArray, FloatArray, IndexArray
from combband.potentials import Potential
from combband.solvers.polytope import active_set
from combband.solvers.polytope.tableau import rebuild_tableau, update_basis
from combband.solvers.primitives.double_double import EPS

type LinearOracle = Callable[[FloatArray], BitArray]

MAX_DIMENSION = 1000
_MAX_OPERATION_COUNT = 3e10  # an iteration counts as n^2 d, the cost of rebuilding its tableau


def find_spanning_actions(oracle: LinearOracle, d: int) -> BitArray:
    """Return affinely independent actions that span the hull, or MAX_DIMENSION + 2 of them."""
    rng = np.random.default_rng(0)
    actions = [oracle(rng.normal(size=d))]
    basis = np.empty((min(d, MAX_DIMENSION + 1), d))

    def orthogonalise_vector(vector: FloatArray) -> FloatArray:
        """Return the component of `vector` orthogonal to the current basis."""
        current_basis = basis[: len(actions) - 1]
        for _ in range(2):  # reorthogonalise, as one pass is inaccurate for a small residual
            vector = vector - current_basis @ vector @ current_basis
        return vector

    while len(actions) <= len(basis):
        # A random cost that is constant on `actions` is constant on the hull only if they span it.
        cost = orthogonalise_vector(rng.normal(size=d))
        for action in map(oracle, (cost, -cost)):
            edge = orthogonalise_vector(action.astype(float) - actions[0])
            if np.linalg.norm(edge) > 1e-11:
                basis[len(actions) - 1] = edge / np.linalg.norm(edge)
                actions.append(action)
                break
        else:
            break
    return np.array(actions, np.uint8)


@np.errstate(all="ignore")  # each value that can overflow is checked before it is used
def minimise_by_column_generation(
    oracle: LinearOracle,
    spanning_actions: BitArray,
    theta: FloatArray,
    potential: Potential,
    start: tuple[BitArray, FloatArray] | None,
) -> tuple[BitArray, FloatArray, FloatArray, float, float]:
    """Return (vertices, log weights, log x, estimated gap, residual).

    `spanning_actions` is the result of `find_spanning_actions`. The residual is that of
    `minimise_over_hull`, or that of an improving action that the pool could not use.
    """
    d, regularised = len(theta), potential.regularise_barrier(BARRIER_EPSILON)
    vertices, log_w = start or (np.empty((0, d), np.uint8), np.empty(0))
    pool = {action.tobytes(): None for action in (*spanning_actions, oracle(-theta), *vertices)}
    operation_count, stall_count, rng = 0.0, 0, np.random.default_rng(0)
    for _ in range(100 + 20 * d):
        previous_support = {action.tobytes() for action in vertices}
        columns = np.frombuffer(b"".join(pool), np.uint8).reshape(-1, d).T.copy()
        vertices, log_w, log_x, normal, gap, residual = active_set.minimise_over_hull(
            columns, theta, compile_potential(potential), vertices, log_w
        )
        if len(vertices) == len(spanning_actions):  # the simplex has the hull's own dimension
            return vertices, log_w, log_x, gap, residual
        operation_count += len(vertices) ** 2 * d
        if operation_count > _MAX_OPERATION_COUNT or not np.isfinite(normal).all():
            break
        log_curvature = regularised.log_curvature(np.exp(log_x), log_x)
        curvature = np.exp(
            log_curvature + log_x if potential.is_legendre_at_zero else log_curvature
        )
        rounding_errors = EPS * np.abs(theta) + EPS * curvature * (
            4 - log_x if potential.is_legendre_at_zero else 4
        )
        is_ill_conditioned = not math.hypot(*rounding_errors) < 1e-9 * curvature.min()
        normal_errors = rounding_errors
        if is_ill_conditioned:
            normal, normal_errors = _reduce_normal(
                normal, rounding_errors, spanning_actions, vertices, log_curvature
            )
        if not np.isfinite([normal, normal_errors]).all():
            break

        reference_action, action = vertices[np.argmax(log_w)].astype(float), oracle(normal)
        improvement = max(float(normal @ (reference_action - action)), 0.0)
        stall_count = (
            stall_count + 1 if all(v.tobytes() in previous_support for v in vertices) else 0
        )
        is_descent = (
            improvement > normal_errors @ np.abs(reference_action - action)
            and action.tobytes() not in pool
        )
        if stall_count > 3 or not (is_descent or is_ill_conditioned):
            if is_descent:
                residual = max(residual, float(improvement / curvature.min()))
            return vertices, log_w, log_x, gap, residual
        if len(pool) > 8 * d + 64:
            pool = {v.tobytes(): None for v in (*spanning_actions, *vertices, *columns.T[-4 * d :])}
        # If the improvement is below the rounding error, add random actions of the optimal face:
        # the active-set method prices the pool more accurately.
        step = improvement if is_descent else 1e-6 * (np.abs(normal[normal != 0]).min(initial=1.0))
        costs = _penalise_small_items(normal, log_x, step, potential)
        if not is_descent:
            costs = [
                cost + (8 * normal_errors + step / d) * rng.normal(size=d)
                for cost in costs or [normal]
            ]
        if not np.isfinite(costs).all():
            break
        pool[action.tobytes()] = None
        for previous_cost, cost in pairwise([normal, *costs]):
            # An action stays optimal if no cost decreases and those of its items are unchanged.
            if (cost < previous_cost).any() or (cost != previous_cost)[action == 1].any():
                action = oracle(cost)
                pool[action.tobytes()] = None
    return vertices, log_w, log_x, gap, math.inf


def _reduce_normal(
    normal: FloatArray,
    rounding_errors: FloatArray,
    spanning_actions: BitArray,
    vertices: BitArray,
    log_curvature: FloatArray,
) -> tuple[FloatArray, FloatArray]:
    """Return an equivalent normal and its errors, without large terms that cancel on actions."""
    reduced, errors = np.zeros((2, len(normal)))
    # Eliminate the hull's equality constraints.
    directions, basic = _compute_direction_basis(spanning_actions, log_curvature)
    reduced[basic], errors[basic] = directions @ normal, np.abs(directions) @ rounding_errors
    # On the current face, the items of highest curvature are determined by the others.
    directions, basic = _compute_direction_basis(vertices, log_curvature)
    reduced[basic] = reduced[np.abs(reduced) < 2 * errors] = errors[basic] = 0.0
    errors[reduced == 0] = 0.0
    reduced[basic], errors[basic] = -directions @ reduced, np.abs(directions) @ errors
    return reduced, errors


@jit_cached
def _compute_direction_basis(
    actions: BitArray, log_curvature: FloatArray
) -> tuple[FloatArray, IndexArray]:
    """Return a basis of the hull's directions; each moves one item and others of less curvature."""
    n, d = actions.shape
    rows, basic = np.empty((n + 1, d + n + 1)), np.empty(n + 1, np.int64)
    n = rebuild_tableau(rows, basic, actions.astype(np.float64), np.empty(n), n, log_curvature)
    update_basis(rows, basic, n, log_curvature, np.empty((n, d)), np.empty((2, d)))
    return rows[1:n, :d], basic[1:n]


def _penalise_small_items(
    normal: FloatArray, log_x: FloatArray, improvement: float, potential: Potential
) -> list[FloatArray]:
    """Return costs whose best actions avoid items with small x.

    An action's weight is at most its smallest x_i, so steepest descent may make no progress.
    """
    if not potential.is_legendre_at_zero:
        return []
    thresholds = np.sort(log_x)[(np.arange(1, 8) * len(log_x)) // 8]
    return [normal + 2 * improvement * (log_x < threshold) for threshold in thresholds]
