"""FTPL's definition, and the moments of its loss estimates.

No hypothesis couples the counters of different items, so the steps hold for independent counters
and for a shared stream alike.
"""

from sympy import Min, Sum

from combband.proofs.ftpl import truncated_geometric
from combband.proofs.ftpl.laplace_noise import (
    E_Z,
    density_normalisation,
    integral_linearity,
    is_d_dimensional,
    q,
    z,
)
from combband.proofs.ftpl.smoothed_maximum import best, chance, marginal, oracle_hypotheses
from combband.proofs.ftpl.truncated_geometric import beta, r
from combband.proofs.setting import (
    A,
    action,
    actions,
    b,
    choice,
    eta,
    game,
    i,
    items,
    k,
    past,
    rounds,
    t,
    valid_item,
    valid_round,
    valid_round_and_outcome,
    y,
)
from combband.prover.library.probability import (
    E,
    G,
    N,
    conditional,
    conditional_measurability,
    conditional_positivity,
    determined,
    given,
    of_sum,
    outcome,
    outcomes,
    tower,
    v,
    w,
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
    converges,
    define,
    dominated,
    every,
    functions,
    implies,
    integers,
    integrable,
    unfold,
    when,
)

s = integers("s")
K = functions("K", INT, INT, INT, result=INT)
T = define("T", [t, i, w], Min(K(t, i, w), beta))
Yhat = define("Yhat", [t, i, w], T(t, i, w) * A(t, i, w) * y(t, i), opaque=True)
Lhat = define("Lhat", [t, i, w], Sum(Yhat(s, i, w), (s, 1, t)))


def build_score_vector(last_round: Expr) -> Expr:
    """Return the score vector -eta Lhat after round `last_round`."""
    return at(i, -eta * Lhat(last_round, i, w))


P = define("P", [t, i, w], marginal(build_score_vector(t - 1), i), opaque=True)
# One label that encodes both the history and the action.
seen = define("seen", [t, w], k * past(t, w) + choice(t, w))
leader_row = best(at(i, z(i) - eta * Lhat(t - 1, i, w)))

algorithm = [
    *oracle_hypotheses,
    every(is_d_dimensional(action(b, i)), actions),
    every(
        Eq(given(when(Eq(choice(t, w), b)), past(t, w)), chance(build_score_vector(t - 1), b)),
        rounds,
        actions,
        outcomes,
    ),
    every(K(t, i, w) >= 1, rounds, items, outcomes),
    every(
        Eq(
            truncated_geometric.build_tail_probability(K(t, i, w), seen(t, w)),
            (1 - P(t, i, w)) ** r,
        ),
        rounds,
        items,
        outcomes,
        (r, 0, beta - 1),
    ),
]
hypotheses = [*game, beta >= 1, *algorithm]


@claim(
    "resampling.probability",
    between(0, P(t, i, w), 1),
    [*oracle_hypotheses, valid_item],
    about=P(t, i, w),
)
def marginal_range(p: Proof) -> None:
    """P is a marginal probability of the perturbed leader."""
    p.show(by=unfold(P))


@claim(
    "resampling.range",
    between(0, Yhat(t, i, w), T(t, i, w) * A(t, i, w)),
    [*hypotheses, *valid_round_and_outcome, valid_item],
    about=Yhat(t, i, w),
)
def estimate_range(p: Proof) -> None:
    """The estimate is T A y, and the loss y lies in [0, 1]."""
    p.show(by=unfold(Yhat))


item_indicator, history_label, observation_label = (
    at(w, A(t, i, w)),
    at(w, past(t, w)),
    at(w, seen(t, w)),
)
item_hypotheses = [*hypotheses, valid_round, valid_item]


@claim(
    "resampling.marginal",
    Eq(given(A(t, i, w), past(t, w)), P(t, i, w)),
    [*item_hypotheses, outcome],
)
def marginal_identity(p: Proof) -> None:
    """P is the probability that item i is played, conditioned on the history."""

    def expand_over_rows(row: Expr) -> Expr:
        """Return action(row, i) as a sum over the rows b, with the indicator of b = row."""
        return Sum(when(Eq(row, b)) * action(b, i), actions)

    def instantiate_diagonal(row: Expr) -> Expr:
        """Return the lemma that `expand_over_rows(row)` equals action(row, i)."""
        return diagonal(f=at(b, action(b, i)), lo=1, hi=k, j=row)

    term = when(Eq(leader_row, b)) * action(b, i)
    p.have(converges(E_Z(1), 1), by=density_normalisation)
    for body in (when(Eq(leader_row, b)), term):
        p.have(every(integrable(E_Z(body)), actions), by=dominated(z, q(z)))
    p.have(integrable(E_Z(action(leader_row, i))), by=dominated(z, q(z)))
    linearity = integral_linearity(row=at(b, at(z, term * q(z))))
    p.have(
        every(Eq(A(t, i, w), expand_over_rows(choice(t, w))), outcomes),
        by=instantiate_diagonal(choice(t, v)),
    )
    (
        p.chain(given(A(t, i, w), past(t, w)))
        .eq(given(expand_over_rows(choice(t, w)), past(t, w)), by=unfold(conditional))
        .eq(
            Sum(given(when(Eq(choice(t, w), b)), past(t, w)) * action(b, i), actions),
            by=of_sum(
                row=at(b, at(w, when(Eq(choice(t, w), b)))),
                weight=at(b, action(b, i)),
                label=history_label,
                hi=k,
            ),
        )
        .eq(Sum(chance(build_score_vector(t - 1), b) * action(b, i), actions))
        .eq(Sum(E_Z(term), actions), by=unfold(chance))
        .eq(E_Z(expand_over_rows(leader_row)), by=linearity)
        .eq(P(t, i, w), by=[unfold(P, marginal), linearity, instantiate_diagonal(leader_row)])
    )


two_outcome_hypotheses = [*item_hypotheses, outcome, between(1, v, N)]


@claim(
    "resampling.known",
    Eq(P(t, i, w), P(t, i, v)),
    [*two_outcome_hypotheses, Eq(past(t, w), past(t, v))],
)
def history_measurability(p: Proof) -> None:
    """P is a function of the history."""
    p.show(
        by=[
            marginal_identity,
            marginal_identity(w=v),
            conditional_measurability(X=item_indicator, label=history_label),
        ]
    )


@claim(
    "resampling.seen",
    both(Eq(P(t, i, w), P(t, i, v)), Eq(A(t, i, w), A(t, i, v))),
    [*two_outcome_hypotheses, Eq(seen(t, w), seen(t, v))],
)
def observation_measurability(p: Proof) -> None:
    """The label `seen` determines both the history and the action."""
    for first_outcome, second_outcome in ((w, v), (v, w)):
        with p.suppose(past(t, first_outcome) < past(t, second_outcome)):
            p.have(k * past(t, first_outcome) + k <= k * past(t, second_outcome))
    p.have(Eq(past(t, w), past(t, v)))
    p.have(Eq(choice(t, w), choice(t, v)))
    p.show(by=history_measurability)


@claim("resampling.possible", implies(A(t, i, w) > 0, P(t, i, w) > 0), [*item_hypotheses, outcome])
def played_item_positivity(p: Proof) -> None:
    """An item that is played has positive conditional probability."""
    with p.suppose(A(t, i, w) > 0):
        p.have(
            P(t, i, w) > 0,
            by=[marginal_identity, conditional_positivity(X=item_indicator, label=history_label)],
        )


@claim(
    "resampling.played",
    Eq(E(G(w) * A(t, i, w)), E(G(w) * P(t, i, w))),
    [*item_hypotheses, determined(G(w), past(t, w))],
)
def item_indicator_mean(p: Proof) -> None:
    """Tower property: if G is a function of the history, then E[G A] = E[G P]."""
    (
        p.chain(E(G(w) * A(t, i, w)))
        .eq(
            E(G(w) * given(A(t, i, w), past(t, w))), by=tower(X=item_indicator, label=history_label)
        )
        .eq(E(G(w) * P(t, i, w)), by=marginal_identity)
    )


counter_substitution = {"K": at(w, K(t, i, w)), "label": observation_label, "P": P(t, i, w)}
truncation_probability = (1 - P(t, i, w)) ** beta
per_play = define("per_play", [t, i, w], when(P(t, i, w) > 0, 1 / P(t, i, w)))  # 1/P, or 0 if P = 0


@claim(
    "resampling.mean",
    Eq(E(G(w) * Yhat(t, i, w)), E(G(w) * y(t, i) * (1 - truncation_probability))),
    [*item_hypotheses, determined(G(w), past(t, w)), determined(G(w), seen(t, w))],
)
def estimator_mean(p: Proof) -> None:
    """Conditioned on the history, the estimate has mean y (1 - (1 - P)^beta)."""
    factor, importance_weighted = (
        G(w) * A(t, i, w) * y(t, i),
        G(w) * y(t, i) * (1 - truncation_probability) * per_play(t, i, w),
    )
    p.have(determined(factor, seen(t, w)), by=observation_measurability)
    p.have(determined(importance_weighted, past(t, w)), by=history_measurability)
    (
        p.chain(E(G(w) * Yhat(t, i, w)))
        .eq(E(factor * T(t, i, w)), by=unfold(Yhat))
        .eq(
            E(factor * given(T(t, i, w), seen(t, w))),
            by=tower(G=at(w, factor), X=at(w, T(t, i, w)), label=observation_label),
        )
        .eq(
            E(importance_weighted * A(t, i, w)),
            by=[truncated_geometric.first_moment(**counter_substitution), played_item_positivity],
        )
        .eq(
            E(importance_weighted * P(t, i, w)),
            by=item_indicator_mean(G=at(w, importance_weighted)),
        )
        .eq(E(G(w) * y(t, i) * (1 - truncation_probability)))
    )


@claim(
    "resampling.square",
    E(G(w) * P(t, i, w) ** 2 * T(t, i, w) ** 2) <= 2 * E(G(w)),
    [*item_hypotheses, determined(G(w), seen(t, w)), every(G(w) >= 0, outcomes)],
)
def counter_second_moment_bound(p: Proof) -> None:
    """P^2 E[T^2] <= 2, conditioned on the history and the action."""
    factor, conditional_second_moment = G(w) * P(t, i, w) ** 2, given(T(t, i, w) ** 2, seen(t, w))
    p.have(determined(factor, seen(t, w)), by=observation_measurability)
    with p.fix(outcomes):
        p.have(
            P(t, i, w) ** 2 * conditional_second_moment <= 2,
            by=truncated_geometric.second_moment(**counter_substitution),
        )
    (
        p.chain(E(factor * T(t, i, w) ** 2))
        .eq(
            E(factor * conditional_second_moment),
            by=tower(G=at(w, factor), X=at(w, T(t, i, w) ** 2), label=observation_label),
        )
        .le(2 * E(G(w)))
    )
