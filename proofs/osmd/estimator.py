"""OSMD's iterates and sampling rule, and the means of its loss estimates."""

from sympy import Sum

from combband.proofs.entropy import list_hull_constraints
from combband.proofs.osmd.mirror_descent import is_distribution, mix_actions
from combband.proofs.setting import (
    A,
    action,
    actions,
    b,
    game,
    i,
    inner,
    items,
    m,
    n,
    past,
    regret_against,
    rounds,
    t,
    valid_action,
    valid_item,
    valid_round,
    y,
)
from combband.prover.library.probability import (
    E,
    G,
    N,
    conditional_measurability,
    determined,
    given,
    outcome,
    outcomes,
    tower,
    v,
    w,
)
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
    unfold,
)

weight = functions("weight", INT, INT, INT)
x = define("x", [t, i, w], mix_actions(weight(t, b, w)), opaque=True)
Yhat = define("Yhat", [t, i, w], A(t, i, w) * y(t, i) / x(t, i, w))
current_iterate, next_iterate = at(i, x(t, i, w)), at(i, x(t + 1, i, w))


def list_iterate_constraints(last_round: Expr) -> list[Expr]:
    """Return the hypotheses that x_1..x_last_round lie in the hull and are positive.

    Positivity keeps them in the interior of F's domain, and requires that every item is used.
    """
    return [
        every(is_distribution(weight(t, b, w)), (t, 1, last_round), outcomes),
        every(x(t, i, w) > 0, (t, 1, last_round), items, outcomes),
    ]


sampling_hypothesis = every(Eq(given(A(t, i, w), past(t, w)), x(t, i, w)), rounds, items, outcomes)
hypotheses = [*game, *list_iterate_constraints(n), sampling_hypothesis]
item_indicator, history_label = at(w, A(t, i, w)), at(w, past(t, w))


@claim(
    "sampling.feasible",
    both(*list_hull_constraints(lambda item: x(t, item, w))),
    [*hypotheses, valid_round, outcome],
)
def iterate_feasibility(p: Proof) -> None:
    """A convex combination of actions lies in [0, 1]^d, and its coordinates sum to at most m."""
    with p.fix(items):
        p.chain(x(t, i, w)).le(Sum(weight(t, b, w), actions), by=unfold(x)).eq(1)
    (
        p.chain(Sum(x(t, i, w), items))
        .eq(Sum(mix_actions(weight(t, b, w)), items), by=unfold(x))
        .eq(Sum(weight(t, b, w) * Sum(action(b, i), items), actions))
        .le(Sum(weight(t, b, w) * m, actions))
        .eq(m)
    )


@claim(
    "sampling.known",
    Eq(x(t, i, w), x(t, i, v)),
    [*hypotheses, valid_round, valid_item, outcome, between(1, v, N), Eq(past(t, w), past(t, v))],
)
def iterate_measurability(p: Proof) -> None:
    """The iterate x_t is a function of the history."""
    p.show(by=conditional_measurability(X=item_indicator, label=history_label))


@claim(
    "sampling.mean",
    Eq(E(G(w) * A(t, i, w) / x(t, i, w)), E(G(w))),
    [*hypotheses, valid_round, valid_item, determined(G(w), past(t, w))],
)
def importance_weighting_identity(p: Proof) -> None:
    """Conditioned on the history, item i is played with probability x_ti."""
    factor = G(w) / x(t, i, w)
    p.have(determined(factor, past(t, w)), by=iterate_measurability)
    (
        p.chain(E(factor * A(t, i, w)))
        .eq(
            E(factor * given(A(t, i, w), past(t, w))),
            by=tower(G=at(w, factor), X=item_indicator, label=history_label),
        )
        .eq(E(G(w)))
    )


@claim(
    "sampling.regret",
    Eq(regret_against(b), E(Sum(inner(x(t, i, w) - action(b, i), Yhat(t, i, w)), rounds))),
    [*hypotheses, valid_action],
)
def estimated_regret_identity(p: Proof) -> None:
    """The estimates are unbiased, so the regret equals that of the iterates on the estimates."""
    expected_item_loss = E(A(t, i, w) * y(t, i))
    (
        p.chain(regret_against(b))
        .eq(Sum(Sum(expected_item_loss - action(b, i) * y(t, i) * E(1), items), rounds))
        .eq(
            Sum(Sum(expected_item_loss - action(b, i) * E(Yhat(t, i, w)), items), rounds),
            by=importance_weighting_identity(G=at(w, 1)),
        )
        .eq(Sum(Sum(E((x(t, i, w) - action(b, i)) * Yhat(t, i, w)), items), rounds))
        .eq(E(Sum(inner(x(t, i, w) - action(b, i), Yhat(t, i, w)), rounds)))
    )
