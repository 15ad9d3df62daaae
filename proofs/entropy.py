"""The unnormalised negentropy: its diameter, and the stability term of one coordinate."""

from sympy import Sum, exp, log

from combband import bounds
from combband.proofs.setting import EXACT, d, eta, i, inner, items, m, valid_sizes
from combband.prover.script import (
    INT,
    Expr,
    Proof,
    at,
    between,
    claim,
    define,
    every,
    functions,
    reals,
    refuted,
    xlogx,
)

u, v = functions("u v", INT)
old, new, loss, share = reals("old new loss share")

F = define("F", [u], Sum(xlogx(u(i)) - u(i), items))
D_F = define("D_F", [u, v], F(u) - F(v) - inner(log(v(i)), u(i) - v(i)))


def list_hull_constraints(point: Expr) -> list[Expr]:
    """Return the constraints on every `point` of the hull: 0 <= x_i <= 1 and sum x_i <= m."""
    return [every(between(0, point(i), 1), items), Sum(point(i), items) <= m]


@claim("osmd.2.tangent", old - xlogx(old) <= share - old * log(share), [old >= 0, share > 0])
def tangent_inequality(p: Proof) -> None:
    """The concave function x - x log x is bounded above by its tangent at any positive point."""


@claim(
    "osmd.2",
    F(u) - F(v) <= bounds.entropy_diameter(d, m, EXACT),
    [valid_sizes, *list_hull_constraints(u), *list_hull_constraints(v)],
)
def diameter_bound(p: Proof) -> None:
    """F(u) <= 0, and -F(v) is bounded by its tangent plane at the point with coordinates m/d."""
    p.have(F(u) <= 0)
    (
        p.chain(-F(v))
        .le(Sum(m / d - v(i) * log(m / d), items), by=tangent_inequality(old=v(i), share=m / d))
        .eq(m + Sum(v(i), items) * log(d / m))
        .le(m * (1 + log(d / m)))
    )


@refuted(
    "osmd.2.naive",
    -Sum(xlogx(v(i)), items) <= m * log(d / m),
    [valid_sizes, *list_hull_constraints(v)],
    witness={d: 2, m: 1, v: at(i, exp(-1))},
    repair=diameter_bound,
)
def naive_entropy_bound(p: Proof) -> None:
    """The term -x log x is maximal at x = 1/e, which is feasible in all coordinates if m > d/e."""


@claim("osmd.4.quadratic", exp(-loss) <= 1 - loss + loss**2 / 2, [loss >= 0])
def exp_below_quadratic(p: Proof) -> None:
    """Second-order upper bound on exp(-loss). It requires loss >= 0."""


@claim(
    "osmd.4.coordinate",
    (old - new) * loss - (xlogx(new) - new - xlogx(old) + old - log(old) * (new - old)) / eta
    <= eta * old * loss**2 / 2,
    [eta > 0, old > 0, new >= 0, loss >= 0],
)
def coordinate_stability_bound(p: Proof) -> None:
    """The left side is maximal at new = old * exp(-eta * loss)."""
    z = eta * loss
    p.have(
        new - xlogx(new) <= old * exp(-z) - new * (log(old) - z),
        by=tangent_inequality(old=new, share=old * exp(-z)),
    )
    p.have(exp(-z) <= 1 - z + z**2 / 2, by=exp_below_quadratic(loss=z))
