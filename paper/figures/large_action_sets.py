"""Regret of Exp3 against its bound, on action sets that are too large to enumerate."""

from collections.abc import Callable
from functools import partial

import networkx as nx
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from combband.experiments.style import BOUND, GREY, WIDTH, line
from combband.learners.exp3 import Exp3
from combband.paper.figures._common import LOSS_GAP, plot_regret_curve, summarise_columns
from combband.paper.measurements import SEED, Job, Plot, Rows, group_rows
from combband.sets.base import ActionSet
from combband.sets.msets import MSets
from combband.sets.spanning_trees import SpanningTrees
from combband.simulation.environments import Hard
from combband.simulation.simulator import simulate

ACTION_SETS: dict[str, Callable[[], ActionSet]] = {
    "12 of 60 items": partial(MSets, 60, 12),
    "Spanning trees of 9 nodes": partial(SpanningTrees, nx.complete_graph(9)),
}


def measure_regret(name: str, horizon: int, run_count: int) -> Rows:
    """Return the regret at each checkpoint, with the number of actions and the bound."""
    actions = ACTION_SETS[name]()
    result = simulate(Exp3(), actions, Hard(LOSS_GAP), horizon, run_count, SEED, checkpoints=50)
    metadata = {"actions": name, "k": actions.count(), "g": result.tuning.g, "bound": result.bound}
    return [
        metadata | {"round": t} | row
        for t, row in zip(result.rounds.tolist(), summarise_columns(result.regret), strict=True)
    ]


def list_jobs(quick: bool) -> list[Job]:
    """Return a job for each action set."""
    horizon_and_run_count = (10_000, 3) if quick else (200_000, 4)
    return [partial(measure_regret, name, *horizon_and_run_count) for name in ACTION_SETS]


def draw_figure(rows: Rows) -> Figure:
    """Plot each set's regret curve below its bound."""
    figure = Figure(figsize=(WIDTH, 2.2))
    groups = group_rows(rows, "actions")
    for axes, (name, set_rows) in zip(figure.subplots(1, 2), groups.items(), strict=True):
        plot_regret_curve(axes, set_rows, label="Exp3", **line(0))
        axes.axhline(set_rows[0]["bound"], color=GREY, label="Sharper bound", **BOUND)
        axes.set(title=f"{name}: {set_rows[0]['k']:,} actions", xlabel="Round", ylabel="Regret")
        axes.set(xlim=(0, None), ylim=(0, None))
        for axis in axes.xaxis, axes.yaxis:
            axis.set_major_formatter(EngFormatter(sep=""))
    figure.legend(handles=axes.get_lines(), loc="outside lower center", ncols=2)
    return figure


PLOT = Plot(list_jobs, draw_figure)
