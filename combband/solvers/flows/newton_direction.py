"""The Newton direction for a flow, as an electrical network with arc resistances f''(x).

The equations use the spanning tree of minimum resistance. The source term of a non-tree arc is the
sum of theta - f'(x) around its fundamental cycle, and that of a tree arc is the surplus across its
fundamental cut. No node potential is formed, so a theta of 1e300 on one cycle costs no precision on
another.
"""

from typing import NamedTuple

import numpy as np

from combband._jit.decorators import jit_internal
from combband._utils.typing import BitArray, FloatArray, IndexArray
from combband.solvers.flows.laplacian_elimination import (
    EliminationPattern,
    build_elimination_pattern,
    get_power_of_two,
    solve_potential_differences,
    split_exponential,
)
from combband.solvers.primitives.double_double import add_with_error
from combband.solvers.primitives.sorting import argsort_stable
from combband.solvers.primitives.union_find import find_root

_MAX_MAGNITUDE = 1e307
_MAX_UNCOMPENSATED_LENGTH = 24  # beyond it, a plain sum's error can exceed 4 EPS of sum |terms|


class FlowNetwork(NamedTuple):
    """A connected flow network. Arcs from index `item_count` on are the slack arcs of a ranking."""

    tails: IndexArray
    heads: IndexArray
    supply: IndexArray
    item_count: int
    pattern: EliminationPattern


def add_slack_arcs(
    tails: IndexArray, heads: IndexArray, supply: IndexArray, first_capped_node: int
) -> tuple[IndexArray, IndexArray, IndexArray]:
    """Append a node that has slack arcs to `first_capped_node` and up, if there are such nodes."""
    capped_nodes = np.arange(first_capped_node, len(supply))
    if len(capped_nodes):
        tails = np.append(tails, np.full_like(capped_nodes, len(supply)))
        heads = np.append(heads, capped_nodes)
        supply = np.append(supply, -supply.sum())
    return tails, heads, supply


def build_flow_network(
    tails: IndexArray, heads: IndexArray, supply: IndexArray, first_capped_node: int
) -> FlowNetwork:
    """Return the network, with its slack arcs and its elimination pattern."""
    item_count = len(tails)
    tails, heads, supply = add_slack_arcs(tails, heads, supply, first_capped_node)
    return FlowNetwork(
        tails, heads, supply, item_count, build_elimination_pattern(tails, heads, len(supply))
    )


class ArcState(NamedTuple):
    """A flow and the objective's derivatives. `compute_newton_direction` writes the last four.

    An arc carries exp(log_mass), or 1 - exp(log_mass) if `is_complement` is set.
    """

    log_mass: FloatArray
    is_complement: BitArray
    slope: FloatArray
    log_resistance: FloatArray
    in_tree: BitArray
    gradient_step: FloatArray  # change in f'(x) along the Newton direction
    bottleneck: FloatArray  # largest log resistance of a tree arc on the arc's fundamental cycle
    max_gradient: FloatArray  # largest |f'(x)| of a tree arc on that cycle


@jit_internal
def build_spanning_tree(
    tails: IndexArray,
    heads: IndexArray,
    sorted_arcs: IndexArray,
    order: IndexArray,
    parent_arc: IndexArray,
) -> None:
    """Run Kruskal's algorithm; write the nodes, leaves first, and each node's parent arc.

    The root is the last node.
    """
    n = len(order)
    component, degree, remaining_count = np.empty(n, np.int64), np.empty(n, np.int64), n - 1
    for v in range(n):
        component[v], degree[v], parent_arc[v] = v, 0, 0
    for e in sorted_arcs:
        u, v = find_root(component, tails[e]), find_root(component, heads[e])
        if u != v:
            component[u], remaining_count = v, remaining_count - 1
            for end in tails[e], heads[e]:
                degree[end] += 1
                parent_arc[end] ^= e  # at a leaf, the XOR equals its one remaining arc
        if not remaining_count:
            break
    count, degree[n - 1] = 0, 2 * n
    for v in range(n):
        while degree[v] == 1:
            parent = tails[parent_arc[v]] + heads[parent_arc[v]] - v
            order[count], order[count + 1], degree[v] = v, parent, 0
            degree[parent] -= 1
            parent_arc[parent] ^= parent_arc[v]
            count, v = count + 1, parent


@jit_internal
def _sum_compensated(terms: FloatArray, count: int) -> float:
    """Sum terms[:count] to working precision despite cancellation (Ogita, Rump and Oishi)."""
    for _ in range(40):
        compensation = 0.0
        for i in range(1, count):
            terms[i], terms[i - 1] = add_with_error(terms[i], terms[i - 1])
            compensation += abs(terms[i - 1])
        if compensation <= 1e-15 * abs(terms[count - 1]):
            break
    return float(terms[count - 1])


@jit_internal
def compute_newton_direction(network: FlowNetwork, theta: FloatArray, arcs: ArcState) -> None:
    """Write to `arcs.gradient_step` the Newton step for conservation and optimality of the flow."""
    tails, heads, n, d = network.tails, network.heads, len(network.supply), len(theta)
    order, parent_arc = np.empty(n, np.int64), np.empty(n, np.int64)
    build_spanning_tree(tails, heads, argsort_stable(arcs.log_resistance), order, parent_arc)
    conductance, exponent, source = np.empty(d), np.empty(d, np.int64), np.empty(d)
    for e in range(d):
        conductance[e], exponent[e] = split_exponential(-arcs.log_resistance[e])
        arcs.in_tree[e] = 0

    # Below, a node is indexed by its position in `order`, and represents its parent arc. A
    # subtree's net outflow is an integer plus a remainder in units of that arc's 2^exponent.
    position = np.empty(n, np.int64)
    parent = np.empty(n, np.int64)
    unit_exponent = np.empty(n, np.int64)
    parent_arc_data = np.empty((n, 4))
    integer_surplus = np.empty(n)
    fractional_surplus = np.empty(n)
    terms = np.empty(n)
    gradient_terms = np.empty(n)
    for k in range(n):
        position[order[k]] = k
        integer_surplus[k] = -network.supply[order[k]]
        fractional_surplus[k] = 0.0
    for k in range(n - 1):
        v, e = order[k], parent_arc[order[k]]
        parent[k] = position[tails[e] + heads[e] - v]
        unit_exponent[k] = exponent[e]
        arcs.in_tree[e] = 1
        sign = 1.0 if tails[e] == v else -1.0
        parent_arc_data[k, 0], parent_arc_data[k, 1] = sign * theta[e], sign * arcs.slope[e]
        parent_arc_data[k, 2] = abs(theta[e]) + abs(arcs.slope[e])
        parent_arc_data[k, 3] = arcs.log_resistance[e]
    for e in range(d):
        mass, mass_exponent = split_exponential(arcs.log_mass[e])
        mass = -mass if arcs.is_complement[e] else mass
        k, l = position[tails[e]], position[heads[e]]
        integer_surplus[k] += arcs.is_complement[e]
        integer_surplus[l] -= arcs.is_complement[e]
        terms[0], count, total, bottleneck, max_gradient = theta[e], 1, theta[e], -np.inf, 0.0
        gradient_sum, magnitude = arcs.slope[e], abs(theta[e]) + abs(arcs.slope[e])
        while k != l:
            node, sign = np.uint64(min(k, l)), -1.0 if k < l else 1.0
            terms[count] = sign * parent_arc_data[node, 0]
            gradient_terms[count] = sign * parent_arc_data[node, 1]
            total, count = total + terms[count], count + 1
            gradient_sum = gradient_sum + sign * parent_arc_data[node, 1]
            magnitude = magnitude + parent_arc_data[node, 2]
            bottleneck = max(bottleneck, parent_arc_data[node, 3])
            max_gradient = max(max_gradient, abs(parent_arc_data[node, 1]))
            fractional_surplus[node] -= (
                sign * mass * get_power_of_two(mass_exponent - unit_exponent[node])
            )
            k, l = (parent[node], l) if k < l else (k, parent[node])
        if count > _MAX_UNCOMPENSATED_LENGTH or 64 * (abs(total) + abs(arcs.slope[e])) < magnitude:
            total = _sum_compensated(terms, count)
        if count > _MAX_UNCOMPENSATED_LENGTH:
            gradient_terms[0] = arcs.slope[e]
            gradient_sum = _sum_compensated(gradient_terms, count)
        arcs.gradient_step[e] = source[e] = min(
            max(total - gradient_sum, -_MAX_MAGNITUDE), _MAX_MAGNITUDE
        )
        arcs.bottleneck[e] = bottleneck
        arcs.max_gradient[e] = max_gradient
    for k in range(n - 1):
        v, e = order[k], parent_arc[order[k]]
        integer_surplus[parent[k]] += integer_surplus[k]
        surplus = min(
            max(
                (fractional_surplus[k] + integer_surplus[k] * get_power_of_two(-unit_exponent[k]))
                / conductance[e],
                -_MAX_MAGNITUDE,
            ),
            _MAX_MAGNITUDE,
        )
        source[e] = surplus if tails[e] == v else -surplus
    solve_potential_differences(network.pattern, conductance, exponent, source)
    for e in range(d):
        arcs.gradient_step[e] += source[e]
