"""Expectation and conditioning on a finite probability space of any size.

The outcomes are w = 1..N, and a random variable is an expression in w. A sigma-algebra is
represented by a label: two outcomes lie in the same atom when their labels are equal.
"""

from sympy import Sum

from combband.prover.library.sums import one_term
from combband.prover.script import (
    INT,
    Eq,
    Expr,
    Proof,
    at,
    between,
    claim,
    define,
    every,
    functions,
    has_value,
    implies,
    integers,
    reals,
    unfold,
    when,
)

N, w, v, u = integers("N w v u")
prob, X, Y, U, G, label = functions("prob X Y U G label", INT)
c = reals("c")
outcomes = (w, 1, N)
outcome = between(1, w, N)
space = [N >= 1, every(prob(w) > 0, outcomes), Eq(Sum(prob(w), outcomes), 1)]

expectation = define("Expect", [X], Sum(prob(w) * X(w), outcomes))
same_label_indicator = when(Eq(label(u), label(w)))
mass = define("mass", [label, w], Sum(prob(u) * same_label_indicator, (u, 1, N)), opaque=True)
conditional = define(
    "Given",
    [X, label, w],
    Sum(prob(u) * same_label_indicator * X(u), (u, 1, N)) / mass(label, w),
    opaque=True,
)


def E(variable: Expr) -> Expr:
    """Return the expectation of a random variable.

    Parameters
    ----------
    variable
        An expression in the outcome w.

    Returns
    -------
    Expr
        The sum of prob(w) * variable over w = 1..N.
    """
    return expectation(at(w, variable))


def given(variable: Expr, known: Expr, where: Expr = w) -> Expr:
    """Return the conditional expectation E[variable | known].

    Parameters
    ----------
    variable
        The random variable, an expression in the outcome w.
    known
        The label to condition on, an expression in w.
    where
        The outcome at which the result is evaluated. With the default, it is a random variable.

    Returns
    -------
    Expr
        The mean of `variable` over the outcomes that have the same label as `where`.
    """
    return conditional(at(w, variable), at(w, known), where)


def determined(variable: Expr, conditioning_label: Expr) -> Expr:
    """State that `variable` is a function of `conditioning_label`, both expressions in w."""
    equal_on_label = implies(
        Eq(conditioning_label, conditioning_label.subs(w, v)), Eq(variable, variable.subs(w, v))
    )
    return every(equal_on_label, outcomes, (v, 1, N))


conditional_mean = given(X(w), label(w))


@claim("prob.mass", mass(label, w) > 0, [*space, outcome], about=mass(label, w))
def mass_positivity(p: Proof) -> None:
    """The event that the label equals label(w) contains w, so its probability is positive."""
    p.chain(0).lt(prob(w)).le(
        mass(label, w),
        by=[unfold(mass), one_term(f=at(u, prob(u) * same_label_indicator), lo=1, hi=N, j=w)],
    )


@claim("prob.has_value", has_value(conditional_mean), [*space, outcome], about=conditional_mean)
def conditional_definedness(p: Proof) -> None:
    """The conditional expectation is defined, because its denominator is positive."""


same_label_hypotheses = [*space, outcome, between(1, v, N), Eq(label(w), label(v))]


@claim("prob.same_mass", Eq(mass(label, w), mass(label, v)), same_label_hypotheses)
def mass_measurability(p: Proof) -> None:
    """Outcomes with equal labels have equal conditioning events, hence equal masses."""
    p.show(by=unfold(mass))


@claim("prob.determined", Eq(conditional_mean, given(X(w), label(w), v)), same_label_hypotheses)
def conditional_measurability(p: Proof) -> None:
    """A conditional expectation is measurable with respect to the label."""
    p.have(Eq(mass(label, w), mass(label, v)), by=mass_measurability)
    p.show(by=unfold(conditional))


@claim(
    "prob.tower",
    Eq(E(G(w) * X(w)), E(G(w) * conditional_mean)),
    [*space, determined(G(w), label(w))],
)
def tower(p: Proof) -> None:
    """Tower property: E[G X] = E[G E[X | label]] if G is a function of the label."""
    normalised_product = G(w) * X(w) / mass(label, w)
    with p.fix(outcomes, (u, 1, N)):
        with p.suppose(Eq(label(u), label(w))):
            p.have(Eq(G(w) / mass(label, w), G(u) / mass(label, u)), by=mass_measurability(v=u))
        p.have(
            Eq(
                same_label_indicator * G(w) / mass(label, w),
                same_label_indicator * G(u) / mass(label, u),
            )
        )
    (
        p.chain(E(G(w) * X(w)))
        .eq(E(normalised_product * Sum(prob(u) * same_label_indicator, (u, 1, N))), by=unfold(mass))
        .eq(E(Sum(prob(u) * same_label_indicator * X(w) * G(u) / mass(label, u), (u, 1, N))))
        .eq(E(G(w) * Sum(prob(u) * same_label_indicator * X(u), (u, 1, N)) / mass(label, w)))
        .eq(E(G(w) * conditional_mean), by=unfold(conditional))
    )


@claim(
    "prob.additive",
    Eq(conditional_mean, given(Y(w), label(w)) + c * given(U(w), label(w))),
    [*space, outcome, every(Eq(X(w), Y(w) + c * U(w)), outcomes)],
)
def additive(p: Proof) -> None:
    """Conditional expectation is linear: X = Y + c U is preserved by conditioning."""
    p.show(by=unfold(conditional))


@claim(
    "prob.positive", conditional_mean > 0, [*space, outcome, every(X(w) >= 0, outcomes), X(w) > 0]
)
def conditional_positivity(p: Proof) -> None:
    """If X >= 0 everywhere and X(w) > 0, then E[X | label] is positive at w."""
    summand = at(u, prob(u) * same_label_indicator * X(u))
    p.have(
        Sum(prob(u) * same_label_indicator * X(u), (u, 1, N)) > 0,
        by=one_term(f=summand, lo=1, hi=N, j=w),
    )
    p.show(by=unfold(conditional))


row, weight = functions("row", INT, INT), functions("weight", INT)
i, hi = integers("i hi")


@claim(
    "prob.sum",
    Eq(
        given(Sum(weight(i) * row(i, w), (i, 1, hi)), label(w)),
        Sum(weight(i) * given(row(i, w), label(w)), (i, 1, hi)),
    ),
    [*space, outcome],
)
def of_sum(p: Proof) -> None:
    """Conditional expectation commutes with a finite weighted sum."""
    term_mean = Sum(prob(u) * same_label_indicator * row(i, u), (u, 1, N)) / mass(label, w)
    (
        p.chain(Sum(weight(i) * given(row(i, w), label(w)), (i, 1, hi)))
        .eq(Sum(weight(i) * term_mean, (i, 1, hi)), by=unfold(conditional))
        .eq(given(Sum(weight(i) * row(i, w), (i, 1, hi)), label(w)), by=unfold(conditional))
    )
