"""Each rule once where it applies, and once for each side condition that fails."""

import pytest

from combband.prover.kernel import constructors as s
from combband.prover.kernel import rules as r
from combband.prover.kernel.ball_arithmetic import MAX_PRECISION
from combband.prover.kernel.budget import KernelError
from combband.prover.kernel.constructors import ONE, ZERO, eq, implies, le, lt
from combband.prover.kernel.differentiation import list_regularity_conditions
from combband.prover.kernel.normal_form import has_same_normal_form
from combband.prover.kernel.rules import assume
from combband.prover.kernel.terms import (
    apply_function,
    make_definition,
    make_lambda,
    make_term,
    make_variable,
)

from .term_generators import ABS, TWO, build_aggregate, f, i, j, make_rational, n, x, y

P, Q = lt(ZERO, x), le(x, y)
NOT_P = le(x, ZERO)
UNIT = s.make_range_condition(ZERO, x, ONE)
SQUARE = s.power(x, TWO)
CONDITIONAL = make_term("if", P, x, y)
ALL_INTEGERS = s.forall(i, le(i, s.mul(i, i)))
POINTWISE = s.forall(i, eq(apply_function(f, i), i))
LOG, SLOPE = make_lambda(x, s.log(x)), make_lambda(x, s.inverse(x))
LOG_CONTINUOUS = s.forall(x, implies(s.make_range_condition(y, x, TWO), P))
TINY = make_rational(1, 2**40)


def build_sum(body):
    return build_aggregate("sum", j, ONE, n, body)


def quantify_from_one(p):
    return s.forall(i, implies(le(ONE, i), p))


def quantify_on_open_interval(p):
    return s.forall(x, implies(s.make_range_condition(y, x, TWO, "lt"), p))


# The rule, its inputs, and the hypotheses and conclusion that it must give.
VALID_INFERENCES = [
    (r.assume, [P], {P}, P),
    (r.axiom, ["square"], set(), le(ZERO, SQUARE)),
    (r.cite, ["A book", P], set(), P),
    (r.convert, [assume(Q), le(s.sub(x, y), ZERO)], {Q}, Q),
    (r.discharge, [P, r.conjoin([assume(P), assume(Q)])], {Q}, implies(P, s.conjunction(P, Q))),
    (r.modus_ponens, [assume(implies(P, Q)), assume(P)], {implies(P, Q), P}, Q),
    (r.cases, [P, *(r.conjunct(r.conjoin([assume(Q), assume(p)]), 0) for p in (P, NOT_P))], {Q}, Q),
    (r.cases, [P, assume(P), assume(P)], {P}, P),
    (r.cases, [P, assume(NOT_P), assume(NOT_P)], {NOT_P}, NOT_P),
    (r.conjoin, [[assume(P), assume(Q)]], {P, Q}, s.conjunction(P, Q)),
    (r.conjunct, [assume(s.conjunction(P, Q)), 1], {s.conjunction(P, Q)}, Q),
    (r.generalise, [y, assume(P)], {P}, s.forall(y, P)),
    (r.specialise, [assume(ALL_INTEGERS), n], {ALL_INTEGERS}, le(n, s.mul(n, n))),
    (r.instantiate, [assume(Q), [x, y], [y, x]], {le(y, x)}, le(y, x)),
    (r.rewrite, [assume(eq(x, y)), make_lambda(x, P), assume(P)], {eq(x, y), P}, lt(ZERO, y)),
    (
        r.rewrite,
        [
            assume(POINTWISE),
            make_lambda(f, le(build_sum(apply_function(f, j)), x)),
            assume(le(build_sum(apply_function(f, j)), x)),
        ],
        {POINTWISE, le(build_sum(apply_function(f, j)), x)},
        le(build_sum(j), x),
    ),
    (
        r.induction,
        [make_lambda(i, le(x, i)), ONE],
        set(),
        implies(
            le(x, ONE),
            quantify_from_one(implies(le(x, i), le(x, s.add(i, ONE)))),
            quantify_from_one(le(x, i)),
        ),
    ),
    (r.unfold, [make_definition("c", x, True)], set(), eq(make_definition("c", x, True), x)),
    (
        r.branches,
        [CONDITIONAL],
        set(),
        s.conjunction(implies(P, eq(CONDITIONAL, x)), implies(NOT_P, eq(CONDITIONAL, y))),
    ),
    (r.linear, [lt(ZERO, y), [ONE, ONE], [assume(P), assume(Q)]], {P, Q}, lt(ZERO, y)),
    (r.linear, [eq(SQUARE, s.mul(x, y)), [x], [assume(eq(x, y))]], {eq(x, y)}, None),
    (r.multiply, [assume(P), assume(Q)], {P, Q}, le(SQUARE, s.mul(x, y))),
    (r.multiply, [assume(P), assume(P)], {P}, lt(ZERO, SQUARE)),
    (r.ball, [lt(s.exp(x), make_rational(3)), [UNIT], 64], {UNIT}, None),
    (
        r.ball,
        [lt(SQUARE, TWO), [s.make_range_condition(make_rational(-1), x, ONE)], 64],
        {s.make_range_condition(make_rational(-1), x, ONE)},
        None,
    ),
    (r.ball, [lt(s.add(ONE, TINY), s.exp(TINY)), [], 128], set(), None),
    (r.ball, [lt(ZERO, s.log(s.add(ONE, make_rational(1, 10**10)))), [], 64], set(), None),
    (
        r.mean_value,
        [LOG, y, TWO, "lt"],
        set(),
        implies(
            lt(y, TWO),
            LOG_CONTINUOUS,
            quantify_on_open_interval(s.conjunction(P, lt(ZERO, s.inverse(x)))),
            lt(s.log(y), s.log(TWO)),
        ),
    ),
    (
        r.continuous_integrable,
        [LOG, y, TWO],
        set(),
        implies(LOG_CONTINUOUS, make_term("integrable_interval", y, TWO, LOG)),
    ),
    (
        r.antiderivative,
        [LOG, y, TWO],
        set(),
        implies(
            le(y, TWO),
            LOG_CONTINUOUS,
            quantify_on_open_interval(P),
            make_term("integrable_interval", y, TWO, SLOPE),
            eq(make_term("integral_interval", y, TWO, SLOPE), s.sub(s.log(TWO), s.log(y))),
        ),
    ),
]
INEXACT_ZERO = s.sub(s.log(make_rational(6)), s.add(s.log(TWO), s.log(make_rational(3))))
# The rule, its inputs, and a pattern for the error message.
INVALID_INFERENCES = [
    (r.assume, [x], "not a formula"),
    (r.assume, [make_lambda(x, P).args[1]], "loose bound variable"),
    (r.assume, [1.5], "takes terms"),
    (r.axiom, ["choice"], "no axiom"),
    (r.cite, ["A book", x], "not a formula"),
    (r.cite, ["A long book" * 100, P], "at most"),
    (r.convert, [assume(Q), lt(x, y)], "Expected a proof of"),
    (r.convert, [assume(Q), le(s.neg(x), s.neg(y))], "Expected a proof of"),
    (r.discharge, [x, assume(P)], "sorts"),
    (r.modus_ponens, [assume(P), assume(P)], "an operator in"),
    (r.modus_ponens, [assume(implies(P, Q)), assume(Q)], "Expected a proof of"),
    (r.cases, [P, assume(P), assume(NOT_P)], "Expected a proof of"),
    (r.conjunct, [assume(implies(P, Q)), 1], "an operator in"),
    (r.conjunct, [assume(s.conjunction(P, Q)), 2], "out of range"),
    (r.conjunct, [assume(s.conjunction(P, Q)), -1], "out of range"),
    (r.generalise, [x, assume(P)], "free in the hypothesis"),
    (r.generalise, [x, assume(lt(ZERO, make_definition("c", x, True)))], "free in the hypothesis"),
    (r.generalise, [ONE, assume(P)], "Only a variable"),
    (r.specialise, [assume(P), x], "an operator in"),
    (r.specialise, [assume(ALL_INTEGERS), s.HALF], "cannot take"),
    (r.instantiate, [r.axiom("discrete"), [j], [x]], "its replacement has"),
    (r.instantiate, [r.axiom("discrete"), [j], [s.inverse(n)]], "its replacement has"),
    (r.instantiate, [r.axiom("discrete"), [j], [s.power(TWO, n)]], "its replacement has"),
    (r.instantiate, [assume(P), [ZERO], [ONE]], "Only a variable"),
    (r.instantiate, [assume(P), [x, y], [ONE]], "equal length"),
    (r.rewrite, [assume(Q), make_lambda(x, P), assume(P)], "an operator in"),
    (r.rewrite, [assume(eq(y, x)), make_lambda(x, P), assume(P)], "Expected a proof of"),
    (r.rewrite, [assume(eq(n, x)), make_lambda(i, le(i, i)), assume(le(n, n))], "cannot take"),
    (
        r.rewrite,
        [assume(quantify_from_one(eq(apply_function(f, i), i))), make_lambda(f, P), assume(P)],
        "an operator in",
    ),
    (r.induction, [make_lambda(x, P), ONE], "integers"),
    (r.induction, [make_lambda(i, le(x, i)), s.HALF], "integers"),
    (r.unfold, [x], "defined term"),
    (r.unfold, [ABS], "sorts"),
    (r.branches, [s.add(x, y, x)], "an operator in"),
    (r.linear, [implies(P, P), [], []], "an operator in"),
    (r.linear, [le(y, x), [make_rational(-1)], [assume(Q)]], "positive literal"),
    (r.linear, [lt(x, x), [ZERO], [assume(P)]], "positive literal"),
    (r.linear, [lt(ZERO, s.mul(x, y)), [y], [assume(P)]], "positive literal"),
    (r.linear, [le(x, y), [P], [assume(eq(x, y))]], "must be a number"),
    (r.linear, [eq(x, y), [ONE], [assume(Q)]], "an operator in"),
    (r.linear, [lt(x, y), [ONE], [assume(Q)]], "residual"),
    (r.linear, [eq(ZERO, ONE), [], []], "residual"),
    (r.linear, [le(ZERO, x), [], []], "residual"),
    (r.linear, [le(s.add(ONE, make_rational(1, 10**17)), ONE), [], []], "residual"),
    (r.linear, [Q, [ONE, ONE], [assume(Q)]], "equal length"),
    (r.multiply, [assume(P), assume(s.ne(x, y))], "an operator in"),
    (r.ball, [s.TRUE, [], 1], "precision"),
    (r.ball, [s.TRUE, [], MAX_PRECISION + 1], "precision"),
    (r.ball, [P, [], 64], "cannot evaluate"),
    (r.ball, [P, [UNIT], 64], "does not prove"),
    (r.ball, [s.ne(x, s.HALF), [UNIT], 64], "does not prove"),
    (r.ball, [eq(x, y), [UNIT, s.make_range_condition(ZERO, y, ONE)], 64], "does not prove"),
    (r.ball, [P, [s.make_range_condition(ONE, x, y)], 64], "between literals"),
    (r.ball, [P, [s.conjunction(le(ONE, x), le(y, TWO))], 64], "between literals"),
    (r.ball, [P, [s.conjunction(le(ONE, x), Q, le(x, TWO))], 64], "between literals"),
    (r.ball, [ALL_INTEGERS, [], 64], "cannot decide"),
    (r.ball, [le(s.log(x), ONE), [UNIT], 64], "cannot bound"),
    (r.ball, [le(ZERO, s.inverse(x)), [UNIT], 64], "cannot bound"),
    (r.ball, [le(s.power(make_rational(-8), make_rational(1, 3)), ONE), [], 64], "cannot bound"),
    (r.ball, [lt(ZERO, s.power(INEXACT_ZERO, TWO)), [], 1000], "does not prove"),
    (r.mean_value, [LOG, y, TWO, "eq"], "must be 'le' or 'lt'"),
    (r.mean_value, [make_lambda(i, i), ONE, TWO, "le"], "real variable"),
    (r.mean_value, [make_lambda(x, make_term("floor", x)), ONE, TWO, "le"], "regular"),
    (r.mean_value, [make_lambda(x, CONDITIONAL), ONE, TWO, "le"], "regular"),
    (r.mean_value, [make_lambda(x, apply_function(ABS, x)), ONE, TWO, "le"], "regular"),
    (r.continuous_integrable, [make_variable("g", ("real", "real")), ONE, TWO], "regular"),
    (
        r.continuous_integrable,
        [make_lambda(x, apply_function(make_definition("Abs", LOG, True), x)), ONE, TWO],
        "regular",
    ),
    (
        r.antiderivative,
        [make_lambda(x, apply_function(ABS, x)), make_rational(-1), ONE],
        "differentiate",
    ),
    (r.antiderivative, [x, ONE, TWO], "real variable"),
]


def get_rule_name(value):
    return getattr(value, "__name__", "")


@pytest.mark.parametrize(
    ("rule", "inputs", "hypotheses", "conclusion"), VALID_INFERENCES, ids=get_rule_name
)
def test_rule_derives_expected_sequent(rule, inputs, hypotheses, conclusion):
    theorem = rule(*inputs)
    assert theorem.hypotheses == hypotheses
    assert has_same_normal_form(theorem.conclusion, conclusion or inputs[0])


@pytest.mark.parametrize(
    ("rule", "inputs", "message_pattern"), INVALID_INFERENCES, ids=get_rule_name
)
def test_rule_rejects_violated_side_condition(rule, inputs, message_pattern):
    with pytest.raises(KernelError, match=message_pattern):
        rule(*inputs)


def test_inference_tables_cover_all_rules():
    assert {row[0] for row in VALID_INFERENCES} == set(r.RULES.values())
    assert {row[0] for row in INVALID_INFERENCES} == set(r.RULES.values()) - {r.conjoin}


def test_citations_are_inherited_and_not_instantiated():
    fact = r.instantiate(r.cite("A book", P), [x], [y])
    assert r.conjoin([assume(Q), fact]).assumes == {("A book", P)}


def test_theorems_and_terms_reject_construction_and_mutation():
    with pytest.raises(TypeError):
        r.Theorem()
    with pytest.raises(AttributeError):
        assume(P).hypotheses = frozenset()
    with pytest.raises(AttributeError):
        x.sort = "int"


def test_if_rejects_quantified_condition():
    with pytest.raises(KernelError, match="only combine comparisons"):
        make_term("if", ALL_INTEGERS, x, y)


def test_square_root_is_continuous_but_not_differentiable_at_zero():
    root = s.power(x, s.HALF)
    assert list_regularity_conditions(root, x, True) == (P,)
    assert has_same_normal_form(
        s.conjunction(*list_regularity_conditions(root, x, False)), s.disjunction(P, le(ZERO, x))
    )
    assert list_regularity_conditions(s.inverse(x), x, False) == (s.ne(x, ZERO),)
