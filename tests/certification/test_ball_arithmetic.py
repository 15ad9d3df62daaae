"""Compiled balls against Arb at 2,400 bits, which holds any sum of floats exactly."""

import numba
import numpy as np
import pytest
from flint import arb

from combband._jit.ball_types import make_ball
from combband._jit.decorators import jit_generic
from combband.certification.arithmetic import DOUBLE_DOUBLE, FLOAT64
from combband.certification.arithmetic.elementary import LOG_2
from combband.prover.kernel.precision import use_precision

NAMES = [
    *("+", "-", "*", "/", "max", "min", "union", "union_other"),
    *("abs", "sqrt", "exp", "expm1", "log", "log1p"),
]
PRECISIONS = pytest.mark.parametrize("precision", [FLOAT64, DOUBLE_DOUBLE], ids=["1", "2"])
SPECIAL_VALUES = [0.0, 1.0, 0.5, 2.0, 5e-324, 2.0**-1022, 1e-300, 700.0, 745.0, 1e300, 1.7e308]


@jit_generic
def apply_operations(a, b):
    arithmetic = [a + b, a - b, a * b, a / b, a.max(b), a.min(b), a.union(b), b.union(a)]
    return arithmetic + [abs(a), a.sqrt(), a.exp(), a.expm1(), a.log(), a.log1p()]  # noqa: RUF005


@numba.njit(error_model="numpy")
def evaluate_compiled(precision, first, second):
    a = make_ball(precision, first[0], first[1], first[2])
    b = make_ball(precision, second[0], second[1], second[2])
    balls = apply_operations(a, b) + [a.lower(), a.upper()]  # noqa: RUF005
    return [(x.high, x.low, x.radius) for x in balls], (a < b, a <= b, a > b, a >= b)


def draw_ball(rng, precision, is_exact=False):
    candidates = rng.choice(SPECIAL_VALUES), rng.exponential(), 10 ** rng.uniform(-320, 308)
    high = rng.choice([*candidates, rng.uniform(0, 800), 1 + rng.normal() * 1e-12])
    high *= rng.choice([1, 1, -1])
    low = high * 2.0**-54 * rng.uniform(-1, 1) * (len(precision) - 1) * (abs(high) > 1e-280)
    scale = rng.choice([0, 0, 1e-30, 1e-16, 1e-7, 0.3, 1]) * (not is_exact)
    return float(high), float(low), float(abs(high) * scale)


def list_points(ball):
    high, low, radius = map(arb, ball)
    return [high + low + side * radius for side in ((-1, 0, 1) if ball[2] else (0,))]


def compute_exact_results(a, b):
    results = apply_operations(a, b)
    results[NAMES.index("union")], results[NAMES.index("union_other")] = a, b
    return results


@PRECISIONS
def test_results_contain_the_exact_values(precision):
    rng, finite_counts = np.random.default_rng(0), dict.fromkeys(NAMES, 0)
    for index in range(600):
        first = draw_ball(rng, precision)
        second = draw_ball(rng, precision) if index % 4 else (-first[0], first[1], 0.0)
        (*balls, lower, upper), comparisons = evaluate_compiled(precision, first, second)
        with use_precision(2400):
            for a in list_points(first):
                for bound, sign in (lower, 1), (upper, -1):
                    assert not sign * (a - arb(bound[0]) - arb(bound[1])) < 0
                for b in list_points(second):
                    truths = a < b, a <= b, a > b, a >= b
                    assert all(np.less_equal(comparisons, truths)), (first, second)
                    exact_results = compute_exact_results(a, b)
                    for name, ball, exact in zip(NAMES, balls, exact_results, strict=True):
                        if np.isfinite(ball).all():
                            finite_counts[name] += 1
                            error = abs(exact - arb(ball[0]) - arb(ball[1]))
                            assert error <= arb(ball[2]), (name, first, second, ball)
    assert min(finite_counts.values()) > 1000


@PRECISIONS
def test_radii_are_near_the_unit_roundoff(precision):
    rng = np.random.default_rng(1)
    for _ in range(200):
        first, second = ((float(value), 0.0, 0.0) for value in rng.uniform(0.01, 20, 2))
        balls, comparisons = evaluate_compiled(precision, first, second)
        assert sum(comparisons) == 2
        for name, (high, _, radius) in zip(NAMES, balls, strict=False):
            tolerance = 2e-15 if precision == FLOAT64 else 3e-28
            assert name.startswith("union") or radius <= tolerance * max(abs(high), 1), name


@PRECISIONS
@pytest.mark.parametrize("ball", [(np.nan, 0, 0), (np.inf, 0, 0), (-np.inf, 0, 0), (1, 0, np.inf)])
def test_non_finite_operand_decides_nothing(precision, ball):
    ball, one = tuple(map(float, ball)), (1.0, 0.0, 0.0)
    balls, comparisons = evaluate_compiled(precision, ball, one)
    assert not any(comparisons)
    assert not np.isfinite(balls).all(axis=1).any()
    balls, comparisons = evaluate_compiled(precision, one, ball)
    assert not any(comparisons)
    assert not np.isfinite(balls[: NAMES.index("abs")]).all(axis=1).any()


def test_constant_contains_log_2():
    with use_precision(300):
        assert abs(arb(2).log() - LOG_2[0] - LOG_2[1]) < LOG_2[2]
