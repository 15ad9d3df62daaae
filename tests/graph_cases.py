"""Graph action sets paired with their enumerated actions, and shared assertions."""

import itertools

import networkx as nx
import numpy as np
import pytest

import combband as cb

TOLERANCE = 1e-11


def build_matchings_case(rows, columns):
    permutations = itertools.permutations(np.eye(columns), rows)
    return cb.Matchings(rows, columns), np.array(
        [np.ravel(permutation) for permutation in permutations]
    )


def build_paths_case(graph, source, target):
    edges = list(graph.edges)
    simple_paths = list(nx.all_simple_edge_paths(graph, source, target))
    if not graph.is_directed():
        simple_paths = [path + [(v, u, *key) for u, v, *key in path] for path in simple_paths]
    return cb.Paths(graph, source, target), np.array(
        [[e in p for e in edges] for p in simple_paths], float
    )


def build_trees_case(graph):
    edges = list(graph.edges)
    subsets = itertools.combinations(edges, len(graph) - 1)
    spanning_trees = [
        s for s in subsets if len(t := nx.MultiGraph(s)) == len(graph) and nx.is_tree(t)
    ]
    return cb.SpanningTrees(graph), np.array(
        [[e in s for e in edges] for s in spanning_trees], float
    )


def build_grid_paths(side):
    return cb.Paths(nx.grid_2d_graph(side, side), (0, 0), (side - 1, side - 1), toward_target=True)


# Each has parallel edges, an edge that is in every action, and edges that are in none.
ARCS = [(0, 1), (0, 1), (0, 2), (1, 2), (1, 3), (2, 3), (0, 3), (3, 4), (4, 5), (4, 6), (5, 6)]
UNDIRECTED_EDGES = [
    (0, 1),
    (0, 1),
    (1, 2),
    (0, 2),
    (0, 3),
    (1, 3),
    (2, 3),
    (3, 4),
    (4, 5),
    (5, 6),
    (4, 6),
]
SMALL_CASES = {
    "square": build_matchings_case(4, 4),
    "ranking": build_matchings_case(3, 4),
    "one row": build_matchings_case(1, 3),
    "acyclic": build_paths_case(nx.MultiDiGraph([*ARCS, (2, 7), (8, 1), (6, 0)]), 0, 6),
    "cyclic": build_paths_case(nx.MultiGraph([*UNDIRECTED_EDGES, (2, 2), (1, 7)]), 0, 6),
    "trees": build_trees_case(nx.MultiGraph([*UNDIRECTED_EDGES, (2, 2)])),
}
LARGE_SETS = {
    "square": cb.Matchings(20, 20),
    "ranking": cb.Matchings(14, 16),
    "paths": build_grid_paths(12),
    "trees": cb.SpanningTrees(nx.complete_graph(9)),
}
REGIMES = "mild", "harsh", "extreme", "tied", "near-face"
parametrize_small_cases = pytest.mark.parametrize(
    ("actions", "rows"), SMALL_CASES.values(), ids=SMALL_CASES
)


def sample_log_point(rng, actions, regime):
    match regime:
        case "mild" | "harsh":
            return rng.normal(size=actions.d) * (10 if regime == "harsh" else 1)
        case "extreme":
            return rng.uniform(-700, 0, actions.d)
        case "tied":
            return rng.choice([-30.0, -300.0, -690.0], actions.d)
    face = np.mean([actions.best_action(rng.normal(size=actions.d)) for _ in range(2)], axis=0)
    return np.log(face + 10 ** -rng.uniform(3, 40))


def assert_close(x, expected, atol=TOLERANCE * 1e-300):
    np.testing.assert_allclose(x, expected, rtol=TOLERANCE, atol=atol)


def assert_valid_decomposition(p):
    weights, vertices = p.decompose()
    assert len(weights) <= p.actions.d + 1
    assert weights.min() > 0
    assert_close(weights.sum(), 1)
    assert_close(weights @ vertices, p.x, 1e-311 if p.potential.is_legendre_at_zero else TOLERANCE)
    for vertex in vertices:  # the oracle returns `vertex` for this loss only if it is an action
        assert np.array_equal(p.actions.best_action(1 - 2 * vertex), vertex)
