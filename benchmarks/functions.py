"""Time the public operations on each family and size: python benchmarks/functions.py [FILTER].

Each result is the CPU time of one call on a new action set, after a warm-up call. Each family runs
in a separate process, whose peak memory is the last column.
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"

import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from itertools import pairwise
from typing import Any

import networkx as nx
import numpy as np

import combband as cb

OPERATIONS = (
    "build",
    "`count`",
    "`best_action`",
    "`project`",
    "`sample`",
    "`decompose`",
    "`certify`",
)


def build_small_world_graph(n: int) -> nx.Graph:
    """Return a connected Watts-Strogatz graph with `n` nodes and 3n edges."""
    return nx.connected_watts_strogatz_graph(n, 6, 0.2, seed=1)


def build_layered_graph(depth: int, width: int) -> nx.DiGraph:
    """Return a DAG from "s" to "t" in which consecutive layers are fully connected."""
    graph = nx.DiGraph()
    layers = [["s"], *([(k, i) for i in range(width)] for k in range(depth)), ["t"]]
    for layer, next_layer in pairwise(layers):
        graph.add_edges_from((u, v) for u in layer for v in next_layer)
    return graph


def make_knapsack_arguments(d: int) -> tuple[Any, ...]:
    """Return the arguments of `Constrained` for a random knapsack with `d` items."""
    weights = np.random.default_rng(1).integers(1, 30, d)
    return d, lambda a: [weights @ a <= weights.sum() // 4]


def make_top_five_oracle_arguments(d: int) -> tuple[Any, ...]:
    """Return the arguments of `Oracle` for the 5-subsets of `d` items."""
    return d, lambda loss: np.isin(np.arange(d), np.argsort(loss)[:5])


def make_explicit_arguments(action_count: int, d: int) -> tuple[Any, ...]:
    """Return the arguments of `Explicit` for a random action matrix of density 0.2."""
    return (np.random.default_rng(1).random((action_count, d), np.float32) < 0.2,)


# Class name -> size label -> function that returns the constructor's arguments.
FAMILIES: dict[str, dict[str, Callable[[], tuple[Any, ...]]]] = {
    "Explicit": {
        "30 x 12": lambda: make_explicit_arguments(30, 12),
        "200,000 x 120": lambda: make_explicit_arguments(200_000, 120),
    },
    "MSets": {"7 of 23": lambda: (23, 7), "300 of 70,000": lambda: (70_000, 300)},
    "AtMost": {"7 of 23": lambda: (23, 7), "300 of 70,000": lambda: (70_000, 300)},
    "Matchings": {
        "6 x 9": lambda: (6, 9),
        "30 x 400": lambda: (30, 400),
        "150 x 150": lambda: (150, 150),
    },
    "Paths": {
        "4 layers of 3": lambda: (build_layered_graph(4, 3), "s", "t"),
        "200 layers of 10": lambda: (build_layered_graph(200, 10), "s", "t"),
        "cyclic, 39 edges": lambda: (build_small_world_graph(13), 0, 6),
    },
    "SpanningTrees": {
        "30 edges": lambda: (build_small_world_graph(10),),
        "1,500 edges": lambda: (build_small_world_graph(500),),
    },
    "Product": {
        "3 factors": lambda: (cb.MSets(9, 2),) * 3,
        "1,000 factors": lambda: (cb.MSets(9, 2),) * 1000,
    },
    "Oracle": {
        "5 of 12": lambda: make_top_five_oracle_arguments(12),
        "5 of 150": lambda: make_top_five_oracle_arguments(150),
    },
    "Constrained": {
        "knapsack of 9": lambda: make_knapsack_arguments(9),
        "knapsack of 60": lambda: make_knapsack_arguments(60),
    },
}


def time_call(cells: list[str], call: Callable[..., Any], *arguments: Any) -> Any:
    """Append the call's CPU time to `cells`, and return its result, or None if it raised."""
    start_time = time.process_time()
    try:
        result = call(*arguments)
    except ValueError, cb.ProjectionError:
        cells.append(f"raised after {time.process_time() - start_time:.1g} s")
        return None
    milliseconds = 1e3 * (time.process_time() - start_time)
    cells.append(f"{milliseconds:,.0f}" if milliseconds >= 10 else f"{milliseconds:.2g}")
    return result


def measure_operations(family: str, size: str) -> str:
    """Time every operation on one action set, and return a Markdown row."""
    cells: list[str] = []
    actions = time_call(cells, getattr(cb, family), *FAMILIES[family][size]())
    rng = np.random.default_rng(2)
    time_call(cells, actions.count)
    time_call(cells, actions.best_action, rng.normal(size=actions.d))
    projection = time_call(cells, cb.project, actions, np.exp(3 * rng.normal(size=actions.d)))
    time_call(cells, projection.sample, rng)
    time_call(cells, projection.decompose)
    time_call(cells, projection.certify)
    peak_megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
    return f"| `{family}`, {size} | {' | '.join(cells)} | {peak_megabytes:,} |"


def print_family_rows(family: str) -> None:
    """Print a row for each size of `family`."""
    for size in FAMILIES[family]:
        measure_operations(family, size)  # warm-up
        print(measure_operations(family, size), flush=True)


def main() -> None:
    """Print the table for the families that match the filter."""
    print(
        f"| ms | {' | '.join(OPERATIONS)} | Peak MB |\n" + "| --- " * (len(OPERATIONS) + 2) + "|",
        flush=True,
    )
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        list(
            pool.map(
                print_family_rows, (name for name in FAMILIES if "".join(sys.argv[1:]) in name)
            )
        )


if __name__ == "__main__":
    main()
