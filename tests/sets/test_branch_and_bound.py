"""`Constrained` with auxiliary variables, against enumeration in integers."""

import itertools

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import combband as cb
from combband.certification.integer_programs import branch_and_bound
from combband.sets import constrained


def enumerate_binary_vectors(d):
    return np.array(list(itertools.product((0, 1), repeat=d)))


def assert_optimal(actions, rows, cost):
    action = actions.best_action(cost).astype(int)
    assert (rows == action).all(axis=1).any()
    assert action @ cost == (rows @ cost).min()


def create_knapsack(weights, capacity):
    total, points = cp.Variable(), enumerate_binary_vectors(len(weights))
    actions = cb.Constrained(len(weights), lambda a: [total == weights @ a, total <= capacity])
    return actions, points[points @ weights <= capacity]


def test_action_is_optimal_where_highs_is_suboptimal_by_one():
    weights = np.array([8190, 9957, 9957, 8515, 5483, 8211, 7533, 7399, 6982, 6326, 6030, 8417])
    profit = [13799874, 16777209, 16777208, 14347487, 9238669, 13835257]
    profit += [12692848, 12467066, 11764435, 10659095, 10160345, 14182359]
    assert_optimal(*create_knapsack(weights, 51483), -np.array(profit))


@pytest.mark.parametrize("scale", [10**9, 10**12, 10**15])
def test_action_is_feasible_where_highs_exceeds_the_capacity_by_one(scale):
    weights = scale + np.array([2, 1, 2, 4, 8, 4, 0, 3, 6, 8, 7, 9])
    cost = np.array([18, 18, 4, 9, 11, 13, 14, 2, 9, 2, 19, 4]) - 2**24
    assert_optimal(*create_knapsack(weights, 5 * scale + 20), cost)


def create_model(name, rng):
    """Return cvxpy constraints on 7 items, and the same condition on an integer vector."""
    w, v = rng.integers(1, 9, (2, 7))
    t, u, k = cp.Variable(), cp.Variable(), cp.Variable(integer=True)
    return {
        "absolute values": (
            lambda a: [cp.norm1(cp.multiply(w, a) - v) <= v.sum()],
            lambda a: np.abs(w * a - v).sum() <= v.sum(),
        ),
        "congruence": (lambda a: [w @ a == 3 * k + 1], lambda a: w @ a % 3 == 1),
        "decimals": (lambda a: [t == (w / 10) @ a, t <= 1.3], lambda a: w @ a <= 13),
        "thirds": (lambda a: [3 * t == w @ a, 3 * t + v @ a <= 25], lambda a: (w + v) @ a <= 25),
        "unbounded": (lambda a: [3 * (t - u) >= w @ a, 7 * (t - u) <= 30], lambda a: w @ a <= 12),
        "big M": (
            lambda a: [t >= w @ a, t <= 9 + 10**10 * a[0], a[0] + a[1] <= 1],
            lambda a: (w @ a <= 9 or a[0]) and a[0] + a[1] <= 1,
        ),
    }[name]


MODELS = "absolute values", "congruence", "decimals", "thirds", "unbounded", "big M"


@pytest.mark.parametrize("name", MODELS)
def test_actions_and_certificate_match_enumeration(name):
    rng = np.random.default_rng(0)
    constraints, is_feasible = create_model(name, rng)
    actions, rows = (
        cb.Constrained(7, constraints),
        np.array([*filter(is_feasible, enumerate_binary_vectors(7))]),
    )
    assert {*map(tuple, actions.listed(128))} == {*map(tuple, rows)}
    for offset in [0, -(2**24), -(2**50)] * 3:
        assert_optimal(actions, rows, offset + rng.integers(-9, 10, 7))
    y = np.exp(rng.normal(size=7))
    projection, expected = cb.project(actions, y), cb.project(cb.Explicit(rows), y).x
    assert_allclose(
        [projection.x, np.array(projection.certify(20).lower, float)], [expected] * 2, 2e-11
    )


@pytest.mark.parametrize("name", MODELS)
def test_wrong_relaxations_do_not_change_the_optimum(name, monkeypatch):
    rng = np.random.default_rng(1)
    solve = branch_and_bound.BranchAndBound._solve_relaxation

    def solve_perturbed_relaxation(search, lower, upper):
        point, multipliers, _ = solve(search, lower, upper)
        point = (point + rng.integers(-1, 2, len(point))).clip(lower, upper)
        return point, multipliers + rng.normal(size=len(multipliers)), rng.random() < 0.3

    constraints, is_feasible = create_model(name, rng)
    actions, rows = (
        cb.Constrained(7, constraints),
        np.array([*filter(is_feasible, enumerate_binary_vectors(7))]),
    )
    monkeypatch.setattr(
        branch_and_bound.BranchAndBound, "_solve_relaxation", solve_perturbed_relaxation
    )
    monkeypatch.setattr(constrained, "INITIAL_WORK", constrained.MAX_WORK)
    for _ in range(5):
        assert_optimal(actions, rows, rng.integers(-9, 10, 7))


def test_project_raises_above_the_operation_limit(monkeypatch):
    for name in "INITIAL_WORK", "MAX_WORK", "MAX_PROOF_WORK":
        monkeypatch.setattr(constrained, name, 0)
    actions, _ = create_knapsack(np.array([3, 1, 4, 5, 2]), 7)
    with pytest.raises(cb.ProjectionError, match="HiGHS"):
        cb.project(actions, [0.9, 0.8, 0.7, 0.6, 0.5])


@pytest.mark.parametrize("loss", [[-3, -1, -4, -5, -2], [-0.3, -0.1, -0.4, -0.5, -0.2]])
def test_best_action_and_count_raise_instead_of_accepting_an_unproved_optimum(loss, monkeypatch):
    actions, _ = create_knapsack(np.array([3, 1, 4, 5, 2]), 7)
    for name in "INITIAL_WORK", "MAX_WORK", "MAX_PROOF_WORK", "_MAX_FRACTIONAL_WORK":
        monkeypatch.setattr(constrained, name, 0)
    with pytest.raises(cb.ProjectionError, match="without a proof"):
        actions.best_action(loss)
    with pytest.raises(cb.ProjectionError, match="without a proof"):
        actions.count()


@pytest.mark.parametrize("seed", range(3))
def test_best_action_does_not_enumerate_ties_of_fractional_losses(seed, monkeypatch):
    total = cp.Variable()
    actions = cb.Constrained(60, lambda a: [total == cp.sum(a), total == 15])
    loss = np.random.default_rng(seed).choice([0.1, 0.3, 0.7], 60, p=[0.1, 0.7, 0.2])
    monkeypatch.setattr(constrained, "MAX_PROOF_WORK", 2**12)
    assert sorted(loss[actions.best_action(loss) == 1]) == sorted(loss)[:15]
