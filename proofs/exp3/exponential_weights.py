"""The exponential-weights argument for Exp3, for any learning rate, design and exploration rate."""

from sympy import Sum, exp, log

from combband.proofs.exp3.estimator import (
    P,
    W,
    X,
    build_leverage,
    build_leverage_substitution,
    distribution_measurability,
    estimate_leverage_form,
    estimator_unbiasedness,
    exploration_hypotheses,
    loss,
    normaliser,
    score,
    second_moment_bound,
    total_expectation,
    weight_normalisation,
)
from combband.proofs.exp3.leverage import actions_c, c, cross_leverage_bound, design, g, gamma
from combband.proofs.setting import (
    R_n,
    actions,
    b,
    choice,
    eta,
    k,
    m,
    n,
    past,
    regret_against,
    rounds,
    t,
    valid_action,
    valid_round,
    valid_round_and_outcome,
)
from combband.prover.library.probability import E, determined, outcome, w
from combband.prover.library.sums import one_term, telescope
from combband.prover.script import Eq, Proof, at, axiom, claim, every, reals, specialised, unfold

reach, z = reals("reach z")  # -reach is a lower bound on eta X
kappa = (exp(reach) - 1 - reach) / reach**2
hypotheses = [*exploration_hypotheses, eta > 0, reach > 0, Eq(gamma * reach, eta * g)]


@claim("weights.quadratic", exp(-z) <= 1 - z + kappa * z**2, [reach > 0, z >= -reach])
def exp_quadratic_bound(p: Proof) -> None:
    """For z >= -reach, exp(-z) is below the quadratic that equals it at 0 and at -reach."""
    u = reals("u")
    with p.fix(u), p.suppose(u <= 1):
        p.have(exp(reach * u) <= 1 + reach * u + (exp(reach) - 1 - reach) * u**2)
    p.have(exp(-z) <= 1 - z + kappa * z**2, by=specialised(-z / reach))


@claim(
    "exp3.sharp.range",
    eta * X(t, b, w) >= -reach,
    [*hypotheses, *valid_round_and_outcome, valid_action],
)
def estimate_lower_bound(p: Proof) -> None:
    """Exploration bounds the leverage below by -g/gamma, so eta X >= -reach."""
    leverage = build_leverage(b, choice(t, w))
    p.have(every(P(t, c, w) >= gamma * design(c), actions_c), by=unfold(P))
    p.have(
        gamma * leverage >= -g,
        by=cross_leverage_bound(**build_leverage_substitution(), e=choice(t, w)),
    )
    p.have(eta * leverage >= -reach)
    p.show(by=estimate_leverage_form)


mean_estimate = Sum(W(t, c, w) * X(t, c, w), actions_c)
second_moment = Sum(W(t, c, w) * X(t, c, w) ** 2, actions_c)


@claim(
    "exp3.sharp.path",
    eta * Sum(mean_estimate - X(t, b, w), rounds)
    <= log(k) + eta**2 * kappa * Sum(second_moment, rounds),
    [*hypotheses, outcome, valid_action],
)
def pathwise_regret_bound(p: Proof) -> None:
    """Bound each increment of the log total weight to second order, and telescope."""
    total_weight, next_total_weight = normaliser(t, w), normaliser(t + 1, w)
    increment_bound = -eta * mean_estimate + eta**2 * kappa * second_moment
    with p.fix(rounds):
        with p.fix(actions_c):
            last_term = axiom("sum_step")(f=at(t, X(t, c, w)), lo=1, hi=t - 1)
            p.have(Eq(score(t + 1, c, w), score(t, c, w) + X(t, c, w)), by=last_term)
            scaled_estimate = eta * X(t, c, w)
            p.have(scaled_estimate >= -reach, by=estimate_lower_bound(b=c))
            (
                p.chain(exp(-eta * score(t + 1, c, w)) / total_weight)
                .eq(W(t, c, w) * exp(-scaled_estimate), by=unfold(W))
                .le(
                    W(t, c, w) * (1 - scaled_estimate + kappa * scaled_estimate**2),
                    by=exp_quadratic_bound(z=scaled_estimate),
                )
            )
        (
            p.chain(log(next_total_weight) - log(total_weight))
            .le(next_total_weight / total_weight - 1)
            .eq(
                Sum(exp(-eta * score(t + 1, c, w)) / total_weight, actions_c) - 1,
                by=unfold(normaliser),
            )
            .le(Sum(W(t, c, w) * (1 - scaled_estimate + kappa * scaled_estimate**2), actions_c) - 1)
            .eq(increment_bound, by=weight_normalisation)
        )
    p.have(Eq(normaliser(1, w), k), by=unfold(normaliser))
    p.have(
        exp(-eta * score(n + 1, b, w)) <= normaliser(n + 1, w),
        by=[unfold(normaliser), one_term(f=at(c, exp(-eta * score(n + 1, c, w))), lo=1, hi=k, j=b)],
    )
    (
        p.chain(-eta * score(n + 1, b, w) - log(k))
        .le(log(normaliser(n + 1, w)) - log(normaliser(1, w)))
        .eq(
            Sum(log(next_total_weight) - log(total_weight), rounds),
            by=telescope(f=at(t, log(total_weight)), lo=1, hi=n),
        )
        .le(Sum(increment_bound, rounds))
    )


@claim(
    "exp3.sharp.round",
    E(loss(t, choice(t, w))) - loss(t, b) <= gamma + (1 - gamma) * E(mean_estimate - X(t, b, w)),
    [*hypotheses, valid_round, valid_action],
)
def per_round_regret_bound(p: Proof) -> None:
    """Exploration adds at most gamma to the regret; the remaining mass follows W_t."""
    exploitation_probability = P(t, c, w) - gamma * design(c)
    p.have(Eq(E(X(t, b, w)), loss(t, b)), by=estimator_unbiasedness(G=at(w, 1)))
    with p.fix(actions_c):
        p.have(determined(exploitation_probability, past(t, w)), by=distribution_measurability(b=c))
        (
            p.chain(E(P(t, c, w) * loss(t, c)))
            .le(E(gamma * design(c) + exploitation_probability * loss(t, c)))
            .eq(
                E(gamma * design(c) + exploitation_probability * X(t, c, w)),
                by=estimator_unbiasedness(G=at(w, exploitation_probability), b=c),
            )
            .eq(E(gamma * design(c) + (1 - gamma) * W(t, c, w) * X(t, c, w)), by=unfold(P))
        )
    (
        p.chain(E(loss(t, choice(t, w))))
        .eq(
            Sum(E(P(t, c, w) * loss(t, c)), actions_c),
            by=total_expectation(f=at(c, at(w, loss(t, c)))),
        )
        .le(Sum(E(gamma * design(c) + (1 - gamma) * W(t, c, w) * X(t, c, w)), actions_c))
        .eq(gamma + (1 - gamma) * E(mean_estimate))
    )


untuned_bound = m * (log(k) / eta + eta * g * n * (exp(reach) - 1) / reach**2)


@claim("exp3.sharp.untuned", R_n <= untuned_bound, hypotheses)
def untuned_regret_bound(p: Proof) -> None:
    """Sum the per-round bound, and apply the pathwise and second-moment bounds."""
    with p.fix(rounds):
        (
            p.chain((1 - gamma) * E(second_moment))
            .le(E(Sum(P(t, c, w) * X(t, c, w) ** 2, actions_c)), by=unfold(P))
            .le(g, by=second_moment_bound)
        )
    p.chain((1 - gamma) * E(Sum(second_moment, rounds))).eq(
        Sum((1 - gamma) * E(second_moment), rounds)
    ).le(Sum(g, rounds)).eq(g * n)
    with p.fix(actions):
        estimated_regret = Sum(mean_estimate - X(t, b, w), rounds)
        variance_term = E(Sum(second_moment, rounds))
        (
            p.chain(eta * E(estimated_regret))
            .le(E(log(k) + eta**2 * kappa * Sum(second_moment, rounds)), by=pathwise_regret_bound)
            .eq(log(k) + eta**2 * kappa * variance_term)
        )
        (
            p.chain((1 - gamma) * eta * E(estimated_regret))
            .le((1 - gamma) * (log(k) + eta**2 * kappa * variance_term))
            .le(log(k) + eta**2 * kappa * (1 - gamma) * variance_term)
            .le(log(k) + eta**2 * kappa * g * n)
        )
        (
            p.chain(regret_against(b))
            .eq(E(Sum(m * (loss(t, choice(t, w)) - loss(t, b)), rounds)), by=unfold(loss))
            .eq(m * Sum(E(loss(t, choice(t, w))) - loss(t, b), rounds))
            .le(
                m * Sum(gamma + (1 - gamma) * E(mean_estimate - X(t, b, w)), rounds),
                by=per_round_regret_bound,
            )
            .eq(m * (gamma * n + (1 - gamma) * E(estimated_regret)))
            .le(m * (gamma * n + log(k) / eta + eta * kappa * g * n))
            .eq(untuned_bound)
        )
