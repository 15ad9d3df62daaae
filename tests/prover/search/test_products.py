"""Products of high powers, compared through the logarithms of their bases."""

import pytest

import combband as cb
from combband.prover.checker.claim_input import build_statement
from combband.prover.kernel import rules
from combband.prover.search.arithmetic_context import ArithmeticContext
from combband.prover.search.products import prove_product_comparison
from combband.prover.search.sign_inference import prove_directly


@pytest.mark.parametrize(
    ("claim", "given", "is_true"),
    [
        ("x^100*y^200 < z^300", ["0 < x < z", "0 < y <= z"], True),
        ("x^100*y^200 < z^300", ["0 < x <= z", "0 < y <= z"], False),
        ("x^100*y^200 < z^301", ["0 < x < z", "0 < y <= z"], False),
        ("x^7*y^3 > 1", ["x > 0", "y > 0", "x^3*y^2 > 1", "x^5 > y^3"], True),
        ("x^6 <= 64*y^6", ["x > 0", "y > 0", "x <= 2*y"], True),
        ("x^6 <= 65*y^6", ["x > 0", "y > 0", "x <= 2*y"], True),
        ("x^6 <= 63*y^6", ["x > 0", "y > 0", "x <= 2*y"], False),
        ("x^6 <= 64*y^6", ["y > 0", "x <= 2*y"], False),
        ("(1 + x)^9/(2 + y)^30 < 1/(2 + x)^20", ["0 < x < y"], True),
    ],
)
def test_only_true_comparisons_are_proved(claim, given, is_true):
    statement = build_statement(claim, given, [])
    facts = list(map(rules.assume, statement.hypotheses))
    context = ArithmeticContext().add_theorems(*facts)
    theorem = prove_product_comparison(context, statement.conclusion, facts, prove_directly)
    assert (theorem is not None and theorem.conclusion is statement.conclusion) == is_true


def test_check_explains_and_replays():
    claim = "(x + y)^30*(1 + z)^20 <= (x + 2*y)^30*(2 + z)^21"
    verdict = cb.check(claim, ["x > 0", "y > 0", "z > 0"], timeout=600)
    assert verdict.status == cb.replay(verdict.certificate).status == "proved"
    assert "Take logs of both products" in verdict.explain()
