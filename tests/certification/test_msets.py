"""The compiled m-sets checker against the Arb certificate."""

from dataclasses import replace

import mpmath
import numba
import numpy as np
import pytest
from flint import ctx
from numpy.testing import assert_allclose

import combband as cb
from combband._jit.ball_types import make_ball
from combband.certification.arithmetic import FLOAT64
from combband.certification.arithmetic.potentials import encode_potential
from combband.certification.error_bound import CheckerInput
from combband.certification.msets.checker import enclose_coordinate
from combband.potentials import POTENTIALS


def assert_accurate_without_refinement(p):
    rtol, atol = (1e-11, 1e-311) if p.potential.is_legendre_at_zero else (0, 1e-11)  # the guarantee
    assert_allclose(p.x, np.array(p.certify(16).lower, dtype=float), rtol, atol)
    assert not p.solution.is_refined


@pytest.mark.parametrize("potential", ["tsallis", "log_barrier", "hybrid"])
@pytest.mark.parametrize("centre", [-25.0, -60.0, -600.0])
@pytest.mark.parametrize("spread", [0.0, 1e-12, 1e-6])
def test_near_ties_are_resolved_without_refinement(potential, centre, spread):
    log_y = centre + spread * np.random.default_rng(0).normal(size=12)
    for point in {"log_y": log_y}, {"y": np.exp(log_y)}:
        assert_accurate_without_refinement(
            cb.project(cb.MSets(12, 5), potential=potential, **point)
        )


@pytest.mark.parametrize("actions", [cb.MSets(12, 5), cb.AtMost(12, 5)], ids=repr)
def test_large_euclidean_point_needs_no_refinement(actions):
    y = 1e9 + np.random.default_rng(0).normal(size=12)
    for point in {"y": y}, {"log_y": np.log(y)}:
        assert_accurate_without_refinement(cb.project(actions, potential="euclidean", **point))


@pytest.mark.parametrize("gamma", [1e-3, 0.4, 1.0, 50.0])
@pytest.mark.parametrize("family", [cb.MSets, cb.AtMost])
def test_hybrid_resolves_coordinates_near_one(family, gamma):
    rng = np.random.default_rng(0)
    for m, width in (1, 1), (9, 10), (18, 10), (19, 150):
        log_y = -np.logaddexp(0, width * rng.normal(size=20))
        p = cb.project(family(20, m), log_y=log_y, potential=cb.hybrid(gamma))
        assert_accurate_without_refinement(p)


def test_small_gamma_is_certified_without_mixture():
    actions, log_y = cb.MSets(20, 7), np.random.default_rng(1).uniform(-700, 0, 20)
    p = cb.project(actions, log_y=log_y, potential=cb.hybrid(1e-3))
    with ctx.workprec(64):
        assert actions.enclose(p.potential, p.problem.enclose_theta, p.solution, 16) is not None
    assert_accurate_without_refinement(p)


def assert_within_error_bound(p):
    """Compare with the Arb certificate in exact arithmetic."""
    certificate = p.certify(25)
    with mpmath.workdps(60):
        for x, low, high in zip(p.x.tolist(), certificate.lower, certificate.upper, strict=True):
            scale = max(high, 1e-300) if p.potential.is_legendre_at_zero else 1
            assert max(low - x, x - high) <= p.error_bound * scale
    assert p.error_bound <= 1e-11
    assert_allclose(np.exp(p.log_x), p.x, rtol=1e-11, atol=1e-300)


@pytest.mark.parametrize("potential", POTENTIALS)
@pytest.mark.parametrize("family", [cb.MSets, cb.AtMost])
def test_error_bound_holds_on_ties_and_faces_without_arb(family, potential):
    rng = np.random.default_rng(0)
    for _ in range(25):
        d = int(rng.integers(2, 9))
        log_y = rng.choice([3.0, 0.0, -0.5, -30.0, -300.0], d) + rng.choice([0, 1]) * rng.random(d)
        log_y = -np.logaddexp(0, -log_y) if potential == "hybrid" else log_y
        point = {"log_y": log_y} if rng.random() < 0.5 else {"y": np.exp(log_y)}
        p = cb.project(family(d, int(rng.integers(1, d))), potential=potential, **point)
        assert_within_error_bound(p)
        assert not p.solution.is_refined


@pytest.mark.parametrize("potential", POTENTIALS)
@pytest.mark.parametrize("family", [cb.MSets, cb.AtMost])
@pytest.mark.parametrize("change", [1e-10, -1e-10, 0.3, np.nan])
def test_perturbed_solution_is_rejected_or_corrected(family, potential, change):
    actions, log_y = family(6, 2), np.array([-0.1, -0.2, -0.5, -0.7, -40.0, -600.0])
    p = cb.project(actions, log_y=log_y, potential=potential)
    problem, rejected_count = CheckerInput(encode_potential(p.potential), log_y, True), 0
    for index in range(6):
        x = p.x.copy()
        x[index] += change * (x[index] if p.potential.is_legendre_at_zero else 1)
        with np.errstate(all="ignore"):
            solution = replace(p.solution, log_x=np.log(x))
        checked = actions.check_solution(problem, solution, FLOAT64)
        if checked.error_bound <= 1e-11:
            assert_allclose(checked.x, p.x, rtol=3e-12)
        else:
            rejected_count += 1
    assert rejected_count >= (np.isfinite(change) if potential == "negentropy" else 6)


@pytest.mark.parametrize("potential", POTENTIALS)
@pytest.mark.parametrize("corrupt", [np.flip, np.zeros_like, lambda log_x: log_x * np.nan])
def test_broken_solver_does_not_change_the_result(potential, corrupt, monkeypatch):
    actions, y = cb.AtMost(5, 2), [0.9, 0.8, 0.5, 1e-3, 1e-200]
    expected, minimise = cb.project(actions, y, potential=potential).x, cb.MSets.minimise

    def minimise_wrongly(*arguments):
        solution = minimise(*arguments)
        return replace(solution, log_x=corrupt(solution.log_x).copy(), error=0.0)

    monkeypatch.setattr(cb.MSets, "minimise", minimise_wrongly)
    assert_allclose(cb.project(actions, y, potential=potential).x, expected, rtol=3e-12, atol=0)


@pytest.mark.parametrize("potential", ["negentropy", "euclidean"])
def test_solver_that_overwrites_theta_does_not_change_the_result(potential, monkeypatch):
    actions, minimise = cb.AtMost(3, 2), cb.MSets.minimise
    point = {"log_y": [-1.0, -2.0, -3.0]} if potential == "negentropy" else {"y": [0.1, 0.2, 0.3]}
    expected = cb.project(actions, potential=potential, **point).x

    def minimise_in_place(self, potential, theta, start):
        theta -= theta.max()
        return minimise(self, potential, theta, start)

    monkeypatch.setattr(cb.MSets, "minimise", minimise_in_place)
    assert_allclose(cb.project(actions, potential=potential, **point).x, expected, rtol=3e-12)


def test_log_x_above_zero_is_rejected():
    actions, y = cb.MSets(3, 2), np.array([5.0, 0.5, 0.5])
    p = cb.project(actions, y, potential="euclidean")
    solution = replace(p.solution, log_x=p.log_x + np.array([1e-10, 0, 0]))
    problem = CheckerInput(encode_potential(p.potential), y, False)
    assert actions.check_solution(problem, solution, FLOAT64).error_bound > 1e-11


def test_wide_positive_slope_is_not_enclosed_near_zero():
    @numba.njit(error_model="numpy")
    def enclose(potential, radius):
        slope = make_ball(FLOAT64, 1e200, 0.0, radius)
        integer, part, _, _ = enclose_coordinate(potential, slope, slope, 0.0)
        return integer + part.high, part.radius

    # Some of these balls exclude 0, although rounding makes `slope >= -1` uncertain.
    for ulp_count in range(64):
        radius = 1e200 - ulp_count * np.spacing(1e200)
        centre, radius = enclose(encode_potential(POTENTIALS["tsallis"]), radius)
        assert not abs(centre - 1) > radius
