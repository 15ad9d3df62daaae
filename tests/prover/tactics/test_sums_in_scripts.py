"""A step with no justification gets the same automation for sums as `check`."""

import pytest
from sympy import Product, Rational, Sum, exp, log, sqrt

from combband.prover.script import INT, Eq, StepFailed, claim, every, functions, integers

t, u, n = integers("t u n")
a, p = functions("a p", INT)
rounds = (t, 1, n)
POSITIVE = [n >= 1, every(a(t) > 0, rounds)]
DISTRIBUTION = [n >= 1, every(p(t) > 0, rounds), Eq(Sum(p(t), rounds), 1)]


def check_without_steps(conclusion, given):
    return claim("automatic", conclusion, given)(lambda proof: None).judgement


@pytest.mark.parametrize(
    ("conclusion", "given"),
    [
        (Sum(1 / sqrt(t), rounds) <= 2 * sqrt(n), [n >= 0]),
        (Sum(a(t) / sqrt(Sum(a(u), (u, 1, t))), rounds) <= 2 * sqrt(Sum(a(t), rounds)), POSITIVE),
        (exp(Sum(p(t) * a(t), rounds)) <= Sum(p(t) * exp(a(t)), rounds), DISTRIBUTION),
        (Eq(log(Product(a(t), rounds)), Sum(log(a(t)), rounds)), POSITIVE),
    ],
)
def test_claim_about_sums_needs_no_steps(conclusion, given):
    judgement = check_without_steps(conclusion, given)
    assert (judgement.status, judgement.assumes) == ("proved", [])


def test_automatic_step_combines_with_later_steps():
    @claim("combined", Sum(a(t) / t, rounds) <= 1 + log(n), [n >= 1, every(a(t) <= 1, rounds)])
    def combined(proof):
        proof.chain(Sum(a(t) / t, rounds)).le(Sum(1 / t, rounds)).le(1 + log(n))

    assert combined.judgement.status == "proved"


def test_false_step_about_sums_fails():
    with pytest.raises(StepFailed):
        check_without_steps(Sum(1 / sqrt(t), rounds) <= Rational(19, 10) * sqrt(n), [n >= 1])
