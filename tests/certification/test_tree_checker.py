"""The compiled checker for spanning trees, against Arb, enumeration and incorrect solvers."""

import dataclasses
import itertools

import networkx as nx
import numba
import numpy as np
import pytest

import combband as cb
from combband.certification.arithmetic import FLOAT64, make_zero
from combband.certification.arithmetic.potentials import encode_potential
from combband.certification.error_bound import TOLERANCE, CheckerInput
from combband.certification.trees.checker import Brackets, check_projection
from combband.certification.trees.ranks import (
    ONE,
    build_minors,
    check_rank_conditions,
    replay_moves,
)
from combband.potentials import POTENTIALS
from combband.sets.spanning_trees import TreeFace
from tests.certification.test_spanning_trees import (
    REGIMES,
    TRIANGLE_IN_A_SQUARE,
    build_random_tree_set,
    compute_max_error,
    sample_point,
)


def check_solution(p, **changes):
    """Return the float64 checker's bound for `p.solution` with some fields replaced."""
    problem = CheckerInput(encode_potential(p.potential), p.problem.point, p.problem.is_log)
    solution = dataclasses.replace(p.solution, **({"log_x": p.solution.log_x.copy()} | changes))
    return p.actions.check_solution(problem, solution, FLOAT64).error_bound


@numba.njit(error_model="numpy")
def run_checker(problem, minors, brackets, log_x, x):
    potential, point, is_log = problem
    return check_projection(
        make_zero(FLOAT64), potential, point, is_log, minors, brackets, log_x, x, np.empty(len(x))
    )


def compute_rank(edges):
    graph = nx.MultiGraph(list(edges))
    return len(graph) - nx.number_connected_components(graph)


@pytest.mark.parametrize("potential", POTENTIALS)
def test_perturbation_of_any_coordinate_is_rejected(potential):
    rng, actions = np.random.default_rng(0), cb.SpanningTrees(nx.complete_graph(6))
    y = sample_point(rng, actions, "harsh")
    y[3] = 1e-200
    p = cb.project(actions, y, potential=potential)
    assert check_solution(p) <= TOLERANCE
    for e, change in itertools.product(range(actions.d), (-1e-10, 1e-10)):
        x = p.x.copy()
        x[e] += change * (x[e] if p.potential.is_legendre_at_zero else 1)
        with np.errstate(all="ignore"):
            log_x = np.log(x)
        assert check_solution(p, log_x=log_x) > TOLERANCE


@pytest.mark.parametrize("potential", POTENTIALS)
def test_projection_of_a_nearby_point_is_accepted_only_within_the_bound(potential):
    # Near a tie, the blocks of the two points differ in number or in order.
    rng, outcomes = np.random.default_rng(1), []
    for regime in REGIMES * 8:
        actions = build_random_tree_set(rng, int(rng.integers(3, 9)), int(rng.integers(2, 9)))
        y = sample_point(rng, actions, regime)
        nearby_y = y * (1 - 10 ** rng.uniform(-16, -8) * rng.random(actions.d))
        p, nearby = (cb.project(actions, point, potential=potential) for point in (y, nearby_y))
        if not nearby.solution.is_refined:
            error_bound = check_solution(dataclasses.replace(p, solution=nearby.solution))
            expected = np.array(p.certify(20).lower, float)
            assert compute_max_error(p.potential, nearby.x, expected) <= error_bound + 2**-52
            outcomes.append(error_bound <= TOLERANCE)
    assert set(outcomes) == {True, False}


def test_feasible_point_with_blocks_in_the_wrong_order_is_rejected():
    # The triangle is tight and x is proportional to y on each block, but the triangle's multiplier
    # is the larger one.
    p = cb.project(cb.SpanningTrees(TRIANGLE_IN_A_SQUARE), np.ones(5))
    blocks = np.array([int(3 in edge) for edge in p.actions.items])
    face = TreeFace(p.solution.state.ends, blocks)
    assert check_solution(p, log_x=np.log(np.where(blocks, 1 / 2, 2 / 3)), state=face) > TOLERANCE


def test_point_that_violates_a_rank_constraint_is_rejected():
    actions = cb.SpanningTrees(TRIANGLE_IN_A_SQUARE)
    y = np.array([0.5 - 3e-10 if 3 in edge else 2 / 3 + 2e-10 for edge in actions.items])
    p = cb.project(actions, y)
    face = TreeFace(actions._ends, np.zeros(5, np.int64))
    assert check_solution(p, log_x=np.log(y), state=face) > TOLERANCE


@pytest.mark.parametrize("potential", POTENTIALS)
@pytest.mark.parametrize(
    "corrupt",
    [
        lambda log_x, blocks: (log_x - 1e-9, blocks),
        lambda log_x, blocks: (log_x * np.nan, blocks),
        lambda log_x, blocks: (np.roll(log_x, 1), blocks),
        lambda log_x, blocks: (log_x[1:], blocks),
        lambda log_x, blocks: (log_x, blocks.max() - blocks),
        lambda log_x, blocks: (log_x, blocks * 0),
        lambda log_x, blocks: (log_x, blocks - 1),
        lambda log_x, blocks: (log_x, blocks + 10**9),
        lambda log_x, blocks: (log_x, blocks[1:]),
    ],
)
def test_project_corrects_an_incorrect_solver(monkeypatch, potential, corrupt):
    actions = cb.SpanningTrees(nx.complete_graph(5))
    y = sample_point(np.random.default_rng(2), actions, "harsh")
    expected = cb.project(actions, y, potential=potential)
    log_x, blocks = corrupt(expected.solution.log_x, expected.solution.state.blocks)
    face = TreeFace(expected.solution.state.ends, blocks)
    solution = dataclasses.replace(expected.solution, log_x=log_x, state=face)
    monkeypatch.setattr(actions, "minimise", lambda *_: solution)
    p = cb.project(actions, y, potential=potential)
    assert compute_max_error(p.potential, p.x, expected.x) <= TOLERANCE


def test_log_x_that_underflows_is_recomputed():
    p = cb.project(cb.SpanningTrees(nx.MultiGraph([(0, 1)] * 3)), log_y=[0, 0, -2000])
    problem = CheckerInput(encode_potential(p.potential), p.problem.point, True)
    solution = dataclasses.replace(p.solution, log_x=p.solution.log_x - [0, 0, 500])
    checked = p.actions.check_solution(problem, solution, FLOAT64)
    assert checked.error_bound <= TOLERANCE
    assert checked.solution.log_x[2] == pytest.approx(-2000 - np.log(2), rel=1e-15)


@pytest.mark.parametrize("tiny", [1e-8, 1e-15, 1e-22, 1e-27, 1e-30, 1e-60, 1e-290])
def test_hybrid_block_that_balances_tiny_masses_needs_no_arb(tiny):
    # The triangle's small edge equals the sum of 1 - x over its other two.
    actions = cb.SpanningTrees(TRIANGLE_IN_A_SQUARE)
    y = {(0, 1): 0.5, (1, 2): 0.4, (0, 2): tiny, (0, 3): tiny / 100, (2, 3): tiny / 300}
    p = cb.project(actions, [y[edge] for edge in actions.items], potential="hybrid")
    assert not p.solution.is_refined
    expected = np.array(p.certify(20).lower, float)
    assert compute_max_error(p.potential, p.x, expected) <= p.error_bound


@pytest.mark.parametrize(("gamma", "tiny"), [(1e12, 1e-28), (1e18, 1e-40)])
def test_hybrid_deficit_of_a_saturated_edge_is_not_ignored(gamma, tiny):
    # y is in the hull, so x = y. At a multiplier lower by gamma, the large edge is still saturated,
    # and (1) holds: only its deficit shows that the tiny edge's x is too small.
    actions = cb.SpanningTrees(nx.MultiGraph([(0, 1)] * 2))
    log_y = np.array([-tiny, np.log(tiny)])
    problem = CheckerInput(encode_potential(cb.hybrid(gamma)), log_y, True)
    log_x = np.array([-tiny * np.e, 2 * np.log(0.5 / (0.5 / np.sqrt(tiny) + gamma))])
    blocks, references, x = np.zeros(2, np.int64), np.zeros(1, np.int64), np.empty(2)
    slope = -0.5 - gamma * (np.log(tiny) + 2)
    brackets = Brackets(references, np.array([slope]), np.array([slope]), np.array([0.01 / tiny]))
    error_bound = run_checker(
        problem, build_minors(actions._ends, 2, blocks)[1], brackets, log_x, x
    )
    assert x[1] < 0.99 * tiny
    assert error_bound > TOLERANCE


def test_close_large_slopes_need_no_arb():
    y = 1 / (1e9 + np.array([0, 0.3, 0.5, 0.7, 1.1]))
    p = cb.project(cb.SpanningTrees(TRIANGLE_IN_A_SQUARE), y, potential="log_barrier")
    assert not p.solution.is_refined
    expected = np.array(p.certify(20).lower, float)
    assert compute_max_error(p.potential, p.x, expected) <= p.error_bound


@pytest.mark.parametrize("sigma", [0, 0.1, 1, 10])
@pytest.mark.parametrize(
    "build_graph", [lambda: nx.ladder_graph(3600), lambda: nx.grid_2d_graph(40, 40)]
)
def test_large_graph_needs_no_arb(sigma, build_graph):
    actions = cb.SpanningTrees(build_graph())
    p = cb.project(actions, log_y=sigma * np.random.default_rng(3).normal(size=actions.d))
    assert not p.solution.is_refined
    assert p.x.sum() == pytest.approx(actions.m, rel=1e-13)


def test_rank_conditions_match_enumeration():
    rng, edges = np.random.default_rng(4), list(itertools.combinations(range(4), 2))
    minors = build_minors(np.ravel(edges), 4, np.zeros(6, np.int64))[1]
    subsets = np.array(list(itertools.product((0, 1), repeat=6)))
    ranks = np.array([compute_rank(itertools.compress(edges, subset)) for subset in subsets])
    zeros, ones, outcomes = np.zeros(6, np.int64), np.full(6, ONE), set()
    for eighths in rng.integers(1, 8, (300, 6)):
        is_independent = all(subsets @ eighths <= 8 * ranks)
        is_spanning = all((1 - subsets) @ eighths >= 8 * (3 - ranks))
        assert check_rank_conditions(minors, eighths * (ONE // 8), ones) == is_independent
        assert check_rank_conditions(minors, zeros, eighths * (ONE // 8)) == is_spanning
        outcomes.add((is_independent, is_spanning))
    assert len(outcomes) == 4


def test_disconnected_block_is_rejected():
    ends, half = np.array([0, 1, 0, 1, 2, 3, 2, 3, 1, 2, 1, 2]), np.full(6, ONE // 2)
    for blocks, expected in ([0, 0, 1, 1, 2, 2], True), ([0, 0, 0, 0, 1, 1], False):
        minors = build_minors(ends, 4, np.array(blocks))[1]
        assert check_rank_conditions(minors, half, half) == expected


@pytest.mark.parametrize(
    "moves",
    [
        [(~0, ONE + 1)],  # exceeds the capacity
        [(~0, ONE), (~3, 1)],  # the other end has a load
        [(~0, -1)],
        [(~0, 1), (0, 2)],  # shifts more than the load
        [(~4, 1)],  # a loop
        [(6, 0)],
        [(~6, 0)],
    ],
)
def test_illegal_moves_are_rejected(moves):
    ends = np.array([0, 1, 0, 1, 1, 1])
    assert replay_moves(ends, 2, np.array([(~0, 5), (0, 5), (~3, ONE - 5)]))[0]
    assert not replay_moves(ends, 2, np.array(moves))[0]
