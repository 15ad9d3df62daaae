"""The gap certificate against closed forms, and against incorrect solver output."""

import dataclasses
import json
from fractions import Fraction
from pathlib import Path

import mpmath
import numpy as np
import pytest
from flint import arb, ctx

import combband as cb
from combband.potentials import POTENTIALS
from combband.projection.gap_certificate import enclose_projection
from combband.sets.base import Mixture

CASES = [
    json.loads(s) for s in Path(__file__).with_name("projections.jsonl").read_text().splitlines()
]


def to_fraction(bound):
    return Fraction(*map(int, mpmath.libmp.to_rational(bound._mpf_)))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_enclosures_match_the_references(case):
    p = cb.project(cb.Explicit(case["actions"]), case["point"], potential=case["potential"])
    bounds = p.certify(50)
    for low, high, text in zip(bounds.lower, bounds.upper, case["projection"], strict=True):
        scale = to_fraction(low) if p.potential.is_legendre_at_zero else 1
        assert 0 <= to_fraction(high) - to_fraction(low) <= scale / Fraction(10**50)
        # The references are printed to at least 20 digits.
        assert abs(Fraction(text) - to_fraction(low)) <= scale / Fraction(10**19)


@pytest.mark.parametrize("digits", [1, 50, 600])
def test_enclosure_contains_exact_projection_in_binary_and_decimal(digits):
    y = [1e-300, 0.1, 7.0]
    bounds = cb.project(cb.Explicit(np.eye(3)), y).certify(digits)
    for i, (low, high) in enumerate(zip(*bounds.decimals(), strict=True)):
        expected = Fraction(y[i]) / sum(map(Fraction, y))
        assert Fraction(low) <= to_fraction(bounds.lower[i]) < expected
        assert expected < to_fraction(bounds.upper[i]) <= Fraction(high)


def test_gap_certificate_rejects_suboptimal_mixtures():
    problem = cb.project(cb.Explicit(np.eye(3)), [1, 3, 2.0**-200]).problem
    vertices = np.eye(3, dtype=np.uint8)
    with ctx.workprec(1000):
        optimal_weights = np.array([arb(1), arb(3), arb(2.0**-200)])
        assert enclose_projection(problem, vertices, optimal_weights, 10)
        assert not enclose_projection(problem, vertices, optimal_weights * [1, 1, 1 + 1e-9], 10)
        assert not enclose_projection(problem, vertices, -optimal_weights, 10)
        assert not enclose_projection(problem, vertices[:2], optimal_weights[:2], 10)


def test_gap_certificate_rejects_infeasible_vertex():
    problem = cb.project(cb.Explicit(np.eye(2)), [1, 1], potential="euclidean").problem
    with ctx.workprec(200):  # y itself has no gap, but lies outside the hull
        assert not enclose_projection(problem, np.ones((1, 2), np.uint8), np.array([arb(1)]), 10)


@pytest.mark.parametrize("potential", POTENTIALS)
def test_certify_recovers_from_incorrect_solution(potential):
    rng = np.random.default_rng(0)
    actions = cb.Explicit(rng.random((30, 8)) < 0.4)
    p = cb.project(actions, np.exp(-40 * rng.random(8)), potential=potential)
    incorrect_solution = cb.project(actions, rng.random(8)).solution
    bounds = dataclasses.replace(p, solution=incorrect_solution).certify(20)
    atol = 0 if p.potential.is_legendre_at_zero else 1e-11
    np.testing.assert_allclose(np.array(bounds.upper, dtype=float), p.x, rtol=1e-11, atol=atol)


def test_certify_raises_on_mixture_of_infeasible_vertices():
    p = cb.project(cb.Explicit(np.eye(2)), [1, 1], potential="euclidean")
    infeasible_solution = dataclasses.replace(
        p.solution, mixture=Mixture(np.ones((1, 2), np.uint8), np.zeros(1))
    )
    with pytest.raises(cb.ProjectionError, match="not certified"):
        dataclasses.replace(p, solution=infeasible_solution).certify()


@pytest.mark.parametrize("digits", [0, 2.5, 10**6])
def test_certify_rejects_invalid_digits(digits):
    with pytest.raises(ValueError, match="digits must be"):
        cb.project(cb.Explicit(np.eye(2)), [1, 1]).certify(digits)
