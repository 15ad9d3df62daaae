"""A judgement requires a proof of exactly the stated claim, and of its definedness."""

from types import SimpleNamespace

import pytest

from combband.prover.kernel import constructors as s
from combband.prover.kernel import rules
from combband.prover.kernel.budget import KernelError
from combband.prover.kernel.constructors import ONE, ZERO, implies, le, lt
from combband.prover.kernel.definedness import build_definedness_condition
from combband.prover.kernel.judgement import Judgement, Statement, build_proof_obligation
from combband.prover.kernel.normal_form import has_same_normal_form
from combband.prover.kernel.terms import apply_function, make_definition, make_lambda, make_term

from .reference_evaluator import evaluate_reference
from .term_generators import (
    TWO,
    build_aggregate,
    build_judgement,
    f,
    i,
    make_rational,
    n,
    prove_by_normalisation,
    x,
    y,
)

RECIPROCAL = s.inverse(x)
SUM_OF = make_definition(
    "S", make_lambda(f, build_aggregate("sum", i, ONE, TWO, apply_function(f, i)))
)


# Each term is defined at the first value of x and undefined at the second.
@pytest.mark.parametrize(
    ("term", "defined_at", "undefined_at"),
    [
        (s.mul(x, RECIPROCAL), 1, 0),
        (s.power(s.power(x, s.HALF), TWO), 0, -1),
        (s.exp(s.log(x)), 1, -1),
        (s.mul(ZERO, s.log(x)), 1, 0),
        (s.power(RECIPROCAL, ZERO), 1, 0),
        (s.power(x, make_rational(-1, 2)), 1, 0),
        (s.power(ZERO, x), 0, -1),
        (s.power(make_rational(-1), s.mul(s.HALF, x)), 2, 1),
        (apply_function(s.STANDARD_FUNCTIONS["xlogx"], x), 0, -1),
        (apply_function(s.STANDARD_FUNCTIONS["Min"], ZERO, RECIPROCAL), 1, 0),
        (apply_function(make_definition("ignore", make_lambda(y, ONE)), RECIPROCAL), 1, 0),
        (make_definition("c", RECIPROCAL, True), 1, 0),
        (apply_function(make_definition("g", make_lambda(y, s.log(y)), True), x), 1, 0),
        (apply_function(SUM_OF, make_lambda(i, s.inverse(s.sub(i, x)))), 0, 2),
        (make_term("if", le(ZERO, x), RECIPROCAL, s.log(s.neg(x))), -1, 0),
        (build_aggregate("sum", i, make_term("floor", x), ONE, s.inverse(i)), 1, 0),
        (build_aggregate("maximum", i, ONE, make_term("floor", x), i), 1, 0),
        (make_term("integral_interval", ZERO, x, make_lambda(y, ONE)), 0, -1),
        (make_term("integral_ray", ZERO, make_lambda(y, x)), 0, 1),
        (implies(le(ZERO, x), lt(RECIPROCAL, ZERO)), -1, 0),
        (s.conjunction(lt(ZERO, RECIPROCAL), lt(ZERO, x)), 1, 0),
        (s.forall(n, lt(ZERO, s.inverse(s.sub(n, s.mul(s.HALF, x))))), 1, 2),
    ],
)
def test_definedness_condition_matches_domain(term, defined_at, undefined_at):
    assert evaluate_reference(build_definedness_condition(term), {x: defined_at})
    assert not evaluate_reference(build_definedness_condition(term), {x: undefined_at})


def test_judgement_rejects_claim_true_only_by_zero_convention():
    claim = s.eq(s.inverse(ZERO), ZERO)
    with pytest.raises(KernelError, match="does not prove"):
        Judgement(Statement((), claim), prove_by_normalisation(claim))


def test_judgement_rejects_undischarged_hypothesis():
    with pytest.raises(KernelError, match="undischarged hypothesis"):
        build_judgement(rules.assume(lt(ZERO, x)))


def test_judgement_rejects_proof_of_wrong_type():
    fake_theorem = SimpleNamespace(hypotheses=(), assumes=(), conclusion=s.FALSE)
    with pytest.raises(KernelError, match="Only a theorem"):
        Judgement(Statement((), s.FALSE), fake_theorem)


def test_obligation_rejects_loose_bound_variable():
    with pytest.raises(KernelError, match="loose bound variable"):
        build_proof_obligation(Statement((), make_lambda(x, le(x, x)).args[1]))


CLAIM = Statement((le(ZERO, x),), lt(RECIPROCAL, ONE))


def test_judgement_copies_witness():
    witness = {x: s.HALF}
    assert has_same_normal_form(build_proof_obligation(CLAIM, witness), s.TRUE)
    judgement = Judgement(CLAIM, prove_by_normalisation(s.TRUE), witness)
    witness[x] = TWO
    assert (judgement.status, judgement.counterexample) == ("refuted", {"x": "1/2"})


@pytest.mark.parametrize(
    "witness",
    [{x: TWO}, {x: make_rational(-1)}, {x: ZERO}, {x: y}, {}, {x: s.HALF, y: ONE}],
    ids=str,
)
def test_judgement_rejects_invalid_witness(witness):
    with pytest.raises(KernelError):
        Judgement(CLAIM, prove_by_normalisation(s.TRUE), witness)


def test_obligation_rejects_real_witness_for_integer_variable():
    with pytest.raises(KernelError, match="its replacement has"):
        build_proof_obligation(Statement((), le(n, s.mul(n, n))), {n: s.HALF})


def test_refutation_rejects_cited_facts():
    with pytest.raises(KernelError, match="cited"):
        Judgement(CLAIM, rules.cite("A book", s.TRUE), {x: s.HALF})


def test_counterexample_prints_with_definitions_unfolded():
    judgement = Judgement(
        CLAIM, prove_by_normalisation(s.TRUE), {x: make_definition("seven", s.HALF)}
    )
    assert judgement.counterexample == {"x": "1/2"}


@pytest.mark.parametrize(
    ("source", "expected_source"),
    [
        ("A book", "A book"),
        ("A book: 0 <= x*x" + " " * 200, "'A book: 0 <= x*x'"),
        ("A book\x1b[8m", r"'A book\x1b[8m'"),
    ],
)
def test_cited_fact_prints_with_source_and_quantifier(source, expected_source):
    assert build_judgement(rules.cite(source, lt(ZERO, x))).assumes == [
        f"{expected_source}: for all x: 0 < x"
    ]
