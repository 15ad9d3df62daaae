"""A rigorous enclosure of a projection onto flows, from the imbalance of given node potentials.

For any potentials p, the x with f'(x_e) = s_e = theta_e + p[head e] - p[tail e] is the exact
projection for the supplies that x happens to have. Let the true potentials be p + q. Each x*_e -
x_e has the sign of q[head e] - q[tail e], so x* - x is a flow without cycles that clears the excess
of every node. In a forest, the excess of any set of nodes is a signed sum of those of the subtrees
whose arcs leave it. So no x_e is off by more than the subtrees' total |excess|.

That suffices unless f'(0) = -inf. For a relative bound, rank the arcs in any order, and
the nodes by q. Across a gap g in q, every s_e changes by at least g, each moving the net flow
the same way. So the first arc u to cross the gap moves by at most E_u, the total |excess| of the
subtrees whose arcs are not before u. Thus g <= delta_u, the most that such a move changes f'(x_u).
An arc e spans at most n gaps, so s*_e is within n max delta_u of s_e, over the u that are not after
e.

In a ranking, a column has p <= 0 and is full unless p = 0, and the forest is rooted at columns with
p = 0. What they lack is the flow on an arc from one more node, which has q = 0, and that flow too
never moves against q. So all of the above holds, with the roots' overflow added to each total.

This file trusts Arb, f', the list of arcs and the forest's `compute_subtree_excess`, and nothing
about where p came from.
"""

import numpy as np
from flint import arb, ctx

from combband._utils.typing import BallArray
from combband.certification.ball_arrays import ZERO, get_lower_bounds, get_upper_bounds
from combband.certification.enclosure import Enclosure
from combband.certification.flows.spanning_forest import MaxSpanningForest
from combband.certification.gradient_inverse import enclose_inverse_gradient, evaluate_gradient
from combband.potentials import Potential
from combband.prover.kernel.precision import use_precision


def verify_flow_witness(
    potential: Potential,
    theta: BallArray,
    forest: MaxSpanningForest,
    p: BallArray,
    approximate_x: BallArray,
    digits: int,
) -> Enclosure | None:
    """Return rigorous bounds from exact potentials p and their approximate flow, or None."""
    flows = forest.flows
    is_ranking = flows.first_capped_node < len(p)
    is_spanning = len({*forest.roots, *forest.non_root_nodes}) == len(flows.supply)
    has_valid_shape = len(p) == len(flows.supply) and len(forest.log_x) == len(theta)
    if not (has_valid_shape and is_spanning and (is_ranking or len(forest.roots) == 1)):
        return None
    if is_ranking and not (
        all(p[flows.first_capped_node :] <= 0)
        and all(v >= flows.first_capped_node and p[v] == 0 for v in forest.roots)
    ):
        return None
    s = theta + p[flows.heads] - p[flows.tails]
    x = enclose_inverse_gradient(potential, s, approximate_x)
    if not all(ball.is_finite() for ball in x):
        return None
    excess, subtree_excess = forest.compute_subtree_excess(x), np.full(len(x), ZERO)
    subtree_excess[list(forest.parent_arc.values())] = get_upper_bounds(
        np.abs(excess[forest.non_root_nodes])
    )
    overflow = sum(max(excess[v].upper(), ZERO) for v in forest.roots) if is_ranking else ZERO

    radius = (x if potential.is_legendre_at_zero else 1) / (4 * arb(10) ** digits)
    lower, upper = get_lower_bounds(x - radius), get_upper_bounds(x + radius)
    if not all(upper - lower < 3 * radius):
        return None
    if potential.is_legendre_at_zero:
        order = np.argsort(forest.log_x)
        max_changes = np.cumsum(subtree_excess[order]) + overflow
        sorted_arcs = np.array([x, s, lower, upper])[:, order]
        is_verified = _is_within_relative_bounds(
            potential, len(p), max_changes, sorted_arcs, digits
        )
    else:
        is_verified = subtree_excess.sum() + overflow < radius
    return Enclosure(lower, upper, ZERO) if is_verified else None  # the gap of x* itself


def _is_within_relative_bounds(
    potential: Potential, n: int, max_changes: BallArray, sorted_arcs: BallArray, digits: int
) -> bool:
    """Check the relative bound, on arcs in reverse rank order."""
    x, s, lower, upper = sorted_arcs
    low, high = get_lower_bounds(x - max_changes), get_upper_bounds(x + max_changes)
    # Nothing large cancels from here on, unless it is in 1 - x.
    with use_precision(ctx.prec if potential.barrier else 4 * digits + 128):
        delta = np.abs(evaluate_gradient(potential, low) - s) + np.abs(
            evaluate_gradient(potential, high) - s
        )
        if not all(ball.is_finite() for ball in delta):
            return False
        derivative_radius = n * np.maximum.accumulate(get_upper_bounds(delta)[::-1])[::-1]
        return all(evaluate_gradient(potential, lower) < s - derivative_radius) and all(
            (upper >= 1) | (evaluate_gradient(potential, upper) > s + derivative_radius)
        )
