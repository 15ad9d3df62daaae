"""The leverages a^T Q^-1 a', where Q is the second moment of a distribution on the actions.

Q may be singular: `inverse` is any matrix that inverts it on the span of the actions.
"""

from sympy import Sum

from combband.proofs.setting import action, actions, b, d, i, inner, items_j, j, k, valid_action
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
    integers,
    reals,
    unfold,
)

c, e, r = integers("c e r")
gamma, g = reals("gamma g")
law, design, vector = functions("law design vector", INT)
inverse, design_inverse = functions("inverse design_inverse", INT, INT)
actions_c, valid_action_e = (c, 1, k), between(1, e, k)


def apply_matrix(matrix: Expr, row: Expr) -> Expr:
    """Return coordinate i of `matrix`, an expression in i and j, times the action `row`."""
    return Sum(matrix * action(row, j), items_j)


def is_inverse_on_span(matrix: Expr, weights: Expr) -> Expr:
    """State that `matrix` inverts sum_c weights(c) a_c a_c^T on the span of the actions."""
    Q = Sum(weights * action(c, r) * action(c, i), actions_c)
    return every(Eq(inner(Q, apply_matrix(matrix, b)), action(b, r)), actions, (r, 1, d))


M = define("M", [inverse, b, c], inner(action(b, i), apply_matrix(inverse(i, j), c)), opaque=True)
inverse_hypothesis = is_inverse_on_span(inverse(i, j), law(c))


def is_design(max_leverage: Expr) -> list[Expr]:
    """State that `design` is a distribution with a^T Q^-1 a <= max_leverage for each action.

    By the Kiefer-Wolfowitz theorem, one exists with max_leverage = d.
    """
    return [
        every(design(b) >= 0, actions),
        Eq(Sum(design(b), actions), 1),
        is_inverse_on_span(design_inverse(i, j), design(c)),
        every(inner(action(b, i), apply_matrix(design_inverse(i, j), b)) <= max_leverage, actions),
    ]


@claim(
    "leverage.reproduce",
    Eq(
        Sum(law(c) * M(inverse, c, b) * inner(action(c, i), vector(i)), actions_c),
        inner(action(b, i), vector(i)),
    ),
    [inverse_hypothesis, valid_action],
)
def reproducing_property(p: Proof) -> None:
    """The identity Q Q^-1 a = a, in inner product with an arbitrary vector."""
    Q = Sum(law(c) * action(c, r) * action(c, i), actions_c)
    bilinear_form = inner(action(c, i), apply_matrix(inverse(i, j), b))
    (
        p.chain(Sum(law(c) * M(inverse, c, b) * inner(action(c, i), vector(i)), actions_c))
        .eq(Sum(law(c) * bilinear_form * inner(action(c, i), vector(i)), actions_c), by=unfold(M))
        .eq(Sum(vector(r) * inner(Q, apply_matrix(inverse(i, j), b)), (r, 1, d)))
        .eq(inner(action(b, i), vector(i)))
    )


@claim(
    "leverage.cross",
    Eq(
        Sum(law(c) * M(inverse, c, b) * M(design_inverse, c, e), actions_c), M(design_inverse, b, e)
    ),
    [inverse_hypothesis, valid_action],
)
def cross_moment_identity(p: Proof) -> None:
    """The identity Q Q^-1 a = a, in inner product with a second matrix times an action."""
    image = apply_matrix(design_inverse(i, j), e)
    p.have(every(Eq(M(design_inverse, c, e), inner(action(c, i), image)), actions_c), by=unfold(M))
    (
        p.chain(Sum(law(c) * M(inverse, c, b) * M(design_inverse, c, e), actions_c))
        .eq(Sum(law(c) * M(inverse, c, b) * inner(action(c, i), image), actions_c), by=unfold(M))
        .eq(inner(action(b, i), image), by=reproducing_property(vector=at(i, image)))
        .eq(M(design_inverse, b, e), by=unfold(M))
    )


def instantiate_second_moment(first_row: Expr, second_row: Expr) -> Expr:
    """Return `cross_moment_identity` with `inverse` as both matrices."""
    return cross_moment_identity(design_inverse=inverse, b=first_row, e=second_row)


@claim(
    "leverage.symmetric",
    Eq(M(inverse, b, e), M(inverse, e, b)),
    [inverse_hypothesis, valid_action, valid_action_e],
)
def leverage_symmetry(p: Proof) -> None:
    """Both sides equal the same sum, by the cross-moment identity."""
    p.show(by=[instantiate_second_moment(b, e), instantiate_second_moment(e, b)])


design_hypotheses = [inverse_hypothesis, *is_design(g)]


@claim("leverage.design", every(M(design_inverse, b, b) <= g, actions), is_design(g))
def design_leverage_bound(p: Proof) -> None:
    """The design's bound a^T Q^-1 a <= g, restated in terms of M."""
    p.show(by=unfold(M))


@claim("leverage.trace", Sum(law(c) * M(inverse, c, c), actions_c) <= g, design_hypotheses)
def trace_bound(p: Proof) -> None:
    """The sum is the rank of the actions for any distribution, so evaluate it at the design."""
    term = law(c) * design(e) * M(design_inverse, c, e) * M(inverse, c, e)
    design_substitution = {"law": design, "inverse": design_inverse}
    with p.fix(actions_c, (e, 1, k)):
        p.have(
            Eq(
                M(design_inverse, e, c) * M(inverse, e, c),
                M(design_inverse, c, e) * M(inverse, c, e),
            ),
            by=[leverage_symmetry(b=c), leverage_symmetry(b=c, **design_substitution)],
        )
    (
        p.chain(Sum(law(c) * M(inverse, c, c), actions_c))
        .eq(
            Sum(
                law(c) * Sum(design(e) * M(design_inverse, e, c) * M(inverse, e, c), (e, 1, k)),
                actions_c,
            ),
            by=cross_moment_identity(design_inverse=inverse, b=c, e=c, **design_substitution),
        )
        .eq(Sum(Sum(term, (e, 1, k)), actions_c))
        .eq(
            Sum(
                design(e) * Sum(law(c) * M(inverse, c, e) * M(design_inverse, c, e), actions_c),
                (e, 1, k),
            )
        )
        .eq(Sum(design(e) * M(design_inverse, e, e), (e, 1, k)), by=cross_moment_identity(b=e))
        .le(Sum(design(e) * g, (e, 1, k)), by=design_leverage_bound)
        .eq(g)
    )


exploration_hypotheses = [
    *design_hypotheses,
    gamma > 0,
    every(law(c) >= gamma * design(c), actions_c),
]


@claim("leverage.diagonal", gamma * M(inverse, b, b) <= g, [*exploration_hypotheses, valid_action])
def diagonal_leverage_bound(p: Proof) -> None:
    """Q dominates gamma times the design's second moment, so a^T Q^-1 a <= g/gamma."""
    sampling_leverage, design_leverage = M(inverse, c, b), M(design_inverse, c, b)
    design_substitution = {"law": design, "inverse": design_inverse, "e": b}
    p.chain(gamma * Sum(design(c) * sampling_leverage**2, actions_c)).le(
        Sum(law(c) * sampling_leverage**2, actions_c)
    ).eq(M(inverse, b, b), by=instantiate_second_moment(b, b))
    p.have(
        Eq(Sum(design(c) * design_leverage * sampling_leverage, actions_c), M(inverse, b, b)),
        by=cross_moment_identity(design_inverse=inverse, **design_substitution),
    )
    p.have(
        Sum(design(c) * design_leverage**2, actions_c) <= g,
        by=[cross_moment_identity(**design_substitution), design_leverage_bound],
    )
    p.have(Sum(design(c) * (gamma * sampling_leverage - design_leverage) ** 2, actions_c) >= 0)


@claim(
    "leverage.entry",
    gamma * M(inverse, b, e) >= -g,
    [*exploration_hypotheses, valid_action, valid_action_e],
)
def cross_leverage_bound(p: Proof) -> None:
    """Expand (a + a')^T Q^-1 (a + a') >= 0, and bound the two diagonal terms."""
    p.have(Sum(law(c) * (M(inverse, c, b) + M(inverse, c, e)) ** 2, actions_c) >= 0)
    quadratic_form = M(inverse, b, b) + M(inverse, e, e) + 2 * M(inverse, b, e)
    p.have(
        quadratic_form >= 0,
        by=[
            instantiate_second_moment(b, b),
            instantiate_second_moment(e, e),
            instantiate_second_moment(b, e),
        ],
    )
    p.show(by=[diagonal_leverage_bound, diagonal_leverage_bound(b=e)])
