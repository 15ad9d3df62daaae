"""Time the learners: python benchmarks/learners.py {peers,families,python,cli} [--only WORD ...].

Each result is CPU time on one thread, in microseconds per round, and the minimum of a few repeats.
combband's times include setup, sampling the losses and recording the regret, but not compilation.
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"

import argparse
import json
import math
import subprocess
import sys
import time
import timeit
from collections.abc import Callable, Iterator
from functools import partial
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import cvxpy as cp
import networkx as nx
import numpy as np

import combband as cb
from combband.experiments.published import grid_paths
from combband.potentials import NEGENTROPY
from combband.projection.cvxpy_backend import ConicModel

HORIZON = 10_000
LEARNERS = cb.Exp3(), cb.OSMD(), cb.FTPL(), cb.FTRL(), cb.CombUCB(), cb.Thompson()


def build_random_explicit_set(k: int, d: int) -> cb.Explicit:
    """Return an explicit set of `k` random actions of density 0.3."""
    return cb.Explicit(np.random.default_rng(k).random((k, d)) < 0.3)


def build_mset_oracle(d: int, m: int) -> cb.Oracle:
    """Return the m-sets, defined only by a linear minimisation oracle."""
    return cb.Oracle(d, lambda loss: np.argsort(np.argsort(loss)) < m)


def build_knapsack_set(d: int) -> cb.Constrained:
    """Return a knapsack set with weights 1 to `d`, whose actions have at least two items."""
    return cb.Constrained(d, lambda a: [np.arange(1, d + 1) @ a <= 2 * d, cp.sum(a) >= 2])


FAMILIES = {
    "m-sets (10, 5)": lambda: cb.MSets(10, 5),
    "m-sets (100, 10)": lambda: cb.MSets(100, 10),
    "m-sets (1000, 50)": lambda: cb.MSets(1000, 50),
    "m-sets (1000, 500)": lambda: cb.MSets(1000, 500),
    "at most (10, 3)": lambda: cb.AtMost(10, 3),
    "at most (100, 10)": lambda: cb.AtMost(100, 10),
    "paths, 4 x 4 nodes": lambda: grid_paths(3),
    "paths, 10 x 10 nodes": lambda: grid_paths(9),
    "matchings 4 x 4": lambda: cb.Matchings(4, 4),
    "matchings 5 x 20": lambda: cb.Matchings(5, 20),
    "matchings 15 x 15": lambda: cb.Matchings(15, 15),
    "trees of K5": lambda: cb.SpanningTrees(nx.complete_graph(5)),
    "trees of K12": lambda: cb.SpanningTrees(nx.complete_graph(12)),
    "explicit, 100 x 20": lambda: build_random_explicit_set(100, 20),
    "explicit, 1000 x 50": lambda: build_random_explicit_set(1000, 50),
    "product, 2 x (5, 2)": lambda: cb.Product(*[cb.MSets(5, 2)] * 2),
    "product, 8 x (12, 2)": lambda: cb.Product(*[cb.MSets(12, 2)] * 8),
    "oracle (8, 3)": lambda: build_mset_oracle(8, 3),
    "oracle (40, 5)": lambda: build_mset_oracle(40, 5),
    "knapsack of 8": lambda: build_knapsack_set(8),
    "knapsack of 20": lambda: build_knapsack_set(20),
}


def sample_mean_losses(actions: cb.ActionSet) -> np.ndarray:
    """Return a seeded random mean loss for each item."""
    return np.random.default_rng(0).uniform(0.25, 0.75, actions.d)


def measure_microseconds_per_round(
    play: Callable[[int], object], rounds: int, repeats: int = 3
) -> float:
    """Return the minimum CPU time per round of `play(rounds)` over `repeats` calls."""
    times = []
    for _ in range(repeats):
        start_time = time.process_time()
        play(rounds)
        times.append(time.process_time() - start_time)
    return 1e6 * min(times) / rounds


# ---- Baselines: direct implementations with NumPy or cvxpy ----


def run_numpy_osmd(actions: cb.MSets, tuning, rounds: int) -> float:
    """Run OSMD with a sorting projection and systematic sampling, and return its total loss."""
    rng, d, m, p = np.random.default_rng(0), actions.d, actions.m, sample_mean_losses(actions)
    x, offsets, total_loss = np.full(d, m / d), np.arange(m), 0.0
    for _ in range(rounds):
        played = np.minimum(np.searchsorted(np.cumsum(x), rng.random() + offsets), d - 1)
        losses = rng.random(d) < p
        total_loss += p[played].sum()
        x[played] *= np.exp(-tuning.eta * losses[played] / x[played])
        ascending = np.sort(np.maximum(x, 1e-300, out=x))
        scales = (m - offsets) / np.cumsum(ascending)[::-1][:m]  # with 0, 1, ... items capped at 1
        x = np.minimum(1, x * scales[np.argmax(scales * ascending[::-1][:m] <= 1)])
    return total_loss


def run_numpy_ftpl(actions: cb.MSets, tuning, rounds: int, batch_size: int = 1) -> float:
    """Run FTPL with shared resampling counters, and return its total loss.

    Only items with a nonzero loss are resampled, `batch_size` actions at a time.
    """
    rng, d, m, p = np.random.default_rng(0), actions.d, actions.m, sample_mean_losses(actions)
    cost, total_loss = np.zeros(d), 0.0
    for _ in range(rounds):
        played = np.argpartition(cost - rng.laplace(size=d), m - 1)[:m]
        losses = rng.random(d) < p
        total_loss += p[played].sum()
        pending_items, counters, draw_count = played[losses[played]], np.zeros(d), 0
        while len(pending_items) and draw_count < tuning.beta:
            perturbed_costs = cost - rng.laplace(size=(batch_size, d))
            is_selected = (
                perturbed_costs[:, pending_items]
                <= np.partition(perturbed_costs, m - 1)[:, m - 1 : m]
            )
            is_resolved = is_selected.any(axis=0)
            counters[pending_items] = draw_count + np.where(
                is_resolved, is_selected.argmax(axis=0) + 1, batch_size
            )
            pending_items, draw_count = pending_items[~is_resolved], draw_count + batch_size
        cost += tuning.eta * np.minimum(counters, tuning.beta)
    return total_loss


def run_cvxpy_projections(
    model: ConicModel, solver: str, thetas: list[np.ndarray], rounds: int
) -> None:
    """Solve only the projections of a run, on a precompiled model, without sampling or checks."""
    for theta in thetas[:rounds]:
        model.solve_projection(theta, solver)


def record_projection_inputs(actions: cb.ActionSet, point_count: int) -> list[np.ndarray]:
    """Return log y at evenly spaced rounds of an OSMD run, clipped below at -30 for cvxpy."""
    points = []

    def record_input(snapshot) -> None:
        if snapshot.t % (HORIZON // point_count) == 0:
            points.append(
                np.maximum(snapshot.before["log_x"] - snapshot.tuning.eta * snapshot.estimate, -30)
            )

    cb.simulate(
        cb.OSMD(), actions, cb.Bernoulli(sample_mean_losses(actions)), HORIZON, watch=record_input
    )
    return points


def generate_baseline_table(names: list[str]) -> Iterator[list[str]]:
    """Yield the header and rows that compare `simulate` with the fastest baseline."""
    yield ["Learner", "Actions", "combband", "Baseline", "Baseline method", "Speed-up"]
    osmd, ftpl = cb.OSMD(), cb.FTPL()
    for name in names:
        actions, kind = FAMILIES[name](), name.split()[0].strip(",")
        baselines = {}
        if kind == "m-sets":
            osmd_tuning, ftpl_tuning = osmd.tune(actions, HORIZON), ftpl.tune(actions, HORIZON)
            baselines[osmd] = {"NumPy": (partial(run_numpy_osmd, actions, osmd_tuning), HORIZON)}
            rounds = HORIZON if actions.d < 1000 else 200
            baselines[ftpl] = {
                f"NumPy, batches of {b}": (
                    partial(run_numpy_ftpl, actions, ftpl_tuning, batch_size=b),
                    rounds,
                )
                for b in ((4, 16) if actions.d < 100 else (16,))
            }
        elif kind in ("paths", "matchings", "trees", "explicit"):
            points, baselines[osmd] = record_projection_inputs(actions, 10), {}
            for solver in {cp.CLARABEL, cp.SCS, cp.ECOS} & set(cp.installed_solvers()):
                model = ConicModel(actions, NEGENTROPY)
                if model.solve_projection(points[0], solver) is not None:
                    loop = partial(run_cvxpy_projections, model, solver, points)
                    baselines[osmd][f"cvxpy, {solver}"] = loop, len(points)
        for learner, loops in baselines.items():
            play = partial(cb.simulate, learner, actions, cb.Bernoulli(sample_mean_losses(actions)))
            play(1)
            combband_time = measure_microseconds_per_round(play, HORIZON)
            baseline_time, baseline_name = min(
                (measure_microseconds_per_round(*loop, repeats=2), baseline_name)
                for baseline_name, loop in loops.items()
            )
            cells = (
                f"{combband_time:.2f}",
                f"{baseline_time:.1f}",
                baseline_name,
                f"{baseline_time / combband_time:.1f}x",
            )
            yield [type(learner).__name__, name, *cells]


# ---- Every learner on every family ----


def run_select_update_loop(learner, actions: cb.ActionSet, rounds: int) -> None:
    """Run `learner` through its `select` and `update` methods."""
    agent = learner.start(actions, rounds)
    for losses in 1.0 * (
        np.random.default_rng(0).random((rounds, actions.d)) < sample_mean_losses(actions)
    ):
        action = agent.select()
        agent.update(action @ losses if learner.bandit else action * losses)


def calibrate_horizon(play: Callable[[int], object], seconds: float = 0.2) -> int:
    """Return a horizon, at most HORIZON, for which `play` takes about `seconds`."""
    play(1)
    rounds = 2
    while (
        rounds < HORIZON
        and (round_time := measure_microseconds_per_round(play, rounds, 1)) * rounds < 2e5 * seconds
    ):
        rounds *= 5
    return min(HORIZON, math.ceil(1e6 * seconds / round_time))


def generate_family_table(names: list[str]) -> Iterator[list[str]]:
    """Yield the header and rows; each cell times `simulate` / a `select` and `update` loop."""
    yield ["Actions", *(type(learner).__name__ for learner in LEARNERS)]
    for name in names:
        actions, row = FAMILIES[name](), [name]
        for learner in LEARNERS:
            try:
                learner.tune(actions, HORIZON)
            except ValueError:
                row.append("too many actions")
                continue
            simulate = partial(
                cb.simulate, learner, actions, cb.Bernoulli(sample_mean_losses(actions))
            )
            runners, rounds = (
                (simulate, partial(run_select_update_loop, learner, actions)),
                calibrate_horizon(simulate),
            )
            times = [measure_microseconds_per_round(runner, rounds, 2) for runner in runners]
            row.append(" / ".join(f"{t:,.{int(t < 20)}f}" for t in times))
        yield row


# ---- The command line ----


def format_action_set_as_toml(actions: cb.ActionSet, directory: Path) -> str:
    """Return `actions` as an inline TOML table, writing its graph, if any, to `directory`."""
    keys = {"kind": json.dumps(type(actions).__name__)}
    if isinstance(actions, cb.MSets):
        keys |= {"d": actions.d, "m": actions.m}
    elif isinstance(actions, cb.Matchings):
        keys |= {"rows": actions.m, "columns": actions.d // actions.m}
    elif isinstance(actions, cb.Explicit):
        keys["rows"] = actions.insert_fixed_items(actions.columns.T).astype(int).tolist()
    elif isinstance(actions, cb.Product):
        keys["factors"] = (
            f"[{', '.join(format_action_set_as_toml(f, directory) for f in actions.factors)}]"
        )
    else:
        is_path_set = isinstance(actions, cb.Paths)
        nx.write_graphml(
            (nx.DiGraph if is_path_set else nx.Graph)(actions.items), directory / "g.graphml"
        )
        keys["graph"] = '"g.graphml"'
        if is_path_set:
            keys |= {"source": f'"{actions.source}"', "target": f'"{actions.target}"'}
    return "{" + ", ".join(f"{key} = {value}" for key, value in keys.items()) + "}"


def generate_cli_table(names: list[str], horizon: int = 2_000) -> Iterator[list[str]]:
    """Yield the header and rows that compare `simulate` with `combband run`, in CPU seconds.

    Each applicable learner runs once. The command's time includes start-up and plotting.
    """
    yield ["Actions", "`simulate`, s", "`combband run`, s"]
    for name in names:
        actions = FAMILIES[name]()
        if isinstance(actions, cb.Oracle):  # an experiment file cannot define a callback
            continue
        learners = LEARNERS[actions.count() > cb.Exp3().limit :]
        runners = [partial(cb.simulate, learner, actions, cb.Hard()) for learner in learners]
        for runner in runners:
            runner(1)
        simulate_seconds = (
            sum(measure_microseconds_per_round(runner, horizon, 1) for runner in runners)
            * horizon
            / 1e6
        )
        with TemporaryDirectory() as directory:
            file = Path(directory, "experiment.toml")
            actions_toml = format_action_set_as_toml(actions, file.parent)
            file.write_text(
                f"horizon = {horizon}\nruns = 1\nactions = [{actions_toml}]\n"
                '[[environments]]\nkind = "Hard"\n'
                + "".join(f'[[learners]]\nkind = "{type(l).__name__}"\n' for l in learners)
            )
            command = Path(sys.executable).with_name("combband"), "run", file, "--out", "out"
            start_time = sum(os.times()[2:4])
            subprocess.run(command, cwd=directory, check=True, capture_output=True)
            yield [name, f"{simulate_seconds:.2f}", f"{sum(os.times()[2:4]) - start_time:.2f}"]


class ConstantLearner:
    """A plain-Python learner that does no work, so that its time is the simulator's overhead."""

    def __init__(self, feedback: str) -> None:
        self.feedback = feedback

    def start(self, actions: cb.ActionSet, horizon: int, seed: int = 0) -> SimpleNamespace:
        """Return an agent that cycles through 100 random actions."""
        costs = np.random.default_rng(seed).normal(size=(100, actions.d))
        rows = cycle([actions.best_action(cost) for cost in costs])
        return SimpleNamespace(select=rows.__next__, update=id)


def generate_overhead_table(names: list[str]) -> Iterator[list[str]]:
    """Yield the time per round of a plain-Python learner, for each kind of feedback."""
    feedback_kinds, horizon = ["semi-bandit", "bandit", "full"], 10 * HORIZON
    yield ["Actions", *feedback_kinds]
    for name in names:
        actions, row = FAMILIES[name](), [name]
        for feedback in feedback_kinds:
            run = partial(cb.simulate, ConstantLearner(feedback), actions, cb.Hard(), horizon)
            seconds = min(timeit.repeat(run, timer=time.process_time, repeat=2, number=1))
            row.append(f"{seconds / horizon * 1e6:.1f}")
        yield row


def main() -> None:
    """Print the selected table as Markdown."""
    tables = {
        "peers": generate_baseline_table,
        "families": generate_family_table,
        "python": generate_overhead_table,
        "cli": generate_cli_table,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=tables)
    parser.add_argument("--only", nargs="+", default=[""], help="substrings of the family names")
    options = parser.parse_args()
    names = [name for name in FAMILIES if any(word in name for word in options.only)]
    for row_index, row in enumerate(tables[options.table](names)):
        print(
            f"| {' | '.join(row)} |" + ("" if row_index else "\n" + "| --- " * len(row) + "|"),
            flush=True,
        )


if __name__ == "__main__":
    main()
