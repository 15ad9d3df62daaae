"""The bias-variance cost of truncating one counter, and products of independent counters."""

from sympy import Sum

from combband.proofs.ftpl import truncated_geometric
from combband.proofs.ftpl.estimator import (
    K,
    P,
    T,
    counter_substitution,
    history_measurability,
    item_hypotheses,
    item_indicator_mean,
    observation_label,
    observation_measurability,
    per_play,
    played_item_positivity,
    s,
    seen,
    truncation_probability,
)
from combband.proofs.ftpl.truncated_geometric import beta, r
from combband.proofs.setting import A, d, eta, i, items, items_j, j, past, rounds, t
from combband.prover.library.probability import E, determined, given, outcome, outcomes, tower, w
from combband.prover.script import (
    Eq,
    Expr,
    Ne,
    Proof,
    at,
    between,
    claim,
    every,
    implies,
    reals,
    when,
)

c = reals("c")
diagonal_term = P(t, i, w) * A(t, i, w) * T(t, i, w) ** 2


@claim(
    "counters.item",
    eta * c / 2 * E(diagonal_term) + E(P(t, i, w) * truncation_probability) <= eta * c,
    [*item_hypotheses, eta > 0, c > 0, eta * c * beta >= 1],
)
def bias_variance_tradeoff(p: Proof) -> None:
    """The variance removed by truncation offsets the bias that it adds."""
    factor, conditional_second_moment = P(t, i, w) * A(t, i, w), given(T(t, i, w) ** 2, seen(t, w))
    scaled_second_moment = truncated_geometric.build_scaled_second_moment(beta).subs(
        truncated_geometric.P, P(t, i, w)
    )
    importance_weighted = scaled_second_moment * per_play(t, i, w)
    p.have(determined(factor, seen(t, w)), by=observation_measurability)
    p.have(determined(importance_weighted, past(t, w)), by=history_measurability)
    (
        p.chain(E(diagonal_term))
        .eq(
            E(factor * conditional_second_moment),
            by=tower(G=at(w, factor), X=at(w, T(t, i, w) ** 2), label=observation_label),
        )
        .eq(
            E(importance_weighted * A(t, i, w)),
            by=[truncated_geometric.second_moment(**counter_substitution), played_item_positivity],
        )
        .eq(
            E(importance_weighted * P(t, i, w)),
            by=item_indicator_mean(G=at(w, importance_weighted)),
        )
        .eq(E(scaled_second_moment))
    )
    with p.fix(outcomes):
        p.have(
            P(t, i, w) * truncation_probability
            <= eta * c * beta * P(t, i, w) * truncation_probability
        )
        p.have(eta * c / 2 * scaled_second_moment + P(t, i, w) * truncation_probability <= eta * c)
    p.have(
        eta * c / 2 * E(scaled_second_moment) + E(P(t, i, w) * truncation_probability) <= E(eta * c)
    )


levels_r, levels_s = (r, 0, beta - 1), (s, 0, beta - 1)
joint_tail_indicator = when(K(t, i, w) > r) * when(K(t, j, w) > s)
independent_counters = every(
    implies(
        Ne(i, j),
        every(
            Eq(
                given(joint_tail_indicator, seen(t, w)),
                (1 - P(t, i, w)) ** r * (1 - P(t, j, w)) ** s,
            ),
            levels_r,
            levels_s,
        ),
    ),
    rounds,
    items,
    items_j,
    outcomes,
)


def build_counter_mean(item: Expr) -> Expr:
    """Return the conditional mean of the truncated counter T of `item`, as a tail sum."""
    return Sum((1 - P(t, item, w)) ** r, levels_r)


pair_hypotheses = [*item_hypotheses, independent_counters, between(1, j, d), Ne(i, j)]


@claim(
    "counters.product",
    Eq(given(T(t, i, w) * T(t, j, w), seen(t, w)), build_counter_mean(i) * build_counter_mean(j)),
    [*pair_hypotheses, outcome],
)
def counter_product_mean(p: Proof) -> None:
    """Apply the tail-sum formula to both counters, and factorise the joint tail probability."""
    tail_indicator = when(K(t, i, w) > r)
    with p.fix(levels_r):
        (
            p.chain(given(tail_indicator * T(t, j, w), seen(t, w)))
            .eq(
                Sum(given(joint_tail_indicator, seen(t, w)), levels_s),
                by=truncated_geometric.tail_sum_formula(
                    K=at(w, K(t, j, w)), X=at(w, tail_indicator), label=observation_label
                ),
            )
            .eq(Sum((1 - P(t, i, w)) ** r * (1 - P(t, j, w)) ** s, levels_s))
        )
    (
        p.chain(given(T(t, i, w) * T(t, j, w), seen(t, w)))
        .eq(
            Sum(given(tail_indicator * T(t, j, w), seen(t, w)), levels_r),
            by=truncated_geometric.tail_sum_formula(
                K=at(w, K(t, i, w)), X=at(w, T(t, j, w)), label=observation_label
            ),
        )
        .eq(Sum((1 - P(t, i, w)) ** r * build_counter_mean(j), levels_r))
        .eq(build_counter_mean(i) * build_counter_mean(j))
    )


pair_indicator = A(t, i, w) * A(t, j, w)


@claim(
    "counters.pair",
    E(P(t, i, w) * pair_indicator * T(t, i, w) * T(t, j, w))
    <= E(pair_indicator * build_counter_mean(j)),
    pair_hypotheses,
)
def off_diagonal_bound(p: Proof) -> None:
    """The means factorise, and P times the mean of its counter is at most 1."""
    factor, product = P(t, i, w) * pair_indicator, T(t, i, w) * T(t, j, w)
    p.have(
        determined(factor, seen(t, w)),
        by=[observation_measurability, observation_measurability(i=j)],
    )
    with p.fix(outcomes):
        p.have(
            P(t, i, w) * build_counter_mean(i) <= 1,
            by=truncated_geometric.geometric_series_bound(P=P(t, i, w)),
        )
        p.have(
            factor * build_counter_mean(i) * build_counter_mean(j)
            <= pair_indicator * build_counter_mean(j)
        )
    (
        p.chain(E(factor * product))
        .eq(
            E(factor * given(product, seen(t, w))),
            by=tower(G=at(w, factor), X=at(w, product), label=observation_label),
        )
        .eq(E(factor * build_counter_mean(i) * build_counter_mean(j)), by=counter_product_mean)
        .le(E(pair_indicator * build_counter_mean(j)))
    )


@claim("counters.single", E(A(t, i, w) * build_counter_mean(i)) <= 1, item_hypotheses)
def weighted_counter_mean_bound(p: Proof) -> None:
    """Item i is played with probability P, and its counter has mean at most 1/P."""
    p.have(determined(build_counter_mean(i), past(t, w)), by=history_measurability)
    p.have(
        every(P(t, i, w) * build_counter_mean(i) <= 1, outcomes),
        by=truncated_geometric.geometric_series_bound(P=P(t, i, w)),
    )
    (
        p.chain(E(A(t, i, w) * build_counter_mean(i)))
        .eq(
            E(P(t, i, w) * build_counter_mean(i)),
            by=item_indicator_mean(G=at(w, build_counter_mean(i))),
        )
        .le(E(1))
    )
