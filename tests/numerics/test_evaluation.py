"""The evaluator against sympy, quadrature and kernel conventions; each fast path against it."""

from random import Random

import pytest
import sympy
from flint import fmpq
from mpmath import mp
from sympy import Abs, Integral, Rational, exp, log, oo

from combband.numerics.evaluation.arithmetic import EvaluationLimitError, UndefinedTermError, to_mpf
from combband.numerics.evaluation.evaluator import Evaluator, Vector
from combband.numerics.evaluation.fast_paths import FAST_PATHS
from combband.numerics.falsification.fixture_registry import enumerate_subsets, parse_actions
from combband.numerics.falsification.fixtures import ActionSetFixture
from combband.numerics.reference import exp3, ftpl, game_tree, osmd
from combband.proofs.exp3 import action_count
from combband.proofs.ftpl import laplace_noise, smoothed_maximum
from combband.prover.library import probability
from combband.prover.script import at, integrable, reals, when
from combband.prover.syntax.from_sympy import to_term

x, s = reals("x s")


@pytest.fixture(autouse=True)
def _precision():
    with mp.workdps(70):
        yield


def evaluate_expression(expression, fast_paths=FAST_PATHS, **values):
    """Evaluate `expression`, with its variables given by name."""
    term = to_term(expression)
    return Evaluator({}, fast_paths)(term, {v: values[v.data] for v in term.free})


def is_close(a, b, digits=55):
    """Return whether `a` equals `b` to `digits` significant digits."""
    return abs(to_mpf(a) - to_mpf(b)) <= abs(to_mpf(b)) * mp.mpf(10) ** -digits


@pytest.mark.parametrize(
    "expression",
    [
        x ** Rational(2, 3) * log(1 + x) / sympy.pi,
        sympy.tanh(x) - sympy.cosh(x) ** -3,
        sympy.Max(x, 1) ** x + sympy.ceiling(3 * x) * Abs(1 - x) + sympy.floor(exp(x)),
    ],
)
def test_scalar_terms_agree_with_sympy(expression):
    for p in range(1, 30, 4):
        expected = mp.mpf(expression.subs(x, Rational(p, 7)).evalf(70))
        assert is_close(evaluate_expression(expression, x=fmpq(p, 7)), expected)


def test_powers_use_kernel_conventions():
    assert [
        evaluate_expression(x**s, x=a, s=b) for a, b in [(0, 0), (0, fmpq(1, 2)), (-2, fmpq(3))]
    ] == [
        1,
        0,
        -8,
    ]
    for a, b in (0, -1), (-2, fmpq(1, 2)):
        with pytest.raises(UndefinedTermError):
            evaluate_expression(x**s, x=a, s=b)


def test_huge_nested_exponential_raises_limit_error():
    with pytest.raises(EvaluationLimitError):
        evaluate_expression(exp(exp(x)), x=10**6)


def test_piecewise_integral_matches_quadrature():
    body = Abs(s - 1) * s**2 * exp(-s / 3) + when(s < x) * exp(2 * s)
    expected = mp.quad(
        lambda u: abs(u - 1) * u**2 * mp.exp(-u / 3) + (u < 2) * mp.exp(2 * u), [-1, 1, 2, 5]
    )
    assert is_close(evaluate_expression(Integral(body, (s, -1, 5)), x=2), expected)


def test_inner_integral_may_depend_on_outer_variable():
    inner = Integral(when(s > x) * exp(-s), (s, 1, oo))
    assert is_close(evaluate_expression(Integral(x * inner, (x, 0, oo))), 5 / (2 * mp.e))


def test_non_piecewise_integrand_falls_back_to_quadrature():
    assert is_close(evaluate_expression(Integral(exp(-(s**2)), (s, 0, oo))), mp.sqrt(mp.pi) / 2)
    assert is_close(evaluate_expression(Integral(1 / (1 + s**2), (s, 0, 1))), mp.pi / 4)


def test_integrable_detects_divergence():
    converges = integrable(Integral(s * exp(x * s), (s, 0, oo)))
    assert [evaluate_expression(converges, x=rate) for rate in (fmpq(-1, 1000), 0, 1)] == [
        True,
        False,
        False,
    ]
    with pytest.raises(EvaluationLimitError):
        evaluate_expression(Integral(1 / (1 + s), (s, 0, oo)))


@pytest.mark.parametrize("actions", ["100 011", "110 011 100", "000 111 101 010"])
def test_marginals_and_hessian_are_derivatives_on_irregular_sets(actions):
    evaluate = ActionSetFixture(parse_actions(actions)).build_instance().evaluate
    F_star, P, H = (
        evaluate(to_term(f))
        for f in (smoothed_maximum.F_star, smoothed_maximum.marginal, smoothed_maximum.H)
    )
    point, h = [fmpq(3, 7), fmpq(-1, 5), fmpq(9, 11)], fmpq(1, 10**20)
    up, down = (Vector([point[0], point[1] + step, point[2]]) for step in (h, -h))
    # A central difference is off by about h^2.
    assert is_close((F_star(up) - F_star(down)) / to_mpf(2 * h), P(Vector(point), 2), 35)
    assert is_close((P(up, 1) - P(down, 1)) / to_mpf(2 * h), H(Vector(point), 1, 2), 35)


# ---- Fast paths and reference learners ----


def assert_fast_path_matches_definition(expression, **values):
    """Assert that `expression` has the same value with and without fast paths."""
    assert is_close(
        evaluate_expression(expression, FAST_PATHS, **values),
        evaluate_expression(expression, {}, **values),
    )


@pytest.mark.parametrize("d", [1, 2, 3])
def test_sup_norm_fast_path_matches_definition(d):
    assert_fast_path_matches_definition(
        laplace_noise.E_Z(laplace_noise.sup_norm(laplace_noise.z)), d=d
    )


@pytest.mark.parametrize("d", [0, 1, 7, 1500])
def test_harmonic_fast_path_matches_definition(d):
    assert_fast_path_matches_definition(laplace_noise.harmonic, d=d)


@pytest.mark.parametrize(
    ("m", "d"), [(0, 0), (1, 1), (3, 2), (4, 9), (5, 9), (90, 100), (40, 10**9)]
)
def test_subset_count_fast_path_matches_definition(m, d):
    assert_fast_path_matches_definition(action_count.Phi(m, d))


def test_truncated_subset_count_matches_exact_sum():
    exact = sum(sympy.binomial(3000, j) for j in range(1104))
    assert is_close(evaluate_expression(action_count.Phi(1103, 3000)), int(exact))


def test_conditional_mean_fast_path_matches_definition():
    rng = Random(0)
    tables = {name: Vector(rng.randint(1, 3) for _ in range(9)) for name in ("prob", "label", "X")}
    w = probability.w
    for outcome in range(1, 10):
        mean = probability.conditional(at(w, probability.X(w)), probability.label, outcome)
        assert_fast_path_matches_definition(mean, N=9, **tables)


@pytest.mark.parametrize(("d", "m"), [(2, 1), (3, 2), (4, 2), (4, 4)])
def test_mset_distribution_matches_kernel_definition(d, m):
    actions, point = enumerate_subsets(d, m), (fmpq(1, 3), -40, fmpq(1, 3), -mp.sqrt(2))[:d]
    action_probability = (
        ActionSetFixture(actions).build_instance().evaluate(to_term(smoothed_maximum.chance))
    )
    for b, actual in enumerate(ftpl.compute_mset_distribution(actions, point), 1):
        assert is_close(actual, action_probability(Vector(point), b))


def test_systematic_sampling_has_requested_marginals():
    actions, point = enumerate_subsets(4, 2), [1, fmpq(1, 7), fmpq(1, 3), fmpq(11, 21)]
    distribution = osmd.compute_systematic_distribution(actions, point, [2, 0, 3, 1])
    assert all(map(is_close, game_tree.compute_mean_action(actions, distribution), point))


def test_optimal_design_leverage_equals_rank():
    rng = Random(0)
    for k in range(2, 17, 2):
        actions = tuple(rng.sample(enumerate_subsets(4, *range(5)), k))
        design = exp3.compute_design(actions)
        assert min(design) >= 0
        assert is_close(sum(design), 1)
        assert is_close(max(exp3.compute_leverages(actions, design)), sympy.Matrix(actions).rank())


def test_nonuniform_optimal_design_matches_closed_form():
    design = exp3.compute_design(parse_actions("100 010 001 110"))
    assert all(map(is_close, design, [fmpq(2, 9), fmpq(2, 9), fmpq(1, 3), fmpq(2, 9)]))
