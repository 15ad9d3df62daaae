"""Exponential weights has regret at most sqrt(2 n log k). Check: combband verify hedge.py"""

from sympy import Sum, exp, log, sqrt

from combband.proofs.entropy import exp_below_quadratic
from combband.prover.library.sums import one_term, telescope
from combband.prover.script import *

n, k, t, s, a, b = integers("n k t s a b")
eta, y = reals("eta"), functions("y", INT, INT)
rounds, experts = (t, 1, n), (a, 1, k)
L = define("L", [t, a], Sum(y(s, a), (s, 1, t - 1)))  # expert a's loss before round t
Z = define("Z", [t], Sum(exp(-eta * L(t, a)), experts), opaque=True)
P = define("P", [t, a], exp(-eta * L(t, a)) / Z(t))
expected_loss = Sum(P(t, a) * y(t, a), experts)
game = [n >= 1, k >= 2, between(1, b, k), every(between(0, y(t, a), 1), rounds, experts)]


@claim("hedge.weight", exp(-eta * L(t, b)) <= Z(t), [between(1, b, k)], about=Z(t))
def total_weight_lower_bound(p):
    """The total weight Z(t) is at least the weight of expert b, so it is positive."""
    p.show(by=[unfold(Z), one_term(f=at(a, exp(-eta * L(t, a))), lo=1, hi=k, j=b)])


increment_bound = -eta * expected_loss + eta**2 / 2


@claim(
    "hedge.round", log(Z(t + 1)) - log(Z(t)) <= increment_bound, [*game, eta > 0, between(1, t, n)]
)
def potential_increment_bound(p):
    """Bound the increment of log Z by log x <= x - 1 and exp(-z) <= 1 - z + z^2/2."""
    z, last_term = eta * y(t, a), axiom("sum_step")(f=at(s, y(s, a)), lo=1, hi=t - 1)
    p.have(every(exp(-z) <= 1 - z + eta**2 / 2, experts), by=exp_below_quadratic(loss=z))
    (
        p.chain(log(Z(t + 1)) - log(Z(t)))
        .le(Z(t + 1) / Z(t) - 1)
        .eq(Sum(P(t, a) * exp(-z), experts) - 1, by=[unfold(Z), last_term])
        .le(Sum(P(t, a) * (1 - z + eta**2 / 2), experts) - 1)
        .eq(increment_bound, by=unfold(Z))
    )


tuned_hypotheses = [*game, Eq(eta, sqrt(2 * log(k) / n))]


@claim("hedge", Sum(expected_loss - y(t, b), rounds) <= sqrt(2 * n * log(k)), tuned_hypotheses)
def regret_bound(p):
    """Telescope log Z over the rounds, and substitute the tuned eta."""
    p.have(Eq(Z(1), k), by=unfold(Z))
    (
        p.chain(-eta * L(n + 1, b) - log(k))
        .le(log(Z(n + 1)) - log(Z(1)))
        .eq(Sum(log(Z(t + 1)) - log(Z(t)), rounds), by=telescope(f=at(t, log(Z(t))), lo=1, hi=n))
        .le(Sum(increment_bound, rounds), by=potential_increment_bound)
    )
    p.chain(Sum(expected_loss - y(t, b), rounds)).le(log(k) / eta + eta * n / 2).eq(
        sqrt(2 * n * log(k))
    )
