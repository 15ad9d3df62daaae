"""Basic consequences of the axioms, proved once and instantiated by substitution."""

from collections.abc import Callable, Iterable
from functools import cache

from combband.prover.derived_rules import (
    TRUTH,
    apply_modus_ponens,
    convert_conclusion,
    instantiate_by_name,
    prove_by_contradiction,
)
from combband.prover.kernel import constructors as s
from combband.prover.kernel import rules
from combband.prover.kernel.normal_form import compute_slack_polynomial, to_polynomial
from combband.prover.kernel.rules import Theorem
from combband.prover.kernel.terms import Term, make_lambda, make_term, make_variable, open_lambda
from combband.prover.search.facts import (
    NEGATED_OP,
    Fact,
    assume_negation,
    combine_linearly,
    discharge_negation,
    divide_by_positive,
    multiply_facts,
    sum_facts,
    sum_to_contradiction,
)
from combband.prover.search.polynomial_utils import ONE

x, y = make_variable("x"), make_variable("y")
get_axiom = cache(rules.axiom)


def _apply_axiom(name: str, *premises: Theorem, **values: Term) -> Theorem:
    return apply_modus_ponens(instantiate_by_name(get_axiom(name), **values), *premises)


def _assume_formulas(*formulas: Term) -> list[Theorem]:
    return [rules.assume(p) for p in formulas]


def _discharge_premises(theorem: Theorem, *premises: Theorem) -> Theorem:
    for premise in reversed(premises):
        theorem = rules.discharge(premise.conclusion, theorem)
    return theorem


def _sum_premises(goal: Term, *premises: Theorem, signs: str = "++++") -> Theorem:
    weights = [s.ONE if sign == "+" else s.MINUS_ONE for sign in signs[: len(premises)]]
    return rules.linear(goal, weights, premises)


def apply_mean_value(
    f: Term,
    order: Theorem,
    prove_derivative: Callable[[Term, Theorem], Theorem],
    prove_continuity: Callable[[Term, Theorem], Theorem] = lambda v, membership: TRUTH,
    avoid: Iterable[Term] = (),
) -> Theorem:
    """Derive f(a) op f(b) from `order`: a op b, by the mean value theorem.

    `prove_derivative` proves that f is smooth with 0 op f'(v) for a < v < b, and
    `prove_continuity` that f is continuous for a <= v <= b. The variable v is not free in `avoid`.
    """
    a, b = order.conclusion.args
    rule = apply_modus_ponens(rules.mean_value(f, a, b, order.conclusion.op), order)
    for prove_premise in (prove_continuity, prove_derivative):
        v, claim = open_lambda(rule.conclusion.args[0].args[0], [*rule.hypotheses, *avoid])
        membership = rules.assume(claim.args[0])
        theorem = _discharge_premises(
            convert_conclusion(prove_premise(v, membership), claim.args[1]), membership
        )
        rule = apply_modus_ponens(rule, rules.generalise(v, theorem))
    return rule


def prove_nonzero(signed: Fact, u: Term) -> Theorem:
    """Derive u != 0 from `signed`: 0 < u or 0 < -u."""
    [zero] = _assume_formulas(s.eq(u, s.ZERO))
    is_positive = not signed.p - to_polynomial(u)
    return _discharge_premises(
        _sum_premises(s.FALSE, signed.theorem, zero, signs="++" if is_positive else "+-"), zero
    )


@cache
def prove_inverse_positive() -> Theorem:
    """Prove 0 < x -> 0 < 1/x."""
    [positive] = _assume_formulas(s.lt(s.ZERO, x))
    inverse_equation = Fact.from_theorem(
        _apply_axiom("inverse", prove_nonzero(Fact.from_theorem(positive), x), x=x)
    )
    multiple = combine_linearly(ONE - inverse_equation.p, "lt", [(-1, inverse_equation)])
    return _discharge_premises(
        divide_by_positive(
            to_polynomial(s.inverse(x)), Fact.from_theorem(positive), multiple
        ).theorem,
        positive,
    )


@cache
def prove_exp_monotone(op: str) -> Theorem:
    """Prove x op y -> exp(x) op exp(y)."""
    [order] = _assume_formulas(make_term(op, x, y))

    def prove_derivative(v: Term, membership: Theorem) -> Theorem:
        return _sum_premises(make_term(op, s.ZERO, s.exp(v)), _apply_axiom("exp_positive", x=v))

    return _discharge_premises(
        apply_mean_value(make_lambda(x, s.exp(x)), order, prove_derivative), order
    )


@cache
def prove_exp_reflects_order(op: str) -> Theorem:
    """Prove exp(x) op exp(y) -> x op y."""
    order, reverse = _assume_formulas(
        make_term(op, s.exp(x), s.exp(y)), make_term(NEGATED_OP[op], y, x)
    )
    image = apply_modus_ponens(
        instantiate_by_name(prove_exp_monotone(NEGATED_OP[op]), x=y, y=x), reverse
    )
    return _discharge_premises(
        prove_by_contradiction(make_term(op, x, y), _sum_premises(s.FALSE, order, image)), order
    )


@cache
def prove_exp_tangent_bound() -> Theorem:
    """Prove 1 + x <= exp(x)."""
    difference = s.sub(s.exp(x), x)

    def prove_half_line(f: Term, order: Term, conjunct_index: int) -> Theorem:
        def prove_derivative(v: Term, membership: Theorem) -> Theorem:
            bound = rules.conjunct(membership, conjunct_index)
            a, b = bound.conclusion.args
            image = apply_modus_ponens(
                instantiate_by_name(prove_exp_monotone("lt"), x=a, y=b), bound
            )
            return _sum_premises(s.le(*image.conclusion.args), image)

        [assumption] = _assume_formulas(order)
        weak = _sum_premises(s.le(*order.args), assumption)
        return _sum_premises(
            s.le(s.add(s.ONE, x), s.exp(x)),
            apply_mean_value(make_lambda(x, f), weak, prove_derivative),
        )

    right = s.le(s.ZERO, x)
    return rules.cases(
        right,
        prove_half_line(difference, right, 0),
        prove_half_line(s.neg(difference), s.negation(right), 1),
    )


@cache
def prove_log_monotone(op: str) -> Theorem:
    """Prove 0 < x -> x op y -> log(x) op log(y)."""
    positive, order = _assume_formulas(s.lt(s.ZERO, x), make_term(op, x, y))
    at_x = _apply_axiom("exp_log", positive, x=x)
    at_y = _apply_axiom("exp_log", _sum_premises(s.lt(s.ZERO, y), positive, order), x=y)
    images = _sum_premises(
        make_term(op, s.exp(s.log(x)), s.exp(s.log(y))), order, at_x, at_y, signs="++-"
    )
    theorem = apply_modus_ponens(
        instantiate_by_name(prove_exp_reflects_order(op), x=s.log(x), y=s.log(y)), images
    )
    return _discharge_premises(theorem, positive, order)


@cache
def prove_log_reflects_order(op: str) -> Theorem:
    """Prove 0 < y -> log(x) op log(y) -> x op y."""
    positive, order = _assume_formulas(s.lt(s.ZERO, y), make_term(op, s.log(x), s.log(y)))
    [reverse] = _assume_formulas(make_term(NEGATED_OP[op], y, x))
    image = apply_modus_ponens(
        instantiate_by_name(prove_log_monotone(NEGATED_OP[op]), x=y, y=x), positive, reverse
    )
    return _discharge_premises(
        prove_by_contradiction(make_term(op, x, y), _sum_premises(s.FALSE, order, image)),
        positive,
        order,
    )


@cache
def prove_log_product() -> Theorem:
    """Prove 0 < x -> 0 < y -> log(x y) = log(x) + log(y)."""
    signs = _assume_formulas(s.lt(s.ZERO, x), s.lt(s.ZERO, y))
    parts = [_apply_axiom("exp_log", sign, x=v) for sign, v in zip(signs, (x, y), strict=True)]
    logs = s.add(s.log(x), s.log(y))
    equation = rules.linear(s.eq(s.exp(logs), s.mul(x, y)), [s.exp(s.log(y)), x], parts)
    z = make_variable("z")
    return _discharge_premises(
        rules.rewrite(equation, make_lambda(z, s.eq(s.log(z), logs)), TRUTH), *signs
    )


@cache
def prove_power_positive() -> Theorem:
    """Prove 0 < x -> 0 < x^y."""
    [positive] = _assume_formulas(s.lt(s.ZERO, x))
    parts = (
        _apply_axiom("exp_positive", x=s.mul(y, s.log(x))),
        _apply_axiom("power_positive", positive),
    )
    return _discharge_premises(
        _sum_premises(s.lt(s.ZERO, s.power(x, y)), *parts, signs="+-"), positive
    )


@cache
def prove_power_nonnegative() -> Theorem:
    """Prove 0 <= x -> 0 <= y -> 0 <= x^y."""
    goal = s.le(s.ZERO, s.power(x, y))
    base, exponent = _assume_formulas(s.le(s.ZERO, x), s.le(s.ZERO, y))
    x_positive, y_positive = _assume_formulas(s.lt(s.ZERO, x), s.lt(s.ZERO, y))
    x_nonpositive, y_nonpositive = _assume_formulas(s.le(x, s.ZERO), s.le(y, s.ZERO))
    x_zero = _apply_axiom("antisymmetry", x_nonpositive, base, y=s.ZERO)
    y_zero = _apply_axiom("antisymmetry", exponent, y_nonpositive, x=s.ZERO)
    zero_base_case = _sum_premises(goal, _apply_axiom("power_zero", x_zero, y_positive), signs="-")
    zero_exponent_case = rules.rewrite(y_zero, make_lambda(y, goal), TRUTH)
    at_zero = rules.cases(y_positive.conclusion, zero_base_case, zero_exponent_case)
    theorem = rules.cases(
        x_positive.conclusion,
        _sum_premises(goal, apply_modus_ponens(prove_power_positive(), x_positive)),
        at_zero,
    )
    return _discharge_premises(theorem, base, exponent)


@cache
def prove_square_reflects_order(op: str) -> Theorem:
    """Prove 0 <= y -> x^2 op y^2 -> x op y."""
    sign, order = _assume_formulas(s.le(s.ZERO, y), make_term(op, s.mul(x, x), s.mul(y, y)))
    difference = compute_slack_polynomial(make_term(op, x, y))
    reverse = assume_negation(difference, op)
    squares = multiply_facts(
        [reverse, sum_facts([reverse, Fact.from_theorem(sign), Fact.from_theorem(sign)])]
    )
    theorem = discharge_negation(
        difference, op, sum_to_contradiction(squares, Fact.from_theorem(order))
    ).to_theorem(make_term(op, x, y))
    return _discharge_premises(theorem, sign, order)
