"""Sharper bounds for the same FTPL, with no factor e^2 and no condition on eta m."""

from sympy import Max, Sum, exp, log

from combband import bounds
from combband.proofs.ftpl import estimator, hessian_bound, regret_bound
from combband.proofs.ftpl.estimator import P, T, Yhat, build_score_vector, truncation_probability
from combband.proofs.ftpl.hessian_bound import divergence_bound, joint, mset_divergence_bound
from combband.proofs.ftpl.laplace_noise import (
    E_Z,
    density_normalisation,
    integral_linearity,
    is_d_dimensional,
    mean_excess,
    q,
    z,
)
from combband.proofs.ftpl.regret_bound import (
    D,
    bias_term,
    divergence_identity,
    item_bias_bound,
    marginal_difference,
    regret_decomposition,
)
from combband.proofs.ftpl.smoothed_maximum import (
    F_star,
    best,
    marginal,
    oracle_hypotheses,
    origin,
    perturbed_maximum_integrability,
)
from combband.proofs.ftpl.truncated_geometric import beta
from combband.proofs.ftpl.truncation_cost import (
    bias_variance_tradeoff,
    build_counter_mean,
    c,
    diagonal_term,
    independent_counters,
    off_diagonal_bound,
    pair_indicator,
    weighted_counter_mean_bound,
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
    items_j,
    j,
    m,
    n,
    regret_against,
    rounds,
    sum_over_pairs,
    t,
    valid_action,
    valid_round,
    valid_round_and_outcome,
    valid_sizes,
    y,
)
from combband.prover.library.probability import E, outcomes, w
from combband.prover.library.sums import diagonal
from combband.prover.script import (
    Claim,
    Eq,
    Expr,
    Ne,
    Proof,
    at,
    both,
    claim,
    converges,
    every,
    reals,
    unfold,
    when,
)

tau = reals("tau")
G = bounds.laplace_width(d, m, EXACT)
base_hypotheses = [*estimator.hypotheses, eta > 0]
tie_breaking_hypotheses = [*base_hypotheses, hessian_bound.lowest_index_tie_breaking]
mset_hypotheses = [*base_hypotheses, *hessian_bound.mset_hypotheses]
round_regret = E(D(t, w)) / eta + E(bias_term)
scaled_estimate = at(i, eta * Yhat(t, i, w))


@claim(
    "ftpl.sharp.C.level",
    F_star(origin) <= m * tau + d * exp(-tau) / 2,
    [*oracle_hypotheses, tau >= 0],
)
def threshold_penalty_bound(p: Proof) -> None:
    """Each item of the perturbed leader contributes at most tau plus its excess over tau."""
    excess, noise_leader = Max(z(i) - tau, 0), action(best(z), i)
    p.have(converges(E_Z(1), 1), by=density_normalisation)
    p.have(every(converges(E_Z(excess), exp(-tau) / 2), items), by=mean_excess(j=i, u=tau))
    p.have(Eq(Sum(E_Z(excess), items), Sum(exp(-tau) / 2, items)))
    p.have(
        converges(E_Z(Sum(excess, items)), d * exp(-tau) / 2),
        by=integral_linearity(row=at(i, at(z, excess * q(z))), k=d),
    )
    with p.fix(z):
        p.chain(inner(noise_leader, z(i))).le(Sum(noise_leader * tau + excess, items)).le(
            m * tau + Sum(excess, items)
        )
    p.have(
        F_star(origin) <= m * tau * E_Z(1) + E_Z(Sum(excess, items)),
        by=[unfold(F_star), perturbed_maximum_integrability(x=origin)],
    )


@claim("ftpl.sharp.C", F_star(origin) <= G, oracle_hypotheses)
def width_penalty_bound(p: Proof) -> None:
    """Lemma C. The optimal threshold is tau = max(0, log(d/2m))."""
    with p.suppose(2 * m <= d):
        p.show(by=threshold_penalty_bound(tau=log(d / (2 * m))))
    with p.suppose(2 * m > d):
        p.show(by=threshold_penalty_bound(tau=0))


@claim("ftpl.sharp.width", both(G > 0, m * (1 + log(d)) >= G), [valid_sizes])
def width_range(p: Proof) -> None:
    """The width G is positive, and at most the bound m (1 + log d) of step 2."""


counter_product = pair_indicator * T(t, i, w) * T(t, j, w)
stability_summand = joint(build_score_vector(t - 1), i, j) * counter_product


@claim(
    "ftpl.sharp.B.round",
    D(t, w) <= eta**2 / 2 * sum_over_pairs(stability_summand),
    [*tie_breaking_hypotheses, *valid_round_and_outcome],
)
def pathwise_stability_bound(p: Proof) -> None:
    """Apply Lemma A with the shift eta Yhat_t."""
    p.have(is_d_dimensional(eta * Yhat(t, i, w)), by=unfold(Yhat))
    estimate_summand = joint(build_score_vector(t - 1), i, j) * Yhat(t, i, w) * Yhat(t, j, w)
    with p.fix(items, items_j):
        p.have(Yhat(t, i, w) * Yhat(t, j, w) <= counter_product)
    (
        p.chain(D(t, w))
        .le(
            eta**2 / 2 * sum_over_pairs(estimate_summand),
            by=[
                divergence_identity,
                divergence_bound(x=build_score_vector(t - 1), shift=scaled_estimate),
            ],
        )
        .le(eta**2 / 2 * sum_over_pairs(stability_summand))
    )


@claim(
    "ftpl.sharp.B.items",
    eta * c / 2 * E(Sum(diagonal_term, items)) + E(bias_term) <= eta * c * d,
    [*base_hypotheses, valid_round, valid_action, c > 0, eta * c * beta >= 1],
)
def total_bias_variance_tradeoff(p: Proof) -> None:
    """The variance and bias terms of each item sum to at most eta c."""
    variance_term = eta * c / 2 * E(diagonal_term)
    (
        p.chain(eta * c / 2 * E(Sum(diagonal_term, items)) + E(bias_term))
        .eq(Sum(variance_term + E(marginal_difference * (y(t, i) - Yhat(t, i, w))), items))
        .le(Sum(variance_term + E(P(t, i, w) * truncation_probability), items), by=item_bias_bound)
        .le(Sum(eta * c, items), by=bias_variance_tradeoff)
        .eq(eta * c * d)
    )


@claim(
    "ftpl.sharp.B",
    round_regret <= eta * m * d,
    [*tie_breaking_hypotheses, valid_round, valid_action, eta * m * beta >= 1],
)
def round_regret_bound(p: Proof) -> None:
    """Lemma B. The AM-GM inequality separates the counters, for any coupling."""
    symmetrised_term = diagonal_term * A(t, j, w) + diagonal_term.subs(i, j) * A(t, i, w)
    with p.fix(outcomes):
        with p.fix(items, items_j):
            squares = [T(t, item, w) ** 2 for item in (i, j)]
            p.have(2 * T(t, i, w) * T(t, j, w) <= sum(squares))
            (
                p.chain(2 * stability_summand)
                .le(joint(build_score_vector(t - 1), i, j) * pair_indicator * sum(squares))
                .le(symmetrised_term, by=unfold(P))
            )
        (
            p.chain(D(t, w))
            .le(eta**2 / 2 * sum_over_pairs(stability_summand), by=pathwise_stability_bound)
            .le(eta**2 / 4 * sum_over_pairs(symmetrised_term))
            .le(eta**2 / 2 * m * Sum(diagonal_term, items))
        )
    (
        p.chain(round_regret)
        .le(eta * m / 2 * E(Sum(diagonal_term, items)) + E(bias_term))
        .le(eta * m * d, by=total_bias_variance_tradeoff(c=m))
    )


@claim(
    "ftpl.sharp.B.independent",
    round_regret <= eta * (m + 1) * d / 2,
    [*tie_breaking_hypotheses, independent_counters, valid_round, valid_action, eta * beta >= 1],
)
def independent_round_regret_bound(p: Proof) -> None:
    """Off the diagonal the counters' means factorise, and each item adds at most m - 1."""
    on_diagonal, off_diagonal = when(Eq(i, j)), 1 - when(Eq(i, j))
    off_diagonal_term = off_diagonal * P(t, i, w) * counter_product
    with p.fix(outcomes):
        with p.fix(items, items_j):
            with p.suppose(Eq(i, j)):
                p.have(
                    stability_summand <= on_diagonal * diagonal_term + off_diagonal_term,
                    by=unfold(P),
                )
            with p.suppose(Ne(i, j)):
                p.have(
                    stability_summand <= on_diagonal * diagonal_term + off_diagonal_term,
                    by=unfold(P),
                )
        (
            p.chain(D(t, w))
            .le(eta**2 / 2 * sum_over_pairs(stability_summand), by=pathwise_stability_bound)
            .le(eta**2 / 2 * sum_over_pairs(on_diagonal * diagonal_term + off_diagonal_term))
            .eq(
                eta**2 / 2 * Sum(diagonal_term + Sum(off_diagonal_term, items_j), items),
                by=diagonal(f=at(j, 1), lo=1, hi=d, j=i),
            )
        )
    with p.fix(items_j):
        with p.fix(items):
            with p.suppose(Eq(i, j)):
                p.have(
                    E(off_diagonal_term) <= E(off_diagonal * pair_indicator * build_counter_mean(j))
                )
            with p.suppose(Ne(i, j)):
                p.have(
                    E(off_diagonal_term)
                    <= E(off_diagonal * pair_indicator * build_counter_mean(j)),
                    by=off_diagonal_bound,
                )
        with p.fix(outcomes):
            p.have(
                Eq(Sum(on_diagonal * A(t, i, w), items), A(t, j, w)),
                by=diagonal(f=at(i, A(t, i, w)), lo=1, hi=d),
            )
            p.have(Sum(off_diagonal * pair_indicator, items) <= (m - 1) * A(t, j, w))
            p.have(
                Sum(off_diagonal * pair_indicator, items) * build_counter_mean(j)
                <= (m - 1) * A(t, j, w) * build_counter_mean(j)
            )
        (
            p.chain(Sum(E(off_diagonal_term), items))
            .le(Sum(E(off_diagonal * pair_indicator * build_counter_mean(j)), items))
            .eq(E(Sum(off_diagonal * pair_indicator, items) * build_counter_mean(j)))
            .le((m - 1) * E(A(t, j, w) * build_counter_mean(j)))
            .le(m - 1, by=weighted_counter_mean_bound(i=j))
        )
    p.chain(E(sum_over_pairs(off_diagonal_term))).eq(
        Sum(Sum(E(off_diagonal_term), items), items_j)
    ).le(Sum(m - 1, items_j))
    (
        p.chain(round_regret)
        .le(eta / 2 * E(Sum(diagonal_term + Sum(off_diagonal_term, items_j), items)) + E(bias_term))
        .le(
            eta * d + eta / 2 * E(sum_over_pairs(off_diagonal_term)),
            by=total_bias_variance_tradeoff(c=1),
        )
        .le(eta * (m + 1) * d / 2)
    )


@claim(
    "ftpl.sharp.B.msets",
    round_regret <= eta * d,
    [*mset_hypotheses, valid_round, valid_action, eta * beta >= 1],
)
def mset_round_regret_bound(p: Proof) -> None:
    """On m-sets, Lemma B holds with the factor m replaced by 1."""
    with p.fix(outcomes):
        p.have(is_d_dimensional(eta * Yhat(t, i, w)), by=unfold(Yhat))
        with p.fix(items):
            p.chain(Yhat(t, i, w) ** 2).le((T(t, i, w) * A(t, i, w)) ** 2).eq(
                T(t, i, w) ** 2 * A(t, i, w)
            )
        (
            p.chain(D(t, w))
            .le(
                eta**2 / 2 * inner(marginal(build_score_vector(t - 1), i), Yhat(t, i, w) ** 2),
                by=[
                    divergence_identity,
                    mset_divergence_bound(x=build_score_vector(t - 1), shift=scaled_estimate),
                ],
            )
            .le(eta**2 / 2 * Sum(diagonal_term, items), by=unfold(P))
        )
    p.chain(round_regret).le(eta / 2 * E(Sum(diagonal_term, items)) + E(bias_term)).le(
        eta * d, by=total_bias_variance_tradeoff(c=1)
    )


@claim(
    "counters.cut",
    both(beta >= 1, eta * c * beta >= 1),
    [eta > 0, c > 0, Eq(beta, bounds.ftpl_truncation(c, eta, EXACT))],
)
def truncation_level_bound(p: Proof) -> None:
    """The truncation level beta is 1/(eta c), rounded up."""


def _declare_regret_bound(
    claim_id: str,
    overlap: Expr,
    truncation_scale: Expr,
    round_lemma: Claim,
    *extra_hypotheses: Expr,
) -> Claim:
    """Declare R_n <= 2 sqrt(G overlap d n), given `round_lemma`'s bound eta overlap d."""
    bound = bounds.ftpl_sharp_bound(d, m, n, overlap, EXACT)
    tuning = [
        Eq(eta, bounds.ftpl_sharp_rate(d, m, n, overlap, EXACT)),
        Eq(beta, bounds.ftpl_truncation(truncation_scale, eta, EXACT)),
    ]

    @claim(claim_id, R_n <= bound, [*game, *tuning, *estimator.algorithm, *extra_hypotheses])
    def tuned_regret_bound(p: Proof) -> None:
        """Sum Lemma B over the rounds, and bound the penalty term by Lemma C."""
        p.have(G > 0, by=width_range)
        p.have(eta > 0)
        p.have(
            both(beta >= 1, eta * truncation_scale * beta >= 1),
            by=truncation_level_bound(c=truncation_scale),
        )
        with p.fix(actions):
            (
                p.chain(regret_against(b))
                .le(F_star(origin) / eta + Sum(round_regret, rounds), by=regret_decomposition)
                .le(F_star(origin) / eta + Sum(eta * overlap * d, rounds), by=round_lemma)
                .le(G / eta + eta * overlap * d * n, by=width_penalty_bound)
                .eq(bound)
            )

    return tuned_regret_bound


sharp_regret_bound = _declare_regret_bound(
    "ftpl.sharp", m, m, round_regret_bound, hessian_bound.lowest_index_tie_breaking
)
independent_regret_bound = _declare_regret_bound(
    "ftpl.sharp.independent",
    (m + 1) / 2,
    1,
    independent_round_regret_bound,
    hessian_bound.lowest_index_tie_breaking,
    independent_counters,
)
mset_regret_bound = _declare_regret_bound(
    "ftpl.sharp.msets", 1, 1, mset_round_regret_bound, *hessian_bound.mset_hypotheses
)


@claim(
    "ftpl.sharp.half",
    bounds.ftpl_sharp_bound(d, m, n, m, EXACT) <= regret_bound.bound / 2,
    [valid_sizes, n >= 1],
)
def bound_comparison(p: Proof) -> None:
    """G is at most m (1 + log d), and 1 + e^2 > 8."""
    p.show(by=width_range)
