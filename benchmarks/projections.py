"""Time `project` against precompiled cvxpy models: python benchmarks/projections.py [--others].

Each result is CPU time on one thread: the minimum of a few repeats for each point, then the median
over the points. The baseline is the fastest of Clarabel, SCS and ECOS that returns a solution in
that cell. Its solutions are not checked, whereas combband's times include input validation and the
proof of the error bound. A slow call gets fewer repeats and only the first points. `--others` times
the potentials and operations that have no baseline.
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"

import argparse
import math
import statistics
import time
from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial

import cvxpy as cp
import networkx as nx
import numpy as np
import sympy
from scipy.optimize import linear_sum_assignment

import combband as cb
from combband.potentials import POTENTIALS
from combband.projection.cvxpy_backend import ConicModel

# log y is normal, uniform on [-700, 0], or taken from consecutive OSMD steps.
REGIMES = ("sigma=1", "sigma=10", "uniform", "warm start")
ARB_INPUT_COUNT = 20
TIME_BUDGET_SECONDS = 0.5  # per table cell; no new call starts after it


def build_random_explicit_set(action_count: int, d: int) -> cb.ActionSet:
    """Return an explicit set of random actions of density 0.3."""
    return cb.Explicit(
        np.random.default_rng(action_count).random((action_count, d), np.float32) < 0.3
    )


def build_grid_path_set(side: int) -> cb.ActionSet:
    """Return the monotone corner-to-corner paths of a grid with `side` x `side` nodes."""
    graph = nx.DiGraph(sorted(edge) for edge in nx.grid_2d_graph(side, side).edges)
    return cb.Paths(graph, (0, 0), (side - 1, side - 1))


def build_assignment_oracle(n: int) -> cb.ActionSet:
    """Return the n x n perfect matchings, defined only by SciPy's assignment solver."""
    return cb.Oracle(
        n * n, lambda loss: np.eye(n)[linear_sum_assignment(loss.reshape(n, n))[1]].ravel()
    )


def build_knapsack_set(d: int) -> cb.ActionSet:
    """Return a random knapsack set with `d` items."""
    weights = np.random.default_rng(0).integers(1, 20, d)
    return cb.Constrained(d, lambda a: [weights @ a <= weights.sum() // 3])


BASELINE_SETS = {
    "100 actions, d=20": lambda: build_random_explicit_set(100, 20),
    "1,000 actions, d=50": lambda: build_random_explicit_set(1_000, 50),
    "10,000 actions, d=200": lambda: build_random_explicit_set(10_000, 200),
    "m-sets, d=100, m=10": lambda: cb.MSets(100, 10),
    "m-sets, d=10,000, m=1,000": lambda: cb.MSets(10_000, 1_000),
    "paths, 10x10 grid": lambda: build_grid_path_set(10),
    "paths, 30x30 grid": lambda: build_grid_path_set(30),
    "matchings, 10x10": lambda: cb.Matchings(10, 10),
    "matchings, 50x50": lambda: cb.Matchings(50, 50),
    "spanning trees of K_20": lambda: cb.SpanningTrees(nx.complete_graph(20)),
}
OPERATION_SETS = {
    "1,000 actions, d=50": lambda: build_random_explicit_set(1_000, 50),
    "20 actions, d=500": lambda: build_random_explicit_set(20, 500),
    "m-sets, d=100, m=10": lambda: cb.MSets(100, 10),
    "at most 1,500 of 2,000": lambda: cb.AtMost(2_000, 1_500),
    "20 tasks, each 2 of 10": lambda: cb.Product(*[cb.MSets(10, 2)] * 20),
    "paths, 6x6 grid": lambda: build_grid_path_set(6),
    "rankings, 4 of 12": lambda: cb.Matchings(4, 12),
    "spanning trees of K_10": lambda: cb.SpanningTrees(nx.complete_graph(10)),
    "`Oracle`, 8x8 matchings": lambda: build_assignment_oracle(8),
    "`Constrained`, knapsack, d=15": lambda: build_knapsack_set(15),
}


def measure_median_milliseconds(calls: Iterable[Callable[[], object]], repeats: int) -> float:
    """Return the median over `calls` of the minimum CPU time; a result of None counts as inf."""
    deadline, min_times = time.process_time() + TIME_BUDGET_SECONDS, []
    for call in calls:
        times = []
        while len(times) < repeats and (not times or time.process_time() < deadline):
            start_time = time.process_time()
            times.append(math.inf if call() is None else time.process_time() - start_time)
        min_times.append(min(times))
        if time.process_time() > deadline:
            break
    return 1e3 * statistics.median(min_times)


def generate_inputs(
    actions: cb.ActionSet, potential: object, regime: str, input_count: int
) -> list[dict]:
    """Return keyword arguments of `project`. Warm-start inputs are consecutive OSMD steps."""
    rng, d = np.random.default_rng(0), actions.d
    if regime != "warm start":
        shape = input_count, d
        normal_samples = rng.normal(size=shape) * (10 if regime == "sigma=10" else 1)
        logs = rng.uniform(-700, 0, shape) if regime == "uniform" else normal_samples
        logs = -np.logaddexp(0, -logs) if potential == "hybrid" else logs  # needs y < 1
        return [{"log_y": log_y, "potential": potential} for log_y in logs]
    eta, mean_loss = math.sqrt(2 * actions.m / (d * 10_000)), rng.random(d)
    projection, steps = cb.project(actions, np.full(d, 0.5), potential=potential), []
    for _ in range(100 + input_count):
        estimate = (
            projection.sample(rng) * (rng.random(d) < mean_loss) / np.maximum(projection.x, 1e-9)
        )
        log_y = np.clip(projection.log_x, -700, -1e-12) - eta * estimate
        steps.append({"log_y": log_y, "potential": potential, "start": projection})
        projection = cb.project(actions, **steps[-1])
    return steps[-input_count:]


def prepare_projection_calls(
    actions: cb.ActionSet, cases: list[dict]
) -> list[Callable[[], cb.Projection]]:
    """Return a `project` call for each case, after one warm-up call."""
    calls = [partial(cb.project, actions, **case) for case in cases]
    calls[0]()
    return calls


def count_arb_fallbacks(actions: cb.ActionSet, potential: str, regime: str) -> int:
    """Return how many of ARB_INPUT_COUNT inputs neither compiled checker accepts."""
    cases = generate_inputs(actions, potential, regime, ARB_INPUT_COUNT)
    return sum(cb.project(actions, **case).solution.is_refined for case in cases)


def print_baseline_table(names: list[str], potential_name: str) -> None:
    """Print the times of combband and cvxpy for each named action set and input regime."""
    potential, ratios, arb_counts = POTENTIALS[potential_name], [], Counter()
    solvers = [s for s in (cp.CLARABEL, cp.SCS, cp.ECOS) if s in cp.installed_solvers()]
    print(
        "| combband, ms / cvxpy, ms = speed-up | "
        + " | ".join(REGIMES)
        + " |\n"
        + "| --- " * 5
        + "|"
    )
    for name in names:
        actions, cells = BASELINE_SETS[name](), []
        # cvxpy compiles for one solver at a time, so each gets its own model.
        models = {solver: ConicModel(actions, potential) for solver in solvers}
        for solver, model in models.items():
            model.problem.get_problem_data(solver)
        for regime in REGIMES:
            cases = generate_inputs(actions, potential_name, regime, 9)
            combband_ms = measure_median_milliseconds(prepare_projection_calls(actions, cases), 5)
            arb_counts[regime] += count_arb_fallbacks(actions, potential_name, regime)
            logs = [case["log_y"][actions.free] for case in cases]
            thetas = [potential.slope(np.exp(log_y), log_y) for log_y in logs]
            baseline_ms = min(
                measure_median_milliseconds(
                    [partial(model.solve_projection, theta, solver) for theta in thetas], 2
                )
                for solver, model in models.items()
            )
            if baseline_ms < math.inf:
                ratios.append(baseline_ms / combband_ms)
            comparison = (
                f"{baseline_ms:,.1f} = {baseline_ms / combband_ms:,.0f}x"
                if baseline_ms < math.inf
                else "no solution"
            )
            cells.append(f"{combband_ms:.3g} / {comparison}")
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
    mean = statistics.geometric_mean(ratios)
    print(
        f"\nGeometric mean {mean:.0f}x over {len(ratios)} cells; the minimum is {min(ratios):.1f}x."
    )
    print(f"Of {ARB_INPUT_COUNT * len(names)} inputs a regime, Arb decided {dict(arb_counts)}")


def print_operation_table(names: list[str]) -> None:
    """Print the times of each potential, and of `decompose`, `sample` and `certify`."""
    x = sympy.Symbol("x")
    potentials = {name: name for name in POTENTIALS} | {"sympy": x * sympy.log(x) - sympy.sqrt(x)}
    columns = [*potentials, "`decompose`", "`sample`", "`certify`"]
    print(f"| sigma=10, ms | {' | '.join(columns)} |\n" + "| --- " * (len(columns) + 1) + "|")
    for name in names:
        actions, rng = OPERATION_SETS[name](), np.random.default_rng(0)
        calls = [
            prepare_projection_calls(actions, generate_inputs(actions, p, "sigma=10", 5))
            for p in potentials.values()
        ]
        times = [measure_median_milliseconds(potential_calls, 3) for potential_calls in calls]
        p = calls[0][0]()
        p.decompose(), p.sample(rng), p.certify()  # warm-up
        times.append(measure_median_milliseconds((call().decompose for call in calls[0][1:]), 1))
        times.append(measure_median_milliseconds([partial(p.sample, rng)], 20))
        times.append(measure_median_milliseconds((call().certify for call in calls[0][1:]), 1))
        print(
            f"| {name} | {' | '.join(f'{t:,.0f}' if t > 10 else f'{t:.2g}' for t in times)} |",
            flush=True,
        )


def main() -> None:
    """Print the selected table as Markdown."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--potential", default="negentropy", choices=POTENTIALS)
    parser.add_argument("--only", default="", help="a substring of the row names")
    parser.add_argument("--others", action="store_true")
    options = parser.parse_args()
    names = [
        name
        for name in (OPERATION_SETS if options.others else BASELINE_SETS)
        if options.only in name
    ]
    if not names:
        parser.error(f"no row has {options.only!r} in its name")
    if options.others:
        print_operation_table(names)
    else:
        print_baseline_table(names, options.potential)


if __name__ == "__main__":
    main()
