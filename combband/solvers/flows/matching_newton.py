"""The Newton step for matrix scaling, with small relative error even in the smallest entries.

Row and column sums are insensitive to small entries. So the equations are log(outflow) =
log(inflow) across the fundamental cuts of x's maximum spanning tree, each at its own scale.

The nodes are the rows, then the columns. In a ranking a column's potential is at most 0, and its
sum may be below 1 only at potential 0. Such columns are the roots of a spanning forest, which
replaces the tree.
"""

import math

import numpy as np

from combband._jit.decorators import cast_to_int64, jit_internal
from combband._jit.indirect_call import jit_indirect
from combband._utils.typing import BitArray, FloatArray, IndexArray
from combband.solvers.primitives.double_double import add_compensated
from combband.solvers.primitives.linalg import (
    add_row_to_vector,
    compute_row_dot_product,
    solve_in_place,
)
from combband.solvers.primitives.vectorised_exp import compute_vectorised_exp

SAFE_RANGE = 1e100  # sums within this factor of 1 neither overflow nor underflow
ZERO_POTENTIAL_THRESHOLD = -1e-15  # a column potential at or above this is treated as 0
_MAX_FIXED_VARIABLES = 8
_MIN_LOG_WEIGHT = -1e308
_SLACK_TOLERANCE = 1e-14  # slack below this fraction of a cut's flow may be rounding error
_DROP_TOLERANCE = 1e-9  # smaller coefficients are dropped, to keep the equations sparse


@jit_internal
def exponentiate_matrix(log_x: FloatArray, log_scale: float, x: FloatArray) -> None:
    """Set x = exp(log x - log_scale), clamped far outside SAFE_RANGE.

    log x is the sum of the one or two rows of `log_x`. Extra columns of x are not written.
    """
    k = np.uint64(log_x.shape[1] // len(x))
    for i in range(np.uint64(len(x))):
        for j in range(k):
            exponent = (
                log_x[0, i * k + j] - log_scale + (log_x[1, i * k + j] if len(log_x) > 1 else 0.0)
            )
            value = compute_vectorised_exp(min(max(exponent, -500.0), 500.0))
            x[i, j] = value if exponent > -500 else 0.0


@jit_internal
def _build_maximum_spanning_forest(
    log_x: FloatArray, n: int, roots: BitArray, parent: IndexArray, order: IndexArray
) -> None:
    """Run Prim's algorithm. `order` lists parents first; a root's parent is len(order)."""
    node_count, k = len(order), len(order) - n
    # best_weight[v] is NaN once v is in the forest.
    best_weight, root_count = np.empty(node_count), 0
    for v in range(node_count):
        best_weight[v], parent[v], order[v] = -math.inf, node_count, v
        if roots[v]:
            best_weight[v], order[root_count] = math.nan, v
            root_count += 1
    for position in range(node_count):
        v, best = order[position], -math.inf
        for u in range(np.uint64(node_count if position >= root_count else 0)):
            if best_weight[u] > best:
                v, best = int(np.int64(u)), best_weight[u]
        order[position], best_weight[v] = v, math.nan
        first, last, e, stride = (n, node_count, v * k, 1) if v < n else (0, n, v - n, k)
        for u in range(np.uint64(first), np.uint64(last)):
            weight = log_x[0, np.uint64(e)]
            weight = weight if weight > _MIN_LOG_WEIGHT else _MIN_LOG_WEIGHT  # also replaces NaN
            if weight > best_weight[u]:
                best_weight[u], parent[u] = weight, v
            e += stride


@jit_internal
def _compute_cut_flows(
    x: FloatArray, transposed: FloatArray, outside: FloatArray, flow: FloatArray, sums: FloatArray
) -> None:
    """Compute each node's flow across a cut, and both sides of the cut's conservation equation."""
    n, k = x.shape
    sums[0, 0] = sums[0, 1] = sums[1, 0] = sums[1, 1] = supply = 0.0
    for v in range(n + k):
        flow[v] = 0.0
    for i in range(n):
        if not outside[i]:
            add_row_to_vector(flow, n, 1.0, x, i)
    for j in range(k):
        if not outside[n + j]:
            add_row_to_vector(flow, cast_to_int64(0), 1.0, transposed, j)
            flow[n + j] = compute_row_dot_product(transposed, j, outside, cast_to_int64(0))
            add_compensated(sums, cast_to_int64(1), flow[n + j])
            supply -= 1
    for i in range(n):
        if not outside[i]:
            flow[i] = compute_row_dot_product(x, i, outside, n)
            add_compensated(sums, cast_to_int64(0), flow[i])
            supply += 1
    add_compensated(sums, cast_to_int64(supply > 0), abs(supply))


@jit_internal
def _linearise_cut_equations(
    log_x: FloatArray,
    n: int,
    parent: IndexArray,
    order: IndexArray,
    cuts: IndexArray,
    system: FloatArray,
    net_flows: FloatArray,
) -> None:
    """Linearise each cut's equation. Unknown c is added to the potentials of cut c's subtree.

    The net outflow of cut c, minus its supply, is net_flows[c, 1] * exp(net_flows[c, 0]);
    net_flows[c, 2] is set once it has been computed.
    """
    node_count, k, cut_count = len(order), len(order) - n, len(cuts)
    x, transposed = np.empty((n, k)), np.empty((k, n))
    outside, flow = np.empty(node_count + 1), np.zeros(node_count + 1)
    log_scale, sums = 0.0, np.empty((2, 2))
    for _ in range(cut_count + 1):  # each log_scale resolves at least the cut that set it
        exponentiate_matrix(log_x, log_scale, x)
        for i in range(n):
            for j in range(k):
                transposed[j, i] = x[i, j]
        next_log_scale, outside[node_count] = -math.inf, 1.0
        for c in range(cut_count):
            if net_flows[c, 2]:
                continue
            for v in order:
                outside[np.uint64(v)] = (v != cuts[c]) * outside[np.uint64(parent[np.uint64(v)])]
            _compute_cut_flows(x, transposed, outside, flow, sums)
            outflow, inflow = sums[0, 0], sums[0, 1]
            if not 1 / SAFE_RANGE < max(outflow, inflow) < SAFE_RANGE:
                for e in range(n * k if next_log_scale == -math.inf else 0):
                    if outside[e // k] != outside[n + e % k]:
                        next_log_scale = max(next_log_scale, log_x[0, e])
                continue
            inflow = max(inflow, outflow / SAFE_RANGE**2)  # inflow is 0 if a cut contains all rows
            net = (outflow - inflow) + (sums[1, 0] - sums[1, 1])
            net_flows[c, 0], net_flows[c, 1], net_flows[c, 2] = log_scale, net, True
            is_near_balance = abs(net) < inflow / 2
            system[c, cut_count] = (
                math.log1p(net / inflow) if is_near_balance else math.log(outflow / inflow)
            )
            inverse_outflow, inverse_inflow = 1 / outflow, 1 / inflow
            for v in range(n):
                flow[v] *= -inverse_inflow if outside[v] else inverse_outflow
            for v in range(np.uint64(n), np.uint64(node_count)):
                flow[v] *= -inverse_outflow if outside[v] else inverse_inflow
            for l in range(cut_count):
                v = np.uint64(cuts[l])
                flow[np.uint64(parent[v])] += flow[v]
                system[c, l] = flow[v] if abs(flow[v]) > _DROP_TOLERANCE else 0.0
        # Only cuts with small flow are rescaled: they have no supply, which would need scaling too.
        if not -math.inf < next_log_scale < 0:
            break
        log_scale = next_log_scale


@jit_internal
def _find_root_columns(p: FloatArray, n: int) -> BitArray:
    roots = np.empty(p.shape[1], np.uint8)
    for v in range(len(roots)):
        roots[v] = v >= n and (
            p[0, v] >= ZERO_POTENTIAL_THRESHOLD if 2 * n < len(roots) else v == n
        )
    return roots


@jit_indirect
def _build_cut_system(
    log_x: FloatArray, n: int, roots: BitArray, slack: FloatArray
) -> tuple[IndexArray, IndexArray, FloatArray]:
    """Return each node's parent, the nodes whose subtrees are cuts, and the cuts' equations.

    The last column of an equation is its log-ratio. The tree of root column j has slack slack[1, j]
    * exp(slack[0, j]).
    """
    node_count, k, cut_count = len(roots), len(roots) - n, 0
    parent = np.empty(node_count, np.int64)
    order = np.empty(node_count, np.int64)
    cuts = np.empty(node_count, np.int64)
    _build_maximum_spanning_forest(log_x, n, roots, parent, order)
    column_load = np.zeros(node_count + 1)
    # Leaves first, which keeps the elimination sparse.
    for position in range(node_count - 1, -1, -1):
        v = order[position]
        column_load[parent[v]] = 1.0
        if roots[v] and n < k:
            for e in range(v - n, n * k, k):
                column_load[v] += math.exp(log_x[0, e] + log_x[1, e])
            slack[0, v - n], slack[1, v - n] = 0.0, 1 - column_load[v]
        # A childless root with ample slack needs no equation, which is typical of a wide ranking.
        if not roots[v] or (n < k and column_load[v] > 0.5):
            cuts[cut_count] = v
            cut_count += 1
    system, net_flows = np.zeros((cut_count, cut_count + 1)), np.zeros((cut_count, 3))
    _linearise_cut_equations(log_x, n, parent, order, cuts[:cut_count], system, net_flows)
    for c in range(cut_count):
        if not net_flows[c, 2]:
            system[c, cut_count] = math.inf
        if roots[cuts[c]]:
            slack[0, cuts[c] - n], slack[1, cuts[c] - n] = net_flows[c, 0], net_flows[c, 1]
    return parent, cuts[:cut_count], system


@jit_internal
def _fix_variable(system: FloatArray, c: int, value: float) -> None:
    """Replace equation c by one that sets unknown c to `value`."""
    for l in range(len(system)):
        system[c, l] = l == c
    system[c, len(system)] = value


@jit_indirect
def compute_matching_newton_step(
    log_x: FloatArray, p: FloatArray, n: int, step: FloatArray
) -> float:
    """Write the Newton step in the potentials `p` to `step`. Return the largest log-ratio.

    The matrix has n rows.
    """
    roots, slack = _find_root_columns(p, n), np.empty((2, len(step) - n))
    while True:  # each round but the last removes a root
        parent, cuts, system = _build_cut_system(log_x, n, roots, slack)
        # Slack at the rounding level could mask the deficit of a much smaller cut around this root
        # and another. So treat the root as saturated, and merge it into an adjacent tree.
        cut_count, saturated_root = len(cuts), -1
        for c in range(cut_count):
            if roots[cuts[c]] and -1e-9 < system[c, cut_count] < _SLACK_TOLERANCE:
                saturated_root = cuts[c]
        if saturated_root < 0:
            break
        roots[saturated_root] = 0
    is_ranking = 2 * n < len(step)
    for c in range(cut_count):
        if roots[cuts[c]] and system[c, cut_count] > 0:
            _fix_variable(system, c, 0.0)
    # Ratio test: in a ranking, a subtree's potentials can increase only until one column reaches 0.
    # That unknown is then fixed, and the others are solved again to be consistent with it.
    solved = np.empty((cut_count, cut_count + 1)) if is_ranking else system
    max_step = np.zeros(len(step) + 1)
    max_imbalance = 0.0
    for c in range(cut_count):
        # In a ranking, a surplus of any size may be a column's slack, so it is capped at 1.
        ratio = system[c, cut_count]
        max_imbalance = max(max_imbalance, -ratio, min(ratio, 1.0) if is_ranking else ratio)
    for _ in range(_MAX_FIXED_VARIABLES):
        for c in range(cut_count if is_ranking else 0):
            for l in range(cut_count + 1):
                solved[c, l] = system[c, l]
        solve_in_place(solved, cut_count)
        for v in range(len(step)):
            step[v], max_step[v] = 0.0, max(-p[0, v], 0.0) if is_ranking and v >= n else math.inf
        blocking_cut, min_ratio = -1, 1.0
        for c in range(cut_count):
            v = cuts[c]
            step[v] = min(solved[c, cut_count], max_step[v])
            max_step[parent[v]] = min(max_step[parent[v]], max_step[v] - step[v])
            if (
                solved[c, cut_count] > max_step[v] + 0.1
                and max_step[v] / solved[c, cut_count] < min_ratio
            ):
                blocking_cut, min_ratio = c, max_step[v] / solved[c, cut_count]
        if blocking_cut < 0:
            break
        _fix_variable(system, blocking_cut, max_step[cuts[blocking_cut]])
    for v in cuts[::-1]:
        step[v] += 0.0 if roots[v] else step[parent[v]]
    return max_imbalance


@jit_internal
def compute_column_slack(log_x: FloatArray, p: FloatArray, n: int) -> FloatArray:
    """Return s such that column j of a projection sums to 1 - s[1, j] * exp(s[0, j]).

    A slack that is a small difference of large flows suffers cancellation. Its tree is then merged
    into an adjacent one, whose slack makes their sum accurate at the scale of the cut around both.
    """
    node_count = p.shape[1]
    roots, slack = _find_root_columns(p, n), np.zeros((2, node_count - n))
    while 2 * n < node_count:  # each round but the last removes a root
        parent, cuts, system = _build_cut_system(log_x, n, roots, slack)
        for j in range(node_count - n):
            v = n + j
            while not roots[v]:
                v = parent[v]
            if v != n + j and slack[1, j] > 0:
                slack[1, v - n] -= slack[1, j] * math.exp(slack[0, j] - slack[0, v - n])
        min_ratio, v = 0.1, -1
        for c in range(len(cuts)):
            if roots[cuts[c]] and system[c, len(cuts)] < min_ratio:
                min_ratio, v = system[c, len(cuts)], cuts[c]
        if v < 0:
            break
        roots[v] = 0
        slack[1, v - n] *= min_ratio >= _SLACK_TOLERANCE
    return slack
