import pytest
from sympy import Integral, Rational, Sum, Symbol, exp, log, oo

from combband.prover.kernel.budget import KernelError
from combband.prover.library.probability import E, outcomes, space, w
from combband.prover.script import (
    INT,
    Eq,
    StepFailed,
    antiderivative,
    at,
    between,
    cited,
    claim,
    converges,
    define,
    every,
    functions,
    integers,
    reals,
    refuted,
    unfold,
)

x, c, s = reals("x c s")
i, j, n = integers("i j n")
f, g = functions("f g", INT)
index_range = (i, 1, n)


def check_claim(conclusion, given=(), run_proof=lambda p: None):
    return claim("test", conclusion, given)(run_proof).judgement


def test_sums_are_compared_termwise():
    given = [every(between(0, f(i), 1), index_range)]
    assert (
        check_claim(Sum(f(i) ** 2, index_range) <= Sum(f(i), index_range), given).status == "proved"
    )
    with pytest.raises(StepFailed):
        check_claim(Sum(f(i), index_range) <= Sum(f(i) ** 2, index_range), given)


def test_quantified_fact_is_not_instantiated_outside_its_range():
    with pytest.raises(StepFailed):
        check_claim(Sum(f(i), (i, 0, n)) >= 0, [every(f(i) >= 0, index_range)])


def test_sum_over_empty_range_is_zero():
    assert check_claim(Eq(Sum(i, (i, 5, 2)), 0)).status == "proved"
    with pytest.raises(StepFailed):
        check_claim(Eq(Sum(1, index_range), n))


def test_expectation_is_monotone_and_commutes_with_sums():
    table = functions("table", INT, INT)
    given = [*space, every(table(i, w) <= 1, index_range, outcomes)]

    def run_proof(p):
        p.chain(Sum(E(table(i, w)), index_range)).eq(E(Sum(table(i, w), index_range))).le(
            E(Sum(1, index_range))
        )

    assert (
        check_claim(
            Sum(E(table(i, w)), index_range) <= Sum(1, index_range), given, run_proof
        ).status
        == "proved"
    )


def test_induction_requires_base_case():
    def run_proof(p):
        with p.induct(n, 0, p.goal):
            pass

    assert (
        check_claim(Eq(Sum(i, index_range), n * (n + 1) / 2), [n >= 0], run_proof).status
        == "proved"
    )
    with pytest.raises(StepFailed):
        check_claim(Eq(Sum(i, index_range), n * (n + 1) / 2 + 1), [n >= 0], run_proof)


def test_suppose_hypothesis_is_scoped_to_its_block():
    def run_proof(p):
        with p.suppose(x > 0):
            p.have(x >= 0)

    with pytest.raises(StepFailed):
        check_claim(x >= 0, run_proof=run_proof)


def test_fix_drops_hypotheses_about_the_variable():
    def run_proof(p):
        with p.fix(x):
            p.have(x >= 0)

    with pytest.raises(StepFailed):
        check_claim(every(x >= 0, x), [x >= 0], run_proof)


@pytest.mark.parametrize("conclusion", [1 / x <= 1 / x + c**2, log(x) <= log(x) + c**2])
def test_claim_with_undefined_term_is_not_proved(conclusion):
    with pytest.raises(StepFailed):
        check_claim(conclusion, [x >= 0])
    assert check_claim(conclusion, [x > 0]).status == "proved"


def test_divergent_integral_is_undefined():
    with pytest.raises(StepFailed):
        check_claim(Eq(Integral(exp(s), (s, 0, oo)), Integral(exp(s), (s, 0, oo))))


def test_antiderivative_rejects_wrong_primitive():
    claimed = converges(Integral(2 * s, (s, 0, 1)), 1)
    assert (
        check_claim(claimed, run_proof=lambda p: p.show(by=antiderivative(s, s**2))).status
        == "proved"
    )
    with pytest.raises(StepFailed):
        check_claim(claimed, run_proof=lambda p: p.show(by=antiderivative(s, s**3)))


def test_opaque_definition_requires_unfold():
    double = define("double", [x], 2 * x, opaque=True)
    with pytest.raises(StepFailed):
        check_claim(Eq(double(c), c + c))
    judgement = check_claim(Eq(double(c), c + c), run_proof=lambda p: p.show(by=unfold(double)))
    assert judgement.definitions == ["double(s) := 2*s"]


def test_cited_fact_is_listed_and_requires_its_hypotheses():
    fact = cited("fact", f(n) <= g(n), [n >= 1], source="Folklore")
    judgement = check_claim(f(2) <= g(2), run_proof=lambda p: p.show(by=fact(n=2)))
    assert [text.partition(":")[0] for text in judgement.assumes] == ["Folklore"]
    with pytest.raises(StepFailed, match="its justification requires 1 <= 0"):
        check_claim(f(0) <= g(0), run_proof=lambda p: p.show(by=fact(n=0)))


def test_witness_must_satisfy_hypotheses_and_falsify_conclusion():
    def check_witness(value):
        return refuted("test", x**2 <= x, [x >= 0], witness={x: value})(lambda p: None).judgement

    assert check_witness(2).status == "refuted"
    for value in (-1, Rational(1, 2)):
        with pytest.raises(StepFailed):
            check_witness(value)


def test_witness_must_assign_every_variable():
    with pytest.raises((KernelError, StepFailed)):
        _ = refuted("test", f(n) <= 0, witness={f: at(i, 1)})(lambda p: None).judgement


@pytest.mark.parametrize(
    ("conclusion", "message"),
    [
        (Symbol("r", real=True) ** 2 >= 0, "sympy evaluated the relation"),
        (x <= 0.1, "rounded float"),
        ("__import__('os')", "not a string"),
    ],
)
def test_claim_rejects_evaluated_relations_floats_and_strings(conclusion, message):
    with pytest.raises(TypeError, match=message):
        check_claim(conclusion)


def test_symbol_assumptions_become_hypotheses():
    rate = Symbol("rate", positive=True)
    assert check_claim(log(rate) <= rate - 1).hypotheses == ["0 < rate"]


def test_claim_id_rejects_path_characters():
    with pytest.raises(ValueError, match="id must contain only"):
        claim("../elsewhere", x <= x + c**2)(lambda p: None)
