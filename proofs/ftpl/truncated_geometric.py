"""The conditional moments of a geometric counter K that is truncated at beta."""

from sympy import E as e
from sympy import Min, Sum, exp

from combband.prover.library.probability import (
    X,
    additive,
    conditional,
    given,
    label,
    outcome,
    outcomes,
    space,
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
    every,
    functions,
    implies,
    integers,
    reals,
    when,
)

K = functions("K", INT, result=INT)
beta, r = integers("beta r")
P, x, s = reals("P x s")


def build_tail_probability(counter: Expr, conditioning_label: Expr) -> Expr:
    """Return P(counter > r | conditioning_label)."""
    return given(when(counter > r), conditioning_label)


hypotheses = [
    *space,
    outcome,
    beta >= 1,
    every(K(w) >= 1, outcomes),
    every(Eq(build_tail_probability(K(w), label(w)), (1 - P) ** r), (r, 0, beta - 1)),
]


def build_truncated_moment(power: int, truncation_level: Expr) -> Expr:
    """Return E[min(K, truncation_level)^power | label]."""
    return given(Min(K(w), truncation_level) ** power, label(w))


def _prove_moment_by_induction(p: Proof, power: int, closed_form: Expr) -> None:
    """Induct on the truncation level r: each step adds (r + 1)^power - r^power where K > r."""

    def instantiate_linearity(truncation_level: Expr) -> Expr:
        """Return the linearity lemma for the step from `truncation_level` to the next."""
        return additive(
            X=at(w, Min(K(w), truncation_level + 1) ** power),
            Y=at(w, Min(K(w), truncation_level) ** power),
            U=at(w, when(K(w) > truncation_level)),
            c=(truncation_level + 1) ** power - truncation_level**power,
        )

    zero_variable = at(w, Min(K(w), 0) ** power)
    p.have(
        Eq(build_truncated_moment(power, 0), 0),
        by=additive(X=zero_variable, Y=zero_variable, U=zero_variable, c=1),
    )
    induction_hypothesis = Eq(P**power * build_truncated_moment(power, r), closed_form)
    with p.induct(r, 0, implies(r <= beta, induction_hypothesis)), p.suppose(r < beta):
        increment = ((r + 1) ** power - r**power) * (1 - P) ** r
        p.have(
            Eq(build_truncated_moment(power, r + 1), build_truncated_moment(power, r) + increment),
            by=instantiate_linearity(r),
        )
        p.have(Eq((1 - P) ** (r + 1), (1 - P) * (1 - P) ** r))
        p.have(induction_hypothesis)
        p.have(induction_hypothesis.subs(r, r + 1))


def build_scaled_mean(truncation_level: Expr) -> Expr:
    """Return the closed form of P E[min(K, truncation_level)]."""
    return 1 - (1 - P) ** truncation_level


def build_scaled_second_moment(truncation_level: Expr) -> Expr:
    """Return the closed form of P^2 E[min(K, truncation_level)^2]."""
    return (2 - P) * build_scaled_mean(truncation_level) - 2 * truncation_level * P * (
        1 - P
    ) ** truncation_level


@claim(
    "geometric.mean", Eq(P * build_truncated_moment(1, beta), build_scaled_mean(beta)), hypotheses
)
def first_moment(p: Proof) -> None:
    """P E min(K, beta) = 1 - (1 - P)^beta."""
    _prove_moment_by_induction(p, 1, build_scaled_mean(r))


@claim(
    "geometric.square",
    Eq(P**2 * build_truncated_moment(2, beta), build_scaled_second_moment(beta)),
    hypotheses,
)
def second_moment(p: Proof) -> None:
    """The second moment of min(K, beta), times P^2. Without truncation it is 2 - P."""
    _prove_moment_by_induction(p, 2, build_scaled_second_moment(r))


@claim(
    "ftpl.6.peak",
    both(x * (1 - x) ** s <= x * exp(-s * x), x * exp(-s * x) <= 1 / (e * s)),
    [between(0, x, 1), s > 0],
)
def truncation_probability_bound(p: Proof) -> None:
    """Bound the probability that an item is played and its counter is truncated."""


@claim(
    "geometric.series", P * Sum((1 - P) ** r, (r, 0, beta - 1)) <= 1, [between(0, P, 1), beta >= 0]
)
def geometric_series_bound(p: Proof) -> None:
    """The finite geometric series: the left side equals 1 - (1 - P)^beta."""
    with p.induct(beta, 0, Eq(P * Sum((1 - P) ** r, (r, 0, beta - 1)), build_scaled_mean(beta))):
        p.have(Eq((1 - P) ** (beta + 1), (1 - P) * (1 - P) ** beta))


@claim(
    "geometric.layers",
    Eq(
        given(X(w) * Min(K(w), beta), label(w)),
        Sum(given(X(w) * when(K(w) > r), label(w)), (r, 0, beta - 1)),
    ),
    [*space, outcome, beta >= 0, every(K(w) >= 1, outcomes)],
)
def tail_sum_formula(p: Proof) -> None:
    """Tail-sum formula: min(K, beta) is the number of r in 0..beta - 1 with K > r."""

    def truncate_product(truncation_level: Expr) -> Expr:
        """Return the random variable X min(K, truncation_level)."""
        return at(w, X(w) * Min(K(w), truncation_level))

    with p.induct(
        beta,
        0,
        p.goal,
        base=additive(X=truncate_product(0), Y=truncate_product(0), U=truncate_product(0), c=1),
    ):
        tail_term = X(w) * when(K(w) > beta)
        p.have(
            Eq(
                conditional(truncate_product(beta + 1), label, w),
                conditional(truncate_product(beta), label, w) + given(tail_term, label(w)),
            ),
            by=additive(
                X=truncate_product(beta + 1), Y=truncate_product(beta), U=at(w, tail_term), c=1
            ),
        )
