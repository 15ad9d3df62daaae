"""`Constrained` by its decision diagram and by HiGHS, against enumeration in exact arithmetic."""

import itertools
import math
import pickle

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import combband as cb
from combband.certification.integer_programs.branch_and_bound import BranchAndBound
from combband.sets import constrained
from combband.solvers.oracles import decision_diagram


@pytest.fixture(params=["diagram", "HiGHS"])
def oracle_backend(request, monkeypatch):
    if request.param == "HiGHS":
        monkeypatch.setattr(decision_diagram, "MAX_NODES", 0)


def enumerate_binary_vectors(d):
    return np.array(list(itertools.product([0, 1], repeat=d)))


def to_row_set(rows):
    return {tuple(row) for row in rows}


@pytest.mark.parametrize("unit", [1, 0.1, 1 / 3, 1e-12, 1e9])
def test_diagram_contains_exactly_the_feasible_points(unit):
    for seed in range(12):
        rng = np.random.default_rng(seed)
        d = int(rng.integers(1, 9))
        ub_matrix, eq_matrix = (
            rng.integers(-4, 9, (2, d)),
            rng.integers(-1, 3, (seed % 2, d)),
        )
        feasible_point, all_points = rng.integers(2, size=d), enumerate_binary_vectors(d)
        bound, value = (
            ub_matrix @ feasible_point + rng.integers(0, 9, 2),
            eq_matrix @ feasible_point,
        )
        rows = all_points[
            (all_points @ ub_matrix.T <= bound).all(axis=1)
            & (all_points @ eq_matrix.T == value).all(axis=1)
        ]
        actions = cb.Constrained(
            d,
            lambda a, A=unit * ub_matrix, b=unit * bound, E=unit * eq_matrix, e=unit * value: [
                A @ a <= b,
                *(row @ a == total for row, total in zip(E, e, strict=True)),
            ],
        )
        assert actions.count() == len(rows)
        assert to_row_set(actions.listed(2**d)) == to_row_set(rows)


def test_exact_best_exceeds_float64_precision(oracle_backend):
    actions = cb.Constrained(4, lambda a: [cp.sum(a) == 2])
    assert actions.exact_best([10**40 + c for c in (3, 1, 2, 0)]).tolist() == [0, 1, 0, 1]


def test_diagram_counts_actions_without_enumeration():
    assert cb.Constrained(80, lambda a: [cp.sum(a) == 40]).count() == math.comb(80, 40)


@pytest.mark.parametrize("potential", ["negentropy", "euclidean"])
def test_projection_matches_explicit_set_after_pickling(oracle_backend, potential):
    weights, all_points = np.array([3, 1, 4, 9, 5, 2]), enumerate_binary_vectors(6)
    actions = cb.Constrained(6, lambda a: [weights @ a <= 8, a[0] + a[1] == 1])
    rows = all_points[(all_points @ weights <= 8) & (all_points[:, 0] + all_points[:, 1] == 1)]
    y = np.exp(3 * np.random.default_rng(0).normal(size=6))
    expected = cb.project(cb.Explicit(rows), y, potential=potential).x
    p = cb.project(pickle.loads(pickle.dumps(actions)), y, potential=potential)
    assert_allclose([p.x, np.array(p.certify(15).lower, float)], [expected] * 2, 1e-11, 1e-14)


def test_constraints_support_auxiliary_variables():
    pairs = cp.Variable(integer=True, bounds=[1, 2])
    actions = cb.Constrained(5, lambda a: [2 * pairs == cp.sum(a), cp.abs(a[0] - a[4]) <= 0.5])
    rows = [a for a in enumerate_binary_vectors(5) if sum(a) in (2, 4) and a[0] == a[4]]
    assert to_row_set(actions.listed(32)) == to_row_set(rows)


def test_no_constraints_give_hypercube_and_infeasible_ones_raise(oracle_backend):
    assert cb.Constrained(3, lambda a: []).count() == 8
    with pytest.raises(ValueError, match="empty"):
        cb.Constrained(3, lambda a: [2 * cp.sum(a) == 3])


@pytest.mark.usefixtures("oracle_backend")
def test_badly_scaled_constraint_rows_are_all_enforced():
    rows, bounds = np.array([[9, 5, -7, -2, -8, -4], [-8, -4, 6, 3, 1, 8]]), np.array([-2.5, 2.5])
    units, all_points = np.array([1e14 / 3, 1e-13]), enumerate_binary_vectors(6)
    actions = cb.Constrained(6, lambda a: [(units[:, None] * rows) @ a <= units * bounds])
    assert to_row_set(actions.listed(64)) == to_row_set(
        all_points[(all_points @ rows.T <= bounds).all(axis=1)]
    )


def test_set_without_free_items_is_proved_to_have_one_action(monkeypatch):
    monkeypatch.setattr(decision_diagram, "MAX_NODES", 0)
    singleton = cb.Constrained(2, lambda a: [a[0] - a[1] >= 1])
    assert cb.project(singleton, [0.5, 0.5]).x.tolist() == [1, 0]

    for name in "INITIAL_WORK", "MAX_WORK", "_WORK_PER_QUERY":
        monkeypatch.setattr(constrained, name, 0)
    monkeypatch.setattr(BranchAndBound, "run_highs", lambda search: search._try_point(np.zeros(3)))
    with pytest.raises(cb.ProjectionError, match="HiGHS missed an action"):
        cb.project(cb.Constrained(3, lambda a: [cp.sum(a) <= 2]), [0.5, 0.5, 0.5])
