"""Exp3 with Kiefer-Wolfowitz exploration, under bandit feedback."""

from sympy import E as e
from sympy import log

from combband import bounds
from combband.proofs.exp3.action_count import (
    Phi,
    action_count_bound,
    binomial_sum_bound,
    distinct_actions,
)
from combband.proofs.exp3.estimator import algorithm
from combband.proofs.exp3.exponential_weights import reach, untuned_bound, untuned_regret_bound
from combband.proofs.exp3.leverage import g, gamma, is_design
from combband.proofs.setting import (
    EXACT,
    R_n,
    action_set,
    d,
    eta,
    game,
    k,
    m,
    n,
    single_action_regret_bound,
    trivial_regret_bound,
)
from combband.prover.script import Eq, Proof, both, claim

tuning = [
    Eq(eta, bounds.exp3_rate(d, k, n, EXACT)),
    Eq(gamma, bounds.exp3_exploration(d, eta, EXACT)),
]
hypotheses = [*game, distinct_actions, *tuning, *is_design(d), *algorithm]
bound = bounds.exp3_bound(d, m, k, n, EXACT)


@claim("exp3.1", R_n <= bound, [*hypotheses, k >= 2, eta * d <= 1])
def rescaled_regret_bound(p: Proof) -> None:
    """Apply the bound for losses in [0, 1] to the losses divided by m."""
    p.have(both(eta > 0, Eq(gamma, eta * d)))
    (
        p.chain(R_n)
        .le(untuned_bound.subs({g: d, reach: 1}), by=untuned_regret_bound(g=d, reach=1))
        .le(m * (log(k) / eta + 3 * eta * d * n))
        .eq(bound)
    )


@claim(
    "exp3.2",
    both(k <= Phi(m, d), Phi(m, d) <= (e * d / m) ** m, log(k) <= m * log(e * d / m)),
    [*action_set, distinct_actions],
)
def log_action_count_bound(p: Proof) -> None:
    """There are at most (ed/m)^m actions."""
    p.chain(k).le(Phi(m, d), by=action_count_bound).le((e * d / m) ** m, by=binomial_sum_bound)
    p.show(by=[action_count_bound, binomial_sum_bound])


@claim("exp3", both(R_n <= bound, bound <= bounds.exp3_bound_uncounted(d, m, n, EXACT)), hypotheses)
def regret_bound(p: Proof) -> None:
    """Exp3's regret is at most m^(3/2) sqrt(12 d n log(ed/m))."""
    with p.suppose(k <= 1):
        p.chain(R_n).le(0, by=single_action_regret_bound).le(bound)
    with p.suppose(k > 1):
        with p.suppose(eta * d > 1):  # short horizon: use the trivial bound m n
            p.chain(R_n).le(m * n, by=trivial_regret_bound).le(bound)
        with p.suppose(eta * d <= 1):
            p.have(R_n <= bound, by=rescaled_regret_bound)
    p.have(log(k) <= m * log(e * d / m), by=log_action_count_bound)
