"""The checker for lists and oracles, against the duality-gap certificate in Arb."""

import itertools
from dataclasses import replace

import mpmath
import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose

import combband as cb
from combband.certification.arithmetic import DOUBLE_DOUBLE, FLOAT64
from combband.certification.arithmetic.potentials import encode_potential
from combband.certification.error_bound import CheckerInput
from combband.certification.polytope import checker, gradient, mixture, pricing, witness
from combband.potentials import POTENTIALS
from combband.sets.base import Mixture

CUBE = np.array(list(itertools.product((0, 1), repeat=6)))
ROWS = {
    "random": (np.random.default_rng(0).random((40, 10)) < 0.3).astype(int),
    "3-sets": CUBE[CUBE.sum(axis=1) == 3],
    "knapsack": CUBE[CUBE @ [3, 1, 4, 2, 5, 2] <= 8],
    "permutations": np.array([np.ravel(p) for p in itertools.permutations(np.eye(4, dtype=int))]),
    "blocks": np.repeat([[1, 1, 0, 0], [0, 0, 1, 1], [1, 0, 1, 0]], [9, 9, 9, 1], axis=1),
}
AT_MOST_3_OF_10 = np.array([row for row in itertools.product((0, 1), repeat=10) if sum(row) <= 3])
SET_TYPES = {
    "explicit": cb.Explicit,
    "oracle": lambda rows: cb.Oracle(rows.shape[1], lambda loss: rows[np.argmin(rows @ loss)]),
}


def generate_points(rows, rng):
    """Yield values of y in (0, 1): generic, tied, and on or next to a face of the hull."""
    d = rows.shape[1]
    for scale in 1, 10:
        yield 1 / (1 + np.exp(scale * rng.normal(size=d)))
    yield np.full(d, 0.25)
    yield rng.choice([0.9, 0.5, 1e-6], d)
    yield np.clip(rows[rng.integers(len(rows), size=4)].mean(axis=0), 1e-9, 1 - 1e-9)


def check_solution(p, solution, precision):
    problem = CheckerInput(encode_potential(p.potential), p.problem.point, p.problem.is_log)
    return p.actions.check_solution(problem, solution, precision)


@mpmath.workdps(40)
def assert_within_bound(p, checked):
    certificate = p.certify(22)
    for x, i in zip(checked.x.tolist(), p.actions.free, strict=True):
        expected = mpmath.mpf(certificate.lower[i])
        scale = max(expected, 1e-300) if p.potential.is_legendre_at_zero else 1
        assert abs(x - expected) <= checked.error_bound * scale
    vertices, log_weights = checked.solution.mixture
    assert_allclose(np.exp(log_weights) @ vertices, checked.x, 1e-11, 1e-13)


@pytest.mark.parametrize("set_type", SET_TYPES)
@pytest.mark.parametrize("potential", POTENTIALS)
def test_error_never_exceeds_the_bound(set_type, potential):
    rng, proved_count = np.random.default_rng(0), 0
    for rows in ROWS.values():
        actions = SET_TYPES[set_type](rows)
        for y in generate_points(rows, rng):
            p = cb.project(actions, y, potential=potential)
            proved_count += not p.solution.is_refined
            for precision in FLOAT64, DOUBLE_DOUBLE:
                if checked := check_solution(p, p.solution, precision):
                    assert_within_bound(p, checked)
    assert proved_count >= 20  # of 25


@pytest.mark.parametrize("set_type", SET_TYPES)
@pytest.mark.parametrize("potential", POTENTIALS)
def test_perturbed_weight_is_corrected(set_type, potential):
    log_y = -np.abs(np.random.default_rng(1).normal(size=10)) * ([1] * 8 + [8] * 2)
    p = cb.project(SET_TYPES[set_type](ROWS["random"]), log_y=log_y, potential=potential)
    vertices, log_weights = p.solution.mixture
    for change in 1e-10 * np.eye(len(vertices)):
        solution = replace(p.solution, mixture=Mixture(vertices, log_weights + change))
        assert_within_bound(p, check_solution(p, solution, FLOAT64))


@pytest.mark.parametrize("set_type", SET_TYPES)
@pytest.mark.parametrize("potential", ["negentropy", "euclidean"])
@pytest.mark.parametrize("excess", [1e-10, 1e-12])
def test_face_that_is_nearly_optimal_is_not_accepted(set_type, potential, excess):
    actions = SET_TYPES[set_type](np.array([[0, 0], [1, 0], [0, 1]]))
    on_face = cb.project(actions, [0.6, 0.6], potential=potential).solution
    p = cb.project(actions, [0.5 - excess] * 2, potential=potential)
    checked = check_solution(p, on_face, FLOAT64)
    assert len(checked.solution.mixture.vertices) == 3
    assert_within_bound(p, checked)


@pytest.mark.parametrize("set_type", SET_TYPES)
def test_underflowing_coordinates_keep_an_accurate_logarithm(set_type):
    actions, log_y = SET_TYPES[set_type](np.eye(4)), np.array([0, -2000, -2000.5, -1e6])
    p = cb.project(actions, log_y=log_y)
    vertices, log_weights = p.solution.mixture
    solution = replace(p.solution, mixture=Mixture(vertices, 1.01 * log_weights))
    assert not p.solution.is_refined
    assert_allclose(check_solution(p, solution, FLOAT64).solution.log_x, log_y, 1e-15)


MIXTURE_FAULTS = {
    "NaN": lambda vertices, log_weights: (vertices, log_weights * np.nan),
    "permuted": lambda vertices, log_weights: (vertices, log_weights[::-1]),
    "unnormalised": lambda vertices, log_weights: (vertices, log_weights + 5),
    "missing vertex": lambda vertices, log_weights: (vertices[1:], log_weights[1:]),
    "missing weight": lambda vertices, log_weights: (vertices, log_weights[1:]),
    "repeated vertex": lambda vertices, log_weights: (
        np.vstack([vertices, vertices[:1]]),
        np.append(log_weights, -30),
    ),
    "infeasible": lambda vertices, log_weights: (np.ones((1, 10), np.uint8), np.zeros(1)),
    "not binary": lambda vertices, log_weights: (2 * vertices, log_weights),
}


@pytest.mark.parametrize("set_type", SET_TYPES)
@pytest.mark.parametrize("potential", ["negentropy", "euclidean"])
@pytest.mark.parametrize("fault", MIXTURE_FAULTS)
def test_broken_solver_gives_the_projection_or_an_error(monkeypatch, set_type, potential, fault):
    actions, y = SET_TYPES[set_type](ROWS["random"]), np.linspace(1, 2, 10)
    expected = cb.project(actions, y, potential=potential)
    solution = replace(
        expected.solution, mixture=Mixture(*MIXTURE_FAULTS[fault](*expected.solution.mixture))
    )
    for precision in FLOAT64, DOUBLE_DOUBLE:
        checked = check_solution(expected, solution, precision)
        assert checked is None or np.allclose(checked.x, expected.x, 1e-11, 1e-13)
    if fault in ("permuted", "unnormalised", "repeated vertex"):
        monkeypatch.setattr(actions, "minimise", lambda *_: solution)
        assert_allclose(cb.project(actions, y, potential=potential).x, expected.x, 1e-11, 1e-13)


@pytest.mark.parametrize("potential", ["tsallis", "log_barrier"])
def test_huge_derivatives_do_not_hide_reduced_costs(potential):
    log_y = np.append(-np.linspace(0.5, 2, 8), [-300, -500])
    p = cb.project(cb.Explicit(AT_MOST_3_OF_10), log_y=log_y, potential=potential)
    assert_within_bound(p, check_solution(p, p.solution, FLOAT64))


COMBINATION_FAULTS = {
    "zero": lambda matrix: 0 * matrix,
    "NaN": lambda matrix: matrix * np.nan,
    "fractional": lambda matrix: matrix * (1 + 1e-10),
    "huge": lambda matrix: matrix * 2.0**60,
    "singular": np.ones_like,
}


@pytest.mark.parametrize("fault", COMBINATION_FAULTS)
def test_invalid_directions_are_rejected(monkeypatch, fault):
    p = cb.project(cb.Explicit(ROWS["random"]), np.linspace(0.1, 0.9, 10))
    assert check_solution(p, p.solution, DOUBLE_DOUBLE)
    monkeypatch.setattr(
        mixture,
        "separate_scales",
        lambda *arguments: COMBINATION_FAULTS[fault](witness.separate_scales(*arguments)),
    )
    assert check_solution(p, p.solution, DOUBLE_DOUBLE) is None


@pytest.mark.parametrize("fault", COMBINATION_FAULTS)
@pytest.mark.parametrize("scale", [1.0, 0.0, -1.0])
def test_invalid_elimination_does_not_hide_a_cheaper_action(monkeypatch, fault, scale):
    def compute_wrong_basis(*arguments):
        combinations, pivots, _ = witness.compute_integer_basis(*arguments)
        return COMBINATION_FAULTS[fault](combinations), pivots, scale

    monkeypatch.setattr(pricing, "compute_integer_basis", compute_wrong_basis)
    pricer = pricing.ListPricer(np.array([[1, 0, 0], [0, 1, 0]], np.uint8))
    violations = pricer.find_violations(
        np.eye(2, dtype=np.uint8), 0, np.full(2, 1e-10), np.full(2, 1e-20)
    )
    assert violations.tolist() == [[0, 0]]


@numba.njit
def enclose_weight_step(log_y, weights, distortion):
    """Enclose the step on the probability simplex, from a distorted inverse of the Jacobian."""
    rows, exponents = np.eye(3), np.full(2, -2)
    edges = rows[1:] - rows[0]
    objective = gradient.linearise_objective(
        FLOAT64,
        (0, 0.0),
        log_y,
        np.bool_(True),
        rows[0].astype(np.uint8),
        edges,
        weights * 4,
        exponents,
    )
    scaled_edges, _ = checker.scale_rows(edges, objective.exponents)
    inverse = witness.invert_jacobian(edges, scaled_edges, objective.curvature)
    return checker.enclose_newton_step(edges, scaled_edges, objective, inverse * distortion)


@mpmath.workdps(40)
def test_step_encloses_the_solution_for_any_inverse():
    log_y, proved_count = np.log([0.4, 0.33, 0.27]), 0
    y = [mpmath.exp(value) for value in log_y.tolist()]
    for offset, distortion in itertools.product(
        [0, 1e-10, 1e-5], [1, 1 + 1e-10, 0.9, 1.3, 1e-3, 0, -1, 3, np.nan]
    ):
        weights = np.array([0.33 + offset, 0.27])
        step = enclose_weight_step(log_y, weights, float(distortion))
        if step.bound < np.inf:
            proved_count += 1
            for v in range(2):
                expected = 4 * (y[v + 1] / sum(y) - float(weights[v]))
                assert abs(expected - float(step.centre[v])) <= step.radius[v]
    assert proved_count == 12
