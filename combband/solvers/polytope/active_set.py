"""Minimise F(x) - <theta, x> over the hull of a pool of actions, by an active-set Newton method.

Newton's method runs on a simplex of actions. A vertex leaves when its weight reaches 0, and an
action enters when it gives a descent direction. The pool need not hold the whole action set: a
caller can query its oracle with the returned `normal`, add the result, and resume from the simplex.
"""

import math

import numpy as np

from combband._jit.compiled_potential import CompiledPotential
from combband._jit.decorators import cast_to_int64, jit_internal
from combband._jit.indirect_call import jit_indirect
from combband._utils.typing import BitArray, FloatArray, IndexArray
from combband.solvers.polytope.derivatives import (
    GRADIENT,
    ROUNDING,
    SENSITIVITY,
    THETA,
    compute_directional_derivative,
    evaluate_gradient,
)
from combband.solvers.polytope.line_search import compute_convex_combination, run_line_search
from combband.solvers.polytope.tableau import (
    add_vertex,
    has_near_zero_entries,
    rebuild_tableau,
    reduce_vertex,
    remove_vertex,
    update_basis,
)
from combband.solvers.primitives.double_double import EPS
from combband.solvers.primitives.linalg import (
    add_scaled_row,
    combine_rows,
    compute_action_costs,
    solve_in_place,
)


@jit_internal
def _solve_newton_system(
    tableau: FloatArray,
    basic: IndexArray,
    n: int,
    weighted: FloatArray,
    derivative: FloatArray,
    system: FloatArray,
    scratch: FloatArray,
) -> None:
    """Solve (T weighted') u = -derivative for u = h dx on the basic items, into `derivative`.

    The matrix is I + A B', with a column of A and of B for each of the q nonbasic items. If q is
    small, Woodbury's identity leaves only q equations: (I + B'A) v = B'r, and u = r - A v.
    """
    d, k, q = weighted.shape[1], n - 1, 0
    nonbasic = scratch[1]
    for i in range(d):
        nonbasic[i] = i
    for j in range(1, n):
        nonbasic[basic[j]], derivative[j] = -1, -derivative[j]
    for i in range(d):
        nonbasic[q] = nonbasic[i]
        q += nonbasic[i] >= 0
    size = min(q, k)
    for j in range(size):
        for l in range(size + 1):
            system[j, l] = j == l
    if q < k:
        for j in range(1, n):
            for a in range(q):
                scratch[0, a] = tableau[j, int(nonbasic[a])]
            scratch[0, q] = derivative[j]
            for a in range(q):
                add_scaled_row(
                    system,
                    a,
                    weighted[j, int(nonbasic[a])],
                    scratch,
                    cast_to_int64(0),
                    cast_to_int64(0),
                    q + 1,
                )
    else:
        for a in range(q):
            i = int(nonbasic[a])
            for j in range(k):
                scratch[0, j], system[j, k] = weighted[j + 1, i], derivative[j + 1]
            for j in range(k):
                if tableau[j + 1, i] != 0:
                    add_scaled_row(
                        system, j, tableau[j + 1, i], scratch, cast_to_int64(0), cast_to_int64(0), k
                    )
    solve_in_place(system, size)
    for j in range(1, n):
        if q < k:
            for a in range(q):
                derivative[j] -= tableau[j, int(nonbasic[a])] * system[a, q]
        else:
            derivative[j] = system[j - 1, k]


@jit_internal
def _load_vertex(columns: BitArray, a: int, vertices: FloatArray, n: int) -> None:
    for i in range(columns.shape[0]):
        vertices[n, i] = columns[i, a]


@jit_internal
def _find_argmin(totals: FloatArray) -> int:
    best, minimum = 0, totals[0]
    for a in range(len(totals)):
        if totals[a] < minimum:
            best, minimum = a, totals[a]
    return best


@jit_internal
def _initialise_simplex(
    columns: BitArray,
    totals: FloatArray,
    is_essentially_smooth: bool,
    vertices: FloatArray,
    log_w: FloatArray,
    n: int,
) -> int:
    """Start at the cheapest action; if essentially smooth, add the cheapest for each zero item."""
    if n == 0:
        _load_vertex(columns, _find_argmin(totals), vertices, n)
        log_w[0], n = 0.0, 1
    for i in range(columns.shape[0] if is_essentially_smooth else 0):
        is_uncovered = True
        for v in range(n):
            is_uncovered &= vertices[v, i] == 0
        if is_uncovered:
            best, minimum = 0, math.inf
            for a in range(len(totals)):
                total = totals[a] if columns[i, a] else math.inf
                if total < minimum:
                    best, minimum = a, total
            _load_vertex(columns, best, vertices, n)
            log_w[n] = -1.0
            n += 1
    return n


@jit_internal
def _price_near_ties(
    columns: BitArray,
    totals: FloatArray,
    threshold: float,
    tableau: FloatArray,
    basic: IndexArray,
    vertices: FloatArray,
    n: int,
    item_data: FloatArray,
    log_h: FloatArray,
) -> tuple[int, float]:
    """Price each action of total at most `threshold` by its component outside the simplex.

    Return the best certain descent direction, or -1, and the decrease in the objective that the
    others may offer.
    """
    best, min_derivative, gap = -1, 0.0, 0.0
    for a in range(len(totals)):
        if totals[a] <= threshold:
            _load_vertex(columns, a, vertices, n)
            reduce_vertex(tableau, basic, vertices, n)
            value, noise = compute_directional_derivative(tableau, n, item_data)
            if value < min(min_derivative, -2 * noise):
                best, min_derivative = a, value
            elif value < 0:
                max_log_curvature = -math.inf
                for i in range(len(log_h)):
                    if tableau[n, i] != 0:
                        max_log_curvature = max(
                            max_log_curvature, 2 * math.log(abs(tableau[n, i])) + log_h[i]
                        )
                gap = max(gap, math.exp(2 * math.log(-value) - max_log_curvature) / 2)
    return best, gap


@jit_indirect
def minimise_over_hull(
    columns: BitArray,
    theta: FloatArray,
    potential: CompiledPotential,
    start: BitArray,
    start_log_w: FloatArray,
) -> tuple[BitArray, FloatArray, FloatArray, FloatArray, float, float]:
    """Return (vertices, log weights, log x, normal, estimated gap, residual).

    columns[i, a] is 1 if action a has item i, and each item is in some action. `start` holds
    affinely independent vertices, possibly none. The residual is the largest change in x that a
    derivative on the simplex suggests: relative for an essentially smooth potential, and absolute
    otherwise. It is inf if the iteration did not converge; the simplex is then only a warm start.
    """
    d, action_count = columns.shape
    power, n = potential[2], len(start_log_w)
    capacity = n + min(d + 1, action_count) + 1
    vertices, tableau = np.empty((capacity, d)), np.empty((capacity, d + capacity))
    weighted, system = np.empty((capacity, d)), np.empty((capacity, capacity))
    item_data = np.empty((4, d))
    scratch = np.empty((5, d + capacity))
    terms = np.empty((2, capacity))
    log_x, log_h, normal, relative_step = np.empty(d), np.empty(d), np.empty(d), np.empty(d)
    log_w, derivative, totals = np.empty(capacity), np.empty(capacity), np.empty(action_count)
    previous_log_w, failure_count = np.empty(capacity), 0
    basic = np.empty(capacity, np.int64)

    for i in range(d):
        item_data[THETA, i], normal[i], log_h[i], relative_step[i] = theta[i], -theta[i], 0.0, 0.0
        for v in range(n):
            vertices[v, i], log_w[v] = start[v, i], start_log_w[v]
    compute_action_costs(columns, normal, totals)
    n = _initialise_simplex(columns, totals, power >= 0, vertices, log_w, n)
    compute_convex_combination(vertices, log_w, n, log_x, scratch)

    gap = residual = math.inf
    rebuild_interval = 4 * d + 16  # the tableau is rebuilt after this many pivots
    pivot_count, is_full_step = rebuild_interval, False
    noise_multiplier = 1.0  # doubles while Newton steps stay at the noise level
    for _ in range(1000 + 100 * capacity):
        evaluate_gradient(potential, log_x, item_data, log_h)
        for j in range(1, n if 0 < pivot_count < rebuild_interval and d > 32 else 0):
            if has_near_zero_entries(tableau, j, d + n):  # probably a zero perturbed by rounding
                pivot_count = rebuild_interval
        if pivot_count >= rebuild_interval:
            n = rebuild_tableau(tableau, basic, vertices, log_w, n, log_h)
        new_pivot_count = update_basis(tableau, basic, n, log_h, weighted, scratch)
        pivot_count = 0 if pivot_count >= rebuild_interval else pivot_count + new_pivot_count

        # `normal` is the gradient, corrected on the basic items to be orthogonal to the simplex.
        gradient_magnitude = 0.0
        for i in range(d):
            normal[i] = item_data[GRADIENT, i] - theta[i]
            gradient_magnitude += abs(theta[i]) + item_data[ROUNDING, i]
        max_noise_ratio = newton_decrement = max_change = 0.0
        for j in range(1, n):
            derivative[j], noise = compute_directional_derivative(tableau, j, item_data)
            normal[basic[j]] -= derivative[j]
            max_noise_ratio = max(max_noise_ratio, abs(derivative[j]) / noise)
            max_change = max(max_change, abs(derivative[j]) * item_data[SENSITIVITY, basic[j]])
            newton_decrement += math.exp(2 * math.log(abs(derivative[j])) - log_h[basic[j]]) / 2
        if not gradient_magnitude < math.inf or math.isnan(newton_decrement) or failure_count > 8:
            break
        converged = max_noise_ratio <= noise_multiplier
        noise_multiplier = 2 * noise_multiplier if max_noise_ratio < 1e3 else 1.0

        previous_n = n
        if converged and n > d:  # a full-dimensional simplex needs no pricing
            gap, residual = newton_decrement, max_change
            break
        if (converged or is_full_step) and n <= d:
            compute_action_costs(columns, normal, totals)
            threshold, margin = 0.0, max(1e-12, d * EPS) * gradient_magnitude
            for i in range(d):
                threshold += normal[i] * vertices[0, i]
            for _ in range(1 + d // 12):
                a = _find_argmin(totals)
                if totals[a] >= threshold - margin or n + 1 == capacity:
                    break
                totals[a] = math.inf
                _load_vertex(columns, a, vertices, n)
                log_w[n] = -math.inf
                n = add_vertex(tableau, basic, vertices, n, log_h)
            if converged and n == previous_n:
                threshold += margin
                a, descent = _price_near_ties(
                    columns, totals, threshold, tableau, basic, vertices, n, item_data, log_h
                )
                if a >= 0:
                    _load_vertex(columns, a, vertices, n)
                    log_w[n] = -math.inf
                    n = add_vertex(tableau, basic, vertices, n, log_h)
                elif pivot_count > 0:
                    pivot_count = rebuild_interval
                    continue
                else:
                    gap, residual = newton_decrement + descent, max_change
                    break

        for _ in range(capacity):
            if n != previous_n:
                pivot_count += abs(n - previous_n) + update_basis(
                    tableau, basic, n, log_h, weighted, scratch
                )
                for j in range(1, n):
                    derivative[j] = compute_directional_derivative(tableau, j, item_data)[0]
            _solve_newton_system(tableau, basic, n, weighted, derivative, system, scratch)
            terms[1, 0] = -math.inf
            for j in range(1, n):
                u = derivative[j]
                terms[0, j], terms[1, j] = math.copysign(1, u), math.log(abs(u)) - log_h[basic[j]]
            combine_rows(tableau, n, d + n, terms, scratch)
            solved_n = n
            for v in range(n - 1, -1, -1):
                if log_w[v] == -math.inf and not scratch[0, d + v] > 0:
                    n = remove_vertex(tableau, basic, vertices, log_w, n, v, log_h)
            if n == solved_n:
                break
            previous_n = solved_n
        for v in range(n):
            terms[0, v], terms[1, v] = scratch[0, d + v], scratch[1, d + v]
        for i in range(d if power >= 0 else 0):
            change = math.exp(math.log(abs(scratch[0, i])) + scratch[1, i] - log_x[i])
            relative_step[i] = math.copysign(change, scratch[0, i])
        for v in range(n):
            previous_log_w[v] = log_w[v]
        is_full_step = run_line_search(vertices, log_w, n, log_x, terms, relative_step, power)
        step_failed = False
        for i in range(d):
            step_failed |= math.isnan(log_x[i]) or (power >= 0 and log_x[i] == -math.inf)
        if step_failed:  # caused by rounding in the tableau: undo the step and rebuild it
            for v in range(n):
                log_w[v] = previous_log_w[v]
            compute_convex_combination(vertices, log_w, n, log_x, scratch)
            pivot_count, is_full_step, failure_count = rebuild_interval, False, failure_count + 1
        for v in range(n - 1, -1, -1):
            if log_w[v] == -math.inf:
                n = remove_vertex(tableau, basic, vertices, log_w, n, v, log_h)
                pivot_count = pivot_count + 1

    simplex = np.empty((n, d), np.uint8)
    for v in range(n):
        for i in range(d):
            simplex[v, i] = vertices[v, i] != 0
    return simplex, log_w[:n], log_x, normal, gap, residual
