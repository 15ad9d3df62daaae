"""The Arb checker for spanning trees, for any potential and any number of digits. Trusted.

Write r(A) for the size of a forest that spans the edges A, and x_e(s) for the solution of
f'(x) = theta_e + s, clipped to [0, 1], which increases with s. The projection x* has multipliers
s*_e = f'(x*_e) - theta_e. It minimises <s*, x> over the hull, so by the greedy algorithm each set
U = {s* <= c} or {s* < c} is tight: x*(U) = r(U).

A witness gives multipliers s_e and a point p >= 0. With z_e = x_e(s_e), the checker verifies that

    (1) p(A) <= r(A) for every set A,
    (2) p(A) >= r(A) - slack for each set A = {s <= c},
    (3) |z_e - p_e| <= radius for each of the d edges.

Then |x*_e - z_e| <= slack + d radius. Suppose that x*_e > z_e, so s*_e > s_e, and take
A = {s <= s_e} and U = {s* <= s_e}. All of A - U has x* >= z, and e is in it. As r is submodular,

    x*(A - U) <= r(A | U) - r(U) <= r(A) - r(A & U) <= p(A) + slack - p(A & U) = p(A - U) + slack.

If x*_e < z_e, take A = {s < s_e} and U = {s* < s_e}. All of U - A has x* <= z, e is in it, and

    x*(U - A) >= r(U) - r(A & U) >= r(A | U) - r(A) >= p(A | U) - p(A) - slack = p(U - A) - slack.

That bound is absolute. If f'(0) = -inf, a tiny x*_e is bounded through s*_e instead.
x* is a mixture of trees that are least for s*. One of them has e, as x*_e > 0; and if the light
edges total under 1, one has only heavy edges. So s*_e is the least, over the paths of heavy edges
that join the ends of e, of the greatest s* on the path. Bounds on their x* bound those s*.

This file trusts Arb, the potential's `slope` and the list of edges. It shares no code with the
solver or with the search for a witness.
"""

from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from flint import arb
from networkx.utils import UnionFind

from combband._utils.typing import BallArray
from combband.certification.enclosure import Enclosure
from combband.potentials import Potential


class TreeWitness(NamedTuple):
    """The untrusted input of the checker. `point` and `radius` are in units of 2^-bits.

    `_is_within_ranks` describes `transfers`. `approximate_inverse(edges, derivatives)` returns
    about the x at which f' has those values on those edges.
    """

    multipliers: BallArray
    point: list[int]
    radius: int
    bits: int
    transfers: list[list[tuple[int, int]]]
    approximate_inverse: Callable[[list[int], BallArray], BallArray]


def verify_tree_witness(
    ends: list[int], potential: Potential, theta: BallArray, witness: TreeWitness, digits: int
) -> Enclosure | None:
    """Return rigorous bounds, or None. Edge e joins ends[2e] and ends[2e + 1]."""
    multipliers, point, radius, bits, transfers, approximate_inverse = witness
    one, multipliers = 1 << bits, np.array([multiplier.mid() for multiplier in multipliers])
    if radius <= 0 or not all(multiplier.is_finite() for multiplier in multipliers):
        return None
    d = len(point)
    error = _compute_rank_slack(ends, multipliers, point, one) + (d + 1) * radius
    if 4 * d * (2 * 10**digits + 1) * error > one or not _is_within_ranks(
        ends, point, one, transfers
    ):
        return None
    target = theta + multipliers
    for side in -1, 1:
        interior_edges = [e for e, p in enumerate(point) if 0 < p + side * radius < one]
        x = _from_fixed_point([point[e] + side * radius for e in interior_edges], bits)
        if interior_edges and not all(
            side * (_evaluate_gradient(potential, x) - target[interior_edges]) > 0
        ):
            return None
    lower, upper = (_from_fixed_point([p + side * error for p in point], bits) for side in (-1, 1))

    tiny = [e for e, p in enumerate(point) if p < (2 * 10**digits + 1) * error]
    if potential.is_legendre_at_zero and tiny:
        # The others total at most d (1 / 2d + error) < 1, and the tiny edges are among them.
        heavy = [e for e, p in enumerate(point) if 2 * d * p >= one]
        low = _evaluate_gradient(potential, lower[heavy]) - theta[heavy]
        high = _evaluate_gradient(potential, np.minimum(upper[heavy], arb(1))) - theta[heavy]
        low = [s.lower() if s.is_finite() else arb("-inf") for s in low]
        high = [s.upper() if s.is_finite() else arb("inf") for s in high]  # as at a barrier
        low, high = (
            theta[tiny] + _compute_bottleneck_multipliers(ends, heavy, s, tiny) for s in (low, high)
        )
        if not all(s.is_finite() for s in (*low, *high)):
            return None
        x, relative_radius = approximate_inverse(tiny, low), arb(10) ** -digits / 4
        tiny_lower, tiny_upper = (
            np.array([(v * (1 + side * relative_radius)).mid() for v in x]) for side in (-1, 1)
        )
        is_narrow = (
            (tiny_lower > 0)
            & (tiny_upper < 1)
            & (tiny_upper - tiny_lower < 4 * relative_radius * tiny_lower)
        )
        if not all(
            is_narrow
            & (_evaluate_gradient(potential, tiny_lower) < low)
            & (_evaluate_gradient(potential, tiny_upper) > high)
        ):
            return None
        lower[tiny], upper[tiny] = tiny_lower, tiny_upper
    return Enclosure(lower, upper, arb(0))  # the gap of x* itself


def _compute_bottleneck_multipliers(
    ends: list[int], heavy: list[int], multipliers: list[Any], tiny: list[int]
) -> BallArray:
    """Return, for each tiny edge, the least multiplier at which heavy edges join its ends."""
    components, bottlenecks = UnionFind(), dict.fromkeys(tiny, arb("nan"))
    incident_edges = defaultdict(set)  # for each component, the tiny edges with one end in it
    for e in tiny:
        incident_edges[ends[2 * e]].add(e)
        incident_edges[ends[2 * e + 1]].add(e)
    for multiplier, e in sorted(zip(multipliers, heavy, strict=True)):
        u, v = components[ends[2 * e]], components[ends[2 * e + 1]]
        if u != v:
            smaller_set, larger_set = sorted(
                (incident_edges.pop(u, set()), incident_edges.pop(v, set())), key=len
            )
            bottlenecks.update(dict.fromkeys(smaller_set & larger_set, multiplier))
            larger_set ^= smaller_set
            components.union(u, v)
            incident_edges[components[u]] = larger_set
    return np.array(list(bottlenecks.values()))


def _compute_rank_slack(ends: list[int], multipliers: BallArray, point: list[int], one: int) -> int:
    """Return the maximum of r(A) - p(A) over the sets A = {s <= c}, by Kruskal's algorithm."""
    order = sorted(range(len(point)), key=multipliers.__getitem__)
    components, deficit, max_deficit = UnionFind(), 0, 0
    for e, next_edge in zip(order, [*order[1:], None], strict=True):
        u, v = ends[2 * e], ends[2 * e + 1]
        deficit += one * (components[u] != components[v]) - point[e]
        components.union(u, v)
        if next_edge is None or multipliers[next_edge] > multipliers[e]:
            max_deficit = max(max_deficit, deficit)
    return max_deficit


def _is_within_ranks(
    ends: list[int], point: list[int], one: int, transfers: list[list[tuple[int, int]]]
) -> bool:
    """Check that p >= 0, and that the edges among any set S of nodes weigh at most |S| - 1.

    Nodes are added in order, and each edge's weight is split between its ends. When k is added, its
    edges are assigned to their earlier ends, and each (h, amount) of transfers[k] moves weight from
    ends[h] to the other end. If k then has load 0, and no node a load over 1, the bound holds for
    each S whose last node is k.
    """
    new_half_edges: list[list[int]] = [[] for _ in range(max(ends) + 1)]
    for e in range(len(point)):
        u, v = ends[2 * e], ends[2 * e + 1]
        new_half_edges[max(u, v)].append(2 * e + (v < u))
    if min(point) < 0 or len(transfers) != len(new_half_edges):
        return False
    assigned_weight, load = [0] * len(ends), [0] * len(new_half_edges)
    for k, (half_edges, node_transfers) in enumerate(zip(new_half_edges, transfers, strict=True)):
        changes = [(h, point[h // 2]) for h in half_edges]
        for h, amount in node_transfers:
            changes += [(h, -amount), (h ^ 1, amount)]
        for h, amount in changes:
            assigned_weight[h] += amount
            load[ends[h]] += amount
        if load[k] > 0 or any(assigned_weight[h] < 0 or load[ends[h]] > one for h, _ in changes):
            return False
    return True


def _evaluate_gradient(potential: Potential, x: BallArray) -> BallArray:
    return potential.slope(x, np.log(x))


def _from_fixed_point(integers: list[int], bits: int) -> Any:
    return np.array([arb((value, -bits)) for value in integers], object)
