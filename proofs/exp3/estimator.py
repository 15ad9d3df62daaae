"""Exp3's definition, and the mean and variance of its loss estimates."""

from sympy import Sum, exp

from combband.proofs.exp3.leverage import (
    M,
    actions_c,
    apply_matrix,
    c,
    cross_moment_identity,
    design,
    e,
    g,
    gamma,
    is_design,
    is_inverse_on_span,
    leverage_symmetry,
    reproducing_property,
    trace_bound,
)
from combband.proofs.setting import (
    A,
    action,
    actions,
    b,
    choice,
    eta,
    game,
    i,
    inner,
    j,
    k,
    m,
    past,
    rounds,
    t,
    valid_action,
    valid_round,
    valid_round_and_outcome,
    y,
)
from combband.prover.library.probability import (
    E,
    G,
    N,
    conditional_measurability,
    determined,
    given,
    outcomes,
    tower,
    v,
    w,
)
from combband.prover.library.sums import diagonal, one_term
from combband.prover.script import (
    INT,
    Eq,
    Expr,
    Proof,
    at,
    between,
    both,
    claim,
    define,
    every,
    functions,
    integers,
    unfold,
    when,
)

s = integers("s")
Q_inverse = functions("Q_inverse", INT, INT, INT, INT)
f = functions("f", INT, INT)

Yhat = define(
    "Yhat",
    [t, i, w],
    apply_matrix(Q_inverse(t, i, j, w), choice(t, w)) * inner(A(t, i, w), y(t, i)) / m,
    opaque=True,
)
# The estimated loss of action b.
X = define("X", [t, b, w], inner(action(b, i), Yhat(t, i, w)), opaque=True)
score = define("score", [t, b, w], Sum(X(s, b, w), (s, 1, t - 1)))
normaliser = define("normaliser", [t, w], Sum(exp(-eta * score(t, c, w)), actions_c), opaque=True)
W = define("W", [t, b, w], exp(-eta * score(t, b, w)) / normaliser(t, w), opaque=True)
P = define("P", [t, b, w], (1 - gamma) * W(t, b, w) + gamma * design(b), opaque=True)
loss = define("loss", [t, b], inner(action(b, i), y(t, i)) / m, opaque=True)

algorithm = [
    every(Eq(given(when(Eq(choice(t, w), b)), past(t, w)), P(t, b, w)), rounds, actions, outcomes),
    every(is_inverse_on_span(Q_inverse(t, i, j, w), P(t, c, w)), rounds, outcomes),
]
base_hypotheses = [*game, *algorithm]


def get_inverse_matrix(outcome_index: Expr) -> Expr:
    """Return the inverse Q^-1 of round t at `outcome_index`, as a function of i and j."""
    return at(i, at(j, Q_inverse(t, i, j, outcome_index)))


def build_leverage_substitution(outcome_index: Expr = w) -> dict[str, Expr]:
    """Return the distribution and inverse of round t, as arguments for the leverage lemmas."""
    return {"law": at(c, P(t, c, outcome_index)), "inverse": get_inverse_matrix(outcome_index)}


def build_leverage(first_row: Expr, second_row: Expr, outcome_index: Expr = w) -> Expr:
    """Return a^T Q^-1 a' in round t, for the actions `first_row` and `second_row`."""
    return M(get_inverse_matrix(outcome_index), first_row, second_row)


@claim("weights.normaliser", normaliser(t, w) > 0, [k >= 1, m >= 1], about=normaliser(t, w))
def normaliser_positivity(p: Proof) -> None:
    """The normaliser is a nonempty sum of exponentials."""
    p.show(by=[unfold(normaliser), one_term(f=at(c, exp(-eta * score(t, c, w))), lo=1, hi=k, j=1)])


@claim("weights.positive", W(t, b, w) > 0, [k >= 1, m >= 1], about=W(t, b, w))
def weight_positivity(p: Proof) -> None:
    """Each weight is an exponential divided by the positive normaliser."""
    p.show(by=unfold(W))


@claim("weights.total", Eq(Sum(W(t, b, w), actions), 1), [k >= 1, m >= 1])
def weight_normalisation(p: Proof) -> None:
    """The weights are divided by their sum."""
    (
        p.chain(Sum(W(t, b, w), actions))
        .eq(Sum(exp(-eta * score(t, b, w)) / normaliser(t, w), actions), by=unfold(W))
        .eq(1, by=unfold(normaliser))
    )


@claim(
    "estimator.loss",
    between(0, loss(t, b), 1),
    [*game, valid_round, valid_action],
    about=loss(t, b),
)
def scaled_loss_range(p: Proof) -> None:
    """An action has at most m items, so its loss divided by m lies in [0, 1]."""
    p.chain(inner(action(b, i), y(t, i))).le(inner(action(b, i), 1)).le(m)
    p.show(by=unfold(loss))


@claim(
    "estimator.form",
    Eq(X(t, b, w), build_leverage(b, choice(t, w)) * loss(t, choice(t, w))),
    [m >= 1],
)
def estimate_leverage_form(p: Proof) -> None:
    """The estimated loss of action a is a^T Q^-1 A_t times the observed loss."""
    observed_loss = inner(A(t, i, w), y(t, i)) / m
    (
        p.chain(X(t, b, w))
        .eq(inner(action(b, i), Yhat(t, i, w)), by=unfold(X))
        .eq(
            inner(action(b, i), observed_loss * apply_matrix(Q_inverse(t, i, j, w), choice(t, w))),
            by=unfold(Yhat),
        )
        .eq(build_leverage(b, choice(t, w)) * loss(t, choice(t, w)), by=unfold(M, loss))
    )


same_history_hypotheses = [
    *base_hypotheses,
    *valid_round_and_outcome,
    between(1, v, N),
    Eq(past(t, w), past(t, v)),
]
choice_indicator, history_label = at(w, when(Eq(choice(t, w), b))), at(w, past(t, w))


@claim("estimator.known", Eq(P(t, b, w), P(t, b, v)), [*same_history_hypotheses, valid_action])
def distribution_measurability(p: Proof) -> None:
    """The sampling distribution P_t is a function of the history."""
    p.show(by=conditional_measurability(X=choice_indicator, label=history_label))


@claim(
    "estimator.unique",
    Eq(build_leverage(b, e), build_leverage(b, e, v)),
    [*same_history_hypotheses, valid_action, between(1, e, k)],
)
def leverage_measurability(p: Proof) -> None:
    """P_t determines a^T Q^-1 a', for any choice of the generalised inverse Q^-1."""
    (
        p.chain(build_leverage(b, e, v))
        .eq(
            Sum(P(t, c, w) * build_leverage(c, b) * build_leverage(c, e, v), actions_c),
            by=cross_moment_identity(
                **build_leverage_substitution(), design_inverse=get_inverse_matrix(v)
            ),
        )
        .eq(
            Sum(P(t, c, v) * build_leverage(c, b) * build_leverage(c, e, v), actions_c),
            by=distribution_measurability(b=c),
        )
        .eq(
            build_leverage(e, b),
            by=cross_moment_identity(
                **build_leverage_substitution(v), design_inverse=get_inverse_matrix(w), b=e, e=b
            ),
        )
        .eq(build_leverage(b, e), by=leverage_symmetry(**build_leverage_substitution()))
    )


@claim(
    "estimator.draw",
    Eq(E(f(choice(t, w), w)), E(Sum(P(t, b, w) * f(b, w), actions))),
    [*base_hypotheses, valid_round, every(determined(f(b, w), past(t, w)), actions)],
)
def total_expectation(p: Proof) -> None:
    """Law of total expectation: conditioned on the history, the action has distribution P_t."""
    indicator = when(Eq(choice(t, w), b))
    (
        p.chain(E(f(choice(t, w), w)))
        .eq(
            E(Sum(indicator * f(b, w), actions)),
            by=diagonal(f=at(b, f(b, w)), lo=1, hi=k, j=choice(t, w)),
        )
        .eq(Sum(E(indicator * f(b, w)), actions))
        .eq(
            Sum(E(given(indicator, past(t, w)) * f(b, w)), actions),
            by=tower(G=at(w, f(b, w)), X=choice_indicator, label=history_label),
        )
        .eq(Sum(E(P(t, b, w) * f(b, w)), actions))
        .eq(E(Sum(P(t, b, w) * f(b, w), actions)))
    )


@claim(
    "exp3.sharp.mean",
    Eq(E(G(w) * X(t, b, w)), E(G(w) * loss(t, b))),
    [*base_hypotheses, valid_round, valid_action, determined(G(w), past(t, w))],
)
def estimator_unbiasedness(p: Proof) -> None:
    """Conditioned on the history, the estimate of an action's loss is unbiased."""
    weighted_estimate = G(w) * build_leverage(b, c) * loss(t, c)
    p.have(
        every(determined(weighted_estimate, past(t, w)), actions_c),
        by=leverage_measurability(e=c),
    )
    with p.fix(outcomes):
        (
            p.chain(Sum(P(t, c, w) * build_leverage(b, c) * loss(t, c), actions_c))
            .eq(
                Sum(
                    P(t, c, w) * build_leverage(c, b) * inner(action(c, i), y(t, i)) / m, actions_c
                ),
                by=[leverage_symmetry(**build_leverage_substitution(), e=c), unfold(loss)],
            )
            .eq(
                loss(t, b),
                by=[
                    reproducing_property(**build_leverage_substitution(), vector=at(i, y(t, i))),
                    unfold(loss),
                ],
            )
        )
    (
        p.chain(E(G(w) * X(t, b, w)))
        .eq(E(weighted_estimate.subs(c, choice(t, w))), by=estimate_leverage_form)
        .eq(
            E(G(w) * Sum(P(t, c, w) * build_leverage(b, c) * loss(t, c), actions_c)),
            by=total_expectation(f=at(c, at(w, weighted_estimate))),
        )
        .eq(E(G(w) * loss(t, b)))
    )


exploration_hypotheses = [*base_hypotheses, *is_design(g), both(gamma > 0, gamma <= 1)]


@claim(
    "exp3.sharp.variance",
    E(Sum(P(t, b, w) * X(t, b, w) ** 2, actions)) <= g,
    [*exploration_hypotheses, valid_round],
)
def second_moment_bound(p: Proof) -> None:
    """The second moment under P_t is at most the rank of the actions, hence at most g."""
    played_row = choice(t, w)
    p.have(
        every(determined(build_leverage(c, c), past(t, w)), actions_c),
        by=leverage_measurability(b=c, e=c),
    )
    with p.fix(outcomes):
        with p.fix(actions):
            p.have(P(t, b, w) >= 0, by=unfold(P))
            p.have(X(t, b, w) ** 2 <= build_leverage(b, played_row) ** 2, by=estimate_leverage_form)
            p.have(P(t, b, w) * X(t, b, w) ** 2 <= P(t, b, w) * build_leverage(b, played_row) ** 2)
        (
            p.chain(Sum(P(t, b, w) * X(t, b, w) ** 2, actions))
            .le(Sum(P(t, b, w) * build_leverage(b, played_row) ** 2, actions))
            .eq(
                build_leverage(played_row, played_row),
                by=cross_moment_identity(
                    **build_leverage_substitution(),
                    design_inverse=get_inverse_matrix(w),
                    b=played_row,
                    e=played_row,
                ),
            )
        )
    (
        p.chain(E(Sum(P(t, b, w) * X(t, b, w) ** 2, actions)))
        .le(E(build_leverage(played_row, played_row)))
        .eq(
            E(Sum(P(t, c, w) * build_leverage(c, c), actions_c)),
            by=total_expectation(f=at(c, at(w, build_leverage(c, c)))),
        )
        .le(E(g), by=trace_bound(**build_leverage_substitution()))
        .eq(g)
    )
