"""A sharper bound for Exp3, for any design with a^T Q^-1 a <= g. An exact one has g <= d."""

from sympy import Rational, log

from combband import bounds
from combband.proofs.exp3.estimator import algorithm
from combband.proofs.exp3.exponential_weights import reach, untuned_bound, untuned_regret_bound
from combband.proofs.exp3.leverage import g, gamma, is_design
from combband.proofs.setting import (
    EXACT,
    R_n,
    eta,
    game,
    k,
    m,
    n,
    single_action_regret_bound,
    trivial_regret_bound,
)
from combband.prover.script import Eq, Proof, both, claim

tuned_reach, variance_constant = (
    Rational(value, 10_000) for value in (bounds.EXP3_REACH, bounds.EXP3_CONSTANT)
)
bound = bounds.exp3_sharp_bound(g, m, k, n, EXACT)
tuning = [
    g > 0,
    Eq(eta, bounds.exp3_sharp_rate(g, k, n, EXACT)),
    Eq(gamma, bounds.exp3_sharp_exploration(g, eta, EXACT)),
]


@claim("exp3.sharp", R_n <= bound, [*game, *tuning, *is_design(g), *algorithm])
def sharp_regret_bound(p: Proof) -> None:
    """Reduce exploration to gamma = eta g/c, where c = 1.5936 nearly minimises (e^c - 1)/c^2."""
    with p.suppose(k <= 1):
        p.chain(R_n).le(0, by=single_action_regret_bound).le(bound)
    with p.suppose(k > 1):
        with p.suppose(eta * g > tuned_reach):  # short horizon: use the trivial bound m n
            p.chain(R_n).le(m * n, by=trivial_regret_bound).le(bound)
        with p.suppose(eta * g <= tuned_reach):
            p.have(both(eta > 0, Eq(gamma * tuned_reach, eta * g)))
            (
                p.chain(R_n)
                .le(
                    untuned_bound.subs(reach, tuned_reach),
                    by=untuned_regret_bound(reach=tuned_reach),
                )
                .le(m * (log(k) / eta + variance_constant * eta * g * n))
                .eq(bound)
            )
