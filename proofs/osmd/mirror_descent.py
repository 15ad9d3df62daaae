"""The pathwise regret of mirror descent, with projections that may be inexact."""

from sympy import Sum, log

from combband.proofs.entropy import D_F, F, new, old, tangent_inequality, u, v
from combband.proofs.setting import (
    action,
    action_set,
    actions,
    b,
    eta,
    i,
    inner,
    items,
    k,
    t,
    valid_action,
)
from combband.prover.library.sums import diagonal
from combband.prover.script import (
    INT,
    Eq,
    Expr,
    Proof,
    at,
    between,
    both,
    claim,
    every,
    functions,
    implies,
    integers,
    reals,
    specialised,
    when,
    xlogx,
)

rival, theta, slack = functions("rival theta slack", INT)
point, losses = functions("point losses", INT, INT)
c, r = integers("c r")
slope, curve, share = reals("slope curve share")


def mix_actions(weights: Expr) -> Expr:
    """Return coordinate i of the convex combination of the actions b with `weights`."""
    return Sum(weights * action(b, i), actions)


def is_distribution(weights: Expr) -> Expr:
    """State that `weights`, an expression in b, is a probability distribution on the actions."""
    return both(every(weights >= 0, actions), Eq(Sum(weights, actions), 1))


def is_minimiser(objective: Expr, candidate: Expr) -> Expr:
    """State that `candidate`, an expression in i, minimises `objective` over the hull."""
    competitor = mix_actions(rival(b))
    return every(
        implies(is_distribution(rival(b)), objective(candidate) <= objective(competitor)), rival
    )


def build_scalar_divergence(first: Expr, second: Expr) -> Expr:
    """Return the Bregman divergence D_F(first, second) in one coordinate."""
    return xlogx(first) - first - xlogx(second) + second - log(second) * (first - second)


@claim(
    "descent.divergence",
    between(0, build_scalar_divergence(new, old), (new - old) ** 2 / old),
    [old > 0, new >= 0],
)
def chi_square_bound(p: Proof) -> None:
    """The divergence lies between 0 and the chi-square divergence."""
    p.have(build_scalar_divergence(new, old) >= 0, by=tangent_inequality(old=new, share=old))


@claim(
    "descent.slope",
    slope >= 0,
    [
        curve >= 0,
        every(implies(both(share > 0, share <= 1), share * slope + share**2 * curve >= 0), share),
    ],
)
def directional_derivative_nonnegativity(p: Proof) -> None:
    """If slope < 0, the quadratic is negative at a sufficiently small step size."""
    with p.suppose(slope < 0):
        step_size = -slope / (curve - slope)
        p.have(step_size * slope + step_size**2 * curve >= 0, by=specialised(step_size))
        p.have(step_size * slope + step_size**2 * curve < 0)
        p.show()


@claim(
    "descent.optimality",
    inner(theta(i) + log(v(i)), v(i) - action(c, i)) <= 0,
    [
        *action_set,
        is_distribution(u(b)),
        every(both(v(i) > 0, Eq(v(i), mix_actions(u(b)))), items),
        is_minimiser(lambda x: inner(x, theta(i)) + F(at(i, x)), v(i)),
        between(1, c, k),
    ],
)
def first_order_optimality(p: Proof) -> None:
    """First-order optimality: perturb the minimiser in the direction of action c."""
    direction = action(c, i) - v(i)
    directional_derivative, curvature = (
        inner(theta(i) + log(v(i)), direction),
        Sum(direction**2 / v(i), items),
    )
    with p.fix(share), p.suppose(both(share > 0, share <= 1)):
        perturbed_weights = (1 - share) * u(b) + share * when(Eq(b, c))
        p.have(is_distribution(perturbed_weights), by=diagonal(f=at(b, 1), lo=1, hi=k, j=c))
        p.have(
            every(Eq(mix_actions(perturbed_weights), v(i) + share * direction), items),
            by=diagonal(f=at(b, action(b, i)), lo=1, hi=k, j=c),
        )
        perturbed_point = v(i) + share * direction
        (
            p.chain(inner(v(i), theta(i)) + F(v))
            .le(
                inner(mix_actions(perturbed_weights), theta(i))
                + F(at(i, mix_actions(perturbed_weights))),
                by=specialised(at(b, perturbed_weights)),
            )
            .eq(inner(perturbed_point, theta(i)) + F(at(i, perturbed_point)))
            .le(
                inner(v(i), theta(i))
                + F(v)
                + share * directional_derivative
                + share**2 * curvature,
                by=chi_square_bound(new=perturbed_point, old=v(i)),
            )
        )
        p.have(share * directional_derivative + share**2 * curvature >= 0)
    p.have(curvature >= 0)
    p.show(by=directional_derivative_nonnegativity(slope=directional_derivative, curve=curvature))


def get_iterate(round_index: Expr) -> Expr:
    """Return the iterate of round `round_index`, as a vector."""
    return at(i, point(round_index, i))


def build_optimality_gap(projection: Expr, log_target: Expr) -> Expr:
    """Return the optimality gap at action b of `projection`, the projection of exp(log_target)."""
    return inner(log(projection) - log_target, projection - action(b, i))


step_range = (t, 1, r)
vertex = at(i, action(b, i))
scaled_regret_term = eta * inner(point(t, i) - action(b, i), losses(t, i))
stability_term = eta * inner(point(t, i) - point(t + 1, i), losses(t, i)) - D_F(
    get_iterate(t + 1), get_iterate(t)
)


@claim(
    "descent.path",
    Sum(scaled_regret_term, step_range) + D_F(vertex, get_iterate(r + 1))
    <= F(vertex)
    - F(get_iterate(1))
    + Sum(slack(t), (t, 1, r + 1))
    + Sum(stability_term, step_range),
    [
        *action_set,
        valid_action,
        r >= 0,
        every(point(t, i) > 0, (t, 1, r + 1), items),
        build_optimality_gap(point(1, i), 0) <= slack(1),
        every(
            build_optimality_gap(point(t + 1, i), log(point(t, i)) - eta * losses(t, i))
            <= slack(t + 1),
            step_range,
        ),
    ],
)
def pathwise_regret_bound(p: Proof) -> None:
    """By the three-point identity, the divergences from the comparator action telescope."""
    partial_range = (t, 1, c)
    left_side = Sum(scaled_regret_term, partial_range) + D_F(vertex, get_iterate(c + 1))
    right_side = (
        F(vertex)
        - F(get_iterate(1))
        + Sum(slack(t), (t, 1, c + 1))
        + Sum(stability_term, partial_range)
    )
    with p.induct(c, 0, implies(c <= r, left_side <= right_side)), p.suppose(c + 1 <= r):
        p.have((left_side <= right_side).subs(c, c + 1))
