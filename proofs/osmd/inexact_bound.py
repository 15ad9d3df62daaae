"""The regret bound of OSMD with inexact projections and rounded loss estimates."""

from sympy import Sum, log

from combband import bounds
from combband.proofs.entropy import D_F, F, coordinate_stability_bound
from combband.proofs.osmd.estimator import (
    Yhat,
    current_iterate,
    estimated_regret_identity,
    importance_weighting_identity,
    list_iterate_constraints,
    next_iterate,
    sampling_hypothesis,
    x,
)
from combband.proofs.osmd.mirror_descent import build_optimality_gap, pathwise_regret_bound
from combband.proofs.osmd.sharp_bound import (
    diameter,
    initial_iterate,
    min_size_hypothesis,
    sharp_diameter_bound,
    vertex,
)
from combband.proofs.setting import (
    EXACT,
    A,
    R_n,
    action,
    actions,
    b,
    d,
    eta,
    game,
    i,
    inner,
    items,
    m,
    n,
    regret_against,
    rounds,
    t,
    valid_action,
    valid_item,
    valid_round,
    valid_round_and_outcome,
)
from combband.prover.library.probability import E, outcome, outcomes, w
from combband.prover.script import (
    INT,
    Proof,
    at,
    axiom,
    between,
    claim,
    define,
    every,
    functions,
    reals,
    unfold,
)

fewest, delta = reals("fewest delta")
epsilon = functions("epsilon", INT, INT)
rounding = functions("rounding", INT, INT, INT)

# x_t is the exact mean of the sampling distribution. Each estimate has relative error <= delta,
# and each projection has a gap of at most epsilon_t. Both errors may depend on the whole outcome.
Yhat_rounded = define("Yhat_rounded", [t, i, w], rounding(t, i, w) * Yhat(t, i, w), opaque=True)
hypotheses = [
    *game,
    min_size_hypothesis,
    eta > 0,
    *list_iterate_constraints(n),
    sampling_hypothesis,
    between(0, delta, 1),
    every(between(1 - delta, rounding(t, i, w), 1 + delta), rounds, items, outcomes),
    every(build_optimality_gap(x(1, i, w), 0) <= epsilon(1, w), actions, outcomes),
    every(
        build_optimality_gap(x(t + 1, i, w), log(x(t, i, w)) - eta * Yhat_rounded(t, i, w))
        <= epsilon(t + 1, w),
        (t, 1, n - 1),
        actions,
        outcomes,
    ),
]
local_norm = inner(x(t, i, w), Yhat_rounded(t, i, w) ** 2)
rounded_regret = inner(x(t, i, w) - action(b, i), Yhat_rounded(t, i, w))


@claim(
    "inexact.range",
    between((1 - delta) * Yhat(t, i, w), Yhat_rounded(t, i, w), (1 + delta) * Yhat(t, i, w)),
    [*hypotheses, *valid_round_and_outcome, valid_item],
    about=Yhat_rounded(t, i, w),
)
def rounded_estimate_range(p: Proof) -> None:
    """The exact estimate is nonnegative, so the bounds on the rounding factor carry over."""
    p.show(by=unfold(Yhat_rounded))


@claim(
    "osmd.inexact.path",
    eta * Sum(rounded_regret, rounds)
    <= diameter + Sum(epsilon(t, w), rounds) + eta**2 / 2 * Sum(local_norm, rounds),
    [*hypotheses, valid_action, outcome],
)
def inexact_pathwise_bound(p: Proof) -> None:
    """Each gap adds to the diameter. In round n the comparator replaces the next iterate."""
    earlier_rounds = (t, 1, n - 1)
    with p.fix(rounds, items):
        p.have(Yhat_rounded(t, i, w) >= 0)
    stability_term = eta * inner(x(t, i, w) - x(t + 1, i, w), Yhat_rounded(t, i, w)) - D_F(
        next_iterate, current_iterate
    )
    penalty_term = F(vertex) - F(initial_iterate) + Sum(epsilon(t, w), rounds)
    (
        p.chain(Sum(eta * rounded_regret, earlier_rounds) + D_F(vertex, current_iterate.subs(t, n)))
        .le(
            penalty_term + Sum(stability_term, earlier_rounds),
            by=pathwise_regret_bound(
                point=at(t, current_iterate),
                losses=at(t, at(i, Yhat_rounded(t, i, w))),
                slack=at(t, epsilon(t, w)),
                r=n - 1,
            ),
        )
        .le(
            penalty_term + Sum(eta**2 / 2 * local_norm, earlier_rounds),
            by=coordinate_stability_bound(
                old=x(t, i, w), new=x(t + 1, i, w), loss=Yhat_rounded(t, i, w)
            ),
        )
    )
    p.have(
        (eta * rounded_regret - D_F(vertex, current_iterate) <= eta**2 / 2 * local_norm).subs(t, n),
        by=coordinate_stability_bound(old=x(n, i, w), new=action(b, i), loss=Yhat_rounded(n, i, w)),
    )
    p.show(
        by=[
            sharp_diameter_bound,
            *(
                axiom("sum_step")(f=at(t, summand), lo=1, hi=n - 1)
                for summand in (rounded_regret, local_norm)
            ),
        ]
    )


@claim("osmd.inexact.variance", E(local_norm) <= (1 + delta) ** 2 * d, [*hypotheses, valid_round])
def variance_bound(p: Proof) -> None:
    """Rounding multiplies the local norm by at most (1 + delta)^2."""
    importance_weight = A(t, i, w) / x(t, i, w)
    with p.fix(outcomes, items):
        p.chain(x(t, i, w) * Yhat_rounded(t, i, w) ** 2).le(
            x(t, i, w) * ((1 + delta) * importance_weight) ** 2
        ).eq((1 + delta) ** 2 * importance_weight)
    (
        p.chain(E(local_norm))
        .le(E(Sum((1 + delta) ** 2 * importance_weight, items)))
        .eq(Sum((1 + delta) ** 2 * E(importance_weight), items))
        .eq(Sum((1 + delta) ** 2 * E(1), items), by=importance_weighting_identity(G=at(w, 1)))
        .eq((1 + delta) ** 2 * d)
    )


estimated_regret = inner(x(t, i, w) - action(b, i), Yhat(t, i, w))


@claim(
    "osmd.inexact.bias",
    E(estimated_regret) <= E(rounded_regret) + 2 * delta * m,
    [*hypotheses, valid_round, valid_action],
)
def bias_bound(p: Proof) -> None:
    """Rounding changes the learner's and comparator's expected losses by at most delta m each."""
    importance_weight = A(t, i, w) / x(t, i, w)
    with p.fix(outcomes, items):
        p.have(
            (x(t, i, w) - action(b, i)) * (Yhat(t, i, w) - Yhat_rounded(t, i, w))
            <= delta * (A(t, i, w) + action(b, i) * importance_weight)
        )
    p.chain(E(Sum(A(t, i, w), items))).le(E(m)).eq(m)
    p.chain(Sum(action(b, i) * E(importance_weight), items)).eq(
        Sum(action(b, i) * E(1), items), by=importance_weighting_identity(G=at(w, 1))
    ).le(m)
    (
        p.chain(E(estimated_regret - rounded_regret))
        .le(E(Sum(delta * (A(t, i, w) + action(b, i) * importance_weight), items)))
        .le(2 * delta * m)
    )


total_gap = E(Sum(epsilon(t, w), rounds))


@claim(
    "osmd.inexact",
    R_n <= bounds.osmd_inexact_bound(d, m, n, eta, total_gap, delta, fewest, EXACT),
    hypotheses,
)
def inexact_regret_bound(p: Proof) -> None:
    """Combine the pathwise, variance and bias bounds for OSMD in floating-point arithmetic."""
    with p.fix(actions):
        (
            p.chain(eta * E(Sum(rounded_regret, rounds)))
            .le(
                E(diameter + Sum(epsilon(t, w), rounds) + eta**2 / 2 * Sum(local_norm, rounds)),
                by=inexact_pathwise_bound,
            )
            .eq(diameter + total_gap + eta**2 / 2 * Sum(E(local_norm), rounds))
            .le(
                diameter + total_gap + eta**2 / 2 * Sum((1 + delta) ** 2 * d, rounds),
                by=variance_bound,
            )
            .eq(diameter + total_gap + eta**2 / 2 * (1 + delta) ** 2 * d * n)
        )
        (
            p.chain(regret_against(b))
            .eq(Sum(E(estimated_regret), rounds), by=estimated_regret_identity)
            .le(Sum(E(rounded_regret) + 2 * delta * m, rounds), by=bias_bound)
            .eq(E(Sum(rounded_regret, rounds)) + 2 * delta * m * n)
            .le(bounds.osmd_inexact_bound(d, m, n, eta, total_gap, delta, fewest, EXACT))
        )
