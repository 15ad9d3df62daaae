import pytest

from combband.prover.kernel import constructors as s
from combband.prover.kernel import rules
from combband.prover.kernel.budget import KernelError
from combband.prover.kernel.definedness import build_definedness_condition
from combband.prover.kernel.judgement import Judgement, Statement
from combband.prover.kernel.normal_form import has_same_normal_form
from combband.prover.kernel.replay import replay
from combband.prover.kernel.terms import (
    INT,
    REAL,
    VECTOR,
    apply_function,
    make_definition,
    make_lambda,
    make_number,
    make_term,
    make_variable,
)
from combband.prover.syntax.certificate_writer import serialise_certificate

x, y, i, z = (
    make_variable("x"),
    make_variable("y"),
    make_variable("i", INT),
    make_variable("z", VECTOR),
)
TRUTH = rules.linear(s.TRUE, [], [])


def test_undefined_judgement_accepts_undefined_subterm():
    claim = Statement((), s.le(s.log(x), x))
    assert Judgement(claim, TRUTH, {x: s.ZERO}, ill_posed=True).status == "undefined"


def test_undefined_judgement_rejects_undefined_witness():
    claim = Statement((), s.le(x, s.add(x, s.ONE)))
    with pytest.raises(KernelError):
        Judgement(claim, TRUTH, {x: s.inverse(s.ZERO)}, ill_posed=True)


def prove_undefined(conclusion, condition, value):
    """Refute `condition`: its first conjunct, or itself, is a universal that fails at `value`."""
    universal = rules.assume(condition)
    if condition.op == "and":
        universal = rules.conjunct(universal, 0)
    falsehood = rules.convert(rules.specialise(universal, value), s.FALSE)
    return Judgement(Statement((), conclusion), rules.discharge(condition, falsehood), {}, True)


def judge_log_integral(coordinate):
    integrand = make_lambda(z, s.log(s.sub(s.ONE, apply_function(z, make_number(coordinate)))))
    conclusion = s.eq(make_term("integral_space", s.ONE, integrand), s.ZERO)
    return prove_undefined(
        conclusion, build_definedness_condition(conclusion), make_lambda(i, s.ONE)
    )


def test_undefined_judgement_accepts_point_in_integration_domain():
    assert judge_log_integral(1).status == "undefined"


@pytest.mark.parametrize("coordinate", [0, 2])
def test_undefined_judgement_rejects_point_outside_integration_domain(coordinate):
    with pytest.raises(KernelError, match="does not prove"):
        judge_log_integral(coordinate)


@pytest.mark.parametrize(("index", "expected"), [(1, s.TRUE), (0, s.FALSE)])
def test_exact_definedness_checks_function_only_where_applied(index, expected):
    functional = make_variable("F", (VECTOR, REAL))
    definition = make_definition(
        "D", make_lambda(functional, apply_function(functional, make_lambda(i, s.inverse(i))))
    )
    assert has_same_normal_form(
        build_definedness_condition(
            apply_function(definition, make_lambda(z, apply_function(z, make_number(index)))),
            exact=True,
        ),
        expected,
    )


def test_replay_prints_argument_omitted_from_summary():
    conclusion = s.forall(
        x, s.le(apply_function(make_definition("c", make_lambda(y, x)), s.inverse(s.ZERO)), x)
    )
    certificate = serialise_certificate(
        prove_undefined(conclusion, build_definedness_condition(conclusion), s.ZERO)
    )
    for summary in (certificate["statement"], "for all real s: s <= s"):
        judgement = replay(certificate | {"statement": summary})
        assert judgement.statement == "for all real s: (u -> s)(1/0) <= s"
