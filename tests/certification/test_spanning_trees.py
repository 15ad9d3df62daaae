"""Spanning trees under every potential, and their certificate against invalid witnesses."""

import dataclasses
import itertools
from fractions import Fraction

import mpmath
import networkx as nx
import numpy as np
import pytest
import sympy as sp
from flint import arb, ctx

import combband as cb
from combband._jit.compiled_potential import compile_potential
from combband.certification.trees import arb_checker, arb_witness
from combband.potentials import HYBRID, POTENTIALS
from combband.projection import refinement
from combband.sets.base import Solution
from combband.sets.spanning_trees import TreeFace
from combband.solvers.trees.decomposition import GREEDY_WEIGHT_FRACTION, decompose_into_forests

TOLERANCE = 1e-11
X = sp.Symbol("x")
EXPRESSIONS = [X * sp.log(X) + X**2, X**2 + (1 - X) * sp.log(1 - X), X**4]
REGIMES = "harsh", "extreme", "tied", "near-tie", "near-face"
TRIANGLE_IN_A_SQUARE = nx.Graph([(0, 1), (0, 2), (1, 2), (0, 3), (2, 3)])


def build_random_tree_set(rng, n, extra_edge_count):
    graph = nx.MultiGraph([(v, int(rng.integers(v))) for v in range(1, n)])
    graph.add_edges_from(rng.choice(n, 2, replace=False).tolist() for _ in range(extra_edge_count))
    return cb.SpanningTrees(graph)


def sample_point(rng, actions, regime):
    """Return a y in (0, 1), which is in the domain of every potential."""
    d = actions.d
    match regime:
        case "harsh":
            y = 1 / (1 + np.exp(10 * rng.normal(size=d)))
        case "extreme":
            y = np.exp(rng.uniform(-700, 0, d))
        case "tied" | "near-tie":
            y = np.exp(rng.choice([-1, -30, -690], d))
            y *= 1 + (regime == "near-tie") * 10 ** rng.uniform(-16, -6) * rng.normal(size=d)
        case _:
            y = np.mean([actions.best_action(rng.normal(size=d)) for _ in range(2)], axis=0)
            y += 10 ** -rng.uniform(3, 60) * rng.random(d)
    return np.minimum(y, 1 - 2.0**-53)


def compute_max_error(potential, x, expected):
    return np.max(
        abs(x - expected) / (np.maximum(expected, 1e-300) if potential.is_legendre_at_zero else 1)
    )


def has_overlap(first, second):
    return all(np.less_equal(first.lower, second.upper) & np.less_equal(second.lower, first.upper))


@pytest.fixture
def generic_refinement_disabled(monkeypatch):
    monkeypatch.delattr(refinement, "_run_newton_refinement")


@pytest.mark.parametrize("potential", [*POTENTIALS, EXPRESSIONS[0]], ids=str)
def test_certificate_overlaps_explicit_set_certificate(potential):
    rng = np.random.default_rng(0)
    for regime in REGIMES:
        actions = build_random_tree_set(rng, 4, 3)
        y = sample_point(rng, actions, regime)
        projection, reference = (
            cb.project(a, y, potential=potential)
            for a in (actions, cb.Explicit(actions.listed(99)))
        )
        assert has_overlap(projection.certify(30), reference.certify(40))


@pytest.mark.usefixtures("generic_refinement_disabled")
@pytest.mark.parametrize("potential", [*POTENTIALS, *EXPRESSIONS], ids=str)
def test_ill_conditioned_points_are_certified_within_error_bound(potential):
    rng = np.random.default_rng(1)
    for regime in REGIMES * 4:
        actions = build_random_tree_set(rng, int(rng.integers(3, 16)), int(rng.integers(2, 16)))
        p = cb.project(actions, sample_point(rng, actions, regime), potential=potential)
        expected, (weights, trees) = np.array(p.certify(20).lower, float), p.decompose()
        assert compute_max_error(p.potential, p.x, expected) <= p.error_bound + 2**-52
        assert compute_max_error(p.potential, weights @ trees, expected) <= TOLERANCE


@pytest.mark.parametrize("tiny", [1e-12, 1e-18, 1e-24, 1e-60])
def test_hybrid_detects_rank_violation_below_rounding_error(tiny):
    # At the square's multiplier, the triangle's two large edges equal 1 to a thousand digits. Only
    # the small edge violates the triangle's rank constraint, whose multiplier is far lower.
    actions = cb.SpanningTrees(TRIANGLE_IN_A_SQUARE)
    y = {(0, 1): 0.5, (1, 2): 0.5, (0, 2): tiny, (0, 3): 1e-7, (2, 3): 1e-9}
    p = cb.project(actions, [y[edge] for edge in actions.items], potential="hybrid")
    assert compute_max_error(HYBRID, p.x, np.array(p.certify(20).lower, float)) <= TOLERANCE


@pytest.mark.parametrize("digits", [1, 50, 400])
def test_enclosure_contains_exact_projection(digits):
    # Under negentropy, x is proportional to y, with sum 2 on the triangle and 1 on the other edges.
    actions = cb.SpanningTrees(TRIANGLE_IN_A_SQUARE)
    y = {(0, 1): 5.0, (1, 2): 6.0, (0, 2): 7.0, (0, 3): 0.1, (2, 3): 1e-300}
    bounds = cb.project(actions, [y[edge] for edge in actions.items]).certify(digits)
    for edge, *pair in zip(actions.items, bounds.lower, bounds.upper, strict=True):
        low, high = (Fraction(*map(int, mpmath.libmp.to_rational(b._mpf_))) for b in pair)
        divisor = (Fraction(0.1) + Fraction(1e-300)) if 3 in edge else 9
        assert low < Fraction(y[edge]) / divisor < high <= low * (1 + Fraction(1, 10**digits))


@pytest.mark.parametrize("potential", POTENTIALS)
def test_certify_recovers_from_incorrect_solution(potential):
    rng, actions = np.random.default_rng(2), cb.SpanningTrees(nx.complete_graph(6))
    p = cb.project(actions, sample_point(rng, actions, "harsh"), potential=potential)
    other = cb.project(actions, sample_point(rng, actions, "extreme")).solution
    face = TreeFace(np.arange(2 * actions.d), np.arange(actions.d))
    invalid_solution = Solution(np.full(actions.d, np.nan), 0.0, 0.0, state=face)
    for wrong in other, invalid_solution:
        assert has_overlap(dataclasses.replace(p, solution=wrong).certify(20), p.certify(40))


def test_incorrect_minimum_cut_gives_no_enclosure(monkeypatch):
    monkeypatch.setattr(
        arb_witness, "find_most_violated_partition", lambda endpoints, n, *_: np.arange(n)
    )
    p = cb.project(cb.SpanningTrees(TRIANGLE_IN_A_SQUARE), [5, 6, 0.1, 7, 0.2])
    with ctx.workprec(64):
        assert p.actions.enclose(p.potential, p.problem.enclose_theta, p.solution, 9) is None


def test_tree_checker_rejects_violation_of_each_condition():
    endpoints, scale = [0, 1, 0, 1, 1, 2, 1, 2], 2**100  # two pairs of parallel edges

    def check_witness(theta, multipliers, x, moves=((), (), ())):
        witness = arb_checker.TreeWitness(
            [arb(s) for s in multipliers], [int(v * scale) for v in x], 1, 100, moves, None
        )
        theta = np.array([arb(t) for t in theta])
        with ctx.workprec(200):
            return arb_checker.verify_tree_witness(
                endpoints, POTENTIALS["euclidean"], theta, witness, 9
            )

    theta, x = [1, 0.5, 0.25, 0.25], [0.75, 0.25, 0.5, 0.5]
    assert check_witness(theta, [-0.25, -0.25, 0.25, 0.25], x)
    assert not check_witness(theta, [0, 0, 0, 0], theta)  # (1): exceeds the rank
    assert not check_witness(theta, [0, 0, 0, 0], theta, ((), [(0, scale // 2)], ()))
    assert not check_witness(theta, [-0.5, 0, 0.25, 0.25], [0.5] * 4)  # (2): one edge is not tight
    assert not check_witness(theta, [-0.25, -0.25, 0.25, 0.25], [0.5] * 4)  # (3)
    assert not check_witness([1, 0.5 + 1e-15, 0.25, 0.25], [-0.25, -0.25, 0.25, 0.25], x)


def test_small_edge_bound_comes_from_multiplier_not_witness_point():
    # Edge 1 is parallel to edge 0, which has all but e^-200 of their rank. The witness is valid
    # in absolute terms with a multiplier that is 50 too high.
    theta, scale = np.array([arb(0), arb(-200)]), 2**100

    def compute_enclosure(invert_gradient):
        witness = arb_checker.TreeWitness(
            [arb(0), arb(50)], [scale, 0], 1, 100, ((), ()), invert_gradient
        )
        with ctx.workprec(200):
            return arb_checker.verify_tree_witness(
                [0, 1, 0, 1], POTENTIALS["negentropy"], theta, witness, 9
            )

    assert float(
        compute_enclosure(lambda _, slopes: np.exp(slopes)).lower[1].log()
    ) == pytest.approx(-200)
    for wrong in -150, -200 + 1e-9, -200 - 1e-9:
        assert compute_enclosure(lambda *_, wrong=wrong: np.exp([arb(wrong)])) is None


@pytest.mark.usefixtures("generic_refinement_disabled")
def test_certificate_is_accurate_below_float64_range():
    actions = cb.SpanningTrees(nx.cycle_graph(3))
    bounds = cb.project(actions, log_y=[5, 0, -1e9]).certify(20)
    with mpmath.workdps(40):  # x[1] + x[2] = 2 - x[0]
        assert bounds.lower[2] < mpmath.exp(-1e9) < bounds.upper[2]
    p = cb.project(actions, log_y=[-1, -2, -3000], potential="hybrid")
    assert p.log_x[2] == pytest.approx(-3000, rel=1e-15)  # f'(y) dominates the multiplier
    p = cb.project(actions, [1e9, 2e9, 1], potential=EXPRESSIONS[0])
    assert p.log_x[2] == pytest.approx(-2e9 - np.log(1e9) + 4, rel=1e-15)


def test_sampling_decomposition_has_mean_x():
    rng = np.random.default_rng(5)
    for regime in REGIMES * 10:
        actions = build_random_tree_set(rng, int(rng.integers(3, 16)), int(rng.integers(2, 30)))
        solution = cb.project(actions, sample_point(rng, actions, regime)).solution
        trees, log_weights, _ = decompose_into_forests(
            solution.state.ends,
            actions._node_count - 1,
            solution.log_x,
            GREEDY_WEIGHT_FRACTION,
            None,
        )
        rows = np.eye(len(solution.log_x))[trees].sum(axis=1)
        assert all(np.array_equal(actions.find_best_free_action(1 - 2 * row), row) for row in rows)
        assert (
            compute_max_error(HYBRID, np.exp(log_weights) @ rows, np.exp(solution.log_x))
            <= TOLERANCE
        )


def test_rank_witness_is_accepted_iff_point_is_feasible():
    rng, edges = np.random.default_rng(3), list(itertools.combinations(range(5), 2))
    endpoints, outcomes = np.ravel(edges), set()
    subsets = [s for size in range(2, 6) for s in itertools.combinations(range(5), size)]
    for _ in range(200):
        p = rng.integers(0, 6, len(edges)).astype(object)
        is_feasible = all(
            p @ [u in s and v in s for u, v in edges] <= 6 * (len(s) - 1) for s in subsets
        )
        moves = [[] for _ in range(5)]
        arb_witness.unwrap(arb_witness.find_most_violated_partition)(
            endpoints, 5, range(10), p, 6, moves
        )
        assert arb_checker._is_within_ranks(endpoints.tolist(), list(p), 6, moves) == is_feasible
        moves[4].append((int(rng.integers(20)), int(rng.integers(-6, 7))))
        assert arb_checker._is_within_ranks(endpoints.tolist(), list(p), 6, moves) <= is_feasible
        outcomes.add(is_feasible)
    assert outcomes == {True, False}


def test_hybrid_core_matches_cold_starts():
    rng, actions = np.random.default_rng(4), cb.SpanningTrees(nx.complete_graph(7))
    core, log_x, theta = actions.core(HYBRID), np.zeros(actions.d), np.zeros(actions.d)
    for _ in range(30):
        theta -= 30 * rng.random(actions.d) ** 8
        assert core.project(theta, compile_potential(HYBRID), log_x) < TOLERANCE
        cold = actions.minimise(HYBRID, theta, None)
        assert compute_max_error(HYBRID, np.exp(log_x), np.exp(cold.log_x)) <= TOLERANCE
