"""On random claims the search proves most true ones and no false one, without a kernel error."""

import random

import mpmath
import pytest
import sympy

from combband.prover.kernel import rules
from combband.prover.search import Effort, find_proof
from combband.prover.syntax import from_sympy, sympy_dsl

x, y = sympy_dsl.reals("x y")
n = sympy_dsl.integers("n")
GRID_POINTS = [
    (sympy.Rational(a, 4), sympy.Rational(b, 3), sympy.Integer(c))
    for a in (-5, 0, 1, 4, 13)
    for b in (-2, 0, 1, 7)
    for c in (0, 1, 3)
]
DIGITS = 40
TOLERANCE = 1e-20  # far above the rounding error at DIGITS digits
CLAIM_COUNT = 60
MIN_PROOF_COUNT = 55  # the search is incomplete, so it may miss some true claims
MIN_FALSE_CLAIM_COUNT = 90  # of the 2 * CLAIM_COUNT arbitrary claims


def make_abs(argument):
    """Return |argument| unevaluated, since sympy rewrites |exp(x)| with re(x)."""
    return sympy.Abs(argument, evaluate=False)


def generate_expression(rng, depth):
    """Return a random expression that is defined everywhere."""
    if depth == 0:
        return rng.choice([x, x, y, n, sympy.Integer(rng.randint(1, 3))])
    a, b = generate_expression(rng, depth - 1), generate_expression(rng, rng.randrange(depth))
    return rng.choice(
        [
            lambda: a + b,
            lambda: a - b,
            lambda: a * b,
            lambda: a / (1 + b**2),
            lambda: sympy.exp(a / 2),
            lambda: sympy.log(1 + sympy.Abs(a)),
            lambda: sympy.sqrt(a**2 + b**2),
            lambda: sympy.Max(a, b),
            lambda: sympy.floor(a),
        ]
    )()


def generate_true_claim(seed):
    """Return a nonconstant expression and hypotheses, each >= 0, that make it nonnegative."""
    rng = random.Random(seed)
    hypotheses = rng.sample([x, y, n, 1 - x, x - y, n - 1], rng.randint(1, 3))
    expression = sympy.Integer(0)
    while expression.is_number:
        a, b = generate_expression(rng, 1), generate_expression(rng, rng.randrange(2))
        nonnegative = rng.choice(
            [
                a**2 + b**2 - 2 * a * b,
                sympy.exp(a) - 1 - a,
                a**2 - sympy.log(1 + a**2),
                sympy.sqrt(a**2 + b**2) - a,
                make_abs(a) + make_abs(b) - make_abs(a + b),
                2 * sympy.Max(a, b) - a - b,
                a - sympy.floor(a),
                1 - 2 * a / (1 + a**2),
            ]
        )
        expression = nonnegative * rng.choice([1, *hypotheses]) + rng.choice([0, *hypotheses])
    return expression, hypotheses


def generate_arbitrary_claim(seed):
    """Return an expression of arbitrary sign, and hypotheses that are each assumed >= 0."""
    rng = random.Random(seed)
    candidates = [x, y, n, 1 - x, x - y, n - 1, generate_expression(rng, 1)]
    hypotheses = rng.sample(candidates, rng.randint(0, 3))
    return generate_expression(rng, 2) - generate_expression(rng, 2), hypotheses


def compute_grid_minimum(expression, hypotheses):
    """Return the minimum of `expression` over the feasible grid points, or inf without any."""
    symbols = sympy.symbols("a b c")
    outputs = sympy.Tuple(expression, *hypotheses).xreplace(
        dict(zip((x, y, n), symbols, strict=True))
    )
    evaluate = sympy.lambdify(symbols, outputs, "mpmath")
    with mpmath.workdps(DIGITS):
        rows = [evaluate(*(mpmath.mpf(v.p) / v.q for v in point)) for point in GRID_POINTS]
    return min((row[0] for row in rows if all(v >= 0 for v in row[1:])), default=mpmath.inf)


def can_prove_nonnegative(expression, hypotheses):
    """Return whether the search proves 0 <= `expression`, and check the theorem's statement."""
    goal, *assumptions = (
        from_sympy.to_term(sympy.Le(0, e, evaluate=False)) for e in (expression, *hypotheses)
    )
    theorem = find_proof(goal, [rules.assume(formula) for formula in assumptions], Effort.NORMAL)
    if theorem is not None:
        assert theorem.conclusion is goal
        assert theorem.hypotheses <= set(assumptions)
    return theorem is not None


def test_search_proves_most_true_claims():
    claims = [generate_true_claim(seed) for seed in range(CLAIM_COUNT)]
    assert all(compute_grid_minimum(*claim) > -TOLERANCE for claim in claims)
    unproved = [claim for claim in claims if not can_prove_nonnegative(*claim)]
    assert CLAIM_COUNT - len(unproved) >= MIN_PROOF_COUNT, unproved


@pytest.mark.parametrize("seed", range(CLAIM_COUNT))
def test_search_does_not_prove_mutated_claim(seed):
    expression, hypotheses = generate_true_claim(seed)
    # The shift exceeds the grid minimum by at most 1/50, so the mutant is only slightly false.
    shift = sympy.Rational(int(100 * compute_grid_minimum(expression, hypotheses)) + 2, 100)
    assert compute_grid_minimum(expression - shift, hypotheses) < -TOLERANCE
    assert not can_prove_nonnegative(expression - shift, hypotheses)


def test_search_proves_no_arbitrary_claim_with_counterexample():
    false_claim_count = 0
    for seed in range(CLAIM_COUNT):
        expression, hypotheses = generate_arbitrary_claim(seed)
        for signed_expression in (expression, -expression):
            is_false = compute_grid_minimum(signed_expression, hypotheses) < -TOLERANCE
            is_proved = can_prove_nonnegative(signed_expression, hypotheses)
            assert not (is_false and is_proved), (seed, signed_expression, hypotheses)
            false_claim_count += is_false
    assert false_claim_count >= MIN_FALSE_CLAIM_COUNT
