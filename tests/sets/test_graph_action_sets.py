"""Matchings, paths and spanning trees against enumeration and against certificates."""

import math
import pickle
from dataclasses import replace

import networkx as nx
import numpy as np
import pytest

import combband as cb
from combband._jit.compiled_potential import compile_potential
from combband.potentials import NEGENTROPY, POTENTIALS
from tests.graph_cases import (
    LARGE_SETS,
    REGIMES,
    TOLERANCE,
    UNDIRECTED_EDGES,
    assert_close,
    assert_valid_decomposition,
    build_grid_paths,
    build_paths_case,
    parametrize_small_cases,
    sample_log_point,
)


@parametrize_small_cases
def test_counts_and_oracles_agree_with_enumeration(actions, rows):
    assert (actions.count(), actions.m, actions.d) == (len(rows), rows.sum(1).max(), rows.shape[1])
    assert np.array_equal(actions.fixed, rows.min(axis=0))
    assert np.array_equal(actions.free, np.flatnonzero(np.ptp(rows, axis=0)))
    rng, free = np.random.default_rng(0), rows[:, actions.free].astype(int).astype(object)
    for _ in range(50):
        loss = rng.integers(-3, 4, actions.d)  # ties are common, and sums exact
        action = actions.best_action(loss)
        assert (rows == action).all(axis=1).any()
        assert action @ loss == (rows @ loss).min()
        # The second term is lost in float64.
        cost = loss[actions.free].astype(object) * 10**400 + rng.integers(9, size=free.shape[1])
        assert actions.exact_best(cost.tolist()).astype(object) @ cost == (free @ cost).min()


@parametrize_small_cases
@pytest.mark.parametrize("potential", POTENTIALS)
def test_projection_matches_explicit_set(actions, rows, potential):
    rng, explicit_set = np.random.default_rng(1), cb.Explicit(rows)
    for regime in REGIMES * (6 if potential == "negentropy" else 1):
        log_y = sample_log_point(rng, actions, regime)
        log_y = -np.logaddexp(0, -log_y) if potential == "hybrid" else log_y  # it needs y < 1
        p, expected = (
            cb.project(a, log_y=log_y, potential=potential) for a in (actions, explicit_set)
        )
        assert_close(p.x, expected.x, TOLERANCE if potential == "euclidean" else 1e-311)
        assert_valid_decomposition(p)


@parametrize_small_cases
@pytest.mark.parametrize("potential", ["negentropy", "euclidean"])
def test_cvxpy_solution_matches_default_method(actions, rows, potential):
    from combband.projection.cvxpy_backend import solve_with_cvxpy

    y = np.random.default_rng(2).uniform(0.05, 2, actions.d)
    p = cb.project(actions, y, potential=potential)
    conic_solution = solve_with_cvxpy(
        actions, p.potential, p.potential.slope(y, np.log(y))[actions.free]
    )
    # A conic solver is accurate to about 1e-4.
    np.testing.assert_allclose(conic_solution, p.x[actions.free], atol=1e-3)
    assert_close(cb.project(actions, y, potential=potential, method="cvxpy").x, p.x, TOLERANCE)


@parametrize_small_cases
@pytest.mark.parametrize("regime", REGIMES)
def test_certificate_overlaps_explicit_set_certificate(actions, rows, regime):
    log_y = sample_log_point(np.random.default_rng(3), actions, regime)
    certificate = cb.project(actions, log_y=log_y).certify(30)
    reference = cb.project(cb.Explicit(rows), log_y=log_y).certify(60)
    for low, high, reference_low, reference_high in zip(
        certificate.lower, certificate.upper, reference.lower, reference.upper, strict=True
    ):
        assert low <= reference_high
        assert reference_low <= high
        assert high - low <= low / 10**30


def test_certificate_is_independent_of_solver_output():
    actions, rng = cb.Matchings(3, 4), np.random.default_rng(4)
    p, other = (cb.project(actions, log_y=0.3 * rng.normal(size=12)) for _ in range(2))
    certificate = replace(p, solution=other.solution).certify(20)
    assert_close(np.array(certificate.lower, float), p.x)


@pytest.mark.parametrize("actions", LARGE_SETS.values(), ids=LARGE_SETS)
@pytest.mark.parametrize("regime", REGIMES)
def test_large_sets_match_certificate_without_refinement(actions, regime):
    p = cb.project(actions, log_y=sample_log_point(np.random.default_rng(5), actions, regime))
    assert not p.solution.is_refined
    assert_close(p.x, np.array(p.certify(15).lower, float))
    assert_valid_decomposition(p)


@pytest.mark.parametrize(("spread", "log_coupling"), [(3, 0), (1, -5), (1, -40)])
def test_large_matching_error_is_within_estimate(spread, log_coupling):
    # Two blocks, coupled by entries of about e^log_coupling. With weak coupling, Sinkhorn's method
    # stalls while its residuals are small.
    log_y = spread * np.random.default_rng(15).normal(size=(80, 80))
    log_y[:40, 40:] += log_coupling
    log_y[40:, :40] += 1.5 * log_coupling
    p = cb.project(cb.Matchings(80, 80), log_y=log_y.ravel())
    expected = np.array(p.certify(17).lower, float)
    assert not p.solution.is_refined
    assert abs(p.x / expected - 1).max() <= p.solution.error + 2e-14  # the rounding of log x


def test_degenerate_column_constraints_need_no_refinement():
    rng = np.random.default_rng(6)
    for _ in range(150):
        rows = int(rng.integers(2, 7))
        actions = cb.Matchings(rows, rows + int(rng.integers(1, 3)))
        p = cb.project(actions, log_y=sample_log_point(rng, actions, rng.choice(REGIMES[2:])))
        assert not p.solution.is_refined
        assert_close(p.x, np.array(p.certify(15).lower, float))
        assert_valid_decomposition(p)


@parametrize_small_cases
def test_warm_starts_and_cores_match_cold_starts(actions, rows):
    rng, core = np.random.default_rng(7), actions.core(NEGENTROPY)
    p, log_x = cb.project(actions, np.ones(actions.d)), np.empty(len(actions.free))
    action = np.empty(len(log_x), np.uint8)
    for _ in range(40):
        log_y = np.maximum(p.log_x, -700) - 8 * p.sample(rng) * rng.random(actions.d)
        p = cb.project(actions, log_y=log_y, start=p)
        assert_close(p.x, cb.project(actions, log_y=log_y).x)
        assert core.project(log_y[actions.free], compile_potential(NEGENTROPY), log_x) < TOLERANCE
        assert_close(np.exp(log_x), p.x[actions.free])
        core.sample(log_x, rng, action)
        assert (rows == actions.insert_fixed_items(action)).all(axis=1).any()


@parametrize_small_cases
def test_samples_have_mean_x(actions, rows):
    rng, core, sample_count = np.random.default_rng(8), actions.core(NEGENTROPY), 2000
    log_y, log_x = rng.normal(size=actions.d), np.empty(len(actions.free))
    p, compiled = cb.project(actions, log_y=log_y), np.empty((sample_count, len(log_x)), np.uint8)
    core.project(log_y[actions.free], compile_potential(NEGENTROPY), log_x)
    for action in compiled:
        core.sample(log_x, rng, action)
    for samples in (
        actions.insert_fixed_items(compiled),
        np.array([p.sample(rng) for _ in range(sample_count)]),
    ):
        assert (
            abs(samples.mean(axis=0) - p.x) <= 4.5 * np.sqrt(p.x * (1 - p.x) / sample_count)
        ).all()


@pytest.mark.parametrize("shift", [1e6, -(2.0**80), 1e300])
def test_projection_is_invariant_to_shift_orthogonal_to_hull(shift):
    rng, network = np.random.default_rng(9), build_grid_paths(4)
    layer = [sum(u) == 2 for u, _ in network.items]
    column, row = np.tile([0, 1, 0], 3), np.repeat([0, 1], 4)
    block = cb.SpanningTrees(nx.Graph(UNDIRECTED_EDGES))
    triangle = [min(edge) >= 4 for edge in block.items]
    cases = (
        (cb.Matchings(3, 3), column),
        (cb.Matchings(2, 4), row),
        (network, layer),
        (block, triangle),
    )
    for actions, shifted in cases:
        log_y = np.where(shifted, 0, 5 * rng.normal(size=actions.d))
        p = cb.project(actions, log_y=np.where(shifted, shift, log_y))
        assert not p.solution.is_refined
        assert_close(p.x, cb.project(actions, log_y=log_y).x)


def test_underflow_rounded_input_and_parallel_edges_give_exact_results():
    square = cb.Matchings(2, 2)
    assert_close(cb.project(square, log_y=[-1000, -1001, -1001, -1000]).x[0], 1 / (1 + 1 / math.e))
    assert_close(cb.project(square, [1, 1, math.exp(-40), 1]).x[1], 1 / (1 + math.exp(20)))
    rounded = cb.project(cb.Matchings(3, 3), np.full(9, 0.3333333))
    assert_valid_decomposition(rounded)
    sampled_action = rounded.sample(0).reshape(3, 3)
    assert np.array_equal(sampled_action @ sampled_action.T, np.eye(3))
    identity = cb.project(cb.Matchings(3, 3), np.eye(3).ravel(), potential="euclidean")
    assert [part.tolist() for part in identity.decompose()] == [[1], [np.eye(3).ravel().tolist()]]
    multigraph_trees = cb.SpanningTrees(nx.MultiGraph([(0, 1), (0, 1), (1, 2), (0, 2)]))
    assert (multigraph_trees.d, multigraph_trees.count()) == (4, 5)


def test_log_x_is_accurate_below_float64_range():
    p = cb.project(cb.Matchings(2, 2), log_y=[0, 0, -1e6, 0])
    assert_close(p.log_x, [0, -5e5, -5e5, 0], 1e-11)


def test_counts_are_exact_integers():
    assert cb.SpanningTrees(nx.complete_graph(40)).count() == 40**38  # Cayley
    assert build_grid_paths(40).count() == math.comb(78, 39)
    assert cb.Matchings(25, 30).count() == math.factorial(30) // math.factorial(5)


def test_paths_match_networkx_simple_paths():
    rng, connected_count = np.random.default_rng(10), 0
    for graph_class in [nx.MultiGraph, nx.MultiDiGraph] * 60:
        graph = graph_class(rng.integers(8, size=(int(rng.integers(6, 20)), 2)).tolist())
        graph.add_edges_from([(0, int(rng.integers(1, 8))), (int(rng.integers(7)), 7)])
        if nx.has_path(graph, 0, 7):
            connected_count += 1
            actions, rows = build_paths_case(graph, 0, 7)
            assert actions.count() == len(rows)
            assert np.array_equal(np.unique(actions.listed(10**4), axis=0), np.unique(rows, axis=0))
    assert connected_count >= 100


def test_path_limit_raises_unless_toward_target_is_set():
    graph = nx.grid_2d_graph(4, 4)
    assert cb.Paths(graph, (0, 0), (3, 3), limit=184).count() == 184
    with pytest.raises(ValueError, match=r"183.*toward_target=True"):
        cb.Paths(graph, (0, 0), (3, 3), limit=183)
    assert cb.Paths(graph, (0, 0), (3, 3), toward_target=True, limit=1).count() == 20


def test_toward_target_accepts_length_attribute():
    graph = nx.Graph([(0, 1, {"km": 1}), (1, 2, {"km": 1}), (0, 2, {"km": 1.5})])
    assert cb.Paths(graph, 0, 2, toward_target=True).count() == 1
    assert cb.Paths(graph, 0, 2, toward_target="km").count() == 2


def test_parallel_edge_chain_is_counted_without_enumeration():
    chain = nx.MultiGraph([(v, v + 1) for v in range(70)] * 2)
    assert cb.Paths(chain, 0, 70).count() == 2**70


@pytest.mark.parametrize(
    "actions",
    [cb.Matchings(1, 1), cb.Paths(nx.path_graph(3), 0, 2), cb.SpanningTrees(nx.star_graph(3))],
)
def test_projection_onto_singleton_set_is_its_only_action(actions):
    p = cb.project(pickle.loads(pickle.dumps(actions)), np.full(actions.d, 0.2))
    assert actions.count() == 1
    assert (
        p.x.tolist() == p.sample(0).tolist() == actions.best_action(p.x).tolist() == [1] * actions.d
    )


@pytest.mark.parametrize(
    ("construct", "message"),
    [
        (lambda: cb.Matchings(3, 2), "rows <= columns"),
        (lambda: cb.Matchings(2.5, 3), "integer"),
        (lambda: cb.Paths([(0, 1)], 0, 1), "networkx graph"),
        (lambda: cb.Paths(nx.path_graph(3), 0, 9), r"\b9\b"),
        (lambda: cb.Paths(nx.path_graph(3), 1, 1), "source.*target"),
        (lambda: cb.Paths(nx.DiGraph([(0, 1)]), 1, 0), "no path"),
        (lambda: cb.Paths(nx.path_graph(3), 0, 2, toward_target="km"), "toward_target='km'"),
        (lambda: cb.SpanningTrees(nx.Graph([(0, 1), (2, 3)])), r"\b2\b.*components"),
        (lambda: cb.SpanningTrees(nx.DiGraph([(0, 1)])), "undirected"),
    ],
)
def test_invalid_arguments_are_rejected_with_the_cause(construct, message):
    with pytest.raises((ValueError, TypeError), match=message):
        construct()
