"""Projection problems with ties, repeated values, blocks, chains and points on faces."""

import itertools

import networkx as nx
import numpy as np

import combband as cb

FAMILIES = (
    *("Explicit", "MSets", "AtMost", "Square", "Ranking", "Paths", "Trees"),
    *("Product", "Oracle", "Constrained"),
)
PATTERNS = (
    *("random", "integer", "scales", "block", "band", "triangular"),
    *("face", "hull", "vertex", "rank_one", "ramp", "outlier"),
)
HYBRID_GAMMAS = 1e-3, 30.0, 1e3


def generate_graph(rng: np.random.Generator) -> nx.MultiGraph:
    """Return a connected multigraph on nodes 0..n-1 that contains a path from 0 to n-1."""
    node_count = int(rng.integers(3, 9))
    match int(rng.integers(7)):
        case 0:
            graph = nx.grid_2d_graph(int(rng.integers(2, 14)), 2)
        case 1:
            graph = nx.grid_2d_graph(int(rng.integers(2, 5)), int(rng.integers(2, 5)))
        case 2:
            graph = nx.complete_graph(min(node_count, 6))
        case 3:
            graph = nx.MultiGraph()
            for node in range(node_count):
                graph.add_edges_from([(node, node + 1)] * int(rng.integers(1, 4)))
            graph.add_edge(0, node_count)
        case 4:
            graph = nx.path_graph(2 * node_count)
            graph.add_edges_from((node, node + 2) for node in range(2 * node_count - 2))
        case 5:
            graph = nx.cycle_graph(3 * node_count)
            graph.add_edge(1, node_count + 1)
        case _:
            graph = nx.barbell_graph(int(rng.integers(3, 5)), int(rng.integers(0, 3)))
            graph.add_edge(0, len(graph) - 1)
    return nx.MultiGraph(nx.convert_node_labels_to_integers(graph))


def generate_rows(rng: np.random.Generator) -> np.ndarray:
    """Return a structured 0/1 matrix of actions."""
    item_count = int(rng.integers(3, 9))
    match int(rng.integers(6)):
        case 0:
            size = int(rng.integers(1, item_count))
            rows = [sum(chosen) for chosen in itertools.combinations(np.eye(item_count), size)]
        case 1:
            row_count = int(rng.integers(2, 4))
            identity = np.eye(row_count + int(rng.integers(2)))
            rows = [np.ravel(chosen) for chosen in itertools.permutations(identity, row_count)]
        case 2:
            index = np.arange(item_count)
            rows = [(a <= index) & (index < b) for a in index for b in range(a, item_count + 1)]
        case 3:
            rows = np.tril(np.ones((item_count + 1, item_count)), -1)
        case 4:
            base = rng.random((int(rng.integers(3, 8)), item_count)) < 0.5
            rows = np.repeat(base, rng.integers(1, 8, item_count), axis=1)
        case _:
            rows = rng.random((int(rng.integers(3, 30)), item_count + 3)) < 0.4
    return np.array(rows, float)


def generate_action_set(rng: np.random.Generator, family: str) -> cb.ActionSet:
    """Return a small set of `family`, which is one of FAMILIES."""
    item_count = int(rng.choice([2, 3, 4, 6, 9, 16, 40]))
    match family:
        case "Explicit":
            return cb.Explicit(generate_rows(rng))
        case "Oracle":
            rows = generate_rows(rng)
            return cb.Oracle(rows.shape[1], lambda loss: rows[np.argmin(rows @ loss)])
        case "MSets" | "AtMost":
            return getattr(cb, family)(item_count, int(rng.integers(1, item_count)))
        case "Square":
            row_count = int(rng.choice([2, 3, 4, 4, 6, 8]))
            return cb.Matchings(row_count, row_count)
        case "Ranking":
            row_count = int(rng.choice([1, 2, 3, 3, 4, 4, 6]))
            return cb.Matchings(row_count, row_count + int(rng.choice([1, 1, 2, 4])))
        case "Paths":
            graph = nx.MultiDiGraph([(min(e), max(e)) for e in generate_graph(rng).edges()])
            return cb.Paths(graph, 0, len(graph) - 1)
        case "Trees":
            return cb.SpanningTrees(generate_graph(rng))
        case "Product":
            factors = rng.choice(FAMILIES[:7], 2)
            return cb.Product(*(generate_action_set(rng, factor) for factor in factors))
        case _:
            weights = rng.integers(1, 5, min(item_count, 7) + 1)
            return cb.Constrained(len(weights), lambda a: [weights @ a <= weights.sum() // 2])


def generate_log_point(rng: np.random.Generator, actions: cb.ActionSet, pattern: str) -> np.ndarray:
    """Return log y with the named structure."""
    d = actions.d
    row, column = np.divmod(
        np.arange(d),
        getattr(actions, "columns", None)
        if isinstance(actions, cb.Matchings)
        else max(1, int(d**0.5)),
    )
    scale = rng.choice([np.log(2), 1, 3, 8, 12, 17, 23, 28, 33, 37, 60, 110, 230])
    match pattern:
        case "integer":
            return -scale * rng.integers(0, rng.integers(2, 6), d)
        case "scales":
            levels = rng.choice([0, 0, -1, -14, -25, -32, -36, -70, -300, -650], 3)
            return rng.choice(levels, d) + rng.choice([0, 1]) * rng.integers(-1, 2, d)
        case "block":
            size = int(rng.integers(1, 4))
            table = -scale * rng.integers(1, 4, (d + 1, d + 1))
            np.fill_diagonal(table, 0)
            return table[row // size, column // size] + rng.choice([0, 0, 1]) * rng.normal(size=d)
        case "band":
            return -scale * np.abs(row - column + rng.choice([0, 0, 0.5])) ** rng.choice(
                [0.5, 1, 2]
            )
        case "triangular":
            return -scale * (row > column) - rng.choice([0, 1, scale]) * (column > row + 1)
        case "face" | "hull":
            vertices = np.array(
                [
                    actions.best_action(rng.normal(size=d))
                    for _ in range(rng.integers(1, 5) if pattern == "face" else 8)
                ]
            )
            weights = np.exp(-rng.choice([0, scale]) * rng.integers(0, 3, len(vertices)))
            mean = weights / weights.sum() @ vertices
            return np.log(np.where(mean > 0, mean, np.exp(-scale * rng.integers(1, 4, d))))
        case "vertex":
            vertex, small = actions.best_action(rng.normal(size=d)), 10 ** -rng.uniform(4, 16)
            large = rng.choice([1, 1, 1 - small, 1 + small, 2], rng.choice([1, d]))
            return np.log(
                np.where(vertex == 1, large, small ** rng.choice([1, 1, 2], rng.choice([1, d])))
            )
        case "random":
            return rng.normal(size=d) * rng.choice([1, 10, 200])
        case "rank_one":
            return -scale * (rng.integers(0, 3, d)[row] + rng.integers(0, 3, d)[column])
        case "ramp":
            return -scale * np.arange(d) / rng.choice([1, 4, d])
        case _:
            values = np.full(d, np.log(max(actions.m, 1) / d))
            values[rng.integers(d, size=rng.integers(1, 4))] += rng.choice([-1, 1]) * scale
            return values


def generate_arguments(
    rng: np.random.Generator, actions: cb.ActionSet, potential: str
) -> tuple[str, dict]:
    """Return the pattern's name and the keyword arguments of `cb.project`."""
    pattern = str(rng.choice(PATTERNS))
    log_y = np.array(generate_log_point(rng, actions, pattern), float)
    if rng.random() < 0.3:
        log_y = log_y + 10 ** rng.uniform(-16, -7) * rng.integers(-2, 3, actions.d)
    if potential == "euclidean" and pattern not in ("face", "hull", "vertex"):
        offset = rng.choice([0, 0, 1, 1e3, 1e4, 1e8, -1e15])
        return pattern, {"y": log_y / rng.choice([1, 10, 100]) + offset, "potential": potential}
    log_y = np.maximum(log_y + rng.choice([0, 0, 0, 0, -0.7, -5, 5, -15, 20, -40, 300, -300]), -700)
    if potential == "hybrid":
        log_y = -np.logaddexp(0, -log_y) if rng.random() < 0.5 else log_y
        log_y = np.minimum(log_y, -rng.choice([2.0**-53, 1e-12, 1e-6, 0.1]))
        if rng.random() < 0.3:
            potential = cb.hybrid(float(rng.choice(HYBRID_GAMMAS)))
    if potential == "negentropy" and rng.random() < 0.15:
        # If actions differ in size, such a shift exceeds the certificate's limit on precision.
        has_one_size = type(actions) in (cb.MSets, cb.Matchings, cb.SpanningTrees)
        log_y = log_y * rng.choice([1, 1, 64]) + rng.choice([0, 1e6, -1e12]) * has_one_size
        return pattern, {"log_y": log_y, "potential": potential}
    if rng.random() < 0.5:
        return pattern, {"log_y": log_y, "potential": potential}
    return pattern, {"y": np.exp(np.minimum(log_y, 700)), "potential": potential}
