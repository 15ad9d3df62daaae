"""The kernel's computations against an independent evaluator, at seeded random terms."""

import math
from contextlib import suppress
from fractions import Fraction
from random import Random

import pytest
from flint import arb, fmpq

from combband.prover.kernel import constructors as s
from combband.prover.kernel.axioms import AXIOMS
from combband.prover.kernel.ball_arithmetic import decide_formula
from combband.prover.kernel.budget import KernelError
from combband.prover.kernel.differentiation import differentiate_term, list_regularity_conditions
from combband.prover.kernel.normal_form import has_same_normal_form, normalise_term
from combband.prover.kernel.terms import (
    INT,
    REAL,
    SPECIAL_OPERATORS,
    VECTOR,
    apply_function,
    make_lambda,
    make_term,
    substitute_variables,
)

from .reference_evaluator import InconclusiveSampleError, evaluate_reference, is_close, to_mpf
from .term_generators import (
    TWO,
    build_aggregate,
    f,
    first_fresh,
    generate_assignment,
    generate_term,
    i,
    j,
    make_rational,
    n,
    x,
    y,
)


@pytest.mark.parametrize("seed", range(3))
def test_normalisation_preserves_value(seed):
    rng, compared_count = Random(seed), 0
    for _ in range(400):
        term = generate_term(rng, 4, rng.choice([INT, REAL, REAL]))
        if rng.random() < 0.2:
            term = make_term(rng.choice(["le", "lt", "eq"]), term, generate_term(rng, 2))
        form = normalise_term(term)
        assert form.sort == INT or term.sort != INT
        for _ in range(3):
            values = generate_assignment(rng)
            with suppress(InconclusiveSampleError):
                value = evaluate_reference(term, values)
                assert is_close(value, evaluate_reference(form, values)), (term, values)
                assert term.sort != INT or value == int(value)
                compared_count += 1
    assert compared_count > 1000


def test_nested_sum_normalisation_preserves_value():
    rng = Random(0)

    def generate_nested_sum(depth):
        index, bounds = rng.choice([i, j, first_fresh]), [s.ONE, s.ONE, n, n, i, j, first_fresh]
        factors = (
            [generate_nested_sum(depth - 1) for _ in range(rng.randint(1, 2))] if depth else []
        )
        body = s.mul(apply_function(f, s.add(*rng.choices([i, j, first_fresh], k=2))), *factors)
        return build_aggregate("sum", index, *rng.choices(bounds, k=2), body)

    nonzero_count = 0
    for term in (generate_nested_sum(1) for _ in range(200)):
        for values in (generate_assignment(rng) for _ in range(3)):
            value = evaluate_reference(term, values)
            assert evaluate_reference(normalise_term(term), values) == value, term
            nonzero_count += value != 0
    assert nonzero_count > 50


def test_substitution_agrees_with_changing_the_environment():
    rng, compared_count = Random(0), 0
    for _ in range(1000):
        term, values = generate_term(rng, 4), generate_assignment(rng)
        table = {v: generate_term(rng, rng.randint(0, 2), v.sort) for v in (x, i, first_fresh)}
        table[f] = make_lambda(j, generate_term(rng, 2))
        table = dict(rng.sample(list(table.items()), rng.randint(1, 4)))
        with suppress(InconclusiveSampleError):
            changed = {**values, **{v: evaluate_reference(new, values) for v, new in table.items()}}
            assert is_close(
                evaluate_reference(term, changed),
                evaluate_reference(substitute_variables(term, table), values),
            )
            compared_count += 1
    assert compared_count > 900


def test_substitution_under_binder_avoids_capture():
    inner = build_aggregate("sum", i, s.ONE, n, s.mul(i, j))
    result = substitute_variables(
        build_aggregate("sum", i, s.ONE, n, apply_function(f, i)), {f: make_lambda(j, inner)}
    )
    assert result is build_aggregate("sum", j, s.ONE, n, inner)
    assert evaluate_reference(result, {n: 3}) == (1 + 2 + 3) ** 2


def generate_elementary_term(rng, depth):
    if depth == 0:
        return rng.choice([x, x, x, y, TWO, make_rational(-1, 2)])
    a, b = (
        generate_elementary_term(rng, depth - 1),
        generate_elementary_term(rng, rng.randrange(depth)),
    )
    powers = [s.power(a, e) for e in (b, make_rational(rng.randint(-2, 3)), s.HALF)]
    return rng.choice(
        [
            s.sub(a, b),
            s.mul(a, b),
            s.exp(a),
            s.log(a),
            apply_function(s.STANDARD_FUNCTIONS["tanh"], a),
            make_term(rng.choice(SPECIAL_OPERATORS), a),
            make_term(rng.choice(SPECIAL_OPERATORS), a),
            *powers,
        ]
    )


def test_derivatives_agree_with_difference_quotients():
    rng, compared_count, step = Random(0), 0, Fraction(1, 10**30)
    for _ in range(700):
        term, values = generate_elementary_term(rng, 3), generate_assignment(rng)
        with suppress(InconclusiveSampleError):
            if all(
                evaluate_reference(p, values) for p in list_regularity_conditions(term, x, True)
            ):
                slope, value_at_x = (
                    evaluate_reference(differentiate_term(term, x), values),
                    evaluate_reference(term, values),
                )
                for h in (step, -step):  # each side alone, so that a kink cannot average out
                    increment = to_mpf(
                        evaluate_reference(term, {**values, x: values[x] + h})
                    ) - to_mpf(value_at_x)
                    assert is_close(slope, increment / to_mpf(h), 1e-15), (
                        term,
                        values,
                    )  # error O(h)
                compared_count += 1
    assert compared_count > 250


def test_ball_decision_matches_evaluation_in_box():
    rng, decided_count = Random(0), 0
    for _ in range(1000):
        p = make_term(
            rng.choice(["le", "lt", "eq"]),
            generate_elementary_term(rng, 2),
            generate_elementary_term(rng, 1),
        )
        p = rng.choice(
            [p, s.negation(p), s.disjunction(p, s.lt(x, y)), s.conjunction(p, s.le(y, x))]
        )
        lo, width, other = rng.randint(-4, 4), rng.randint(0, 2), rng.randint(-2, 2)
        with suppress(KernelError, InconclusiveSampleError):
            verdict = decide_formula(
                p, {x: arb(fmpq(lo, 2)).union(fmpq(lo + width, 2)), y: arb(other)}
            )
            for k in range(width + 1) if verdict is not None else ():
                assert evaluate_reference(p, {x: Fraction(lo + k, 2), y: other}) == verdict, p
                decided_count += 1
    assert decided_count > 500


def generate_value(rng, v):
    if v.data == "d":
        return 1
    if v.sort == INT:
        return rng.randint(-2, 3)
    if v.sort == REAL:
        return Fraction(rng.randint(-3, 3), rng.randint(1, 2))
    heights = rng.choice([[0], [0, 1], [0, 1, 2], [-1, 0, 1], [2]])
    table = {k: rng.choice(heights) for k in range(-4, 4)}
    tail = rng.choice([0, 0, 0, 0, 1, -1])

    def evaluate_step_function(t):
        return table.get(math.floor(t), tail)

    return (
        (lambda z: evaluate_step_function(z(1))) if v.sort[0] == VECTOR else evaluate_step_function
    )


def is_true_within_tolerance(p, values):
    """Evaluate p. Two rounded values are equal when they agree to 60 digits."""
    if p.op == "eq":
        return is_close(*(evaluate_reference(side, values) for side in p.args))
    if p.op == "and":
        return all(is_true_within_tolerance(part, values) for part in p.args)
    if p.op == "le" and is_true_within_tolerance(s.eq(*p.args), values):
        return True
    return evaluate_reference(p, values)


@pytest.mark.parametrize("name", AXIOMS)
def test_axiom_holds_at_sample_values(name):
    rng, premises, conclusion = Random(name), [], AXIOMS[name]
    while conclusion.op == "implies":
        premise, conclusion = conclusion.args
        premises.append(premise)
    variables, tested_count = sorted(AXIOMS[name].free, key=lambda v: v.data), 0
    for _ in range(3000):
        values = {v: generate_value(rng, v) for v in variables}
        if all(evaluate_reference(p, values) for p in premises):
            assert is_true_within_tolerance(conclusion, values), values
            if (tested_count := tested_count + 1) == 40:
                break
    assert tested_count == 40


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (s.mul(x, s.inverse(x)), s.ONE),
        (s.power(s.power(x, s.HALF), TWO), x),
        (s.power(s.power(x, TWO), s.HALF), x),
        (s.exp(s.log(x)), x),
        (s.log(s.mul(x, y)), s.add(s.log(x), s.log(y))),
        (s.power(s.ZERO, x), s.ZERO),
        (make_term("floor", x), x),
        (build_aggregate("sum", i, s.ONE, n, s.ONE), n),
        (build_aggregate("sum", i, make_rational(5), TWO, i), make_rational(-7)),
        (
            build_aggregate("sum", i, s.ONE, n, build_aggregate("sum", j, s.ONE, i, j)),
            build_aggregate("sum", j, s.ONE, n, build_aggregate("sum", i, s.ONE, j, j)),
        ),
    ],
)
def test_normalisation_excludes_conditional_identities(a, b):
    assert not has_same_normal_form(a, b)


def test_normal_form_is_independent_of_operand_order():
    # The literals -1 and -2 have one hash in Python.
    a, b = (s.log(s.add(x, make_rational(k))) for k in (-1, -2))
    assert has_same_normal_form(s.add(a, b), s.add(b, a))
    body = s.mul(apply_function(f, i), s.log(s.add(i, j)))
    assert has_same_normal_form(
        build_aggregate("sum", i, s.ONE, n, build_aggregate("sum", j, s.ZERO, n, body)),
        build_aggregate("sum", j, s.ZERO, n, build_aggregate("sum", i, s.ONE, n, body)),
    )
