"""Inputs whose projection is inaccurate if a float64 solver underestimates its error."""

import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose

import combband as cb
from tests.graph_cases import TOLERANCE


def assert_matches_certificate(p):
    assert_allclose(p.x, np.array(p.certify(15).lower, float), TOLERANCE)


@pytest.mark.parametrize(
    ("gamma", "y"), [(1e-9, [1 - 1.7e-11, 0.9998, 1e-4, 4e-5]), (1e30, [2e-10, 0.07, 1e-15, 6e-21])]
)
def test_at_most_hull_point_is_fixed_for_extreme_gamma(gamma, y):
    assert_allclose(cb.project(cb.AtMost(4, 3), y, potential=cb.hybrid(gamma)).x, y, TOLERANCE)


@pytest.mark.parametrize("log_y", [-70, -86, -100])
def test_small_arcs_match_certificate_for_large_gamma(log_y):
    point = [-1, log_y, log_y, -1]
    assert_matches_certificate(
        cb.project(cb.Matchings(2, 2), log_y=point, potential=cb.hybrid(1e9))
    )


def test_error_estimate_includes_rounding_propagated_by_barrier():
    y = 0.25 / (1e11 + np.array([0, 16_000, 16_800, 0.3])) ** 2
    assert_matches_certificate(cb.project(cb.Matchings(2, 2), y, potential=cb.hybrid(1e3)))


def test_small_tree_edges_match_certificate_when_barrier_slack_is_below_rounding():
    trees, log_y = cb.SpanningTrees(nx.MultiGraph([(0, 1)] * 4)), [-200, -200, -1e-30, -200]
    assert_matches_certificate(cb.project(trees, log_y=log_y, potential=cb.hybrid(1e30)))


def test_decomposition_retains_many_near_zero_arcs():
    y = np.append(1 - 99 * 2.5e-13, np.full(99, 2.5e-13))
    p = cb.project(cb.Paths(nx.MultiDiGraph([(0, 1)] * 100), 0, 1), y, potential="euclidean")
    weights, vertices = p.decompose()
    assert_allclose(weights @ vertices, y, 0, TOLERANCE)


def test_long_path_matches_certificate_despite_accumulated_log_rounding():
    graph = nx.DiGraph([*nx.path_graph(1001).edges, (0, 1000)])
    period = 1.3e290, 1e-145, 1e-145 / 1.3, 1.0
    y = [period[u % 4] if v == u + 1 else 1e-9 for u, v in graph.edges]
    assert_matches_certificate(cb.project(cb.Paths(graph, 0, 1000), y))


@pytest.mark.parametrize("columns", [3, 4])
@pytest.mark.parametrize("shift", [250, 600])
def test_scaled_matching_does_not_cause_false_convergence(columns, shift):
    log_y = -50 * (1 - np.eye(3, columns)).ravel()
    actions = cb.Matchings(3, columns)
    p, expected = (cb.project(actions, log_y=log_y + s) for s in (shift, 0))
    assert_allclose(p.x, expected.x, TOLERANCE)


def test_ill_conditioned_rectangular_matching_is_shift_invariant():
    rows, columns = np.indices((7, 10))
    log_y = -28.467 * np.sqrt(np.abs(rows - columns)).ravel()
    p, expected = (cb.project(cb.Matchings(7, 10), log_y=log_y + s) for s in (-200, 0))
    assert_allclose(p.x, expected.x, TOLERANCE)
