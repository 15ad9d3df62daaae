"""A rigorous enclosure of the true projection x*, from any mixture of actions.

Let x be the mixture's mean, g = f'(x) - f'(y), and G = max_a <g, x - a> over the actions. The
optimality of x* gives <f'(x*) - f'(y), x - x*> >= 0, and therefore

    sum_i (f'(x_i) - f'(x*_i)) (x_i - x*_i)  <=  <g, x - x*>  <=  G.

Each term is nonnegative and grows as x*_i moves away from x_i, so x*_i lies between any two
points around x_i at which its term exceeds G. This module trusts Arb, the potential's `slope`
and the set's exact oracle. The mixture is untrusted.

For a barrier gamma (1 - x) log(1 - x), f' is regularised to have 1 - x + eps in its logarithm.
With z = 1 - x*_i, that adds gamma log(1 + eps / z) (x_i - x*_i) <= gamma eps to each term,
since x_i - x*_i <= z. So the same holds with G + d gamma eps in place of G.
"""

import numpy as np
from flint import arb, arb_mat, ctx

from combband._utils.typing import BallArray, BitArray
from combband.certification.ball_arrays import compute_logarithms
from combband.certification.enclosure import Enclosure
from combband.certification.polytope.pricing import is_action
from combband.projection.problem import ProjectionProblem
from combband.sets.base import ActionSet


def multiply_matrix_vector(matrix: arb_mat, vector: BallArray) -> BallArray:
    """Return the product of an `arb_mat` and a vector of balls."""
    return np.array((matrix * arb_mat(len(vector), 1, list(vector))).entries())


def bound_minimum_cost(actions: ActionSet, cost: BallArray, face: BitArray) -> tuple[arb, BitArray]:
    """Return a lower bound on every action's cost, and an action attaining it up to rounding."""
    unit = max(abs(c).upper() for c in cost) * arb(2) ** -ctx.prec
    unit = unit.upper() if unit > 0 else arb(1)
    integer_costs = [int((c / unit).lower().floor().lower().unique_fmpz()) for c in cost]
    lower_bound, action = actions.bound_min_cost(integer_costs, face)
    return unit * lower_bound, action


def enclose_projection(
    problem: ProjectionProblem,
    vertices: BitArray,
    weights: BallArray,
    digits: int,
    eps: arb | int = 0,
) -> Enclosure | None:
    """Return a proved enclosure of x*, or None if the mixture does not certify `digits` digits.

    It uses the current precision. `eps` is the regularisation of the barrier.
    """
    actions, potential = problem.actions, problem.potential.regularise_barrier(eps)
    if not all(w > 0 for w in weights) or not all(
        is_action(actions.exact_best, v) for v in vertices
    ):
        return None
    x = multiply_matrix_vector(arb_mat(vertices.T.tolist()), weights / weights.sum())
    derivative = potential.slope(x, compute_logarithms(x))
    gradient = derivative - problem.enclose_theta()
    if not all(g.is_finite() for g in gradient):
        return None
    gap = gradient @ x - bound_minimum_cost(actions, gradient, vertices)[0]
    gap = (gap + 2 * len(x) * arb(potential.barrier) * eps).upper()  # twice, as gamma is rounded

    radius = (x if potential.is_legendre_at_zero else np.full(len(x), arb(1))) / (
        4 * arb(10) ** digits
    )
    lower = np.array([ball.lower() for ball in x - radius])
    upper = np.array([ball.upper() for ball in x + radius])
    for endpoint in lower, upper:
        terms = (potential.slope(endpoint, np.log(endpoint)) - derivative) * (endpoint - x)
        if not all((terms > gap) | (endpoint <= 0) | (endpoint >= 1)):
            return None
    if not all(upper - lower < 3 * radius):
        return None
    return Enclosure(lower, upper, gap)
