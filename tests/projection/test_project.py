"""Projections against stored references, closed forms, and the certificate."""

import itertools
import json
import math
import pickle
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose

import combband as cb
from combband._jit.compiled_potential import compile_potential
from combband.potentials import NEGENTROPY, POTENTIALS
from combband.solvers.polytope.active_set import minimise_over_hull

CASES = [
    json.loads(s) for s in Path(__file__).with_name("projections.jsonl").read_text().splitlines()
]
TRIANGLE = [[1, 1, 0], [0, 1, 1], [1, 0, 1]]
PERMUTATION_MATRICES = [[1, 0, 0, 1], [0, 1, 1, 0]]
METHODS = ["auto", "cvxpy"]


def enumerate_msets(d, m):
    return np.array([sum(rows) for rows in itertools.combinations(np.eye(d), m)])


def assert_meets_guarantee(p, rows, expected):
    rtol, atol = (1e-11, 1e-311) if p.potential.is_legendre_at_zero else (0, 1e-11)
    weights, vertices = p.decompose()
    assert_allclose(p.x, expected, rtol, atol)
    assert_allclose(weights @ vertices, expected, rtol, atol)
    assert p.x.min() >= 0
    assert weights.min() > 0
    assert weights.sum() == pytest.approx(1, abs=1e-13)
    assert len(weights) <= len(expected) + 1
    assert set(map(tuple, vertices)) <= set(map(tuple, np.asarray(rows, dtype=float)))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_projection_matches_stored_reference(case, method):
    actions = cb.Explicit(case["actions"])
    p = cb.project(actions, case["point"], potential=case["potential"], method=method)
    assert_meets_guarantee(p, case["actions"], np.array(case["projection"], dtype=float))
    assert 0 <= p.gap < 1e-9


POINT_GENERATORS = {
    "mild": lambda rng, rows, d: np.exp(rng.normal(size=d)),
    "harsh": lambda rng, rows, d: np.exp(10 * rng.normal(size=d)),
    "extreme": lambda rng, rows, d: np.exp(rng.uniform(-700, 0, d)),
    "tied": lambda rng, rows, d: rng.choice([1e-290, 1e-20, 1], d),
    "near-tie": lambda rng, rows, d: 1e-12 * (1 + 1e-11 * rng.normal(size=d)),
    "near-face": lambda rng, rows, d: rows[:2].mean(axis=0) + 1e-17 * rng.random(d),
}


@pytest.mark.parametrize("regime", POINT_GENERATORS)
@pytest.mark.parametrize("potential", POTENTIALS)
def test_random_projections_lie_in_their_enclosures(potential, regime):
    rng = np.random.default_rng(0)
    matchings = np.array([np.ravel(rows) for rows in itertools.permutations(np.eye(4))])
    for rows in (
        enumerate_msets(7, 3),
        matchings,
        rng.random((5, 12)) < 0.4,
        rng.random((80, 15)) < 0.3,
    ):
        actions, warm_started = cb.Explicit(rows), None
        for options in {}, {}, {}, {"method": "cvxpy"}:
            y = POINT_GENERATORS[regime](rng, rows, actions.d)
            y = y / (1 + y * (1 + 1e-9)) if potential == "hybrid" else y  # which needs y < 1
            p = cb.project(actions, y, potential=potential, **options)
            expected = np.array(p.certify(20).lower, dtype=float)
            assert_meets_guarantee(p, rows, expected)
            warm_started = cb.project(actions, y, potential=potential, start=warm_started)
            assert_meets_guarantee(warm_started, rows, expected)


def test_cvxpy_warm_start_is_close_to_projection():
    from combband.projection.cvxpy_backend import solve_with_cvxpy

    actions, y = cb.Explicit(enumerate_msets(6, 2)), np.linspace(0.1, 0.95, 6)
    for potential in POTENTIALS.values():
        conic_solution = solve_with_cvxpy(actions, potential, potential.slope(y, np.log(y)))
        vertices, log_weights = actions.create_warm_start(conic_solution).mixture
        exact = cb.project(actions, y, potential=potential).x
        assert_allclose(np.exp(log_weights) @ vertices, exact, atol=1e-3)  # a conic solver's error


def test_repeated_warm_starts_in_hull_interior_need_no_refinement():
    rng = np.random.default_rng(1)
    rows = rng.random((1500, 60)) < 0.3
    actions, p = cb.Explicit(rows), None
    for _ in range(20):
        y = rows.mean(axis=0) * np.exp(0.02 * rng.normal(size=60))
        p = cb.project(actions, y, start=p)
        assert not p.solution.is_refined
        assert_meets_guarantee(p, rows, y)


@pytest.mark.parametrize("shift", [0, -1000, 2.0**40, -(2.0**52)])
def test_projection_is_invariant_to_shift_orthogonal_to_hull(shift):
    p = cb.project(cb.Explicit(PERMUTATION_MATRICES), log_y=np.array([0, -1, -1, 0]) + shift)
    assert_allclose(p.x, 1 / (1 + np.exp([-1, 1, 1, -1])), rtol=1e-11)


def test_small_off_diagonal_entry_has_small_relative_error():
    p = cb.project(cb.Explicit(PERMUTATION_MATRICES), [1, 1, math.exp(-40), 1])
    assert p.x[1] == pytest.approx(1 / (1 + math.exp(20)), rel=1e-11, abs=0)


@pytest.mark.parametrize("potential", ["negentropy", "tsallis", "log_barrier"])
@pytest.mark.parametrize("log_small", [-740.0, -5000.0])
def test_log_x_is_accurate_below_float64_range(potential, log_small):
    # (0.25, 0.75, e^log_small) is within e^log_small of the simplex, so it is its own projection.
    log_y = [math.log(0.25), math.log(0.75), log_small]
    p = cb.project(cb.Explicit(np.eye(3)), log_y=log_y, potential=potential)
    assert_allclose(p.log_x, log_y, rtol=1e-13)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("potential", POTENTIALS)
def test_projection_supports_singleton_sets_and_constant_items(potential, method):
    single = cb.project(cb.Explicit([[1, 0, 1]] * 2), [3, 2, 1], potential=potential, method=method)
    assert single.x.tolist() == single.sample(0).tolist() == [1, 0, 1]
    assert single.certify().lower == single.certify().upper == (1, 0, 1)
    assert single.log_x.tolist() == [0, -math.inf, 0]
    rows = [[1, 0, 1, 0], [1, 0, 0, 1], [1, 0, 1, 0]]
    p = cb.project(cb.Explicit(rows), [5, 0, 0.9, 0.9], potential=potential, method=method)
    assert_meets_guarantee(p, rows, [1, 0, 0.5, 0.5])


def test_vertex_decomposition_has_one_action():
    p = cb.project(
        cb.Explicit(PERMUTATION_MATRICES), PERMUTATION_MATRICES[0], potential="euclidean"
    )
    weights, vertices = p.decompose()
    assert (weights.tolist(), vertices.tolist()) == ([1], PERMUTATION_MATRICES[:1])


def test_samples_have_mean_x():
    p, rng = (
        cb.project(cb.Explicit(enumerate_msets(5, 2)), [9, 0.6, 0.3, 0.2, 0.02]),
        np.random.default_rng(0),
    )
    samples = np.array([p.sample(rng) for _ in range(10_000)])
    assert (samples.sum(axis=1) == 2).all()
    assert (np.abs(samples.mean(axis=0) - p.x) <= 4 * np.sqrt(p.x * (1 - p.x) / 1e4) + 1e-11).all()


def test_custom_potential_is_projected_and_certified():
    doubled = cb.Potential(
        "doubled", lambda x, t: 2 * t, lambda x, t: np.log(2 / x), 0, NEGENTROPY.model
    )
    p = cb.project(cb.Explicit(np.eye(3)), [1, 2, 5], potential=doubled)
    assert_allclose(p.x, [1 / 8, 2 / 8, 5 / 8], rtol=1e-11)
    assert p.certify().lower[0] < 1 / 8 < p.certify().upper[0]


def test_active_set_solver_is_callable_from_numba():
    @numba.njit
    def compute_log_x(columns, theta, potential, vertices, log_weights):
        return minimise_over_hull(columns, theta, potential, vertices, log_weights)[2]

    start = np.empty((0, 2), np.uint8), np.empty(0)
    result = compute_log_x(
        np.eye(2, dtype=np.uint8), np.log([1, 3]), compile_potential(NEGENTROPY), *start
    )
    assert_allclose(np.exp(result), [0.25, 0.75], rtol=1e-11)


def test_pickled_projection_has_same_certificate():
    p = cb.project(cb.Explicit(TRIANGLE), [1, 2, 3], potential="tsallis")
    assert pickle.loads(pickle.dumps(p)).certify() == p.certify()


def test_importing_result_loads_neither_flint_nor_mpmath():
    code = (
        "import sys, combband.projection.result; "
        "sys.exit(bool({'flint', 'mpmath'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_importing_cli_loads_neither_numpy_nor_sympy():
    code = "import sys, combband.cli; sys.exit(bool({'numpy', 'sympy'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y": [1, math.nan, 1]}, "finite.*index 1"),
        ({"log_y": [1, 1, -math.inf]}, "finite.*index 2"),
        ({"y": [1, 0, 1]}, "positive point.*index 1"),
        ({"y": [-1, 1, 1], "potential": "tsallis"}, "positive point.*index 0"),
        ({"y": [1, 1]}, "3 items, got 2"),
        ({"y": [1j, 1, 1]}, "real numbers"),
        ({"y": [1, 1, 1], "log_y": [0, 0, 0]}, "exactly one"),
        ({}, "exactly one"),
        ({"y": [1, 1, 1], "potential": "entropy"}, "one of negentropy"),
        ({"y": [1, 1, 1], "method": "scs"}, "method must be.*got .scs."),
        ({"y": [1, 1, 1], "start": [1, 1, 1]}, "earlier projection"),
    ],
)
def test_invalid_arguments_are_rejected(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        cb.project(cb.Explicit(TRIANGLE), **arguments)


def test_project_raises_above_precision_limit():
    with pytest.raises(cb.ProjectionError, match="the limit is 131072"):
        cb.project(cb.Explicit(TRIANGLE), log_y=[0, -1e9, -2e9], potential="log_barrier")


@pytest.mark.parametrize("potential", POTENTIALS)
@pytest.mark.parametrize("d", [60, 80])
def test_projection_is_accurate_on_ill_conditioned_simplex(potential, d):
    # The inverse of this matrix grows like 1.46^d, so the simplex is at most 1e-10 thick.
    rows = np.vstack([np.eye(d) + np.eye(d, k=1) + np.eye(d, k=3), np.zeros(d)])
    centre = rows.mean(axis=0)
    p = cb.project(cb.Explicit(rows), centre, potential=potential)
    assert_meets_guarantee(p, rows, centre)
    assert_allclose(np.array(p.certify(20).lower, dtype=float), centre, rtol=1e-15)
